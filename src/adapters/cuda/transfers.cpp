#include "cuda/command.h"
#include "cuda/tasks.h"

namespace kautopsy::cuda {
namespace {

template <class Next, class... Arguments>
CUresult record_transfer(const TransferCall& transfer, const Next& next, Arguments... arguments) {
  Enqueue enqueue(next, stream_among(arguments...));
  enqueue.begin([&](Command& command) {
    describe_transfer({next.name, transfer.destination, transfer.source, transfer.size}, *command.task);
  });
  return enqueue.end(next(arguments...));
}

constexpr auto copy_bytes = [](const auto& next, auto destination, auto source, size_t size, auto... stream) {
  return record_transfer({.destination = address_of(destination), .source = address_of(source), .size = size},
                         next, destination, source, size, stream...);
};

constexpr auto copy_to_peer = [](const auto& next, CUdeviceptr destination, CUcontext to, CUdeviceptr source,
                                 CUcontext from, size_t size, auto... stream) {
  return record_transfer({.destination = destination, .source = source, .size = size}, next, destination, to,
                         source, from, size, stream...);
};

constexpr auto copy_slices = [](const auto& next, const CUDA_MEMCPY3D* copy, auto... stream) {
  return record_transfer(copy != nullptr ? transfer_of(*copy) : TransferCall{}, next, copy, stream...);
};

constexpr auto copy_rows = [](const auto& next, const CUDA_MEMCPY2D* copy, auto... stream) {
  if (copy == nullptr) return next(copy, stream...);
  const CUDA_MEMCPY3D slice{.srcXInBytes = copy->srcXInBytes,
                            .srcY = copy->srcY,
                            .srcMemoryType = copy->srcMemoryType,
                            .srcHost = copy->srcHost,
                            .srcDevice = copy->srcDevice,
                            .srcPitch = copy->srcPitch,
                            .dstXInBytes = copy->dstXInBytes,
                            .dstY = copy->dstY,
                            .dstMemoryType = copy->dstMemoryType,
                            .dstHost = copy->dstHost,
                            .dstDevice = copy->dstDevice,
                            .dstPitch = copy->dstPitch,
                            .WidthInBytes = copy->WidthInBytes,
                            .Height = copy->Height,
                            .Depth = 1};
  return record_transfer(transfer_of(slice), next, copy, stream...);
};

constexpr auto fill_elements = [](const auto& next, CUdeviceptr destination, auto value, size_t count,
                                  auto... stream) {
  return record_transfer({.destination = destination, .size = count * sizeof value}, next, destination, value,
                         count, stream...);
};

constexpr auto fill_rows = [](const auto& next, CUdeviceptr destination, size_t pitch, auto value,
                              size_t width, size_t height, auto... stream) {
  return record_transfer({.destination = destination, .size = width * height * sizeof value}, next,
                         destination, pitch, value, width, height, stream...);
};

constexpr auto write_value = [](const auto& next, CUstream stream, CUdeviceptr destination, auto value,
                                unsigned flags) {
  return record_transfer({.destination = destination, .size = sizeof value}, next, stream, destination, value,
                         flags);
};

// Only its name and its place in the stream are recorded.
constexpr auto copy_otherwise = [](const auto& next, auto... arguments) {
  return record_transfer({}, next, arguments...);
};

void hook_fills(Hooks& hooks) {
  KAUTOPSY_HOOK(cuStreamWriteValue32, "", 8000, write_value);
  KAUTOPSY_HOOK(cuStreamWriteValue32, "_v2", 11070, write_value);
  KAUTOPSY_HOOK(cuStreamWriteValue64, "", 9000, write_value);
  KAUTOPSY_HOOK(cuStreamWriteValue64, "_v2", 11070, write_value);
  KAUTOPSY_HOOK(cuMemsetD8, "_v2", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD8Async, "", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD2D8, "_v2", 3020, fill_rows);
  KAUTOPSY_HOOK(cuMemsetD2D8Async, "", 3020, fill_rows);
  KAUTOPSY_HOOK(cuMemsetD16, "_v2", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD16Async, "", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD2D16, "_v2", 3020, fill_rows);
  KAUTOPSY_HOOK(cuMemsetD2D16Async, "", 3020, fill_rows);
  KAUTOPSY_HOOK(cuMemsetD32, "_v2", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD32Async, "", 3020, fill_elements);
  KAUTOPSY_HOOK(cuMemsetD2D32, "_v2", 3020, fill_rows);
  KAUTOPSY_HOOK(cuMemsetD2D32Async, "", 3020, fill_rows);
}

}  // namespace

void hook_transfers(Hooks& hooks) {
  hook_fills(hooks);
  KAUTOPSY_HOOK(cuMemcpy, "", 4000, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyAsync, "", 4000, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyHtoD, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyHtoDAsync, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyDtoH, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyDtoHAsync, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyDtoD, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyDtoDAsync, "_v2", 3020, copy_bytes);
  KAUTOPSY_HOOK(cuMemcpyPeer, "", 4000, copy_to_peer);
  KAUTOPSY_HOOK(cuMemcpyPeerAsync, "", 4000, copy_to_peer);
  KAUTOPSY_HOOK(cuMemcpy2D, "_v2", 3020, copy_rows);
  KAUTOPSY_HOOK(cuMemcpy2DUnaligned, "_v2", 3020, copy_rows);
  KAUTOPSY_HOOK(cuMemcpy2DAsync, "_v2", 3020, copy_rows);
  KAUTOPSY_HOOK(cuMemcpy3D, "_v2", 3020, copy_slices);
  KAUTOPSY_HOOK(cuMemcpy3DAsync, "_v2", 3020, copy_slices);
  KAUTOPSY_HOOK(cuMemcpy3DPeer, "", 4000, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpy3DPeerAsync, "", 4000, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyBatchAsync, "", 12080, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyBatchAsync, "_v2", 13000, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpy3DBatchAsync, "", 12080, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpy3DBatchAsync, "_v2", 13000, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyHtoAAsync, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyAtoHAsync, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyDtoA, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyAtoD, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyAtoA, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyHtoA, "_v2", 3020, copy_otherwise);
  KAUTOPSY_HOOK(cuMemcpyAtoH, "_v2", 3020, copy_otherwise);
}

}  // namespace kautopsy::cuda
