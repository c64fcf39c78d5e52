#include "opencl/memory.h"

#include <array>
#include <map>
#include <mutex>

#include "opencl/event_work.h"
#include "opencl/queues.h"
#include "opencl/terms.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

using Triple = std::array<size_t, 3>;
constexpr Triple image_start{};

Triple region_of(const ImageLayout& image) {
  return {image.extent.at(0), image.extent.at(1), image.extent.at(2)};
}

// Never released: that would wait for commands which a stuck driver cannot run.
cl_command_queue queue_for_faults(cl_context context) {
  struct Queues {
    std::mutex mutex;
    std::map<cl_context, cl_command_queue> by_context;
  };
  auto& queues = probe::PerProcess<Queues>::get();
  const std::lock_guard lock(queues.mutex);
  cl_command_queue& queue = queues.by_context[context];
  if (queue == nullptr) queue = next.clCreateCommandQueue(context, first_device_of(context), 0, nullptr);
  return queue;
}

class ReadOnOwnQueue : public EventWork {
 public:
  explicit ReadOnOwnQueue(cl_command_queue queue) : EventWork(queue), own_queue_(queue) {}
  ReadOnOwnQueue(const ReadOnOwnQueue&) = delete;
  ReadOnOwnQueue& operator=(const ReadOnOwnQueue&) = delete;
  ~ReadOnOwnQueue() override { next.clReleaseCommandQueue(own_queue_); }

 private:
  cl_command_queue own_queue_;
};

struct AddressQuery {
  void* storage;  // the handle, which the driver replaces
  std::shared_ptr<std::atomic<uint64_t>>* answer;
};

void CL_CALLBACK answer_address_query(void* arguments) {
  const auto& query = *static_cast<const AddressQuery*>(arguments);
  const std::unique_ptr<std::shared_ptr<std::atomic<uint64_t>>> answer(query.answer);
  **answer = reinterpret_cast<uint64_t>(query.storage);
}

}  // namespace

ClMemory::~ClMemory() {
  if (owns_reference_) next.clReleaseMemObject(handle_);
}

cl_event ClMemory::enqueue_read(cl_command_queue queue, std::span<const cl_event> waits, char* destination) {
  const Allocation& what = *allocation();
  const auto count = wait_count(waits);
  const cl_event* list = wait_list(waits);
  cl_event event = nullptr;
  const auto issued = [&event](cl_int status) { return status == CL_SUCCESS ? event : nullptr; };
  if (what.kind == AllocationKind::pipe || is_freed_) return nullptr;
  if (what.kind == AllocationKind::shared) {
    return issued(next.clEnqueueSVMMemcpy(queue, CL_FALSE, destination, probe::pointer_to<void>(what.address),
                                          what.size, count, list, &event));
  }
  if ((what.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)) == 0) {
    return issued(what.image ? next.clEnqueueReadImage(queue, handle_, CL_FALSE, image_start.data(),
                                                       region_of(*what.image).data(), 0, 0, destination,
                                                       count, list, &event)
                             : next.clEnqueueReadBuffer(queue, handle_, CL_FALSE, 0, what.size, destination,
                                                        count, list, &event));
  }
  cl_mem readable = next.clCreateBuffer(context_, CL_MEM_READ_WRITE, what.size, nullptr, nullptr);
  if (readable == nullptr) return nullptr;
  cl_event copied = enqueue_copy(queue, waits, readable);
  cl_event read = nullptr;
  if (copied != nullptr) {
    read = issued(
        next.clEnqueueReadBuffer(queue, readable, CL_FALSE, 0, what.size, destination, 1, &copied, &event));
    next.clReleaseEvent(copied);
  }
  next.clReleaseMemObject(readable);
  return read;
}

cl_event ClMemory::enqueue_copy(cl_command_queue queue, std::span<const cl_event> waits, cl_mem destination) {
  const Allocation& what = *allocation();
  const auto count = wait_count(waits);
  const cl_event* list = wait_list(waits);
  cl_event event = nullptr;
  const cl_int status =
      what.image
          ? next.clEnqueueCopyImageToBuffer(queue, handle_, destination, image_start.data(),
                                            region_of(*what.image).data(), 0, count, list, &event)
          : next.clEnqueueCopyBuffer(queue, handle_, destination, 0, 0, what.size, count, list, &event);
  return status == CL_SUCCESS ? event : nullptr;
}

