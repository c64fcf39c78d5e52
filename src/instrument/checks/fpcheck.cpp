#include "instrument/checks/fpcheck.h"

#include "instrument/checks/building.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t most_operands = 3;
constexpr unsigned longest_chain = 16;

// What an operation does with values that are not finite. The first three are as in the support code.
enum class Role : uint8_t {
  by_lane,    // it may make them
  mixes,      // and any lane of its result may come from any of its operands'
  chooses,    // its result is one of its operands, or finite
  keeps,      // its result is not finite just if its first operand is not
  gathers,    // from other work-items too
  truncates,  // to an integer, which is then garbage
  none,
};

bool is_floating(const llvm::Value* value) { return value->getType()->isFPOrFPVectorTy(); }

Role role_of_call(const llvm::Instruction& call, llvm::StringRef name) {
  const auto is_one_of = [&](std::initializer_list<llvm::StringRef> names) {
    return llvm::is_contained(names, name);
  };
  if (!is_floating(&call))
    return name.starts_with("convert_") && !name.contains("_sat") && is_floating(call.getOperand(0))
               ? Role::truncates
               : Role::none;
  if (name.contains("group_")) return Role::gathers;
  if (name.starts_with("vload") || name.starts_with("read_image") || name.starts_with("atom") ||
      is_one_of({"nan", "shuffle", "shuffle2", "select", "bitselect"}))
    return Role::none;
  if (is_one_of({"floor", "ceil", "trunc", "rint", "round"})) return Role::keeps;
  if (is_one_of({"fmin", "fmax", "min", "max", "minnum", "maxnum", "minmag", "maxmag", "clamp"}))
    return Role::chooses;
  const bool mixes = name.ends_with("normalize") || name.ends_with("length") || name.ends_with("distance") ||
                     is_one_of({"dot", "cross"});
  return mixes ? Role::mixes : Role::by_lane;
}

Role role_of(const llvm::Instruction& instruction) {
  Role role = Role::none;
  if (const llvm::StringRef name = builtin_name(instruction); !name.empty()) {
    role = role_of_call(instruction, name);
  } else if (llvm::isa<llvm::FPExtInst>(instruction)) {
    role = Role::keeps;
  } else if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction)) {
    role = Role::truncates;
  } else if (is_floating(&instruction) &&
             llvm::isa<llvm::BinaryOperator, llvm::UnaryOperator, llvm::FPTruncInst, llvm::SIToFPInst,
                       llvm::UIToFPInst>(instruction)) {
    role = Role::by_lane;
  }
  // Only a half is too small for an integer.
  const bool is_safe = role == Role::by_lane && llvm::none_of(instruction.operand_values(), is_floating) &&
                       instruction.getType()->getScalarSizeInBits() > 16;
  return is_safe ? Role::none : role;
}

bool narrows_to_half(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name.starts_with("vstore") && name.contains("_half");
}

// Whether the user's result cannot be finite unless this operand is.
bool is_sticky(const llvm::Use& use) {
  const auto* user = llvm::cast<llvm::Instruction>(use.getUser());
  if (user->getOpcode() == llvm::Instruction::FDiv) return use.getOperandNo() == 0;
  return llvm::is_contained(std::initializer_list<unsigned>{llvm::Instruction::FAdd, llvm::Instruction::FSub,
                                                            llvm::Instruction::FMul, llvm::Instruction::FNeg},
                            user->getOpcode()) ||
         llvm::is_contained({"fmuladd", "fma", "mad", "fabs"}, builtin_name(*user));
}

llvm::Value* is_not_finite(Builder& builder, llvm::Value* bits) {
  llvm::Type* type = bits->getType();
  const unsigned width = type->getScalarSizeInBits();
  const unsigned wider_digits = width == 32 ? 23 : 52;
  const llvm::APInt exponent = llvm::APInt::getBitsSet(width, width == 16 ? 10 : wider_digits, width - 1);
  llvm::Constant* mask = llvm::ConstantInt::get(type, exponent);
  llvm::Value* lanes = builder.CreateICmpEQ(builder.CreateAnd(bits, mask), mask);
  return has_any(builder, type->isVectorTy() ? builder.CreateSExt(lanes, type) : lanes);
}

