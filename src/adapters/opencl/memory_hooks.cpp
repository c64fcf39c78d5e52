// The life of buffers, images and SVM allocations.
#include <bit>
#include <map>

#include "opencl/handle_table.h"
#include "opencl/memory.h"
#include "opencl/terms.h"
#include "probe/checks.h"
#include "probe/memory.h"
#include "probe/switches.h"

namespace kautopsy::opencl {
namespace {

using Memories = HandleTable<cl_mem, ClMemory>;

struct SharedMemories {
  std::mutex mutex;
  probe::AddressMap<std::shared_ptr<ClMemory>> by_address;
};

SharedMemories& shared_memories() { return probe::PerProcess<SharedMemories>::get(); }

ImageLayout layout_of(cl_mem image, cl_mem_object_type type) {
  const auto number = [&](cl_image_info name) { return info<size_t>(next.clGetImageInfo, image, name); };
  ImageShape shape{.format = info<cl_image_format>(next.clGetImageInfo, image, CL_IMAGE_FORMAT)};
  shape.description.image_type = type;
  shape.description.image_width = number(CL_IMAGE_WIDTH);
  shape.description.image_height = number(CL_IMAGE_HEIGHT);
  shape.description.image_depth = number(CL_IMAGE_DEPTH);
  shape.description.image_array_size = number(CL_IMAGE_ARRAY_SIZE);
  shape.description.image_row_pitch = number(CL_IMAGE_ROW_PITCH);
  return to_layout(shape, number(CL_IMAGE_ELEMENT_SIZE));
}

// Every device aligns buffers at least as its largest vector needs.
constexpr uint64_t least_buffer_alignment = 128;

uint64_t alignment_at(uint64_t address) {
  return uint64_t{1} << std::countr_zero(address | least_buffer_alignment);
}

template <bool IsShared>
void adopt_memory(cl_mem handle) {
  const auto type = info<cl_mem_object_type>(next.clGetMemObjectInfo, handle, CL_MEM_TYPE);
  auto* parent_handle = info<cl_mem>(next.clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT);
  Allocation allocation{.size = info<size_t>(next.clGetMemObjectInfo, handle, CL_MEM_SIZE),
                        .flags = info<cl_mem_flags>(next.clGetMemObjectInfo, handle, CL_MEM_FLAGS)};
  if (type == CL_MEM_OBJECT_PIPE) {
    allocation.kind = AllocationKind::pipe;
  } else if (type != CL_MEM_OBJECT_BUFFER) {
    allocation.kind = AllocationKind::image;
    const ImageLayout& image = allocation.image.emplace(layout_of(handle, type));
    allocation.size = image.extent[0] * image.extent[1] * image.extent[2] * image.element_size;
    if (parent_handle == nullptr) parent_handle = info<cl_mem>(next.clGetImageInfo, handle, CL_IMAGE_BUFFER);
  } else if (parent_handle != nullptr) {
    allocation.kind = AllocationKind::sub_buffer;
    allocation.offset = info<size_t>(next.clGetMemObjectInfo, handle, CL_MEM_OFFSET);
  }
  std::shared_ptr<ClMemory> parent = find_memory(parent_handle);
  if (parent) parent->mark_viewed();
  auto defined = probe::define(std::move(allocation), parent ? parent->allocation() : nullptr);
  auto* context = info<cl_context>(next.clGetMemObjectInfo, handle, CL_MEM_CONTEXT);
  auto memory = std::make_shared<ClMemory>(std::move(defined), std::move(parent), context, handle);
  const Allocation& made = *memory->allocation();
  const void* host = (made.flags & CL_MEM_USE_HOST_PTR) != 0
                         ? info<void*>(next.clGetMemObjectInfo, handle, CL_MEM_HOST_PTR)
                         : nullptr;
  memory->traits = {
      .starts_with_data = (made.flags & CL_MEM_COPY_HOST_PTR) != 0,
      .changes_unseen = IsShared || (made.flags & CL_MEM_USE_HOST_PTR) != 0,
      .is_read_only = ((made.flags | memory->root().allocation()->flags) & CL_MEM_READ_ONLY) != 0,
      .is_write_only = ((made.flags | memory->root().allocation()->flags) & CL_MEM_WRITE_ONLY) != 0,
      .alignment = alignment_at(reinterpret_cast<uint64_t>(host) | made.offset),
      .api = api_name};
  if (IsShared) memory->note_use(false);
  if (const auto beneath = host != nullptr ? find_shared_memory(host) : nullptr) beneath->note_use(true);
  probe::forget_grave(reinterpret_cast<uint64_t>(handle));
  if (made.image) memory->traits.image_dtype = channel_dtype(*made.image);
  probe::watch(memory);
  Memories::get().add(handle, std::move(memory));
}

cl_int CL_API_CALL retain_memory(cl_mem handle) {
  std::shared_ptr<ClMemory> kept;
  guarded([&] { kept = kept_by_view(handle); });
  if (!kept) return Memories::retain_hook<&cl_icd_dispatch::clRetainMemObject>(handle);
  kept->revive();
  guarded([&] {
    probe::forget_grave(reinterpret_cast<uint64_t>(handle));
    Memories::get().add(handle, kept);
  });
  return CL_SUCCESS;
}

cl_int CL_API_CALL release_memory(cl_mem handle) {
  std::shared_ptr<ClMemory> memory;
  guarded([&] { memory = Memories::get().release(handle); });
  if (!memory) return next.clReleaseMemObject(handle);
  memory->release_when_unused();
  if (probe::checks_memory()) guarded([&] { probe::bury(reinterpret_cast<uint64_t>(handle), *memory); });
  // If only finished launches hold it, it goes now, as it would without us.
  if (memory.use_count() > 1) guarded(probe::poll);
  return CL_SUCCESS;
}

void* CL_API_CALL allocate_shared(cl_context context, cl_svm_mem_flags flags, size_t size,
                                  cl_uint alignment) {
  void* pointer = next.clSVMAlloc(context, flags, size, alignment);
  if (pointer == nullptr) return pointer;
  guarded([&] {
    const auto address = reinterpret_cast<uint64_t>(pointer);
    auto defined = probe::define(
        Allocation{.kind = AllocationKind::shared, .size = size, .flags = flags, .address = address},
        nullptr);
    auto memory = std::make_shared<ClMemory>(std::move(defined), nullptr, context, nullptr);
    memory->traits = {.changes_unseen = true,
                      .is_read_only = (flags & CL_MEM_READ_ONLY) != 0,
                      .is_write_only = (flags & CL_MEM_WRITE_ONLY) != 0,
                      .alignment = alignment_at(address),
                      .api = api_name};
    // The host needs no call to use it.
    if ((flags & CL_MEM_SVM_FINE_GRAIN_BUFFER) != 0) memory->note_use(false);
    probe::forget_grave(address);
    probe::watch(memory);
    std::vector<std::shared_ptr<ClMemory>> displaced;  // they go after the lock
    const std::lock_guard lock(shared_memories().mutex);
    displaced = shared_memories().by_address.assign(address, address + size, std::move(memory));
  });
  return pointer;
}

void CL_API_CALL free_shared(cl_context context, void* pointer) {
  bool is_dealt_with = false;
  guarded([&] {
    is_dealt_with = is_invalid_free("clSVMFree", pointer);
    const auto memory = is_dealt_with ? nullptr : forget_shared_memory(pointer);
    if (!memory) return;
    memory->mark_freed();
    is_dealt_with = probe::checks_memory();
    if (is_dealt_with) free_after_quarantine(context, memory);
  });
  if (!is_dealt_with) next.clSVMFree(context, pointer);
}

// `IsShared` with a graphics API.
template <bool IsShared, auto... Entries>
void hook_creation(cl_icd_dispatch& table) {
  ((table.*Entries = creation_hook<Entries, adopt_memory<IsShared>>), ...);
}

}  // namespace

std::shared_ptr<ClMemory> find_memory(cl_mem handle) { return Memories::get().find(handle); }

std::shared_ptr<ClMemory> find_shared_memory(const void* inside) {
  const std::lock_guard lock(shared_memories().mutex);
  const auto* found = shared_memories().by_address.at(reinterpret_cast<uint64_t>(inside));
  return found != nullptr ? *found : nullptr;
}

std::shared_ptr<ClMemory> forget_shared_memory(const void* start) {
  const std::lock_guard lock(shared_memories().mutex);
  const auto address = reinterpret_cast<uint64_t>(start);
  auto* found = shared_memories().by_address.starting_at(address);
  if (found == nullptr) return nullptr;
  std::shared_ptr<ClMemory> forgotten = std::move(*found);
  shared_memories().by_address.erase(address);
  forgotten->life.is_released = true;
  return forgotten;
}

void hook_memory(cl_icd_dispatch& table) {
  using T = cl_icd_dispatch;
  hook_creation<false, &T::clCreateBuffer, &T::clCreateBufferWithProperties, &T::clCreateSubBuffer,
                &T::clCreateImage, &T::clCreateImageWithProperties, &T::clCreateImage2D, &T::clCreateImage3D,
                &T::clCreatePipe>(table);
  hook_creation<true, &T::clCreateFromGLBuffer, &T::clCreateFromGLTexture, &T::clCreateFromGLTexture2D,
                &T::clCreateFromGLTexture3D, &T::clCreateFromGLRenderbuffer, &T::clCreateFromEGLImageKHR>(
      table);
  table.clRetainMemObject = retain_memory;
  table.clReleaseMemObject = release_memory;
  table.clSVMAlloc = allocate_shared;
  table.clSVMFree = free_shared;
}

}  // namespace kautopsy::opencl
