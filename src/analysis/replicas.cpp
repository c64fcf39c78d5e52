#include "analysis/replicas.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "analysis/health.h"
#include "analysis/resolver.h"
#include "analysis/violations.h"

namespace kautopsy::analysis {
namespace {

// One parameter after some number of updates, over all ranks.
struct Moment {
  uint64_t step = 0;
  uint64_t weight_hash = 0;
  std::optional<uint64_t> gradient_hash;
  uint64_t reductions = UINT64_MAX;
  uint32_t ranks = 0;
  uint32_t gradients = 0;
  bool weights_differ = false;
  bool gradients_differ = false;
};

struct ReplicatedParameter {
  std::string name;
  std::map<uint64_t, Moment> moments;
};

struct ReplicaGroup {
  std::string keeper;
  uint32_t size = 0;
  std::vector<store::ProcessFolder> members;
  std::vector<ReplicatedParameter> parameters;
  std::map<std::string, size_t> by_name;
};

// A job that is started again has groups of the same names, so the second part counts the jobs.
using GroupKey = std::pair<std::string, size_t>;

void add_sample(const StepHealth& step, const ReplicaSample& sample, Moment& moment) {
  if (moment.ranks++ == 0) {
    moment.step = step.step;
    moment.weight_hash = sample.weight_hash;
  }
  moment.weights_differ = moment.weights_differ || moment.weight_hash != sample.weight_hash;
  moment.reductions = std::min(moment.reductions, step.reductions);
  if (!sample.gradient_hash) return;
  if (moment.gradients++ == 0) moment.gradient_hash = sample.gradient_hash;
  moment.gradients_differ = moment.gradients_differ || moment.gradient_hash != sample.gradient_hash;
}

class ReplicaGroups {
 public:
  void add(Recording& recording) {
    std::map<std::string, ReplicaGroup*> own;
    std::map<uint32_t, std::pair<ReplicaGroup*, size_t>> places;
    for (const Replica& replica : std::views::values(recording.replicas)) {
      ReplicaGroup*& group = own[replica.group];
      if (group == nullptr) {
        group = &all[{replica.group, jobs_[{replica.group, replica.rank}]++}];
        group->keeper = replica.keeper;
        group->size = replica.group_size;
        group->members.push_back(recording.folder);
      }
      const auto [entry, is_new] = group->by_name.try_emplace(replica.name, group->parameters.size());
      if (is_new) group->parameters.push_back({replica.name});
      places[replica.number] = {group, entry->second};
    }
    for (const StepHealth& step : steps_of(recording)) {
      for (const ReplicaSample& sample : step.replicas) {
        const auto place = places.find(sample.replica);
        if (place == places.end()) continue;
        const auto& [group, index] = place->second;
        add_sample(step, sample, group->parameters[index].moments[sample.updates]);
      }
    }
  }

  std::map<GroupKey, ReplicaGroup> all;

