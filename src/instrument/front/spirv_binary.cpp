#include "instrument/front/spirv_binary.h"

#include <llvm/IR/DerivedTypes.h>
#include <llvm/Support/SwapByteOrder.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <spirv/unified1/spirv.hpp>

#include "base/error.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t spirv_header_size = 5;
// Later versions add nothing that kernels use, and LLVM 15's translator refuses them.
constexpr uint32_t spirv_version_1_4 = 0x10400;
// Capabilities and decorations from here on belong to extensions.
constexpr uint32_t first_extension_number = 4096;

std::string text_in(std::span<const uint32_t> words, size_t first) {
  const auto bytes = std::as_bytes(words.subspan(std::min(first, words.size())));
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return std::string(text.substr(0, text.find('\0')));
}

bool derives_pointer(uint32_t opcode) {
  return opcode == spv::OpBitcast || opcode == spv::OpPtrCastToGeneric || opcode == spv::OpAccessChain ||
         opcode == spv::OpInBoundsAccessChain || opcode == spv::OpPtrAccessChain ||
         opcode == spv::OpInBoundsPtrAccessChain;
}

// `dropped` are sets of instructions, and variables that are to lose their names and decorations.
bool is_needless(uint32_t opcode, const std::vector<uint32_t>& operands, const std::set<uint32_t>& dropped) {
  switch (opcode) {
    case spv::OpLine:
    case spv::OpNoLine:
    case spv::OpModuleProcessed:
    case spv::OpExtension: return true;
    case spv::OpCapability: return operands.at(0) >= first_extension_number;
    case spv::OpExtInstImport:
    case spv::OpName: return dropped.contains(operands.at(0));
    case spv::OpExtInst: return dropped.contains(operands.at(2));
    case spv::OpDecorate:
      return dropped.contains(operands.at(0)) || operands.at(1) >= first_extension_number ||
             operands.at(1) == spv::DecorationFPFastMathMode;
    default: return false;
  }
}

void specialize(uint32_t& opcode, std::vector<uint32_t>& operands, const std::string& value) {
  if (opcode == spv::OpSpecConstant) {
    const auto literal = std::span(operands).subspan(2);
    std::ranges::fill(literal, 0);
    value.copy(reinterpret_cast<char*>(literal.data()), literal.size_bytes());
  } else {
    opcode = value.find_first_not_of('\0') != std::string::npos ? spv::OpSpecConstantTrue
                                                                : spv::OpSpecConstantFalse;
  }
}

llvm::Type* float_of_width(llvm::LLVMContext& context, uint32_t bits) {
  if (bits == 16) return llvm::Type::getHalfTy(context);
  return bits == 32 ? llvm::Type::getFloatTy(context) : llvm::Type::getDoubleTy(context);
}

}  // namespace

SpirvBinary::SpirvBinary(std::string_view bytes) {
  std::vector<uint32_t> words(std::max(bytes.size() / sizeof(uint32_t), spirv_header_size));
  bytes.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint32_t));
  if (words[0] != spv::MagicNumber) std::ranges::transform(words, words.begin(), llvm::byteswap<uint32_t>);
  if (words[0] != spv::MagicNumber) throw InputError("it is no SPIR-V");
  header_.assign(words.begin(), words.begin() + spirv_header_size);
  for (auto rest = std::span(words).subspan(spirv_header_size); !rest.empty();) {
    const size_t count = rest.front() >> spv::WordCountShift;
    if (count == 0 || count > rest.size()) throw InputError("it is damaged");
    const auto operands = rest.subspan(1, count - 1);
    instructions_.push_back({rest.front() & spv::OpCodeMask, {operands.begin(), operands.end()}});
    rest = rest.subspan(count);
  }
}

std::map<uint32_t, uint32_t> SpirvBinary::decorated_with(uint32_t decoration) const {
  std::map<uint32_t, uint32_t> targets;
  for (const auto& [opcode, operands] : instructions_) {
    if (opcode == spv::OpDecorate && operands.at(1) == decoration)
      targets[operands[0]] = operands.size() > 2 ? operands[2] : 0;
  }
  return targets;
}

