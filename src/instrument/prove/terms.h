// The values that a proof speaks of, and how one follows from others.
#pragma once

#include <llvm/IR/Instructions.h>

#include <optional>

#include "twin/proof.h"

namespace kautopsy::instrument {

// An integer, one lane of a vector of them, or a pointer, which stands for its offset in its object.
using Term = std::pair<const llvm::Value*, unsigned>;

// Looks through the instructions that only move lanes or change a pointer's space.
Term term_of(const llvm::Value* value, unsigned lane = 0);
inline Term operand_of(Term term, unsigned index) {
  return term_of(llvm::cast<llvm::User>(term.first)->getOperand(index), term.second);
}

// 0 if proofs cannot speak of it.
unsigned bits_of(Term term);

struct Operation {
  StepKind kind;
  bool is_unsigned = false;
};

// If the term is that operation on its first two operands, or a resize of the first.
std::optional<Operation> operation_of(Term term);

// If the term asks for an id or a size of the launch.
std::optional<Step> query_of(Term term);

// If the term is a parameter, or part of a struct that is passed by value.
std::optional<Step> argument_of(Term term);

// If the term is read from a constant table of such numbers: the least and the greatest, and 0 for a bad
// read.
std::optional<std::pair<int64_t, int64_t>> table_limits_of(Term term);

// Whether the first parameter of a built-in is unsigned, or a vector of such.
bool takes_unsigned(const llvm::Value& call);

}  // namespace kautopsy::instrument
