// Streams and events.
#include "cudart/device.h"
#include "cudart/graphs.h"

namespace kautopsy::cudart {
namespace {

using Time = std::chrono::steady_clock::time_point;

struct Event : Position {
  unsigned flags = 0;
  std::shared_ptr<Time> time;  // null until it is recorded
};

Handles<Event, cudaEvent_t>& events() {
  static auto* const all = new Handles<Event, cudaEvent_t>;
  return *all;
}

cudaError_t create_stream(const char* name, cudaStream_t* handle, unsigned flags, int priority) {
  return call(name, [&] {
    require(handle != nullptr && flags <= cudaStreamNonBlocking);
    Stream& stream = device().open_stream(flags);
    stream.priority = priority;
    *handle = reinterpret_cast<cudaStream_t>(&stream);
  });
}

// A wait for the legacy stream is one for all that it waits for.
Stream& stream_to_await(cudaStream_t handle) {
  Stream& stream = device().stream(handle);
  if (!stream.capture) device().submit(stream, {});
  return stream;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return create_stream(__func__, stream, cudaStreamDefault, 0);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return create_stream(__func__, stream, flags, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return create_stream(__func__, stream, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return call(__func__, [&] {
    Stream& stream = device().stream(handle);
    require(reinterpret_cast<cudaStream_t>(&stream) == handle, cudaErrorInvalidResourceHandle);
    device().close_stream(stream);
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return call(__func__, [&] { given(flags) = device().stream(stream).flags; });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return call(__func__, [&] { given(priority) = device().stream(stream).priority; });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return call(__func__, [&] { given(id) = device().stream(stream).id; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t, int* number) { return cudaGetDevice(number); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, [&] { device().wait_for(stream_to_await(stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call(__func__, [&] { device().query(device().stream(stream)); });
}

cudaError_t cudaDeviceSynchronize() {
  return call(__func__, [] { device().wait_for_all(); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return call(__func__,
              [&] { device().submit(device().stream(stream), HostCommand{[=] { function(data); }}); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t function, void* data, unsigned) {
  return call(__func__, [&] {
    device().submit(device().stream(stream), HostCommand{[=] { function(stream, cudaSuccess, data); }});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call(__func__, [&] { given(event) = events().add({{}, flags}); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call(__func__, [&] { events().remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, [&] {
    Stream& on = device().stream(stream);
    Event& recorded = events().at(event);
    recorded.time = std::make_shared<Time>();
    if (!on.capture)
      device().submit(
          on, HostCommand{[time = recorded.time] { *time = std::chrono::steady_clock::now(); }, false});
    static_cast<Position&>(recorded) = static_cast<const Position&>(on);
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return flags == cudaEventRecordDefault ? cudaEventRecord(event, stream)
                                         : end_call(__func__, {cudaErrorNotSupported});
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return call(__func__, [&] {
    Stream& waiting = device().stream(stream);
    const Event& awaited = events().at(event);
    if (awaited.capture) {
      join_capture(waiting, awaited);
    } else {
      waiting.past.join(awaited.past);
      waiting.ticket = std::max(waiting.ticket, awaited.ticket);
    }
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&] { device().wait_for(events().at(event)); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call(__func__, [&] { device().query(events().at(event)); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call(__func__, [&] {
    const auto time_of = [](cudaEvent_t handle) {
      const Event event = events().at(handle);
      require(event.time && (event.flags & cudaEventDisableTiming) == 0, cudaErrorInvalidResourceHandle);
      device().query(event);
      return *event.time;
    };
    given(milliseconds) = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
  });
}
}

}  // namespace kautopsy::cudart
