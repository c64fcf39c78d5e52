// What the debug information says of accesses and objects, in the user's terms.
#pragma once

#include <llvm/IR/Function.h>

#include "twin/twin.h"

namespace kautopsy::instrument {

std::vector<SourcePlace> places_of(const llvm::Instruction& instruction);

// `object` is a parameter, or a private or global variable.
TwinObject describe_object(llvm::Value& object);

// The value of a plain variable before anything is assigned to it.
bool is_unset_variable(const llvm::Instruction& instruction);
void name_unset_variable(llvm::Instruction& value, llvm::Value& variable);
TwinObject describe_unset_variable(const llvm::Instruction& value);

std::string parameter_name(const llvm::Argument& parameter);

}  // namespace kautopsy::instrument
