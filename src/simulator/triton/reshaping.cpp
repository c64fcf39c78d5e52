// The operations that only move lanes.
#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

// Of the lanes that the indices choose along the axis. One that leaves the axis leaves the whole block.
Register lane_numbers(Builder& builder, const Step& step) {
  const Shape& source = step.operand_type(0).shape;
  const Shape& shape = step.type().shape;
  const int64_t axis = step.op->number("axis");
  const int64_t count = count_of(shape);
  Shape strides = packed_strides(source);
  const auto each = [&](int64_t number) { return builder.constant(Lane::i64, number, count); };
  const Register indices = builder.cast(Op::convert, step.operand(1), Lane::i64);
  const Register along = builder.lanewise(Op::multiply, indices, each(std::exchange(strides.at(axis), 0)));
  const Register across = builder.rearrange(builder.range(Lane::i64, 0, count_of(source)), {shape, strides});
  return builder.select(builder.compare(Op::less_unsigned, indices, each(source[axis])),
                        builder.lanewise(Op::add, along, across), each(-1));
}

}  // namespace

Register broadcast(Builder& builder, Register value, const Shape& from, const Shape& to) {
  Shape strides = packed_strides(from);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (from.at(axis) != to[axis]) strides[axis] = 0;
  }
  return builder.rearrange(value, {to, strides});
}

Register permuted(Builder& builder, Register value, const Shape& shape, const Shape& order) {
  const Shape strides = packed_strides(shape);
  Rearrangement how;
  for (const int64_t axis : order) {
    how.shape.push_back(shape.at(axis));
    how.strides.push_back(strides[axis]);
  }
  return builder.rearrange(value, how);
}

Register interleaved(Builder& builder, Register first, Register second, int64_t length) {
  return permuted(builder, builder.concatenate(first, second), {2, builder.count_in(first) / length, length},
                  {1, 0, 2});
}

bool lower_reshaping(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.expand_dims") || step.is("tt.reshape") || step.is("tt.unsplat"))
    return step.give(step.operand(0));
  if (step.is("tt.make_range"))
    return step.give(builder.range(Lane::i32, step.op->number("start"), count_of(step.type().shape)));
  if (step.is("tt.splat")) return step.give(builder.splat(step.operand(0), count_of(step.type().shape)));
  if (step.is("tt.broadcast"))
    return step.give(broadcast(builder, step.operand(0), step.operand_type(0).shape, step.type().shape));
  if (step.is("tt.trans"))
    return step.give(
        permuted(builder, step.operand(0), step.operand_type(0).shape, step.op->numbers("order")));
  if (step.is("tt.cat")) return step.give(builder.concatenate(step.operand(0), step.operand(1)));
  if (step.is("tt.join")) return step.give(interleaved(builder, step.operand(0), step.operand(1), 1));
  if (step.is("tt.gather"))
    return step.give(builder.emit(Op::gather, step.type().lane(), count_of(step.type().shape),
                                  {step.operand(0), lane_numbers(builder, step)}));
  if (!step.is("tt.split")) return false;
  for (const int64_t first : {0, 1})
    step.give(builder.rearrange(step.operand(0), {{count_of(step.type().shape)}, {2}, first}));
  return true;
}

}  // namespace kautopsy::simulator::triton
