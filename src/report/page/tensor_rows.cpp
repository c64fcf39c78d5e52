#include "report/page/tensor_rows.h"

#include "base/error.h"
#include "model/imported.h"
#include "store/tensor_folder.h"

namespace kautopsy::report {
namespace {

constexpr size_t max_tensor_rows = 24;
constexpr uint64_t max_captured_size = gibibyte;

// Nothing if the shape is damaged.
std::optional<uint64_t> packed_size(const Tensor& tensor) {
  uint64_t size = size_of(tensor.dtype);
  for (const uint64_t length : tensor.shape) {
    if (__builtin_mul_overflow(size, length, &size)) return std::nullopt;
  }
  return size;
}

// In its storage.
uint64_t offset_of(const store::CaptureFile& capture, const Argument& argument) {
  uint64_t offset = argument.offset;
  for (const Allocation* view = &capture.allocation(argument.allocation); view->parent != 0;
       view = &capture.allocation(view->parent))
    offset += view->offset;
  return offset;
}

}  // namespace

Elements saved_elements(const store::ProcessFolder& folder, const Tensor& tensor, const Contents& contents) {
  if (!contents.is_saved || contents.is_unfinished) return {};
  return [tensors = store::TensorFolder(folder.tensors()), hash = contents.hash,
          size = packed_size(tensor).value_or(0)](const auto& visit) { tensors.read(hash, size, visit); };
}

Elements captured_elements(const store::CaptureFile& capture, const Tensor& tensor, bool is_after) {
  const std::vector<Parameter>& parameters = capture.kernel().parameters;
  const std::vector<Argument>& arguments = capture.task().arguments;
  for (size_t index = 0; index < std::min(parameters.size(), arguments.size()); ++index) {
    if (parameters[index].name != tensor.name || arguments[index].kind != ArgumentKind::memory) continue;
    const Storage& storage = capture.storage_of(arguments[index].allocation);
    const bool was_saved_after = storage.fidelity == Fidelity::maybe_overwritten;
    std::string blob = is_after ? storage.output_blob : "";
    if (blob.empty() && (is_after == was_saved_after || tensor.role == Role::input))
      blob = storage.input_blob;
    const uint64_t size = packed_size(tensor).value_or(0);
    const bool is_packed = tensor.strides.empty() || capture.allocation(storage.allocation).size == size;
    if (blob.empty() || !is_packed) return {};
    return [&capture, blob, size, offset = offset_of(capture, arguments[index])](const auto& visit) {
      const std::string bytes = capture.blobs().read(blob, max_captured_size);
      visit(std::string_view(bytes).substr(std::min<uint64_t>(offset, bytes.size()), size));
    };
  }
  return {};
}

Json TensorPainter::picture(const Tensor& tensor, const Contents& contents, const Elements& elements) {
  const uint64_t size = packed_size(tensor).value_or(0);
  if (!elements || size == 0 || !contents.statistics) return nullptr;
  const auto key = std::tuple(contents.hash, tensor.dtype, tensor.shape);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  // Even a small tensor costs opening a file, and room in the page.
  const uint64_t cost = std::max<uint64_t>(size, 32 * kibibyte);
  if (cost > budget_) return nullptr;
  budget_ -= cost;
  try {
    Json picture = tensor_picture(tensor, *contents.statistics, elements, progress_);
    if (!contents.hash.empty()) known_.emplace(key, picture);
    return picture;
  } catch (const InputError&) {
    return nullptr;
  }
}

Json tensor_row(const Tensor& tensor, std::string_view moment, const Contents& contents) {
  Json row = tensor_json({.dtype = tensor.dtype, .shape = tensor.shape, .after = contents});
  for (const char* unused : {"role", "strides", "layout", "hash", "saved", "unfinished", "before"})
    row.erase(unused);
  row["name"] = label_of(tensor.name);
  row["moment"] = moment;
  row["problem"] = label_of(contents.is_unfinished ? "only its first part arrived" : contents.problem);
  if (!has_exact_counts(contents)) row["uncounted"] = true;
  return row;
}

TensorRows tensor_rows(std::span<const Tensor> tensors,
                       const std::function<Json(const Tensor&, const Contents&)>& picture_of,
                       const std::optional<std::string>& subject) {
  TensorRows table;
  const auto add = [&](const Tensor& tensor, std::string_view moment, const Contents& contents) {
    const bool is_subject = subject == tensor.name;
    if (table.rows.size() >= max_tensor_rows && !is_subject) {
      ++table.left_out;
      return;
    }
    Json& row = table.rows.emplace_back(tensor_row(tensor, moment, contents));
    row["picture"] = picture_of(tensor, contents);
    if (is_subject) row["is_subject"] = true;
  };
  for (const Tensor& tensor : tensors) {
    if (tensor.before && tensor.role != Role::output) add(tensor, "in", *tensor.before);
    if (tensor.after) add(tensor, "out", *tensor.after);
  }
  return table;
}

}  // namespace kautopsy::report