std::string SpirvBinary::simplified(std::span<const Specialization> specializations) const {
  const auto built_ins = decorated_with(spv::DecorationBuiltIn);
  const auto constant_numbers = decorated_with(spv::DecorationSpecId);
  std::set<uint32_t> dropped;
  for (const auto& [opcode, operands] : instructions_) {
    if (opcode == spv::OpExtInstImport && text_in(operands, 1) != "OpenCL.std")
      dropped.insert(operands.at(0));
    // SYCL reads an id through a pointer to one lane, on which older translators abort. It becomes a
    // variable.
    if (derives_pointer(opcode) && built_ins.contains(operands.at(2))) dropped.insert(operands[2]);
  }
  std::vector<uint32_t> words = header_;
  words[1] = std::min(words[1], spirv_version_1_4);
  for (auto [opcode, operands] : instructions_) {
    if (is_needless(opcode, operands, dropped)) continue;
    if (opcode >= spv::OpSpecConstantTrue && opcode <= spv::OpSpecConstant &&
        constant_numbers.contains(operands.at(1))) {
      const auto given =
          std::ranges::find(specializations, constant_numbers.at(operands[1]), &Specialization::constant);
      if (given != specializations.end()) specialize(opcode, operands, given->value);
    }
    words.push_back(static_cast<uint32_t>((operands.size() + 1) << spv::WordCountShift) | opcode);
    words.insert(words.end(), operands.begin(), operands.end());
  }
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

std::map<uint32_t, llvm::Type*> SpirvBinary::types(llvm::LLVMContext& context) const {
  const auto packed = decorated_with(spv::DecorationCPacked);
  std::map<uint32_t, llvm::Type*> types;
  std::map<uint32_t, uint32_t> constants;
  for (const auto& [opcode, operands] : instructions_) {
    if (opcode == spv::OpConstant) constants[operands.at(1)] = operands.at(2);
    if (opcode == spv::OpTypeInt) types[operands.at(0)] = llvm::Type::getIntNTy(context, operands.at(1));
    // A third operand names another encoding than IEEE's.
    if (opcode == spv::OpTypeFloat && operands.size() == 2)
      types[operands[0]] = float_of_width(context, operands[1]);
    if (opcode == spv::OpTypePointer || opcode == spv::OpTypeForwardPointer)
      types[operands.at(0)] = llvm::PointerType::getUnqual(context);
    if (opcode == spv::OpTypeVector && types.contains(operands.at(1)))
      types[operands[0]] = llvm::FixedVectorType::get(types[operands[1]], operands.at(2));
    if (opcode == spv::OpTypeArray && types.contains(operands.at(1)) && constants.contains(operands.at(2)))
      types[operands[0]] = llvm::ArrayType::get(types[operands[1]], constants[operands[2]]);
    if (opcode != spv::OpTypeStruct || operands.empty()) continue;
    std::vector<llvm::Type*> members;
    for (const uint32_t member : std::span(operands).subspan(1))
      members.push_back(types.contains(member) ? types[member] : nullptr);
    if (std::ranges::count(members, nullptr) == 0)
      types[operands[0]] = llvm::StructType::get(context, members, packed.contains(operands[0]));
  }
  return types;
}

std::map<std::string, std::vector<llvm::Type*>> SpirvBinary::element_types(llvm::LLVMContext& context) const {
  std::map<uint32_t, llvm::Type*> elements = types(context);
  std::map<uint32_t, std::string> names;
  std::map<std::string, std::vector<llvm::Type*>> kernels;
  std::map<uint32_t, uint32_t> pointees;
  uint32_t function = 0;
  for (const auto& [opcode, operands] : instructions_) {
    if (opcode == spv::OpEntryPoint) names[operands.at(1)] = text_in(operands, 2);
    if (opcode == spv::OpTypePointer) pointees[operands.at(0)] = operands.at(2);
    if (opcode == spv::OpFunction) function = operands.at(1);
    if (opcode != spv::OpFunctionParameter || !names.contains(function)) continue;
    const uint32_t type = operands.at(0);
    kernels[names[function]].push_back(elements[pointees.contains(type) ? pointees[type] : type]);
  }
  return kernels;
}

}  // namespace kautopsy::instrument
