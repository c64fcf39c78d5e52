// Subscripts of the arrays inside structs.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Operator.h>

#include <optional>

#include "twin/twin_parts.h"

namespace kautopsy::instrument {

// Notes on each such subscript which member it is of, since inlining drops the step to a first member.
class MemberNotes {
 public:
  // As Clang made it.
  void add_to(llvm::Function& function);

 private:
  llvm::MDNode* note_for(const llvm::Module& module, llvm::StructType& owner, unsigned index);
  void learn_structs(const llvm::Module& module);

  std::optional<llvm::StringMap<llvm::SmallVector<const llvm::DICompositeType*, 1>>> structs_;  // by name
};

struct MemberSubscript {
  TwinObject member;
  // From the member's start to the element, one for each dimension.
  llvm::SmallVector<llvm::GEPOperator*, 2> steps;
};

// Those that an access of this size is written with, as in `s->rows[i].cells[j]`. They end at any cast or
// arithmetic on the pointer, with which a program may walk over a whole struct on purpose.
llvm::SmallVector<MemberSubscript, 1> member_subscripts_in(llvm::Value& pointer, uint64_t size,
                                                           const llvm::DataLayout& layout);

}  // namespace kautopsy::instrument
