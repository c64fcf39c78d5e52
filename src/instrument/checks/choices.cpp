#include "instrument/checks/choices.h"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>

#include <numeric>

namespace kautopsy::instrument {

bool all_choices(const llvm::Value& value, SeenValues& seen,
                 llvm::function_ref<bool(const llvm::Value&)> holds) {
  if (!seen.insert(&value).second) return true;
  if (!llvm::isa<llvm::PHINode, llvm::SelectInst>(value)) return holds(value);
  const auto choices = llvm::drop_begin(llvm::cast<llvm::User>(value).operand_values(),
                                        llvm::isa<llvm::SelectInst>(value) ? 1 : 0);
  return llvm::all_of(choices, [&](const llvm::Value* choice) { return all_choices(*choice, seen, holds); });
}

// Offsets are sums of products.
bool is_multiple(const llvm::Value& offset, uint64_t unit, SeenValues& seen) {
  return unit == 1 || all_choices(offset, seen, [&](const llvm::Value& value) {
           if (const auto* number = llvm::dyn_cast<llvm::ConstantInt>(&value))
             return number->getZExtValue() % unit == 0;
           const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&value);
           if (operation == nullptr) return false;
           if (operation->getOpcode() == llvm::Instruction::Add)
             return is_multiple(*operation->getOperand(0), unit, seen) &&
                    is_multiple(*operation->getOperand(1), unit, seen);
           const auto* factor = llvm::dyn_cast<llvm::ConstantInt>(operation->getOperand(1));
           if (operation->getOpcode() != llvm::Instruction::Mul || factor == nullptr) return false;
           const uint64_t rest = unit / std::gcd(unit, factor->getZExtValue());
           SeenValues others;
           return rest == 1 || (rest < unit && is_multiple(*operation->getOperand(0), rest, others));
         });
}

}  // namespace kautopsy::instrument
