#include "probe/check/task_races.h"

#include <fmt/core.h>

#include <deque>

#include "probe/check/lifetimes.h"
#include "probe/check/twin_report.h"
#include "probe/probe.h"
#include "probe/record/order.h"
#include "probe/threads.h"

namespace kautopsy::probe {

struct Visits {
  std::deque<VisitRef> recent;
  // The newest of those that did not fit, among readers and among the others.
  std::array<TaskRef, 2> forgotten;
};

namespace {

constexpr size_t most_recent_visits = 64;

struct TaskRaces {
  Mutex mutex;
};

Mutex& visit_mutex() { return PerProcess<TaskRaces>::get().mutex; }

using VisitPairs = std::vector<std::pair<VisitRef, VisitRef>>;

bool may_meet(const Visit& one, const Visit& other) {
  return one.task != other.task && (one.task->is_launch() || other.task->is_launch()) &&
         (rivals_of(one.touches) & other.touches) != 0 && one.begin < other.end && other.begin < one.end &&
         !are_ordered_for_good(*one.task, *other.task);
}

// To whichever is not settled, or else to `ready`.
void hand_over(VisitRef one, VisitRef other, VisitPairs& ready) {
  if (!one->is_settled) {
    one->rivals.push_back(std::move(other));
  } else if (!other->is_settled) {
    other->rivals.push_back(std::move(one));
  } else {
    ready.emplace_back(std::move(one), std::move(other));
  }
}

// Its lines are known if the kernel touches the object in that way at one place only.
BadAccess access_of(const Visit& visit, Touch touch, uint64_t offset) {
  BadAccess access{.reads = touch == Touch::read, .writes = touch != Touch::read};
  if (!visit.object) return access;
  const TwinSite& site =
      visit.known->twin().shadows.uses.at(*visit.object).by_touch.at(static_cast<size_t>(touch));
  access.operation = site.operation;
  access.offset = static_cast<int64_t>(offset) - visit.pointer;
  access.lines = visit.known->lines_of(site.places);
  return access;
}

void report_race(const Visit& blamed, const Visit& other, const Contact& contact) {
  Offence offence{.cause = Cause::race, .launch = blamed.task, .other_task = other.task};
  describe_object(blamed.known->twin().objects.at(blamed.object.value_or(0)), offence);
  offence.facts.circumstance = Circumstance::other_task;
  offence.facts.access = access_of(blamed, contact.own, contact.offset);
  offence.facts.other = access_of(other, contact.theirs, contact.offset);
  report_offence(offence);
}

void judge_pair(const Visit& one, const Visit& other) {
  if (are_ordered(*one.task, *other.task) || one.task->was_cancelled() || other.task->was_cancelled()) return;
  const bool blames_one =
      one.task->is_launch() && (!other.task->is_launch() || one.task->id > other.task->id);
  const Visit& blamed = blames_one ? one : other;
  const Visit& rival = blames_one ? other : one;
  const auto give_up = [&](std::string_view reason) {
    const auto& parameters = blamed.task->needed<Defined<Kernel>>(blamed.task->kernel)->parameters;
    unchecked(blamed.task->op(), fmt::format("it shares {} with {}, {}", parameters.at(blamed.parameter).name,
                                             rival.task->op(), reason));
  };
  std::optional<Contact> contact;
  if (blamed.footprint && rival.footprint) {
    contact = blamed.footprint->contact_with(*rival.footprint);
  } else if (blamed.footprint && rival.region) {
    contact = blamed.footprint->contact_with(
        *rival.region, rival.touches == bit_of(Touch::read) ? Touch::read : Touch::write);
  } else {
    give_up("and nothing orders them, but whether they touch the same bytes is not known");
  }
  if (!contact) return;
  if (are_uses_in_sight()) {
    report_race(blamed, rival, *contact);
  } else {
    give_up("and only a command of an extension can have ordered them");
  }
}

void judge_pairs(const VisitPairs& ready) {
  for (const auto& [one, other] : ready) judge_pair(*one, *other);
}

bool may_meet_forgotten(const Visits& visits, const Visit& visit) {
  const auto is_unordered = [&](const TaskRef& task) { return task && !are_ordered(*task, *visit.task); };
  return is_unordered(visits.forgotten[1]) ||
         (visit.touches != bit_of(Touch::read) && is_unordered(visits.forgotten[0]));
}

}  // namespace

void add_visit(Memory& root, const VisitRef& visit) {
  VisitPairs ready;
  std::vector<VisitRef> old;  // letting go of a twin calls the driver
  bool is_doubtful = false;
  {
    const std::lock_guard lock(visit_mutex());
    if (!root.visits) root.visits = std::make_shared<Visits>();
    std::deque<VisitRef>& recent = root.visits->recent;
    for (const VisitRef& earlier : recent) {
      if (may_meet(*earlier, *visit)) hand_over(visit, earlier, ready);
    }
    is_doubtful = may_meet_forgotten(*root.visits, *visit);
    recent.push_back(visit);
    while (!recent.empty()) {
      const Visit& oldest = *recent.front();
      if (!is_known_to_host(*oldest.task)) {
        if (recent.size() <= most_recent_visits) break;
        root.visits->forgotten.at(oldest.touches == bit_of(Touch::read) ? 0 : 1) = oldest.task;
      }
      old.push_back(std::move(recent.front()));
      recent.pop_front();
    }
  }
  judge_pairs(ready);
  if (is_doubtful && visit->task->is_launch()) {
    unchecked(
        visit->task->op(),
        fmt::format("races are sought among the last {} uses of a buffer, and it is not ordered after all "
                    "older ones",
                    most_recent_visits));
  }
}

void add_transfer_visit(const TaskRef& transfer, Memory& memory, std::optional<Area> region, Touch touch) {
  const auto begin = static_cast<int64_t>(memory.offset_in_root());
  const auto visit = std::make_shared<Visit>(
      Visit{transfer, bit_of(touch), begin, begin + static_cast<int64_t>(memory.allocation()->size)});
  if (region) {
    region->offset += memory.offset_in_root();
    visit->begin = static_cast<int64_t>(region->offset);
    if (region->is_flat()) visit->end = visit->begin + static_cast<int64_t>(region->width);
  }
  visit->region = region;
  visit->is_settled = true;
  add_visit(memory.root(), visit);
}

void settle_visit(const VisitRef& visit, std::optional<Footprint> footprint) {
  VisitPairs ready;
  {
    const std::lock_guard lock(visit_mutex());
    if (std::exchange(visit->is_settled, true)) return;
    visit->footprint = std::move(footprint);
    for (VisitRef& rival : std::exchange(visit->rivals, {})) hand_over(visit, std::move(rival), ready);
  }
  judge_pairs(ready);
}

}  // namespace kautopsy::probe
