// Constants, conversions, and the arithmetic of MLIR's own dialects.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "simulator/lanes/reals.h"
#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

struct Formula {
  std::string_view name;
  Op op;
  std::string_view symbol;  // in findings
  int64_t detail = 0;
};

constexpr auto formulas = std::to_array<Formula>({
    {"arith.addi", Op::add, "+"},
    {"arith.subi", Op::subtract, "-"},
    {"arith.muli", Op::multiply, "*"},
    {"tt.mulhiui", Op::high_product, "umulhi"},
    {"arith.divsi", Op::divide, "/"},
    {"arith.divui", Op::divide_unsigned, "/"},
    {"arith.remsi", Op::remainder, "%"},
    {"arith.remui", Op::remainder_unsigned, "%"},
    {"arith.andi", Op::bit_and, "&"},
    {"arith.ori", Op::bit_or, "|"},
    {"arith.xori", Op::bit_xor, "^"},
    {"arith.shli", Op::shift_left, "<<"},
    {"arith.shrsi", Op::shift_right, ">>"},
    {"arith.shrui", Op::shift_right_unsigned, ">>"},
    {"arith.minsi", Op::least, "minimum"},
    {"arith.maxsi", Op::greatest, "maximum"},
    {"arith.minui", Op::least_unsigned, "minimum"},
    {"arith.maxui", Op::greatest_unsigned, "maximum"},
    {"math.absi", Op::magnitude, "abs"},
    {"arith.addf", Op::real_add, "+"},
    {"arith.subf", Op::real_subtract, "-"},
    {"arith.mulf", Op::real_multiply, "*"},
    {"arith.divf", Op::real_divide, "/"},
    {"tt.precise_divf", Op::real_divide, "/"},
    {"tt.approx_divf", Op::real_divide, "/"},
    {"arith.negf", Op::real_negate, "negation"},
    {"math.absf", Op::real_magnitude, "abs"},
    {"arith.minnumf", Op::real_least, "minimum"},
    {"arith.maxnumf", Op::real_greatest, "maximum"},
    {"arith.minimumf", Op::real_least, "minimum", 1},
    {"arith.maximumf", Op::real_greatest, "maximum", 1},
    {"math.fma", Op::multiply_add, "multiply-add"},
    {"math.sqrt", Op::square_root, "sqrt"},
    {"tt.precise_sqrt", Op::square_root, "sqrt"},
    {"math.exp", Op::exp, "exp"},
    {"math.exp2", Op::exp2, "exp2"},
});

Register lower_constant(Lowering& lowering, const Step& step) {
  Builder& builder = lowering.builder();
  const Type& type = step.type();
  const int64_t count = count_of(type.shape) * lowering.lanes_per_scalar();
  std::string_view text = step.op->attribute("value");
  if (text.starts_with("dense<")) text.remove_prefix(text.find('<') + 1);
  if (text.starts_with('[') || text.starts_with('"')) throw Unsupported("a constant whose elements differ");
  if (type.is_truth()) return builder.constant(Lane::i8, text.starts_with("true") ? 1 : 0, count);
  const uint64_t bits = mlir::leading_integer(text);
  if (!is_real(type.lane())) return builder.constant(type.lane(), bits, count);
  if (text.starts_with("0x")) return builder.real(type.lane(), decoded(type.dtype, bits), count);
  double number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return builder.real(type.lane(), decoded(type.dtype, encoded(type.dtype, number)), count);
}

// The predicates are numbered as MLIR's `arith` dialect has them.
Register compare_integers(Builder& builder, int64_t predicate, Register a, Register b) {
  constexpr std::array ops{Op::equal,         Op::equal,           Op::less,          Op::at_most,
                           Op::less,          Op::at_most,         Op::less_unsigned, Op::at_most_unsigned,
                           Op::less_unsigned, Op::at_most_unsigned};
  const bool is_turned = predicate == 4 || predicate == 5 || predicate >= 8;
  const Register truth = builder.compare(ops.at(predicate), is_turned ? b : a, is_turned ? a : b);
  return predicate == 1 ? builder.negation(truth) : truth;
}

Register compare_reals(Builder& builder, int64_t predicate, Register a, Register b) {
  switch (predicate) {
    case 1: return builder.compare(Op::equal, a, b);
    case 2: return builder.compare(Op::less, b, a);
    case 3: return builder.compare(Op::at_most, b, a);
    case 4: return builder.compare(Op::less, a, b);
    case 5: return builder.compare(Op::at_most, a, b);
    case 13: return builder.negation(builder.compare(Op::equal, a, b));
    default: throw Unsupported(fmt::format("the comparison of reals with the number {}", predicate));
  }
}

// As one bit with a sign, a truth value is 0 or -1.
Register signed_operand(Builder& builder, const Step& step) {
  const Register value = step.operand(0);
  if (!step.operand_type(0).is_truth()) return value;
  return builder.lanewise(Op::subtract, builder.constant(Lane::i8, 0, builder.count_in(value)), value);
}

Register narrowed_towards_zero(Builder& builder, Register value, const Type& type) {
  if (!type.is_narrow()) throw Unsupported("rounding a float64 towards zero");
  return builder.emit(Op::narrow_to_zero, Lane::f32, builder.count_in(value), {value},
                      static_cast<int64_t>(type.dtype));
}

