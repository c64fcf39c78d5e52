#include "instrument/signature/coverage.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

#include <algorithm>
#include <set>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

using Blocks = std::set<const llvm::BasicBlock*>;

// A narrower integer than 32 bits wraps around in launches of ordinary sizes.
bool is_global_id(const llvm::Value* value) {
  while (llvm::isa<llvm::SExtInst, llvm::ZExtInst, llvm::TruncInst>(value) &&
         value->getType()->getScalarSizeInBits() >= 32)
    value = llvm::cast<llvm::CastInst>(value)->getOperand(0);
  if (builtin_name(*value) != "get_global_id") return false;
  const auto* dimension =
      llvm::dyn_cast<llvm::ConstantInt>(llvm::cast<llvm::CallBase>(value)->getArgOperand(0));
  return dimension != nullptr && dimension->isZero();
}

bool is_widened(const llvm::Value* value, const llvm::Argument& parameter) {
  while (llvm::isa<llvm::SExtInst, llvm::ZExtInst>(value))
    value = llvm::cast<llvm::CastInst>(value)->getOperand(0);
  return value == &parameter;
}

// The offset of the address in `parameter[id]`, if it is always the same.
std::optional<int64_t> offset_in_own_element(const Address& address, const llvm::Argument& parameter,
                                             int64_t element_size) {
  const llvm::DataLayout& layout = parameter.getParent()->getParent()->getDataLayout();
  const unsigned width = layout.getIndexTypeSizeInBits(parameter.getType());
  llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> terms;
  llvm::APInt offset(width, 0);
  const llvm::Value* pointer = address.pointer->stripPointerCasts();
  while (const auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer)) {
    if (!step->collectOffset(layout, width, terms, offset)) return std::nullopt;
    pointer = step->getPointerOperand()->stripPointerCasts();
  }
  llvm::APInt stride(width, 0);
  for (const auto& [index, scale] : terms) {
    if (!is_global_id(index)) return std::nullopt;
    stride += scale;
  }
  if (const auto* constant = llvm::dyn_cast_or_null<llvm::ConstantInt>(address.index)) {
    offset += constant->getZExtValue() * address.scale;
  } else if (address.index != nullptr) {
    if (!is_global_id(address.index)) return std::nullopt;
    stride += address.scale;
  }
  if (pointer != &parameter || stride != element_size || !offset.isSignedIntN(32)) return std::nullopt;
  return offset.getSExtValue();
}

// The value of a condition for the work-items whose id is less than the bound, if that decides it.
std::optional<bool> outcome_below(const llvm::Value& condition, const llvm::Argument& bound) {
  const auto* operation = llvm::dyn_cast<llvm::Instruction>(&condition);
  if (operation == nullptr) return std::nullopt;
  if (llvm::isa<llvm::ZExtInst, llvm::TruncInst>(operation) || builtin_name(condition) == "expect")
    return outcome_below(*operation->getOperand(0), bound);
  const auto* comparison = llvm::dyn_cast<llvm::ICmpInst>(operation);
  const bool is_not = operation->getOpcode() == llvm::Instruction::Xor && condition.getType()->isIntegerTy(1);
  if (comparison == nullptr && !is_not) return std::nullopt;
  const llvm::Value* left = operation->getOperand(0);
  const llvm::Value* right = operation->getOperand(1);
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(right)) {
    const std::optional<bool> inner = outcome_below(*left, bound);
    if (!inner) return std::nullopt;
    if (is_not) return *inner != constant->isOne();
    return llvm::ICmpInst::compare(llvm::APInt(constant->getBitWidth(), *inner ? 1 : 0), constant->getValue(),
                                   comparison->getPredicate());
  }
  if (is_not) return std::nullopt;
  llvm::CmpInst::Predicate predicate = comparison->getPredicate();
  if (is_global_id(right)) {
    std::swap(left, right);
    predicate = comparison->getSwappedPredicate();
  }
  const bool is_less = llvm::ICmpInst::isLT(predicate);
  if (!is_global_id(left) || !is_widened(right, bound) || (!is_less && !llvm::ICmpInst::isGE(predicate)))
    return std::nullopt;
  return is_less;
}

// Whether a work-item can finish without running one of the blocks. `bound` may be null.
bool can_avoid(const Blocks& blocks, const llvm::Function& kernel, const llvm::Argument* bound) {
  Blocks closed = blocks;
  llvm::SmallVector<const llvm::BasicBlock*> open{&kernel.getEntryBlock()};
  while (!open.empty()) {
    const llvm::BasicBlock* block = open.pop_back_val();
    if (!closed.insert(block).second) continue;
    if (llvm::succ_empty(block)) return true;
    const auto* branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
    const bool may_be_decided = bound != nullptr && branch != nullptr && branch->isConditional();
    if (const auto outcome = may_be_decided ? outcome_below(*branch->getCondition(), *bound) : std::nullopt) {
      open.push_back(branch->getSuccessor(*outcome ? 0 : 1));
    } else {
      llvm::append_range(open, llvm::successors(block));
    }
  }
  return false;
}

struct OwnWrite {
  const Access* access;
  int64_t offset;

  bool covers(int64_t start, int64_t size) const {
    if (start < offset || start + size > offset + access->size) return false;
    const int64_t lane_size = std::max<int64_t>(bytes_in(access->number), 1);
    for (int64_t lane = (start - offset) / lane_size; lane * lane_size < start - offset + size; ++lane) {
      if (is_put_back(*access, lane)) return false;
    }
    return true;
  }
};

// For each number of the element, the blocks that write it.
std::set<Blocks> writers_of_numbers(const Element& element, std::span<const OwnWrite> writes) {
  std::set<Blocks> writers;
  for (const Field& field : element.fields) {
    const int64_t size = bytes_in(field.dtype);
    for (uint32_t lane = 0; lane < field.lanes; ++lane) {
      Blocks blocks;
      for (const OwnWrite& write : writes) {
        if (write.covers(static_cast<int64_t>(field.offset) + (lane * size), size))
          blocks.insert(write.access->instruction->getParent());
      }
      if (blocks.empty()) return {};
      writers.insert(std::move(blocks));
    }
  }
  return writers;
}

}  // namespace

std::optional<Coverage> coverage_of(const llvm::Argument& parameter, const Element& element,
                                    const MemoryUse& memory) {
  if (!element.is_complete) return std::nullopt;
  std::vector<OwnWrite> writes;
  for (const Handling& touch : memory.touches_of(parameter)) {
    if (!touch.access->writes() || !touch.access->is_certain) continue;
    if (const auto offset = offset_in_own_element(touch.access->address, parameter, element.size))
      writes.push_back({touch.access, *offset});
  }
  const std::set<Blocks> writers = writers_of_numbers(element, writes);
  if (writers.empty()) return std::nullopt;
  const llvm::Function& kernel = *parameter.getParent();
  const auto is_certain_below = [&](const llvm::Argument* bound) {
    return std::ranges::none_of(writers,
                                [&](const Blocks& blocks) { return can_avoid(blocks, kernel, bound); });
  };
  if (is_certain_below(nullptr)) return Coverage{};
  for (const llvm::Argument& bound : kernel.args()) {
    if (bound.getType()->isIntegerTy() && is_certain_below(&bound)) return Coverage{bound.getArgNo()};
  }
  return std::nullopt;
}

}  // namespace kautopsy::instrument