cl_event ClMemory::prepare_for_faults(cl_command_queue queue) {
  if ((allocation()->flags & CL_MEM_HOST_NO_ACCESS) == 0) return nullptr;
  if (parent()) return as_cl(*parent()).prepare_for_faults(queue);
  return address_was_queried_.exchange(true) ? nullptr : enqueue_address_query(queue, {});
}

uint64_t ClMemory::known_address() const {
  if (is_freed_) return 0;
  return allocation()->kind == AllocationKind::shared ? allocation()->address : queried_address_->load();
}

cl_event ClMemory::enqueue_address_query(cl_command_queue queue, std::span<const cl_event> waits) {
  // PoCL 7.1 crashes in a native kernel on a buffer that has sub-buffers.
  if (allocation()->kind != AllocationKind::buffer || has_views_) return nullptr;
  auto answer = std::make_unique<std::shared_ptr<std::atomic<uint64_t>>>(queried_address_);
  AddressQuery query{handle_, answer.get()};
  const void* place = static_cast<const void*>(&query.storage);
  cl_event event = nullptr;
  if (next.clEnqueueNativeKernel(queue, answer_address_query, &query, sizeof query, 1, &handle_, &place,
                                 wait_count(waits), wait_list(waits), &event) != CL_SUCCESS) {
    return nullptr;
  }
  [[maybe_unused]] const auto* left_to_the_command = answer.release();
  return event;
}

std::optional<probe::HostView> ClMemory::host_view() {
  const Allocation& what = *allocation();
  if (is_freed_ || what.kind == AllocationKind::pipe || !runs_on_host(first_device_of(context_)))
    return std::nullopt;
  if (what.kind == AllocationKind::shared) return probe::HostView{what.address};
  if (const uint64_t address = *queried_address_; address != 0) return probe::HostView{address};
  if (what.kind != AllocationKind::sub_buffer || !parent()) return map_without_waiting();
  auto view = parent()->host_view();
  if (view) view->address += what.offset;
  return view;
}

// On the host, a mapped pointer is the storage itself, and the call returns it before the command has run.
std::optional<probe::HostView> ClMemory::map_without_waiting() {
  const Allocation& what = *allocation();
  cl_command_queue queue = queue_for_faults(context_);
  if (queue == nullptr) return std::nullopt;
  const cl_map_flags access = (what.flags & CL_MEM_HOST_WRITE_ONLY) != 0 ? CL_MAP_WRITE : CL_MAP_READ;
  size_t row_pitch = 0;
  size_t slice_pitch = 0;
  void* pointer = what.image ? next.clEnqueueMapImage(queue, handle_, CL_FALSE, access, image_start.data(),
                                                      region_of(*what.image).data(), &row_pitch, &slice_pitch,
                                                      0, nullptr, nullptr, nullptr)
                             : next.clEnqueueMapBuffer(queue, handle_, CL_FALSE, access, 0, what.size, 0,
                                                       nullptr, nullptr, nullptr);
  if (pointer == nullptr) return std::nullopt;
  next.clEnqueueUnmapMemObject(queue, handle_, pointer, 0, nullptr, nullptr);
  next.clFlush(queue);
  // The rows of a 1D array are its layers.
  const auto shape = what.image ? to_shape(*what.image) : std::nullopt;
  if (shape && shape->description.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY) row_pitch = slice_pitch;
  return probe::HostView{reinterpret_cast<uint64_t>(pointer), row_pitch, slice_pitch};
}

std::shared_ptr<probe::Work> ClMemory::start_read(char* destination) {
  cl_command_queue queue = next.clCreateCommandQueue(context_, first_device_of(context_), 0, nullptr);
  if (queue == nullptr) return nullptr;
  auto work = std::make_shared<ReadOnOwnQueue>(queue);
  *work->slot() = enqueue_read(queue, {}, destination);
  next.clFlush(queue);
  return *work->slot() != nullptr ? work : nullptr;
}

}  // namespace kautopsy::opencl
