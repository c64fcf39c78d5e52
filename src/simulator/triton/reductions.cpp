// Reductions and scans become trees, each level of which combines neighbours in one pass over a block.
#include <bit>

#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

Values rearranged(Builder& builder, Values blocks, const Rearrangement& how) {
  for (Value& block : blocks) block.registers[0] = builder.rearrange(block.registers[0], how);
  return blocks;
}

Values combined(Lowering& lowering, Step& step, Values earlier, const Values& later) {
  earlier.insert(earlier.end(), later.begin(), later.end());
  return lowering.apply_to_lanes(step, earlier);
}

// The blocks are `length` rows of `width`, and are scanned down their columns.
Values scanned(Lowering& lowering, Step& step, const Values& blocks, int64_t length, int64_t width) {
  if (length == 1) return blocks;
  Builder& builder = lowering.builder();
  const auto rows = [&](const Values& source, int64_t first, int64_t count, int64_t stride) {
    return rearranged(builder, source, {{count, width}, {stride * width, 1}, first * width});
  };
  const int64_t half = length / 2;
  Values odd =
      scanned(lowering, step, combined(lowering, step, rows(blocks, 0, half, 2), rows(blocks, 1, half, 2)),
              half, width);
  const Values first = rows(blocks, 0, 1, 1);
  const Values even =
      half > 1 ? combined(lowering, step, rows(odd, 0, half - 1, 1), rows(blocks, 2, half - 1, 2)) : Values();
  for (size_t index = 0; index < odd.size(); ++index) {
    const Register start = first.at(index).registers[0];
    odd[index].registers[0] =
        interleaved(builder, half > 1 ? builder.concatenate(start, even.at(index).registers[0]) : start,
                    odd[index].registers[0], width);
  }
  return odd;
}

Values along_axis(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  const Shape shape = step.operand_type(0).shape;
  const int64_t axis = step.op->number("axis");
  const int64_t length = shape.at(axis);
  const int64_t inner = packed_strides(shape)[axis];
  const int64_t outer = count_of(shape) / length / inner;
  if (!std::has_single_bit(static_cast<uint64_t>(length)))
    throw Unsupported("an axis whose length is no power of two");
  Values blocks = step.operands;
  if (step.is("tt.reduce")) {
    for (int64_t pairs = length / 2; pairs > 0; pairs /= 2) {
      const auto every_second = [&](int64_t first) {
        return rearranged(builder, blocks, {{outer * pairs, inner}, {2 * inner, 1}, first * inner});
      };
      blocks = combined(lowering, step, every_second(0), every_second(1));
    }
    return blocks;
  }
  const int64_t direction = step.op->number("reverse") != 0 ? -1 : 1;
  const int64_t first = direction < 0 ? length - 1 : 0;
  blocks = rearranged(builder, blocks,
                      {{length, outer, inner}, {direction * inner, length * inner, 1}, first * inner});
  blocks = scanned(lowering, step, blocks, length, outer * inner);
  return rearranged(builder, blocks,
                    {{outer, length, inner}, {inner, direction * outer * inner, 1}, first * outer * inner});
}

// Its function takes `pack` neighbours of each block at once, and gives as many of each result.
Values mapped(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  const int64_t pack = std::max<int64_t>(step.op->number("pack"), 1);
  const int64_t count = count_of(step.type().shape) / pack;
  Values arguments;
  for (const Value& block : step.operands) {
    for (int64_t first = 0; first < pack; ++first)
      arguments.push_back(rearranged(builder, {block}, {{count}, {pack}, first})[0]);
  }
  const Values parts = lowering.apply_to_lanes(step, arguments);
  Values results;
  for (size_t first = 0; first < parts.size(); first += pack) {
    Register all = parts[first].registers[0];
    for (int64_t part = 1; part < pack; ++part)
      all = builder.concatenate(all, parts.at(first + part).registers[0]);
    results.push_back({{}, {permuted(builder, all, {pack, count}, {1, 0})}});
  }
  return results;
}

}  // namespace

bool lower_reduction(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.histogram")) {
    const Register mask = step.operands.size() > 1
                              ? step.operand(1)
                              : builder.constant(Lane::i8, 1, builder.count_in(step.operand(0)));
    return step.give(builder.emit(Op::histogram, step.type().lane(), count_of(step.type().shape),
                                  {step.operand(0), mask}));
  }
  if (!step.is("tt.reduce") && !step.is("tt.scan") && !step.is("tt.map_elementwise")) return false;
  for (const Value& block :
       step.is("tt.map_elementwise") ? mapped(lowering, step) : along_axis(lowering, step))
    step.give(block.registers[0]);
  return true;
}

}  // namespace kautopsy::simulator::triton
