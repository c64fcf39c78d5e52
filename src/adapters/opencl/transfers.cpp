// Commands that move or map memory. Each is recorded with its destination and its source.
#include "opencl/callbacks.h"
#include "opencl/command.h"
#include "opencl/memory.h"
#include "opencl/shadow_commands.h"
#include "opencl/terms.h"
#include "probe/checks.h"
#include "probe/switches.h"

namespace kautopsy::opencl {
namespace {

// One side of a transfer: an object, or a pointer, which may be into SVM.
struct Side {
  cl_mem handle = nullptr;
  const void* pointer = nullptr;
  uint64_t offset = 0;
  std::array<uint64_t, 2> pitches{};
};

Side in(cl_mem handle, uint64_t offset = 0) { return {handle, nullptr, offset}; }
Side at(const void* pointer, std::array<uint64_t, 2> pitches = {}) { return {nullptr, pointer, 0, pitches}; }

struct Transfer {
  std::string_view call;
  Side destination;
  Side source;
  uint64_t size = 0;               // in bytes, or
  const size_t* region = nullptr;  // in the elements of an image, or the bytes of a rectangle
  cl_bool blocks = CL_FALSE;
  cl_map_flags map_flags = 0;
};

probe::Effect effect_of(std::string_view call) {
  if (call.find("Fill") != std::string_view::npos) return probe::Effect::fill;
  if (call.find("Unmap") != std::string_view::npos) return probe::Effect::unmap;
  return call.find("Map") != std::string_view::npos ? probe::Effect::map : probe::Effect::move;
}

std::shared_ptr<ClMemory> memory_of(const Side& side) {
  return side.handle != nullptr ? find_memory(side.handle) : find_shared_memory(side.pointer);
}

void add_side(const Side& side, uint64_t size, probe::LiveTask& task) {
  const auto address = reinterpret_cast<uint64_t>(side.pointer);
  const auto memory = memory_of(side);
  if (!memory) {
    if (address != 0) judge_pointer(task.name, side.pointer);
    task.arguments.push_back(
        {.kind = address != 0 ? ArgumentKind::address : ArgumentKind::null, .offset = address, .size = size});
    return;
  }
  memory->note_use(task.arguments.empty());
  const uint64_t offset = side.handle != nullptr ? side.offset : address - memory->allocation()->address;
  task.arguments.push_back({.kind = ArgumentKind::memory,
                            .allocation = task.refer_to(memory->allocation()),
                            .offset = offset,
                            .size = size});
}

// `pointer` is what a map has returned.
void follow_mappings(const Transfer& transfer, const probe::Flight& flight, const void* pointer) {
  const bool maps = flight.effect == probe::Effect::map && probe::checks_memory();
  const auto memory =
      maps || flight.effect == probe::Effect::unmap ? memory_of(transfer.destination) : nullptr;
  if (!memory) return;
  const Allocation& allocation = *memory->allocation();
  if (allocation.kind == AllocationKind::shared) {
    if ((allocation.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0) return;
    pointer = transfer.destination.pointer;
  }
  if (!maps) {
    probe::note_unmapping(*memory, pointer != nullptr ? pointer : transfer.source.pointer);
    return;
  }
  const bool is_whole_image = allocation.image && flight.task->global_size == allocation.image->extent;
  probe::note_mapping(*memory, flight.task->arguments.front().offset,
                      is_whole_image ? allocation.size : transfer.size, pointer, flight.task);
}

// In the side's memory. Nothing for an image, or where the call does not tell.
std::optional<probe::Area> region_in(const ClMemory& memory, const Side& side, const Transfer& transfer) {
  const Allocation& allocation = *memory.allocation();
  if (allocation.image) return std::nullopt;
  probe::Area region{.offset = side.handle != nullptr
                                   ? side.offset
                                   : reinterpret_cast<uint64_t>(side.pointer) - allocation.address,
                     .width = transfer.size};
  if (const size_t* extent = transfer.region;
      extent != nullptr && side.handle != nullptr && side.pitches[0] != 0) {
    region = {region.offset, extent[0], extent[1], extent[2], side.pitches[0], side.pitches[1]};
  } else if (extent != nullptr) {
    const auto image = memory_of(&side == &transfer.source ? transfer.destination : transfer.source);
    const uint64_t pixel = image ? image->allocation()->image.value_or(ImageLayout{}).element_size : 0;
    region.width = extent[0] * extent[1] * extent[2] * pixel;
  }
  return region.lies_within(allocation.size) ? std::optional(region) : std::nullopt;
}

void follow_definedness(const Transfer& transfer, Command& command) {
  const probe::Flight& flight = *command.flight();
  const auto to = memory_of(transfer.destination);
  const auto target = to ? region_in(*to, transfer.destination, transfer) : std::nullopt;
  if (!target) return;
  const auto from = flight.effect == probe::Effect::move ? memory_of(transfer.source) : nullptr;
  ShadowCommands device(command);
  if (const auto source = from ? region_in(*from, transfer.source, transfer) : std::nullopt) {
    probe::copy_definedness(flight.task, *from, *source, *to, *target, device);
  } else {
    probe::define_bytes(flight.task, *to, *target, device);
  }
}

void follow_readback(const Transfer& transfer, Command& command) {
  const bool is_copy =
      command.flight()->effect == probe::Effect::move && transfer.destination.pointer != nullptr;
  if (!is_copy && (transfer.map_flags & CL_MAP_READ) == 0) return;
  const auto from = memory_of(transfer.source);
  const auto source = from ? region_in(*from, transfer.source, transfer) : std::nullopt;
  if (!source) return;
  const auto map_access =
      transfer.map_flags == CL_MAP_READ ? probe::HostAccess::map_to_read : probe::HostAccess::map_to_update;
  ShadowCommands device(command);
  probe::watch_readback(command.flight()->task, *from, *source,
                        is_copy ? probe::HostAccess::copy : map_access, device);
}

// The addresses of a side that is a pointer. `other` is the transfer's other side.
probe::Area host_area(const Side& side, const Side& other, const Transfer& transfer) {
  probe::Area area{.offset = reinterpret_cast<uint64_t>(side.pointer) + side.offset, .width = transfer.size};
  const size_t* extent = transfer.region;
  if (extent == nullptr) return area;
  area = {area.offset, extent[0], extent[1], extent[2], side.pitches[0], side.pitches[1]};
  const auto memory = memory_of(other);
  if (const auto image = memory ? memory->allocation()->image : std::nullopt) {
    area.width *= image->element_size;
    // The rows of a 1D array are its layers.
    const auto shape = to_shape(*image);
    if (shape && shape->description.image_type == CL_MEM_OBJECT_IMAGE1D_ARRAY && area.slice_pitch != 0)
      area.row_pitch = area.slice_pitch;
  }
  if (area.row_pitch == 0) area.row_pitch = area.width;
  if (area.slice_pitch == 0) area.slice_pitch = area.row_pitch * area.rows;
  return area;
}

void announce_host_write(const Transfer& transfer, const probe::Flight& flight) {
  const Side& to = transfer.destination;
  const bool has_plain_target = flight.effect == probe::Effect::move || flight.effect == probe::Effect::fill;
  if (has_plain_target && to.pointer != nullptr) {
    const probe::Area area = host_area(to, transfer.source, transfer);
    probe::expect_host_write(flight.task, {area.offset, area.end()});
  } else if (const auto memory = has_plain_target ? memory_of(to) : nullptr) {
    probe::expect_host_write(flight.task, *memory);
  } else {
    probe::expect_host_write(flight.task, probe::all_host_memory);
  }
}

void follow_upload(const Transfer& transfer, const probe::Flight& flight) {
  if (flight.effect != probe::Effect::move || transfer.blocks != CL_FALSE ||
      transfer.source.pointer == nullptr)
    return;
  // The host may not read coarse-grained memory, and neither may we.
  const auto shared = memory_of(transfer.source);
  if (shared && (shared->allocation()->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) == 0) return;
  probe::watch_upload(flight.task, host_area(transfer.source, transfer.destination, transfer));
}

void add_visits(const Transfer& transfer, const probe::Flight& flight) {
  if (flight.effect == probe::Effect::unmap) return;
  for (const Side* side : {&transfer.destination, &transfer.source}) {
    if (const auto memory = memory_of(*side)) {
      probe::add_transfer_visit(flight.task, *memory, region_in(*memory, *side, transfer),
                                side == &transfer.source ? Touch::read : Touch::write);
    }
  }
}

template <class Issue>
cl_int enqueue_transfer(const Transfer& transfer, cl_command_queue queue, Ordering ordering,
                        const Issue& issue, void* const& mapped = nullptr) {
  Command command(transfer.call, queue, ordering, transfer.blocks != CL_FALSE);
  const cl_int status = command.enqueue(
      [&](probe::Flight& flight) {
        probe::LiveTask& task = *flight.task;
        task.kind = TaskKind::transfer;
        task.name = transfer.call;
        flight.effect = effect_of(transfer.call);
        if (transfer.destination.handle != nullptr) flight.pitches = transfer.destination.pitches;
        if (transfer.region != nullptr) task.global_size.assign(transfer.region, transfer.region + 3);
        add_side(transfer.destination, transfer.size, task);
        add_side(transfer.source, transfer.size, task);
        if (probe::follows_order()) announce_host_write(transfer, flight);
        return true;
      },
      [&](Ordering /*order*/) {
        if (command.flight() != nullptr && probe::follows_definedness()) {
          guarded([&] { follow_readback(transfer, command); });
          guarded([&] { follow_definedness(transfer, command); });
        }
        return issue(command.ordering());
      });
  if (status != CL_SUCCESS || command.flight() == nullptr) return status;
  guarded([&] {
    follow_mappings(transfer, *command.flight(), mapped);
    if (!probe::is_tool_on(racecheck_tool)) return;
    add_visits(transfer, *command.flight());
    follow_upload(transfer, *command.flight());
  });
  return status;
}

// Calls `entry` with the queue, `arguments` and the ordering.
template <class Entry, class... Arguments>
cl_int enqueue(const Transfer& transfer, Entry entry, cl_command_queue queue, Ordering ordering,
               Arguments... arguments) {
  return enqueue_transfer(transfer, queue, ordering, [&](Ordering order) {
    return entry(queue, arguments..., order.count, order.waits, order.event);
  });
}

// A map returns its pointer, and its status through a last argument.
template <class Entry, class... Arguments>
void* enqueue_map(const Transfer& transfer, Entry entry, cl_command_queue queue, Ordering ordering,
                  cl_int* status, Arguments... arguments) {
  void* pointer = nullptr;
  const auto map = [&](Ordering order) {
    pointer = entry(queue, arguments..., order.count, order.waits, order.event, status);
    return *status;
  };
  enqueue_transfer(transfer, queue, ordering, map, pointer);
  return pointer;
}

Transfer mapping(std::string_view call, Side side, cl_map_flags flags, cl_bool blocks, uint64_t size,
                 const size_t* region = nullptr) {
  const bool writes = (flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION)) != 0;
  return {call,
          writes ? side : Side{},
          (flags & CL_MAP_WRITE_INVALIDATE_REGION) != 0 ? Side{} : side,
          size,
          region,
          blocks,
          flags};
}

// The lambdas take their parameter types from the table. Each ends with the count, the waits and the event.
void hook_buffers(cl_icd_dispatch& table) {
  table.clEnqueueReadBuffer = [](auto queue, auto buffer, auto blocks, auto offset, auto size, auto host,
                                 auto... order) {
    return enqueue({"clEnqueueReadBuffer", at(host), in(buffer, offset), size, nullptr, blocks},
                   next.clEnqueueReadBuffer, queue, {order...}, buffer, blocks, offset, size, host);
  };
  table.clEnqueueWriteBuffer = [](auto queue, auto buffer, auto blocks, auto offset, auto size, auto host,
                                  auto... order) {
    return enqueue({"clEnqueueWriteBuffer", in(buffer, offset), at(host), size, nullptr, blocks},
                   next.clEnqueueWriteBuffer, queue, {order...}, buffer, blocks, offset, size, host);
  };
  table.clEnqueueCopyBuffer = [](auto queue, auto from, auto to, auto from_offset, auto to_offset, auto size,
                                 auto... order) {
    return enqueue({"clEnqueueCopyBuffer", in(to, to_offset), in(from, from_offset), size},
                   next.clEnqueueCopyBuffer, queue, {order...}, from, to, from_offset, to_offset, size);
  };
  table.clEnqueueFillBuffer = [](auto queue, auto buffer, auto pattern, auto pattern_size, auto offset,
                                 auto size, auto... order) {
    return enqueue({"clEnqueueFillBuffer", in(buffer, offset), {}, size}, next.clEnqueueFillBuffer, queue,
                   {order...}, buffer, pattern, pattern_size, offset, size);
  };
  table.clEnqueueMapBuffer = [](auto queue, auto buffer, auto blocks, auto flags, auto offset, auto size,
                                auto count, auto waits, auto event, auto status) {
    return enqueue_map(mapping("clEnqueueMapBuffer", in(buffer, offset), flags, blocks, size),
                       next.clEnqueueMapBuffer, queue, {count, waits, event}, status, buffer, blocks, flags,
                       offset, size);
  };
  table.clEnqueueUnmapMemObject = [](auto queue, auto memory, auto pointer, auto... order) {
    return enqueue({"clEnqueueUnmapMemObject", in(memory), at(pointer)}, next.clEnqueueUnmapMemObject, queue,
                   {order...}, memory, pointer);
  };
  table.clEnqueueMigrateMemObjects = [](auto queue, auto count, auto memories, auto flags, auto... order) {
    return enqueue({"clEnqueueMigrateMemObjects"}, next.clEnqueueMigrateMemObjects, queue, {order...}, count,
                   memories, flags);
  };
  table.clEnqueueAcquireGLObjects = [](auto queue, auto count, auto memories, auto... order) {
    return enqueue({"clEnqueueAcquireGLObjects"}, next.clEnqueueAcquireGLObjects, queue, {order...}, count,
                   memories);
  };
  table.clEnqueueReleaseGLObjects = [](auto queue, auto count, auto memories, auto... order) {
    return enqueue({"clEnqueueReleaseGLObjects"}, next.clEnqueueReleaseGLObjects, queue, {order...}, count,
                   memories);
  };
}

// A pitch of 0 means that rows and slices are packed.
Side in_rectangle(cl_mem buffer, const size_t* origin, const size_t* region, size_t row_pitch,
                  size_t slice_pitch) {
  if (origin == nullptr || region == nullptr) return in(buffer);
  const size_t row = row_pitch != 0 ? row_pitch : region[0];
  const size_t slice = slice_pitch != 0 ? slice_pitch : row * region[1];
  return {buffer, nullptr, origin[0] + (origin[1] * row) + (origin[2] * slice), {row, slice}};
}

Side at_rectangle(const void* pointer, const size_t* origin, const size_t* region, size_t row_pitch,
                  size_t slice_pitch) {
  Side side = in_rectangle(nullptr, origin, region, row_pitch, slice_pitch);
  side.pointer = pointer;
  return side;
}

void hook_rectangles(cl_icd_dispatch& table) {
  table.clEnqueueReadBufferRect = [](auto queue, auto buffer, auto blocks, auto origin, auto host_origin,
                                     auto region, auto row, auto slice, auto host_row, auto host_slice,
                                     auto host, auto... order) {
    return enqueue({"clEnqueueReadBufferRect", at_rectangle(host, host_origin, region, host_row, host_slice),
                    in_rectangle(buffer, origin, region, row, slice), 0, region, blocks},
                   next.clEnqueueReadBufferRect, queue, {order...}, buffer, blocks, origin, host_origin,
                   region, row, slice, host_row, host_slice, host);
  };
  table.clEnqueueWriteBufferRect = [](auto queue, auto buffer, auto blocks, auto origin, auto host_origin,
                                      auto region, auto row, auto slice, auto host_row, auto host_slice,
                                      auto host, auto... order) {
    return enqueue({"clEnqueueWriteBufferRect", in_rectangle(buffer, origin, region, row, slice),
                    at_rectangle(host, host_origin, region, host_row, host_slice), 0, region, blocks},
                   next.clEnqueueWriteBufferRect, queue, {order...}, buffer, blocks, origin, host_origin,
                   region, row, slice, host_row, host_slice, host);
  };
  table.clEnqueueCopyBufferRect = [](auto queue, auto from, auto to, auto from_origin, auto to_origin,
                                     auto region, auto from_row, auto from_slice, auto to_row, auto to_slice,
                                     auto... order) {
    return enqueue({"clEnqueueCopyBufferRect", in_rectangle(to, to_origin, region, to_row, to_slice),
                    in_rectangle(from, from_origin, region, from_row, from_slice), 0, region},
                   next.clEnqueueCopyBufferRect, queue, {order...}, from, to, from_origin, to_origin, region,
                   from_row, from_slice, to_row, to_slice);
  };
}

void hook_images(cl_icd_dispatch& table) {
  table.clEnqueueReadImage = [](auto queue, auto image, auto blocks, auto origin, auto region, auto row,
                                auto slice, auto host, auto... order) {
    return enqueue({"clEnqueueReadImage", at(host, {row, slice}), in(image), 0, region, blocks},
                   next.clEnqueueReadImage, queue, {order...}, image, blocks, origin, region, row, slice,
                   host);
  };
  table.clEnqueueWriteImage = [](auto queue, auto image, auto blocks, auto origin, auto region, auto row,
                                 auto slice, auto host, auto... order) {
    return enqueue({"clEnqueueWriteImage", in(image), at(host, {row, slice}), 0, region, blocks},
                   next.clEnqueueWriteImage, queue, {order...}, image, blocks, origin, region, row, slice,
                   host);
  };
  table.clEnqueueCopyImage = [](auto queue, auto from, auto to, auto from_origin, auto to_origin, auto region,
                                auto... order) {
    return enqueue({"clEnqueueCopyImage", in(to), in(from), 0, region}, next.clEnqueueCopyImage, queue,
                   {order...}, from, to, from_origin, to_origin, region);
  };
  table.clEnqueueCopyImageToBuffer = [](auto queue, auto image, auto buffer, auto origin, auto region,
                                        auto offset, auto... order) {
    return enqueue({"clEnqueueCopyImageToBuffer", in(buffer, offset), in(image), 0, region},
                   next.clEnqueueCopyImageToBuffer, queue, {order...}, image, buffer, origin, region, offset);
  };
  table.clEnqueueCopyBufferToImage = [](auto queue, auto buffer, auto image, auto offset, auto origin,
                                        auto region, auto... order) {
    return enqueue({"clEnqueueCopyBufferToImage", in(image), in(buffer, offset), 0, region},
                   next.clEnqueueCopyBufferToImage, queue, {order...}, buffer, image, offset, origin, region);
  };
  table.clEnqueueFillImage = [](auto queue, auto image, auto color, auto origin, auto region, auto... order) {
    return enqueue({"clEnqueueFillImage", in(image), {}, 0, region}, next.clEnqueueFillImage, queue,
                   {order...}, image, color, origin, region);
  };
  table.clEnqueueMapImage = [](auto queue, auto image, auto blocks, auto flags, auto origin, auto region,
                               auto row, auto slice, auto count, auto waits, auto event, auto status) {
    return enqueue_map(mapping("clEnqueueMapImage", in(image), flags, blocks, 0, region),
                       next.clEnqueueMapImage, queue, {count, waits, event}, status, image, blocks, flags,
                       origin, region, row, slice);
  };
}

// Forgets them, unless one is no allocation.
bool may_free(std::span<void* const> pointers) {
  bool is_valid = true;
  guarded([&] {
    is_valid =
        std::ranges::none_of(pointers, [](void* one) { return is_invalid_free("clEnqueueSVMFree", one); });
    for (void* pointer : pointers.first(is_valid ? pointers.size() : 0)) {
      const auto memory = forget_shared_memory(pointer);
      if (memory && probe::checks_memory()) probe::bury(memory->allocation()->address, *memory);
    }
  });
  return is_valid;
}

void hook_shared_memory(cl_icd_dispatch& table) {
  table.clEnqueueSVMMemcpy = [](auto queue, auto blocks, auto to, auto from, auto size, auto... order) {
    return enqueue({"clEnqueueSVMMemcpy", at(to), at(from), size, nullptr, blocks}, next.clEnqueueSVMMemcpy,
                   queue, {order...}, blocks, to, from, size);
  };
  table.clEnqueueSVMMemFill = [](auto queue, auto to, auto pattern, auto pattern_size, auto size,
                                 auto... order) {
    return enqueue({"clEnqueueSVMMemFill", at(to), {}, size}, next.clEnqueueSVMMemFill, queue, {order...}, to,
                   pattern, pattern_size, size);
  };
  table.clEnqueueSVMMap = [](auto queue, auto blocks, auto flags, auto pointer, auto size, auto... order) {
    return enqueue(mapping("clEnqueueSVMMap", at(pointer), flags, blocks, size), next.clEnqueueSVMMap, queue,
                   {order...}, blocks, flags, pointer, size);
  };
  table.clEnqueueSVMUnmap = [](auto queue, auto pointer, auto... order) {
    return enqueue({"clEnqueueSVMUnmap", at(pointer)}, next.clEnqueueSVMUnmap, queue, {order...}, pointer);
  };
  table.clEnqueueSVMMigrateMem = [](auto queue, auto count, auto pointers, auto sizes, auto flags,
                                    auto... order) {
    return enqueue({"clEnqueueSVMMigrateMem"}, next.clEnqueueSVMMigrateMem, queue, {order...}, count,
                   pointers, sizes, flags);
  };
  table.clEnqueueSVMFree = [](auto queue, auto count, auto pointers, auto callback, auto data,
                              auto... order) {
    // First, since the driver may hand the addresses out again as soon as the command has run.
    if (pointers != nullptr && callback == nullptr && !may_free({pointers, count})) return CL_INVALID_VALUE;
    return enqueue({"clEnqueueSVMFree"}, next.clEnqueueSVMFree, queue, {order...}, count, pointers,
                   wrap_with<ProgramCallback>(callback), data);
  };
}

}  // namespace

void hook_transfers(cl_icd_dispatch& table) {
  hook_buffers(table);
  hook_rectangles(table);
  hook_images(table);
  hook_shared_memory(table);
}

}  // namespace kautopsy::opencl
