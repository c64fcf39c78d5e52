// Functions, which are all inlined, and control flow.
#include "simulator/triton/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "simulator/triton.h"

namespace kautopsy::simulator {
namespace triton {
namespace {

constexpr int max_call_depth = 100;

// It knows its line.
struct PlacedUnsupported : Unsupported {
  using Unsupported::Unsupported;
};

const mlir::Block& entry_of(const mlir::Operation& op, size_t region = 0) {
  return op.regions.at(region).at(0);
}

const mlir::Operation& last_of(const mlir::Block& block) {
  return block.operations.at(block.operations.size() - 1);
}

std::string name_of_function(const mlir::Module& module, const mlir::Operation& function) {
  const std::string text = module.line_at(function.location).value_or(SourceLine{}).text;
  if (text.starts_with("def ")) return text.substr(4, text.find_first_of("([") - 4);
  return function.text("sym_visibility") == "public" ? function.text("sym_name") : "";
}

std::set<std::string_view> reachable_blocks(const mlir::Region& body) {
  std::set<std::string_view> labels{body.at(0).label};
  for (const mlir::Block& block : body) {
    if (labels.contains(block.label))
      labels.insert(last_of(block).successors.begin(), last_of(block).successors.end());
  }
  return labels;
}

}  // namespace

std::vector<Register> Step::operands_by_group() const {
  std::vector<Register> firsts;
  size_t next = 0;
  for (const int64_t size : op->numbers("operandSegmentSizes")) {
    firsts.push_back(size > 0 ? operand(next) : no_register);
    next += size;
  }
  return firsts;
}

Kernel Lowering::lower_kernel() {
  const auto is_public = [](const mlir::Operation& function) {
    return function.text("sym_visibility") == "public";
  };
  const auto kernel = std::ranges::find_if(module_->functions, is_public);
  if (kernel == module_->functions.end()) throw Unsupported("IR without a kernel");
  builder_.enter_site({});
  builder_.kernel().stops_at_assertions = !module_->aliases.contains("#assertions");
  Values arguments;
  for (const mlir::Argument& argument : entry_of(*kernel).arguments) {
    Value& value = arguments.emplace_back(Value{parse_type(argument.type)});
    for (const Lane lane : value.type.lanes_of_registers()) {
      const bool is_pointer = value.registers.empty() && value.type.form != Form::numbers;
      value.registers.push_back(builder_.parameter(module_->name_at(argument.location), lane, is_pointer));
    }
    value.registers[0] = rounded(builder_, value.registers[0], value.type);
  }
  call(*kernel, arguments, no_place);
  return builder_.finished();
}

const mlir::Operation& Lowering::function_named(const std::string& symbol) const {
  for (const mlir::Operation& function : module_->functions) {
    if (function.text("sym_name") == symbol) return function;
  }
  throw Unsupported("a call of the unknown function " + symbol);
}

Values Lowering::call(const mlir::Operation& function, const Values& arguments, uint32_t caller) {
  if (calls_.size() == max_call_depth) throw Unsupported("recursion");
  calls_.push_back(
      {.name = name_of_function(*module_, function), .caller = caller, .end = builder_.new_label()});
  const mlir::Block& entry = entry_of(function);
  Values results;
  if (last_of(entry).name == "tt.return") {
    results = lower_block(entry, arguments).operands;
  } else {
    for (size_t index = 0; index < arguments.size(); ++index)
      calls_.back().values[entry.arguments.at(index).name] = arguments[index];
    lower_blocks(function.regions[0]);
    results = calls_.back().results;
  }
  builder_.place(calls_.back().end);
  calls_.pop_back();
  return results;
}

// Only a function with an early return has several blocks.
void Lowering::lower_blocks(const mlir::Region& body) {
  const std::set<std::string_view> reachable = reachable_blocks(body);
  std::map<std::string_view, std::pair<Builder::Label, Values>> targets;
  for (const mlir::Block& block : body) {
    if (!reachable.contains(block.label)) continue;
    auto& [label, variables] = targets[block.label];
    label = builder_.new_label();
    for (const mlir::Argument& argument : block.arguments)
      variables.push_back(&block == body.data() ? calls_.back().values.at(argument.name)
                                                : variable(parse_type(argument.type)));
  }
  for (const mlir::Block& block : body) {
    if (!reachable.contains(block.label)) continue;
    builder_.place(targets[block.label].first);
    Step last = lower_block(block, targets[block.label].second);
    if (!last.is("tt.return")) {
      branch(last, targets);
      continue;
    }
    Values& results = calls_.back().results;
    while (results.size() < last.operands.size())
      results.push_back(variable(last.operand_type(results.size())));
    assign(results, last.operands);
    builder_.jump(calls_.back().end);
  }
}

void Lowering::branch(Step& step,
                      const std::map<std::string_view, std::pair<Builder::Label, Values>>& targets) {
  if (!step.is("cf.br") && !step.is("cf.cond_br"))
    throw Unsupported(fmt::format("the operation {}", step.op->name));
  std::span<const Value> values = step.operands;
  const auto go_to = [&](std::string_view successor) {
    const auto& [label, variables] = targets.at(successor);
    assign(variables, values.first(std::min(variables.size(), values.size())));
    values = values.subspan(variables.size());
    builder_.jump(label);
  };
  if (step.is("cf.cond_br")) {
    const Builder::Label otherwise = builder_.new_label();
    builder_.jump_unless(step.operand(0), otherwise);
    values = values.subspan(1);
    go_to(step.op->successors.at(0));
    builder_.place(otherwise);
  }
  go_to(step.op->successors.at(step.is("cf.br") ? 0 : 1));
}

Step Lowering::prepare(const mlir::Operation& op) {
  const Function& function = calls_.back();
  Step step{.op = &op, .site = {.place = function.caller}};
  const auto [known, is_new] = places_.try_emplace({op.location, function.caller}, function.caller);
  if (auto line = is_new ? module_->line_at(op.location) : std::nullopt) {
    line->function = function.name;
    known->second = static_cast<uint32_t>(builder_.kernel().places.size());
    builder_.kernel().places.push_back({std::move(*line), function.caller});
  }
  step.site.place = known->second;
  for (const std::string& name : op.operands) step.operands.push_back(function.values.at(name));
  if (!step.operands.empty()) step.site.shape = step.operand_type(0).shape;
  name_site(step, std::string(op.name.substr(op.name.rfind('.') + 1)));
  return step;
}

void Lowering::name_site(Step& step, std::string operation) {
  step.site.operation = std::move(operation);
  builder_.enter_site(step.site);
}

Step Lowering::lower_block(const mlir::Block& block, const Values& arguments) {
  for (size_t index = 0; index < block.arguments.size(); ++index)
    calls_.back().values[block.arguments[index].name] = arguments.at(index);
  for (const mlir::Operation& op : block.operations) {
    if (&op == &block.operations.back()) break;
    Step step = prepare(op);
    try {
      lower(step);
      assume_hint(*this, step);
    } catch (const PlacedUnsupported&) {
      throw;
    } catch (const Unsupported& problem) {
      if (step.site.place == no_place) throw;
      const SourceLine& line = builder_.kernel().places[step.site.place].line;
      throw PlacedUnsupported(fmt::format("{} at {}:{}", problem.what(), line.file, line.line));
    }
    for (size_t index = 0; index < op.results.size(); ++index)
      calls_.back().values[op.results[index].name] = step.results.at(index);
  }
  return prepare(last_of(block));
}

void Lowering::lower(Step& step) {
  for (const mlir::Argument& result : step.op->results) step.types.push_back(parse_type(result.type));
  if (!step.types.empty() && !step.type().is_window() && step.type().shape != step.site.shape) {
    step.site.shape = step.type().shape;
    builder_.enter_site(step.site);
  }
  if (lower_control(step)) return;
  // The compiler may pass these through shared memory, which takes a barrier.
  constexpr auto exchanges = std::to_array<std::string_view>(
      {"tt.reduce", "tt.scan", "tt.dot", "tt.dot_scaled", "tt.histogram", "tt.gather", "tt.trans"});
  if (std::ranges::count(exchanges, step.op->name) > 0 || step.op->name.starts_with("tt.atomic_") ||
      step.op->name.starts_with("tt.descriptor_"))
    builder_.effect(Op::barrier, {});
  for (const auto part : {lower_arithmetic, lower_reshaping, lower_access, lower_product, lower_reduction,
                          lower_library_call, lower_message}) {
    if (part(*this, step)) return;
  }
  throw Unsupported(fmt::format("the operation {}", step.op->name));
}

bool Lowering::lower_control(Step& step) {
  if (step.is("tt.call")) {
    step.results = call(function_named(step.op->text("callee")), step.operands, step.site.place);
  } else if (step.is("scf.if")) {
    lower_if(step);
  } else if (step.is("scf.for")) {
    lower_for(step);
  } else if (step.is("scf.while")) {
    lower_while(step);
  } else if (step.is("ub.poison")) {
    Value& value = step.results.emplace_back(Value{step.type()});
    for (const Lane lane : value.type.lanes_of_registers())
      value.registers.push_back(builder_.constant(
          lane, 0, value.type.is_window() ? 1 : count_of(value.type.shape) * lanes_per_scalar_));
  } else if (step.is("tt.get_program_id") || step.is("tt.get_num_programs")) {
    step.give(builder_.emit(step.is("tt.get_program_id") ? Op::program_number : Op::program_count, Lane::i32,
                            1, {}, std::clamp<int64_t>(step.op->number("axis"), 0, 2)));
  } else if (step.is("gpu.barrier") || step.is("ttg.barrier")) {
    builder_.effect(Op::barrier, {});
  } else {
    // Launches do not overlap, so these have nothing to wait for.
    return step.op->name.starts_with("tt.grid_dependency_");
  }
  return true;
}

void Lowering::lower_if(Step& step) {
  for (const Type& type : step.types) step.results.push_back(variable(type));
  const Builder::Label otherwise = builder_.new_label();
  const Builder::Label end = builder_.new_label();
  builder_.jump_unless(step.operand(0), otherwise);
  assign(step.results, lower_block(entry_of(*step.op), {}).operands);
  builder_.jump(end);
  builder_.place(otherwise);
  if (!step.op->regions.at(1).empty()) assign(step.results, lower_block(entry_of(*step.op, 1), {}).operands);
  builder_.place(end);
}

void Lowering::lower_for(Step& step) {
  const Register stride = step.operand(2);
  Values starts(step.operands.begin() + 2, step.operands.end());
  starts[0] = step.operands[0];
  const Values variables = variables_from(starts);
  const Register counter = variables[0].registers[0];
  const Builder::Label start = builder_.new_label();
  const Builder::Label end = builder_.new_label();
  builder_.place(start);
  const Op less = step.op->number("unsignedCmp") != 0 ? Op::less_unsigned : Op::less;
  builder_.jump_unless(builder_.compare(less, counter, step.operand(1)), end);
  Values next = lower_block(entry_of(*step.op), variables).operands;
  builder_.enter_site(step.site);
  next.insert(next.begin(), {variables[0].type, {builder_.lanewise(Op::add, counter, stride)}});
  assign(variables, next);
  builder_.jump(start);
  builder_.place(end);
  step.results.assign(variables.begin() + 1, variables.end());
}

void Lowering::lower_while(Step& step) {
  const Values variables = variables_from(step.operands);
  std::vector<Register> state;
  for (const Value& one : variables) state.insert(state.end(), one.registers.begin(), one.registers.end());
  const int64_t loop = builder_.begin_open_loop(state);
  const Builder::Label end = builder_.new_label();
  const Step test = lower_block(entry_of(*step.op), variables);
  builder_.jump_unless(test.operand(0), end);
  step.results.assign(test.operands.begin() + 1, test.operands.end());
  assign(variables, lower_block(entry_of(*step.op, 1), step.results).operands);
  builder_.enter_site(step.site);
  builder_.effect(Op::repeat, {}, loop);
  builder_.place(end);
}

bool Lowering::works_on_blocks(const mlir::Block& block, int depth) const {
  return std::ranges::all_of(block.operations, [&](const mlir::Operation& op) {
    const std::string_view name = op.name;
    if (name == "tt.call")
      return depth < max_call_depth &&
             works_on_blocks(entry_of(function_named(op.text("callee"))), depth + 1);
    const auto is_block = [](const mlir::Argument& result) { return result.type.starts_with("tensor"); };
    constexpr auto others =
        std::to_array<std::string_view>({"tt.extern_elementwise", "tt.clampf", "tt.bitcast", "tt.fp_to_fp",
                                         "tt.precise_divf", "tt.approx_divf", "tt.precise_sqrt"});
    return std::ranges::none_of(op.results, is_block) &&
           (name.starts_with("arith.") || name.starts_with("math.") || name.ends_with(".return") ||
            std::ranges::count(others, name) > 0);
  });
}

Values Lowering::apply_to_lanes(Step& step, const Values& blocks) {
  const mlir::Block& body = entry_of(*step.op);
  const int64_t count = builder_.count_in(blocks.at(0).registers[0]);
  Values results;
  if (works_on_blocks(body, 0)) {
    lanes_per_scalar_ = count;
    results = lower_block(body, blocks).operands;
    lanes_per_scalar_ = 1;
    builder_.enter_site(step.site);
    return results;
  }
  // Its branches can differ between lanes, so they take turns.
  std::vector<Register> targets;
  for (size_t index = 0; index < last_of(body).operands.size(); ++index) {
    const Lane lane = step.types.at(index * step.types.size() / last_of(body).operands.size()).lane();
    targets.push_back(builder_.variable(lane, count));
    builder_.assign({targets.back()}, {builder_.constant(lane, 0, count)});
  }
  const Register lane = builder_.variable(Lane::i32, 1);
  const Builder::Label start = builder_.new_label();
  const Builder::Label end = builder_.new_label();
  builder_.assign({lane}, {builder_.constant(Lane::i32, 0)});
  builder_.place(start);
  builder_.jump_unless(builder_.compare(Op::less, lane, builder_.constant(Lane::i32, count)), end);
  Values scalars = blocks;
  for (Value& one : scalars)
    one = {{one.type.form, one.type.dtype},
           {builder_.emit(Op::gather, one.type.lane(), 1, {one.registers[0], lane})}};
  results = lower_block(body, scalars).operands;
  builder_.enter_site(step.site);
  for (size_t index = 0; index < results.size(); ++index)
    builder_.insert(targets[index], std::exchange(results[index].registers[0], targets[index]), lane);
  builder_.assign({lane}, {builder_.lanewise(Op::add, lane, builder_.constant(Lane::i32, 1))});
  builder_.jump(start);
  builder_.place(end);
  return results;
}

Value Lowering::variable(const Type& type) {
  Value value{type};
  for (const Lane lane : type.lanes_of_registers())
    value.registers.push_back(builder_.variable(lane, type.is_window() ? 1 : count_of(type.shape)));
  return value;
}

Values Lowering::variables_from(std::span<const Value> values) {
  Values variables;
  for (const Value& value : values) variables.push_back(variable(value.type));
  assign(variables, values);
  return variables;
}

void Lowering::assign(std::span<const Value> variables, std::span<const Value> values) {
  const auto registers_of = [](std::span<const Value> all) {
    std::vector<Register> registers;
    for (const Value& one : all)
      registers.insert(registers.end(), one.registers.begin(), one.registers.end());
    return registers;
  };
  builder_.assign(registers_of(variables), registers_of(values));
}

}  // namespace triton

Kernel kernel_from_triton(std::string_view text) {
  const mlir::Module module = mlir::parse(text);
  try {
    return triton::Lowering(module).lower_kernel();
  } catch (const std::out_of_range&) {
    throw Unsupported("an operation whose operands are not those that kautopsy knows");
  }
}

}  // namespace kautopsy::simulator
