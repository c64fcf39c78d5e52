#include <algorithm>

#include "base/error.h"
#include "base/printable.h"
#include "embedded/c_buffers.h"
#include "embedded/c_comparison.h"
#include "embedded/c_copies.h"
#include "embedded/c_guards.h"
#include "embedded/c_images.h"
#include "embedded/c_nonfinite.h"
#include "embedded/c_pointers.h"
#include "embedded/c_reading.h"
#include "opencl/helper/reproducer/reproducer.h"
#include "opencl/terms.h"

namespace kautopsy::opencl {
namespace {

// The id makes it unique, whatever the capture says.
std::string variable_of(const Allocation& allocation) {
  std::string_view kind = allocation.kind == AllocationKind::image ? "image" : "buffer";
  if (allocation.kind == AllocationKind::shared) kind = "svm";
  return fmt::format("{}{}", kind, allocation.id);
}

std::string_view access_of(const Allocation& allocation) {
  if ((allocation.flags & CL_MEM_READ_ONLY) != 0) return "CL_MEM_READ_ONLY";
  return (allocation.flags & CL_MEM_WRITE_ONLY) != 0 ? "CL_MEM_WRITE_ONLY" : "CL_MEM_READ_WRITE";
}

// The arguments that clEnqueueReadImage and clEnqueueWriteImage share.
std::string whole_image(const Allocation& image) {
  return fmt::format("queue, {}, CL_TRUE, origin, (size_t[]){{{}}}, 0, 0", variable_of(image),
                     fmt::join(image.image.value_or(ImageLayout{}).extent, ", "));
}

}  // namespace

MemoryWriter::MemoryWriter(CProgram& out, const store::CaptureFile& capture) : out_(out), capture_(capture) {
  for (const Storage& storage : capture.capture().storages) roots_.push_back(describe(storage));
  for (const Root& root : roots_) {
    const Allocation& allocation = root.allocation;
    if (allocation.kind == AllocationKind::pipe) throw InputError("a launch with a pipe cannot run alone");
    if (allocation.kind != AllocationKind::shared) continue;
    out_.require_version(200);
    out_.add("char* {} = clSVMAlloc(context, {:#x}, {}, 0);", variable_of(allocation), allocation.flags,
             allocation.size);
    out_.add("CHECK({} ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE);", variable_of(allocation));
  }
  for (const Root& root : roots_) write_root(root);
}

MemoryWriter::Root MemoryWriter::describe(const Storage& storage) const {
  Root root{storage, capture_.allocation(storage.allocation)};
  const std::vector<Argument>& arguments = capture_.task().arguments;
  const std::vector<Parameter>& parameters = capture_.kernel().parameters;
  for (size_t index = 0; index < std::min(arguments.size(), parameters.size()); ++index) {
    if (capture_.catalog().root_of(arguments[index].allocation) != &root.allocation) continue;
    root.arguments += (root.arguments.empty() ? "" : ", ") + c_name(parameters[index].name);
    if (is_floating(parameters[index].dtype)) root.dtype = parameters[index].dtype;
  }
  if (root.arguments.empty()) root.arguments = variable_of(root.allocation);
  return root;
}

std::string MemoryWriter::write_contents(const Root& root, std::string_view moment, const std::string& blob) {
  const Allocation& allocation = root.allocation;
  std::string name = fmt::format("{}_{}", variable_of(allocation), moment);
  if (blob.empty()) {
    out_.add("bytes {} = zeros({});", name, allocation.size);
    return name;
  }
  if (out_.size_of_blob(blob) != allocation.size)
    throw InputError("the capture is damaged: a buffer's size does not fit its contents");
  out_.add("bytes {} = {};", name, out_.contents(name + ".bin", blob));
  if (allocation.kind != AllocationKind::shared) return name;
  out_.use(embedded::c_copies);
  out_.use(embedded::c_pointers);
  out_.add("bytes {0}_unmoved = copy({0}.data, {0}.size);", name);
  for (const Root& target : roots_) {
    if (target.allocation.kind != AllocationKind::shared) continue;
    out_.add("move_pointers({0}, {0}_unmoved, {1:#x}, {2}, {3});", name, target.allocation.address,
             target.allocation.size, variable_of(target.allocation));
  }
  return name;
}

void MemoryWriter::write_root(const Root& root) {
  const Allocation& allocation = root.allocation;
  out_.add("");
  out_.add("// {}", root.arguments);
  if (root.storage.fidelity == Fidelity::maybe_overwritten)
    out_.add("puts(\"note: {} was saved after the launch had started\");", root.arguments);
  if (root.storage.fidelity == Fidelity::missing) {
    out_.add("puts({});", c_string(fmt::format("note: {} was not saved, and starts as zeros: {}",
                                               root.arguments, printable(root.storage.problem))));
  }
  const std::string name = variable_of(allocation);
  const std::string input = write_contents(root, "input", root.storage.input_blob);
  if (allocation.kind == AllocationKind::shared) {
    out_.add("CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, {0}, {1}.data, {1}.size, 0, NULL, NULL));", name,
             input);
  } else if (allocation.kind == AllocationKind::image) {
    write_image(allocation, "");
    out_.add("CHECK(clEnqueueWriteImage({}, {}.data, 0, NULL, NULL));", whole_image(allocation), input);
  } else {
    const CaptureReason reason = capture_.capture().reason;
    const bool is_guarded = reason == CaptureReason::fault || reason == CaptureReason::violation;
    out_.use(embedded::c_buffers);
    if (is_guarded) out_.use(embedded::c_guards);
    out_.add("cl_mem {} = make_{}buffer({}, {});", name, is_guarded ? "guarded_" : "", access_of(allocation),
             input);
  }
}

void MemoryWriter::write_image(const Allocation& image, const std::string& parent) {
  const auto shape = image.image ? to_shape(*image.image) : std::nullopt;
  if (!shape) throw InputError("the capture is damaged: an image has no shape");
  const cl_image_desc& sizes = shape->description;
  const bool has_pitch = !parent.empty() && sizes.image_type == CL_MEM_OBJECT_IMAGE2D;
  out_.use(embedded::c_images);
  out_.add("cl_mem {} = make_image({}, (cl_image_format){{{:#x}, {:#x}}}, (cl_image_desc){{",
           variable_of(image), access_of(image), shape->format.image_channel_order,
           shape->format.image_channel_data_type);
  out_.add("    .image_type = {:#x}, .image_width = {}, .image_height = {}, .image_depth = {},",
           sizes.image_type, sizes.image_width, sizes.image_height, sizes.image_depth);
  out_.add("    .image_array_size = {}, .image_row_pitch = {}, .buffer = {}}});", sizes.image_array_size,
           has_pitch ? sizes.image_row_pitch : 0, parent.empty() ? "NULL" : parent);
}

std::string MemoryWriter::variable(Id allocation) {
  const Allocation& view = capture_.allocation(allocation);
  if (view.parent == 0 || std::ranges::count(views_, allocation) != 0) return variable_of(view);
  views_.push_back(allocation);
  const std::string parent = variable(view.parent);
  if (view.kind == AllocationKind::image) {
    write_image(view, parent);
    return variable_of(view);
  }
  out_.add(
      "cl_mem {} = clCreateSubBuffer({}, {}, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){{{}, {}}}, "
      "&status);",
      variable_of(view), parent, access_of(view), view.offset, view.size);
  out_.add("CHECK(status);");
  return variable_of(view);
}

void MemoryWriter::write_read_back(const Root& root) {
  const Allocation& allocation = root.allocation;
  const std::string name = variable_of(allocation);
  if (allocation.kind != AllocationKind::shared && allocation.kind != AllocationKind::image) {
    out_.use(embedded::c_reading);
    out_.add("bytes {0}_found = read_buffer({0}, {1});", name, allocation.size);
    return;
  }
  out_.add("bytes {}_found = zeros({});", name, allocation.size);
  if (allocation.kind == AllocationKind::image) {
    out_.add("CHECK(clEnqueueReadImage({}, {}_found.data, 0, NULL, NULL));", whole_image(allocation), name);
  } else {
    out_.add("CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, {0}_found.data, {0}, {1}, 0, NULL, NULL));", name,
             allocation.size);
  }
}

void MemoryWriter::write_checks() {
  const CaptureReason reason = capture_.capture().reason;
  for (const Root& root : roots_) {
    const bool counts = reason == CaptureReason::nonfinite && root.dtype != DType::unknown;
    if (!counts && root.storage.output_blob.empty()) continue;
    write_read_back(root);
    const std::string name = variable_of(root.allocation);
    if (counts) {
      out_.use(embedded::c_nonfinite);
      out_.add("failed |= gained_nonfinite(\"{0}\", {1}_input, {1}_found, {2});", root.arguments, name,
               size_of(root.dtype));
      continue;
    }
    const std::string output = write_contents(root, "output", root.storage.output_blob);
    out_.use(embedded::c_comparison);
    // After an error, the recorded output is not the right one.
    out_.add("{}differs(\"{}\", {}_found, {});", reason == CaptureReason::requested ? "failed |= " : "",
             root.arguments, name, output);
  }
}

}  // namespace kautopsy::opencl
