// Pointers, block pointers and tensor descriptors, and the accesses through them.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

// Triton's enumerations, by the numbers that its IR has for them.
constexpr int64_t acquire_order = 2;
constexpr int64_t release_order = 3;
constexpr int64_t acquire_release_order = 4;
constexpr int64_t program_scope = 2;
constexpr int64_t nan_padding = 2;

struct NamedUpdate {
  Update update;
  std::string_view name;
};

constexpr auto atomic_updates = std::to_array<NamedUpdate>({{Update::none, ""},
                                                            {Update::bit_and, "atomic_and"},
                                                            {Update::bit_or, "atomic_or"},
                                                            {Update::bit_xor, "atomic_xor"},
                                                            {Update::add, "atomic_add"},
                                                            {Update::real_add, "atomic_add"},
                                                            {Update::greatest, "atomic_max"},
                                                            {Update::least, "atomic_min"},
                                                            {Update::greatest_unsigned, "atomic_max"},
                                                            {Update::least_unsigned, "atomic_min"},
                                                            {Update::exchange, "atomic_xchg"}});

// Where an access goes.
struct Aim {
  Register pointers = no_register;
  Register mask = no_register;
  Masking masking = Masking::none;
  Register padding = no_register;
};

Register offset_by(Builder& builder, Register pointers, Register indices, DType dtype) {
  return builder.emit(Op::offset, Lane::i64, builder.count_in(pointers), {pointers, indices},
                      static_cast<int64_t>(size_of(dtype)));
}

Register widened(Builder& builder, Register number) { return builder.cast(Op::convert, number, Lane::i64); }

Register counting_from(Builder& builder, Register first, int64_t count) {
  return builder.lanewise(Op::add, builder.splat(widened(builder, first), count),
                          builder.range(Lane::i64, 0, count));
}

// `indices` has a block for each axis of the window's tensor, and `checked` the axes that are masked.
Aim aim_through(Builder& builder, const Value& window, const std::vector<Register>& indices,
                const Shape& checked) {
  const size_t rank = window.type.shape.size();
  Aim aim{.pointers = window.registers[0]};
  int64_t outer = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Register index = indices.at(axis);
    const int64_t size = builder.count_in(index);
    const auto kept = [&](Register earlier) { return builder.rearrange(earlier, {{outer, size}, {1, 0}}); };
    const auto repeated = [&](Register own) { return builder.rearrange(own, {{outer, size}, {0, 1}}); };
    const Register steps =
        builder.lanewise(Op::multiply, index, builder.splat(window.registers[1 + rank + axis], size));
    aim.pointers = offset_by(builder, kept(aim.pointers), repeated(steps), window.type.dtype);
    if (aim.mask != no_register) aim.mask = kept(aim.mask);
    if (std::ranges::count(checked, axis) > 0) {
      const Register is_inside = repeated(builder.lanewise(
          Op::bit_and, builder.compare(Op::at_most, builder.constant(Lane::i64, 0, size), index),
          builder.compare(Op::less, index, builder.splat(window.registers[1 + axis], size))));
      aim.mask = aim.mask != no_register ? builder.lanewise(Op::bit_and, aim.mask, is_inside) : is_inside;
    }
    outer *= size;
  }
  return aim;
}

Register padding_for(Builder& builder, const Value& window, Register is_nan, int64_t count) {
  const Type element{.dtype = window.type.dtype};
  const Register zero = builder.constant(element.lane(), 0);
  if (!is_real(element.lane())) return builder.splat(zero, count);
  const Register nan = builder.real(element.lane(), std::numeric_limits<double>::quiet_NaN());
  return builder.splat(to_bits(builder, builder.select(is_nan, nan, zero), element), count);
}

Aim aim_of_block_pointer(Builder& builder, const Step& step) {
  const Value& window = step.operands[0];
  const Shape& shape = window.type.shape;
  std::vector<Register> indices;
  indices.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    indices.push_back(counting_from(builder, window.registers[1 + (2 * shape.size()) + axis], shape[axis]));
  const Shape checked = step.op->numbers("boundaryCheck");
  Aim aim = aim_through(builder, window, indices, checked);
  aim.masking = checked.size() < shape.size() ? Masking::no_boundary_check : Masking::boundary_check;
  if (const int64_t padding = step.op->number("padding"); padding != 0)
    aim.padding = padding_for(builder, window, builder.constant(Lane::i8, padding == nan_padding ? 1 : 0),
                              count_of(shape));
  return aim;
}

