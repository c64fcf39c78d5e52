#include "c_api/tensors.h"

#include <algorithm>
#include <array>
#include <set>

#include "c_api/devices.h"
#include "c_api/roomy_stack.h"
#include "probe/readouts.h"

namespace kautopsy::probe::api {
namespace {

constexpr uint64_t read_piece_size = mebibyte;
// Up to here a strided tensor is fetched in one read, since a read for each element is slow.
constexpr uint64_t max_fetched_span = 16 * mebibyte;

// Rows of adjacent elements: the innermost axes that are packed make up a row.
struct Rows {
  size_t outer_rank;
  uint64_t size;
};

Rows rows_of(const Tensor& tensor) {
  size_t axis = tensor.shape.size();
  uint64_t elements = 1;
  for (; axis > 0; --axis) {
    const uint64_t length = tensor.shape[axis - 1];
    if (!tensor.strides.empty() && length != 1 && static_cast<uint64_t>(tensor.strides[axis - 1]) != elements)
      break;
    elements *= length;
  }
  return {axis, elements * size_of(tensor.dtype)};
}

uint64_t address_of_row(const Tensor& tensor, const Rows& rows, uint64_t row) {
  uint64_t address = tensor.address;
  for (size_t axis = rows.outer_rank; axis-- > 0; row /= tensor.shape[axis])
    address += (row % tensor.shape[axis]) * tensor.strides[axis] * size_of(tensor.dtype);
  return address;
}

// Gathers the elements in row-major order, and stops at the first read that fails.
class Gatherer {
 public:
  Gatherer(uint32_t device, DType dtype) : device_(device), dtype_(dtype) {}

  Contents gather(const Tensor& tensor, Range span) {
    const uint64_t size = packed_size(tensor);
    const Rows rows = rows_of(tensor);
    if (rows.outer_rank > 0 && span.end - span.begin <= max_fetched_span) fetch(span);
    for (uint64_t done = 0; done < size && problem_.empty();) {
      const uint64_t length = std::min(rows.size - (done % rows.size), read_piece_size);
      add(address_of_row(tensor, rows, done / rows.size) + (done % rows.size), length);
      done += length;
    }
    if (!problem_.empty() && !reading_ && pending_.empty()) return {.problem = problem_};
    ReadingInPieces& whole = flushed();
    Contents contents;
    on_roomy_stack([&] { contents = whole.finish().contents; });
    contents.is_unfinished = !problem_.empty();
    if (contents.is_unfinished) contents.problem = problem_;
    return contents;
  }

 private:
  void fetch(Range span) {
    fetched_.resize(span.end - span.begin);
    fetched_at_ = span.begin;
    // The gaps may be what cannot be read.
    if (!read_device(device_, span.begin, fetched_).empty()) fetched_.clear();
  }

  void add(uint64_t address, uint64_t length) {
    const size_t start = pending_.size();
    if (fetched_.empty()) {
      pending_.resize(start + length);
      problem_ = read_device(device_, address, std::span(pending_).subspan(start));
      if (!problem_.empty()) pending_.resize(start);
    } else {
      pending_.append(fetched_, address - fetched_at_, length);
    }
    if (pending_.size() >= read_piece_size) flushed();
  }

  ReadingInPieces& flushed() {
    ReadingInPieces& reading =
        reading_ ? *reading_ : reading_.emplace(dtype_, Depth{.hash = true, .save = true});
    on_roomy_stack([&] { reading.append(pending_); });
    pending_.clear();
    return reading;
  }

  uint32_t device_;
  DType dtype_;
  std::string fetched_;
  uint64_t fetched_at_ = 0;
  std::string pending_;
  std::optional<ReadingInPieces> reading_;
  std::string problem_;
};

}  // namespace

std::optional<Range> span_of(const Tensor& tensor) {
  if (std::ranges::count(tensor.shape, 0) > 0) return Range{tensor.address, tensor.address};
  const auto element = static_cast<int64_t>(size_of(tensor.dtype));
  int64_t size = element;
  Range span{tensor.address, 0};
  bool overflows = __builtin_add_overflow(tensor.address, element, &span.end);
  for (size_t axis = tensor.shape.size(); axis-- > 0 && !overflows;) {
    int64_t reach = size;
    if (!tensor.strides.empty()) overflows = __builtin_mul_overflow(tensor.strides[axis], element, &reach);
    overflows = overflows || __builtin_mul_overflow(reach, tensor.shape[axis] - 1, &reach) ||
                __builtin_mul_overflow(size, tensor.shape[axis], &size);
    uint64_t& bound = reach < 0 ? span.begin : span.end;
    overflows = overflows || __builtin_add_overflow(bound, reach, &bound);
  }
  return overflows ? std::nullopt : std::optional(span);
}

uint64_t packed_size(const Tensor& tensor) {
  uint64_t size = size_of(tensor.dtype);
  for (const uint64_t length : tensor.shape) size *= length;
  return size;
}

bool is_packed(const Tensor& tensor) { return rows_of(tensor).outer_rank == 0; }

void name_tensors(std::vector<Tensor>& tensors) {
  constexpr std::array role_names{"inout", "input", "output", "workspace", "parameter"};
  std::array<size_t, role_names.size()> counts{};
  std::set<std::string_view> names;
  for (Tensor& tensor : tensors) {
    std::string& name = tensor.name;
    const auto role = static_cast<size_t>(tensor.role);
    const size_t number = counts.at(role)++;
    if (name.empty()) name = role_names.at(role) + std::to_string(number);
    // x * x names one tensor twice.
    while (names.contains(name)) name += "." + std::to_string(names.size());
    names.insert(name);
  }
}

Contents save_from_device(uint32_t device, const Tensor& tensor) {
  const std::optional<Range> span = span_of(tensor);
  if (!span) return {.problem = "it would lie outside the address space"};
  return Gatherer(device, tensor.dtype).gather(tensor, *span);
}

}  // namespace kautopsy::probe::api
