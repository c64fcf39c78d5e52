#include "analysis/collectives.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "analysis/resolver.h"
#include "model/exchanges.h"
#include "nonfinite/judge.h"
#include "store/operator_schema.h"

namespace kautopsy::analysis {
namespace {

// Only the last ones are compared, since ranks soon hang once they disagree.
constexpr size_t collectives_compared = 1024;

using Calls = std::map<uint64_t, TaskView>;  // by sequence

struct Member {
  std::shared_ptr<const Process> process;
  std::map<std::string, Calls> groups;
  CallSiteRef place;
  bool has_ended = false;
  std::map<std::string, uint32_t> numbers;  // its own in each group
  std::vector<TaskView> awaited;            // sends and receives

  uint64_t last_call_ns = 0;  // since the epoch

  void add(TaskView task) {
    if (!task.task.collective) return;
    last_call_ns = std::max(last_call_ns, process->start_ns + task.task.time_ns);
    numbers[task.task.collective->group] = task.task.collective->member;
    if (is_pairwise(task.op)) return;
    Calls& calls = groups[task.task.collective->group];
    const uint64_t sequence = task.task.collective->sequence;
    calls.insert_or_assign(sequence, std::move(task));
    if (calls.size() > collectives_compared) calls.erase(calls.begin());
  }
};

// The first wait that outlasted the timeout. With none, everything comes before it.
struct FirstHang {
  // A process that exits later does so because the job is being ended.
  uint64_t time_ns = UINT64_MAX;
  // A process that is still exchanging leaves no note of its place. So only if its last exchange was before
  // this does the lack of one show that it had ended.
  uint64_t silent_since_ns = UINT64_MAX;
};

FirstHang first_hang_of(const std::vector<Finding>& stuck) {
  if (stuck.empty()) return {};
  // A process notes its place after half of the timeout.
  constexpr uint64_t three_quarters_of_a_millisecond = 750'000;
  const Incident& first = stuck.front().incident;
  return {first.time_ns, first.time_ns - (first.timeout_ms * three_quarters_of_a_millisecond)};
}

Member read_member(Recording& recording, Symbols& symbols, const FirstHang& hang) {
  Member member{.process = recording.process};
  recording.for_each_journal_segment([&](store::Segment& segment) {
    std::vector<JoinedCollective> joined = segment.all<JoinedCollective>();
    if (joined.empty()) return;
    store::Catalog catalog;
    catalog.add_definitions(segment);
    Resolver resolver(catalog, store::BlobFolder(recording.folder.journal()), recording, symbols);
    for (JoinedCollective& one : joined) member.add(resolver.task(std::move(one.task), Progress::running));
  });
  const bool is_silent = !recording.whereabouts && member.last_call_ns < hang.silent_since_ns;
  member.has_ended =
      !recording.is_alive() && (recording.has_exited() ? recording.had_exited_by(hang.time_ns) : is_silent);
  if (const auto& whereabouts = recording.whereabouts;
      whereabouts && whereabouts->time_ns >= member.last_call_ns) {
    Resolver resolver(recording.catalog, store::BlobFolder(recording.folder.findings()), recording, symbols);
    if (whereabouts->stack != 0) member.place = resolver.origin(whereabouts->stack);
    for (const Id id : whereabouts->last_collectives) {
      auto task = resolver.task(TaskState{id, Progress::running});
      if (task && is_pairwise(task->op) && !member.has_ended) member.awaited.push_back(*task);
      if (task) member.add(std::move(*task));
    }
  }
  return member;
}

std::string signature_of(const TaskView& call) {
  return call.op + " " + call.task.collective.value_or(Collective{}).payload;
}

CollectiveMismatch mismatch_at(const std::vector<Member>& members, const std::string& group,
                               uint64_t sequence) {
  std::map<std::string, std::vector<const TaskView*>> votes;
  CollectiveMismatch mismatch;
  uint32_t known = 0;
  for (const Member& member : members) {
    const auto calls = member.groups.find(group);
    if (calls == member.groups.end()) continue;
    ++known;
    if (const auto call = calls->second.find(sequence); call != calls->second.end()) {
      votes[signature_of(call->second)].push_back(&call->second);
    } else if (calls->second.rbegin()->first < sequence) {
      mismatch.strays.push_back({member.process, std::nullopt, member.place, member.has_ended});
    }
  }
  const auto count_of = [](const auto& vote) { return vote.second.size(); };
  const auto most = std::ranges::max_element(votes, {}, count_of);
  if (most == votes.end()) return mismatch;
  mismatch.expected = *most->second.front();
  mismatch.is_tie = std::ranges::count(votes, most->second.size(), count_of) > 1;
  for (const auto& [signature, calls] : votes) {
    for (const TaskView* call : calls) {
      if (signature == most->first) mismatch.waiting.push_back(call->process);
      if (signature != most->first) mismatch.strays.push_back({call->process, *call, call->origin});
    }
  }
  const uint32_t size = mismatch.expected.task.collective.value_or(Collective{}).size;
  mismatch.unknown = size - std::min(size, known);
  // If the group is the whole job, a rank that has called none of its collectives belongs to it too.
  for (const Member& member : size == members.size() ? std::span(members) : std::span<const Member>()) {
    if (member.groups.contains(group)) continue;
    mismatch.strays.push_back({member.process, std::nullopt, member.place, member.has_ended});
    mismatch.unknown = 0;
  }
  std::ranges::sort(mismatch.waiting, {}, &Process::rank);
  return mismatch;
}

std::optional<CollectiveMismatch> first_mismatch(const std::vector<Member>& members) {
  std::map<std::pair<std::string, uint64_t>, std::set<std::string>> signatures;
  for (const Member& member : members) {
    for (const auto& [group, calls] : member.groups) {
      for (const auto& [sequence, call] : calls) signatures[{group, sequence}].insert(signature_of(call));
    }
  }
  const auto split =
      std::ranges::find_if(signatures, [](const auto& entry) { return entry.second.size() > 1; });
  if (split == signatures.end()) return std::nullopt;
  return mismatch_at(members, split->first.first, split->first.second);
}

// Null if it receives from anyone, or the run lacks that member.
const Member* peer_of(const TaskView& call, const std::vector<Member>& members) {
  const auto named = std::ranges::find_if(call.arguments, [](const ArgumentView& one) {
    return one.parameter.name == "dst" || one.parameter.name == "src";
  });
  uint32_t number = 0;
  if (named == call.arguments.end() || named->argument.bytes.size() < sizeof number) return nullptr;
  std::memcpy(&number, named->argument.bytes.data(), sizeof number);
  const Collective place = call.task.collective.value_or(Collective{});
  const auto peer = std::ranges::find_if(members, [&](const Member& member) {
    const auto own = member.numbers.find(place.group);
    // A group as large as the job has its members in the order of their ranks.
    return own != member.numbers.end() ? own->second == number
                                       : place.size == members.size() && member.process->rank == number;
  });
  return peer != members.end() ? &*peer : nullptr;
}

CollectiveMismatch chain_from(const TaskView& stuck, const std::vector<Member>& members) {
  CollectiveMismatch mismatch{.expected = stuck};
  for (const TaskView* call = &stuck; call != nullptr;) {
    mismatch.chain.push_back(*call);
    mismatch.waiting.push_back(call->process);
    const Member* peer = peer_of(*call, members);
    call = nullptr;
    if (peer == nullptr) break;
    const auto seen = std::ranges::find(mismatch.waiting, peer->process->rank, &Process::rank);
    if (seen != mismatch.waiting.end()) {
      mismatch.cycle_start = seen - mismatch.waiting.begin();
    } else if (peer->awaited.size() == 1) {
      call = &peer->awaited.front();
    } else {
      mismatch.strays.push_back({peer->process, std::nullopt, peer->place, peer->has_ended});
    }
  }
  std::ranges::sort(mismatch.waiting, {}, &Process::rank);
  return mismatch;
}

// Those that are missing from a collective may be waiting for each other.
std::optional<CollectiveMismatch> cycle_among_strays(const CollectiveMismatch& mismatch,
                                                     const std::vector<Member>& members) {
  for (const Stray& stray : mismatch.strays) {
    const auto member = std::ranges::find(members, stray.process, &Member::process);
    if (stray.instead || member == members.end() || member->awaited.size() != 1) continue;
    if (CollectiveMismatch chain = chain_from(member->awaited.front(), members); chain.cycle_start)
      return chain;
  }
  return std::nullopt;
}

// One process for each rank. Of a rank that was restarted, it is the last.
std::vector<Member> read_members(const store::RunDirectory& run, Symbols& symbols, const FirstHang& hang) {
  std::map<uint32_t, Member> by_rank;
  for (const store::ProcessFolder& folder : run.processes()) {
    Recording recording(folder);
    if (!recording.process->rank) continue;
    Member member =
        recording.counter(store::Counter::has_collectives) != 0 || recording.whereabouts
            ? read_member(recording, symbols, hang)
            : Member{.process = recording.process, .has_ended = recording.had_exited_by(hang.time_ns)};
    // Data loaders have their parent's rank.
    const auto worth = [](const Member& one) {
      return std::pair(!one.numbers.empty(),
                       one.numbers.empty() ? ~one.process->start_ns : one.process->start_ns);
    };
    Member& kept = by_rank[recording.process->rank.value_or(0)];
    if (!kept.process || worth(member) > worth(kept)) kept = std::move(member);
  }
  std::vector<Member> members;
  for (Member& member : by_rank | std::views::values) members.push_back(std::move(member));
  return members;
}

void blame_stray(CollectiveMismatch mismatch, Finding& finding) {
  finding.culprit.reset();
  finding.incident.culprit = 0;
  finding.incident.thread = 0;
  finding.before.clear();
  finding.origin = mismatch.expected.origin;
  if (mismatch.blames_one()) {
    const Stray& stray = mismatch.strays.front();
    finding.process = stray.process;
    finding.origin = stray.place ? stray.place : std::make_shared<CallSite>();
  }
  finding.mismatch = std::make_shared<CollectiveMismatch>(std::move(mismatch));
}

bool has_failed(const Autopsy& autopsy) {
  return std::ranges::any_of(autopsy.supervisions,
                             [](const Supervision& supervision) {
                               return supervision.signal != 0 || supervision.exit_code.value_or(0) != 0;
                             }) ||
         (autopsy.supervisions.empty() && autopsy.count(Severity::error) > 0);
}

bool may_have_made_infinity(const Finding& error) {
  const auto& facts = error.incident.nonfinite;
  if (!facts || facts->value != Special::nan || facts->source == Source::overflow) return true;
  return std::ranges::any_of(facts->tensors, [](const Tensor& tensor) {
    const Statistics statistics = tensor.after.value_or(Contents{}).statistics.value_or(Statistics{});
    return statistics.posinf + statistics.neginf > 0;
  });
}

// The finding may be about what an operator has computed from the delivery.
bool has_received_nan(const Nonfinite& facts) {
  bool has_delivery = false;
  for (const Ancestor& ancestor : facts.ancestors) {
    if (ancestor.source != Source::received) continue;
    if (ancestor.value == Special::nan) return true;
    has_delivery = true;
  }
  return !has_delivery && facts.value == Special::nan;
}

bool is_from_a_worker(const Finding& finding) {
  return !finding.ancestors.empty() && std::ranges::all_of(finding.ancestors, [](const AncestorView& view) {
    return view.ancestor.source == Source::handed_over;
  });
}

// A worker has its parent's rank, or none.
void credit_workers(Autopsy& autopsy) {
  for (Finding& finding : autopsy.findings) {
    const auto has_made_it = [&](const Finding& error) {
      return error.incident.cause == Cause::nonfinite_error && error.process != finding.process &&
             (!error.process->rank || error.process->rank == finding.process->rank) &&
             error.incident.time_ns <= finding.incident.time_ns && !is_from_a_worker(error);
    };
    if (is_from_a_worker(finding) && std::ranges::any_of(autopsy.findings, has_made_it))
      finding.incident.cause = nonfinite::judge_received(nonfinite::Sender::accused);
  }
}

}  // namespace

void explain_collectives(const store::RunDirectory& run, Symbols& symbols, Autopsy& autopsy) {
  const auto is_stuck = [](const Finding& finding) {
    return finding.incident.cause == Cause::stuck_collective;
  };
  std::vector<Finding> stuck;
  std::ranges::copy_if(autopsy.findings, std::back_inserter(stuck), is_stuck);
  if (stuck.empty() && !has_failed(autopsy)) return;
  std::ranges::sort(stuck, {}, [](const Finding& finding) { return finding.incident.time_ns; });
  const std::vector<Member> members = read_members(run, symbols, first_hang_of(stuck));
  std::optional<CollectiveMismatch> mismatch = first_mismatch(members);
  if (!mismatch && stuck.empty()) return;
  for (const Finding& finding : mismatch ? std::span<Finding>() : stuck) {
    if (!finding.culprit) continue;
    const TaskView& call = *finding.culprit;
    const auto& place = call.task.collective;
    if (!place) continue;
    CollectiveMismatch candidate = is_pairwise(call.op) ? chain_from(call, members)
                                                        : mismatch_at(members, place->group, place->sequence);
    if (!candidate.waiting.empty() && (!mismatch || (mismatch->strays.empty() && !mismatch->cycle_start)))
      mismatch = std::move(candidate);
  }
  if (!mismatch) return;
  if (auto cycle = cycle_among_strays(*mismatch, members)) mismatch = std::move(cycle);
  const TaskView& expected = mismatch->expected;
  Finding finding = !stuck.empty()
                        ? stuck.front()
                        : Finding{.incident = {.cause = Cause::mismatched_collective,
                                               .time_ns = expected.process->start_ns + expected.task.time_ns,
                                               .api = expected.api},
                                  .process = expected.process};
  blame_stray(std::move(*mismatch), finding);
  std::erase_if(autopsy.findings, is_stuck);
  autopsy.findings.push_back(std::move(finding));
}

void credit_senders(Autopsy& autopsy) {
  credit_workers(autopsy);
  bool has_error = false;
  bool has_infinite_error = false;
  for (const Finding& finding : autopsy.findings) {
    if (finding.incident.cause != Cause::nonfinite_error) continue;
    has_error = true;
    has_infinite_error = has_infinite_error || may_have_made_infinity(finding);
  }
  for (Finding& finding : autopsy.findings) {
    const auto& facts = finding.incident.nonfinite;
    // An infinity can turn into a NaN on its way, but a NaN into nothing else.
    if (facts && facts->source == Source::received &&
        (has_received_nan(*facts) ? has_error : has_infinite_error))
      finding.incident.cause = nonfinite::judge_received(nonfinite::Sender::accused);
  }
}

}  // namespace kautopsy::analysis
