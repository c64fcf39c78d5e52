// The operations that every front end for the simulator's threads lowers to.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <stdexcept>

#include "twin/threads.h"

namespace kautopsy::instrument::cuda {

using llvm::ArrayRef;
using llvm::StringRef;
using llvm::Type;
using llvm::Value;
using Values = llvm::SmallVector<Value*, 4>;

// The message names what the simulator cannot do.
struct Refusal : std::runtime_error {
  explicit Refusal(const llvm::Twine& what) : std::runtime_error(what.str()) {}
};

constexpr unsigned shared_address_space = 3;

constexpr StringRef simulator_prefix = "kautopsy_sim_";
// These stand for something until the kernel has its last form.
constexpr StringRef view_function = "kautopsy.view";
constexpr StringRef wide_view_function = "kautopsy.wide_view";
constexpr StringRef undefined_prefix = "kautopsy.undefined.";
constexpr StringRef refusal_function = "kautopsy.refusal";
// Metadata. The first is on memory that is only for talking to the simulator.
constexpr const char* own_memory_tag = "kautopsy.own";
constexpr const char* subject_tag = "kautopsy.subject";

// Empty for an indirect call.
StringRef callee_name(const llvm::CallBase& call);
// The name after simulator_prefix, or empty.
StringRef simulator_entry(const llvm::Instruction& instruction);

template <class T>
std::vector<T*> instructions_of(llvm::Function& function) {
  std::vector<T*> all;
  for (llvm::BasicBlock& block : function) {
    for (llvm::Instruction& instruction : block) {
      if (auto* one = llvm::dyn_cast<T>(&instruction)) all.push_back(one);
    }
  }
  return all;
}

void replace(llvm::Instruction& old, Value* value);

class Emitter : public llvm::IRBuilder<> {
 public:
  using IRBuilder::IRBuilder;

  llvm::Module& module() const { return *GetInsertBlock()->getModule(); }
  llvm::AllocaInst* variable(Type* type);

  // The same bits, cut or filled with zeros.
  Value* as(Type* type, Value* value);
  Value* word(Value* value) { return as(getInt32Ty(), value); }
  Value* wide(Value* value) { return as(getInt64Ty(), value); }
  template <class Number>
  Value* number(Number value) {
    return getInt32(static_cast<uint32_t>(value));
  }
  // The first is the lowest.
  Values split(Value* whole, Type* part, size_t count);
  Value* join(ArrayRef<Value*> parts, Type* part);

  llvm::CallInst* call(const llvm::Twine& name, Type* result, ArrayRef<Value*> arguments);
  llvm::CallInst* pure_call(const llvm::Twine& name, Type* result, ArrayRef<Value*> arguments);
  llvm::CallInst* ask(StringRef entry, Type* result, ArrayRef<Value*> arguments = {});
  // Checks put a site in its place.
  Value* no_site() { return llvm::ConstantPointerNull::get(getPtrTy()); }

  // Of a ThreadView.
  Value* view(size_t offset) { return pure_call(view_function, getInt32Ty(), number(offset)); }
  Value* wide_view(size_t offset) { return pure_call(wide_view_function, getPtrTy(), number(offset)); }
  Value* lane() { return CreateAnd(view(offsetof(threads::ThreadView, index)), threads::warp_size - 1); }
  // By PTX's name, such as "tid.x". Null if there is none.
  Value* special_register(StringRef name);

  // From a pointer, or from the low half of one into shared memory.
  Value* pointer(Value* address, bool is_shared);
  llvm::SyncScope::ID scope(threads::Scope reach);
  Value* barrier(threads::BarrierKind kind, Value* id, Value* count, Value* holds);
  // The result has 32 bits, and a predicate above them.
  Value* warp(threads::WarpOp op, Value* mask, Value* value, Value* lane = nullptr, Value* clamp = nullptr);
  void fail(threads::Failure failure) { ask("fail", getVoidTy(), number(failure)); }
};

}  // namespace kautopsy::instrument::cuda
