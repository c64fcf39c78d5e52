// What one instruction does to memory, whether it is a plain load or store, or a call to a built-in.
#pragma once

#include <llvm/IR/Instructions.h>

#include <optional>

#include "model/dtype.h"

namespace kautopsy::instrument {

// `pointer + index * scale`
struct Address {
  const llvm::Value* pointer = nullptr;
  const llvm::Value* index = nullptr;
  int64_t scale = 0;
};

enum class Written : uint8_t {
  nothing,
  value,     // converted, if its lanes are of another floating-point type than the access's
  copy,      // of what is at the source
  fill,      // the value, in every byte
  sum,       // of the value and what was there
  computed,  // by a built-in
};

struct Access {
  const llvm::Instruction* instruction = nullptr;
  Address address;
  int64_t size = 0;
  DType number = DType::unknown;  // unknown if it moves plain bytes
  bool reads = false;
  Written written = Written::nothing;
  const llvm::Value* value = nullptr;
  Address source;
  bool repeats = false;     // an unknown number of times, each `size` further on
  bool is_certain = false;  // to write all of its bytes
  bool is_result = false;   // the instruction's value is what it reads

  bool writes() const { return written != Written::nothing; }
};

using Accesses = llvm::SmallVector<Access, 1>;

// Nothing for a call that may do anything with the pointers that it gets.
std::optional<Accesses> accesses_of(const llvm::Instruction& instruction);

// Clang turns `p->x = a` into a load, a change of one lane and a store. This says whether a lane of such a
// store only puts back what was there.
bool is_put_back(const Access& access, int64_t lane);

}  // namespace kautopsy::instrument