bool lower_conversion(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, step.op->name) > 0;
  };
  if (is_among({"tt.bitcast", "arith.bitcast"})) {
    if (step.type().form == Form::pointers || step.type().dtype == step.operand_type(0).dtype)
      return step.give(step.operand(0));
    return step.give(
        from_bits(builder, to_bits(builder, step.operand(0), step.operand_type(0)), step.type()));
  }
  if (is_among({"tt.ptr_to_int"})) return step.give(to_bits(builder, step.operand(0), step.operand_type(0)));
  if (is_among({"tt.int_to_ptr"})) return step.give(from_bits(builder, step.operand(0), step.type()));
  const bool is_unsigned = is_among({"arith.extui", "arith.trunci", "arith.uitofp", "arith.fptoui"});
  if (!is_unsigned &&
      !is_among({"arith.extsi", "arith.sitofp", "arith.fptosi", "arith.extf", "arith.truncf", "tt.fp_to_fp"}))
    return false;
  const Type& type = step.type();
  lowering.name_site(step, is_floating(type.dtype) ? std::string(name_of(type.dtype)) : "conversion");
  const Register value = is_unsigned ? builder.cast(Op::convert_unsigned, step.operand(0), type.lane())
                                     : builder.cast(Op::convert, signed_operand(builder, step), type.lane());
  const bool is_towards_zero = step.is("tt.fp_to_fp") && step.op->number("rounding", 1) == 0;
  return step.give(is_towards_zero ? narrowed_towards_zero(builder, value, type)
                                   : rounded(builder, value, type));
}

void lower_select(Builder& builder, Step& step) {
  Value& result = step.results.emplace_back(Value{step.type()});
  for (size_t part = 0; part < step.operands.at(1).registers.size(); ++part)
    result.registers.push_back(builder.select(step.operand(0), step.operands[1].registers[part],
                                              step.operands.at(2).registers.at(part)));
}

}  // namespace

Register rounded(Builder& builder, Register value, const Type& type) {
  const int64_t count = builder.count_in(value);
  if (type.is_truth()) return builder.lanewise(Op::bit_and, value, builder.constant(Lane::i8, 1, count));
  return type.is_narrow()
             ? builder.emit(Op::narrow, Lane::f32, count, {value}, static_cast<int64_t>(type.dtype))
             : value;
}

Register to_bits(Builder& builder, Register value, const Type& type) {
  const int64_t count = builder.count_in(value);
  if (type.form == Form::pointers) return builder.emit(Op::address_of, Lane::i64, count, {value});
  if (!type.is_narrow()) return builder.cast(Op::copy, value, bits_of(type.dtype));
  return builder.emit(Op::encode, bits_of(type.dtype), count, {value}, static_cast<int64_t>(type.dtype));
}

Register from_bits(Builder& builder, Register bits, const Type& type) {
  const int64_t count = builder.count_in(bits);
  if (builder.lane_of(bits) != (type.form == Form::pointers ? Lane::i64 : bits_of(type.dtype)))
    throw Unsupported("a cast between types of different widths");
  if (type.form == Form::pointers) return builder.emit(Op::pointer_at, Lane::i64, count, {bits});
  if (!type.is_narrow()) return builder.cast(Op::copy, bits, type.lane());
  return builder.emit(Op::decode, Lane::f32, count, {bits}, static_cast<int64_t>(type.dtype));
}

bool lower_arithmetic(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (const auto* formula = std::ranges::find(formulas, step.op->name, &Formula::name);
      formula != formulas.end()) {
    lowering.name_site(step, std::string(formula->symbol));
    std::array<Register, 4> operands{};
    for (size_t index = 0; index < step.operands.size(); ++index) operands.at(index) = step.operand(index);
    const Op op = formula->op;
    const Register result =
        builder.emit(op, step.type().lane(), builder.count_in(step.operand(0)), operands, formula->detail);
    const bool is_exact =
        (op >= Op::bit_and && op <= Op::bit_xor) || (op >= Op::real_negate && op <= Op::real_greatest);
    return step.give(is_exact ? result : rounded(builder, result, step.type()));
  }
  if (step.is("arith.constant")) return step.give(lower_constant(lowering, step));
  if (step.is("arith.cmpi") || step.is("arith.cmpf")) {
    const auto compare = step.is("arith.cmpi") ? compare_integers : compare_reals;
    return step.give(compare(builder, step.op->number("predicate"), step.operand(0), step.operand(1)));
  }
  if (step.is("tt.clampf")) {
    const int64_t nan_wins = step.op->number("propagateNan") != 0 ? 1 : 0;
    const int64_t count = builder.count_in(step.operand(0));
    const Register raised = builder.emit(Op::real_greatest, step.type().lane(), count,
                                         {step.operand(0), step.operand(1)}, nan_wins);
    return step.give(
        builder.emit(Op::real_least, step.type().lane(), count, {raised, step.operand(2)}, nan_wins));
  }
  if (!step.is("arith.select")) return lower_conversion(lowering, step);
  lower_select(builder, step);
  return true;
}

}  // namespace kautopsy::simulator::triton
