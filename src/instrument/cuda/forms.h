// The two forms that each function gets: a plain one, and one that calls the checks.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "instrument/cuda/source_facts.h"

namespace kautopsy::instrument::cuda {

// A load, a store or an atomic.
struct MemoryAccess {
  llvm::Use* pointer = nullptr;
  Value* written = nullptr;
  Type* type = nullptr;
  llvm::Align alignment;
  uint64_t flags = 0;  // a Site's
};

std::optional<MemoryAccess> access_of(llvm::Instruction& instruction);

// The one object that a pointer comes from, or null.
Value* only_origin(Value* pointer);

// Whether it may run code that is not in sight, or its own function again.
bool is_open_call(const llvm::CallInst& call);

// For both forms: lets threads that wait through memory take turns, and gives assertions their lines.
void prepare_for_threads(llvm::Function& function, SourceFacts& facts);

// `checked` has the form to call in each function's place. An entry's argument is the simulator's memory.
using CheckedForms = llvm::DenseMap<const llvm::Function*, llvm::Function*>;
void add_checks(llvm::Function& function, SourceFacts& facts, const CheckedForms& checked, bool is_entry);

// For calls of __syncthreads() that have their sites.
void note_bypasses(llvm::Function& function, ArrayRef<llvm::CallInst*> barriers);

void make_plain(llvm::Function& function);
// Whether it waits for the whole block, and does nothing else.
bool is_block_barrier(const llvm::Instruction& instruction);
// For a plain entry whose threads wait only at such barriers. The result runs a whole block.
llvm::Function* loop_over_threads(llvm::Function& entry);

// For both forms, last. `shared` has the record of each shared variable. Throws a Refusal.
using SharedRecords = llvm::MapVector<llvm::GlobalVariable*, llvm::GlobalVariable*>;
void match_device_arithmetic(llvm::Function& function, SourceFacts& facts);
void place_shared_variables(const SharedRecords& shared);
void fit_to_host(llvm::Function& function);

}  // namespace kautopsy::instrument::cuda
