// How marks pass through the operations of a checked function.
#pragma once

#include "instrument/cuda/source_facts.h"

namespace kautopsy::instrument::cuda {

// Only scalars of up to eight bytes have marks.
bool can_be_marked(const Type* type);
bool is_clean(const Value* mark);

// Emits a call that is made only if `condition` holds, before `place`. The emitter is left there.
llvm::CallInst* ask_if(Emitter& emit, Value* condition, StringRef entry, Type* result,
                       ArrayRef<Value*> arguments);

class ValueMarks {
 public:
  explicit ValueMarks(SourceFacts& facts) : facts_(&facts) {}

  Value* of(Value* value) const;
  void set(Value* value, Value* mark) { marks_[value] = mark; }
  // The strongest of theirs, for all bytes.
  Value* of_all(Emitter& emit, ArrayRef<Value*> values) const;

  // For an instruction that touches no memory, after its operands.
  void follow(llvm::Instruction& instruction);
  void finish();

 private:
  Value* moved(Emitter& emit, llvm::Instruction& instruction) const;
  Value* masked(Emitter& emit, llvm::BinaryOperator& operation) const;
  Value* computed(Emitter& emit, ArrayRef<Value*> operands) const;
  Value* made(Emitter& emit, llvm::Instruction& instruction, ArrayRef<Value*> operands);

  SourceFacts* facts_;
  llvm::DenseMap<Value*, Value*> marks_;
  std::vector<llvm::PHINode*> phis_;
};

}  // namespace kautopsy::instrument::cuda
