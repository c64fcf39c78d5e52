// What surrounds every function of the runtime API.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <unordered_map>

#include "probe/threads.h"

namespace kautopsy::cudart {

// Thrown for a call to return.
struct Error {
  cudaError_t code;
  std::string kernel;
};

inline void require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) throw Error{code};
}

template <class T>
T& given(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// Things that the program holds by a handle.
template <class T, class Handle>
class Handles {
 public:
  Handle add(T value) {
    auto owned = std::make_unique<T>(std::move(value));
    const auto handle = reinterpret_cast<Handle>(owned.get());
    all_.emplace(handle, std::move(owned));
    return handle;
  }

  T& at(Handle handle) const {
    const auto found = all_.find(handle);
    require(found != all_.end(), cudaErrorInvalidResourceHandle);
    return *found->second;
  }

  void remove(Handle handle) { require(all_.erase(handle) == 1, cudaErrorInvalidResourceHandle); }

 private:
  std::unordered_map<Handle, std::unique_ptr<T>> all_;
};

// Guards all that the host's threads share. It is let go while they wait for the device.
std::mutex& api_mutex();

void begin_call();
cudaError_t end_call(const char* name, const Error& error) noexcept;

template <class Body>
cudaError_t call(const char* name, const Body& body) noexcept {
  const probe::InRuntime in_runtime;
  try {
    const std::lock_guard lock(api_mutex());
    begin_call();
    body();
    return cudaSuccess;
  } catch (const Error& error) {
    return end_call(name, error);
  } catch (const std::bad_alloc&) {
    return end_call(name, {cudaErrorMemoryAllocation});
  } catch (const std::exception&) {
    return end_call(name, {cudaErrorUnknown});
  }
}

}  // namespace kautopsy::cudart
