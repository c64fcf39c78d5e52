// What the parts of the front end share. Each `lower_` function says whether the operation was one of its
// own.
#pragma once

#include <span>
#include <unordered_map>

#include "simulator/ir/builder.h"
#include "simulator/triton/mlir.h"
#include "simulator/triton/types.h"

namespace kautopsy::simulator::triton {

struct Value {
  Type type;
  std::vector<Register> registers;
};

using Values = std::vector<Value>;

// An operation with its operands' values.
struct Step {
  const mlir::Operation* op = nullptr;
  Values operands;
  std::vector<Type> types;  // of its results
  Values results;
  Site site;

  bool is(std::string_view name) const { return op->name == name; }
  Register operand(size_t index) const { return operands.at(index).registers.at(0); }
  const Type& operand_type(size_t index) const { return operands.at(index).type; }
  const Type& type() const { return types.at(0); }
  bool give(Register result) {
    results.push_back({types.at(results.size()), {result}});
    return true;
  }
  // For operands that may be absent: each group's first, or no_register.
  std::vector<Register> operands_by_group() const;
};

class Lowering {
 public:
  explicit Lowering(const mlir::Module& module) : module_(&module) {}

  Kernel lower_kernel();

  Builder& builder() { return builder_; }
  // How many lanes each scalar has, while a region on scalars is applied to whole blocks.
  int64_t lanes_per_scalar() const { return lanes_per_scalar_; }
  // Gives the step's instructions from now on another name in findings.
  void name_site(Step& step, std::string operation);
  // The region takes and gives scalars, and is applied to each lane of the blocks.
  Values apply_to_lanes(Step& step, const Values& blocks);

 private:
  struct Function {
    std::string name;
    uint32_t caller = no_place;
    std::unordered_map<std::string, Value> values;
    Values results;  // variables, if it has several returns
    Builder::Label end = 0;
  };

  const mlir::Operation& function_named(const std::string& symbol) const;
  Values call(const mlir::Operation& function, const Values& arguments, uint32_t caller);
  void lower_blocks(const mlir::Region& body);
  void branch(Step& step, const std::map<std::string_view, std::pair<Builder::Label, Values>>& targets);
  // Returns its last operation, which is left to the caller.
  Step lower_block(const mlir::Block& block, const Values& arguments);
  Step prepare(const mlir::Operation& op);
  void lower(Step& step);
  bool lower_control(Step& step);
  void lower_if(Step& step);
  void lower_for(Step& step);
  void lower_while(Step& step);
  bool works_on_blocks(const mlir::Block& block, int depth) const;
  Value variable(const Type& type);
  Values variables_from(std::span<const Value> values);
  void assign(std::span<const Value> variables, std::span<const Value> values);

  const mlir::Module* module_;
  Builder builder_;
  std::vector<Function> calls_;
  std::map<std::pair<std::string_view, uint32_t>, uint32_t> places_;  // by location and caller
  int64_t lanes_per_scalar_ = 1;
};

bool lower_arithmetic(Lowering& lowering, Step& step);
bool lower_library_call(Lowering& lowering, Step& step);
bool lower_reshaping(Lowering& lowering, Step& step);
bool lower_product(Lowering& lowering, Step& step);
bool lower_reduction(Lowering& lowering, Step& step);
bool lower_access(Lowering& lowering, Step& step);
bool lower_message(Lowering& lowering, Step& step);
// For tl.multiple_of on a scalar, which leaves an attribute on the operation that made the value.
void assume_hint(Lowering& lowering, Step& step);

// Between a value and its bits in memory.
Register to_bits(Builder& builder, Register value, const Type& type);
Register from_bits(Builder& builder, Register bits, const Type& type);
// Rounds a result that was computed in float32 to its type.
Register rounded(Builder& builder, Register value, const Type& type);

Register broadcast(Builder& builder, Register value, const Shape& from, const Shape& to);
// Axis i of the result is the value's `order[i]`.
Register permuted(Builder& builder, Register value, const Shape& shape, const Shape& order);
// Takes `length` lanes from each in turn.
Register interleaved(Builder& builder, Register first, Register second, int64_t length);

}  // namespace kautopsy::simulator::triton
