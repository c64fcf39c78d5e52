#include "instrument/ir/undefined.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/SimplifyQuery.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

constexpr llvm::StringLiteral undefined_constant_note = "kautopsy.undefined";

bool may_overflow(const llvm::Instruction& operation) {
  if (!operation.hasNoSignedWrap()) return false;
  const llvm::SimplifyQuery query(operation.getDataLayout());
  const llvm::Value* left = operation.getOperand(0);
  const llvm::Value* right = operation.getOperand(1);
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(left);
  const auto* second = llvm::dyn_cast<llvm::ConstantInt>(right);
  constexpr auto never = llvm::OverflowResult::NeverOverflows;
  switch (operation.getOpcode()) {
    case llvm::Instruction::Add: return llvm::computeOverflowForSignedAdd(left, right, query) != never;
    case llvm::Instruction::Sub: return llvm::computeOverflowForSignedSub(left, right, query) != never;
    default: break;
  }
  if (first == nullptr || second == nullptr)
    return llvm::computeOverflowForSignedMul(left, right, query) != never;
  bool overflows = false;
  std::ignore = first->getValue().smul_ov(second->getValue(), overflows);
  return overflows;
}

bool may_fail_to_divide(const llvm::Instruction& division) {
  const auto* divisor = llvm::dyn_cast<llvm::Constant>(division.getOperand(1));
  if (divisor != nullptr && divisor->getType()->isVectorTy()) divisor = divisor->getSplatValue();
  return divisor == nullptr || divisor->isNullValue() || divisor->isAllOnesValue();
}

bool may_be_out_of_range(const llvm::Instruction& cast) {
  auto* number = llvm::dyn_cast<llvm::ConstantFP>(cast.getOperand(0));
  return number == nullptr || llvm::isa_and_nonnull<llvm::PoisonValue>(llvm::ConstantFoldCastOperand(
                                  cast.getOpcode(), number, cast.getType(), cast.getDataLayout()));
}

// Vectors are built up from poison.
bool is_undefined_constant(const llvm::Use& operand) {
  const llvm::User* user = operand.getUser();
  return llvm::isa<llvm::PoisonValue>(operand) &&
         (operand->getType()->isIntOrIntVectorTy() || operand->getType()->isFPOrFPVectorTy()) &&
         !llvm::isa<llvm::FreezeInst, llvm::ShuffleVectorInst>(user) &&
         (!llvm::isa<llvm::InsertElementInst>(user) || operand.getOperandNo() != 0);
}

}  // namespace

Hazard hazard_of(const llvm::Instruction& instruction) {
  const auto only_if = [](bool holds, Hazard hazard) { return holds ? hazard : Hazard::none; };
  if (instruction.isIntDivRem()) return only_if(may_fail_to_divide(instruction), Hazard::division);
  switch (instruction.getOpcode()) {
    case llvm::Instruction::Freeze:
      return only_if(instruction.getMetadata(undefined_constant_note) != nullptr, Hazard::constant);
    case llvm::Instruction::FPToSI:
    case llvm::Instruction::FPToUI: return only_if(may_be_out_of_range(instruction), Hazard::conversion);
    case llvm::Instruction::Add:
    case llvm::Instruction::Sub:
    case llvm::Instruction::Mul: return only_if(may_overflow(instruction), Hazard::overflow);
    default: break;
  }
  const llvm::StringRef name = builtin_name(instruction);
  return only_if(name.starts_with("convert_") && !name.contains("_sat") &&
                     instruction.getType()->isIntOrIntVectorTy() &&
                     instruction.getOperand(0)->getType()->isFPOrFPVectorTy(),
                 Hazard::conversion);
}

void keep_undefined_constants(llvm::Function& function) {
  for (llvm::Instruction& user : llvm::instructions(function)) {
    for (llvm::Use& operand : user.operands()) {
      if (!is_undefined_constant(operand)) continue;
      auto* merge = llvm::dyn_cast<llvm::PHINode>(&user);
      llvm::BasicBlock* way = merge != nullptr ? merge->getIncomingBlock(operand) : nullptr;
      llvm::Instruction* place = way != nullptr ? way->getTerminator() : &user;
      auto* value = new llvm::FreezeInst(operand, "", place->getIterator());
      value->setDebugLoc(place->getDebugLoc());
      value->setMetadata(undefined_constant_note, llvm::MDNode::get(user.getContext(), {}));
      if (way != nullptr) {
        merge->setIncomingValueForBlock(way, value);
      } else {
        operand.set(value);
      }
    }
  }
}

}  // namespace kautopsy::instrument
