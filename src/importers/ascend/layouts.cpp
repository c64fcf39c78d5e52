// A dump does not say in which order the logical axes are, so the usual orders are tried against the stored
// shape. Sums here may wrap around for a shape that lies, since every index is checked when it is read.
#include <fmt/core.h>

#include <numeric>

#include "base/error.h"
#include "importers/ascend/file.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

using Shape = std::vector<uint64_t>;

constexpr uint64_t cube_size = 16;

uint64_t blocks_for(uint64_t length, uint64_t block) { return (length + block - 1) / block; }

template <class T>
struct ByAxis {
  T n;
  T c;
  T d;
  T h;
  T w;

  T& operator[](char axis) {
    constexpr std::string_view letters = "NCDHW";
    return this->*std::array{&ByAxis::n, &ByAxis::c, &ByAxis::d, &ByAxis::h, &ByAxis::w}.at(
                      letters.find(axis));
  }
};

using Lengths = ByAxis<uint64_t>;
using AxisStrides = std::optional<ByAxis<Stride>>;

template <class Values>
Lengths by_axis(std::string_view order, const Values& values, uint64_t absent) {
  Lengths lengths{absent, absent, absent, absent, absent};
  for (size_t axis = 0; axis < order.size(); ++axis) lengths[order[axis]] = values[axis];
  return lengths;
}

// Those of the logical shape's rank, the likeliest first.
std::vector<std::string_view> axis_orders(const AscendTensor& tensor) {
  std::vector<std::string_view> orders{"C",    "NC",   "CN",   "CHW",   "NCH",   "HWC",   "NCHW",
                                       "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "DHWNC"};
  std::erase_if(orders, [&](std::string_view order) { return order.size() != tensor.original_shape.size(); });
  std::ranges::stable_partition(orders,
                                [&](std::string_view order) { return order == tensor.original_format; });
  return orders;
}

// [N, D, C1, H, W, C0]
AxisStrides channel_blocks(const Shape& stored, const Lengths& logical) {
  if (stored.size() != 6 || stored != Shape{logical.n, logical.d, blocks_for(logical.c, stored[5]), logical.h,
                                            logical.w, stored[5]})
    return std::nullopt;
  const std::vector<Stride> step = packed_strides(stored);
  return {{.n = step[0], .c = {1, stored[5], step[2].stride}, .d = step[1], .h = step[3], .w = step[4]}};
}

// [D * C1 * H * W, N1, N0, C0]
AxisStrides fractal_z(const Shape& stored, const Lengths& logical) {
  if (stored.size() != 4) return std::nullopt;
  const uint64_t c0 = stored[3];
  const uint64_t c1 = blocks_for(logical.c, c0);
  if (stored[0] != logical.d * c1 * logical.h * logical.w || stored[1] != blocks_for(logical.n, stored[2]))
    return std::nullopt;
  const std::vector<Stride> step =
      packed_strides(Shape{logical.d, c1, logical.h, logical.w, stored[1] * stored[2], c0});
  return {{.n = step[4], .c = {1, c0, step[1].stride}, .d = step[0], .h = step[2], .w = step[3]}};
}

// [C1, H, W, N, Co, C0], with the values on the diagonal of the last two.
AxisStrides diagonal_blocks(const Shape& stored, const Lengths& logical) {
  if (stored.size() != 6 || logical.d != 1 ||
      stored !=
          Shape{blocks_for(logical.c, stored[5]), logical.h, logical.w, logical.n, stored[5], stored[5]})
    return std::nullopt;
  const std::vector<Stride> step = packed_strides(stored);
  return {{.n = step[3], .c = {stored[5] + 1, stored[5], step[0].stride}, .h = step[1], .w = step[2]}};
}

AxisStrides permuted(const AscendTensor& tensor, Lengths logical) {
  const std::vector<std::string_view> orders = axis_orders(tensor);
  if (std::ranges::count(orders, tensor.format) == 0 || tensor.shape.size() != tensor.format.size())
    return std::nullopt;
  ByAxis<Stride> strides;
  const std::vector<Stride> step = packed_strides(tensor.shape);
  for (size_t axis = 0; axis < step.size(); ++axis) {
    if (logical[tensor.format[axis]] != tensor.shape[axis]) return std::nullopt;
    strides[tensor.format[axis]] = step[axis];
  }
  return strides;
}

AxisStrides strides_for(const AscendTensor& tensor, const Lengths& logical) {
  Shape stored = tensor.shape;
  if (is_among(tensor.format, {"NC1HWC0", "NC1HWC0_C04"}) && !stored.empty()) {
    stored.insert(stored.begin() + 1, 1);
    return channel_blocks(stored, logical);
  }
  if (tensor.format == "NDC1HWC0") return channel_blocks(stored, logical);
  if (is_among(tensor.format, {"FRACTAL_Z", "FRACTAL_Z_3D"}))
    return tensor.groups > 1 ? std::nullopt : fractal_z(stored, logical);
  return tensor.format == "C1HWNCoC0" ? diagonal_blocks(stored, logical) : permuted(tensor, logical);
}

// Several groups share a block, each on its own part of the diagonal.
bool arrange_groups(const AscendTensor& tensor, std::string_view order, StoredTensor& result) {
  const Lengths logical = by_axis(order, tensor.original_shape, 1);
  const uint64_t groups = tensor.groups;
  if (tensor.format != "FRACTAL_Z" || groups <= 1 || tensor.shape.size() != 4 || logical.n % groups != 0 ||
      logical.d != 1)
    return false;
  const uint64_t c0 = tensor.shape[3];
  if (c0 > UINT16_MAX) return false;
  const uint64_t per_group = logical.n / groups;
  const uint64_t merged =
      std::min(groups, std::lcm(c0 / std::gcd(logical.c, c0), cube_size / std::gcd(per_group, cube_size)));
  const uint64_t c1 = blocks_for(merged * logical.c, c0);
  const uint64_t padded_n = blocks_for(merged * per_group, cube_size) * cube_size;
  if (tensor.shape[0] != blocks_for(groups, merged) * c1 * logical.h * logical.w ||
      tensor.shape[1] * tensor.shape[2] != padded_n)
    return false;
  result.index_of = [=](std::span<const uint64_t> position) {
    const Lengths at = by_axis(order, position, 0);
    const uint64_t group = at.n / per_group;
    const uint64_t in = ((group % merged) * logical.c) + at.c;
    const uint64_t out = ((group % merged) * per_group) + (at.n % per_group);
    const uint64_t plane = (((((group / merged * c1) + (in / c0)) * logical.h) + at.h) * logical.w) + at.w;
    return (((plane * padded_n) + out) * c0) + (in % c0);
  };
  return true;
}

// [batch..., K1, M1, M0, K0]
bool arrange_matrices(const AscendTensor& tensor, StoredTensor& result) {
  const Shape& logical = tensor.original_shape;
  if (tensor.shape.size() < 4) return false;
  const std::span<const uint64_t> blocks = std::span(tensor.shape).last(4);
  const std::span<const uint64_t> batch =
      std::span(logical).first(logical.size() - std::min<size_t>(logical.size(), 2));
  const uint64_t rows = blocks[1] * blocks[2];
  if (element_count(batch) != element_count(std::span(tensor.shape).first(tensor.shape.size() - 4)) ||
      logical.back() > blocks[0] * blocks[3] || (logical.size() > 1 && logical[batch.size()] > rows))
    return false;
  result.strides = packed_strides(batch);
  for (Stride& step : result.strides) step.stride *= element_count(blocks);
  if (logical.size() > 1) result.strides.push_back({blocks[3]});
  result.strides.push_back({1, blocks[3], rows * blocks[3]});
  return true;
}

bool arrange_logically(const AscendTensor& tensor, StoredTensor& result) {
  if (tensor.format == "FRACTAL_NZ") return arrange_matrices(tensor, result);
  for (const std::string_view order : axis_orders(tensor)) {
    if (arrange_groups(tensor, order, result)) return true;
    AxisStrides strides = strides_for(tensor, by_axis(order, tensor.original_shape, 1));
    if (!strides) continue;
    for (const char axis : order) result.strides.push_back((*strides)[axis]);
    return true;
  }
  return false;
}

}  // namespace

