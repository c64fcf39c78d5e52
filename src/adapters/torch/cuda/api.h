// The few functions of NVIDIA's driver that the adapter calls, found in the copy that torch has loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "cuda_codes/fault_codes.h"
#include "probe/process.h"

namespace kautopsy::pytorch::cuda {

using Status = int;
using Handle = void*;
constexpr Status success = 0;

struct Api {
  Status (*error_name)(Status, const char**);
  Status (*error_string)(Status, const char**);
  Status (*get_device)(int*, int);
  Status (*device_attribute)(int*, int, int);
  Status (*retain_primary_context)(Handle*, int);
  Status (*current_context)(Handle*);
  Status (*push_context)(Handle);
  Status (*pop_context)(Handle*);
  Status (*exchange_capture_mode)(int*);
  Status (*capture_status)(Handle, int*);
  Status (*query_stream)(Handle);
  Status (*synchronize_stream)(Handle);
  Status (*write_value)(Handle, void*, uint32_t, unsigned);
  Status (*register_host)(void*, size_t, unsigned);
  Status (*device_pointer)(void**, void*, unsigned);
  Status (*allocate)(void**, size_t);
  Status (*fill)(void*, unsigned char, size_t, Handle);
  Status (*load_module)(Handle*, const void*);
  Status (*get_function)(Handle*, Handle, const char*);
  Status (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                   void**, void**);
  int32_t (*torch_stream)(int32_t device, Handle*);
};

// Null unless this torch runs on NVIDIA's driver.
const Api* api();

// "CUDA error: an illegal memory access was encountered (CUDA_ERROR_ILLEGAL_ADDRESS, 700)"
std::string text_of(Status status);

// Surrounds our calls. Autograd's threads and ours may have no context.
class InContext {
 public:
  explicit InContext(Handle context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  probe::OwnWork own_work_;
  bool has_pushed_ = false;
};

// Surrounds calls that would otherwise end another thread's capture of a graph.
class BesideCaptures {
 public:
  BesideCaptures() { api()->exchange_capture_mode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { api()->exchange_capture_mode(&mode_); }

 private:
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

// Finds the functions of a library, and notes whether any is missing.
class Binder {
 public:
  explicit Binder(void* library) : library_(library), is_whole_(library != nullptr) {}

  template <class Function>
  Binder& operator()(Function& function, const char* name) {
    function = reinterpret_cast<Function>(find(name));
    return *this;
  }
  bool is_whole() const { return is_whole_; }

 private:
  void* find(const char* name);

  void* library_;
  bool is_whole_;
};

}  // namespace kautopsy::pytorch::cuda
