#include "device.h"

#include <thread>
#include <utility>

namespace stand_in {
namespace {

// As many commands as a stream takes before the call waits.
constexpr size_t queue_limit = 2048;

void run_stream(CUstream stream) {
  Device& gpu = device();
  std::unique_lock lock(gpu.mutex);
  while (true) {
    // Like a device, it takes a burst of commands without costing the host a wake-up for each.
    if (stream->queue.empty()) stream->has_work.wait_for(lock, std::chrono::milliseconds(1));
    stream->is_asleep = true;
    stream->has_work.wait(lock, [&] { return !stream->queue.empty(); });
    stream->is_asleep = false;
    const std::deque<Work> batch = std::exchange(stream->queue, {});
    for (const Work& work : batch) {
      lock.unlock();
      try {
        if (gpu.error == CUDA_SUCCESS) work();
      } catch (const Fault& fault) {
        gpu.error = fault.error;
      }
      lock.lock();
      ++stream->done;
      gpu.has_progressed.notify_all();
    }
  }
}

bool must_follow(CUstream stream, CUstream other) {
  const bool both_block = ((stream->flags | other->flags) & CU_STREAM_NON_BLOCKING) == 0;
  return other != stream && both_block && (stream == device().legacy || other == device().legacy);
}

void push(CUstream stream, Work work) {
  stream->queue.push_back(std::move(work));
  ++stream->given;
}

}  // namespace

thread_local CUcontext current_context;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

Device& device() {
  static auto* const only = new Device;
  return *only;
}

CUresult state() { return current_context != nullptr ? device().error.load() : CUDA_ERROR_INVALID_CONTEXT; }

CUresult state_for_unsafe_call() {
  if (device().captures == 0 || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return state();
  const std::lock_guard lock(device().mutex);
  for (CUstream stream : device().streams) stream->capture = nullptr;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUstream new_stream(unsigned flags) {
  auto* stream = new CUstream_st;
  const std::lock_guard lock(device().mutex);
  stream->id = ++device().last_stream_id;
  stream->flags = flags;
  device().streams.push_back(stream);
  std::thread(run_stream, stream).detach();
  return stream;
}

CUstream resolve(CUstream stream) {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return device().legacy;
  if (stream != CU_STREAM_PER_THREAD) return stream;
  // NOLINTEND(performance-no-int-to-ptr)
  thread_local CUstream own = new_stream(CU_STREAM_DEFAULT);
  return own;
}

CUresult enqueue(CUstream stream, Work work) {
  if (state() != CUDA_SUCCESS) return state();
  stream = resolve(stream);
  if (stream->capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  Device& gpu = device();
  std::unique_lock lock(gpu.mutex);
  if (stream->given - stream->done >= queue_limit) {
    stream->has_work.notify_one();
    gpu.has_progressed.wait(lock, [&] { return stream->given - stream->done < queue_limit / 2; });
  }
  for (CUstream other : gpu.streams) {
    if (must_follow(stream, other) && other->done < other->given)
      push(stream, [other, count = other->given] { wait_for_task(other, count); });
  }
  push(stream, std::move(work));
  const bool must_wake = std::exchange(stream->is_asleep, false);
  lock.unlock();
  if (must_wake) stream->has_work.notify_one();
  return CUDA_SUCCESS;
}

void wait_for_task(CUstream stream, uint64_t count) {
  std::unique_lock lock(device().mutex);
  device().has_progressed.wait(lock, [&] { return stream->done >= count; });
}

CUresult wait_for_stream(CUstream stream) {
  if (const CUresult error = state_for_unsafe_call(); error != CUDA_SUCCESS) return error;
  stream = resolve(stream);
  std::unique_lock lock(device().mutex);
  stream->has_work.notify_one();
  device().has_progressed.wait(lock, [&, count = stream->given] { return stream->done >= count; });
  return state();
}

CUresult wait_for_device() {
  std::unique_lock lock(device().mutex);
  const std::vector<CUstream> streams = device().streams;
  lock.unlock();
  CUresult result = CUDA_SUCCESS;
  for (CUstream stream : streams) result = wait_for_stream(stream);
  return result;
}

}  // namespace stand_in
