#include "instrument/checks/synccheck.h"

#include <fmt/core.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Local.h>

#include "instrument/checks/uniformity.h"

namespace kautopsy::instrument {
namespace {

constexpr llvm::StringLiteral point_note = "kautopsy.point";
constexpr llvm::StringLiteral count_function = "KAUTOPSY_COUNT_VOTES";

// Where a work-item is in a vote. 0 is the kernel's end.
uint32_t point_of(uint32_t detector, Meeting meeting) {
  return ((detector + 1) << 2) | static_cast<uint32_t>(meeting);
}

llvm::ConstantInt* noted_point(const llvm::Instruction& instruction) {
  const llvm::MDNode* note = instruction.getMetadata(point_note);
  return note != nullptr ? llvm::mdconst::extract<llvm::ConstantInt>(note->getOperand(0)) : nullptr;
}

bool holds_handles(const llvm::Type& type) {
  return type.isArrayTy() ? holds_handles(*type.getArrayElementType()) : type.isTargetExtTy();
}

// round: dispatch -> the kernel's blocks -> vote -> a group function, if any -> round
class VotingLoop {
 public:
  VotingLoop(llvm::Function& kernel, llvm::CallBase& count)
      : kernel_(&kernel), count_(&count), builder_(&count) {
    for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
      if (noted_point(instruction) != nullptr) meetings_.push_back(&instruction);
      if (llvm::isa<llvm::ReturnInst, llvm::UnreachableInst>(instruction)) ends_.push_back(&instruction);
    }
  }

  void build() {
    const std::vector<Loop> loops = loops_with_meetings();
    for (const Loop& loop : loops) {
      while (auto* merge = llvm::dyn_cast<llvm::PHINode>(&loop.header->front()))
        llvm::DemotePHIToStack(merge);
    }
    add_frame();
    for (const Loop& loop : loops) {
      llvm::BasicBlock* again = new_block();
      resume_at(loop.header);
      builder_.CreateBr(dispatch_);
      for (llvm::Instruction* latch : loop.latches) {
        latch->replaceSuccessorWith(loop.header, again);
        latch->setMetadata(llvm::LLVMContext::MD_loop, nullptr);
      }
    }
    for (llvm::Instruction* meeting : meetings_) stop_at(*meeting);
    for (llvm::Instruction* end : ends_) {
      builder_.SetInsertPoint(end);
      builder_.CreateStore(builder_.getInt32(0), point_);
      builder_.CreateBr(vote_);
      end->eraseFromParent();
    }
    keep_state_in_memory();
  }

 private:
  struct Loop {
    llvm::BasicBlock* header;
    std::vector<llvm::Instruction*> latches;
  };

  // They would be entered in the middle, and PoCL's compiler crashes on such flow. So they go by the
  // dispatch.
  std::vector<Loop> loops_with_meetings() const {
    const llvm::LoopInfo all{llvm::DominatorTree(*kernel_)};
    std::vector<Loop> loops;
    for (const llvm::Loop* loop : all.getLoopsInPreorder()) {
      if (llvm::none_of(meetings_, [&](const llvm::Instruction* meeting) { return loop->contains(meeting); }))
        continue;
      Loop& found = loops.emplace_back(Loop{loop->getHeader()});
      for (llvm::BasicBlock* block : llvm::predecessors(found.header)) {
        if (loop->contains(block)) found.latches.push_back(block->getTerminator());
      }
    }
    return loops;
  }

  // In registers, all that outlives any meeting would be merged, and so copied, in every round.
  void keep_state_in_memory() {
    const llvm::DominatorTree dominators(*kernel_);
    std::vector<llvm::Instruction*> lasting;
    for (llvm::Instruction& instruction : llvm::instructions(*kernel_)) {
      const auto is_cut_off = [&](const llvm::Use& use) { return !dominators.dominates(&instruction, use); };
      if (!instruction.getType()->isTargetExtTy() && llvm::any_of(instruction.uses(), is_cut_off))
        lasting.push_back(&instruction);
    }
    for (llvm::Instruction* value : lasting) llvm::DemoteRegToStack(*value);
    std::vector<llvm::AllocaInst*> variables;
    for (llvm::Instruction& instruction : kernel_->getEntryBlock()) {
      auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      if (variable != nullptr && !holds_handles(*variable->getAllocatedType())) variables.push_back(variable);
    }
    // The driver's compiler leaves a variable in memory if it cannot tell the offset.
    builder_.SetInsertPoint(&kernel_->getEntryBlock().front());
    llvm::Value* zero =
        call_builtin(builder_, "KAUTOPSY_HIDDEN_ZERO", builder_.getInt64Ty(), {count_->getArgOperand(0)});
    for (llvm::AllocaInst* variable : variables) {
      builder_.SetInsertPoint(variable->getNextNode());
      llvm::Value* hidden = builder_.CreatePtrAdd(variable, zero);
      variable->replaceUsesWithIf(hidden, [&](const llvm::Use& use) { return use.getUser() != hidden; });
    }
  }

  llvm::BasicBlock* new_block() {
    llvm::BasicBlock* block = llvm::BasicBlock::Create(kernel_->getContext(), "", kernel_);
    builder_.SetInsertPoint(block);
    return block;
  }

  // The counter is volatile, or the driver's optimiser would jump straight into the loops again.
  void resume_at(llvm::BasicBlock* block) {
    llvm::ConstantInt* number = builder_.getInt32(switch_->getNumCases());
    switch_->addCase(number, block);
    builder_.CreateStore(number, resume_, true);
  }

