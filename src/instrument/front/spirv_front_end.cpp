#include "instrument/front/spirv_front_end.h"

#include <fmt/core.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/Program.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "base/error.h"
#include "base/sizes.h"
#include "instrument/front/opencl_front_end.h"
#include "instrument/front/spirv_binary.h"
#include "store/files.h"

namespace kautopsy::instrument {
namespace {

constexpr const char* element_types_key = "kautopsy.element_types";

// It is on no disk, so nothing is left behind if this process is killed. A child has it under the same path.
class AnonymousFile {
 public:
  AnonymousFile() : descriptor_(memfd_create("kautopsy", 0)) {}
  AnonymousFile(const AnonymousFile&) = delete;
  AnonymousFile& operator=(const AnonymousFile&) = delete;
  ~AnonymousFile() { close(descriptor_); }

  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }
  std::string contents() const { return store::read_file(path(), gibibyte); }

 private:
  int descriptor_;
};

// The newest whose bitcode can be read.
std::string find_translator(llvm::StringRef search_path) {
  llvm::SmallVector<llvm::StringRef> folders;
  search_path.split(folders, ':');
  llvm::erase_if(folders, [](llvm::StringRef folder) { return !folder.starts_with("/"); });
  folders.append({"/usr/local/bin", "/usr/bin"});
  constexpr int oldest = 14;
  for (int version = LLVM_VERSION_MAJOR; version >= oldest; --version) {
    if (const auto path = llvm::sys::findProgramByName(fmt::format("llvm-spirv-{}", version), folders))
      return *path;
  }
  if (const auto path = llvm::sys::findProgramByName("llvm-spirv", folders)) return *path;
  throw InputError(
      fmt::format("install llvm-spirv, of any release from {} to {}", oldest, LLVM_VERSION_MAJOR));
}

std::string run_translator(const std::string& translator, const std::string& spirv) {
  const AnonymousFile input;
  const AnonymousFile output;
  const AnonymousFile messages;
  std::ofstream(input.path(), std::ios::binary) << spirv;
  const std::string messages_path = messages.path();
  const int status = llvm::sys::ExecuteAndWait(
      translator, {translator, "-r", input.path(), "-o", output.path()}, std::nullopt,
      {llvm::StringRef(), llvm::StringRef(), llvm::StringRef(messages_path)},
      static_cast<unsigned>(store::instrumenter_time_limit.count()));
  if (status == 0) return output.contents();
  const std::string said = messages.contents();
  throw InputError(fmt::format("{} failed: {}", translator, said.substr(0, said.find('\n'))));
}

// The translator gathers a work-item's ids in a vector and takes one out again, which hides which id it is.
void unpack_ids(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* extract = llvm::dyn_cast<llvm::ExtractElementInst>(&instruction);
    const auto* lane =
        extract != nullptr ? llvm::dyn_cast<llvm::ConstantInt>(extract->getIndexOperand()) : nullptr;
    if (lane == nullptr) continue;
    llvm::Value* id =
        llvm::findScalarElement(extract->getVectorOperand(), static_cast<unsigned>(lane->getZExtValue()));
    if (llvm::isa_and_nonnull<llvm::CallInst>(id)) extract->replaceAllUsesWith(id);
  }
}

std::unique_ptr<llvm::Module> translate_unit(llvm::LLVMContext& context, const store::SourceUnit& unit,
                                             std::string_view search_path) {
  const SpirvBinary binary(unit.text);
  const std::string translator = find_translator(search_path);
  const std::string bitcode = run_translator(translator, binary.simplified(unit.specializations));
  auto module = llvm::parseBitcodeFile({bitcode, "SPIR-V"}, context);
  if (!module)
    throw InputError(fmt::format("{} is too new: {}", translator, llvm::toString(module.takeError())));
  for (llvm::Function& function : **module) unpack_ids(function);
  // LLVM's pointers have no types. Metadata keeps them through linking.
  for (const auto& [name, types] : binary.element_types(context)) {
    llvm::SmallVector<llvm::Metadata*> examples;
    for (llvm::Type* type : types)
      examples.push_back(type != nullptr ? llvm::ConstantAsMetadata::get(llvm::PoisonValue::get(type))
                                         : nullptr);
    if (llvm::Function* kernel = (*module)->getFunction(name))
      kernel->setMetadata(element_types_key, llvm::MDNode::get(context, examples));
  }
  return std::move(*module);
}

}  // namespace

Compiled translate_spirv(llvm::LLVMContext& context, std::span<const store::SourceUnit> units,
                         std::string_view search_path) {
  Compiled whole;
  try {
    for (const store::SourceUnit& unit : units) {
      std::unique_ptr<llvm::Module> part = translate_unit(context, unit, search_path);
      if (!whole.module) {
        whole.module = std::move(part);
      } else if (std::string error = link_into(*whole.module, std::move(part)); !error.empty()) {
        return {.error = std::move(error)};
      }
    }
  } catch (const std::out_of_range&) {
    return {.error = "it is damaged"};
  } catch (const std::exception& error) {
    return {.error = error.what()};
  }
  return whole;
}

llvm::Type* spirv_element_type(const llvm::Argument& parameter) {
  const llvm::MDNode* examples = parameter.getParent()->getMetadata(element_types_key);
  if (examples == nullptr || parameter.getArgNo() >= examples->getNumOperands()) return nullptr;
  const auto* example =
      llvm::dyn_cast_or_null<llvm::ConstantAsMetadata>(examples->getOperand(parameter.getArgNo()).get());
  return example != nullptr ? example->getType() : nullptr;
}

}  // namespace kautopsy::instrument
