#include "instrument/checks/undefined_arithmetic.h"

#include "instrument/checks/building.h"

namespace kautopsy::instrument {
namespace {

constexpr uint64_t first_operation_mark = 0xff;

// These give all ones in each lane that is undefined, and otherwise zero.

llvm::Value* overflowed_lanes(Builder& builder, llvm::Instruction& operation) {
  llvm::Value* left = operation.getOperand(0);
  llvm::Value* right = operation.getOperand(1);
  llvm::Type* type = operation.getType();
  const auto sign_of = [&](llvm::Value* value) {
    return builder.CreateAShr(value, type->getScalarSizeInBits() - 1);
  };
  // Computed anew with wrapping, since the driver may take it that the signed one does not overflow.
  const auto code = static_cast<llvm::Instruction::BinaryOps>(operation.getOpcode());
  llvm::Value* wrapped = builder.CreateBinOp(code, left, right);
  if (code != llvm::Instruction::Mul) {
    llvm::Value* turned = builder.CreateXor(left, wrapped);
    return sign_of(
        builder.CreateAnd(turned, builder.CreateXor(right, code == llvm::Instruction::Add ? wrapped : left)));
  }
  llvm::Value* high = call_builtin(
      builder, type->isIntegerTy(64) ? "KAUTOPSY_HIGH_LONG" : "KAUTOPSY_HIGH_INT", type, {left, right});
  return builder.CreateSExt(builder.CreateICmpNE(high, sign_of(wrapped)), type);
}

// It then divides by 1 in those lanes, or compilers would conclude from the division that there are none.
llvm::Value* undivided_lanes(llvm::Instruction& division) {
  Builder builder(&division);
  llvm::Type* type = division.getType();
  const auto is = [&](unsigned operand, const llvm::APInt& number) {
    return builder.CreateSExt(
        builder.CreateICmpEQ(division.getOperand(operand), llvm::ConstantInt::get(type, number)), type);
  };
  const unsigned bits = type->getScalarSizeInBits();
  llvm::Value* lanes = is(1, llvm::APInt::getZero(bits));
  if (division.getOpcode() == llvm::Instruction::SDiv || division.getOpcode() == llvm::Instruction::SRem) {
    llvm::Value* is_least = is(0, llvm::APInt::getSignedMinValue(bits));
    lanes = builder.CreateOr(lanes, builder.CreateAnd(is_least, is(1, llvm::APInt::getAllOnes(bits))));
  }
  llvm::Value* others = builder.CreateAnd(division.getOperand(1), builder.CreateNot(lanes));
  division.setOperand(1, builder.CreateSub(others, lanes));
  return lanes;
}

llvm::Value* unconverted_lanes(Builder& builder, llvm::Instruction& conversion) {
  const llvm::StringRef name = builtin_name(conversion);
  llvm::Type* type = conversion.getType();
  llvm::Value* number = conversion.getOperand(0);
  for (const auto& [suffix, function] : {std::pair("_rte", "rint"), {"_rtp", "ceil"}, {"_rtn", "floor"}}) {
    if (name.ends_with(suffix)) number = call_builtin(builder, function, number->getType(), {number});
  }
  const bool is_unsigned = llvm::isa<llvm::FPToUIInst>(conversion) || name.starts_with("convert_u");
  const unsigned bits = type->getScalarSizeInBits();
  const llvm::APInt too_large = llvm::APInt::getOneBitSet(bits + 2, is_unsigned ? bits : bits - 1);
  const llvm::APInt too_small = is_unsigned ? llvm::APInt::getAllOnes(bits + 2) : ~too_large;
  const auto passes = [&](llvm::CmpInst::Predicate how, const llvm::APInt& limit,
                          llvm::RoundingMode outwards) {
    llvm::APFloat rounded(number->getType()->getScalarType()->getFltSemantics());
    rounded.convertFromAPInt(limit, true, outwards);
    return builder.CreateSExt(
        builder.CreateFCmp(how, number, llvm::ConstantFP::get(number->getType(), rounded)), type);
  };
  llvm::Value* is_above = passes(llvm::CmpInst::FCMP_OGT, too_small, llvm::RoundingMode::TowardNegative);
  return builder.CreateNot(builder.CreateAnd(
      is_above, passes(llvm::CmpInst::FCMP_OLT, too_large, llvm::RoundingMode::TowardPositive)));
}

// Without the calls that lead there, so that a helper is one place however often it is used.
TwinSite operation_site(const llvm::Instruction& operation) {
  TwinSite site = site_of(operation);
  site.size = operation.getType()->getScalarSizeInBits() / 8;
  site.places.resize(std::min<size_t>(site.places.size(), 1));
  return site;
}

// A mark is in the lowest byte of its lane, and numbers the operation. The earlier that is, the larger its
// mark, so that the first of several is blamed.
class UndefinedResults : public Marks {
 public:
  UndefinedResults(ToolContext& tool_context, const Traffic& traffic, const Steps& steps,
                   const llvm::DenseSet<const llvm::Instruction*>& operations)
      : Marks(tool_context, traffic),
        first_detector_(static_cast<uint32_t>(tool_context.twin().shadows.detectors.size())) {
    for (const llvm::Instruction* step : steps) {
      if (!operations.contains(step)) continue;
      // Those for which no mark is left share the last, which has no place.
      const bool has_room =
          tool_context.twin().shadows.detectors.size() - first_detector_ < first_operation_mark - 1;
      const uint32_t detector = tool_context.detector_at(DetectorKind::undefined_operation,
                                                         has_room ? operation_site(*step) : TwinSite{});
      own_marks_[step] = first_operation_mark - (detector - first_detector_);
    }
  }

