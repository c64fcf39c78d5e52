#include "compare/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <future>
#include <set>

#include "base/error.h"
#include "base/progress_line.h"
#include "compare/coverage.h"
#include "compare/cropping.h"
#include "compare/explanation.h"
#include "compare/settings.h"

namespace kautopsy::analysis {
namespace {

using namespace comparing;

constexpr size_t most_explained = 8;

struct LoadedRun {
  std::unique_ptr<Symbols> symbols;
  std::vector<LaunchTable> tables;
  std::vector<Unchecked> unchecked;
};

LoadedRun load_run(const store::Path& folder, NameMap& names, ComparedRun& compared,
                   const std::function<void()>& on_launch) {
  const store::RunDirectory run(folder);
  LoadedRun loaded;
  if (const auto problem = run.check()) loaded.unchecked.push_back({"", *problem});
  loaded.symbols = std::make_unique<Symbols>(run);
  for (const store::Path& file : run.supervision_files()) {
    for (const Supervision& supervision : store::Segment(file).all<Supervision>()) {
      compared.command = supervision.command;
      compared.is_simulated = std::ranges::count(supervision.options, "--simulate") > 0;
      loaded.unchecked.insert(loaded.unchecked.end(), supervision.unchecked.begin(),
                              supervision.unchecked.end());
    }
  }
  Loading loading{*loaded.symbols, names, compared, loaded.unchecked, on_launch};
  for (const store::ProcessFolder& process : run.processes()) {
    LaunchTable table = load_launches(process, loading);
    if (!table.entries.empty()) loaded.tables.push_back(std::move(table));
  }
  if (compared.launch_count == 0) {
    throw InputError(fmt::format("{} has no statistics to compare; {}", compared.folder.string(),
                                 loaded.unchecked.empty()
                                     ? "record it with `kautopsy run --stats` or `--tensors`"
                                     : "it needs `kautopsy run --stats` or `--tensors`, and says: " +
                                           loaded.unchecked.front().reason));
  }
  return loaded;
}

// A candidate, and its place among those of all processes.
struct RankedCandidate {
  const Candidate* candidate;
  size_t process;
  std::tuple<uint64_t, bool, uint64_t, uint64_t> order;
};

class RunComparer {
 public:
  RunComparer(const Both<store::Path>& folders, const CompareOptions& options);
  Comparison take() { return std::move(result_); }

 private:
  void load(const Both<store::Path>& folders);
  void compare_processes(const Tables& tables, const Passes& passes, ProgressLine& progress);
  bool compare_with_single_process(Tables tables, ProgressLine& progress);
  void list_lone_process(const Tables& tables);
  std::vector<RankedCandidate> ranked(std::vector<Candidate> Judgement::* candidates) const;
  void explain();
  void refuse_strangers() const;

