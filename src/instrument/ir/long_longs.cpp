#include "instrument/ir/long_longs.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Support/KnownBits.h>

namespace kautopsy::instrument {
namespace {

constexpr unsigned long_bits = 64;

bool is_long_long(const llvm::Value* value) { return value->getType()->isIntegerTy(2 * long_bits); }

bool can_be_narrowed(const llvm::Instruction& operation) {
  using Opcode = llvm::Instruction;
  const auto fits_in_long = [&](const llvm::Value* value) {
    return llvm::computeKnownBits(value, operation.getDataLayout()).countMinLeadingZeros() >= long_bits;
  };
  const auto is_unknown_constant = [](const llvm::Value* value) {
    return llvm::isa<llvm::ConstantExpr>(value);
  };
  if (llvm::any_of(operation.operands(), is_unknown_constant)) return false;
  switch (operation.getOpcode()) {
    case Opcode::ZExt:
    case Opcode::SExt:
    case Opcode::Trunc:
    case Opcode::Add:
    case Opcode::Sub:
    case Opcode::Mul:
    case Opcode::And:
    case Opcode::Or:
    case Opcode::Xor:
    case Opcode::Shl:
    case Opcode::Select:
    case Opcode::Freeze:
    case Opcode::PHI: return true;
    case Opcode::LShr:
    case Opcode::AShr:
    case Opcode::UDiv:
    case Opcode::SDiv:
    case Opcode::URem:
    case Opcode::SRem:
    case Opcode::ICmp:
    case Opcode::UIToFP:
    case Opcode::SIToFP: return llvm::all_of(operation.operands(), fits_in_long);
    default: return false;
  }
}

class Narrower {
 public:
  explicit Narrower(llvm::LLVMContext& context) : builder_(context) {}

  // Each operation comes after those that it uses, but for a PHI's.
  void replace(llvm::ArrayRef<llvm::Instruction*> operations) {
    for (llvm::Instruction* operation : operations) {
      builder_.SetInsertPoint(operation);
      llvm::Value* narrow = lows_[operation] = narrowed(*operation);
      if (!is_long_long(operation)) operation->replaceAllUsesWith(narrow);
    }
    for (llvm::Instruction* operation : operations) {
      auto* merge = llvm::dyn_cast<llvm::PHINode>(operation);
      for (unsigned index = 0; merge != nullptr && index < merge->getNumIncomingValues(); ++index) {
        llvm::cast<llvm::PHINode>(low_of(merge))
            ->addIncoming(low_of(merge->getIncomingValue(index)), merge->getIncomingBlock(index));
      }
    }
    for (llvm::Instruction* operation : operations) operation->dropAllReferences();
    for (llvm::Instruction* operation : operations) operation->eraseFromParent();
  }

 private:
  llvm::Value* low_of(llvm::Value* value) {
    if (!is_long_long(value)) return value;
    return llvm::isa<llvm::Constant>(value) ? builder_.CreateTrunc(value, builder_.getInt64Ty())
                                            : lows_.lookup(value);
  }

  llvm::Value* shifted(llvm::Instruction::BinaryOps code, llvm::Value* number, llvm::Value* distance) {
    llvm::Value* result = builder_.CreateBinOp(code, number, builder_.CreateAnd(distance, long_bits - 1));
    return builder_.CreateSelect(builder_.CreateICmpULT(distance, builder_.getInt64(long_bits)), result,
                                 builder_.getInt64(0));
  }

  // Operands that must fit are not negative, so the unsigned operation stands for the signed one too.
  llvm::Value* narrowed(llvm::Instruction& operation) {
    using Opcode = llvm::Instruction;
    const auto low = [&](unsigned index) { return low_of(operation.getOperand(index)); };
    llvm::Type* type = is_long_long(&operation) ? builder_.getInt64Ty() : operation.getType();
    switch (operation.getOpcode()) {
      case Opcode::PHI: return builder_.CreatePHI(type, operation.getNumOperands());
      case Opcode::Freeze: {
        llvm::Instruction* unset = builder_.Insert(new llvm::FreezeInst(low(0)));
        unset->copyMetadata(operation);
        return unset;
      }
      case Opcode::ZExt:
      case Opcode::Trunc: return builder_.CreateZExtOrTrunc(low(0), type);
      case Opcode::SExt: return builder_.CreateSExt(low(0), type);
      case Opcode::UIToFP:
      case Opcode::SIToFP: return builder_.CreateUIToFP(low(0), type);
      case Opcode::Select: return builder_.CreateSelect(low(0), low(1), low(2));
      case Opcode::ICmp:
        return builder_.CreateICmp(llvm::cast<llvm::ICmpInst>(operation).getUnsignedPredicate(), low(0),
                                   low(1));
      case Opcode::Shl: return shifted(Opcode::Shl, low(0), low(1));
      case Opcode::LShr:
      case Opcode::AShr: return shifted(Opcode::LShr, low(0), low(1));
      case Opcode::SDiv: return builder_.CreateUDiv(low(0), low(1));
      case Opcode::SRem: return builder_.CreateURem(low(0), low(1));
      default:
        return builder_.CreateBinOp(llvm::cast<llvm::BinaryOperator>(operation).getOpcode(), low(0), low(1));
    }
  }

  llvm::IRBuilder<> builder_;
  llvm::DenseMap<llvm::Value*, llvm::Value*> lows_;
};

}  // namespace

void narrow_long_longs(llvm::Function& function) {
  std::vector<llvm::Instruction*> operations;
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(&function)) {
    for (llvm::Instruction& operation : *block) {
      if (!is_long_long(&operation) && llvm::none_of(operation.operands(), is_long_long)) continue;
      if (!can_be_narrowed(operation)) return;
      operations.push_back(&operation);
    }
  }
  Narrower(function.getContext()).replace(operations);
}

}  // namespace kautopsy::instrument
