#include "opencl/stand_ins.h"

#include <algorithm>
#include <atomic>

#include "opencl/event_work.h"
#include "opencl/handle_table.h"

namespace kautopsy::opencl {
namespace {

// It holds both events, so that neither handle can come to mean another.
struct StandIn {
  StandIn(cl_event stand_in, cl_event launch_event) : own(nullptr, stand_in), launch(nullptr, launch_event) {
    next.clRetainEvent(stand_in);
    next.clRetainEvent(launch_event);
  }

  EventWork own;
  EventWork launch;
};

using StandIns = HandleTable<cl_event, StandIn>;

// Null until there has been one.
StandIns* stand_ins() { return probe::PerProcess<StandIns>::peek(); }

std::shared_ptr<StandIn> find_stand_in(cl_event event) {
  return stand_ins() != nullptr ? stand_ins()->find(event) : nullptr;
}

// The program is called with what the driver says of the launch; if that is good, only after the readout.
struct PendingCallback {
  PendingCallback(EventCallback function, void* user, cl_event event, int awaited)
      : callback(function), data(user), stand_in(event), missing(awaited) {
    // The callback may ask about an event that the program has released by then.
    retain_stand_in(stand_in);
  }
  PendingCallback(const PendingCallback&) = delete;
  PendingCallback& operator=(const PendingCallback&) = delete;
  ~PendingCallback() { release_stand_in(stand_in); }

  void arrive() {
    if (--missing == 0) callback(stand_in, status, data);
  }

  EventCallback callback;
  void* data;
  cl_event stand_in;
  std::atomic<int> missing;
  std::atomic<cl_int> status = CL_COMPLETE;
};
using SharedCallback = std::shared_ptr<PendingCallback>;

void CL_CALLBACK on_readout(cl_event /*event*/, cl_int /*status*/, void* data) {
  const std::unique_ptr<SharedCallback> pending(static_cast<SharedCallback*>(data));
  (*pending)->arrive();
}

void CL_CALLBACK on_launch(cl_event /*event*/, cl_int status, void* data) {
  const std::unique_ptr<SharedCallback> pending(static_cast<SharedCallback*>(data));
  (*pending)->status = status;
  if (status < 0) (*pending)->arrive();
  (*pending)->arrive();
}

cl_int listen_to(cl_event event, cl_int status, EventCallback listener, const SharedCallback& pending) {
  auto* share = new (std::nothrow) SharedCallback(pending);
  const cl_int result =
      share != nullptr ? next.clSetEventCallback(event, status, listener, share) : CL_OUT_OF_HOST_MEMORY;
  if (result != CL_SUCCESS) delete share;
  return result;
}

}  // namespace

void add_stand_in(cl_event stand_in, cl_event launch) {
  StandIns::get().add(stand_in, std::make_shared<StandIn>(stand_in, launch));
  next.clRetainEvent(stand_in);
}

void retain_stand_in(cl_event event) {
  if (StandIns* table = stand_ins()) table->retain(event);
}

void release_stand_in(cl_event event) {
  if (StandIns* table = stand_ins()) table->release(event);
}

std::vector<cl_event> launches_behind(std::span<const cl_event> events) {
  std::vector<cl_event> launches;
  for (cl_event event : events) {
    if (const auto stand_in = find_stand_in(event)) launches.push_back(stand_in->launch.event());
  }
  return launches;
}

cl_int wait_with_launches(cl_uint count, const cl_event* events) {
  std::vector<cl_event> all;
  guarded([&] {
    const std::span given(events, events != nullptr ? count : 0);
    std::vector<cl_event> launches = launches_behind(given);
    if (!launches.empty()) launches.insert(launches.end(), given.begin(), given.end());
    all = std::move(launches);
  });
  return all.empty() ? next.clWaitForEvents(count, events)
                     : next.clWaitForEvents(wait_count(all), all.data());
}

cl_int event_info(cl_event event, cl_event_info name, size_t capacity, void* value, size_t* size) {
  const bool differs = name == CL_EVENT_COMMAND_TYPE || name == CL_EVENT_COMMAND_EXECUTION_STATUS;
  const auto stand_in = differs ? find_stand_in(event) : nullptr;
  if (!stand_in) return next.clGetEventInfo(event, name, capacity, value, size);
  // First: once it has ended, the launch's own status is final.
  const bool readout_has_ended = has_ended(stand_in->own.status().progress);
  const cl_int result = next.clGetEventInfo(stand_in->launch.event(), name, capacity, value, size);
  if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && result == CL_SUCCESS && value != nullptr) {
    cl_int& status = *static_cast<cl_int*>(value);
    if (status == CL_COMPLETE && !readout_has_ended) status = CL_RUNNING;
  }
  return result;
}

cl_int CL_API_CALL event_profiling_info(cl_event event, cl_profiling_info name, size_t capacity, void* value,
                                        size_t* size) {
  const auto stand_in = find_stand_in(event);
  // That the times are there tells that the event has completed.
  const bool asks_launch = stand_in && has_ended(stand_in->own.status().progress);
  return next.clGetEventProfilingInfo(asks_launch ? stand_in->launch.event() : event, name, capacity, value,
                                      size);
}

cl_int set_event_callback(cl_event event, cl_int status, EventCallback callback, void* data) {
  const auto stand_in = callback != nullptr ? find_stand_in(event) : nullptr;
  SharedCallback pending;
  const bool awaits_readout = status == CL_COMPLETE;
  if (stand_in)
    guarded(
        [&] { pending = std::make_shared<PendingCallback>(callback, data, event, awaits_readout ? 2 : 1); });
  if (!pending) return next.clSetEventCallback(event, status, callback, data);
  const cl_int result = listen_to(stand_in->launch.event(), status, on_launch, pending);
  if (result == CL_SUCCESS && awaits_readout && listen_to(event, status, on_readout, pending) != CL_SUCCESS)
    pending->arrive();
  return result;
}

}  // namespace kautopsy::opencl
