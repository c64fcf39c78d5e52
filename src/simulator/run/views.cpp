#include "simulator/run/views.h"

#include <algorithm>
#include <map>

namespace kautopsy::simulator {

View::View(const Object& object, const Storage& storage)
    : address_(reinterpret_cast<uint64_t>(storage.data) + object.offset),
      has_whole_storage_(object.has_whole_storage),
      storage_begin_(-object.offset),
      storage_end_(static_cast<int64_t>(storage.size) - object.offset) {
  if (count_of(object.shape) == 0) return;
  const auto width = static_cast<int64_t>(std::max<size_t>(size_of(object.dtype), 1));
  std::multimap<int64_t, int64_t> sizes_by_stride;
  for (size_t axis = 0; axis < object.shape.size(); ++axis) {
    if (object.shape[axis] > 1 && object.strides[axis] != 0)
      sizes_by_stride.emplace(object.strides[axis] * width, object.shape[axis]);
  }
  end_ = width;
  for (const auto& [stride, size] : sizes_by_stride) {
    // Where its elements overlap or interleave, the gaps inside are taken to be filled.
    if (stride < end_) gaps_.clear();
    if (stride > end_ || !gaps_.empty()) gaps_.insert(gaps_.begin(), {stride, end_});
    end_ += stride * (size - 1);
  }
  end_ = std::min(end_, storage_end_);
}

bool View::has(int64_t offset, int64_t size) const {
  if (has_whole_storage_) return storage_has(offset, size);
  if (offset < 0 || offset > end_ - size) return false;
  return std::ranges::all_of(gaps_,
                             [&](const Gap& gap) { return (offset %= gap.stride) + size <= gap.filled; });
}

}  // namespace kautopsy::simulator
