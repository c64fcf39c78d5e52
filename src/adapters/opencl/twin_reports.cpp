#include "opencl/twin_reports.h"

#include <bit>
#include <cstring>

#include "opencl/event_work.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

constexpr size_t smallest_room = 512;
// Drivers search a list of all shared allocations at each launch, so ours are few.
constexpr size_t slab_size = 256 * kibibyte;

size_t room_for(size_t size) { return std::bit_ceil(std::max(size, smallest_room)); }

bool has_fine_grained_memory(cl_device_id device) {
  return (info<cl_device_svm_capabilities>(next.clGetDeviceInfo, device, CL_DEVICE_SVM_CAPABILITIES) &
          CL_DEVICE_SVM_FINE_GRAIN_BUFFER) != 0;
}

[[noreturn]] void refuse_for_lack_of_room() {
  throw probe::Uncheckable("there was no memory for its report");
}

}  // namespace

class ReportPool::Shared : public ClReport {
 public:
  Shared(std::shared_ptr<ReportPool> pool, Room room, size_t size)
      : pool_(std::move(pool)), room_(room), size_(size) {}

  cl_int bind(cl_kernel kernel, cl_uint index) override {
    return next.clSetKernelArgSVMPointer(kernel, index, room_.on_host);
  }
  void fetch_after(cl_command_queue /*queue*/, cl_event /*launch*/) override {}
  probe::Work* copy() override { return nullptr; }
  std::span<const char> bytes() const override { return {room_.on_host, size_}; }

  void recycle() override {
    if (!is_blank()) std::memset(room_.on_host, 0, size_);
    pool_->give_back(room_, room_for(size_));
  }

 private:
  std::shared_ptr<ReportPool> pool_;
  Room room_;
  size_t size_;
};

// Unless it is recycled, its host memory is left to a copy that may still come.
class ReportPool::Copied : public ClReport {
 public:
  Copied(std::shared_ptr<ReportPool> pool, Room room, size_t size)
      : pool_(std::move(pool)), room_(room), size_(size) {}
  Copied(const Copied&) = delete;
  Copied& operator=(const Copied&) = delete;
  ~Copied() override {
    if (room_.buffer != nullptr) next.clReleaseMemObject(room_.buffer);
  }

  cl_int bind(cl_kernel kernel, cl_uint index) override {
    return next.clSetKernelArg(kernel, index, sizeof(cl_mem), static_cast<const void*>(&room_.buffer));
  }

  void fetch_after(cl_command_queue queue, cl_event launch) override {
    cl_event event = nullptr;
    if (next.clEnqueueReadBuffer(queue, room_.buffer, CL_FALSE, 0, size_, room_.on_host, 1, &launch,
                                 &event) == CL_SUCCESS)
      read_.emplace(queue, event);
  }

  probe::Work* copy() override { return read_ ? &*read_ : static_cast<probe::Work*>(&refused_); }
  std::span<const char> bytes() const override { return {room_.on_host, size_}; }

  void recycle() override {
    if (!is_blank()) {
      std::free(room_.on_host);
    } else {
      pool_->give_back(std::exchange(room_, {}), room_for(size_));
    }
  }

 private:
  struct RefusedCopy : probe::Work {
    probe::Status status() override { return {Progress::failed}; }
    void flush() override {}
    probe::Status wait(bool /*whole_stream*/) override { return status(); }
  };

  std::shared_ptr<ReportPool> pool_;
  Room room_;
  size_t size_;
  std::optional<EventWork> read_;
  RefusedCopy refused_;
};

std::shared_ptr<ReportPool> ReportPool::of(cl_context context) {
  struct Pools {
    std::mutex mutex;
    std::map<cl_context, std::weak_ptr<ReportPool>> by_context;
  };
  const auto fresh = std::make_shared<ReportPool>(context);
  auto& pools = probe::PerProcess<Pools>::get();
  const std::lock_guard lock(pools.mutex);
  std::erase_if(pools.by_context, [](const auto& entry) { return entry.second.expired(); });
  const auto known = pools.by_context.emplace(context, fresh).first->second.lock();
  return known ? known : fresh;
}

ReportPool::ReportPool(cl_context context)
    : context_(context),
      shares_memory_(
          std::ranges::all_of(info_list<cl_device_id>(next.clGetContextInfo, context, CL_CONTEXT_DEVICES),
                              has_fine_grained_memory)) {
  next.clRetainContext(context_);
}

ReportPool::~ReportPool() {
  for (void* slab : slabs_) next.clSVMFree(context_, slab);
  for (const auto& [capacity, rooms] : spare_) {
    for (const Room& room : rooms) {
      if (room.buffer == nullptr) continue;
      next.clReleaseMemObject(room.buffer);
      std::free(room.on_host);
    }
  }
  next.clReleaseContext(context_);
}

ReportPool::Room ReportPool::new_shared_room(size_t capacity) {
  const size_t size = std::max(capacity, slab_size);
  auto* slab = static_cast<char*>(
      next.clSVMAlloc(context_, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, size, 0));
  if (slab == nullptr) refuse_for_lack_of_room();
  std::memset(slab, 0, size);
  const std::lock_guard lock(mutex_);
  slabs_.push_back(slab);
  for (size_t offset = capacity; offset < size; offset += capacity)
    spare_[capacity].push_back({slab + offset});
  return {slab};
}

ReportPool::Room ReportPool::new_copied_room(size_t capacity) {
  auto* on_host = static_cast<char*>(std::calloc(capacity, 1));
  cl_mem buffer = on_host != nullptr
                      ? next.clCreateBuffer(context_, CL_MEM_COPY_HOST_PTR, capacity, on_host, nullptr)
                      : nullptr;
  if (buffer != nullptr) return {on_host, buffer};
  std::free(on_host);
  refuse_for_lack_of_room();
}

void ReportPool::give_back(Room room, size_t capacity) {
  const std::lock_guard lock(mutex_);
  spare_[capacity].push_back(room);
}

std::unique_ptr<ClReport> ReportPool::take(size_t size, bool has_footprints) {
  const size_t capacity = room_for(size);
  Room room;
  {
    const std::lock_guard lock(mutex_);
    if (std::vector<Room>& rooms = spare_[capacity]; !rooms.empty()) {
      room = rooms.back();
      rooms.pop_back();
    }
  }
  if (room.on_host == nullptr) room = shares_memory_ ? new_shared_room(capacity) : new_copied_room(capacity);
  std::unique_ptr<ClReport> report;
  if (shares_memory_) {
    report = std::make_unique<Shared>(shared_from_this(), room, size);
  } else {
    report = std::make_unique<Copied>(shared_from_this(), room, size);
  }
  report->has_footprints = has_footprints;
  return report;
}

}  // namespace kautopsy::opencl
