#include "simulator/triton/types.h"

#include <fmt/core.h>

#include <bit>
#include <map>

#include "simulator/triton/mlir.h"

namespace kautopsy::simulator::triton {
namespace {

constexpr size_t max_rank = 24;
constexpr uint64_t max_elements = 1 << 24;

// Leaves what is inside the brackets, without any attributes.
bool unwrap(std::string_view& text, std::string_view name) {
  if (!text.starts_with(name) || !text.ends_with('>')) return false;
  text = text.substr(name.size(), text.size() - name.size() - 1);
  if (const size_t comma = text.rfind(','); comma != std::string_view::npos && !text.ends_with('>'))
    text = text.substr(0, comma);
  return true;
}

Shape take_shape(std::string_view& text) {
  Shape shape;
  uint64_t count = 1;
  while (const uint64_t size = mlir::leading_integer(text)) {
    if (size > max_elements / count || shape.size() == max_rank || text.find('x') == std::string_view::npos)
      throw Unsupported("a block that is too large");
    count *= size;
    shape.push_back(static_cast<int64_t>(size));
    text.remove_prefix(text.find('x') + 1);
  }
  return shape;
}

DType dtype_named(std::string_view name) {
  using enum DType;
  static const auto* const known =
      new std::map<std::string_view, DType>{{"i1", boolean},        {"i8", int8},
                                            {"i16", int16},         {"i32", int32},
                                            {"i64", int64},         {"ui8", uint8},
                                            {"ui16", uint16},       {"ui32", uint32},
                                            {"ui64", uint64},       {"f16", float16},
                                            {"bf16", bfloat16},     {"f32", float32},
                                            {"f64", float64},       {"f8E4M3FN", float8_e4m3fn},
                                            {"f8E5M2", float8_e5m2}};
  if (name.starts_with("!tt.ptr<")) return uint64;
  const auto found = known->find(name.starts_with("si") ? name.substr(1) : name);
  if (found == known->end()) throw Unsupported(fmt::format("the type {}", name));
  return found->second;
}

}  // namespace

Lane bits_of(DType dtype) { return static_cast<Lane>(std::countr_zero(size_of(dtype))); }

Lane Type::lane() const {
  if (form != Form::numbers) return Lane::i64;
  if (!is_floating(dtype)) return bits_of(dtype);
  return dtype == DType::float64 ? Lane::f64 : Lane::f32;
}

std::vector<Lane> Type::lanes_of_registers() const {
  if (!is_window()) return {lane()};
  std::vector<Lane> lanes(1 + (shape.size() * (form == Form::block_pointer ? 3 : 2)), Lane::i64);
  if (form == Form::descriptor) lanes.push_back(Lane::i8);
  return lanes;
}

Type parse_type(std::string_view text) {
  Type type;
  if (unwrap(text, "!tt.tensordesc<")) type.form = Form::descriptor;
  if (unwrap(text, "tensor<") || type.is_window()) type.shape = take_shape(text);
  if (unwrap(text, "!tt.ptr<")) {
    type.form = unwrap(text, "tensor<") ? Form::block_pointer : Form::pointers;
    if (type.is_window()) type.shape = take_shape(text);
  }
  type.dtype = dtype_named(text);
  return type;
}

}  // namespace kautopsy::simulator::triton
