// racecheck: two accesses to a byte, of which one writes, must be ordered or both atomic.
#include <cstring>

#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

bool is_strong(Visit visit) { return (visit.touch & Visit::strong) != 0; }

// Whatever would race with the old one, and is not ordered after the new one, races with that too.
bool stands_for(Visit own, Visit old) {
  return (old.bytes & ~own.bytes) == 0 && (writes(own) || !writes(old)) &&
         (!is_strong(own) || is_strong(old));
}

// Of the threads that race at two places, the furthest apart decide what would order them.
int distance_of(Circumstance between) {
  if (between == Circumstance::same_warp) return 1;
  if (between == Circumstance::same_group) return 2;
  return between == Circumstance::other_task ? 4 : 3;
}

// For a visit by the same block.
bool is_ordered_by_barriers(const Thread& thread, Visit old) {
  if (old.thread == thread.index || old.tick <= thread.owner->order.barrier) return true;
  if (old.thread / warp_size != thread.index / warp_size) return false;
  const WarpOrder& warp = thread.warp->order;
  return old.tick <= warp.synced ||
         (!warp.lanes.empty() && old.tick <= warp.lanes[thread.lane()][old.thread % warp_size]);
}

// Threads signal through volatile flags on purpose, but other values then depend on which comes first.
bool depends_on_timing(const Site& one, const Site& other, bool keeps_value) {
  if (one.has(Site::in_library) || other.has(Site::in_library)) return false;
  if (one.has(Site::reads_data) || other.has(Site::reads_data)) return true;
  const auto only_writes = [](const Site& site) {
    return site.has(Site::writes) && !site.has(Site::observes);
  };
  return only_writes(one) && only_writes(other) && !keeps_value &&
         (one.has(Site::is_volatile) || other.has(Site::is_volatile));
}

// Of several readers, the ones to keep are those that the fewest barriers would order together.
Visit& least_telling(Cell& cell, Visit own, Tick block_began) {
  Visit* oldest = nullptr;
  Visit* nearest = nullptr;
  int in_block = 0;
  for (Visit& old : cell.visits) {
    if (old.touch != own.touch) continue;
    if (oldest == nullptr || old.tick < oldest->tick) oldest = &old;
    if (old.tick < block_began) continue;
    ++in_block;
    if (nearest == nullptr || (old.thread ^ own.thread) < (nearest->thread ^ own.thread)) nearest = &old;
  }
  if (oldest != nullptr) return in_block >= 2 ? *nearest : *oldest;
  return *std::ranges::min_element(
      cell.visits, {}, [](Visit old) { return std::pair(writes(old), static_cast<uint32_t>(old.tick)); });
}

}  // namespace

void Checker::report_race(const Thread& thread, const Target& target, Cause cause, Circumstance between,
                          Visit old) {
  const Site& other_site = history_->site(old);
  if (cause == Cause::race)
    racing_sites_[{target.site->number, static_cast<uint32_t>(old.site)}] = distance_of(between);
  report(
      racecheck_tool, cause, target.site, &other_site,
      [&](Found& found) {
        BadAccess access = access_by(*target.site, thread);
        access.size = target.size;
        describe_object(found, access, target.site->object, target.extent, target.origin, target.address);
        found.facts.access = std::move(access);
        found.facts.circumstance = between;
        if (between == Circumstance::other_task) {
          found.other = history_->rival_at(old.tick, *launch_->turn);
          found.facts.other = access_at(other_site);
          return;
        }
        ThreadView rival = thread.owner->threads()[old.thread];
        rival.block = place_in(ordering.block_at(old.tick), launch_->grid);
        found.facts.other = access_by(other_site, rival);
      },
      distance_of(between));
}

// Says whether the old visit is ordered before the new one.
bool Checker::judge_meeting(const Thread& thread, const Target& target, Visit own, Visit old,
                            const void* written) {
  const Site& site = *target.site;
  const Site& other_site = history_->site(old);
  const bool are_strong = is_strong(own) && is_strong(old);
  const bool keeps_value =
      written != nullptr && std::memcmp(written, at_address(target.address), target.size) == 0;
  const Cause plain_cause = keeps_value && old.touch == Visit::writing ? Cause::equal_writes : Cause::race;
  if (old.tick <= ordering.forgotten()) return true;
  const auto is_known = [&](Circumstance between) {
    const auto found = racing_sites_.find({site.number, static_cast<uint32_t>(old.site)});
    return found != racing_sites_.end() && found->second >= distance_of(between);
  };
  if (old.tick < first_tick_) {
    if (!history_->rival_at(old.tick, *launch_->turn)) return true;
    if (!are_strong && !is_known(Circumstance::other_task))
      report_race(thread, target, plain_cause, Circumstance::other_task, old);
    return false;
  }
  const uint64_t block =
      old.tick >= thread.owner->order.resumed ? thread.owner->number() : ordering.block_at(old.tick);
  const bool is_same_block = block == thread.owner->number();
  if (is_same_block && is_ordered_by_barriers(thread, old)) return true;
  const bool is_same_warp = is_same_block && old.thread / warp_size == thread.index / warp_size;
  // Volatile shared memory within a warp is how code relies on lanes that move in step.
  const bool relies_on_lockstep = is_same_warp && target.marks != nullptr && site.has(Site::is_volatile) &&
                                  other_site.has(Site::is_volatile) && !site.has(Site::in_library);
  const bool is_too_narrow = !is_same_block && ((site.flags | other_site.flags) & Site::has_block_scope) != 0;
  if (are_strong && !relies_on_lockstep && !is_too_narrow &&
      !depends_on_timing(site, other_site, keeps_value))
    return false;

  Circumstance between = is_same_block ? Circumstance::same_group : Circumstance::other_group;
  if (is_same_warp) between = Circumstance::same_warp;
  if (is_known(between)) return false;
  const PastAccess past{block, static_cast<uint32_t>(old.thread), static_cast<Tick>(old.tick)};
  if (Ordering::knows(thread, past, Leniency::none)) return true;
  if (Ordering::knows(thread, past, Leniency::missing_acquire)) {
    // A write cannot pass the read that it depends on, and a volatile read passes every cache.
    if (own.touch == 0 && !is_same_block) report_race(thread, target, Cause::handover, between, old);
    return true;
  }
  if (are_strong && relies_on_lockstep) {
    report_race(thread, target, Cause::handover, between, old);
  } else if (are_strong && !is_too_narrow) {
    report_race(thread, target, Cause::volatile_race, between, old);
  } else if (are_strong || Ordering::knows(thread, past, Leniency::narrow_scopes)) {
    report_race(thread, target, Cause::race, Circumstance::narrow_scope, old);
  } else {
    report_race(thread, target, plain_cause, between, old);
  }
  return false;
}

