// Where the host's processor differs from a GPU.
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "instrument/cuda/forms.h"
#include "instrument/cuda/front_end.h"
#include "instrument/cuda/library_calls.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

using llvm::Instruction;
using threads::ThreadView;

// A GPU does not trap.
void guard_division(Instruction& division) {
  Emitter emit(&division);
  Value* divisor = division.getOperand(1);
  Type* type = divisor->getType();
  Value* traps = emit.CreateIsNull(divisor);
  if (division.getOpcode() == Instruction::SDiv || division.getOpcode() == Instruction::SRem) {
    Value* least = llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(type->getScalarSizeInBits()));
    traps = emit.CreateOr(traps, emit.CreateAnd(emit.CreateICmpEQ(division.getOperand(0), least),
                                                emit.CreateICmpEQ(divisor, Constant::getAllOnesValue(type))));
  }
  division.setOperand(1, emit.CreateSelect(traps, llvm::ConstantInt::get(type, 1), divisor));
}

// On a GPU, a shift by the width or more leaves nothing, and masks of lanes rely on that.
Value* clamped_shift(Emitter& emit, Instruction& shift) {
  Value* amount = shift.getOperand(1);
  Value* widest = llvm::ConstantInt::get(amount->getType(), amount->getType()->getScalarSizeInBits() - 1);
  Value* shifted = emit.CreateBinOp(llvm::cast<llvm::BinaryOperator>(shift).getOpcode(), shift.getOperand(0),
                                    emit.CreateBinaryIntrinsic(llvm::Intrinsic::umin, amount, widest));
  if (shift.getOpcode() == Instruction::AShr) return shifted;
  return emit.CreateSelect(emit.CreateICmpULE(amount, widest), shifted,
                           Constant::getNullValue(shift.getType()));
}

void read_views(llvm::Function& function) {
  Emitter emit(&function.getEntryBlock(), function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto* running =
      function.getParent()->getOrInsertGlobal((simulator_prefix + "thread").str(), emit.getPtrTy());
  running->setThreadLocalMode(llvm::GlobalValue::InitialExecTLSModel);
  Value* thread = emit.CreateLoad(emit.getPtrTy(), emit.CreateThreadLocalAddress(running));
  std::vector<std::pair<llvm::CallInst*, Value*>> reads;
  llvm::DenseMap<Value*, Value*> by_offset;
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(function)) {
    if (callee_name(*call) != view_function && callee_name(*call) != wide_view_function) continue;
    Value*& value = by_offset[call->getArgOperand(0)];
    if (value == nullptr)
      value = emit.CreateLoad(call->getType(), emit.CreatePtrAdd(thread, call->getArgOperand(0)));
    reads.emplace_back(call, value);
  }
  for (const auto& [call, value] : reads) replace(*call, value);
}

void guard_stack(llvm::Function& function) {
  Instruction* start = &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  Emitter emit(start);
  Value* overflows =
      emit.CreateICmpULT(emit.CreateStackSave(), emit.wide_view(offsetof(ThreadView, stack_limit)));
  emit.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(overflows, start->getIterator(), true));
  emit.fail(threads::Failure::stack_overflow);
}

}  // namespace

void match_device_arithmetic(llvm::Function& function, SourceFacts& facts) {
  for (Instruction* one : instructions_of<Instruction>(function)) {
    Emitter emit(one);
    auto* call = llvm::dyn_cast<llvm::CallInst>(one);
    if (one->isIntDivRem()) {
      guard_division(*one);
    } else if (one->isShift() && !llvm::isa<Constant>(one->getOperand(1))) {
      replace(*one, clamped_shift(emit, *one));
    } else if (llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(one)) {
      const auto saturating =
          llvm::isa<llvm::FPToSIInst>(one) ? llvm::Intrinsic::fptosi_sat : llvm::Intrinsic::fptoui_sat;
      replace(*one, emit.CreateIntrinsic(saturating, {one->getType(), one->getOperand(0)->getType()},
                                         {one->getOperand(0)}));
    } else if (call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::fmuladd) {
      replace(*one, emit.CreateFMA(call->getArgOperand(0), call->getArgOperand(1), call->getArgOperand(2)));
    } else if (call != nullptr && callee_name(*call).starts_with(simulator::libdevice_prefix)) {
      try {
        lower_library_call(*call);
      } catch (const Refusal& refusal) {
        refuse_at(facts, *call, refusal.what());
      }
    } else if (one->isAtomic()) {
      llvm::setAtomicSyncScopeID(one, llvm::SyncScope::System);
    }
  }
}

void place_shared_variables(const SharedRecords& shared) {
  for (const auto& [variable, record] : shared) {
    llvm::convertUsersOfConstantsToInstructions({variable});
    llvm::DenseMap<llvm::Function*, Value*> addresses;
    for (llvm::Use& use : llvm::make_early_inc_range(variable->uses())) {
      auto* user = llvm::dyn_cast<Instruction>(use.getUser());
      if (user == nullptr)
        throw Refusal(
            "error: the simulator does not support a variable that starts with the address of shared memory");
      Value*& address = addresses[user->getFunction()];
      if (address == nullptr) {
        llvm::BasicBlock& entry = user->getFunction()->getEntryBlock();
        Emitter emit(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
        Value* offset = emit.CreateLoad(
            emit.getInt64Ty(), emit.CreatePtrAdd(record, emit.number(offsetof(threads::Variable, address))));
        address = emit.as(variable->getType(),
                          emit.CreatePtrAdd(emit.wide_view(offsetof(ThreadView, shared)), offset));
      }
      use.set(address);
    }
    variable->eraseFromParent();
  }
}

void fit_to_host(llvm::Function& function) {
  // A launch has room for its entry's own frame.
  if (!function.getName().contains(entry_suffix)) guard_stack(function);
  read_views(function);
  function.addFnAttr("target-cpu", simulator::has_avx2() ? "x86-64-v3" : "x86-64-v2");
  function.addFnAttr("no-builtins");
  function.addFnAttr(llvm::Attribute::NullPointerIsValid);
}

}  // namespace kautopsy::instrument::cuda
