#include "opencl/reducer_programs.h"

#include <fmt/core.h>

#include <map>

#include "opencl/handle_table.h"
#include "probe/threads.h"
#include "reduce_source.h"

namespace kautopsy::opencl {
namespace {

struct ContextPrograms {
  probe::Mutex mutex;
  std::map<std::pair<cl_device_id, DType>, Owned<cl_program>> built;  // null if the build failed
};
using Contexts = HandleTable<cl_context, ContextPrograms>;

std::string reducer_options(DType dtype) {
  const std::string common = fmt::format("-DGROUP={} -DBITS={}", reducer_group_size, 8 * size_of(dtype));
  switch (dtype) {
    case DType::float16: return common + " -DFRACTION_BITS=10";
    case DType::float32: return common + " -DFRACTION_BITS=23";
    case DType::float64: return common + " -DFRACTION_BITS=52";
    default: return common + (name_of(dtype).starts_with("int") ? " -DIS_SIGNED=1" : " -DIS_SIGNED=0");
  }
}

}  // namespace

Owned<cl_program> reducer_program(cl_context context, cl_device_id device, DType dtype) {
  if (!Contexts::get().find(context)) note_context(context);
  const auto programs = Contexts::get().find(context);
  {
    const std::lock_guard lock(programs->mutex);
    if (const auto known = programs->built.find({device, dtype}); known != programs->built.end())
      return known->second;
  }
  // A callback must not wait for a build.
  if (probe::this_thread().callback_depth > 0) return nullptr;
  const char* source = reduce_source;
  auto program =
      owned(next.clCreateProgramWithSource(context, 1, &source, nullptr, nullptr), next.clReleaseProgram);
  if (program && next.clBuildProgram(program.get(), 1, &device, reducer_options(dtype).c_str(), nullptr,
                                     nullptr) != CL_SUCCESS)
    program.reset();
  const std::lock_guard lock(programs->mutex);
  return programs->built.emplace(std::pair(device, dtype), program).first->second;
}

void note_context(cl_context context) { Contexts::get().add(context, std::make_shared<ContextPrograms>()); }

void hook_contexts(cl_icd_dispatch& table) {
  table.clRetainContext = Contexts::retain_hook<&cl_icd_dispatch::clRetainContext>;
  table.clReleaseContext = Contexts::release_hook<&cl_icd_dispatch::clReleaseContext>;
}

}  // namespace kautopsy::opencl
