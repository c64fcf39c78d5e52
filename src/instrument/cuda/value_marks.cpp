#include "instrument/cuda/value_marks.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

using llvm::Instruction;
using threads::computed_mark;
using threads::marked_bytes;

unsigned bytes_of(const Type* type) {
  return type->isPointerTy() ? 8 : (type->getScalarSizeInBits() + 7) / 8;
}
uint32_t all_bytes_of(const Type* type) { return (1U << bytes_of(type)) - 1; }

Value* stronger(Emitter& emit, Value* one, Value* other) {
  if (is_clean(one) || is_clean(other)) return is_clean(one) ? other : one;
  return emit.CreateBinaryIntrinsic(llvm::Intrinsic::umax, one, other);
}

Value* unless(Emitter& emit, Value* is_harmless, Value* mark) {
  return is_clean(mark) ? mark : emit.CreateSelect(is_harmless, emit.number(0), mark);
}

// Moves its bytes up by `shift`, and keeps those in `kept`.
Value* with_bytes(Emitter& emit, Value* mark, int shift, uint32_t kept) {
  if (is_clean(mark)) return mark;
  Value* bytes = emit.CreateAnd(mark, marked_bytes);
  bytes = emit.CreateAnd(shift >= 0 ? emit.CreateShl(bytes, shift) : emit.CreateLShr(bytes, -shift), kept);
  return unless(emit, emit.CreateIsNull(bytes), emit.CreateOr(emit.CreateAnd(mark, ~marked_bytes), bytes));
}

Value* spread(Emitter& emit, Value* mark) {
  return is_clean(mark) ? mark : unless(emit, emit.CreateIsNull(mark), emit.CreateOr(mark, marked_bytes));
}

StringRef operation_name(const Instruction& instruction) {
  switch (instruction.getOpcode()) {
    case Instruction::FAdd: return "+";
    case Instruction::FSub: return "-";
    case Instruction::FMul: return "*";
    case Instruction::FDiv: return "/";
    case Instruction::FRem: return "fmod";
    case Instruction::Call: break;
    default: return "conversion";
  }
  StringRef name = callee_name(llvm::cast<llvm::CallInst>(instruction));
  if (name.consume_front("llvm.")) name = name.split('.').first;
  name.consume_front(simulator::libdevice_prefix);
  return name == "fmuladd" ? "multiply-add" : name;
}

}  // namespace

bool can_be_marked(const Type* type) {
  return (type->isIntOrPtrTy() || type->isFloatingPointTy()) && bytes_of(type) <= sizeof(uint64_t);
}

bool is_clean(const Value* mark) {
  return llvm::isa<Constant>(mark) && llvm::cast<Constant>(mark)->isNullValue();
}

llvm::CallInst* ask_if(Emitter& emit, Value* condition, StringRef entry, Type* result,
                       ArrayRef<Value*> arguments) {
  Instruction* place = &*emit.GetInsertPoint();
  emit.SetInsertPoint(
      llvm::SplitBlockAndInsertIfThen(condition, place->getIterator(), false,
                                      llvm::MDBuilder(emit.getContext()).createUnlikelyBranchWeights()));
  llvm::CallInst* call = emit.ask(entry, result, arguments);
  emit.SetInsertPoint(place);
  return call;
}

Value* ValueMarks::of(Value* value) const {
  Value* mark = marks_.lookup(value);
  return mark != nullptr ? mark : llvm::ConstantInt::get(Type::getInt32Ty(value->getContext()), 0);
}

Value* ValueMarks::of_all(Emitter& emit, ArrayRef<Value*> values) const {
  Value* mark = emit.number(0);
  for (Value* value : values) mark = stronger(emit, mark, of(value));
  return mark;
}

// Only what is undefined passes through arithmetic on integers.
Value* ValueMarks::computed(Emitter& emit, ArrayRef<Value*> operands) const {
  Value* mark = of_all(emit, operands);
  return is_clean(mark)
             ? mark
             : unless(emit, emit.CreateIsNotNeg(mark), emit.CreateOr(mark, computed_mark | marked_bytes));
}

// Bytes that a constant partly sets or clears count as defined, since bit-fields are written so.
Value* ValueMarks::masked(Emitter& emit, llvm::BinaryOperator& operation) const {
  const bool is_and = operation.getOpcode() == Instruction::And;
  Value* one = operation.getOperand(0);
  Value* other = operation.getOperand(1);
  if (llvm::isa<llvm::ConstantInt>(one)) std::swap(one, other);
  Type* type = one->getType();
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(other);
      constant != nullptr && !type->isIntegerTy(1)) {
    const uint64_t passing = is_and ? constant->getSExtValue() : ~constant->getZExtValue();
    uint32_t kept = 0;
    for (unsigned byte = 0; byte < bytes_of(type); ++byte)
      kept |= ((passing >> (8 * byte)) & 0xff) == 0xff ? 1U << byte : 0;
    return with_bytes(emit, of(one), 0, kept);
  }
  const auto decides = [&](Value* operand) {
    Value* deciding = is_and ? Constant::getNullValue(type) : Constant::getAllOnesValue(type);
    return emit.CreateAnd(emit.CreateICmpEQ(operand, deciding), emit.CreateIsNull(of(operand)));
  };
  if (is_clean(of(one)) && is_clean(of(other))) return of(one);
  Value* both = emit.CreateOr(stronger(emit, of(one), of(other)),
                              emit.CreateAnd(emit.CreateOr(of(one), of(other)), marked_bytes));
  return unless(emit, emit.CreateOr(decides(one), decides(other)), both);
}