  const CompareOptions& options_;
  Comparison result_;
  Both<std::unique_ptr<Symbols>> symbols_;
  Both<std::vector<LaunchTable>> tables_;
  Both<std::optional<LaunchTable>>
      singles_;  // as it was loaded, of a run without ranks where the other has some
  std::deque<LaunchTable> copies_;
  std::vector<std::pair<Tables, Judgement>> judgements_;
};

void RunComparer::load(const Both<store::Path>& folders) {
  Both<NameMap> names{NameMap(options_.mapping), NameMap("")};
  ProgressLine progress("reading the runs", 0, options_.checkpoint);
  if (names[0].has_layers()) {
    const auto modules = [&](size_t side) {
      return modules_of(store::RunDirectory(folders.at(side)), [&] { progress.advance(0); });
    };
    names[0].share_layers(modules(0), names[1], modules(1));
  }
  std::atomic<bool> is_stopped = false;
  auto second = std::async(std::launch::async, [&] {
    return load_run(folders[1], names[1], result_.runs[1], [&] {
      if (is_stopped) throw std::runtime_error("stopped");
    });
  });
  Both<LoadedRun> loaded;
  try {
    loaded[0] = load_run(folders[0], names[0], result_.runs[0], [&] { progress.advance(); });
    while (second.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) progress.advance(0);
  } catch (...) {
    is_stopped = true;
    throw;
  }
  loaded[1] = second.get();
  for (const size_t side : {0, 1}) {
    symbols_.at(side) = std::move(loaded.at(side).symbols);
    tables_.at(side) = std::move(loaded.at(side).tables);
    for (const Unchecked& entry : loaded.at(side).unchecked)
      result_.unchecked.push_back({entry.op, fmt::format("in {}, {}", "AB"[side], entry.reason)});
  }
  result_.mapped_side = names[1].has_layers() ? 1 : 0;
  result_.unused_names = names.at(result_.mapped_side).unused();
}

void RunComparer::compare_processes(const Tables& tables, const Passes& passes, ProgressLine& progress) {
  const auto advance = [&](uint64_t amount) { progress.advance(amount); };
  result_.processes.push_back({tables[0]->process, tables[1]->process});
  list_other_settings(tables, result_.settings);
  for (ShapeNote note : passes.notes) {
    note.rank = tables[1]->process->rank ? tables[1]->process->rank : tables[0]->process->rank;
    result_.shape_notes.push_back(std::move(note));
  }
  Alignment alignment = align(tables, passes.all, advance);
  crop_to_overlap(tables, passes.all, alignment, result_.unchecked, [&] { progress.advance(0); });
  list_uncovered(tables, alignment, result_.unchecked);
  GapMeter meter(result_.unchecked, [&] { progress.advance(0); });
  judgements_.emplace_back(tables, judge(tables, alignment, options_, meter, result_, advance));
}

// A rank without a partner may have its share of the rows that the other run's only process has.
bool RunComparer::compare_with_single_process(Tables tables, ProgressLine& progress) {
  const size_t side = tables[0] == nullptr ? 0 : 1;
  std::optional<LaunchTable>& single = singles_.at(side);
  if (!single || !tables.at(1 - side)->process->rank) return false;
  tables.at(side) = &*single;
  const Passes passes = passes_across_shapes(tables);
  if (passes.all.empty()) return false;
  tables.at(side) = &copies_.emplace_back(*single);
  compare_processes(tables, passes, progress);
  return true;
}

void RunComparer::list_lone_process(const Tables& tables) {
  const uint8_t side = tables[0] != nullptr ? 0 : 1;
  const LaunchTable& table = *tables.at(side);
  const auto& rank = table.process->rank;
  result_.unchecked.push_back({"", fmt::format("only {} has process {}{}", "AB"[side], table.process->pid,
                                               rank ? fmt::format(" of rank {}", *rank) : "")});
  for (Index entry = 0; entry < table.entries.size(); ++entry)
    result_.unmatched.push_back(unmatched_launch(table, side, entry, result_.pairs.size()));
}

// Within a step, a difference that a rank has received comes after those that any rank has made itself.
std::vector<RankedCandidate> RunComparer::ranked(std::vector<Candidate> Judgement::* candidates) const {
  std::vector<RankedCandidate> all;
  for (size_t process = 0; process < judgements_.size(); ++process) {
    const auto first =
        std::ranges::lower_bound(result_.pairs, process, {}, &MatchedPair::process) - result_.pairs.begin();
    uint64_t step = 0;
    for (const Candidate& candidate : judgements_[process].second.*candidates) {
      const size_t pair = std::max(candidate.pair, candidate.confirmed_at);
      step = std::max(step, result_.pairs[pair].step.value_or(0));
      const bool is_foreign =
          judgements_.size() > 1 && (candidate.reason == Reason::received ||
                                     (candidate.reason == Reason::input && candidate.collectives_before > 0));
      all.push_back({&candidate, process, {step, is_foreign, candidate.collectives_before, pair - first}});
    }
  }
  std::ranges::stable_sort(all, {}, &RankedCandidate::order);
  return all;
}

void RunComparer::explain() {
  ProgressLine progress("reading what differs", 0, options_.checkpoint);
  GapMeter meter(result_.unchecked, [&] { progress.advance(0); });
  std::map<size_t, Explainer> explainers;
  const auto explainer = [&](size_t process) -> Explainer& {
    return explainers
        .try_emplace(process, judgements_[process].first,
                     Both<Symbols*>{symbols_[0].get(), symbols_[1].get()}, meter)
        .first->second;
  };
  const auto keep_few = [&](const std::vector<RankedCandidate>& candidates, std::vector<Divergence>& kept) {
    std::set<uint64_t> seen;
    for (const auto& [candidate, process, order] : candidates) {
      const LaunchPattern& pattern = judgements_[process].first[1]->pattern(candidate->entries[1]);
      if (kept.size() == most_explained ||
          !seen.insert(Key().add(pattern.name).add(pattern.place).add(pattern.module).value()).second)
        continue;
      kept.push_back(explainer(process).explain(*candidate));
      if (kept.size() == 1) explainer(process).find_view(*candidate, kept.back());
    }
  };
  std::vector<RankedCandidate> candidates = ranked(&Judgement::divergences);
  std::erase_if(candidates, [&, first = candidates.empty() ? nullptr : candidates.front().candidate](
                                const RankedCandidate& one) {
    const bool is_inherited = one.candidate != first && std::get<1>(one.order);
    if (is_inherited) result_.pairs[one.candidate->pair].agreement = Agreement::inherited;
    return is_inherited;
  });
  result_.divergence_count = candidates.size();
  keep_few(candidates, result_.divergences);
  keep_few(ranked(&Judgement::doubts), result_.doubts);
  std::map<uint64_t, size_t> known;
  for (size_t process = 0; process < judgements_.size(); ++process) {
    for (const auto& [candidate, key, count] : judgements_[process].second.remarks) {
      const auto [found, is_new] = known.try_emplace(key, result_.remarks.size());
      if (is_new)
        result_.remarks.push_back({candidate.reason, candidate.pair, 0, explainer(process).outline(candidate),
                                   candidate.is_healed(), candidate.state == Candidate::State::unused,
                                   candidate.combines_rows});
      result_.remarks[found->second].count += count;
    }
  }
}

void RunComparer::refuse_strangers() const {
  // A few matches prove nothing, since any two programs have an addition in common.
  const uint64_t fewer = std::min(result_.runs[0].launch_count, result_.runs[1].launch_count);
  if (!result_.pairs.empty() && 20 * result_.pairs.size() >= fewer) return;
  const auto sample = [](const ComparedRun& run) { return run.sites.back().op; };
  throw InputError(
      fmt::format("{} and {} have {}nothing in common: {} of their {} and {} launches match. One has {}, the "
                  "other {}; if they "
                  "are the same program, --map can say which operators correspond",
                  result_.runs[0].folder.string(), result_.runs[1].folder.string(),
                  result_.pairs.empty() ? "" : "almost ", result_.pairs.size(), result_.runs[0].launch_count,
                  result_.runs[1].launch_count, sample(result_.runs[0]), sample(result_.runs[1])));
}

RunComparer::RunComparer(const Both<store::Path>& folders, const CompareOptions& options)
    : options_(options) {
  result_.is_exact = options.exact;
  for (const size_t side : {0, 1})
    result_.runs.at(side).folder =
        options.shown_paths.at(side).empty() ? folders.at(side) : options.shown_paths.at(side);
  load(folders);
  result_.pairs.reserve(std::min(result_.runs[0].launch_count, result_.runs[1].launch_count));
  {
    ProgressLine progress("comparing", 2 * result_.runs[0].launch_count, options.checkpoint);
    for (const size_t side : {0, 1}) {
      if (tables_.at(side).size() == 1 && tables_.at(1 - side).size() > 1)
        singles_.at(side) = tables_.at(side)[0];
    }
    for (const Tables& tables : pair_processes(tables_)) {
      if (tables[0] != nullptr && tables[1] != nullptr) {
        compare_processes(tables, passes_across_shapes(tables), progress);
      } else if (!compare_with_single_process(tables, progress)) {
        list_lone_process(tables);
      }
    }
  }
  refuse_strangers();
  explain();
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(result_.unchecked,
                [&](const Unchecked& entry) { return !seen.emplace(entry.op, entry.reason).second; });
  result_.rerecording = rerecording_for(result_);
}

}  // namespace

const TaskView& Divergence::launch() const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): there is always one
  return launches[1] ? *launches[1] : *launches[0];
}

