// One instruction of PTX, whether inline assembly or an intrinsic has asked for it.
#pragma once

#include <optional>

#include "instrument/cuda/emitter.h"

namespace kautopsy::instrument::cuda {

// Such as .s32, or .f16x2.
struct PtxType {
  Type* part = nullptr;
  size_t count = 1;
  bool is_signed = false;

  bool is_real() const { return part->isFloatingPointTy(); }
  unsigned width() const { return part->getScalarSizeInBits(); }
};

std::optional<PtxType> ptx_type(llvm::LLVMContext& context, StringRef name);

struct Operation {
  // "ld.global.u32". The text must outlive it.
  Operation(llvm::LLVMContext& context, StringRef text);

  bool has(StringRef modifier) const { return llvm::is_contained(modifiers, modifier); }
  // The index of the first of these that it has.
  std::optional<size_t> which(std::initializer_list<StringRef> choices) const;
  // These two throw a Refusal if there is none.
  Value* input(size_t index) const;
  const PtxType& type(size_t index = 0) const;
  Value* input_if_any(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }
  [[noreturn]] void refuse() const { throw Refusal("the PTX instruction " + whole); }

  StringRef whole;
  StringRef name;
  llvm::SmallVector<StringRef> modifiers;
  llvm::SmallVector<PtxType, 2> types;
  Values inputs;            // with vectors taken apart
  size_t result_count = 1;  // that the program takes
  Value** carry = nullptr;
};

// Throws a Refusal.
Values lower(Emitter& emit, const Operation& operation);

// Each gives nothing for an instruction that is not its own.
std::optional<Values> lower_on_integers(Emitter& emit, const Operation& operation);
std::optional<Values> lower_on_reals(Emitter& emit, const Operation& operation);
std::optional<Values> lower_on_memory(Emitter& emit, const Operation& operation);
std::optional<Values> lower_between_threads(Emitter& emit, const Operation& operation);
std::optional<Values> lower_on_matrices(Emitter& emit, const Operation& operation);

// Each replaces the call, or throws a Refusal.
void lower_inline_ptx(llvm::CallInst& call);
void lower_intrinsic(llvm::CallInst& call);

}  // namespace kautopsy::instrument::cuda
