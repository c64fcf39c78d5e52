#include "instrument/checks/spinning.h"

#include <llvm/IR/Dominators.h>

#include "instrument/checks/building.h"
#include "instrument/front/source_names.h"

namespace kautopsy::instrument {
namespace {

constexpr uint64_t rounds_between_notes = 1024;

llvm::Value* without_casts(llvm::Value* value) {
  while (llvm::isa<llvm::SExtInst, llvm::ZExtInst, llvm::TruncInst>(value))
    value = llvm::cast<llvm::User>(value)->getOperand(0);
  return value;
}

// 1 if it is certainly positive, -1 if negative, and otherwise 0.
int sign_of_step(llvm::Value* step) {
  step = without_casts(step);
  if (const auto* number = llvm::dyn_cast<llvm::ConstantInt>(step))
    return number->isNegative() ? -1 : static_cast<int>(!number->isZero());
  if (const auto* product = llvm::dyn_cast<llvm::MulOperator>(step))
    return sign_of_step(product->getOperand(0)) * sign_of_step(product->getOperand(1));
  const llvm::StringRef name = builtin_name(*step);
  return name.starts_with("get_") && (name.ends_with("_size") || name == "get_num_groups") ? 1 : 0;
}

// 1 if the value rises in every round, -1 if it falls, and otherwise 0.
int direction_of(llvm::Value* value, const llvm::Loop& loop) {
  value = without_casts(value);
  if (auto* sum = llvm::dyn_cast<llvm::AddOperator>(value);
      sum != nullptr && loop.isLoopInvariant(sum->getOperand(1)))
    return direction_of(sum->getOperand(0), loop);
  const auto* counter = llvm::dyn_cast<llvm::PHINode>(value);
  // A narrow one may wrap before it reaches its limit.
  if (counter == nullptr || counter->getParent() != loop.getHeader() || loop.getLoopLatch() == nullptr ||
      counter->getType()->getScalarSizeInBits() < 32)
    return 0;
  const auto* next = llvm::dyn_cast<llvm::BinaryOperator>(
      without_casts(counter->getIncomingValueForBlock(loop.getLoopLatch())));
  if (next == nullptr || without_casts(next->getOperand(0)) != counter) return 0;
  const int sign = sign_of_step(next->getOperand(1));
  switch (next->getOpcode()) {
    case llvm::Instruction::Add: return sign;
    case llvm::Instruction::Sub: return -sign;
    case llvm::Instruction::Shl:
    case llvm::Instruction::Mul: {
      const auto* start = llvm::dyn_cast<llvm::ConstantInt>(
          counter->getIncomingValue(loop.contains(counter->getIncomingBlock(0)) ? 1 : 0));
      return start != nullptr && !start->isZero() ? sign : 0;
    }
    case llvm::Instruction::LShr:
    case llvm::Instruction::AShr:
    case llvm::Instruction::UDiv:
    case llvm::Instruction::SDiv: return -sign;
    default: return 0;
  }
}

bool stays_the_same(llvm::Value* value, const llvm::Loop& loop, unsigned depth = 0) {
  if (loop.isLoopInvariant(value)) return true;
  auto& step = llvm::cast<llvm::Instruction>(*value);
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(&step);
  if (depth > 8 || llvm::isa<llvm::PHINode>(step) ||
      (load != nullptr ? load->isVolatile() : step.mayReadOrWriteMemory()))
    return false;
  return llvm::all_of(step.operand_values(),
                      [&](llvm::Value* operand) { return stays_the_same(operand, loop, depth + 1); });
}

// Whether it is a test like `i < n` of a counter that moves towards failing it. `i >= 0` never fails without
// a sign.
bool is_counting_test(llvm::Value* condition, const llvm::Loop& loop) {
  // `a && b` goes on only if both hold.
  if (auto* both = llvm::dyn_cast<llvm::PHINode>(condition);
      both != nullptr && both->getNumIncomingValues() == 2 && is_zero(both->getIncomingValue(0))) {
    const auto* first = llvm::dyn_cast<llvm::BranchInst>(both->getIncomingBlock(0)->getTerminator());
    return both->getParent() != loop.getHeader() &&
           (is_counting_test(both->getIncomingValue(1), loop) ||
            (first != nullptr && first->isConditional() && first->getSuccessor(1) == both->getParent() &&
             is_counting_test(first->getCondition(), loop)));
  }
  const auto* test = llvm::dyn_cast<llvm::ICmpInst>(condition);
  if (test == nullptr || test->isEquality() || !stays_the_same(test->getOperand(1), loop)) return false;
  const llvm::CmpInst::Predicate how = test->getPredicate();
  const int direction = direction_of(test->getOperand(0), loop);
  if (llvm::ICmpInst::isLT(how) || llvm::ICmpInst::isLE(how)) return direction > 0;
  return direction < 0 && how != llvm::CmpInst::ICMP_UGE;
}

}  // namespace

std::vector<llvm::BasicBlock*> find_open_loops(const llvm::LoopInfo& loops, Twin& twin) {
  std::vector<llvm::BasicBlock*> headers;
  for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
    llvm::SmallVector<llvm::BasicBlock*> exiting;
    loop->getExitingBlocks(exiting);
    const auto counts = [&](llvm::BasicBlock* block) {
      const auto* branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
      return branch != nullptr && loop->contains(branch->getSuccessor(0)) &&
             is_counting_test(branch->getCondition(), *loop);
    };
    if (llvm::any_of(exiting, counts) || headers.size() == most_watched_loops) continue;
    // The test that fails to end it says more than its first line. A branch has the place of its whole
    // statement.
    const llvm::Instruction* place = (exiting.empty() ? loop->getHeader() : exiting.front())->getTerminator();
    const auto* test = llvm::dyn_cast<llvm::Instruction>(place->getOperand(0));
    if (test != nullptr && test->getParent() == place->getParent() && !places_of(*test).empty()) place = test;
    twin.loops.push_back({.operation = "loop", .places = places_of(*place)});
    headers.push_back(loop->getHeader());
  }
  return headers;
}

void count_rounds(TwinFrame& frame, std::span<llvm::BasicBlock* const> headers) {
  if (headers.empty()) return;
  const llvm::DominatorTree dominators(frame.function());
  std::vector<llvm::Instruction*> counts;
  for (llvm::BasicBlock* header : headers) {
    llvm::PHINode* before =
        llvm::PHINode::Create(llvm::Type::getInt64Ty(header->getContext()), 2, "", header->begin());
    Builder builder(header, header->getFirstInsertionPt());
    llvm::Value* rounds = builder.CreateAdd(before, builder.getInt64(1));
    for (llvm::BasicBlock* way : llvm::predecessors(header))
      before->addIncoming(dominators.dominates(header, way) ? rounds : builder.getInt64(0), way);
    counts.push_back(llvm::cast<llvm::Instruction>(rounds));
  }
  for (size_t loop = 0; loop < counts.size(); ++loop) {
    Builder builder(counts[loop]->getNextNode());
    only_if(builder, builder.CreateIsNull(builder.CreateAnd(counts[loop], rounds_between_notes - 1)), [&] {
      llvm::Value* spin = builder.CreateAdd(
          builder.CreateMul(counts[loop], builder.getInt64(most_watched_loops)), builder.getInt64(loop));
      call_builtin(builder, "KAUTOPSY_SPIN", builder.getVoidTy(), {frame.report(), spin});
    });
  }
}

}  // namespace kautopsy::instrument