// The operands from `first` on are the window's offsets. The first of a gather or a scatter is a block of
// rows.
Aim aim_of_descriptor(Builder& builder, const Step& step, size_t first) {
  const Value& window = step.operands[0];
  std::vector<Register> indices;
  Shape axes;
  for (const int64_t size : window.type.shape) {
    const size_t operand = first + indices.size();
    axes.push_back(std::ssize(indices));
    indices.push_back(step.operand_type(operand).shape.empty()
                          ? counting_from(builder, step.operand(operand), size)
                          : widened(builder, step.operand(operand)));
  }
  Aim aim = aim_through(builder, window, indices, axes);
  aim.masking = Masking::descriptor;
  aim.padding = padding_for(builder, window, window.registers.back(), builder.count_in(aim.pointers));
  return aim;
}

// A mask that Triton has filled in is not the user's.
Aim aim_of_pointers(Builder& builder, const Step& step, size_t mask_at) {
  const bool has_mask =
      mask_at < step.operands.size() &&
      step.operand(mask_at) != builder.constant(Lane::i8, 1, builder.count_in(step.operand(0)));
  return {step.operand(0), has_mask ? step.operand(mask_at) : no_register,
          has_mask ? Masking::mask : Masking::none};
}

MemoryAccess with_order(MemoryAccess facts, const Step& step) {
  const int64_t order = step.op->number("sem");
  facts.is_atomic = step.op->number("scope") != program_scope;
  facts.acquires = facts.is_atomic && (order == acquire_order || order == acquire_release_order);
  facts.releases = facts.is_atomic && (order == release_order || order == acquire_release_order);
  return facts;
}

// Memory has no types, so a float32 or a float64 passes as it is.
Register stored_form(Builder& builder, const Value& value) {
  const bool is_converted = value.type.is_narrow() || value.type.form == Form::pointers;
  return is_converted ? to_bits(builder, value.registers[0], value.type) : value.registers[0];
}

// `value` and `expected` are in their stored forms. Returns what was read.
Register make_access(Builder& builder, MemoryAccess facts, const Aim& aim, const Type& type, Register value,
                     Register expected = no_register) {
  Op op = facts.writes ? Op::store : Op::load;
  if (facts.update != Update::none) op = Op::atomic;
  facts.masking = aim.masking;
  facts.dtype = type.dtype;
  const Register result =
      builder.access(op, std::move(facts), type.is_narrow() ? bits_of(type.dtype) : type.lane(),
                     {aim.pointers, aim.mask, value, expected});
  const bool is_converted = result != no_register && (type.is_narrow() || type.form == Form::pointers);
  return is_converted ? from_bits(builder, result, type) : result;
}

bool load_through(Builder& builder, Step& step, MemoryAccess facts, const Aim& aim) {
  facts.reads = true;
  return step.give(make_access(builder, std::move(facts), aim, step.type(), aim.padding));
}

bool store_through(Lowering& lowering, Step& step, MemoryAccess facts, const Aim& aim, const Value& value) {
  step.site.shape = value.type.shape;
  lowering.name_site(step, step.site.operation);
  facts.writes = true;
  make_access(lowering.builder(), std::move(facts), aim, value.type, stored_form(lowering.builder(), value));
  return true;
}

NamedUpdate update_of_descriptor(const Step& step) {
  // By the kind of the reduction, its place among the atomic updates of signed integers.
  constexpr std::array places{0, 4, 7, 6, 0, 0, 1, 2, 3};
  NamedUpdate named = atomic_updates.at(places.at(step.op->number("kind")));
  if (named.update == Update::none) throw Unsupported("this reduction through a descriptor");
  const DType dtype = step.operand_type(0).dtype;
  const bool is_unsigned = name_of(dtype).starts_with('u');
  const bool is_least = named.update == Update::least;
  if (named.update == Update::add && is_floating(dtype)) named.update = Update::real_add;
  if (is_least || named.update == Update::greatest) {
    if (is_floating(dtype)) named.update = is_least ? Update::real_least : Update::real_greatest;
    if (is_unsigned) named.update = is_least ? Update::least_unsigned : Update::greatest_unsigned;
  }
  return named;
}

bool lower_descriptor_access(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.descriptor_load") || step.is("tt.descriptor_gather")) {
    lowering.name_site(step, step.is("tt.descriptor_load") ? "load" : "gather");
    return load_through(builder, step, {}, aim_of_descriptor(builder, step, 1));
  }
  if (step.is("tt.descriptor_scatter")) {
    step.site.operation = "scatter";
    return store_through(lowering, step, {}, aim_of_descriptor(builder, step, 1), step.operands.at(3));
  }
  if (!step.is("tt.descriptor_store") && !step.is("tt.descriptor_reduce")) return false;
  const NamedUpdate named =
      step.is("tt.descriptor_store") ? NamedUpdate{Update::none, "store"} : update_of_descriptor(step);
  const bool is_update = named.update != Update::none;
  step.site.operation = named.name;
  return store_through(lowering, step, {.reads = is_update, .is_atomic = is_update, .update = named.update},
                       aim_of_descriptor(builder, step, 2), step.operands.at(1));
}

