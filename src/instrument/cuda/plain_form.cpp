#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "instrument/cuda/forms.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::Site;

uint64_t flags_of(llvm::AtomicOrdering ordering, llvm::SyncScope::ID scope, bool is_volatile) {
  if (ordering == llvm::AtomicOrdering::NotAtomic) return is_volatile ? Site::is_volatile : 0;
  return Site::is_atomic | (llvm::isAcquireOrStronger(ordering) ? Site::acquires : 0) |
         (llvm::isReleaseOrStronger(ordering) ? Site::releases : 0) |
         (scope != llvm::SyncScope::System ? Site::has_block_scope : 0);
}

bool is_variable(const Value* origin) { return llvm::isa<llvm::AllocaInst, llvm::GlobalVariable>(origin); }

// By a step that depends only on the origin, so that loops can still be vectorised.
void clear_tag(llvm::Use& pointer) {
  Value* origin = llvm::getUnderlyingObject(pointer, 0);
  if (is_variable(origin)) return;
  Emitter emit(llvm::cast<llvm::Instruction>(pointer.getUser()));
  pointer.set(
      emit.CreatePtrAdd(pointer, emit.CreateNeg(emit.CreateAnd(emit.wide(origin), threads::device_tag))));
}

bool is_undefined(const Value* value) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(value);
  return call != nullptr && callee_name(*call).starts_with(undefined_prefix);
}

}  // namespace

std::optional<MemoryAccess> access_of(llvm::Instruction& instruction) {
  std::optional<MemoryAccess> access;
  const auto describe = [&](auto* one, llvm::AtomicOrdering ordering, Value* written, uint64_t flags) {
    access = {&one->getOperandUse(one->getPointerOperandIndex()), written,
              written != nullptr ? written->getType() : one->getType(), one->getAlign(),
              flags | flags_of(ordering, one->getSyncScopeID(), one->isVolatile())};
    if ((access->flags & (Site::is_atomic | Site::is_volatile)) != 0 && !one->use_empty())
      access->flags |= Site::observes;
  };
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction))
    describe(load, load->getOrdering(), nullptr, Site::reads);
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    describe(store, store->getOrdering(), store->getValueOperand(), Site::writes);
  if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction))
    describe(update, update->getOrdering(), update->getValOperand(), Site::reads | Site::writes);
  if (auto* exchange = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction))
    describe(exchange, exchange->getSuccessOrdering(), exchange->getNewValOperand(),
             Site::reads | Site::writes);
  return access;
}

Value* only_origin(Value* pointer) {
  llvm::SmallVector<const Value*> origins;
  llvm::getUnderlyingObjects(pointer, origins, nullptr, 0);
  return origins.size() == 1 ? const_cast<Value*>(origins.front()) : nullptr;
}

bool is_open_call(const llvm::CallInst& call) {
  const StringRef name = callee_name(call);
  return !name.starts_with("llvm.") && !name.starts_with("kautopsy") &&
         !name.starts_with(simulator::libdevice_prefix);
}

void prepare_for_threads(llvm::Function& function, SourceFacts& facts) {
  for (llvm::Instruction* instruction : instructions_of<llvm::Instruction>(function)) {
    if (simulator_entry(*instruction) == "assert")
      instruction->setOperand(0, facts.site(*instruction, {"assert"}));
    const auto access = access_of(*instruction);
    if (!access || llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(*access->pointer, 0))) continue;
    Emitter emit(instruction);
    if ((access->flags & Site::is_volatile) != 0) emit.ask("step", emit.getVoidTy());
    if ((access->flags & Site::observes) == 0 || !access->type->isSingleValueType()) continue;
    emit.SetInsertPoint(instruction->getNextNode());
    Value* seen =
        instruction->getType()->isStructTy() ? emit.CreateExtractValue(instruction, 0) : instruction;
    emit.ask("polled", emit.getVoidTy(), {emit.wide(*access->pointer), emit.wide(seen)});
  }
}

void make_plain(llvm::Function& function) {
  for (llvm::Instruction* instruction : instructions_of<llvm::Instruction>(function)) {
    auto* fill = llvm::dyn_cast<llvm::MemSetInst>(instruction);
    if (fill != nullptr && is_undefined(fill->getValue())) {
      fill->eraseFromParent();
    } else if (const auto access = access_of(*instruction)) {
      clear_tag(*access->pointer);
    } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(instruction)) {
      for (llvm::Use& argument : call->args()) {
        if (argument->getType()->isPointerTy() &&
            (llvm::isa<llvm::MemIntrinsic>(call) || call->isByValArgument(argument.getOperandNo())))
          clear_tag(argument);
      }
    }
  }
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(function)) {
    if (is_undefined(call)) replace(*call, nullptr);
  }
}

}  // namespace kautopsy::instrument::cuda
