#include "report/text/thread_text.h"

#include "report/text/launch_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

std::string meeting_text(const BadAccess& access) {
  return access.operation.find(' ') == std::string::npos ? access.operation + "()" : access.operation;
}

std::string absence_text(const Violation& facts, const BadAccess& access) {
  const Attendance attendance = facts.attendance.value_or(Attendance{});
  if (!attendance.mask) {
    return fmt::format(" reaches {} with only {} of {}", meeting_text(access), attendance.arrived,
                       counted(attendance.expected, "thread"));
  }
  if (!access.lane.empty()) {
    return fmt::format(" calls {} in lane {} with the mask {:#010x}, which does not name that lane",
                       meeting_text(access), access.lane.front(), *attendance.mask);
  }
  return fmt::format(
      " calls {} with the mask {:#010x}, but only {} of the {} that it names and that have not exited do the "
      "same",
      meeting_text(access), *attendance.mask, attendance.arrived, counted(attendance.expected, "lane"));
}

std::string race_remedy(Cause cause, Circumstance between) {
  if (cause == Cause::equal_writes) return "let one thread write it, or use an atomic";
  if (cause == Cause::handover && between != Circumstance::same_warp)
    return "call __threadfence() after the atomic that lets this thread go on";
  switch (between) {
    case Circumstance::same_warp:
      return "put __syncwarp() between them; shuffles and votes do not order memory";
    case Circumstance::same_group: return "put __syncthreads() between them, or use atomics for both";
    case Circumstance::narrow_scope:
      return "use the scope of the device: atomics without _block, __threadfence(), or "
             "cuda::thread_scope_device";
    case Circumstance::other_task:
      return "let one stream wait for the other with an event, or put both in one stream";
    default:
      return "__syncthreads() does not order two blocks: use atomics for both, two launches, or an atomic "
             "flag with "
             "__threadfence() on each side";
  }
}

}  // namespace

std::string thread_text(const BadAccess& access) {
  return fmt::format("threadIdx {} in blockIdx {}", id_text(access.work_item), id_text(access.group));
}

std::string_view rival_thread_text(Circumstance between) {
  if (between == Circumstance::same_warp) return "another lane of its warp";
  return between == Circumstance::same_group ? "another warp of its block" : "a thread of another block";
}

std::string_view missing_order_text(Cause cause, Circumstance between) {
  if (between == Circumstance::narrow_scope)
    return "an atomic or a fence between them has only the scope of a block";
  if (cause == Cause::volatile_race) return "volatile does not order the two";
  if (cause != Cause::handover) return "nothing orders the two";
  return between == Circumstance::same_warp ? "only lanes that move in step would order the two"
                                            : "only the writer's side has a fence";
}

std::string thread_message(Cause cause, const Violation& facts) {
  const BadAccess access = facts.access.value_or(BadAccess{});
  switch (cause) {
    case Cause::barrier_divergence: return absence_text(facts, access);
    case Cause::skipped_barrier:
      return absence_text(facts, access) + "; others have gone round it or left its loop, and exited";
    case Cause::failed_assertion:
      return fmt::format(" fails an assertion in {}{}", thread_text(access), labelled(": ", facts.message));
    case Cause::invalid_free:
      return fmt::format(" frees {:#x}, which is no live allocation of a kernel's",
                         facts.freed_address.value_or(0));
    default: return "";
  }
}

std::string thread_remedy(Cause cause, const Violation& facts) {
  switch (cause) {
    case Cause::race:
    case Cause::equal_writes:
    case Cause::volatile_race:
    case Cause::handover: return race_remedy(cause, facts.circumstance);
    case Cause::skipped_barrier: return "let every thread reach it, and guard only the work";
    case Cause::barrier_divergence:
      return facts.attendance && facts.attendance->mask
                 ? "make the mask with __ballot_sync() before the branch"
                 : "move the barrier out of the branch";
    case Cause::out_of_bounds:
      return facts.object.is_known || facts.object.is_null
                 ? ""
                 : "kernels cannot use the host's own memory: allocate it with cudaMalloc, cudaMallocManaged "
                   "or cudaMallocHost";
    case Cause::use_after_free:
      return facts.circumstance == Circumstance::other_task
                 ? "free it on the stream that uses it last, or wait for that with an event"
                 : "";
    default: return "";
  }
}

}  // namespace kautopsy::report