class NonfiniteValues : public Marks {
 public:
  NonfiniteValues(ToolContext& tool_context, const Traffic& traffic, const Steps& steps)
      : Marks(tool_context, traffic), newest_(tool_context.new_variable(sizeof(DetectorSlot::detail))) {
    Builder builder(tool_context.prologue());
    builder.CreateStore(builder.getInt64(0), newest_);
    for (const llvm::Instruction* step : steps) plan(*step);
  }

 private:
  void plan(const llvm::Instruction& step) {
    const Role role = role_of(step);
    const auto is_garbage = [&](const llvm::Value* operand) { return garbage_.contains(operand); };
    const bool is_integer_step =
        llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst>(step) ||
        llvm::is_contained({llvm::Instruction::Add, llvm::Instruction::Sub, llvm::Instruction::Mul},
                           step.getOpcode());
    if (role == Role::truncates || (is_integer_step && llvm::any_of(step.operand_values(), is_garbage)))
      garbage_.insert(&step);
    if (role > Role::mixes || !step.hasOneUse() || !is_sticky(*step.use_begin())) return;
    unsigned length = 1;
    for (const llvm::Value* operand : step.operand_values()) length += deferred_.lookup(operand);
    if (length < longest_chain) deferred_[&step] = length;
  }

  bool starts_marked(uint32_t /*object*/) const override { return false; }
  std::optional<Mirror> mirror_of(uint32_t object) override { return new_mirror(object, 0); }

  bool makes_marks(const llvm::Instruction& instruction) const override {
    return role_of(instruction) <= Role::mixes || narrows_to_half(instruction);
  }

  bool passes_marks(const llvm::Instruction& instruction) const override {
    return role_of(instruction) != Role::none || garbage_.contains(&instruction);
  }

  llvm::Value* bits_of(Builder& builder, llvm::Value* value) const {
    return builder.CreateBitCast(value, type_for(value));
  }

  // The slow path: it hands the result, the operands and their marks to the support code, in a row.
  llvm::Value* trace(Builder& builder, llvm::Instruction& operation, llvm::Value* result, Role role) {
    llvm::SmallVector<llvm::Value*> row{result};
    for (llvm::Value* operand : operation.operand_values()) {
      if (!is_floating(operand) || row.size() > 2 * most_operands) continue;
      auto* earlier = deferred_.contains(operand) ? llvm::cast<llvm::Instruction>(operand) : nullptr;
      row.push_back(bits_of(builder, operand));
      row.push_back(earlier != nullptr ? trace(builder, *earlier, row.back(), role_of(*earlier))
                                       : of(operand));
    }
    const llvm::DataLayout& layout = operation.getDataLayout();
    uint64_t pitch = sizeof(uint64_t);
    uint64_t form = 0;
    for (const auto [index, part] : llvm::enumerate(row)) {
      const llvm::Type& type = *part->getType();
      pitch = std::max<uint64_t>(pitch, layout.getTypeAllocSize(part->getType()));
      if (index % 2 == 0 && index != 0) continue;
      form |= (llvm::Log2_64(type.getScalarSizeInBits() / 8) | (lane_count(type) << 2))
              << (8 * ((index + 1) / 2));
    }
    llvm::Value* scratch = tool_context().scratch(row.size() * pitch);
    for (const auto [index, part] : llvm::enumerate(row))
      store_lanes(builder, part, builder.CreatePtrAdd(scratch, builder.getInt64(index * pitch)),
                  sizeof(uint64_t));
    const uint32_t detector = tool_context().detector_at(DetectorKind::nonfinite_made, site_of(operation));
    tool_context().call_with_slot(builder, "kautopsy_trace", builder.getVoidTy(), detector,
                                  {builder.getInt64(detector), builder.getInt64(static_cast<uint64_t>(role)),
                                   builder.getInt64(form), scratch, builder.getInt64(pitch), newest_});
    return load_lanes(builder, result->getType(), scratch, sizeof(uint64_t));
  }

