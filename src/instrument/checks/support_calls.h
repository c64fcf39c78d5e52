// What checks may call. An emitter gives these names their meaning in its own language.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {

using Builder = llvm::IRBuilder<>;

// Marks a function that is to be called by the rest of its name, with its arguments as they are.
constexpr llvm::StringLiteral plain_call_prefix = "kautopsy.";

// checks(site) is a constant of the twin's build. Two more arguments tell other passes what the check is:
// that the first is below the second.
constexpr llvm::StringLiteral checks_function = "checks";

// A built-in of the language, or one of support.cl. Its result is converted to `result`.
inline llvm::CallInst* call_builtin(Builder& builder, llvm::StringRef name, llvm::Type* result,
                                    llvm::ArrayRef<llvm::Value*> arguments) {
  llvm::Module& module = *builder.GetInsertBlock()->getModule();
  // Variadic, so that one declaration serves all types of images.
  auto* type = llvm::FunctionType::get(result, true);
  // Each type of result has a declaration of its own.
  std::string own = (plain_call_prefix + name).str();
  while (module.getFunction(own) != nullptr && module.getFunction(own)->getFunctionType() != type)
    own += '\'';
  return builder.CreateCall(module.getOrInsertFunction(own, type), arguments);
}

inline bool is_call_to(const llvm::CallBase& call, llvm::StringRef name) {
  llvm::StringRef own = call.getCalledFunction()->getName();
  return own.consume_front(plain_call_prefix) && own == name;
}

// Whether all work-items of a group or sub-group must make this call together.
inline bool waits_for_others(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name.contains_insensitive("barrier") || (name.contains("group_") && !name.contains("get_"));
}

}  // namespace kautopsy::instrument