// One with a time limit gives up after some rounds, in which the other programs have had their turns.
bool lower_poll(Builder& builder, Step& step) {
  constexpr uint64_t rounds_within_limit = 4096;
  const int64_t count = builder.count_in(step.operand(0));
  const auto number = [&](uint64_t value) { return builder.constant(Lane::i32, value); };
  const Register has_come = builder.variable(Lane::i8, count);
  const Register rounds = builder.variable(Lane::i32, 1);
  builder.assign({has_come, rounds}, {builder.constant(Lane::i8, 0, count), number(0)});
  const int64_t loop = builder.begin_open_loop({has_come, rounds});
  const Register seen =
      make_access(builder, with_order({.reads = true}, step), {step.operand(0), builder.negation(has_come)},
                  step.operand_type(1), step.operand(1));
  builder.assign({has_come, rounds}, {builder.compare(Op::equal, seen, step.operand(1)),
                                      builder.lanewise(Op::add, rounds, number(1))});
  const Register missing =
      builder.emit(Op::histogram, Lane::i32, 1, {has_come, builder.constant(Lane::i8, 1, count)});
  const Builder::Label end = builder.new_label();
  builder.jump_unless(builder.compare(Op::less, number(0), missing), end);
  if (step.operands.size() > 2)
    builder.jump_unless(builder.compare(Op::less, rounds, number(rounds_within_limit)), end);
  builder.effect(Op::repeat, {}, loop);
  builder.place(end);
  return step.give(has_come);
}

bool lower_atomic(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.atomic_load")) {
    Aim aim = aim_of_pointers(builder, step, 1);
    aim.padding = builder.constant(bits_of(step.type().dtype), 0, builder.count_in(aim.pointers));
    return load_through(builder, step, with_order({}, step), aim);
  }
  if (step.is("tt.atomic_store"))
    return store_through(lowering, step, with_order({}, step), aim_of_pointers(builder, step, 2),
                         step.operands.at(1));
  if (step.is("tt.atomic_poll")) return lower_poll(builder, step);
  MemoryAccess facts = with_order({.reads = true, .writes = true, .update = Update::compare_exchange}, step);
  if (step.is("tt.atomic_cas")) {
    return step.give(make_access(builder, facts, {step.operand(0)}, step.type(),
                                 stored_form(builder, step.operands.at(2)),
                                 stored_form(builder, step.operands[1])));
  }
  if (!step.is("tt.atomic_rmw")) return false;
  const NamedUpdate named = atomic_updates.at(step.op->number("atomic_rmw_op"));
  facts.update = named.update;
  lowering.name_site(step, std::string(named.name));
  return step.give(make_access(builder, facts, aim_of_pointers(builder, step, 2), step.type(),
                               stored_form(builder, step.operands.at(1))));
}

bool lower_window(Builder& builder, Step& step) {
  if (step.is("tt.advance")) {
    Value window = step.operands.at(0);
    for (size_t axis = 0; axis < window.type.shape.size(); ++axis) {
      Register& offset = window.registers.at(1 + (2 * window.type.shape.size()) + axis);
      offset = builder.lanewise(Op::add, offset, widened(builder, step.operand(1 + axis)));
    }
    step.results = {window};
    return true;
  }
  if (!step.is("tt.make_tensor_ptr") && !step.is("tt.make_tensor_descriptor")) return false;
  Value& window = step.results.emplace_back(Value{step.type()});
  for (const Value& operand : step.operands)
    window.registers.push_back(widened(builder, operand.registers[0]));
  if (window.type.form == Form::descriptor)
    window.registers.push_back(builder.constant(Lane::i8, step.op->number("padding") == nan_padding ? 1 : 0));
  if (window.registers.size() != window.type.lanes_of_registers().size())
    throw Unsupported("a window with this many sizes");
  return true;
}

}  // namespace

bool lower_access(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.addptr")) {
    const Register indices = step.operand_type(1).is_truth()
                                 ? builder.cast(Op::convert_unsigned, step.operand(1), Lane::i32)
                                 : step.operand(1);
    return step.give(offset_by(builder, step.operand(0), indices, step.type().dtype));
  }
  if (!step.is("tt.load") && !step.is("tt.store"))
    return lower_atomic(lowering, step) || lower_window(builder, step) ||
           lower_descriptor_access(lowering, step);
  const bool is_load = step.is("tt.load");
  Aim aim = step.operand_type(0).is_window() ? aim_of_block_pointer(builder, step)
                                             : aim_of_pointers(builder, step, is_load ? 1 : 2);
  if (!is_load) return store_through(lowering, step, {}, aim, step.operands.at(1));
  if (step.operands.size() > 2) aim.padding = stored_form(builder, step.operands[2]);
  // PTX takes a volatile load for a relaxed atomic one.
  return load_through(builder, step, {.is_atomic = step.op->number("isVolatile") != 0}, aim);
}

}  // namespace kautopsy::simulator::triton
