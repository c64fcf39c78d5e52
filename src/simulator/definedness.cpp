#include "simulator/definedness.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <span>

namespace kautopsy::simulator {
namespace {

struct Axis {
  int64_t stride;
  int64_t size;
};

void visit_stretches(std::span<const Axis> axes, int64_t first, int64_t length,
                     const std::function<void(int64_t, int64_t)>& visit) {
  if (axes.empty()) {
    visit(first, length);
    return;
  }
  for (int64_t index = 0; index < axes.back().size; ++index)
    visit_stretches(axes.first(axes.size() - 1), first + (index * axes.back().stride), length, visit);
}

}  // namespace

Definedness::Definedness(uint64_t size, bool is_defined)
    : bytes_(static_cast<char*>(std::calloc(size + 1, 1)), &std::free), size_(size) {
  if (!bytes_) throw std::bad_alloc();
  if (is_defined) define(0, size);
}

void Definedness::define(uint64_t offset, uint64_t size) { std::memset(bytes_.get() + offset, 1, size); }

void Definedness::undefine(uint64_t offset, uint64_t size) {
  std::memset(bytes_.get() + offset, 0, size);
  complete_until_.store(0, std::memory_order_relaxed);
}

void Definedness::copy_from(const Definedness& source, uint64_t source_offset, uint64_t offset,
                            uint64_t size) {
  std::memmove(bytes_.get() + offset, source.bytes_.get() + source_offset, size);
  complete_until_ = 0;
}

std::optional<uint64_t> Definedness::first_undefined(uint64_t offset, uint64_t size) const {
  const auto* found = static_cast<const char*>(std::memchr(bytes_.get() + offset, 0, size));
  return found != nullptr ? std::optional<uint64_t>(found - bytes_.get()) : std::nullopt;
}

bool Definedness::is_complete() {
  const uint64_t known = complete_until_;
  complete_until_ = first_undefined(known, size_ - known).value_or(size_);
  return complete_until_ == size_;
}

std::shared_ptr<Definedness> Definedness::copy() const {
  auto twin = std::make_shared<Definedness>(size_, false);
  twin->copy_from(*this, 0, 0, size_);
  return twin;
}

void for_each_stretch(const Shape& shape, const Shape& strides,
                      const std::function<void(int64_t, int64_t)>& visit) {
  if (count_of(shape) == 0) return;
  std::vector<Axis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) axes.push_back({strides[axis], shape[axis]});
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  int64_t length = 1;
  size_t joined = 0;
  for (; joined < axes.size() && axes[joined].stride == length; ++joined) length *= axes[joined].size;
  visit_stretches(std::span(axes).subspan(joined), 0, length, visit);
}

}  // namespace kautopsy::simulator