bool is_plain_format(std::string_view format) {
  return is_among(format, {"", "ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "DHWNC", "NC",
                           "CN", "NCL", "MD", "FILTER_HWCK", "RESERVED", "ALL", "NULL", "DefaultFormat"}) ||
         format.starts_with("HASHTABLE");
}

Arrangement arrange(const AscendTensor& tensor, const ElementType& type) {
  Arrangement result{.tensor = {tensor.bytes, type, tensor.shape}};
  if (tensor.type == "UNDEFINED") {
    result.tensor.shape = {tensor.bytes.size()};
    return result;
  }
  const uint64_t stored = element_count(tensor.shape);
  if (stored > tensor.bytes.size() * 8 / type.bits) {
    throw InputError(fmt::format("it is inconsistent: {} bytes are too few for {} of the shape {}",
                                 tensor.bytes.size(), tensor.type, shape_text(tensor.shape)));
  }
  const Shape& logical = tensor.original_shape;
  // An axis that was dynamic is -1.
  const bool has_logical = !logical.empty() && std::ranges::max(logical) <= INT64_MAX;
  const bool is_plain = is_plain_format(tensor.format);
  if (is_plain && (!has_logical || logical == tensor.shape)) return result;
  const uint64_t count = has_logical ? element_count(logical) : 0;
  if (has_logical && count <= stored &&
      (count == 0 ? stored == 0
                  : arrange_logically(tensor, result.tensor) || (is_plain && count == stored))) {
    result.tensor.shape = logical;
    return result;
  }
  if (is_plain || stored == 0) return result;
  result.may_have_padding = count != stored;
  result.caveat = fmt::format(
      "{} is left as stored{}: {}", tensor.format, result.may_have_padding ? ", with its padding" : "",
      has_logical
          ? fmt::format("no known layout takes {} to {}", shape_text(logical), shape_text(tensor.shape))
          : "the dump has no logical shape");
  return result;
}

}  // namespace kautopsy::importers
