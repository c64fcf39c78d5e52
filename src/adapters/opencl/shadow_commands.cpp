#include "opencl/shadow_commands.h"

#include <bit>

#include "probe/checks.h"

namespace kautopsy::opencl {
namespace {

struct ShadowBuffer : probe::DeviceBuffer {
  explicit ShadowBuffer(cl_mem made) : handle(made) {}
  ShadowBuffer(const ShadowBuffer&) = delete;
  ShadowBuffer& operator=(const ShadowBuffer&) = delete;
  ~ShadowBuffer() override { next.clReleaseMemObject(handle); }

  cl_mem handle;
};

cl_mem own_handle(probe::DeviceBuffer& buffer) { return static_cast<ShadowBuffer&>(buffer).handle; }

}  // namespace

cl_mem handle_of(const probe::BufferRef& buffer) { return buffer ? own_handle(*buffer) : nullptr; }

template <class Entry, class... Arguments>
bool ShadowCommands::enqueue(Entry entry, Arguments... arguments) {
  const std::span<const cl_event> waits = command_.given_waits();
  cl_event event = nullptr;
  const bool needs_event = !command_.flight()->task->on_stream->in_order;
  if (entry(command_.queue(), arguments..., wait_count(waits), wait_list(waits),
            needs_event ? &event : nullptr) != CL_SUCCESS)
    return false;
  if (needs_event) command_.come_after(event);
  return true;
}

probe::DeviceLimits ShadowCommands::limits() {
  auto* device = info<cl_device_id>(next.clGetCommandQueueInfo, command_.queue(), CL_QUEUE_DEVICE);
  return {info<cl_ulong>(next.clGetDeviceInfo, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          info<cl_ulong>(next.clGetDeviceInfo, device, CL_DEVICE_LOCAL_MEM_SIZE),
          info<size_t>(next.clGetDeviceInfo, device, CL_DEVICE_MAX_WORK_GROUP_SIZE)};
}

probe::BufferRef ShadowCommands::create(uint64_t size, char* contents) {
  auto* context = info<cl_context>(next.clGetCommandQueueInfo, command_.queue(), CL_QUEUE_CONTEXT);
  cl_mem made =
      next.clCreateBuffer(context, contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0, size, contents, nullptr);
  return made != nullptr ? std::make_shared<ShadowBuffer>(made) : nullptr;
}

bool ShadowCommands::zero(probe::DeviceBuffer& buffer, const probe::Area& region) {
  if (region.is_flat()) {
    // Some drivers copy the pattern piece by piece, so the longest is the fastest.
    static constexpr std::array<char, 128> zeros{};
    const size_t pattern = size_t{1} << std::countr_zero(region.offset | region.width | zeros.size());
    return enqueue(next.clEnqueueFillBuffer, own_handle(buffer), zeros.data(), pattern, region.offset,
                   region.width);
  }
  // No command fills a rectangle.
  const probe::Area packed{
      0, region.width, region.rows, region.slices, region.width, region.width * region.rows};
  std::vector<char> zeros(packed.slice_pitch * packed.slices);
  const probe::BufferRef source = create(zeros.size(), zeros.data());
  return source && copy(*source, packed, buffer, region);
}

bool ShadowCommands::copy(probe::DeviceBuffer& from, const probe::Area& source, probe::DeviceBuffer& to,
                          const probe::Area& target) {
  if (target.is_flat())
    return enqueue(next.clEnqueueCopyBuffer, own_handle(from), own_handle(to), source.offset, target.offset,
                   target.width);
  const std::array<size_t, 3> from_origin{source.offset};
  const std::array<size_t, 3> to_origin{target.offset};
  const std::array<size_t, 3> extent{target.width, target.rows, target.slices};
  return enqueue(next.clEnqueueCopyBufferRect, own_handle(from), own_handle(to), from_origin.data(),
                 to_origin.data(), extent.data(), source.row_pitch, source.slice_pitch, target.row_pitch,
                 target.slice_pitch);
}

std::shared_ptr<probe::Work> ShadowCommands::read(probe::DeviceBuffer& buffer, const probe::Area& region,
                                                  char* destination) {
  const std::span<const cl_event> waits = command_.given_waits();
  const std::array<size_t, 3> origin{region.offset};
  const std::array<size_t, 3> start{};
  const std::array<size_t, 3> extent{region.width, region.rows, region.slices};
  cl_event event = nullptr;
  const cl_int status =
      region.is_flat()
          ? next.clEnqueueReadBuffer(command_.queue(), own_handle(buffer), CL_FALSE, region.offset,
                                     region.width, destination, wait_count(waits), wait_list(waits), &event)
          : next.clEnqueueReadBufferRect(command_.queue(), own_handle(buffer), CL_FALSE, origin.data(),
                                         start.data(), extent.data(), region.row_pitch, region.slice_pitch, 0,
                                         0, destination, wait_count(waits), wait_list(waits), &event);
  if (status != CL_SUCCESS) return nullptr;
  next.clRetainEvent(event);
  command_.come_after(event);
  return std::make_shared<EventWork>(command_.queue(), event);
}

void define_memory_of(Command& command) {
  if (command.flight() == nullptr || !probe::follows_definedness()) return;
  guarded([&] {
    ShadowCommands device(command);
    probe::define_all(*command.flight(), device);
  });
}

}  // namespace kautopsy::opencl
