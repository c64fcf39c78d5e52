#include "importers/formats/stored_tensor.h"

#include <fmt/core.h>

#include <cstring>

#include "base/error.h"
#include "importers/formats/bounds.h"
#include "importers/formats/dump_files.h"
#include "importers/formats/words.h"
#include "numeric/scan.h"

namespace kautopsy::importers {
namespace {

using PieceVisitor = std::function<void(std::string_view)>;

uint64_t stored_count(const StoredTensor& tensor) { return tensor.bytes.size() * 8 / tensor.type.bits; }

InputError too_few_elements(const StoredTensor& tensor) {
  return InputError{fmt::format("it is truncated or inconsistent: its {} bytes are too few for the shape {}",
                                tensor.bytes.size(), shape_text(tensor.shape))};
}

// Copies elements from anywhere in a tensor into pieces.
class Gatherer {
 public:
  Gatherer(const StoredTensor& tensor, uint64_t count, const PieceVisitor& visit)
      : tensor_(tensor),
        visit_(visit),
        stored_(stored_count(tensor)),
        size_(size_of(tensor.type.dtype)),
        piece_(std::min<uint64_t>(count * size_, tensor_piece_size), '\0') {}

  // An index may have wrapped around, so each is checked.
  void add(uint64_t index) {
    if (index >= stored_) throw too_few_elements(tensor_);
    if (tensor_.type.decode != nullptr) {
      tensor_.type.decode(tensor_.bytes.begin(), index, &piece_[filled_]);
    } else {
      std::memcpy(&piece_[filled_], &tensor_.bytes[index * size_], size_);
    }
    filled_ += size_;
    if (filled_ == piece_.size()) flush();
  }

  void flush() {
    if (filled_ != 0) visit_({piece_.data(), filled_});
    filled_ = 0;
  }

 private:
  const StoredTensor& tensor_;
  const PieceVisitor& visit_;
  uint64_t stored_;
  size_t size_;
  std::string piece_;
  size_t filled_ = 0;
};

void gather_row(const StoredTensor& tensor, std::vector<uint64_t>& position, Gatherer& gatherer) {
  const uint64_t length = tensor.shape.back();
  if (tensor.index_of) {
    for (position.back() = 0; position.back() < length; ++position.back())
      gatherer.add(tensor.index_of(position));
    return;
  }
  uint64_t start = 0;
  for (size_t axis = 0; axis + 1 < position.size(); ++axis) {
    const Stride& step = tensor.strides[axis];
    start += (position[axis] / step.block * step.block_stride) + (position[axis] % step.block * step.stride);
  }
  const Stride& step = tensor.strides.back();
  for (uint64_t left = length; left > 0; start += step.block_stride) {
    const uint64_t run = std::min(left, step.block);
    for (uint64_t index = 0; index < run; ++index) gatherer.add(start + (index * step.stride));
    left -= run;
  }
}

void for_each_piece(const StoredTensor& tensor, uint64_t count, const PieceVisitor& visit) {
  const bool is_packed = tensor.strides.empty() && !tensor.index_of;
  if (is_packed && tensor.type.decode == nullptr) {
    for_each_mapped_piece(tensor.bytes.substr(0, count * size_of(tensor.type.dtype)), visit);
    return;
  }
  Gatherer gatherer(tensor, count, visit);
  std::vector<uint64_t> position(tensor.shape.size());
  for (uint64_t done = 0; done < count; done += is_packed ? 1 : tensor.shape.back()) {
    if (is_packed) {
      gatherer.add(done);
      continue;
    }
    gather_row(tensor, position, gatherer);
    for (size_t axis = position.size() - 1; axis-- > 0;) {
      if (++position[axis] < tensor.shape[axis]) break;
      position[axis] = 0;
    }
  }
  gatherer.flush();
}

void note_first_indices(const numeric::View& piece, uint64_t start, FirstIndices& first) {
  const Statistics counts = numeric::count_nonfinite(piece);
  const std::array held{counts.nan, counts.posinf, counts.neginf};
  for (size_t value = 0; value < first.size(); ++value) {
    if (first.at(value) || held.at(value) == 0) continue;
    numeric::Marks marks;
    numeric::find_marks(piece, start, marks);
    first.at(value) = marks.first(static_cast<Special>(value));
  }
}

}  // namespace

std::vector<Stride> packed_strides(std::span<const uint64_t> shape) {
  std::vector<Stride> strides(shape.size(), {.stride = 1});
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1].stride = strides[axis].stride * shape[axis];
  return strides;
}

SavedTensor scan_tensor(const StoredTensor& tensor, ProgressLine& progress) {
  const uint64_t count = element_count(tensor.shape);
  if (count > stored_count(tensor) && tensor.strides.empty()) throw too_few_elements(tensor);
  if (count > std::max(stored_count(tensor), max_repeated_elements)) {
    throw InputError(fmt::format("its strides repeat {} elements into {}, and the limit for that is {}",
                                 stored_count(tensor), count, max_repeated_elements));
  }
  SavedTensor saved;
  numeric::Accumulator accumulator;
  store::Hasher hasher;
  const DType part = part_of(tensor.type.dtype);
  uint64_t start = 0;
  for_each_piece(tensor, count, [&](std::string_view piece) {
    const std::array<uint64_t, 1> length{piece.size() / size_of(part)};
    const numeric::View view{piece.begin(), part, length};
    accumulator.add(view);
    hasher.append(piece);
    if (is_floating(part)) note_first_indices(view, start, saved.first);
    start += length[0];
    progress.advance(0);
  });
  saved.contents = {.statistics = accumulator.result(), .hash = hasher.hash()};
  return saved;
}

SavedTensor save_tensor(const StoredTensor& tensor, const store::TensorFolder& folder,
                        ProgressLine& progress) {
  SavedTensor saved = scan_tensor(tensor, progress);
  saved.contents.is_saved = true;
  // Most inputs are an earlier output, so hashing first saves half of the compression.
  if (folder.has(saved.contents.hash)) return saved;
  store::TensorFolder::Writer writer(folder, [](uint64_t /*size*/) {});
  for_each_piece(tensor, element_count(tensor.shape), [&](std::string_view piece) {
    writer.append(piece);
    progress.advance(0);
  });
  writer.publish(saved.contents.hash);
  return saved;
}

}  // namespace kautopsy::importers