  void add_frame() {
    llvm::Type* word = builder_.getInt32Ty();
    llvm::Value* ballots = count_->getArgOperand(count_->arg_size() - 1);
    llvm::BasicBlock* prologue = count_->getParent();
    llvm::BasicBlock* body = prologue->splitBasicBlock(count_->getNextNode());
    builder_.SetInsertPoint(&kernel_->getEntryBlock().front());
    resume_ = builder_.CreateAlloca(word);
    point_ = builder_.CreateAlloca(word);
    llvm::Value* runs = builder_.CreateAlloca(word);
    const auto load = [&](llvm::Value* variable) { return builder_.CreateLoad(word, variable); };

    llvm::BasicBlock* end = new_block();
    builder_.CreateRetVoid();
    round_ = new_block();
    llvm::BasicBlock* decided = new_block();
    vote_ = new_block();
    call_builtin(builder_, "KAUTOPSY_VOTE", builder_.getVoidTy(), {ballots, load(point_)});
    count_->removeFromParent();
    builder_.Insert(count_);
    llvm::Value* verdict = call_builtin(builder_, "KAUTOPSY_VERDICT", word, {ballots});
    builder_.CreateCondBr(builder_.CreateIsNull(verdict), end, decided);

    builder_.SetInsertPoint(decided);
    // Read anew, or the two branches become one with three ways out of a barrier, on which PoCL crashes.
    verdict = call_builtin(builder_, "KAUTOPSY_VERDICT", word, {ballots});
    llvm::Value* turn = call_builtin(builder_, "KAUTOPSY_TURN", word, {verdict, load(point_)});
    builder_.CreateStore(turn, runs);
    llvm::BasicBlock* onward = llvm::BasicBlock::Create(kernel_->getContext(), "", kernel_);
    functions_ = builder_.CreateSwitch(turn, onward);
    builder_.SetInsertPoint(onward);
    builder_.CreateBr(round_);

    dispatch_ = new_block();
    switch_ = builder_.CreateSwitch(builder_.CreateLoad(word, resume_, true), vote_);
    builder_.SetInsertPoint(round_);
    builder_.CreateCondBr(builder_.CreateIsNull(load(runs)), vote_, dispatch_);

    prologue->getTerminator()->setSuccessor(0, round_);
    builder_.SetInsertPoint(prologue->getTerminator());
    builder_.CreateStore(builder_.getInt32(1), runs);
    builder_.CreateStore(builder_.getInt32(0), point_);
    resume_at(body);
  }

  void stop_at(llvm::Instruction& meeting) {
    llvm::ConstantInt* point = noted_point(meeting);
    llvm::BasicBlock* before = meeting.getParent();
    llvm::BasicBlock* after = before->splitBasicBlock(meeting.getNextNode());
    before->getTerminator()->setSuccessor(0, vote_);
    builder_.SetInsertPoint(&meeting);
    builder_.CreateStore(point, point_);
    resume_at(after);
    // The vote is a barrier for all memory.
    if (meeting_at(meeting) == Meeting::barrier || builtin_name(meeting) == "sub_group_barrier") {
      meeting.eraseFromParent();
      return;
    }
    functions_->addCase(point, new_block());
    meeting.moveBefore(builder_.CreateBr(functions_->getDefaultDest())->getIterator());
  }

  llvm::Function* kernel_;
  llvm::CallBase* count_;
  Builder builder_;
  std::vector<llvm::Instruction*> meetings_;
  std::vector<llvm::Instruction*> ends_;
  llvm::Value* resume_ = nullptr;
  llvm::Value* point_ = nullptr;
  llvm::BasicBlock* round_ = nullptr;
  llvm::BasicBlock* dispatch_ = nullptr;
  llvm::BasicBlock* vote_ = nullptr;
  llvm::SwitchInst* switch_ = nullptr;
  llvm::SwitchInst* functions_ = nullptr;
};

}  // namespace

std::string prepare_votes(ToolContext& tool_context, const Traffic& traffic, const ReplacedCopies& copies) {
  bool has_sub_groups = false;
  for (llvm::Instruction& instruction : llvm::instructions(tool_context.frame().function())) {
    const Meeting meeting = meeting_at(instruction);
    if (meeting == Meeting::none || !traffic.own.contains(&instruction)) continue;
    has_sub_groups = has_sub_groups || meeting == Meeting::sub_group_function;
    const auto copy = copies.find(instruction.getDebugLoc().get());
    const bool stands_in = copy != copies.end() && builtin_name(instruction).contains("KAUTOPSY");
    const uint32_t detector =
        tool_context.add_detector(DetectorKind::divergence, stands_in ? copy->second : site_of(instruction));
    llvm::Constant* point = Builder(&instruction).getInt32(point_of(detector, meeting));
    instruction.setMetadata(
        point_note, llvm::MDNode::get(instruction.getContext(), llvm::ConstantAsMetadata::get(point)));
  }
  Builder builder(tool_context.prologue());
  tool_context.call_with_slot(builder, count_function, builder.getVoidTy(), 0, {tool_context.end_of_rooms()});
  tool_context.twin().shadows.votes = true;
  return fmt::format("#define KAUTOPSY_VOTES\n#define KAUTOPSY_SUB_GROUP() {}\n",
                     has_sub_groups ? "get_sub_group_id()" : "0");
}

void add_votes(llvm::Function& kernel) {
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call == nullptr || !is_call_to(*call, count_function)) continue;
    VotingLoop(kernel, *call).build();
    return;
  }
}

}  // namespace kautopsy::instrument
