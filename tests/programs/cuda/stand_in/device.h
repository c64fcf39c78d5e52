// A stand-in for NVIDIA's driver, with only calls that cuda.h documents. It has one device and one context.
// Each stream is a thread, and kernels are host functions that are chosen by name.
#pragma once

#include <cuda.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

struct CUfunc_st {
  struct Slot {
    size_t offset;
    size_t size;
  };

  std::string name;
  std::vector<Slot> slots;
  void (*run)(const char* parameters) = nullptr;  // null for one that does nothing here
  void* owner = nullptr;                          // its module or library
  bool is_of_library = false;                     // a CUkernel
};

struct CUstream_st {
  uint64_t id = 0;
  unsigned flags = 0;
  std::deque<std::function<void()>> queue;
  uint64_t given = 0;
  uint64_t done = 0;
  bool is_asleep = false;
  std::condition_variable has_work;
  CUgraph capture = nullptr;
  CUgraphNode last_captured = nullptr;
};

namespace stand_in {

using Work = std::function<void()>;

// Ends a kernel or a copy, and its context.
struct Fault {
  CUresult error;
};

struct Device {
  std::mutex mutex;
  std::condition_variable has_progressed;
  std::atomic<CUresult> error = CUDA_SUCCESS;
  uint64_t context_id = 1;
  uint64_t last_stream_id = 0;
  std::vector<CUstream> streams;
  CUstream legacy = nullptr;
  std::map<uint64_t, size_t> memory;  // that kernels may touch
  std::atomic<int> captures = 0;
};
Device& device();

// The error that every call gives now.
CUresult state();
// Also refuses, and ruins the captures, if this thread may not synchronise while one is under way.
CUresult state_for_unsafe_call();
extern thread_local CUcontext current_context;
extern thread_local CUstreamCaptureMode capture_mode;

CUstream new_stream(unsigned flags);
CUstream resolve(CUstream stream);
CUresult enqueue(CUstream stream, Work work);
// Until that many of its commands are done.
void wait_for_task(CUstream stream, uint64_t count);
CUresult wait_for_stream(CUstream stream);
CUresult wait_for_device();

// Throws unless the device may touch it.
void* reach(uint64_t address, size_t size);

CUresult pack_parameters(CUfunction function, void** parameters, void** extra, std::string& packed);
Work kernel_work(CUfunction function, std::string packed);
Work fill_work(CUdeviceptr destination, unsigned value, size_t count);
Work write_work(CUdeviceptr address, uint32_t value);

CUresult capture_kernel(CUstream stream, const CUDA_KERNEL_NODE_PARAMS& kernel);
CUresult capture_fill(CUstream stream, const CUDA_MEMSET_NODE_PARAMS& fill);

}  // namespace stand_in
