#include "opencl/layer.h"

#include <CL/cl_layer.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "opencl/entries.h"
#include "opencl/kernels.h"
#include "opencl/misuse.h"

namespace kautopsy::opencl {

cl_icd_dispatch next;

namespace {

// The program calls `outer`, which notes failures and calls `hooked`, which records and calls `next`.
cl_icd_dispatch outer;
cl_icd_dispatch hooked;

template <class... Arguments>
std::string parameter_among(Arguments... /*arguments*/) {
  return "";
}

template <class... Rest>
std::string parameter_among(cl_kernel kernel, cl_uint index, Rest... /*rest*/) {
  return known_parameter_name(kernel, index);
}

template <class... Arguments>
[[gnu::cold, gnu::noinline]] void note_failure(std::string_view call, cl_int code, Arguments... arguments) {
  guarded([&] {
    probe::FailedCall failure{.call = call, .code = code};
    [[maybe_unused]] const auto name_kernel = [&failure](auto argument) {
      if constexpr (std::is_same_v<decltype(argument), cl_kernel>) failure.op = known_kernel_name(argument);
    };
    (name_kernel(arguments), ...);
    if (call.starts_with("clSetKernelArg")) failure.parameter = parameter_among(arguments...);
    if (may_follow_fault(code)) probe::poll();
    probe::note(runtime(), failure);
  });
}

template <class T>
bool dangles(std::string_view /*call*/, T /*argument*/) {
  return false;
}

bool dangles(std::string_view call, cl_mem handle) {
  bool is_refused = false;
  guarded([&] { is_refused = is_dangling(call, handle); });
  return is_refused;
}

template <class... Arguments>
bool has_dangling_handle([[maybe_unused]] std::string_view call, Arguments... arguments) {
  return (dangles(call, arguments) || ...);
}

struct NotInRuntime {};

// These are called very often, and never run a kernel.
consteval bool may_run_kernels(std::string_view call) {
  return !call.starts_with("clGet") && !call.starts_with("clRetain") && !call.starts_with("clSetKernel") &&
         call != "clCreateKernel" && call != "clReleaseKernel";
}

template <auto Entry, bool MayRunKernels, class Function>
struct Observer;

template <auto Entry, bool MayRunKernels, class Result, class... Arguments>
struct Observer<Entry, MayRunKernels, Result (*)(Arguments...)> {
  static inline std::string_view name;  // empty if the hook notes failures itself

  static Result CL_API_CALL call(Arguments... arguments) {
    [[maybe_unused]] const std::conditional_t<MayRunKernels, probe::InRuntime, NotInRuntime> in_runtime;
    using Last = std::tuple_element_t<sizeof...(Arguments), std::tuple<void, Arguments...>>;
    if constexpr (std::is_same_v<Result, cl_int>) {
      if (has_dangling_handle(name, arguments...)) return CL_INVALID_MEM_OBJECT;
      const cl_int code = (hooked.*Entry)(arguments...);
      if (code != CL_SUCCESS && !name.empty()) note_failure(name, code, arguments...);
      return code;
    } else if constexpr (std::is_same_v<Last, cl_int*>) {
      std::tuple all(arguments...);
      cl_int unasked = CL_SUCCESS;
      cl_int*& code = std::get<sizeof...(Arguments) - 1>(all);
      if (code == nullptr) code = &unasked;
      if (has_dangling_handle(name, arguments...)) {
        *code = CL_INVALID_MEM_OBJECT;
        return nullptr;
      }
      Result result = std::apply(hooked.*Entry, all);
      if (result == nullptr && *code != CL_SUCCESS && !name.empty()) note_failure(name, *code, arguments...);
      return result;
    } else {
      return (hooked.*Entry)(arguments...);
    }
  }
};

template <auto Entry, bool MayRunKernels = true>
void observe(std::string_view name) {
  using Observing = Observer<Entry, MayRunKernels, std::remove_reference_t<decltype(next.*Entry)>>;
  Observing::name = name;
  if (next.*Entry != nullptr) outer.*Entry = Observing::call;
}

void observe_entries() {
#define ENTRY(name) observe<&cl_icd_dispatch::name, may_run_kernels(#name)>(#name);
  KAUTOPSY_OPENCL_ENTRIES(ENTRY)
#undef ENTRY
  // Their hooks note a failure themselves, with its log.
  observe<&cl_icd_dispatch::clBuildProgram>("");
  observe<&cl_icd_dispatch::clCompileProgram>("");
  observe<&cl_icd_dispatch::clLinkProgram>("");
}

void initialize(const cl_icd_dispatch& target, size_t entries) {
  std::memcpy(&next, &target, entries * sizeof(void*));
  outer = hooked = next;
  if (!probe::attach(runtime())) return;
  for (const auto hook :
       {hook_callbacks, hook_contexts, hook_context_lives, hook_events, hook_extensions, hook_kernels,
        hook_launches, hook_memory, hook_programs, hook_queues, hook_transfers}) {
    hook(hooked);
  }
  observe_entries();
}

cl_int answer_bytes(const void* bytes, size_t count, size_t capacity, void* value, size_t* size) {
  if (value != nullptr && capacity < count) return CL_INVALID_VALUE;
  if (value != nullptr) std::memcpy(value, bytes, count);
  if (size != nullptr) *size = count;
  return CL_SUCCESS;
}

}  // namespace

bool may_follow_fault(cl_int code) {
  constexpr cl_int nvidia_illegal_access = -9999;
  return code == CL_OUT_OF_RESOURCES || code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST ||
         code == CL_INVALID_COMMAND_QUEUE || code == CL_DEVICE_NOT_AVAILABLE || code == nvidia_illegal_access;
}

cl_int answer(const std::string& text, size_t capacity, void* value, size_t* size) {
  return answer_bytes(text.c_str(), text.size() + 1, capacity, value, size);
}

}  // namespace kautopsy::opencl

cl_int CL_API_CALL clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                                  size_t* param_value_size_ret) {
  using namespace kautopsy::opencl;
  constexpr cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (param_name == CL_LAYER_NAME)
    return answer("kautopsy", param_value_size, param_value, param_value_size_ret);
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  return answer_bytes(&version, sizeof version, param_value_size, param_value, param_value_size_ret);
}

cl_int CL_API_CALL clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                               cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  using namespace kautopsy::opencl;
  static std::atomic<bool> initialized;
  // Listed twice, or loaded by two loaders, the layer would call itself.
  if (target_dispatch == nullptr || num_entries_ret == nullptr || layer_dispatch_ret == nullptr ||
      initialized.exchange(true)) {
    return CL_INVALID_VALUE;
  }
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof(cl_icd_dispatch) / sizeof(void*));
  initialize(*target_dispatch, *num_entries_ret);
  *layer_dispatch_ret = &outer;
  return CL_SUCCESS;
}

// Newer loaders call only this one. Its properties say how a layer is ended, and ours stays to the last.
extern "C" cl_int CL_API_CALL clInitLayerWithProperties(cl_uint num_entries,
                                                        const cl_icd_dispatch* target_dispatch,
                                                        cl_uint* num_entries_ret,
                                                        const cl_icd_dispatch** layer_dispatch_ret,
                                                        const cl_properties* /*properties*/) {
  return clInitLayer(num_entries, target_dispatch, num_entries_ret, layer_dispatch_ret);
}

extern "C" cl_int CL_API_CALL clDeinitLayer() { return CL_SUCCESS; }
