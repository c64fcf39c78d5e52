#include "opencl/driver_macros.h"

#include <fmt/format.h>

#include <map>
#include <sstream>

#include "opencl/event_work.h"
#include "opencl/twin_programs.h"
#include "probe/memory.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/programs.h"
#include "probe/threads.h"
#include "store/codec.h"

namespace kautopsy::opencl {
namespace {

using store::DriverMacro;

constexpr size_t max_macro_text = 64 * kibibyte;

std::string language_options(const std::string& options) {
  std::istringstream words(options);
  std::string kept = "-w";
  for (std::string word; words >> word;) {
    if (word.starts_with("-cl-") && word != "-cl-kernel-arg-info") kept += " " + word;
  }
  return kept;
}

// The text has a line for each name: empty, or "=" and its value. The kernel's name tells if all are empty.
std::string macro_source(const std::vector<std::string>& names) {
  std::string source =
      "#define KAUTOPSY_QUOTE(x) #x\n#define KAUTOPSY_TEXT(x) KAUTOPSY_QUOTE(x)\nconstant char "
      "kautopsy_text[] =\n";
  for (const std::string& name : names)
    source +=
        fmt::format("#ifdef {0}\n#define KAUTOPSY_ANY\n\"=\" KAUTOPSY_TEXT({0})\n#endif\n\"\\n\"\n", name);
  return source + fmt::format(R"(;
#ifdef KAUTOPSY_ANY
kernel void kautopsy_macros(global char* out) {{
  for (int i = 0; i < (int)sizeof kautopsy_text && i < {}; ++i) out[i] = kautopsy_text[i];
}}
#else
kernel void kautopsy_no_macros(global char* out) {{}}
#endif
)",
                              max_macro_text);
}

// On a queue of its own, and for a bounded time: the program's kernels may hold the device.
std::string text_from_kernel(cl_context context, cl_device_id device, cl_kernel kernel) {
  const auto queue =
      owned(next.clCreateCommandQueue(context, device, 0, nullptr), next.clReleaseCommandQueue);
  const auto buffer = owned(next.clCreateBuffer(context, CL_MEM_WRITE_ONLY, max_macro_text, nullptr, nullptr),
                            next.clReleaseMemObject);
  probe::Staging staging(max_macro_text);
  cl_mem handle = buffer.get();
  cl_event read = nullptr;
  if (queue && buffer && staging.destination() != nullptr &&
      next.clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&handle)) == CL_SUCCESS &&
      next.clEnqueueTask(queue.get(), kernel, 0, nullptr, nullptr) == CL_SUCCESS &&
      next.clEnqueueReadBuffer(queue.get(), handle, CL_FALSE, 0, max_macro_text, staging.destination(), 0,
                               nullptr, &read) == CL_SUCCESS) {
    staging.work() = std::make_shared<EventWork>(nullptr, read);
    next.clFlush(queue.get());
    probe::wait_until(probe::process_config().wait_limit, [&] { return staging.settle(); });
  }
  if (const auto text = staging.contents()) return std::string(text->substr(0, text->find('\0')));
  // Some drivers' last release waits for the queue.
  if (queue) next.clRetainCommandQueue(queue.get());
  throw probe::Uncheckable("the device did not tell its compiler's macros within --wait-limit");
}

void ask_driver(cl_context context, cl_device_id device, const std::vector<std::string>& names,
                const std::string& options, std::vector<DriverMacro>& known) {
  const auto program =
      build_own_program(context, device, macro_source(names), options, "a test of its macros");
  const auto kernel =
      owned(next.clCreateKernel(program.get(), "kautopsy_macros", nullptr), next.clReleaseKernel);
  std::istringstream lines(kernel ? text_from_kernel(context, device, kernel.get()) : "");
  for (const std::string& name : names) {
    std::string line;
    if (kernel && !std::getline(lines, line))
      throw probe::Uncheckable("the driver's macros are too long to read");
    known.push_back({name, !line.empty(), line.empty() ? "" : line.substr(1)});
  }
}

}  // namespace

std::vector<DriverMacro> driver_macros(cl_context context, cl_device_id device,
                                       const std::vector<std::string>& names, const std::string& options) {
  const std::string own_options = language_options(options);
  const std::string key = "macros\n" + compiler_identity(next.clGetDeviceInfo, device) + own_options;
  // A reply's list serves as the record.
  store::TwinReply record = store::decode<store::TwinReply>(probe::answer_cache().recall(key).value_or(""))
                                .value_or(store::TwinReply{});
  std::vector<DriverMacro>& known = record.assumed;
  const auto find = [&known](const std::string& name) {
    return std::ranges::find(known, name, &DriverMacro::name);
  };
  std::vector<std::string> unknown;
  std::ranges::copy_if(names, std::back_inserter(unknown),
                       [&](const auto& name) { return find(name) == known.end(); });
  if (!unknown.empty()) {
    ask_driver(context, device, unknown, own_options, known);
    probe::answer_cache().remember(key, store::encode(record));
  }
  std::vector<DriverMacro> macros(names.size());
  std::ranges::transform(names, macros.begin(), [&](const std::string& name) { return *find(name); });
  return macros;
}

}  // namespace kautopsy::opencl
