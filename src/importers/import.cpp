#include "importers/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "importers/rank_search.h"
#include "importers/readers.h"
#include "model/imported.h"
#include "store/import_schema.h"

namespace kautopsy::importers {
namespace {

// A dump has no clock that its ranks share, so findings get times that only order them.
void order_findings(std::deque<ProcessWriter>& writers) {
  std::vector<DumpFinding*> findings;
  for (ProcessWriter& writer : writers) {
    for (DumpFinding& finding : writer.tracker().findings()) findings.push_back(&finding);
  }
  std::ranges::stable_sort(findings, {}, &DumpFinding::order);
  uint64_t time = 0;
  for (DumpFinding* finding : findings) finding->incident.time_ns = ++time;
}

void save_quotes(const Quotes& quotes, const store::RunDirectory& run) {
  constexpr size_t file_size = store::max_segment_size / 2;
  store::Batch batch;
  for (const auto& [place, text] : quotes) {
    if (batch.bytes().size() < file_size) batch.add(store::QuotedLine{place.first, place.second, text});
  }
  if (!quotes.empty()) batch.save(run.symbols_file("imported"));
}

[[noreturn]] void refuse(const Survey& survey, std::vector<std::string> causes) {
  constexpr size_t most = 5;
  if (causes.empty()) {
    throw InputError(
        fmt::format("{} holds no dump: no dump.json, no statistic.csv, no file named like "
                    "TYPE.NAME.TASK.STREAM.TIME, and no log of a fault on Ascend",
                    survey.source.string()));
  }
  if (causes.size() > most) {
    causes[most] = fmt::format("and {} more", causes.size() - most);
    causes.resize(most + 1);
  }
  throw InputError(fmt::format("nothing could be imported: {}", fmt::join(causes, "; ")));
}

}  // namespace

void import_dump(const Survey& survey, const store::RunDirectory& run,
                 const std::function<void()>& checkpoint) {
  std::vector<std::string> causes;
  causes.reserve(survey.problems.size());
  for (const auto& [file, cause] : survey.problems)
    causes.push_back(fmt::format("{}: {}", file.string(), cause));
  if (survey.processes.empty()) refuse(survey, causes);
  run.claim("", std::nullopt);
  ProgressLine progress("importing", survey.bytes, checkpoint);
  std::deque<ProcessWriter> writers;
  std::map<std::pair<Path, std::string_view>, std::vector<NonfiniteTracker*>> jobs;
  Quotes quotes;
  uint64_t imported_count = 0;
  for (const DumpProcess& process : survey.processes) {
    ProcessWriter& writer = writers.emplace_back(run, process, survey.root, progress);
    if (process.api == msprobe_api) {
      read_msprobe_dump(process, writer, quotes);
    } else {
      read_ascend_dump(process, writer);
    }
    writer.end_launches();
    jobs[{process.job, process.api}].push_back(&writer.tracker());
    imported_count += writer.launch_count() + process.faults.size();
    for (const Unchecked& problem : writer.problems()) causes.push_back(problem.reason);
  }
  if (imported_count == 0) refuse(survey, causes);
  for (const auto& [file, cause] : survey.problems) writers.front().complain(file, cause);
  for (const auto& [job, ranks] : jobs) explain_across_ranks(ranks);
  order_findings(writers);
  for (ProcessWriter& writer : writers) writer.finish();
  save_quotes(quotes, run);
}

}  // namespace kautopsy::importers
