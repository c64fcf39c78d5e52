// The calls in which the host waits for a stream, or a stream for something that we do not record.
#include "cuda/hooks.h"
#include "cuda/streams.h"

namespace kautopsy::cuda {
namespace {

constexpr auto wait_on_host = [](const auto& next, auto... arguments) {
  std::optional<probe::Wait> wait;
  guarded([&] { wait.emplace(); });
  const CUresult result = next(arguments...);
  if (result == CUDA_SUCCESS) guarded(probe::poll);
  return result;
};

// Every hook looks at the result, which is all that these need.
constexpr auto ask_for_status = [](const auto& next, auto... arguments) { return next(arguments...); };

// The program may have that error from a call that has no hook. It may also only be listing all errors.
constexpr auto describe_error = [](const auto& next, CUresult error, const char** text) {
  if (is_sticky(error)) look_for_faults();
  return next(error, text);
};

constexpr auto hold_up_stream = [](const auto& next, auto... arguments) {
  const CUresult result = next(arguments...);
  if (result == CUDA_SUCCESS) interrupt_stream(next.stream(stream_among(arguments...)));
  return result;
};

constexpr auto hold_up_context = [](const auto& next, CUcontext context, CUevent event) {
  const CUresult result = next(context, event);
  if (result == CUDA_SUCCESS) guarded(interrupt_all_streams);
  return result;
};

constexpr auto destroy_stream = [](const auto& next, CUstream stream) {
  const std::optional<uint64_t> id = stream != nullptr ? stream_id(stream) : std::nullopt;
  const CUresult result = next(stream);
  if (result == CUDA_SUCCESS && id) guarded([&] { forget_stream(*id); });
  return result;
};

}  // namespace

void hook_waits(Hooks& hooks) {
  KAUTOPSY_HOOK(cuCtxSynchronize, "", 2000, wait_on_host);
  KAUTOPSY_HOOK(cuCtxSynchronize, "_v2", 13000, wait_on_host);
  KAUTOPSY_HOOK(cuStreamSynchronize, "", 2000, wait_on_host);
  KAUTOPSY_HOOK(cuEventSynchronize, "", 2000, wait_on_host);
  KAUTOPSY_HOOK(cuStreamQuery, "", 2000, ask_for_status);
  KAUTOPSY_HOOK(cuEventQuery, "", 2000, ask_for_status);
  KAUTOPSY_HOOK(cuEventRecord, "", 2000, ask_for_status);
  KAUTOPSY_HOOK(cuEventRecordWithFlags, "", 11010, ask_for_status);
  KAUTOPSY_HOOK(cuStreamIsCapturing, "", 10000, ask_for_status);
  KAUTOPSY_HOOK(cuEventCreate, "", 2000, ask_for_status);
  KAUTOPSY_HOOK(cuEventDestroy, "_v2", 4000, ask_for_status);
  KAUTOPSY_HOOK(cuStreamCreate, "", 2000, ask_for_status);
  KAUTOPSY_HOOK(cuStreamCreateWithPriority, "", 5050, ask_for_status);
  KAUTOPSY_HOOK(cuGetErrorName, "", 6000, describe_error);
  KAUTOPSY_HOOK(cuGetErrorString, "", 6000, describe_error);
  KAUTOPSY_HOOK(cuStreamWaitEvent, "", 3020, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamWaitValue32, "", 8000, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamWaitValue32, "_v2", 11070, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamWaitValue64, "", 9000, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamWaitValue64, "_v2", 11070, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamBatchMemOp, "", 8000, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamBatchMemOp, "_v2", 11070, hold_up_stream);
  KAUTOPSY_HOOK(cuStreamAddCallback, "", 5000, hold_up_stream);
  KAUTOPSY_HOOK(cuLaunchHostFunc, "", 10000, hold_up_stream);
  KAUTOPSY_HOOK(cuWaitExternalSemaphoresAsync, "", 10000, hold_up_stream);
  KAUTOPSY_HOOK(cuMemPrefetchAsync, "", 8000, hold_up_stream);
  KAUTOPSY_HOOK(cuMemPrefetchAsync, "_v2", 12020, hold_up_stream);
  KAUTOPSY_HOOK(cuMemPrefetchBatchAsync, "", 13000, hold_up_stream);
  KAUTOPSY_HOOK(cuMemBatchDecompressAsync, "", 12060, hold_up_stream);
  KAUTOPSY_HOOK(cuGraphicsMapResources, "", 3000, hold_up_stream);
  KAUTOPSY_HOOK(cuCtxWaitEvent, "", 12050, hold_up_context);
  KAUTOPSY_HOOK(cuStreamDestroy, "_v2", 4000, destroy_stream);
}

}  // namespace kautopsy::cuda
