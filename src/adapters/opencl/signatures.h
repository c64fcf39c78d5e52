#pragma once

#include <optional>
#include <string>

#include "model/signature.h"
#include "opencl/cl.h"
#include "probe/task.h"
#include "store/signature_schema.h"

namespace kautopsy::opencl {

store::CompilerTraits compiler_traits_of(cl_device_id device);

struct KnownSignature {
  std::optional<Signature> signature;  // with as many parameters as the kernel has
  std::string problem;                 // why there is none, for the user
};

// The first call for a program may take as long as a compiler does, so hold no lock.
KnownSignature signature_of(const probe::Ref<Kernel>& kernel, cl_device_id device);

}  // namespace kautopsy::opencl
