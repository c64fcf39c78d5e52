#include "importers/process_writer.h"

#include <fmt/core.h>

namespace kautopsy::importers {
namespace {

using store::Counter;

constexpr size_t max_listed_problems = 100;

store::ProcessFolder new_process_folder(const store::RunDirectory& run, Process process) {
  const store::Draft draft(run.path());
  // A folder with something in it keeps its name against the next of that name.
  store::create_private_folders(store::ProcessFolder{draft.path()}.findings());
  process.host = "imported";
  return run.add_process(draft, process);
}

store::Journal::RangeListener segment_counter(store::CounterWriter& counters, Counter end) {
  return [&counters, end](uint64_t /*first*/, uint64_t count) { counters.set(end, count); };
}

}  // namespace

ProcessWriter::ProcessWriter(const store::RunDirectory& run, const DumpProcess& process, Path root,
                             ProgressLine& progress)
    : api_(process.api),
      root_(std::move(root)),
      progress_(progress),
      process_{.pid = process.pid, .rank = process.rank, .command = {process.job}},
      folder_(new_process_folder(run, process_)),
      counters_(folder_.counters()),
      tensors_(folder_.tensors()),
      inspections_(std::make_unique<store::Journal>(folder_.inspections(), std::nullopt,
                                                    segment_counter(counters_, Counter::inspections_end))),
      tracker_(process.rank) {}

store::DefinitionRef ProcessWriter::define_stream(std::string device, uint64_t number) {
  const auto defined = define(Device{.api = std::string(api_), .name = std::move(device)});
  return define(Stream{.number = number, .device = defined->key(), .in_order = true}, {defined});
}

void ProcessWriter::complain(const Path& file, std::string_view cause, std::string op) {
  if (problems_.size() < max_listed_problems) {
    problems_.push_back({std::move(op), fmt::format("{}: {}", file.string(), cause)});
  } else {
    ++unlisted_problems_;
  }
}

void ProcessWriter::assign_number(Launch& launch) {
  launch.task.id = ++last_id_;
  launch.task.launch = launch_count_++;
}

void ProcessWriter::add(Launch& launch) {
  assign_number(launch);
  tracker_.add(launch);
  write_tensors(launch);
}

void ProcessWriter::add_fault(LoggedFault fault, Launch* failed) {
  faults_.push_back({std::move(fault)});
  if (failed == nullptr) return;
  assign_number(*failed);
  auto task = std::make_shared<store::Defined<Task>>(failed->task);
  task->needs = failed->needs;
  faults_.back().task = {std::move(task)};
  // A launch that is only among the inspections counts as complete.
  if (!failures_) {
    failures_ = std::make_unique<store::Journal>(folder_.journal(), std::nullopt,
                                                 segment_counter(counters_, Counter::journal_end));
  }
  failures_->append(failed->task, failed->needs);
  failures_->append(SingleProgress{.failed = failed->task.id});
  write_tensors(*failed);
}

void ProcessWriter::write_faults(store::Journal& findings) {
  for (auto& [facts, task] : faults_) {
    // The survey has numbered them in order, and they come after all that the launches have shown.
    const Incident incident{.id = ++last_id_,
                            .cause = Cause::reported_fault,
                            .time_ns = uint64_t{UINT32_MAX} + facts.incident,
                            .api = std::string(api_),
                            .culprit = task.empty() ? 0 : task.front()->key()};
    facts.incident = incident.id;
    findings.append(incident, task);
    findings.append(facts);
  }
}

void ProcessWriter::write_tensors(Launch& launch) {
  Inspection inspection{std::move(launch.task), std::move(launch.tensors)};
  // The rest is in its Operator.
  const bool is_framework = launch.level == OperatorLevel::framework;
  for (Tensor& tensor : is_framework ? std::span(inspection.tensors) : std::span<Tensor>())
    tensor = {.before = std::move(tensor.before), .after = std::move(tensor.after)};
  inspections_->append(inspection, launch.needs);
}

void ProcessWriter::finish() {
  store::Journal findings(folder_.findings(), std::nullopt,
                          segment_counter(counters_, Counter::findings_end));
  findings.append(process_);
  uint32_t counters_used = 0;
  const auto counter_with = [&](uint64_t count) -> std::optional<uint32_t> {
    if (count <= 1 || counters_used == store::repeat_counter_count) return std::nullopt;
    counters_.set(store::repeat_counter(counters_used), count);
    return counters_used++;
  };
  for (DumpFinding& finding : tracker_.findings()) {
    Incident& incident = finding.incident;
    incident.id = ++last_id_;
    incident.api = api_;
    incident.counter = counter_with(finding.count);
    incident.consequence_counter = counter_with(finding.consequence_count);
    findings.append(incident, finding.needs);
    // No capture is to come.
    findings.append(Evidence{.incident = incident.id, .is_final = true});
    for (Consequence& consequence : finding.consequences) {
      consequence.incident = incident.id;
      findings.append(consequence);
    }
  }
  write_faults(findings);
  for (const Unchecked& problem : problems_) findings.append(problem);
  if (unlisted_problems_ > 0) {
    findings.append(Unchecked{"", fmt::format("{} more files or entries in {} could not be read",
                                              unlisted_problems_, process_.command.front())});
  }
  for (const Unchecked& gap : tracker_.unchecked()) findings.append(gap);
  counters_.set(Counter::launches, launch_count_);
  counters_.set(Counter::exited, 1);
}

}  // namespace kautopsy::importers
