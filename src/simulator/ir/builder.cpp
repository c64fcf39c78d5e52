#include "simulator/ir/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace kautopsy::simulator {
namespace {

// Triton's own limit is 2^20.
constexpr int64_t max_lanes = 1 << 24;
constexpr size_t max_instructions = 2'000'000;

// The same with the fewest axes, and at least one.
Rearrangement simplified(const Rearrangement& how) {
  Rearrangement simple{.first = how.first};
  for (size_t axis = 0; axis < how.shape.size(); ++axis) {
    if (how.shape[axis] == 1) continue;
    if (!simple.shape.empty() && simple.strides.back() == how.strides[axis] * how.shape[axis]) {
      simple.shape.back() *= how.shape[axis];
      simple.strides.back() = how.strides[axis];
    } else {
      simple.shape.push_back(how.shape[axis]);
      simple.strides.push_back(how.strides[axis]);
    }
  }
  return simple.shape.empty() ? Rearrangement{{1}, {1}, how.first} : simple;
}

}  // namespace

void Builder::enter_site(Site site) { kernel_.sites.push_back(std::move(site)); }

Register Builder::variable(Lane lane, int64_t count) {
  if (count < 1 || count > max_lanes) throw Unsupported(fmt::format("a block of {} elements", count));
  kernel_.registers.push_back({lane, static_cast<uint32_t>(count)});
  return static_cast<Register>(kernel_.registers.size() - 1);
}

Register Builder::parameter(std::string name, Lane lane, bool is_pointer) {
  return kernel_.parameters.emplace_back(KernelParameter{std::move(name), variable(lane, 1), is_pointer})
      .value;
}

Register Builder::fixed(Lane lane, uint64_t bits, uint64_t step, int64_t count) {
  Register& known = known_constants_[{lane, bits, step, count}];
  if (known != no_register) return known;
  known = variable(lane, count);
  kernel_.constants.push_back({known, bits, step});
  if (step == 0) uniform_bits_[known] = bits;
  return known;
}

Register Builder::constant(Lane lane, uint64_t bits, int64_t count) { return fixed(lane, bits, 0, count); }

Register Builder::real(Lane lane, double number, int64_t count) {
  return constant(lane,
                  lane == Lane::f64 ? std::bit_cast<uint64_t>(number)
                                    : std::bit_cast<uint32_t>(static_cast<float>(number)),
                  count);
}

Register Builder::range(Lane lane, int64_t first, int64_t count) { return fixed(lane, first, 1, count); }

void Builder::effect(Op op, std::array<Register, 4> operands, int64_t detail) {
  if (kernel_.code.size() == max_instructions)
    throw Unsupported(fmt::format("more than {} operations after inlining", max_instructions));
  kernel_.code.push_back(
      {op, no_register, operands, detail, static_cast<uint32_t>(kernel_.sites.size() - 1)});
}

Register Builder::emit(Op op, Lane lane, int64_t count, std::array<Register, 4> operands, int64_t detail) {
  const auto differs = [&](Register operand) { return operand != no_register && count_in(operand) != count; };
  if ((is_lanewise(op) || is_access(op)) && std::ranges::any_of(operands, differs))
    throw Unsupported("an operation on blocks of different sizes");
  effect(op, operands, detail);
  return kernel_.code.back().result = variable(lane, count);
}

Register Builder::lanewise(Op op, Register a, Register b, Register c) {
  return emit(op, lane_of(a), count_in(a), {a, b, c});
}

Register Builder::compare(Op op, Register a, Register b) { return emit(op, Lane::i8, count_in(a), {a, b}); }

Register Builder::negation(Register truth) {
  return lanewise(Op::bit_xor, truth, constant(Lane::i8, 1, count_in(truth)));
}

Register Builder::select(Register truth, Register yes, Register no) {
  return emit(Op::select, lane_of(yes), count_in(yes), {splat(truth, count_in(yes)), yes, no});
}

Register Builder::cast(Op op, Register value, Lane lane) {
  return lane_of(value) == lane ? value : emit(op, lane, count_in(value), {value});
}

Register Builder::rearrange(Register value, const Rearrangement& how) {
  const int64_t count = count_of(how.shape);
  if (const auto uniform = uniform_bits_.find(value); uniform != uniform_bits_.end())
    return constant(lane_of(value), uniform->second, count);
  Rearrangement simple = simplified(how);
  if (simple.strides == Shape{1} && count == count_in(value)) return value;
  kernel_.rearrangements.push_back(std::move(simple));
  return emit(Op::rearrange, lane_of(value), count, {value}, std::ssize(kernel_.rearrangements) - 1);
}

Register Builder::splat(Register value, int64_t count) {
  return count_in(value) == count ? value : rearrange(value, {{count}, {0}});
}

Register Builder::concatenate(Register first, Register second) {
  return emit(Op::concatenate, lane_of(first), int64_t{count_in(first)} + count_in(second), {first, second});
}

Register Builder::access(Op op, MemoryAccess facts, Lane lane, std::array<Register, 4> operands) {
  facts.width = width_of(lane);
  const bool reads = facts.reads;
  kernel_.accesses.push_back(std::move(facts));
  const Register result =
      emit(op, lane, count_in(operands[pointer_operand]), operands, std::ssize(kernel_.accesses) - 1);
  return kernel_.code.back().result = reads ? result : no_register;
}

void Builder::assign(const std::vector<Register>& variables, std::vector<Register> values) {
  if (variables.size() != values.size()) throw Unsupported("a branch with the wrong number of values");
  for (size_t index = 0; index < values.size(); ++index) {
    if (kernel_.registers[values[index]].size() != kernel_.registers[variables[index]].size())
      throw Unsupported("a variable that changes its type");
    if (values[index] != variables[index] && std::ranges::count(variables, values[index]) > 0)
      values[index] = lanewise(Op::copy, values[index]);
  }
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index] == variables[index]) continue;
    effect(Op::copy, {values[index]});
    kernel_.code.back().result = variables[index];
  }
}

void Builder::insert(Register variable, Register value, Register index) {
  effect(Op::insert, {value, index});
  kernel_.code.back().result = variable;
}

Builder::Label Builder::new_label() {
  labels_.push_back(0);
  return static_cast<Label>(labels_.size() - 1);
}

void Builder::place(Label label) { labels_[label] = static_cast<uint32_t>(kernel_.code.size()); }

void Builder::jump(Label label) { effect(Op::jump, {}, label); }

void Builder::jump_unless(Register truth, Label label) { effect(Op::jump_unless, {truth}, label); }

int64_t Builder::begin_open_loop(std::vector<Register> state) {
  const int64_t loop = std::ssize(kernel_.open_loops);
  effect(Op::enter_loop, {}, loop);
  kernel_.open_loops.push_back({static_cast<uint32_t>(kernel_.code.size()), std::move(state)});
  return loop;
}

Kernel Builder::finished() {
  effect(Op::end, {});
  for (Instruction& instruction : kernel_.code) {
    if (instruction.op == Op::jump || instruction.op == Op::jump_unless)
      instruction.detail = labels_[instruction.detail];
  }
  finish(kernel_);
  return std::move(kernel_);
}

}  // namespace kautopsy::simulator
