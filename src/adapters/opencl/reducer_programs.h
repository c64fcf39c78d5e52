#pragma once

#include <memory>
#include <type_traits>

#include "model/dtype.h"
#include "opencl/layer.h"

namespace kautopsy::opencl {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle>
Owned<Handle> owned(Handle handle, cl_int(CL_API_CALL* release)(Handle)) {
  return handle != nullptr ? Owned<Handle>(handle, release) : nullptr;
}

constexpr uint64_t reducer_group_size = 64;

// reduce.cl for one element type, built on first use. Null if it cannot be built, or not now.
Owned<cl_program> reducer_program(cl_context context, cl_device_id device, DType dtype);

// Our programs keep a context alive, so they go with the program's last reference to it.
void note_context(cl_context context);

}  // namespace kautopsy::opencl
