// A SPIR-V module as words: what the translator would lose of it, and a copy that any release of that can
// read.
#pragma once

#include <llvm/IR/Type.h>

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy::instrument {

class SpirvBinary {
 public:
  // Throws InputError if it is no SPIR-V.
  explicit SpirvBinary(std::string_view bytes);

  // With the constants set, and without what only tunes the code or describes its source.
  std::string simplified(std::span<const Specialization> specializations) const;

  // By kernel, what each parameter holds or points to. A type is null where it has no numbers.
  std::map<std::string, std::vector<llvm::Type*>> element_types(llvm::LLVMContext& context) const;

 private:
  struct Instruction {
    uint32_t opcode = 0;
    std::vector<uint32_t> operands;
  };

  // The first literal of each such decoration, or 0, by its target.
  std::map<uint32_t, uint32_t> decorated_with(uint32_t decoration) const;
  std::map<uint32_t, llvm::Type*> types(llvm::LLVMContext& context) const;

  std::vector<uint32_t> header_;
  std::vector<Instruction> instructions_;
};

}  // namespace kautopsy::instrument
