#include "opencl/event_work.h"

#include "opencl/queues.h"

namespace kautopsy::opencl {

probe::Status EventWork::status() {
  cl_event event = std::atomic_ref(event_).load(std::memory_order_acquire);
  if (event == nullptr) return {};
  cl_int value = CL_QUEUED;
  const cl_int error =
      next.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof value, &value, nullptr);
  // A dead context fails this query for every event, also for those that had completed.
  if (error != CL_SUCCESS) return {Progress::unknown, error, may_follow_fault(error)};
  constexpr cl_int pocl_failed = -1;
  switch (value) {
    case CL_QUEUED: return {Progress::queued};
    case CL_SUBMITTED: return {Progress::submitted};
    case CL_RUNNING: return {Progress::running};
    case CL_COMPLETE: return {Progress::complete};
    case pocl_failed:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST: return {Progress::failed, value, true, true};
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY: return {Progress::failed, value, false};
    default: return value < 0 ? probe::Status{Progress::failed, value, true} : probe::Status{};
  }
}

// Releasing a queue flushes it, and its handle is invalid from then on.
void EventWork::flush() {
  if (known_stream_of(queue_)) next.clFlush(queue_);
}

probe::Status EventWork::wait(bool whole_stream) {
  const cl_int error = whole_stream ? next.clFinish(queue_) : next.clWaitForEvents(1, &event_);
  return {Progress::unknown, error, may_follow_fault(error)};
}

}  // namespace kautopsy::opencl
