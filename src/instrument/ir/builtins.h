// What the names and types in a module say.
#pragma once

#include <llvm/IR/InstrTypes.h>

#include "model/dtype.h"

namespace kautopsy::instrument {

// "fmax" for any overload of it, and "fabs" for llvm.fabs.f32. Empty if the value is no call to a built-in.
llvm::StringRef builtin_name(const llvm::Value& value);

// The type of the numbers that a built-in's first parameter points to, which only its mangled name tells.
struct Pointee {
  DType number = DType::unknown;
  int64_t lanes = 1;
};
Pointee first_pointee(const llvm::CallBase& call);

// Of a scalar, or a vector's lanes. Integers count as signed, since LLVM does not tell.
DType number_type(const llvm::Type& type);

DType integer_type(uint64_t size, bool is_signed);
DType floating_type(uint64_t size);

int64_t lane_count(const llvm::Type& type);

inline int64_t bytes_in(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

}  // namespace kautopsy::instrument
