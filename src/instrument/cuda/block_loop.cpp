// A plain kernel whose threads wait only for their whole block needs no fibers: it becomes a loop over them.
#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/SSAUpdater.h>

#include "instrument/cuda/forms.h"
#include "instrument/cuda/kernel_facts.h"

namespace kautopsy::instrument::cuda {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;
using threads::ThreadView;

// Leaves the emitter in the body, before the step to the next round.
Value* open_loop(Emitter& emit, Value* count) {
  BasicBlock* before = emit.GetInsertBlock();
  BasicBlock* after = before->splitBasicBlock(emit.GetInsertPoint());
  BasicBlock* body = BasicBlock::Create(emit.getContext(), "", before->getParent(), after);
  before->getTerminator()->setSuccessor(0, body);
  emit.SetInsertPoint(body);
  llvm::PHINode* index = emit.CreatePHI(count->getType(), 2);
  auto* next = llvm::cast<Instruction>(
      emit.CreateAdd(index, llvm::ConstantInt::get(count->getType(), 1), "", true, true));
  emit.CreateCondBr(emit.CreateICmpULT(next, count), body, after);
  index->addIncoming(Constant::getNullValue(count->getType()), before);
  index->addIncoming(next, body);
  emit.SetInsertPoint(next);
  return index;
}

// Each round takes every thread from one barrier to the next. What it needs later waits in its frame.
class Phases {
 public:
  // Leaves the emitter in a loop that runs again as long as a thread has stopped at a barrier.
  explicit Phases(Emitter& emit);

  // The code of the thread with that index follows the emitter's place, and goes on to `done`.
  void enter_thread(Emitter& emit, Value* index, BasicBlock* done);
  void cut_at_barriers();

 private:
  // A frame starts with the number of its thread's next phase.
  static constexpr uint32_t ended = 0;
  static constexpr uint32_t start = 1;

  Value* add_slot(uint64_t size, llvm::Align alignment);
  void cut_at(Instruction& barrier);
  void keep(Instruction& value, ArrayRef<llvm::Use*> later_uses);

  llvm::Function* function_;
  Value* again_;
  // These two take the size of a frame, which is known last.
  llvm::CallInst* frames_;
  Instruction* frame_offset_ = nullptr;
  Value* round_;
  Value* frame_ = nullptr;
  BasicBlock* done_ = nullptr;
  llvm::SwitchInst* dispatch_ = nullptr;
  std::vector<BasicBlock*> resumptions_;
  uint64_t size_ = sizeof start;
  llvm::Align alignment_ = llvm::Align::Of<uint32_t>();
};

Phases::Phases(Emitter& emit)
    : function_(emit.GetInsertBlock()->getParent()),
      again_(Emitter(&function_->getEntryBlock().front()).CreateAlloca(emit.getInt1Ty())),
      frames_(emit.ask("frames", emit.getPtrTy(), emit.getInt64(0))),
      round_(open_loop(emit, emit.getInt64(0))) {
  frames_->addRetAttr(llvm::Attribute::NoAlias);
  Instruction* branch = emit.GetInsertBlock()->getTerminator();
  branch->setOperand(0, Emitter(branch).CreateLoad(emit.getInt1Ty(), again_));
  emit.CreateStore(emit.getFalse(), again_);
}

void Phases::enter_thread(Emitter& emit, Value* index, BasicBlock* done) {
  done_ = done;
  frame_offset_ = llvm::cast<Instruction>(emit.CreateMul(emit.wide(index), emit.getInt64(0)));
  frame_ = emit.CreateInBoundsPtrAdd(frames_, frame_offset_);
  Value* phase = emit.CreateSelect(emit.CreateIsNull(round_), emit.number(start),
                                   emit.CreateLoad(emit.getInt32Ty(), frame_));
  emit.CreateStore(emit.number(ended), frame_);
  BasicBlock* before = emit.GetInsertBlock();
  BasicBlock* kernel = before->splitBasicBlock(emit.GetInsertPoint());
  before->getTerminator()->eraseFromParent();
  dispatch_ = Emitter(before).CreateSwitch(phase, done);
  dispatch_->addCase(emit.getInt32(start), kernel);
}

Value* Phases::add_slot(uint64_t size, llvm::Align alignment) {
  alignment_ = std::max(alignment_, alignment);
  const uint64_t offset = llvm::alignTo(size_, alignment);
  size_ = offset + size;
  Emitter emit(dispatch_);
  return emit.CreateInBoundsPtrAdd(frame_, emit.getInt64(offset));
}

void Phases::cut_at(Instruction& barrier) {
  BasicBlock* before = barrier.getParent();
  BasicBlock* after = before->splitBasicBlock(&barrier);
  replace(barrier, nullptr);
  before->getTerminator()->setSuccessor(0, done_);
  Emitter emit(before->getTerminator());
  llvm::ConstantInt* phase = emit.getInt32(start + dispatch_->getNumCases());
  emit.CreateStore(phase, frame_);
  emit.CreateStore(emit.getTrue(), again_);
  BasicBlock* resumption =
      resumptions_.emplace_back(BasicBlock::Create(emit.getContext(), "", function_, after));
  Emitter(resumption).CreateBr(after);
  dispatch_->addCase(phase, resumption);
}

void Phases::keep(Instruction& value, ArrayRef<llvm::Use*> later_uses) {
  const llvm::DataLayout& layout = function_->getDataLayout();
  Type* type = value.getType();
  Value* slot = add_slot(layout.getTypeAllocSize(type), layout.getABITypeAlign(type));
  BasicBlock* home = value.getParent();
  Emitter(home->getTerminator()).CreateStore(&value, slot);
  llvm::SSAUpdater updater;
  updater.Initialize(type, "");
  updater.AddAvailableValue(home, &value);
  std::vector<Instruction*> loads;
  for (BasicBlock* resumption : resumptions_) {
    loads.push_back(Emitter(resumption->getTerminator()).CreateLoad(type, slot));
    updater.AddAvailableValue(resumption, loads.back());
  }
  for (llvm::Use* use : later_uses) updater.RewriteUse(*use);
  for (Instruction* load : loads) {
    if (load->use_empty()) load->eraseFromParent();
  }
}

void Phases::cut_at_barriers() {
  for (llvm::AllocaInst* memory : instructions_of<llvm::AllocaInst>(*function_)) {
    const auto size = memory->getAllocationSize(function_->getDataLayout());
    if (memory != again_ && size) replace(*memory, add_slot(*size, memory->getAlign()));
  }
  for (Instruction* instruction : instructions_of<Instruction>(*function_)) {
    if (is_block_barrier(*instruction)) cut_at(*instruction);
  }
  const llvm::DominatorTree dominators(*function_);
  for (Instruction* value : instructions_of<Instruction>(*function_)) {
    std::vector<llvm::Use*> later_uses;
    for (llvm::Use& use : value->uses()) {
      if (!dominators.dominates(value, use)) later_uses.push_back(&use);
    }
    if (!later_uses.empty()) keep(*value, later_uses);
  }
  Value* frame_size = Emitter(dispatch_).getInt64(llvm::alignTo(size_, alignment_));
  frames_->setArgOperand(0, frame_size);
  frame_offset_->setOperand(1, frame_size);
}

// What is the same for all threads is read once, and needs no room in their frames.
void hoist_uniform_reads(llvm::Function& block) {
  const auto top = block.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
  for (Instruction* instruction : instructions_of<Instruction>(block)) {
    if (instruction->getParent()->isEntryBlock()) continue;
    const auto* call = llvm::dyn_cast<llvm::CallInst>(instruction);
    if (call != nullptr && llvm::is_contained({view_function, wide_view_function}, callee_name(*call)))
      instruction->moveBefore(top);
    if (const auto offset = parameter_offset(instruction)) {
      Emitter emit(&*top);
      instruction->setOperand(0, emit.CreatePtrAdd(block.getArg(0), emit.getInt64(*offset)));
      instruction->moveBefore(top);
    }
  }
}

}  // namespace

