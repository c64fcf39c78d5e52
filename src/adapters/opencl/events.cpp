// Markers, barriers, user events, and the host's waits.
#include <algorithm>

#include "opencl/command.h"
#include "opencl/queues.h"
#include "opencl/stand_ins.h"
#include "probe/checks.h"
#include "probe/probe.h"

namespace kautopsy::opencl {
namespace {

template <class Issue>
cl_int enqueue_marker(std::string_view call, cl_command_queue queue, Ordering ordering, bool is_barrier,
                      const Issue& issue) {
  return Command(call, queue, ordering)
      .enqueue(
          [&](probe::Flight& flight) {
            flight.task->kind = TaskKind::marker;
            flight.task->name = call;
            flight.follows_all = ordering.count == 0;
            flight.precedes_all = is_barrier;
            return true;
          },
          issue);
}

// The barriers of OpenCL 1.1 give no event, so a marker behind them stands in.
cl_int with_marker(cl_int status, cl_command_queue queue, Ordering order) {
  if (status == CL_SUCCESS && order.event != nullptr)
    next.clEnqueueMarkerWithWaitList(queue, order.count, order.waits, order.event);
  return status;
}

cl_int CL_API_CALL marker(cl_command_queue queue, cl_uint count, const cl_event* waits, cl_event* event) {
  return enqueue_marker(
      "clEnqueueMarkerWithWaitList", queue, {count, waits, event}, false, [&](Ordering order) {
        return next.clEnqueueMarkerWithWaitList(queue, order.count, order.waits, order.event);
      });
}

cl_int CL_API_CALL barrier(cl_command_queue queue, cl_uint count, const cl_event* waits, cl_event* event) {
  return enqueue_marker(
      "clEnqueueBarrierWithWaitList", queue, {count, waits, event}, true, [&](Ordering order) {
        return next.clEnqueueBarrierWithWaitList(queue, order.count, order.waits, order.event);
      });
}

cl_int CL_API_CALL old_marker(cl_command_queue queue, cl_event* event) {
  if (event == nullptr) return next.clEnqueueMarker(queue, event);
  return enqueue_marker("clEnqueueMarker", queue, {0, nullptr, event}, false,
                        [&](Ordering order) { return next.clEnqueueMarker(queue, order.event); });
}

cl_int CL_API_CALL old_barrier(cl_command_queue queue) {
  return enqueue_marker("clEnqueueBarrier", queue, {}, true, [&](Ordering order) {
    return with_marker(next.clEnqueueBarrier(queue), queue, order);
  });
}

cl_int CL_API_CALL old_wait(cl_command_queue queue, cl_uint count, const cl_event* waits) {
  return enqueue_marker("clEnqueueWaitForEvents", queue, {count, waits, nullptr}, true, [&](Ordering order) {
    return with_marker(next.clEnqueueWaitForEvents(queue, count, waits), queue, order);
  });
}

cl_event CL_API_CALL create_user_event(cl_context context, cl_int* status) {
  cl_event event = next.clCreateUserEvent(context, status);
  if (event != nullptr) guarded([&] { Events::get().add(event, probe::open_gate("user event")); });
  return event;
}

cl_int CL_API_CALL set_user_event(cl_event event, cl_int value) {
  // First, since the tasks that wait for it may end before the call returns.
  guarded([&] {
    const probe::TaskRef gate = Events::get().find(event);
    if (gate && gate->kind == TaskKind::gate && value <= CL_COMPLETE)
      probe::close_gate(*gate, value != CL_COMPLETE);
  });
  return next.clSetUserEventStatus(event, value);
}

cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info name, size_t capacity, void* value,
                                  size_t* size) {
  const cl_int status = event_info(event, name, capacity, value, size);
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS || value == nullptr) return status;
  guarded([&] {
    // The program is about to learn of a failure, and may not live long after that.
    if (status == CL_SUCCESS && *static_cast<const cl_int*>(value) < 0) probe::poll();
    if (status == CL_SUCCESS && *static_cast<const cl_int*>(value) == CL_COMPLETE) note_known_event(event);
    // A command that has begun or failed shows that those before it have ended.
    const cl_int progress = status == CL_SUCCESS ? *static_cast<const cl_int*>(value) : status;
    if (progress < 0 || progress == CL_RUNNING) probe::judge_all_uploads();
    const probe::TaskRef task = may_follow_fault(status) ? Events::get().find(event) : nullptr;
    if (task && task->on_stream) probe::Wait::faulted(*task->on_stream, "clGetEventInfo", status);
  });
  return status;
}

cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event* events) {
  std::optional<probe::Wait> wait;
  std::vector<probe::TaskRef> tasks;
  guarded([&] {
    wait.emplace();
    for (cl_event event : std::span(events, events != nullptr ? count : 0)) {
      probe::TaskRef task = Events::get().find(event);
      if (task) tasks.push_back(std::move(task));
    }
  });
  const cl_int status = wait_with_launches(count, events);
  guarded([&] {
    if (status == CL_SUCCESS && tasks.size() < count) probe::host_knows_everything();
    if (status == CL_SUCCESS) probe::Wait::finished(tasks);
    const auto queued =
        std::ranges::find_if(tasks, [](const probe::TaskRef& task) { return task->on_stream != nullptr; });
    if (may_follow_fault(status) && queued != tasks.end())
      probe::Wait::faulted(*(*queued)->on_stream, "clWaitForEvents", status, tasks);
  });
  judge_uploads_after_wait(status);
  return status;
}

cl_int CL_API_CALL finish(cl_command_queue queue) {
  std::optional<probe::Wait> wait;
  guarded([&] { wait.emplace(); });
  const cl_int status = next.clFinish(queue);
  guarded([&] {
    const probe::StreamRef stream = known_stream_of(queue);
    if (stream && wait && status == CL_SUCCESS) wait->finished(*stream);
    if (stream && may_follow_fault(status)) probe::Wait::faulted(*stream, "clFinish", status);
  });
  judge_uploads_after_wait(status);
  return status;
}

cl_int CL_API_CALL flush(cl_command_queue queue) {
  const cl_int status = next.clFlush(queue);
  guarded([&] {
    const probe::StreamRef stream = may_follow_fault(status) ? known_stream_of(queue) : nullptr;
    if (stream) probe::Wait::faulted(*stream, "clFlush", status);
  });
  return status;
}

}  // namespace

void note_known_event(cl_event event) {
  if (!probe::follows_order()) return;
  if (const probe::TaskRef task = Events::get().find(event)) {
    probe::host_knows(*task);
  } else {
    probe::host_knows_everything();
  }
  probe::judge_awaited_uploads();
}

void judge_uploads_after_wait(cl_int status) {
  guarded(status == CL_SUCCESS ? probe::judge_awaited_uploads : probe::judge_all_uploads);
}

void hook_events(cl_icd_dispatch& table) {
  table.clEnqueueMarkerWithWaitList = marker;
  table.clEnqueueBarrierWithWaitList = barrier;
  table.clEnqueueMarker = old_marker;
  table.clEnqueueBarrier = old_barrier;
  table.clEnqueueWaitForEvents = old_wait;
  table.clCreateUserEvent = create_user_event;
  table.clSetUserEventStatus = set_user_event;
  table.clGetEventInfo = get_event_info;
  table.clWaitForEvents = wait_for_events;
  table.clFinish = finish;
  table.clFlush = flush;
  table.clGetEventProfilingInfo = [](cl_event event, auto... query) {
    const cl_int status = event_profiling_info(event, query...);
    if (status == CL_SUCCESS) guarded([&] { note_known_event(event); });
    return status;
  };
  table.clRetainEvent = [](cl_event event) {
    retain_stand_in(event);
    return Events::retain_hook<&cl_icd_dispatch::clRetainEvent>(event);
  };
  table.clReleaseEvent = [](cl_event event) {
    release_stand_in(event);
    return Events::release_hook<&cl_icd_dispatch::clReleaseEvent>(event);
  };
}

}  // namespace kautopsy::opencl
