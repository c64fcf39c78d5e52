#include "analysis/watched.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "config/config.h"
#include "config/job.h"
#include "config/selection.h"
#include "config/values.h"
#include "store/journal.h"
#include "store/watch_schema.h"

namespace kautopsy::analysis {
namespace {

using FactKind = WatchFact::Kind;

constexpr size_t max_unmatched_lines = 50;

class Unmatched {
 public:
  explicit Unmatched(const Autopsy& autopsy) {
    for (const ProcessSummary& summary : autopsy.processes) {
      const Watched watched = add_facts(summary.folder);
      for (const WatchChange& change : watched.changes) add_request(change);
      most_launches_ = std::max(most_launches_, summary.launch_count);
      is_running_ = is_running_ || summary.state == ProcessState::running;
      has_ranks_ = has_ranks_ || summary.process->rank;
    }
  }

  Watched add_facts(const store::ProcessFolder& process) {
    Watched watched = watched_by(process);
    facts_.insert(watched.facts.begin(), watched.facts.end());
    return watched;
  }

  std::vector<std::string> texts_of(FactKind kind) const {
    std::vector<std::string> texts;
    for (const WatchFact& fact : facts_) {
      if (fact.kind == kind) texts.push_back(fact.text);
    }
    return texts;
  }

  std::vector<std::string> reasons() const {
    if (!was_ever_on_ && !is_running_ && facts_.contains({FactKind::paused}))
      return {"nothing was inspected: the run began paused, and inspection was never turned on"};
    if (!was_ever_on_ && !idle_selection_.empty() && !is_running_) {
      return {fmt::format("{} had no effect: none of --nonfinite, --stats and --tensors was ever on",
                          shortened(idle_selection_))};
    }
    const std::vector<std::string> names = texts_of(FactKind::name_seen);
    std::vector<std::string> reasons;
    std::set<Criterion> told;
    for (const auto& [flags, criteria] : requests_) {
      bool is_explained = false;
      for (const Criterion& criterion : criteria) {
        if (facts_.contains({FactKind::matched, criterion.value, criterion.option})) continue;
        is_explained = is_explained || criterion.option != "exclude";
        if (told.insert(criterion).second && told.size() <= max_unmatched_lines)
          reasons.push_back(complaint(criterion, names));
      }
      if (!is_explained && facts_.contains({FactKind::passed_over, flags}) &&
          !facts_.contains({FactKind::chose, flags}))
        reasons.push_back(fmt::format("{} together matched no launch{}", shortened(flags), when()));
    }
    if (told.size() > max_unmatched_lines)
      reasons.push_back(
          fmt::format("{} more patterns or ranges matched nothing", told.size() - max_unmatched_lines));
    return reasons;
  }

 private:
  void add_request(const WatchChange& change) {
    const std::string flags = flags_text(change.watch.selection);
    was_changed_ = was_changed_ || change.by != ChangedBy::start;
    was_ever_on_ = was_ever_on_ || has_mode(change.watch);
    if (flags.empty()) return;
    if (!has_mode(change.watch)) {
      idle_selection_ = flags;
    } else if (!requests_.contains(flags)) {
      requests_[flags] = criteria_of(change.watch.selection);
    }
  }

  std::string when() const {
    return std::string(was_changed_ ? " while it was in force" : "") + (is_running_ ? " so far" : "");
  }

  std::string complaint(const Criterion& criterion, std::span<const std::string> names) const {
    if (criterion.option != "only" && criterion.option != "exclude")
      return fmt::format("--{} {} matched no launch{}{}", criterion.option, criterion.value, when(),
                         hint(criterion));
    std::string text =
        fmt::format("--{} '{}' matched no operator{}", criterion.option, shortened(criterion.value), when());
    if (const auto nearest = nearest_names(criterion.value, names); !nearest.empty())
      text += fmt::format("; the nearest {} {}", nearest.size() == 1 ? "name is" : "names are",
                          fmt::join(nearest, ", "));
    if (criterion.value.find(',') != std::string::npos && !criterion.value.starts_with("re:"))
      text += "; a comma is part of a pattern, so repeat the flag to give several";
    return text;
  }

  std::string hint(const Criterion& criterion) const {
    if (criterion.option == "steps") return "; a launch has a step only if the program marks steps";
    if (criterion.option == "ranks") return has_ranks_ ? "" : "; a process without a rank counts as rank 0";
    return fmt::format("; the program made {}, numbered from 0", most_launches_);
  }

  std::map<std::string, std::vector<Criterion>> requests_;  // by their flags
  std::set<WatchFact> facts_;
  std::string idle_selection_;
  uint64_t most_launches_ = 0;
  bool was_ever_on_ = false;
  bool was_changed_ = false;
  bool is_running_ = false;
  bool has_ranks_ = false;
};

uint64_t announced_rank_count() {
  for (const char* name : {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto size = environment_variable(name)) return std::strtoull(size->c_str(), nullptr, 10);
  }
  return 0;
}

// Where each rank has a supervisor, only the last to end can know that nothing matched.
bool other_ranks_go_on(const store::RunDirectory& run, const Supervision& own) {
  const std::vector<store::Path> commands = run.supervision_files();
  // More ranks are still to start. A single supervisor does not wait, since it may be the only one.
  if (current_rank() && commands.size() > 1 && commands.size() < announced_rank_count()) return true;
  std::set<std::string> attached{own.name};
  for (const store::ProcessFolder& folder : run.processes()) {
    const Recording recording(folder);
    if (recording.process->supervisor != own.name && recording.is_alive()) return true;
    attached.insert(recording.process->supervisor);
  }
  const auto is_starting = [&](const Supervision& other) {
    return other.end_ns == 0 && !attached.contains(other.name);
  };
  return std::ranges::any_of(commands, [&](const store::Path& file) {
    return std::ranges::any_of(store::Segment(file).all<Supervision>(), is_starting);
  });
}

}  // namespace

Watched watched_by(const store::ProcessFolder& process) {
  Watched watched;
  for (const auto& [number, file] : store::list_segments(process.findings())) {
    store::Segment segment(file);
    for (WatchChange& change : segment.all<WatchChange>()) watched.changes.push_back(std::move(change));
    for (WatchFact& fact : segment.all<WatchFact>()) watched.facts.insert(std::move(fact));
  }
  return watched;
}

void add_unmatched(const store::RunDirectory& run, const Supervision* own, Autopsy& autopsy) {
  Unmatched unmatched(autopsy);
  for (std::string& sentence : unmatched.texts_of(FactKind::unhonoured))
    autopsy.unchecked.push_back({"", std::move(sentence)});
  if (own != nullptr && !unmatched.reasons().empty()) {
    if (other_ranks_go_on(run, *own)) return;
    for (const store::ProcessFolder& folder : run.processes()) unmatched.add_facts(folder);
  }
  for (std::string& reason : unmatched.reasons()) autopsy.unchecked.push_back({"", std::move(reason)});
}

}  // namespace kautopsy::analysis
