// synccheck: all whom a barrier or a mask names must come, unless they have exited.
#include "simulator/threads/checker.h"

namespace kautopsy::threads {

void Checker::report_divergence(const Thread& present, const Thread& absent, uint32_t arrived,
                                uint32_t expected, std::optional<Lanes> mask) {
  report(synccheck_tool, Cause::barrier_divergence, present.waits_at, nullptr, [&](Found& found) {
    found.facts.access = access_by(*present.waits_at, present);
    found.facts.other = access_by(*absent.waits_at, absent);
    found.facts.attendance = {arrived, expected, mask};
  });
}

void Checker::report_unnamed_lane(const Thread& thread, Lanes mask) {
  report(synccheck_tool, Cause::barrier_divergence, thread.waits_at, nullptr, [&](Found& found) {
    found.facts.access = access_by(*thread.waits_at, thread);
    found.facts.access->lane = {thread.lane()};
    found.facts.attendance = {.mask = mask};
  });
}

void Checker::pass_barrier(Block& block, const Thread& first, BarrierKind kind, uint32_t arrived) {
  ordering.pass_barrier(block);
  if (kind != BarrierKind::together || arrived == block.threads().size()) return;
  for (Thread& thread : block.threads()) {
    const bool has_exited = (thread.warp->live & lane_bit(thread.lane())) == 0;
    if (has_exited && std::exchange(thread.last_barrier, nullptr) == first.waits_at) {
      // To return before a barrier is common and meant. To go round it, or leave its loop early, seldom is.
      report(synccheck_tool, Cause::skipped_barrier, first.waits_at, nullptr, [&](Found& found) {
        found.facts.access = access_by(*first.waits_at, first);
        found.facts.other = access_by({.operation = ""}, thread);
        found.facts.attendance = {arrived, block.threads().size()};
      });
    }
  }
}

}  // namespace kautopsy::threads
