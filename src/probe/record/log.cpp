#include "probe/record/log.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <system_error>

#include "base/environment.h"
#include "base/printable.h"
#include "config/job.h"
#include "probe/settings.h"
#include "probe/switches.h"

namespace kautopsy::probe {
namespace {

using store::Counter;

// The part of the journal's limit that is left for the counters and the first findings.
constexpr uint64_t findings_allowance = 128 * kibibyte;

Process this_process(const Config& config) {
  Process process{.host = host_name(),
                  .pid = static_cast<uint32_t>(getpid()),
                  .rank = current_rank(),
                  .start_ns = wall_clock_ns() - elapsed_ns(),
                  .supervisor = environment_variable(supervisor_variable).value_or(""),
                  .synchronous = config.sync};
  constexpr size_t max_words = 256;
  std::ifstream words("/proc/self/cmdline");
  for (std::string word; process.command.size() < max_words && std::getline(words, word, '\0');) {
    process.command.push_back(word);
  }
  return process;
}

}  // namespace

Log::Log(const Config& config) {
  try {
    open(config);
  } catch (const std::exception& error) {
    lose(error);
  }
}

store::Journal::RangeListener Log::range_into(Counter first, Counter end) {
  return [this, first, end](uint64_t first_segment, uint64_t end_segment) {
    set(first, first_segment);
    set(end, end_segment);
    if (end == Counter::journal_end) segment_count_ = end_segment;
  };
}

void Log::open(const Config& config) {
  const store::RunDirectory run(config.output);
  run.join();
  process_ = this_process(config);
  {
    const store::Draft draft(run.path());
    store::create_private_folders(draft.path());
    counters_.emplace(store::ProcessFolder{draft.path()}.counters());
    folder_ = run.add_process(draft, process_);
  }
  // Findings first: on a nearly full disk they matter most.
  findings_.journal.emplace(folder_->findings(), std::nullopt,
                            range_into(Counter::findings_first, Counter::findings_end));
  keep(process_);
  if (config.watch.stats || config.watch.tensors) keep(with_numeric_variables({}));
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): keep() leaves the folder as it is
  journal_.journal.emplace(folder_->journal(), config.journal_limit - findings_allowance,
                           range_into(Counter::journal_first, Counter::journal_end));
  if (process_.rank) set(Counter::job_size, current_job_size());
}

void Log::assume_rank(uint32_t rank) {
  if (process_.rank) return;
  Process ranked = process_;
  ranked.rank = rank;
  keep(ranked);
}

void Log::count_open_inspections(int change) {
  const std::lock_guard lock(open_mutex_);
  set(Counter::inspections_open, open_inspections_ += change);
}

void Log::add_inspection(const Inspection& inspection, std::span<const store::DefinitionRef> needs) {
  std::call_once(inspections_opened_, [this] {
    try {
      if (!folder_) return;
      inspections_.journal.emplace(folder_->inspections(), std::nullopt,
                                   range_into(Counter::inspections_first, Counter::inspections_end));
    } catch (const std::exception& error) {
      lose(error);
    }
  });
  uint64_t size = 0;
  write(inspections_, [&](store::Journal& journal) {
    const uint64_t before = journal.bytes_written();
    journal.append(inspection, needs);
    size = journal.bytes_written() - before;
  });
  // Paid afterwards, so the launches in flight when the budget runs out still get their records.
  spend_disk(size);
}

void Log::set(Counter counter, uint64_t value) {
  if (counters_) counters_->set(counter, value);
}

void Log::lose(const std::exception& error) noexcept {
  set(Counter::lost_records, ++lost_);
  if (const auto* system = dynamic_cast<const std::system_error*>(&error))
    set(Counter::loss_errno, system->code().value());
  if (loss_announced_.exchange(true)) return;
  try {
    say(fmt::format("process {} cannot record everything ({}); the program goes on, and records are lost",
                    getpid(), printable(error.what())));
  } catch (const std::exception&) {
    say("out of memory; the program goes on, and records are lost");
  }
}

}  // namespace kautopsy::probe