// Null unless it only moves bytes.
Value* ValueMarks::moved(Emitter& emit, Instruction& instruction) const {
  Value* first = instruction.getNumOperands() > 0 ? instruction.getOperand(0) : nullptr;
  const auto* constant =
      instruction.isBinaryOp() ? llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(1)) : nullptr;
  const uint32_t all = all_bytes_of(instruction.getType());
  switch (instruction.getOpcode()) {
    case Instruction::BitCast:
    case Instruction::AddrSpaceCast:
    case Instruction::IntToPtr:
    case Instruction::Freeze: return of(first);
    case Instruction::ZExt: return with_bytes(emit, of(first), 0, all_bytes_of(first->getType()));
    case Instruction::PtrToInt:
    case Instruction::Trunc: return with_bytes(emit, of(first), 0, all);
    case Instruction::SExt:
    case Instruction::FPExt:
    case Instruction::FNeg: return spread(emit, of(first));
    case Instruction::And:
    case Instruction::Or: return masked(emit, llvm::cast<llvm::BinaryOperator>(instruction));
    case Instruction::Shl:
    case Instruction::LShr:
    case Instruction::AShr: {
      if (constant == nullptr) return nullptr;
      const int bytes = static_cast<int>(constant->getLimitedValue(64) / 8);
      return with_bytes(emit, with_bytes(emit, of(first), 0, all),
                        instruction.getOpcode() == Instruction::Shl ? bytes : -bytes, all);
    }
    // That is how a byte is repeated.
    case Instruction::Mul:
      return constant != nullptr && constant->getBitWidth() % 8 == 0 &&
                     constant->getValue() == llvm::APInt::getSplat(constant->getBitWidth(), llvm::APInt(8, 1))
                 ? spread(emit, of(first))
                 : nullptr;
    case Instruction::Select: {
      Value* yes = of(instruction.getOperand(1));
      Value* no = of(instruction.getOperand(2));
      return stronger(emit, computed(emit, first), yes == no ? yes : emit.CreateSelect(first, yes, no));
    }
    default: return nullptr;
  }
}

Value* ValueMarks::made(Emitter& emit, Instruction& instruction, ArrayRef<Value*> operands) {
  Value* usual = computed(emit, operands);
  Value* strongest = of_all(emit, operands);
  Value* is_not_finite = emit.createIsFPClass(&instruction, llvm::fcInf | llvm::fcNan);
  llvm::BasicBlock* before = emit.GetInsertBlock();
  Values arguments{facts_->site(instruction, {.operation = operation_name(instruction),
                                              .size = bytes_of(instruction.getType())}),
                   strongest, emit.number(std::min<size_t>(operands.size(), 3))};
  arguments.resize(7, llvm::ConstantFP::get(emit.getDoubleTy(), 0));
  llvm::CallInst* call = ask_if(emit, is_not_finite, "nonfinite", emit.getInt32Ty(), arguments);
  Emitter rare(call);
  call->setArgOperand(3, rare.CreateFPCast(&instruction, rare.getDoubleTy()));
  for (const auto [index, operand] : llvm::enumerate(operands.take_front(3))) {
    if (operand->getType()->isFloatingPointTy())
      call->setArgOperand(static_cast<unsigned>(4 + index), rare.CreateFPCast(operand, rare.getDoubleTy()));
    if (operand->getType()->isIntegerTy())
      call->setArgOperand(static_cast<unsigned>(4 + index), rare.CreateSIToFP(operand, rare.getDoubleTy()));
  }
  llvm::PHINode* mark = emit.CreatePHI(emit.getInt32Ty(), 2);
  mark->addIncoming(usual, before);
  mark->addIncoming(call, call->getParent());
  return mark;
}

void ValueMarks::follow(Instruction& instruction) {
  if (!can_be_marked(instruction.getType())) return;
  if (auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction)) {
    Emitter emit(phi);
    set(phi, emit.CreatePHI(emit.getInt32Ty(), phi->getNumIncomingValues()));
    phis_.push_back(phi);
    return;
  }
  Emitter emit(instruction.getNextNode());
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  const Values operands(call != nullptr ? call->args() : instruction.operands());
  Value* mark = moved(emit, instruction);
  const bool is_exact =
      llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(instruction) && !instruction.getType()->isHalfTy();
  if (mark == nullptr && instruction.getType()->isFloatingPointTy() && !is_exact &&
      (instruction.isBinaryOp() || instruction.isCast() || call != nullptr))
    mark = made(emit, instruction, operands);
  set(&instruction, mark != nullptr ? mark : computed(emit, operands));
}

void ValueMarks::finish() {
  for (llvm::PHINode* phi : phis_) {
    for (const auto [value, block] : llvm::zip(phi->incoming_values(), phi->blocks()))
      llvm::cast<llvm::PHINode>(of(phi))->addIncoming(of(value), block);
  }
}

}  // namespace kautopsy::instrument::cuda