bool is_block_barrier(const Instruction& instruction) {
  const StringRef entry = simulator_entry(instruction);
  if (entry != "barrier") return entry == "sync";
  const auto is = [&](unsigned operand, auto number) {
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(operand));
    return constant != nullptr && constant->equalsInt(static_cast<uint64_t>(number));
  };
  return is(1, threads::BarrierKind::anywhere) && is(2, 0) && is(3, 0);
}

llvm::Function* loop_over_threads(llvm::Function& entry) {
  const bool has_barriers = std::ranges::any_of(
      instructions_of<Instruction>(entry), [](const Instruction* one) { return is_block_barrier(*one); });
  llvm::Function* block = llvm::Function::Create(entry.getFunctionType(), llvm::Function::InternalLinkage,
                                                 entry.getName() + ".block", entry.getParent());
  block->addParamAttr(0, llvm::Attribute::NoAlias);
  Emitter emit(BasicBlock::Create(entry.getContext(), "", block));
  emit.SetInsertPoint(emit.CreateRetVoid());
  std::array<Value*, 3> sizes{};
  std::array<Value*, 3> ids{};
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes.at(axis) = emit.view(offsetof(ThreadView, block_size) + (axis * sizeof(uint32_t)));
  std::optional<Phases> phases;
  if (has_barriers) phases.emplace(emit);
  for (size_t axis = sizes.size(); axis-- > 0;) ids.at(axis) = open_loop(emit, sizes.at(axis));
  Value* index = emit.CreateAdd(
      emit.CreateMul(emit.CreateAdd(emit.CreateMul(ids[2], sizes[1]), ids[1]), sizes[0]), ids[0]);
  llvm::CallInst* kernel = emit.CreateCall(&entry, {block->getArg(0)});
  BasicBlock* done = kernel->getParent()->splitBasicBlock(kernel->getNextNode());
  emit.SetInsertPoint(kernel);
  if (phases) phases->enter_thread(emit, index, done);
  llvm::InlineFunctionInfo inlined;
  llvm::InlineFunction(*kernel, inlined, false, nullptr, !phases);
  for (llvm::CallInst* call : instructions_of<llvm::CallInst>(*block)) {
    if (callee_name(*call) != view_function) continue;
    const uint64_t offset = llvm::cast<llvm::ConstantInt>(call->getArgOperand(0))->getZExtValue();
    if (offset < sizeof(ThreadView::thread)) replace(*call, ids.at(offset / sizeof(uint32_t)));
    if (offset == offsetof(ThreadView, index)) replace(*call, index);
  }
  if (!phases) return block;
  hoist_uniform_reads(*block);
  phases->cut_at_barriers();
  return block;
}

}  // namespace kautopsy::instrument::cuda
