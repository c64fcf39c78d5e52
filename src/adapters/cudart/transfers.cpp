#include "cudart/allocations.h"
#include "cudart/device.h"

namespace kautopsy::cudart {
namespace {

using threads::Space;

enum class Mode : uint8_t { blocking, asynchronous };

void place(const TransferCommand& command, Rows& rows) {
  require(command.extent.height * command.extent.depth == 1 || rows.pitch >= command.extent.width,
          cudaErrorInvalidPitchValue);
  rows.region = region_for(rows.address, command.span_of(rows), &rows == &command.to);
}

bool is_on_device(const Rows& rows) {
  return rows.region && rows.region->space != Space::pinned && rows.region->space != Space::managed;
}

// When the host waits is as the reference's "API synchronization behavior" says.
void submit_copy(TransferCommand command, cudaStream_t handle, Mode mode) {
  Stream& stream = device().stream(handle);
  if (command.is_empty()) return;
  bool waits = mode == Mode::blocking && !(is_on_device(command.to) && is_on_device(command.from));
  if (!stream.capture) {
    waits = waits || !command.to.region;
    if (!waits && !command.from.region) {
      command.staged = std::make_shared<std::string>(threads::at_address(command.from.address),
                                                     command.span_of(command.from));
      command.from.address = reinterpret_cast<uint64_t>(command.staged->data());
    }
  }
  device().submit(stream, std::move(command));
  if (waits) device().wait_for(stream);
}

cudaError_t copy(const char* name, const Rows& to, const Rows& from, cudaExtent extent, cudaStream_t stream,
                 Mode mode) {
  return call(name, [&] { submit_copy(copy_command(to, from, extent), stream, mode); });
}

Rows in_symbol(const void* symbol, size_t offset) {
  const RegionRef region = variable_at(symbol);
  require(offset < region->size);
  return {region->begin + offset};
}

cudaError_t copy_to_symbol(const char* name, const void* symbol, const void* source, size_t size,
                           size_t offset, cudaStream_t stream, Mode mode) {
  return call(name, [&] {
    submit_copy(copy_command(in_symbol(symbol, offset), rows_at(source), {size, 1, 1}), stream, mode);
  });
}

cudaError_t copy_from_symbol(const char* name, void* target, const void* symbol, size_t size, size_t offset,
                             cudaStream_t stream, Mode mode) {
  return call(name, [&] {
    submit_copy(copy_command(rows_at(target), in_symbol(symbol, offset), {size, 1, 1}), stream, mode);
  });
}

cudaError_t fill(const char* name, const Rows& to, int value, cudaExtent extent, cudaStream_t handle,
                 Mode mode) {
  return call(name, [&] {
    Stream& stream = device().stream(handle);
    TransferCommand command = fill_command(to, extent, value, 1);
    if (command.is_empty()) return;
    const bool waits = mode == Mode::blocking && !is_on_device(command.to);
    device().submit(stream, std::move(command));
    if (waits) device().wait_for(stream);
  });
}

Rows rows_of(const cudaPitchedPtr& pointer, cudaPos start = {}) {
  Rows rows = rows_at(pointer.ptr, pointer.pitch, pointer.pitch * pointer.ysize);
  rows.address += start.x + (start.y * rows.pitch) + (start.z * rows.slice_pitch);
  return rows;
}

}  // namespace

TransferCommand copy_command(Rows to, Rows from, cudaExtent extent) {
  TransferCommand command{std::move(to), std::move(from), extent};
  if (command.is_empty()) return command;
  place(command, command.to);
  place(command, command.from);
  return command;
}

TransferCommand copy_command(const cudaMemcpy3DParms& copy) {
  require(copy.srcArray == nullptr && copy.dstArray == nullptr, cudaErrorNotSupported);
  return copy_command(rows_of(copy.dstPtr, copy.dstPos), rows_of(copy.srcPtr, copy.srcPos), copy.extent);
}

TransferCommand fill_command(Rows to, cudaExtent extent, uint32_t value, size_t element_size) {
  require(element_size == 1 || element_size == 2 || element_size == 4);
  TransferCommand command{
      std::move(to), {}, extent, std::string(reinterpret_cast<const char*>(&value), element_size)};
  if (command.is_empty()) return command;
  place(command, command.to);
  require(command.to.region != nullptr);
  return command;
}

extern "C" {

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  return copy(__func__, rows_at(to), rows_at(from), {size, 1, 1}, nullptr, Mode::blocking);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream) {
  return copy(__func__, rows_at(to), rows_at(from), {size, 1, 1}, stream, Mode::asynchronous);
}

cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t size) {
  return cudaMemcpy(to, from, size, cudaMemcpyDefault);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t size, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                         size_t height, cudaMemcpyKind) {
  return copy(__func__, rows_at(to, to_pitch), rows_at(from, from_pitch), {width, height, 1}, nullptr,
              Mode::blocking);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind, cudaStream_t stream) {
  return copy(__func__, rows_at(to, to_pitch), rows_at(from, from_pitch), {width, height, 1}, stream,
              Mode::asynchronous);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) {
  return call(__func__, [&] { submit_copy(copy_command(given(copy)), nullptr, Mode::blocking); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return call(__func__, [&] { submit_copy(copy_command(given(copy)), stream, Mode::asynchronous); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t size, size_t offset,
                               cudaMemcpyKind) {
  return copy_to_symbol(__func__, symbol, from, size, offset, nullptr, Mode::blocking);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t size, size_t offset,
                                    cudaMemcpyKind, cudaStream_t stream) {
  return copy_to_symbol(__func__, symbol, from, size, offset, stream, Mode::asynchronous);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t size, size_t offset, cudaMemcpyKind) {
  return copy_from_symbol(__func__, to, symbol, size, offset, nullptr, Mode::blocking);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t size, size_t offset,
                                      cudaMemcpyKind, cudaStream_t stream) {
  return copy_from_symbol(__func__, to, symbol, size, offset, stream, Mode::asynchronous);
}

cudaError_t cudaMemset(void* to, int value, size_t size) {
  return fill(__func__, rows_at(to), value, {size, 1, 1}, nullptr, Mode::blocking);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return fill(__func__, rows_at(to), value, {size, 1, 1}, stream, Mode::asynchronous);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return fill(__func__, rows_at(to, pitch), value, {width, height, 1}, nullptr, Mode::blocking);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return fill(__func__, rows_at(to, pitch), value, {width, height, 1}, stream, Mode::asynchronous);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return fill(__func__, rows_of(to), value, extent, nullptr, Mode::blocking);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  return fill(__func__, rows_of(to), value, extent, stream, Mode::asynchronous);
}
}

}  // namespace kautopsy::cudart
