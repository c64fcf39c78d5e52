#include "opencl/queues.h"

#include <chrono>
#include <map>

#include "opencl/handle_table.h"
#include "opencl/misuse.h"
#include "opencl/reducer_programs.h"
#include "opencl/terms.h"
#include "probe/programs.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

using namespace std::chrono_literals;
using Queues = HandleTable<cl_command_queue, const probe::LiveStream>;

struct Devices {
  std::mutex mutex;
  std::map<cl_device_id, probe::Ref<Device>> known;
};

struct Roll {
  std::atomic<cl_uint> present = 0;
  std::atomic<cl_uint> done = 0;
  cl_uint expected = 0;
};

void CL_CALLBACK answer_roll_call(void* arguments) {
  Roll& roll = **static_cast<Roll**>(arguments);
  probe::prepare_thread_for_kernels();
  ++roll.present;
  // Staying makes the driver hand the next call to another thread.
  probe::wait_until(20ms, [&] { return roll.present >= roll.expected; });
  ++roll.done;
}

bool runs_host_functions(cl_device_id device) {
  const auto abilities =
      info<cl_device_exec_capabilities>(next.clGetDeviceInfo, device, CL_DEVICE_EXECUTION_CAPABILITIES);
  return runs_on_host(device) && (abilities & CL_EXEC_NATIVE_KERNEL) != 0;
}

// A kernel with large private arrays overflows its thread's stack, and then no handler can run on that
// stack. Native kernels are the way to get onto the driver's threads and give each a signal stack.
void prepare_driver_threads(cl_context context, cl_device_id device) {
  if (!runs_host_functions(device)) return;
  cl_command_queue queue =
      next.clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  if (queue == nullptr) return;
  auto roll = std::make_unique<Roll>();
  roll->expected = info<cl_uint>(next.clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS);
  cl_uint called = 0;
  for (cl_uint i = 0; i < roll->expected; ++i) {
    void* argument = roll.get();
    const cl_int status =
        next.clEnqueueNativeKernel(queue, answer_roll_call, static_cast<void*>(&argument), sizeof argument, 0,
                                   nullptr, nullptr, 0, nullptr, nullptr);
    called += status == CL_SUCCESS ? 1 : 0;
  }
  next.clFlush(queue);
  if (probe::wait_until(250ms, [&] { return roll->done == called; })) {
    next.clFinish(queue);
    next.clReleaseCommandQueue(queue);
  } else {
    // The threads are busy, and will answer later.
    [[maybe_unused]] const Roll* left_to_them = roll.release();
  }
}

probe::Ref<Device> device_for(cl_context context, cl_device_id device) {
  auto& devices = probe::PerProcess<Devices>::get();
  {
    const std::lock_guard lock(devices.mutex);
    if (const auto known = devices.known.find(device); known != devices.known.end()) return known->second;
  }
  auto* platform = info<cl_platform_id>(next.clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  if (platform != nullptr) note_driver_of(platform);
  prepare_driver_threads(context, device);
  auto defined =
      probe::define(Device{.api = std::string(api_name),
                           .name = info_text(next.clGetDeviceInfo, device, CL_DEVICE_NAME),
                           .platform = info_text(next.clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                           .driver = info_text(next.clGetDeviceInfo, device, CL_DRIVER_VERSION),
                           .runs_on_host = runs_on_host(device)});
  const std::lock_guard lock(devices.mutex);
  return devices.known.emplace(device, std::move(defined)).first->second;
}

probe::StreamRef adopt_queue(cl_command_queue queue) {
  auto* device = info<cl_device_id>(next.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
  if (device == nullptr) return nullptr;
  auto* context = info<cl_context>(next.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  const auto properties =
      info<cl_command_queue_properties>(next.clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_ON_DEVICE) != 0)
    probe::unchecked("", "launches that a kernel enqueues are not recorded");
  const bool in_order = (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
  probe::StreamRef stream = probe::open_stream(runtime(), device_for(context, device), in_order);
  Queues::get().add(queue, stream);
  note_queue(context, queue);
  return stream;
}

void adopt_context(cl_context context) {
  probe::watch_for_crashes();
  note_context(context);
  note_context_life(context);
}

cl_int CL_API_CALL release_queue(cl_command_queue queue) {
  guarded([&] {
    const probe::StreamRef stream = Queues::get().release(queue);
    if (!stream) return;
    note_queue_released(queue);
    probe::poll();
    probe::close_stream(*stream);
  });
  return next.clReleaseCommandQueue(queue);
}

cl_int CL_API_CALL get_device_info(cl_device_id device, cl_device_info name, size_t capacity, void* value,
                                   size_t* size) {
  const cl_int status = next.clGetDeviceInfo(device, name, capacity, value, size);
  if (name != CL_DRIVER_VERSION || status != CL_SUCCESS) return status;
  // A buffer that is too small for the suffix keeps the driver's own answer.
  guarded([&] {
    answer(info_text(next.clGetDeviceInfo, device, name) + probe::driver_version_suffix(), capacity, value,
           size);
  });
  return status;
}

}  // namespace

probe::StreamRef known_stream_of(cl_command_queue queue) { return Queues::get().find(queue); }

probe::StreamRef stream_of(cl_command_queue queue) {
  const probe::StreamRef stream = known_stream_of(queue);
  // An extension may have made it.
  return stream || queue == nullptr ? stream : adopt_queue(queue);
}

bool runs_on_host(cl_device_id device) {
  return (info<cl_device_type>(next.clGetDeviceInfo, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

bool sees_memory_in_place(cl_command_queue queue) {
  auto* context = info<cl_context>(next.clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
  // Between several devices, the driver may move a buffer.
  return info<cl_uint>(next.clGetContextInfo, context, CL_CONTEXT_NUM_DEVICES) == 1 &&
         runs_host_functions(info<cl_device_id>(next.clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE));
}

cl_device_id handle_of(const Device& device) {
  auto& devices = probe::PerProcess<Devices>::get();
  const std::lock_guard lock(devices.mutex);
  for (const auto& [handle, known] : devices.known) {
    if (known->id == device.id) return handle;
  }
  return nullptr;
}

cl_device_id first_device_of(cl_context context) {
  const auto devices = info_list<cl_device_id>(next.clGetContextInfo, context, CL_CONTEXT_DEVICES);
  return devices.empty() ? nullptr : devices.front();
}

void hook_queues(cl_icd_dispatch& table) {
  table.clCreateContext = creation_hook<&cl_icd_dispatch::clCreateContext, adopt_context>;
  table.clCreateContextFromType = creation_hook<&cl_icd_dispatch::clCreateContextFromType, adopt_context>;
  table.clCreateCommandQueue = creation_hook<&cl_icd_dispatch::clCreateCommandQueue, adopt_queue>;
  table.clCreateCommandQueueWithProperties =
      creation_hook<&cl_icd_dispatch::clCreateCommandQueueWithProperties, adopt_queue>;
  table.clRetainCommandQueue = Queues::retain_hook<&cl_icd_dispatch::clRetainCommandQueue>;
  table.clReleaseCommandQueue = release_queue;
  table.clGetDeviceInfo = get_device_info;
}

}  // namespace kautopsy::opencl