  llvm::Value* checked(Builder& builder, llvm::Instruction& operation, llvm::Value* result, Role role) {
    return when(builder, is_not_finite(builder, result),
                [&] { return trace(builder, operation, result, role); });
  }

  // A byte has no room for a detector, and then stands for the newest.
  static llvm::Value* as_integer(Builder& builder, llvm::Value* marks, llvm::Type* type) {
    if (type->getScalarSizeInBits() > 8 && marks->getType()->getScalarSizeInBits() > 8)
      return resized(builder, marks, type);
    return builder.CreateSExt(builder.CreateIsNotNull(marks), type);
  }

  llvm::Value* of_result(Builder& builder, llvm::Instruction& instruction) override {
    llvm::Type* type = type_for(&instruction);
    if (deferred_.contains(&instruction)) return nullptr;
    if (garbage_.contains(&instruction)) {
      llvm::Value* marks = llvm::Constant::getNullValue(type);
      for (llvm::Value* operand : instruction.operand_values()) {
        if (may_have_marks(operand)) marks = larger(builder, marks, as_integer(builder, of(operand), type));
      }
      return marks;
    }
    const Role role = role_of(instruction);
    if (role == Role::keeps) return resized(builder, of(instruction.getOperand(0)), type);
    llvm::Value* result = bits_of(builder, &instruction);
    if (role != Role::gathers) return checked(builder, instruction, result, role);
    // The work-item that stores the result may be another.
    llvm::Value* own = of(instruction.getOperand(0));
    if (builtin_name(instruction).contains("_reduce") || builtin_name(instruction).contains("_inclusive"))
      only_if(builder, is_not_finite(builder, result), [&] { at_exit(builder, site_of(instruction), own); });
    return nullptr;
  }

  llvm::Value* of_written(Builder& builder, const MemoryAccess& memory_access, llvm::Type* type) override {
    auto* call = llvm::dyn_cast<llvm::CallBase>(memory_access.instruction);
    if (!narrows_to_half(*memory_access.instruction)) return Marks::of_written(builder, memory_access, type);
    const uint64_t lanes = lane_count(*type);
    const uint64_t pitch = 2 * (lanes == 3 && builtin_name(*call).contains("a_half") ? 4 : lanes);
    llvm::Value* index = call->getArgOperand(1);
    llvm::Value* place = builder.CreatePtrAdd(
        call->getArgOperand(2), builder.CreateMul(index, llvm::ConstantInt::get(index->getType(), pitch)));
    return checked(builder, *call, load_lanes(builder, type, place, 2), Role::by_lane);
  }

  llvm::Value* of_update(Builder& /*builder*/, llvm::Value* /*old*/, llvm::Value* given) override {
    return given;
  }

  llvm::Value* at_exit(Builder& builder, const TwinSite& site, llvm::Value* marks) override {
    only_if(builder, has_any(builder, marks), [&] {
      llvm::Value* mark = largest_lane(builder, marks);
      if (mark->getType()->isIntegerTy(8)) mark = repeated(builder.getInt16Ty(), 0xff);
      tool_context().call_with_slot(builder, "kautopsy_spoil", builder.getVoidTy(),
                                    tool_context().detector_at(DetectorKind::nonfinite_stored, site),
                                    {mark, newest_});
    });
    return llvm::Constant::getNullValue(marks->getType());
  }

  llvm::Value* newest_;  // the details of the last that this work-item made
  // These are traced only if their one user's result is not finite. With how many wait for that in turn.
  llvm::DenseMap<const llvm::Value*, unsigned> deferred_;
  llvm::DenseSet<const llvm::Value*> garbage_;  // integers that are computed from a truncated number
};

}  // namespace

void add_nonfinite_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps) {
  NonfiniteValues(tool_context, traffic, steps).add(steps);
}

}  // namespace kautopsy::instrument
