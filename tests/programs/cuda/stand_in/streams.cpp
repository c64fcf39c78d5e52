#include <cstdlib>

#include "device.h"

using namespace stand_in;

struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t count = 0;
};

Work stand_in::write_work(CUdeviceptr address, uint32_t value) {
  return [=] {
    __atomic_store_n(static_cast<uint32_t*>(reach(address, sizeof value)), value, __ATOMIC_RELEASE);
  };
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = new_stream(flags);
  return state();
}

CUresult cuStreamDestroy(CUstream /*stream*/) { return state(); }
CUresult cuStreamSynchronize(CUstream stream) { return wait_for_stream(stream); }

CUresult cuStreamQuery(CUstream stream) {
  if (const CUresult error = state_for_unsafe_call(); error != CUDA_SUCCESS) return error;
  stream = resolve(stream);
  const std::lock_guard lock(device().mutex);
  return stream->done == stream->given ? state() : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  *id = resolve(stream)->id;
  return state();
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  *flags = resolve(stream)->flags;
  return state();
}

CUresult cuStreamGetCtx(CUstream /*stream*/, CUcontext* context) { return cuCtxGetCurrent(context); }

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned /*flags*/) {
  static const bool is_supported = std::getenv("STAND_IN_WITHOUT_STREAM_WRITES") == nullptr;
  return is_supported ? enqueue(stream, write_work(address, value)) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return state();
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->stream = resolve(stream);
  const std::lock_guard lock(device().mutex);
  event->count = event->stream->given;
  return state();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  if (event->stream == nullptr) return state();
  return enqueue(stream, [recorded = *event] { wait_for_task(recorded.stream, recorded.count); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
