// The marks that arithmetic makes: for results that are undefined, and for those that are not finite.
#include <algorithm>
#include <cmath>

#include "simulator/lanes/blocks.h"
#include "simulator/run/marks.h"

namespace kautopsy::simulator {

void Marks::mark_undefined_arithmetic(const Instruction& instruction) {
  const Op op = instruction.op;
  const Register a = instruction.operands[0];
  const Register b = instruction.operands[1];
  const RegisterFacts& result = frame_->facts(instruction.result);
  const auto mark_where = [&](const auto& is_undefined) {
    for (size_t lane = 0; lane < result.count; ++lane) {
      if (!is_undefined(lane)) continue;
      Mark& mark = to_change(instruction.result)[lane];
      if (mark.undefined == 0 && mark.nonfinite == 0)
        mark = undefined_by(Doubt::arithmetic,
                            {.cause = Cause::undefined_arithmetic, .spot = frame_->spot(instruction, lane)});
    }
  };
  if (op >= Op::divide && op <= Op::remainder_unsigned) {
    mark_where([&](size_t lane) { return frame_->bits(b, lane) == 0; });
  } else if (op == Op::gather) {
    mark_where([&](size_t lane) { return frame_->bits(b, lane) >= frame_->facts(a).count; });
  } else if ((op == Op::convert || op == Op::convert_unsigned) && !is_real(result.lane) &&
             is_real(frame_->facts(a).lane)) {
    const double end = std::ldexp(op == Op::convert ? 0.5 : 1, static_cast<int>(8 * width_of(result.lane)));
    const double least = op == Op::convert ? -end : 0;
    mark_where([&](size_t lane) {
      const double number = frame_->number(a, lane);
      return std::isnan(number) || number - least <= -1 || number >= end;
    });
  }
}

// A NaN is worse than an infinity, and of equals one with a mark is the worse.
std::vector<Marks::Ingredient> Marks::worst_in_lines(Register matrix, int64_t lines, int64_t length,
                                                     int64_t step) const {
  const auto badness = [](const Ingredient& one) {
    return std::tuple(std::isnan(one.value), std::isinf(one.value), one.mark.nonfinite);
  };
  std::vector<Ingredient> worst(lines);
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t index = 0; index < length; ++index) {
      const int64_t lane = (line / step * step * length) + (line % step) + (index * step);
      const Ingredient one{frame_->number(matrix, lane), at(matrix, lane)};
      if (badness(one) > badness(worst[line])) worst[line] = one;
    }
  }
  return worst;
}

uint32_t Marks::blame(const Instruction& instruction, size_t lane, std::span<const Ingredient> ingredients) {
  const double result = frame_->number(instruction.result, lane);
  std::optional<uint32_t> inherited;
  const auto inherit_from = [&](const auto& is_parent) {
    for (const Ingredient& one : ingredients) {
      if (is_parent(one)) inherited = std::max(inherited.value_or(0), one.mark.nonfinite);
    }
  };
  if (std::isnan(result)) {
    inherit_from([](const Ingredient& one) { return std::isnan(one.value); });
    // An overflow in this kernel says more than the Inf / Inf that it leads to.
    if (!inherited) inherit_from([](const Ingredient& one) { return (one.mark.nonfinite & 1) != 0; });
  } else {
    inherit_from([](const Ingredient& one) { return !std::isfinite(one.value); });
  }
  const uint32_t counts = std::isnan(result) || result > 0 ? 1 : 0;
  if (inherited) return *inherited != 0 ? *inherited | counts : 0;
  Note origin{.cause = Cause::made_nonfinite, .spot = frame_->spot(instruction, lane), .result = result};
  if (instruction.op != Op::dot && ingredients.size() <= origin.operands.size()) {
    for (const Ingredient& one : ingredients) origin.operands.at(origin.operand_count++) = one.value;
  }
  return (remember(origin) << 1) | counts;
}

void Marks::mark_nonfinite(const Instruction& instruction) {
  const Register result = instruction.result;
  const RegisterFacts& facts = frame_->facts(result);
  const bool has_any = has_nonfinite(frame_->data(result), facts.lane, facts.count);
  if (!has_any && of(result) == nullptr) return;
  Product sizes;
  std::vector<Ingredient> rows;
  std::vector<Ingredient> columns;
  if (has_any && instruction.op == Op::dot) {
    sizes = frame_->kernel().products[instruction.detail];
    rows = worst_in_lines(instruction.operands[0], sizes.batches * sizes.rows, sizes.depth, 1);
    columns =
        worst_in_lines(instruction.operands[1], sizes.batches * sizes.columns, sizes.depth, sizes.columns);
  }
  Mark* marks = to_change(result);
  for (int64_t lane = 0; lane < facts.count; ++lane) {
    marks[lane].nonfinite = 0;
    if (!has_any || std::isfinite(frame_->number(result, lane)) || marks[lane].is_garbage()) continue;
    std::array<Ingredient, 4> ingredients;
    size_t count = 0;
    if (instruction.op == Op::dot) {
      const int64_t row = lane / sizes.columns;
      ingredients.at(count++) = rows[row];
      ingredients.at(count++) = columns[(row / sizes.rows * sizes.columns) + (lane % sizes.columns)];
    }
    for (const Register operand : std::span(instruction.operands).subspan(count)) {
      if (operand != no_register)
        ingredients.at(count++) = {frame_->number(operand, lane), at(operand, lane)};
    }
    marks[lane].nonfinite = blame(instruction, lane, std::span(ingredients).first(count));
  }
}

}  // namespace kautopsy::simulator
