#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "instrument/cuda/forms.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::Site;
using threads::ThreadView;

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

// Leaves the emitter in the body, before the step to the next round.
Value* open_loop(Emitter& emit, Value* count) {
  llvm::BasicBlock* before = emit.GetInsertBlock();
  llvm::BasicBlock* after = before->splitBasicBlock(emit.GetInsertPoint());
  llvm::BasicBlock* body = llvm::BasicBlock::Create(emit.getContext(), "", before->getParent(), after);
  before->getTerminator()->setSuccessor(0, body);
  emit.SetInsertPoint(body);
  llvm::PHINode* index = emit.CreatePHI(count->getType(), 2);
  auto* next = llvm::cast<llvm::Instruction>(emit.CreateAdd(index, emit.number(1), "", true, true));
  emit.CreateCondBr(emit.CreateICmpULT(next, count), body, after);
  index->addIncoming(emit.number(0), before);
  index->addIncoming(next, body);
  emit.SetInsertPoint(next);
  return index;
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

llvm::Function* loop_over_threads(llvm::Function& entry) {
  llvm::Function* block = llvm::Function::Create(entry.getFunctionType(), llvm::Function::InternalLinkage,
                                                 entry.getName() + ".block", entry.getParent());
  block->addParamAttr(0, llvm::Attribute::NoAlias);
  Emitter emit(llvm::BasicBlock::Create(entry.getContext(), "", block));
  emit.SetInsertPoint(emit.CreateRetVoid());
  std::array<Value*, 3> sizes{};
  std::array<Value*, 3> ids{};
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes.at(axis) = emit.view(offsetof(ThreadView, block_size) + (axis * sizeof(uint32_t)));
  for (size_t axis = sizes.size(); axis-- > 0;) ids.at(axis) = open_loop(emit, sizes.at(axis));
  Value* index = emit.CreateAdd(
      emit.CreateMul(emit.CreateAdd(emit.CreateMul(ids[2], sizes[1]), ids[1]), sizes[0]), ids[0]);
  llvm::InlineFunctionInfo inlined;
  llvm::InlineFunction(*emit.CreateCall(&entry, {block->getArg(0)}), inlined);
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(*block)) {
    if (callee_name(*call) != view_function) continue;
    const uint64_t offset = llvm::cast<llvm::ConstantInt>(call->getArgOperand(0))->getZExtValue();
    if (offset < sizeof(ThreadView::thread)) replace(*call, ids.at(offset / sizeof(uint32_t)));
    if (offset == offsetof(ThreadView, index)) replace(*call, index);
  }
  return block;
}

}  // namespace kautopsy::instrument::cuda
