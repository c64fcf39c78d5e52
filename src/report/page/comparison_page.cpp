// The timeline and the tree are those of B, the run under test.
#include <cmath>
#include <map>

#include "model/imported.h"
#include "report/page/divergence_verdict.h"
#include "report/page/launch_table.h"
#include "report/page/page.h"
#include "report/text/compare_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

using analysis::Agreement;
using analysis::Comparison;

constexpr size_t max_remarks = 24;
constexpr size_t max_unmatched_sites = 200;

// After the first two, in the order of Agreement.
constexpr std::array<LaunchState, 9> agreement_states{{{"not compared", ""},
                                                       {"only in B", "muted"},
                                                       {"identical", ""},
                                                       {"close", ""},
                                                       {"harmless", ""},
                                                       {"drifted", "doubt"},
                                                       {"undecided", "doubt"},
                                                       {"inherited", "warning"},
                                                       {"diverged", "error"}}};

class AgreementJudge {
 public:
  explicit AgreementJudge(const Comparison& comparison) : comparison_(comparison) {}

  Judgement operator()(const analysis::TaskView& launch) {
    if (launch.process != process_) enter(launch.process);
    // Each API of a process numbers its own launches.
    for (const Entry& entry : std::ranges::equal_range(entries_, launch.task.launch.value_or(0), {},
                                                       [](const Entry& one) { return one.launch.launch; })) {
      if (launch.api != msprobe_api && comparison_.runs[1].sites.at(entry.launch.site).op != launch.op)
        continue;
      return entry.pair != nullptr ? judgement_of(*entry.pair) : Judgement{1};
    }
    return {0};
  }

 private:
  struct Entry {
    analysis::LaunchRef launch;
    const analysis::MatchedPair* pair;
  };

  void enter(const std::shared_ptr<const Process>& process) {
    process_ = process;
    entries_.clear();
    for (size_t index = 0; index < comparison_.processes.size(); ++index) {
      if (!is_same_process(*comparison_.processes[index][1], *process)) continue;
      for (const analysis::MatchedPair& pair :
           std::ranges::equal_range(comparison_.pairs, index, {}, &analysis::MatchedPair::process))
        entries_.push_back({pair.launches[1], &pair});
    }
    for (const analysis::UnmatchedLaunch& lone : comparison_.unmatched) {
      if (lone.side == 1 && lone.rank == process->rank) entries_.push_back({lone.launch, nullptr});
    }
    std::ranges::stable_sort(entries_, {}, [](const Entry& entry) { return entry.launch.launch; });
  }

  Judgement judgement_of(const analysis::MatchedPair& pair) const {
    Judgement judgement{static_cast<size_t>(pair.agreement) + 2};
    if (pair.basis == analysis::Basis::nothing) return judgement;
    judgement.error = pair.error;
    if (!comparison_.is_exact && pair.tolerance > 0 && std::isfinite(pair.tolerance))
      judgement.tolerance = pair.tolerance;
    return judgement;
  }

  const Comparison& comparison_;
  std::shared_ptr<const Process> process_;
  std::vector<Entry> entries_;  // of that process, by launch
};

std::string counts_of(const Comparison& comparison) {
  std::vector<std::string> counts;
  for (size_t index = 2; index < agreement_states.size(); ++index) {
    if (const uint64_t count = comparison.count(static_cast<Agreement>(index - 2)); count > 0)
      counts.push_back(fmt::format("{} {}", count, agreement_states.at(index).label));
  }
  const size_t lone = comparison.unmatched.size();
  return fmt::format("{} matched: {}{}", counted(comparison.pairs.size(), "launch", "launches"),
                     fmt::join(counts, ", "), lone > 0 ? fmt::format("; {} in only one run", lone) : "");
}

Facts unmatched_sites(const Comparison& comparison) {
  std::map<std::pair<uint8_t, uint32_t>, uint64_t> counts;
  for (const analysis::UnmatchedLaunch& lone : comparison.unmatched) ++counts[{lone.side, lone.launch.site}];
  Facts facts;
  analysis::Both<size_t> listed{};
  for (const auto& [key, count] : counts) {
    const auto [side, number] = key;
    const char* label = side == 0 ? "only in A" : "only in B";
    if (++listed.at(side) == max_unmatched_sites)
      facts.emplace_back(label, "and others, which `kautopsy compare --launches` lists");
    if (listed.at(side) >= max_unmatched_sites) continue;
    const analysis::Site& site = comparison.runs.at(side).sites.at(number);
    const std::string module = site.module.value_or("");
    facts.emplace_back(label, fmt::format("{}{}{}{}{}", module, module.empty() ? "" : ": ", site.op,
                                          site.line ? " at " + location_text(*site.line) : "",
                                          count > 1 ? fmt::format(" ({} times)", count) : ""));
  }
  return facts;
}

