// What the debug information says of accesses and objects, in the user's terms.
#pragma once

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/Function.h>

#include "twin/twin.h"

namespace kautopsy::instrument {

std::vector<SourcePlace> places_of(const llvm::Instruction& instruction);

// `object` is a parameter, or a private or global variable.
TwinObject describe_object(llvm::Value& object);

// An array in a struct, named as in "Bucket.slots".
TwinObject describe_member(const llvm::DIDerivedType& member, llvm::StringRef owner);

// Whether it is writable, in global memory, and can be named at the end of the source.
bool is_program_variable(const llvm::GlobalVariable& variable);

// The value of a plain variable before anything is assigned to it.
bool is_unset_variable(const llvm::Instruction& instruction);
void name_unset_variable(llvm::Instruction& value, llvm::Value& variable);
TwinObject describe_unset_variable(const llvm::Instruction& value);

std::string parameter_name(const llvm::Argument& parameter);

}  // namespace kautopsy::instrument