void Checker::visit_word(Thread& thread, const Target& target, Cell& cell, Visit own, Horizon horizon,
                         const void* written) {
  const auto [settled, block_began] = horizon;
  const bool observes = target.site->has(Site::observes);
  const bool doubts_strong = doubts_atomics_ || target.site->has(Site::is_volatile);
  Visit* place = nullptr;
  for (Visit& old : cell.visits) {
    if (old.tick <= settled) {
      place = &old;
      continue;
    }
    if ((old.bytes & own.bytes) == 0) continue;
    const bool are_strong = is_strong(own) && is_strong(old);
    bool is_ordered = old.tick >= block_began && is_ordered_by_barriers(thread, old);
    if (!is_ordered && (writes(own) || writes(old)) && (!are_strong || doubts_strong))
      is_ordered = judge_meeting(thread, target, own, old, written);
    // What an atomic has seen comes before all that follows it.
    if ((is_ordered && stands_for(own, old)) || (are_strong && observes && (writes(own) || writes(old)))) {
      old.tick = 0;
      place = &old;
    }
  }
  (place != nullptr ? *place : least_telling(cell, own, block_began)) = own;
}

void Checker::judge_transfers(const Thread& thread, const Target& target) {
  const Site& site = *target.site;
  for (const Transfer& transfer : target.extent.region->transfers) {
    if (transfer.turn->is_in(launch_->turn->past) || transfer.end <= target.address ||
        target.address + target.size <= transfer.begin || !(transfer.writes || site.has(Site::writes)) ||
        site.has(Site::is_atomic | Site::is_volatile))
      continue;
    report(racecheck_tool, Cause::race, &site, transfer.turn.get(), [&](Found& found) {
      BadAccess access = access_by(site, thread);
      describe_object(found, access, site.object, target.extent, target.origin, target.address);
      found.facts.access = std::move(access);
      found.facts.other = {.reads = !transfer.writes, .writes = transfer.writes};
      found.facts.circumstance = Circumstance::other_task;
      found.other = transfer.turn;
    });
  }
}

Cell* Checker::cell_at(const Thread& thread, const Extent& extent, uint64_t address) {
  if (Region* region = extent.region)
    return region->cells.of_size((region->size / word_size) + 2) + cell_index(*region, address);
  return thread.owner->shared_cells.of_size(layout_->size / word_size) +
         ((address - reinterpret_cast<uint64_t>(thread.shared)) / word_size);
}

void Checker::visit(Thread& thread, const Target& target, const void* written) {
  Site& site = *target.site;
  Region* region = target.extent.region;
  if (target.extent.space == Space::local || !has(racecheck_tool) || history_->now > last_tick) return;
  if (region != nullptr && !region->transfers.empty()) judge_transfers(thread, target);
  if (site.has(Site::reads_data) || (region != nullptr && site.has(Site::has_block_scope)))
    doubts_atomics_ = true;
  Cell* cell = cell_at(thread, target.extent, target.address);
  const bool is_strong_site = site.has(Site::is_atomic | Site::is_volatile);
  const BlockOrder& order = thread.owner->order;
  const Horizon horizon = region == nullptr ? shared_horizon(order) : global_horizon(order);
  const uint64_t touch = (site.has(Site::writes) ? Visit::writing : 0) | (is_strong_site ? Visit::strong : 0);
  const uint64_t number = site.number != 0 ? site.number : history_->number_of(site);
  const uint64_t end = target.address + target.size;
  for (uint64_t word = target.address / word_size * word_size; word < end; word += word_size, ++cell) {
    const uint64_t bytes = bytes_in_word(word, target.address, end);
    const Visit own = visit_of(history_->now, touch, thread.index, bytes, number);
    if (is_strong_site || bytes != whole_word || !visit_plainly(*cell, own, writes(own), horizon))
      visit_word(thread, target, *cell, own, horizon, written);
  }
  if (!is_strong_site) return;
  if (site.has(Site::reads) && site.has(Site::observes | Site::acquires))
    ordering.observe(thread, target.address, site.scope(), site.has(Site::acquires));
  if (site.has(Site::writes))
    ordering.release(thread, target.address, site.scope(), site.has(Site::releases));
}

}  // namespace kautopsy::threads