uint64_t Comparison::count(Agreement agreement) const {
  return std::ranges::count(pairs, agreement, &MatchedPair::agreement);
}

Outcome Comparison::outcome() const {
  if (!divergences.empty()) return Outcome::diverged;
  // A gradient that should be 0 is all noise, and so is its update. A little drift is therefore allowed
  // outside the model's forward pass.
  const bool has_modules =
      std::ranges::any_of(runs[1].sites, [](const Site& site) { return site.module.has_value(); });
  const auto is_forward_drift = [&](const MatchedPair& pair) {
    const Site& site = runs[1].sites.at(pair.launches[1].site);
    return pair.agreement == Agreement::drifted && site.phase == Phase::forward &&
           (site.module || !has_modules);
  };
  const bool has_drifted =
      10 * count(Agreement::drifted) > pairs.size() || std::ranges::any_of(pairs, is_forward_drift);
  if (!unchecked.empty() || count(Agreement::undecided) > 0 || has_drifted) return Outcome::undecided;
  return count(Agreement::identical) == pairs.size() ? Outcome::identical : Outcome::agree;
}

Comparison compare_runs(const Both<std::filesystem::path>& folders, const CompareOptions& options) {
  return RunComparer(folders, options).take();
}

}  // namespace kautopsy::analysis
