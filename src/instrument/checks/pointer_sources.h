// Follows each pointer to the object that it came from, through casts, choices, loops, integers and memory.
#pragma once

#include <llvm/IR/IntrinsicInst.h>

#include "instrument/checks/twin_frame.h"

namespace kautopsy::instrument {

// It adds instructions, and leaves the blocks as they are.
class PointerSources {
 public:
  explicit PointerSources(TwinFrame& frame) : frame_(&frame) {}

  PointerSource of(llvm::Value* pointer);

  // Completes all origins that were asked for.
  void finish();

  // An access that moves pointers is followed by one to the shadow, and they must be skipped together.
  llvm::Instruction* end_of(llvm::Instruction* access) const {
    llvm::Instruction* end = ends_.lookup(access);
    return end != nullptr ? end : access;
  }

 private:
  PointerSource derive(llvm::Value* pointer);
  PointerSource after_offset(Builder& builder, llvm::GEPOperator& address);
  PointerSource at_merge(llvm::PHINode& merge);
  PointerSource from_integer(Builder& builder, llvm::Operator& cast);
  PointerSource from_memory(Builder& builder, llvm::LoadInst& load);
  PointerSource by_address(Builder& builder, llvm::Value* pointer, llvm::Value* note);
  PointerSource outside_of_objects(Builder& builder, llvm::Value* pointer);
  llvm::Value* note_place(Builder& builder, llvm::Value* pointer);
  void note_store(llvm::StoreInst& store);
  void note_copy(llvm::MemTransferInst& copy);
  bool may_be_shadowed(llvm::Value* pointer) const;
  void complete_merges();

  TwinFrame* frame_;
  llvm::DenseMap<llvm::Value*, PointerSource> known_;
  llvm::DenseMap<llvm::Instruction*, llvm::Instruction*> ends_;
  std::vector<llvm::PHINode*> merges_;
  size_t completed_merges_ = 0;
  bool reads_notes_ = false;
};

}  // namespace kautopsy::instrument
