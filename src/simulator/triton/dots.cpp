// Matrix products. They sum in float32 at least, and never round their operands to TF32.
#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

// Batches of matrices.
struct Factor {
  Register values = no_register;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
};

Factor factor_of(const Step& step, size_t operand) {
  const Shape& shape = step.operand_type(operand).shape;
  const int64_t rows = shape.at(shape.size() - 2);
  return {step.operand(operand), count_of(shape) / rows / shape.back(), rows, shape.back()};
}

// A byte has two numbers of four bits, the lower one first. Each is the top of a float16 that is 2^14 times
// less.
void unpack_nibbles(Builder& builder, Factor& factor, bool is_along_rows) {
  const int64_t count = builder.count_in(factor.values);
  const auto each = [&](uint64_t bits) { return builder.constant(Lane::i16, bits, count); };
  const Register bytes = builder.cast(Op::convert_unsigned, factor.values, Lane::i16);
  const auto nibble = [&](uint64_t shift) {
    const Register top = builder.lanewise(Op::shift_left, bytes, each(shift));
    const Register size =
        builder.lanewise(Op::shift_right_unsigned, builder.lanewise(Op::bit_and, top, each(0x7000)), each(3));
    const Register bits =
        builder.lanewise(Op::bit_or, builder.lanewise(Op::bit_and, top, each(0x8000)), size);
    return builder.lanewise(Op::real_multiply, from_bits(builder, bits, {.dtype = DType::float16}),
                            builder.real(Lane::f32, 1 << 14, count));
  };
  factor.values = interleaved(builder, nibble(12), nibble(8), is_along_rows ? 1 : factor.columns);
  (is_along_rows ? factor.columns : factor.rows) *= 2;
}

// A byte is a power of two, and 255 is a NaN.
Register scales_as_reals(Builder& builder, Register scales) {
  if (is_real(builder.lane_of(scales))) return scales;
  const int64_t count = builder.count_in(scales);
  const Register powers =
      builder.lanewise(Op::real_subtract, builder.cast(Op::convert_unsigned, scales, Lane::f32),
                       builder.real(Lane::f32, 127, count));
  return builder.select(builder.compare(Op::equal, scales, builder.constant(Lane::i8, 255, count)),
                        builder.constant(Lane::f32, 0x7fc00000, count), builder.lanewise(Op::exp2, powers));
}

// Each line along the depth has scales for groups of its elements.
void scale(Builder& builder, Factor& factor, Register scales, bool is_left) {
  if (scales == no_register) return;
  const int64_t lines = is_left ? factor.rows : factor.columns;
  const int64_t depth = is_left ? factor.columns : factor.rows;
  const int64_t groups = builder.count_in(scales) / factor.batches / lines;
  if (groups == 0) throw Unsupported("scales that several rows share");
  const Rearrangement how = is_left ? Rearrangement{{builder.count_in(scales), depth / groups}, {1, 0}}
                                    : Rearrangement{{factor.batches, groups, depth / groups, lines},
                                                    {groups * lines, 1, 0, groups}};
  factor.values = builder.lanewise(Op::real_multiply, factor.values,
                                   builder.rearrange(scales_as_reals(builder, scales), how));
}

}  // namespace

bool lower_product(Lowering& lowering, Step& step) {
  if (!step.is("tt.dot") && !step.is("tt.dot_scaled")) return false;
  Builder& builder = lowering.builder();
  Factor left = factor_of(step, 0);
  Factor right = factor_of(step, 1);
  const Lane lane = step.type().lane();
  if (step.is("tt.dot_scaled")) {
    if (!is_real(builder.lane_of(left.values)))
      unpack_nibbles(builder, left, step.op->number("lhs_k_pack", 1) != 0);
    if (!is_real(builder.lane_of(right.values)))
      unpack_nibbles(builder, right, step.op->number("rhs_k_pack", 1) == 0);
    scale(builder, left, step.operands_by_group().at(3), true);
    scale(builder, right, step.operands_by_group().at(4), false);
  } else if (is_real(lane) != is_real(builder.lane_of(left.values))) {
    throw Unsupported("a product of float8e4b15");
  }
  const int64_t count = left.batches * left.rows * right.columns;
  if (left.columns != right.rows || left.batches != right.batches ||
      count != builder.count_in(step.operand(2)) || width_of(lane) < 4)
    throw Unsupported("a product of these shapes");
  std::vector<Product>& products = builder.kernel().products;
  products.push_back({left.batches, left.rows, left.columns, right.columns});
  const Register sums = builder.emit(Op::dot, lane, count,
                                     {builder.cast(Op::convert, left.values, lane),
                                      builder.cast(Op::convert, right.values, lane), step.operand(2)},
                                     std::ssize(products) - 1);
  return step.give(rounded(builder, sums, step.type()));
}

}  // namespace kautopsy::simulator::triton
