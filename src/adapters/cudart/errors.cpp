#include <algorithm>
#include <array>
#include <utility>

#include "cudart/api.h"
#include "cudart/device.h"
#include "cudart/recorder.h"

namespace kautopsy::cudart {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

using Text = std::pair<cudaError_t, const char*>;

#define KAUTOPSY_ERROR(name) {name, #name},
constexpr auto names = std::to_array<Text>({
#include "error_names.inc"
    KAUTOPSY_ERROR(cudaSuccess)});

// Of those that the simulator can return.
constexpr auto descriptions = std::to_array<Text>({
    {cudaSuccess, "no error"},
    {cudaErrorInvalidValue, "invalid argument"},
    {cudaErrorMemoryAllocation, "out of memory"},
    {cudaErrorInitializationError, "initialization error"},
    {cudaErrorInvalidConfiguration, "invalid configuration argument"},
    {cudaErrorInvalidDevice, "invalid device ordinal"},
    {cudaErrorInvalidDeviceFunction, "invalid device function"},
    {cudaErrorInvalidResourceHandle, "invalid resource handle"},
    {cudaErrorInvalidSymbol, "invalid device symbol"},
    {cudaErrorNotReady, "device not ready"},
    {cudaErrorNotSupported, "operation not supported"},
    {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
    {cudaErrorAssert, "device-side assert triggered"},
    {cudaErrorHardwareStackError, "a kernel overflowed its stack"},
    {cudaErrorLaunchFailure, "unspecified launch failure"},
});

const char* text_in(std::span<const Text> texts, cudaError_t code, const char* otherwise) {
  const auto found = std::ranges::find(texts, code, &Text::first);
  return found != texts.end() ? found->second : otherwise;
}

}  // namespace

std::mutex& api_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void begin_call() {
  const cudaError_t fault = device().fault();
  require(fault == cudaSuccess, fault);
}

cudaError_t end_call(const char* name, const Error& error) noexcept {
  if (error.code == cudaErrorNotReady) return error.code;
  if (error.code != device().fault()) note_failed_call(name, error);
  return last_error = error.code;
}

extern "C" {

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() {
  return last_error != device().fault() ? std::exchange(last_error, cudaSuccess) : last_error;
}

const char* cudaGetErrorName(cudaError_t error) { return text_in(names, error, "unrecognized error code"); }
const char* cudaGetErrorString(cudaError_t error) {
  return text_in(descriptions, error, cudaGetErrorName(error));
}

cudaError_t cudaDeviceReset() {
  const std::lock_guard lock(api_mutex());
  device().reset();
  return last_error = cudaSuccess;
}
}

}  // namespace kautopsy::cudart