 private:
  bool starts_marked(uint32_t /*object*/) const override { return false; }
  std::optional<Mirror> mirror_of(uint32_t object) override { return new_mirror(object, 0); }
  bool makes_marks(const llvm::Instruction& instruction) const override {
    return own_marks_.contains(&instruction);
  }
  bool passes_marks(const llvm::Instruction& instruction) const override {
    return is_computed_from_operands(instruction);
  }

  static llvm::Value* in_lanes_of(Builder& builder, llvm::Value* marks, llvm::Type* type) {
    if (is_zero(marks)) return llvm::Constant::getNullValue(type);
    if (lane_count(*marks->getType()) != lane_count(*type)) {
      marks = largest_lane(builder, marks);
      if (type->isVectorTy())
        marks = builder.CreateVectorSplat(static_cast<unsigned>(lane_count(*type)), marks);
    }
    return builder.CreateZExtOrTrunc(marks, type);
  }

  llvm::Value* own_marks(Builder& builder, llvm::Instruction& operation) const {
    llvm::Constant* mark = llvm::ConstantInt::get(type_for(&operation), own_marks_.lookup(&operation));
    if (llvm::isa<llvm::FreezeInst>(operation)) return mark;
    if (operation.isIntDivRem()) return builder.CreateAnd(undivided_lanes(operation), mark);
    return builder.CreateAnd(
        operation.isBinaryOp() ? overflowed_lanes(builder, operation) : unconverted_lanes(builder, operation),
        mark);
  }

  llvm::Value* of_result(Builder& builder, llvm::Instruction& instruction) override {
    llvm::Type* type = type_for(&instruction);
    llvm::Value* marks = llvm::Constant::getNullValue(type);
    for (llvm::Value* operand : instruction.operand_values()) {
      if (may_have_marks(operand)) marks = larger(builder, marks, in_lanes_of(builder, of(operand), type));
    }
    if (llvm::is_contained(std::initializer_list<unsigned>{llvm::Instruction::And, llvm::Instruction::Or,
                                                           llvm::Instruction::Mul},
                           instruction.getOpcode()))
      marks = unless_settled(builder, instruction, marks);
    return makes_marks(instruction) ? larger(builder, marks, own_marks(builder, instruction)) : marks;
  }

  llvm::Value* of_choice(Builder& builder, llvm::Value* condition, llvm::Value* marks) override {
    return larger(builder, marks, in_lanes_of(builder, of(condition), marks->getType()));
  }

  llvm::Value* of_update(Builder& builder, llvm::Value* old, llvm::Value* given) override {
    return larger(builder, old, given);
  }

  void report(Builder& builder, DetectorKind kind, const TwinSite& site, llvm::Value* marks) {
    only_if(builder, has_any(builder, marks), [&] {
      tool_context().call_with_slot(
          builder, "kautopsy_note_use", builder.getVoidTy(), tool_context().detector_at(kind, site),
          {largest_lane(builder, marks), builder.getInt64(first_detector_ + first_operation_mark)});
    });
  }

  llvm::Value* at_exit(Builder& builder, const TwinSite& site, llvm::Value* marks) override {
    report(builder, DetectorKind::arithmetic_result, site, marks);
    return llvm::Constant::getNullValue(marks->getType());
  }

  void inspect(llvm::Instruction& instruction) override {
    for_each_decision(
        instruction, [&](Builder& builder, bool is_branch, const TwinSite& site, llvm::Value* marks) {
          report(builder, is_branch ? DetectorKind::arithmetic_branch : DetectorKind::arithmetic_address,
                 site, marks);
        });
  }

  uint32_t first_detector_;
  llvm::DenseMap<const llvm::Instruction*, uint64_t> own_marks_;
};

}  // namespace

void add_arithmetic_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps,
                           const llvm::DenseSet<const llvm::Instruction*>& operations) {
  if (!operations.empty()) UndefinedResults(tool_context, traffic, steps, operations).add(steps);
}

}  // namespace kautopsy::instrument
