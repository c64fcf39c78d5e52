#include <cmath>

#include "base/error.h"
#include "base/printable.h"
#include "embedded/c_timeout.h"
#include "opencl/helper/reproducer/reproducer.h"
#include "opencl/terms.h"

namespace kautopsy::opencl {
namespace {

// Empty if the bytes are not one finite number of the type.
template <class T>
std::string typed_value(std::string_view type, const std::string& bytes) {
  T value{};
  if (bytes.size() != sizeof value) return "";
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(value) ? fmt::format("&({}){{{:#}{}}}", type, value, sizeof value == 4 ? "f" : "")
                                : "";
  } else {
    // The lowest long has no literal.
    if (std::cmp_equal(value, INT64_MIN)) return "";
    return fmt::format("&({}){{{}{}}}", type, value, std::is_signed_v<T> ? "" : "u");
  }
}

// A pointer to the value. Common numbers are written so that a reader can change them.
std::string value_pointer(DType dtype, const std::string& bytes) {
  std::string typed;
  switch (dtype) {
    case DType::int32: typed = typed_value<int32_t>("cl_int", bytes); break;
    case DType::uint32: typed = typed_value<uint32_t>("cl_uint", bytes); break;
    case DType::int64: typed = typed_value<int64_t>("cl_long", bytes); break;
    case DType::uint64: typed = typed_value<uint64_t>("cl_ulong", bytes); break;
    case DType::float32: typed = typed_value<float>("cl_float", bytes); break;
    case DType::float64: typed = typed_value<double>("cl_double", bytes); break;
    default: break;
  }
  return typed.empty() ? c_string(bytes) : typed;
}

std::string write_sampler(CProgram& out, const Argument& argument, size_t index) {
  const auto state = sampler_from_text(argument.bytes);
  if (!state) throw InputError("the capture has a sampler that cannot be made again");
  out.add("cl_sampler sampler{} = clCreateSampler(context, {}, {:#x}, {:#x}, &status);  // {}", index,
          state->normalized, state->addressing, state->filter, to_text(*state));
  out.add("CHECK(status);");
  return fmt::format("sampler{}", index);
}

void write_argument(CProgram& out, const store::CaptureFile& capture, MemoryWriter& memory, size_t index) {
  const Argument& argument = capture.task().arguments[index];
  const std::vector<Parameter>& parameters = capture.kernel().parameters;
  const Parameter parameter = index < parameters.size() ? parameters[index] : Parameter{};
  const std::string remark = parameter.name.empty() ? "" : "  // " + c_name(parameter.name);
  const auto set = [&](const auto& size, std::string_view pointer) {
    out.add("CHECK(clSetKernelArg(kernel, {}, {}, {}));{}", index, size, pointer, remark);
  };
  switch (argument.kind) {
    case ArgumentKind::value:
      set(argument.bytes.size(), value_pointer(parameter.dtype, argument.bytes));
      break;
    case ArgumentKind::scratch: set(argument.size, "NULL"); break;
    case ArgumentKind::null: set("sizeof(cl_mem)", "&(cl_mem){NULL}"); break;
    case ArgumentKind::sampler: set("sizeof(cl_sampler)", "&" + write_sampler(out, argument, index)); break;
    case ArgumentKind::memory:
      if (capture.allocation(argument.allocation).kind != AllocationKind::shared) {
        set("sizeof(cl_mem)", "&" + memory.variable(argument.allocation));
      } else {
        out.add("CHECK(clSetKernelArgSVMPointer(kernel, {}, {} + {}));{}", index,
                memory.variable(argument.allocation), argument.offset, remark);
      }
      break;
    default: throw InputError(fmt::format("argument {} points to memory that was not captured", index));
  }
}

void write_arguments(CProgram& out, const store::CaptureFile& capture, MemoryWriter& memory) {
  const Task& task = capture.task();
  for (size_t index = 0; index < task.arguments.size(); ++index) write_argument(out, capture, memory, index);
  if (task.indirect_allocations.empty()) return;
  std::vector<std::string> pointers;
  pointers.reserve(task.indirect_allocations.size());
  for (const Id allocation : task.indirect_allocations) pointers.push_back(memory.variable(allocation));
  out.add("void* indirect[] = {{{}}};", fmt::join(pointers, ", "));
  out.add("CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof indirect, indirect));");
}

void write_enqueue(CProgram& out, const store::CaptureFile& capture) {
  const Task& task = capture.task();
  for (const auto& [name, sizes] :
       {std::pair("offset", &task.global_offset), std::pair("global", &task.global_size),
        std::pair("local", &task.local_size)}) {
    out.add("const size_t* {} = {};", name,
            sizes->empty() ? "NULL" : fmt::format("(size_t[]){{{}}}", fmt::join(*sizes, ", ")));
  }
  out.add("cl_event launch;");
  out.add("CHECK(clEnqueueNDRangeKernel(queue, kernel, {}, offset, global, local, 0, NULL, &launch));",
          task.global_size.size());
  if (capture.capture().reason == CaptureReason::hang) {
    out.use(embedded::c_timeout);
    out.add("limit_time(launch, {});", (capture.capture().timeout_ms / 1000) + 1);
  }
  out.add("wait_for(launch);");
}

void write_introduction(CProgram& out, const store::CaptureFile& capture, std::string_view about) {
  const auto say = [&](std::string_view text) { out.add("puts({});", c_string(printable(text))); };
  const Device& device = capture.device();
  out.add("setvbuf(stdout, NULL, _IONBF, 0);");
  say(fmt::format("recorded on {} ({}, driver {})", device.name, device.platform, device.driver));
  if (!about.empty()) say(fmt::format("there, {}", about));
  if (capture.program().has_variables)
    say("note: the program's global variables start from their initial values");
  out.add("open_device(argc > 1 ? argv[1] : NULL, {});", c_string(device.name));
}

}  // namespace

void write_reproducer(const store::Path& capture_folder, const store::Path& target, bool is_folder,
                      std::string_view about) {
  const store::CaptureFile capture(capture_folder);
  CProgram out(target, is_folder, capture.blobs());
  write_introduction(out, capture, about);
  out.add("");
  write_build(out, capture);
  out.add("cl_kernel kernel = clCreateKernel(program, {}, &status);", c_string(capture.kernel().name));
  out.add("CHECK(status);");
  MemoryWriter memory(out, capture);
  out.add("");
  write_arguments(out, capture, memory);
  out.add("");
  write_enqueue(out, capture);
  out.add("");
  out.add("int failed = 0;");
  memory.write_checks();
  out.add("return failed;");
  out.finish();
}

}  // namespace kautopsy::opencl
