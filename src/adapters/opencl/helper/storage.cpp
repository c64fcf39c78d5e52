#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "opencl/helper/helper.h"
#include "opencl/terms.h"

namespace kautopsy::opencl {
namespace {

constexpr cl_mem_flags kernel_access = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;

// Whether an overrun faults depends on what lies beside the buffer, which a replay cannot restore.
// Putting nothing there makes the same access fault again.
void* between_guards(const std::string& contents) {
  constexpr size_t guard = 16 * gibibyte;
  constexpr size_t alignment = 128;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t pages = (contents.size() + page - 1) / page * page;
  void* all =
      mmap(nullptr, (2 * guard) + pages, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (all == MAP_FAILED) return nullptr;
  char* usable = static_cast<char*>(all) + guard;
  if (mprotect(usable, pages, PROT_READ | PROT_WRITE) != 0) return nullptr;
  char* start = usable + ((pages - contents.size()) / alignment * alignment);
  std::ranges::copy(contents, start);
  return start;
}

// The driver reads as many bytes as its own idea of the format says, so that must agree with the capture.
cl_mem create_image(const Session& session, const Allocation& allocation, cl_mem parent,
                    const std::string* contents) {
  auto shape = allocation.image ? to_shape(*allocation.image) : std::nullopt;
  if (!shape || !allocation.image) throw InputError("the capture is damaged: an image has no shape");
  shape->description.mem_object = parent;
  if (parent == nullptr || shape->description.image_type != CL_MEM_OBJECT_IMAGE2D)
    shape->description.image_row_pitch = 0;
  cl_int status = CL_SUCCESS;
  cl_mem image = clCreateImage(session.context, allocation.flags & kernel_access, &shape->format,
                               &shape->description, nullptr, &status);
  require(status, "create a captured image");
  if (contents == nullptr) return image;
  const std::vector<size_t> origin(3);
  const std::vector<size_t> region(allocation.image->extent.begin(), allocation.image->extent.end());
  if (region[0] * region[1] * region[2] * info<size_t>(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE) !=
      contents->size()) {
    throw InputError("the capture is damaged: an image's size does not fit its shape");
  }
  require(clEnqueueWriteImage(session.queue, image, CL_TRUE, origin.data(), region.data(), 0, 0,
                              contents->data(), 0, nullptr, nullptr),
          "fill a captured image");
  return image;
}

}  // namespace

ReplayedMemory::ReplayedMemory(const Session& session, const store::CaptureFile& capture)
    : session_(session), capture_(capture) {
  const auto largest = info<cl_ulong>(clGetDeviceInfo, session.device.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  for (const Storage& storage : capture.capture().storages) {
    const Allocation& root = capture.allocation(storage.allocation);
    if (root.size > largest)
      throw InputError(
          fmt::format("a captured buffer has {} bytes, and this device allows {}", root.size, largest));
    if (root.kind == AllocationKind::pipe) throw InputError("a launch with a pipe cannot run alone");
    if (root.kind != AllocationKind::shared) continue;
    shared_[root.id] = clSVMAlloc(session.context, root.flags, root.size, 0);
    if (shared_[root.id] == nullptr)
      throw InputError("this device cannot allocate the captured shared virtual memory");
  }
  for (const Storage& storage : capture.capture().storages) {
    std::string contents = contents_of(storage);
    create_root(capture.allocation(storage.allocation), contents);
  }
}

std::string ReplayedMemory::contents_of(const Storage& storage) const {
  const uint64_t size = capture_.allocation(storage.allocation).size;
  std::string contents =
      storage.input_blob.empty() ? std::string(size, '\0') : capture_.blobs().read(storage.input_blob, size);
  if (contents.size() != size)
    throw InputError("the capture is damaged: a buffer's size does not fit its contents");
  return contents;
}

void ReplayedMemory::create_root(const Allocation& root, std::string& contents) {
  if (root.kind == AllocationKind::shared) {
    relocate_pointers(contents);
    require(clEnqueueSVMMemcpy(session_.queue, CL_TRUE, shared_.at(root.id), contents.data(), root.size, 0,
                               nullptr, nullptr),
            "fill shared virtual memory");
    return;
  }
  if (root.kind == AllocationKind::image) {
    objects_[root.id] = create_image(session_, root, nullptr, &contents);
    return;
  }
  void* guarded = session_.device.is_cpu && capture_.capture().reason == CaptureReason::fault
                      ? between_guards(contents)
                      : nullptr;
  const cl_mem_flags flags =
      (root.flags & kernel_access) | (guarded != nullptr ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR);
  cl_int status = CL_SUCCESS;
  objects_[root.id] = clCreateBuffer(session_.context, flags, root.size,
                                     guarded != nullptr ? guarded : contents.data(), &status);
  require(status, "create a captured buffer");
}

// Shared memory holds pointers into shared memory. An aligned word that points into a captured range is one.
void ReplayedMemory::relocate_pointers(std::string& contents) const {
  std::map<uint64_t, const Allocation*> by_old_end;
  for (const auto& [id, pointer] : shared_) {
    const Allocation& old = capture_.allocation(id);
    by_old_end[old.address + old.size] = &old;
  }
  for (size_t at = 0; at + sizeof(uint64_t) <= contents.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &contents[at], sizeof word);
    const auto target = by_old_end.upper_bound(word);
    if (target == by_old_end.end() || word < target->second->address) continue;
    word += reinterpret_cast<uint64_t>(shared_.at(target->second->id)) - target->second->address;
    std::memcpy(&contents[at], &word, sizeof word);
  }
}

cl_mem ReplayedMemory::object(Id allocation) {
  if (const auto known = objects_.find(allocation); known != objects_.end()) return known->second;
  const Allocation& view = capture_.allocation(allocation);
  cl_mem parent = object(view.parent);
  if (view.kind == AllocationKind::image)
    return objects_[allocation] = create_image(session_, view, parent, nullptr);
  const cl_buffer_region region{view.offset, view.size};
  cl_int status = CL_SUCCESS;
  cl_mem part =
      clCreateSubBuffer(parent, view.flags & kernel_access, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
  require(status, fmt::format("create a sub-buffer at offset {}", view.offset));
  return objects_[allocation] = part;
}

}  // namespace kautopsy::opencl