Facts about_comparison(const Comparison& comparison) {
  Facts about;
  for (const size_t side : {0, 1}) {
    const analysis::ComparedRun& run = comparison.runs.at(side);
    about.emplace_back(side == 0 ? "A" : "B", fmt::format("{}, {} inspected", path_text(run.folder),
                                                          counted(run.launch_count, "launch", "launches")));
    if (!run.command.empty()) about.emplace_back("command", shell_words(run.command));
  }
  return about;
}

std::vector<NextStep> steps_to_settle(const Comparison& comparison) {
  constexpr std::array purposes{"record those tensors of A, in its environment",
                                "record those of B, in its own", "compare their elements"};
  std::vector<NextStep> steps;
  for (const std::string& command : next_commands(comparison))
    steps.push_back({purposes.at(steps.size()), command});
  return steps;
}

// Each verdict with what it is about. The first is the outcome.
std::vector<std::pair<Verdict, const analysis::Divergence*>> outlines_of(const Comparison& comparison) {
  std::vector<std::pair<Verdict, const analysis::Divergence*>> outlines;
  const auto add = [&](const char* severity, std::string kind, std::string message,
                       const analysis::Divergence* about) {
    outlines.emplace_back(
        Verdict{.severity = severity, .kind = std::move(kind), .message = std::move(message)}, about);
  };
  if (const analysis::Outcome outcome = comparison.outcome(); outcome != analysis::Outcome::diverged) {
    add(outcome == analysis::Outcome::undecided ? "neutral" : "good", std::string(name_of(outcome)),
        outcome_message(comparison), nullptr);
  }
  for (const analysis::Divergence& divergence : comparison.divergences) {
    add("error", outlines.empty() ? "first divergence" : "later divergence",
        divergence_message(divergence, comparison), &divergence);
  }
  for (const analysis::SettingDifference& setting : comparison.settings)
    add("note", "setting", setting_message(setting), nullptr);
  for (const analysis::ShapeNote& note : comparison.shape_notes)
    add("note", "shapes", shape_message(note, comparison), nullptr);
  for (const analysis::Divergence& doubt : comparison.doubts)
    add("warning", "undecided", doubt_message(doubt, comparison), &doubt);
  for (const analysis::Remark& remark :
       std::span(comparison.remarks).first(std::min(comparison.remarks.size(), max_remarks)))
    add("note", std::string(name_of(remark.reason)), remark_message(remark), &remark.first);
  return outlines;
}

}  // namespace

std::string comparison_page(const Comparison& comparison, const analysis::Autopsy& tested,
                            analysis::Symbols& symbols, const Checkpoint& checkpoint) {
  ProgressLine progress("writing the report", tested.launches_kept(), checkpoint);
  Document document{.subject = fmt::format("A is {}, B is {}", path_text(comparison.runs[0].folder),
                                           path_text(comparison.runs[1].folder)),
                    .summary = counts_of(comparison),
                    .verdicts_left_out = comparison.divergence_count - comparison.divergences.size() +
                                         comparison.remarks.size() -
                                         std::min(comparison.remarks.size(), max_remarks),
                    .unchecked = comparison.unchecked,
                    .unmatched = unmatched_sites(comparison),
                    .about = about_comparison(comparison),
                    .text = text_of([&](Lines& out) { write_comparison(out, comparison, false); })};
  std::vector<Focus> focuses;
  for (auto& [verdict, about] : outlines_of(comparison)) {
    if (about != nullptr) add_evidence(*about, comparison, progress, verdict);
    focuses.push_back({about != nullptr && about->launches[1] ? &about->launch() : nullptr});
    document.verdicts.push_back(std::move(verdict));
  }
  if (auto steps = steps_to_settle(comparison); !steps.empty())
    document.verdicts.front().next = std::move(steps);
  document.launches = launch_table(
      {tested, symbols, agreement_states, AgreementJudge(comparison), focuses, document.unchecked}, progress);
  document.launches["notes"].push_back("These are the launches of B.");
  for (size_t index = 0; index < focuses.size(); ++index) document.verdicts[index].row = focuses[index].row;
  return html_of(document);
}

}  // namespace kautopsy::report
