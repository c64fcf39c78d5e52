// The cheapest look at a tensor that torch's own operators give: its extremes, and perhaps two sums.
#pragma once

#include <c10/core/StreamGuard.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <unordered_map>

#include "serving.h"

namespace kautopsy::pytorch::bridge {

// Room for glances on one stream's device. A stream's order makes it safe to use again at once, and it is a
// ring only for backends that read a copy's source later than that.
class GlanceRing {
 public:
  static GlanceRing& of(const c10::Stream& stream) {
    static auto* const rings = new std::unordered_map<c10::Stream, GlanceRing>;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    return rings->try_emplace(stream, stream.device()).first->second;
  }

  explicit GlanceRing(c10::Device device)
      : bytes_(at::full({capacity * glance_size}, 1, at::dtype(at::kByte).device(device))) {}

  // Returns the offset of the first.
  int64_t take(int64_t count) {
    if (used_ + count > capacity) used_ = 0;
    return std::exchange(used_, used_ + count) * glance_size;
  }

  void look(const at::Tensor& tensor, bool with_sums, int64_t offset) {
    const at::Tensor numbers = tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
    at::Tensor least = number_at(offset, numbers.scalar_type());
    at::Tensor greatest = number_at(offset + numbers.element_size(), numbers.scalar_type());
    at::aminmax_out(least, greatest, numbers);
    if (!with_sums) return;
    const at::ScalarType type = numbers.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
    const at::Tensor real = numbers.is_floating_point() ? numbers : numbers.to(type);
    at::Tensor sum = number_at(offset + int64_t{offsetof(abi::Glance, sum)}, type);
    at::Tensor norm = number_at(offset + int64_t{offsetof(abi::Glance, norm)}, type);
    at::sum_out(sum, real, at::IntArrayRef{}, false, type);
    at::linalg_vector_norm_out(norm, real, 2, std::nullopt, false, type);
  }

  at::Tensor bytes(int64_t offset, int64_t count) const {
    return bytes_.as_strided({count * glance_size}, {1}, offset);
  }

 private:
  static constexpr int64_t capacity = 8 * abi::max_glances;
  static constexpr int64_t glance_size = sizeof(abi::Glance);

  at::Tensor number_at(int64_t offset, at::ScalarType type) {
    at::Tensor& typed = typed_[type];
    if (!typed.defined()) typed = bytes_.view(type);
    return typed.as_strided({}, {}, offset / typed.element_size());
  }

  at::Tensor bytes_;
  std::map<at::ScalarType, at::Tensor> typed_;
  int64_t used_ = 0;
};

}  // namespace kautopsy::pytorch::bridge
