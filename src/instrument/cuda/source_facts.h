// What debug information says of lines and variables, as the constants that the simulator reads.
#pragma once

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/DebugInfoMetadata.h>

#include <map>

#include "instrument/cuda/emitter.h"
#include "model/dtype.h"

namespace kautopsy::instrument::cuda {

using llvm::Constant;

// What a pointer points to, or an array holds.
struct ElementFacts {
  std::string name;
  uint64_t size = 0;
  DType dtype = DType::unknown;  // of all of its numbers
  uint64_t lanes = 0;
};

std::string type_name(const llvm::DIType* type);
bool is_pointer(const llvm::DIType* type);
// For any other type, the type itself.
ElementFacts element_of(const llvm::DIType* type);

// The variable that is this memory, or holds this pointer. It may be null.
const llvm::DIVariable* variable_of(Value* value);

class SourceFacts {
 public:
  enum class Owner : uint8_t { user, toolkit, library };

  SourceFacts(llvm::Module& module, std::vector<std::string> system_folders)
      : module_(&module), system_folders_(std::move(system_folders)) {}

  Owner owner_of(const llvm::DIFile* named);
  // "file.cu:12", of the user's own line if there is one.
  std::string place_of(const llvm::Instruction& instruction);

  Constant* word(uint64_t value) const {
    return llvm::ConstantInt::get(Type::getInt64Ty(module_->getContext()), value);
  }
  Constant* text(StringRef content);
  llvm::GlobalVariable* record(ArrayRef<Constant*> words, bool is_constant = true) const;
  // The two words of a List.
  std::array<Constant*, 2> list(ArrayRef<Constant*> words, size_t count) const {
    return {record(words), word(count)};
  }

  // As in twin/threads.h.
  Constant* object(const llvm::DIVariable* variable);
  llvm::GlobalVariable* variable(Value* memory, threads::Space space, uint64_t size, uint64_t alignment,
                                 Constant* address);
  struct SiteFacts {
    StringRef operation;  // unless it lies in a function of the toolkit
    const llvm::DIVariable* subject = nullptr;
    uint64_t size = 0;
    uint64_t alignment = 1;
    uint64_t flags = 0;
  };
  Constant* site(const llvm::Instruction& instruction, const SiteFacts& facts);

 private:
  struct File {
    std::string path;
    Owner owner = Owner::user;
    std::vector<std::string> lines;
  };

  const File& file(const llvm::DIFile* named);
  // Null if all are the toolkit's.
  const llvm::DILocation* users_frame(const llvm::DILocation* location);
  Constant* line(const llvm::DIFile* named, StringRef function, unsigned number, unsigned column,
                 Constant* caller);
  Constant* line(const llvm::DILocation* location);

  llvm::Module* module_;
  std::vector<std::string> system_folders_;
  std::map<const llvm::DIFile*, File> files_;
  llvm::StringMap<Constant*> texts_;
  llvm::DenseMap<const llvm::MDNode*, Constant*> described_;
};

}  // namespace kautopsy::instrument::cuda
