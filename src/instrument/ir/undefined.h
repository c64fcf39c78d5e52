// The operations whose result the language leaves undefined for some operands.
#pragma once

#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

enum class Hazard : uint8_t {
  none,
  constant,    // Clang has computed it already, and found it undefined
  conversion,  // of a number that is out of an integer's range
  division,    // by zero, or of the least number by -1
  overflow,    // of a signed sum, difference or product
};

// None if its operands are known to be harmless.
Hazard hazard_of(const llvm::Instruction& instruction);

// Clang folds `(int)INFINITY` or `1 / 0` into poison, which has no line. This puts an instruction in its
// place.
void keep_undefined_constants(llvm::Function& function);

}  // namespace kautopsy::instrument
