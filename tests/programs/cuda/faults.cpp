#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "scenes.h"

namespace {

void fill_often(CUstream stream, CUdeviceptr buffer, int times) {
  for (int value = 0; value < times; ++value) LAUNCH(fill, stream, buffer, value, element_count);
}

void deep_in_queue() {
  const CUdeviceptr buffer = new_buffer();
  CUstream stream = new_stream();
  LAUNCH(linger, stream, 10 * millisecond);
  fill_often(stream, buffer, 150);
  // @cuda-deep
  LAUNCH(store, stream, buffer + 16, far_away, 7);
  fill_often(stream, buffer, 150);
  check(cuStreamSynchronize(stream));
}

void beside_busy_stream() {
  const CUdeviceptr buffer = new_buffer();
  CUstream busy = new_stream();
  CUstream faulty = new_stream();
  LAUNCH(linger, busy, 1000 * millisecond);
  LAUNCH(linger, faulty, 100 * millisecond);
  fill_often(faulty, buffer, 20);
  LAUNCH(store, faulty, buffer, far_away, 7);
  fill_often(busy, buffer, 20);
  check(cuCtxSynchronize());
}

// The other stream has work at its head, which cannot have begun.
void before_waiting_stream() {
  const CUdeviceptr buffer = new_buffer();
  CUstream faulty = new_stream();
  CUstream waiting = new_stream();
  CUevent done = nullptr;
  check(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
  fill_often(waiting, buffer, 20);
  check(cuStreamSynchronize(waiting));
  LAUNCH(linger, faulty, 10 * millisecond);
  LAUNCH(store, faulty, buffer, far_away, 7);
  cuEventRecord(done, faulty);
  cuStreamWaitEvent(waiting, done, 0);
  fill_often(waiting, buffer, 20);
  check(cuStreamSynchronize(waiting));
}

void before_blocking_stream() {
  const CUdeviceptr buffer = new_buffer();
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  fill_often(blocking, buffer, 20);
  LAUNCH(linger, nullptr, 10 * millisecond);
  LAUNCH(store, nullptr, buffer, far_away, 7);
  fill_often(blocking, buffer, 20);
  print_first(buffer);
}

void among_threads() {
  const CUdeviceptr buffer = new_buffer();
  CUstream stream = new_stream();
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int index = 0; index < 4; ++index) {
      threads.emplace_back([=] {
        cuCtxSetCurrent(gpu.context);
        fill_often(stream, buffer, 100);
        if (index == 2) LAUNCH(store, stream, buffer, far_away, 7);
        fill_often(stream, buffer, 100);
      });
    }
  }
  check(cuStreamSynchronize(stream));
}

void inside_struct() {
  const CUdeviceptr buffer = new_buffer();
  LAUNCH(add, nullptr, Sum{.term = 1, .to = buffer + 8, .from = 0});
  check(cuCtxSynchronize());
}

void never_waited_for() {
  LAUNCH(store, nullptr, new_buffer(), far_away, 7);
  std::this_thread::sleep_for(std::chrono::seconds(2));
}

void after_reset() {
  fill_often(nullptr, new_buffer(), 5);
  check(cuCtxSynchronize());
  check(cuDevicePrimaryCtxReset(0));
  open_gpu();
  fill_often(nullptr, new_buffer(), 5);
  LAUNCH(store, nullptr, new_buffer(), far_away, 7);
  check(cuCtxSynchronize());
}

void during_reset() {
  LAUNCH(linger, nullptr, 200 * millisecond);
  LAUNCH(store, nullptr, new_buffer(), far_away, 7);
  cuDevicePrimaryCtxReset(0);
}

void during_exit() {
  LAUNCH(linger, nullptr, 200 * millisecond);
  LAUNCH(store, nullptr, new_buffer(), far_away, 7);
}

void before_abort() {
  CUstream stream = new_stream();
  LAUNCH(store, nullptr, new_buffer(), far_away, 7);
  // No hook sees this call.
  for (unsigned flags = 0; cuStreamGetFlags(stream, &flags) == CUDA_SUCCESS;) std::this_thread::yield();
  std::abort();
}

void in_stream_write() {
  const CUdeviceptr buffer = new_buffer();
  CUstream stream = new_stream();
  fill_often(stream, buffer, 1);
  cuStreamWriteValue32(stream, 16, 1, 0);
  fill_often(stream, buffer, 1);
  check(cuStreamSynchronize(stream));
}

void before_its_buffer() {
  LAUNCH(store, nullptr, new_buffer() - sizeof(int), 1L, 7);
  check(cuCtxSynchronize());
}

void endless_at_exit() {
  const CUdeviceptr flag = new_buffer();
  LAUNCH(fill, nullptr, flag, 0, element_count);
  LAUNCH(wait_for, nullptr, flag);
}

void endless() {
  const CUdeviceptr flag = new_buffer();
  CUstream stream = new_stream();
  LAUNCH(fill, stream, flag, 0, element_count);
  // @cuda-hang
  LAUNCH(wait_for, stream, flag);
  fill_often(stream, flag, 20);
  // It waits for the device, and a driver may hold its locks meanwhile.
  check(cuMemFree(flag));
}

void refused() {
  long time = 0;
  const CUresult result =
      cuLaunchKernel(gpu.linger, 1, 1, 1, 4096, 1, 1, 0, nullptr, Parameters(time).pointers.data(), nullptr);
  std::printf("%d\n", result);
  check(LAUNCH(linger, nullptr, time));
  check(cuCtxSynchronize());
}

}  // namespace

Scenes fault_scenes() {
  return {{"deep", deep_in_queue},
          {"busy-stream", beside_busy_stream},
          {"waiting-stream", before_waiting_stream},
          {"blocking-stream", before_blocking_stream},
          {"threads", among_threads},
          {"struct", inside_struct},
          {"unawaited", never_waited_for},
          {"reset", after_reset},
          {"during-reset", during_reset},
          {"during-exit", during_exit},
          {"abort", before_abort},
          {"stream-write", in_stream_write},
          {"before-buffer", before_its_buffer},
          {"hang-at-exit", endless_at_exit},
          {"hang", endless},
          {"refused", refused}};
}
