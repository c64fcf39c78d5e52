// A layer that makes a CPU driver report a fault as GPU drivers do. Launch FAULT_AT kills the device,
// and from then on waits and transfers fail. FAULT_MODE says how else it shows:
//   status    its event and all later ones have an error status
//   late      the events look healthy
//   enqueue   as late, and every later enqueue or flush fails too
//   opaque    no event can be asked any more
//   refuse    the device lives, and only refuses that one launch as too large
// These go with FAULT_AT=-1:
//   no-svm    the device has no shared memory, so the reports of `check` must be copied
//   picky     the compiler rejects every program but the first
//   batches   the device is a GPU, whose tasks all seem submitted until a wait for the queue has returned
//   halving   a kernel gets half of each small number of 64 bits, such as a twin's bounds
// And these hit only the twins that have more tools than memcheck:
//   crashing  the compiler crashes
//   endless   the compiler never returns
//   bad-code  the source needs a symbol that does not exist, which PoCL finds only at the first launch
//   surplus   a launch gets twice as many work-items as it asked for
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace {

cl_icd_dispatch below;
cl_icd_dispatch table;
std::atomic<long> launches;
std::atomic<long> builds;
std::atomic<bool> dead;
std::atomic<bool> is_finished;
std::atomic<bool> has_met_shadows;  // in the last source
std::mutex mutex;

std::map<cl_event, cl_int>& forced_statuses() {
  static auto* const statuses = new std::map<cl_event, cl_int>;
  return *statuses;
}

const char* setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool mode_is(std::string_view mode) { return setting("FAULT_MODE") == mode; }

cl_program create_program(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                          cl_int* status) {
  has_met_shadows = sizes == nullptr && std::strstr(texts[0], "#define KAUTOPSY_ARENA") != nullptr;
  if (!has_met_shadows || !mode_is("bad-code"))
    return below.clCreateProgramWithSource(context, count, texts, sizes, status);
  const std::string source =
      std::string(
          R"(#define get_local_id(axis) ({ __asm__ volatile(".pushsection .data; .quad nowhere; .popsection"); get_local_id(axis); }))") +
      "\n" + texts[0];
  const char* text = source.c_str();
  return below.clCreateProgramWithSource(context, 1, &text, nullptr, status);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  cl_ulong number = 0;
  if (mode_is("halving") && size == sizeof number && value != nullptr) {
    std::memcpy(&number, value, size);
    number /= 2;
    if (number < 4096) value = &number;
  }
  return below.clSetKernelArg(kernel, index, size, value);
}

cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
              const size_t* global, const size_t* local, cl_uint count, const cl_event* waits,
              cl_event* event) {
  const bool is_bad = launches++ == std::strtol(setting("FAULT_AT"), nullptr, 10);
  if ((is_bad && mode_is("refuse")) || (dead && mode_is("enqueue"))) return CL_OUT_OF_RESOURCES;
  const size_t doubled = global != nullptr ? 2 * *global : 0;
  if (has_met_shadows && mode_is("surplus") && dimensions == 1) global = &doubled;
  // What came before has run by the time the fault happens.
  if (is_bad) below.clFinish(queue);
  const cl_int status =
      below.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
  if (is_bad) dead = true;
  if (dead && status == CL_SUCCESS && event != nullptr) {
    below.clRetainEvent(*event);
    const std::lock_guard lock(mutex);
    forced_statuses()[*event] = CL_OUT_OF_RESOURCES;
  }
  return status;
}

cl_int event_info(cl_event event, cl_event_info name, size_t size, void* value, size_t* written) {
  if (dead && mode_is("opaque")) return CL_OUT_OF_RESOURCES;
  const cl_int status = below.clGetEventInfo(event, name, size, value, written);
  if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && mode_is("batches") && !is_finished)
    *static_cast<cl_int*>(value) = CL_SUBMITTED;
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS || !mode_is("status") ||
      *static_cast<cl_int*>(value) != CL_COMPLETE)
    return status;
  const std::lock_guard lock(mutex);
  if (forced_statuses().contains(event)) *static_cast<cl_int*>(value) = forced_statuses()[event];
  return status;
}

cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* written) {
  if (mode_is("no-svm") && name == CL_DEVICE_SVM_CAPABILITIES) return CL_INVALID_VALUE;
  const cl_int status = below.clGetDeviceInfo(device, name, size, value, written);
  if (mode_is("batches") && name == CL_DEVICE_TYPE && value != nullptr)
    *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_GPU;
  return status;
}

cl_int unless_dead(cl_int status, cl_int error) { return dead ? error : status; }

}  // namespace

cl_int clGetLayerInfo(cl_layer_info param_name, size_t /*size*/, void* param_value,
                      size_t* param_value_size_ret) {
  if (param_name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  if (param_value != nullptr) *static_cast<cl_layer_api_version*>(param_value) = CL_LAYER_API_VERSION_100;
  if (param_value_size_ret != nullptr) *param_value_size_ret = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch, cl_uint* num_entries_ret,
                   const cl_icd_dispatch** layer_dispatch_ret) {
  *num_entries_ret = std::min<cl_uint>(num_entries, sizeof table / sizeof(void*));
  std::memcpy(&below, target_dispatch, *num_entries_ret * sizeof(void*));
  table = below;
  table.clEnqueueNDRangeKernel = launch;
  table.clGetEventInfo = event_info;
  table.clGetDeviceInfo = device_info;
  table.clSetKernelArg = set_argument;
  table.clCreateProgramWithSource = create_program;
  table.clBuildProgram = [](auto... all) {
    if (has_met_shadows && mode_is("crashing")) std::abort();
    while (has_met_shadows && mode_is("endless")) pause();
    return mode_is("picky") && builds++ > 0 ? CL_BUILD_PROGRAM_FAILURE : below.clBuildProgram(all...);
  };
  table.clFinish = [](auto queue) {
    const cl_int status = below.clFinish(queue);
    is_finished = true;
    return unless_dead(status, CL_INVALID_COMMAND_QUEUE);
  };
  table.clFlush = [](auto queue) {
    return dead && mode_is("enqueue") ? CL_OUT_OF_RESOURCES : below.clFlush(queue);
  };
  table.clWaitForEvents = [](auto count, auto events) {
    return unless_dead(below.clWaitForEvents(count, events), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  };
  table.clEnqueueReadBuffer = [](auto... all) {
    return dead ? CL_OUT_OF_RESOURCES : below.clEnqueueReadBuffer(all...);
  };
  table.clEnqueueMapBuffer = [](auto... all) { return dead ? nullptr : below.clEnqueueMapBuffer(all...); };
  *layer_dispatch_ret = &table;
  return CL_SUCCESS;
}