 private:
  std::map<std::pair<std::string, uint32_t>, size_t> jobs_;
};

struct Parting {
  uint64_t updates = 0;
  const Moment* moment = nullptr;
  uint64_t updates_before = 0;
  const Moment* before = nullptr;  // the last in which they were alike
  bool has_reunited = false;
};

Parting parting_of(const ReplicatedParameter& parameter) {
  Parting parting;
  for (const auto& [updates, moment] : parameter.moments) {
    if (moment.ranks < 2) continue;
    if (parting.moment != nullptr) {
      // The stray rank may only have ended first.
      parting.has_reunited =
          parting.has_reunited || (!moment.weights_differ && moment.ranks >= parting.moment->ranks);
    } else if (moment.weights_differ) {
      parting.updates = updates;
      parting.moment = &moment;
    } else {
      parting.updates_before = updates;
      parting.before = &moment;
    }
  }
  return parting;
}

ReplicaDrift drift_at(const Parting& parting) {
  ReplicaDrift drift{.seen_in_step = parting.moment->step};
  const Moment* before = parting.before;
  if (before == nullptr) return drift;
  drift.last_alike_in_step = before->step;
  drift.is_step_certain = parting.updates_before + 1 == parting.updates;
  if (!drift.is_step_certain || before->gradients == 0) return drift;
  drift.had_alike_gradients = !before->gradients_differ && before->gradients == before->ranks;
  drift.reductions = before->reductions;
  return drift;
}

// What one rank had when the drift showed.
struct Witness {
  store::ProcessFolder folder;
  Replica replica;
  ReplicaSample sample;
  uint64_t time_ns = 0;
};

std::vector<std::vector<Witness>> camps_of(const ReplicaGroup& group, const std::string& group_name,
                                           const std::string& parameter, uint64_t updates) {
  std::map<uint64_t, std::vector<Witness>> by_hash;
  for (const store::ProcessFolder& folder : group.members) {
    Recording recording(folder);
    const auto own = std::ranges::find_if(recording.replicas, [&](const auto& entry) {
      return entry.second.group == group_name && entry.second.name == parameter;
    });
    if (own == recording.replicas.end()) continue;
    for (const StepHealth& step : steps_of(recording)) {
      const auto sample = std::ranges::find(step.replicas, own->first, &ReplicaSample::replica);
      if (sample != step.replicas.end() && sample->updates == updates)
        by_hash[sample->weight_hash].push_back({folder, own->second, *sample, step.time_ns});
    }
  }
  std::vector<std::vector<Witness>> camps;
  for (std::vector<Witness>& camp : std::views::values(by_hash)) {
    std::ranges::sort(camp, {}, [](const Witness& one) { return one.replica.rank; });
    camps.push_back(std::move(camp));
  }
  std::ranges::sort(camps, {},
                    [](const auto& camp) { return std::pair(-std::ssize(camp), camp[0].replica.rank); });
  return camps;
}

void add_drift(ReplicaDrift drift, const std::vector<std::vector<Witness>>& camps, Symbols& symbols,
               Autopsy& autopsy) {
  if (camps.size() < 2) return;
  for (const std::vector<Witness>& camp : camps) {
    ReplicaCamp& listed =
        drift.camps.emplace_back(ReplicaCamp{.weight_norm = camp.front().sample.weight_norm});
    for (const Witness& witness : camp) listed.ranks.push_back(witness.replica.rank);
  }
  // The finding is placed at a rank outside the largest camp.
  const Witness& stray = camps[1].front();
  const Recording recording(stray.folder);
  Resolver resolver(recording.catalog, store::BlobFolder(stray.folder.findings()), recording, symbols);
  Finding finding{
      .incident = {.cause = Cause::replica_drift, .time_ns = stray.time_ns, .op = drift.parameters.front()},
      .process = recording.process,
      .origin = resolver.origin(stray.replica.stack)};
  finding.drift = std::make_shared<ReplicaDrift>(std::move(drift));
  if (!suppress(recording, finding, autopsy)) autopsy.findings.push_back(std::move(finding));
}

// Returns whether any parameter was compared.
bool judge_group(const std::string& name, const ReplicaGroup& group, Symbols& symbols, Autopsy& autopsy) {
  std::optional<ReplicaDrift> drift;
  uint64_t updates = 0;
  uint64_t compared = 0;
  bool has_reunited = false;
  for (const ReplicatedParameter& parameter : group.parameters) {
    const Parting parting = parting_of(parameter);
    compared += parting.before != nullptr || parting.moment != nullptr ? 1 : 0;
    has_reunited = has_reunited || parting.has_reunited;
    if (parting.moment == nullptr || parting.has_reunited) continue;
    if (!drift || parting.moment->step < drift->seen_in_step) {
      drift = drift_at(parting);
      updates = parting.updates;
    }
    if (parting.moment->step == drift->seen_in_step) drift->parameters.push_back(parameter.name);
  }
  autopsy.replicas_compared += compared;
  if (has_reunited) {
    autopsy.unchecked.push_back(
        {"", fmt::format("replicas of a {} parted and became alike again, which is taken for local SGD",
                         group.keeper)});
  }
  if (drift) {
    drift->keeper = group.keeper;
    drift->parameter_count = compared;
    add_drift(*drift, camps_of(group, name, drift->parameters.front(), updates), symbols, autopsy);
  }
  return compared != 0;
}

}  // namespace

void compare_replicas(const store::RunDirectory& run, bool judges_absence, Symbols& symbols,
                      Autopsy& autopsy) {
  std::vector<std::pair<uint64_t, store::ProcessFolder>> by_start;
  for (const store::ProcessFolder& folder : run.processes()) {
    if (has_steps(folder)) by_start.emplace_back(Recording(folder).process->start_ns, folder);
  }
  std::ranges::stable_sort(by_start, {}, &decltype(by_start)::value_type::first);
  ReplicaGroups groups;
  std::set<std::string> gaps;
  for (const store::ProcessFolder& folder : std::views::values(by_start)) {
    Recording recording(folder);
    if (recording.replicas.empty()) continue;
    recording.damage.clear();
    groups.add(recording);
    gaps.merge(recording.damage);
  }
  for (const auto& [key, group] : groups.all) {
    const bool has_compared = judge_group(key.first, group, symbols, autopsy);
    if (!has_compared && group.members.size() >= group.size)
      gaps.insert(
          fmt::format("no replica of a {} was updated on two ranks, so none was compared", group.keeper));
    if (group.members.size() >= group.size || (!judges_absence && has_compared)) continue;
    gaps.insert(fmt::format("the replicas of a {} were compared on only {} of its {} ranks{}", group.keeper,
                            group.members.size(), group.size,
                            judges_absence ? "" : "; `kautopsy show` compares all once they have ended"));
  }
  for (const std::string& gap : gaps) autopsy.unchecked.push_back({"", gap});
}

}  // namespace kautopsy::analysis
