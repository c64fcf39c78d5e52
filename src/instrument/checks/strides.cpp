#include "instrument/checks/strides.h"

#include <llvm/IR/Dominators.h>

namespace kautopsy::instrument {
namespace {

constexpr uint64_t small_number = uint64_t{1} << 30;
constexpr size_t most_visits = 20'000;

llvm::Value* is_within(Builder& builder, llvm::Value* value, uint64_t magnitude) {
  return builder.CreateICmpULT(builder.CreateAdd(value, builder.getInt64(magnitude)),
                               builder.getInt64(2 * magnitude));
}

}  // namespace

LoopStrides::LoopStrides(llvm::Loop& loop, const llvm::DominatorTree& dominators)
    : loop_(&loop),
      dominators_(&dominators),
      builder_(loop.getLoopPreheader()->getTerminator()),
      premise_(builder_.getTrue()),
      count_premise_(premise_) {
  llvm::SmallVector<llvm::BasicBlock*> exits;
  loop.getExitingBlocks(exits);
  for (llvm::BasicBlock* exit : exits) {
    auto* branch = llvm::dyn_cast<llvm::BranchInst>(exit->getTerminator());
    if (branch != nullptr && branch->isConditional() && dominators.dominates(exit, loop.getLoopLatch()) &&
        count_by(*branch))
      break;
  }
  count_premise_ = premise_;
}

bool LoopStrides::is_invariant(llvm::Value* value) {
  bool moved = false;
  return loop_->makeLoopInvariant(value, moved);
}

// The counter must run towards its limit, and pass it without overflow.
bool LoopStrides::count_by(llvm::BranchInst& exit) {
  auto* test = llvm::dyn_cast<llvm::ICmpInst>(exit.getCondition());
  if (test == nullptr || !test->getOperand(0)->getType()->isIntegerTy()) return false;
  llvm::CmpInst::Predicate how =
      loop_->contains(exit.getSuccessor(0)) ? test->getPredicate() : test->getInversePredicate();
  const unsigned side = is_invariant(test->getOperand(1)) ? 0 : 1;
  if (side == 1) how = llvm::CmpInst::getSwappedPredicate(how);
  llvm::Value* limit = test->getOperand(1 - side);
  if (llvm::ICmpInst::isEquality(how) || !is_invariant(limit)) return false;
  // A narrow counter that is widened for the test overflows as itself.
  llvm::Value* tested = test->getOperand(side);
  const bool is_widened =
      llvm::isa<llvm::SExtInst, llvm::ZExtInst>(tested) && tested->getType()->isIntegerTy(64);
  const std::optional<Stride> own =
      stride_of(is_widened ? llvm::cast<llvm::User>(tested)->getOperand(0) : tested, nullptr);
  if (!own) return false;

  llvm::Type* wide = builder_.getInt64Ty();
  const bool is_signed = is_widened ? llvm::isa<llvm::SExtInst>(tested) : test->isSigned();
  const Stride counter{builder_.CreateIntCast(own->start, wide, is_signed),
                       builder_.CreateSExt(own->step, wide)};
  limit = builder_.CreateIntCast(limit, wide, test->isSigned());
  const bool rises = llvm::ICmpInst::isLT(how) || llvm::ICmpInst::isLE(how);
  llvm::Value* distance =
      rises ? builder_.CreateSub(limit, counter.start) : builder_.CreateSub(counter.start, limit);
  if (llvm::CmpInst::isStrictPredicate(how)) distance = builder_.CreateSub(distance, builder_.getInt64(1));
  llvm::Value* pace = rises ? counter.step : builder_.CreateNeg(counter.step);
  llvm::Value* moves =
      builder_.CreateICmpULT(builder_.CreateSub(pace, builder_.getInt64(1)), builder_.getInt64(small_number));
  require(moves);
  require(builder_.CreateICmpULT(distance, builder_.getInt64(small_number)));
  require(is_within(builder_, counter.start, uint64_t{1} << 61));
  last_passed_ = builder_.CreateUDiv(distance, builder_.CreateSelect(moves, pace, builder_.getInt64(1)));
  llvm::Value* last_round = builder_.CreateAdd(last_passed_, builder_.getInt64(1));
  widened(*own, is_signed, last_round);
  if (test->isUnsigned())
    require(builder_.CreateIsNotNeg(builder_.CreateOr(counter.start, at_round(counter, last_round))));
  test_ = exit.getParent();
  return true;
}

llvm::Value* LoopStrides::last_round_of(const llvm::BasicBlock& block) {
  if (test_ == nullptr || dominators_->properlyDominates(test_, &block)) return last_passed_;
  return builder_.CreateAdd(last_passed_, builder_.getInt64(1));
}

llvm::Value* LoopStrides::at_round(const Stride& stride, llvm::Value* round) {
  require(is_within(builder_, stride.step, small_number));
  return builder_.CreateAdd(stride.start, builder_.CreateMul(stride.step, round));
}

// It moves in a straight line if it is still in its own type's range at the end.
Stride LoopStrides::widened(const Stride& stride, bool is_signed, llvm::Value* last_round) {
  llvm::Type* wide = builder_.getInt64Ty();
  const Stride result{builder_.CreateIntCast(stride.start, wide, is_signed),
                      builder_.CreateSExt(stride.step, wide)};
  llvm::Value* last = at_round(result, last_round);
  require(builder_.CreateICmpEQ(
      builder_.CreateIntCast(builder_.CreateTrunc(last, stride.start->getType()), wide, is_signed), last));
  return result;
}

std::optional<Stride> LoopStrides::counter_stride(llvm::PHINode& counter) {
  if (counter.getParent() != loop_->getHeader()) return std::nullopt;
  llvm::Value* step = llvm::Constant::getNullValue(counter.getType());
  for (llvm::Value* next = counter.getIncomingValueForBlock(loop_->getLoopLatch()); next != &counter;) {
    auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(next);
    const bool adds = operation != nullptr && operation->getOpcode() == llvm::Instruction::Add;
    if (operation == nullptr || (!adds && operation->getOpcode() != llvm::Instruction::Sub))
      return std::nullopt;
    const unsigned side = adds && is_invariant(operation->getOperand(0)) ? 0 : 1;
    if (!is_invariant(operation->getOperand(side))) return std::nullopt;
    step = builder_.CreateBinOp(operation->getOpcode(), step, operation->getOperand(side));
    next = operation->getOperand(1 - side);
  }
  return Stride{counter.getIncomingValueForBlock(loop_->getLoopPreheader()), step};
}

std::optional<Stride> LoopStrides::operation_stride(llvm::BinaryOperator& operation,
                                                    llvm::Value* last_round) {
  const llvm::Instruction::BinaryOps code = operation.getOpcode();
  const bool is_sum = code == llvm::Instruction::Add || code == llvm::Instruction::Sub;
  if (!is_sum && code != llvm::Instruction::Mul && code != llvm::Instruction::Shl) return std::nullopt;
  llvm::Value* left = operation.getOperand(0);
  llvm::Value* right = operation.getOperand(1);
  if (code == llvm::Instruction::Mul && is_invariant(left)) std::swap(left, right);
  if (!is_sum && !is_invariant(right)) return std::nullopt;
  const std::optional<Stride> a = stride_of(left, last_round);
  const std::optional<Stride> b = stride_of(right, last_round);
  if (!a || !b) return std::nullopt;
  return Stride{builder_.CreateBinOp(code, a->start, b->start),
                builder_.CreateBinOp(code, a->step, is_sum ? b->step : b->start)};
}

std::optional<Stride> LoopStrides::stride_of(llvm::Value* value, llvm::Value* last_round) {
  if (!value->getType()->isIntegerTy() || ++visits_ > most_visits) return std::nullopt;
  if (is_invariant(value)) return Stride{value, llvm::Constant::getNullValue(value->getType())};
  if (auto* counter = llvm::dyn_cast<llvm::PHINode>(value)) return counter_stride(*counter);
  if (auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(value))
    return operation_stride(*operation, last_round);
  if (!llvm::isa<llvm::TruncInst, llvm::SExtInst, llvm::ZExtInst>(value)) return std::nullopt;
  std::optional<Stride> source = stride_of(llvm::cast<llvm::User>(value)->getOperand(0), last_round);
  if (!source) return std::nullopt;
  if (!llvm::isa<llvm::TruncInst>(value)) {
    if (last_round == nullptr) return std::nullopt;
    source = widened(*source, llvm::isa<llvm::SExtInst>(value), last_round);
  }
  return Stride{builder_.CreateTrunc(source->start, value->getType()),
                builder_.CreateTrunc(source->step, value->getType())};
}

}  // namespace kautopsy::instrument
