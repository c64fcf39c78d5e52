#include "instrument/cuda/source_facts.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DebugProgramInstruction.h>

#include <filesystem>
#include <fstream>

namespace kautopsy::instrument::cuda {
namespace {

namespace dwarf = llvm::dwarf;

constexpr size_t longest_line = 240;

const llvm::DIType* unqualified(const llvm::DIType* type) {
  for (const auto* derived = llvm::dyn_cast_or_null<llvm::DIDerivedType>(type);
       derived != nullptr && derived->getTag() != dwarf::DW_TAG_pointer_type;
       derived = llvm::dyn_cast_or_null<llvm::DIDerivedType>(type))
    type = derived->getBaseType();
  return type;
}

bool is_array(const llvm::DIType* type) {
  return type != nullptr && type->getTag() == dwarf::DW_TAG_array_type;
}

DType dtype_of(const llvm::DIType* type) {
  type = unqualified(type);
  if (type == nullptr) return DType::unknown;
  if (type->getName() == "__half") return DType::float16;
  if (type->getName() == "__nv_bfloat16") return DType::bfloat16;
  if (const auto* basic = llvm::dyn_cast<llvm::DIBasicType>(type)) {
    const unsigned power = llvm::Log2_64(std::max<uint64_t>(basic->getSizeInBits() / 8, 1));
    if (power > 3) return DType::unknown;
    if (basic->getEncoding() == dwarf::DW_ATE_boolean) return DType::boolean;
    if (basic->getEncoding() == dwarf::DW_ATE_float)
      return std::array{DType::unknown, DType::unknown, DType::float32, DType::float64}.at(power);
    const bool is_signed = basic->getSignedness() == llvm::DIBasicType::Signedness::Signed;
    return static_cast<DType>(static_cast<unsigned>(is_signed ? DType::int8 : DType::uint8) + (2 * power));
  }
  const auto* composite = llvm::dyn_cast<llvm::DICompositeType>(type);
  if (composite == nullptr) return DType::unknown;
  if (is_array(type)) return dtype_of(composite->getBaseType());
  std::optional<DType> common;
  uint64_t bits = 0;
  for (const llvm::DINode* element : composite->getElements()) {
    const auto* member = llvm::dyn_cast<llvm::DIDerivedType>(element);
    if (member == nullptr || member->getTag() != dwarf::DW_TAG_member || member->isStaticMember()) continue;
    const DType own = dtype_of(member->getBaseType());
    common = common.value_or(own) == own ? own : DType::unknown;
    bits += member->getSizeInBits();
  }
  return bits == type->getSizeInBits() ? common.value_or(DType::unknown) : DType::unknown;
}

StringRef function_of(const llvm::DILocation& location) {
  const StringRef name = location.getScope()->getSubprogram()->getName();
  return name.starts_with("operator") ? name : name.split('<').first;
}

}  // namespace

bool is_pointer(const llvm::DIType* type) {
  type = unqualified(type);
  return type != nullptr && type->getTag() == dwarf::DW_TAG_pointer_type;
}

std::string type_name(const llvm::DIType* type) {
  type = unqualified(type);
  if (type == nullptr) return "void";
  if (is_pointer(type)) return type_name(llvm::cast<llvm::DIDerivedType>(type)->getBaseType()) + "*";
  return type->getName().str();
}

ElementFacts element_of(const llvm::DIType* type) {
  type = unqualified(type);
  if (is_pointer(type)) type = unqualified(llvm::cast<llvm::DIDerivedType>(type)->getBaseType());
  while (is_array(type)) type = unqualified(llvm::cast<llvm::DICompositeType>(type)->getBaseType());
  if (type == nullptr) return {};
  const DType dtype = dtype_of(type);
  const uint64_t size = type->getSizeInBits() / 8;
  return {type_name(type), size, dtype, dtype != DType::unknown ? size / size_of(dtype) : 0};
}

const SourceFacts::File& SourceFacts::file(const llvm::DIFile* named) {
  const auto [entry, is_new] = files_.try_emplace(named);
  File& known = entry->second;
  if (!is_new || named == nullptr) return known;
  known.path =
      (std::filesystem::path(named->getDirectory().str()) / named->getFilename().str()).lexically_normal();
  const StringRef path = known.path;
  if (llvm::any_of(system_folders_, [&](const std::string& folder) { return path.starts_with(folder); }))
    known.owner = Owner::toolkit;
  // A project may bring its own copy of these.
  for (const StringRef part : {"/cub/agent/", "/cub/block/", "/cub/detail/", "/cub/device/", "/cub/thread/",
                               "/cub/warp/", "/libcudacxx/include/", "/thrust/system/", "/thrust/detail/"}) {
    if (path.contains(part)) known.owner = Owner::library;
  }
  if (known.owner == Owner::toolkit && (path.contains("/cccl/") || path.contains("/cooperative_groups")))
    known.owner = Owner::library;
  if (known.owner != Owner::user) return known;
  std::ifstream stream(known.path);
  for (std::string text; std::getline(stream, text);)
    known.lines.push_back(StringRef(text).trim().take_front(longest_line).str());
  return known;
}

SourceFacts::Owner SourceFacts::owner_of(const llvm::DIFile* named) { return file(named).owner; }

const llvm::DILocation* SourceFacts::users_frame(const llvm::DILocation* location) {
  while (location != nullptr && owner_of(location->getFile()) != Owner::user)
    location = location->getInlinedAt();
  return location;
}

std::string SourceFacts::place_of(const llvm::Instruction& instruction) {
  const llvm::DILocation* location = instruction.getDebugLoc();
  if (const llvm::DILocation* own = users_frame(location)) location = own;
  if (location == nullptr) return module_->getSourceFileName();
  return file(location->getFile()).path + ":" + std::to_string(location->getLine());
}

const llvm::DIVariable* variable_of(Value* value) {
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(value)) {
    llvm::SmallVector<llvm::DIGlobalVariableExpression*> all;
    global->getDebugInfo(all);
    return all.empty() || all.front()->getVariable()->getName().empty() ? nullptr
                                                                        : all.front()->getVariable();
  }
  llvm::SmallVector<llvm::DbgVariableRecord*> records;
  if (llvm::isa<llvm::AllocaInst>(value)) {
    llvm::append_range(records, llvm::findDVRDeclares(value));
  } else if (!llvm::isa<Constant>(value)) {
    llvm::findDbgValues(value, records);
    llvm::erase_if(records, [](const llvm::DbgVariableRecord* one) {
      return !is_pointer(one->getVariable()->getType());
    });
  }
  // The name that the kernel itself gives it is the one that all of its functions have in common.
  const auto rank = [](const llvm::DbgVariableRecord* one) {
    size_t depth = 0;
    for (const llvm::DILocation* at = one->getDebugLoc(); at != nullptr; at = at->getInlinedAt()) ++depth;
    return std::pair(depth, one->getVariable()->getLine());
  };
  llvm::erase_if(records, [](const llvm::DbgVariableRecord* one) {
    return one->getExpression()->getNumElements() != 0;
  });
  return records.empty() ? nullptr : (*std::ranges::min_element(records, {}, rank))->getVariable();
}

Constant* SourceFacts::text(StringRef content) {
  Constant*& known = texts_[content];
  if (known != nullptr) return known;
  Constant* letters = llvm::ConstantDataArray::getString(module_->getContext(), content);
  return known = new llvm::GlobalVariable(*module_, letters->getType(), true,
                                          llvm::GlobalValue::PrivateLinkage, letters);
}

llvm::GlobalVariable* SourceFacts::record(ArrayRef<Constant*> words, bool is_constant) const {
  Constant* value = llvm::ConstantStruct::getAnon(module_->getContext(), words);
  auto* global = new llvm::GlobalVariable(*module_, value->getType(), is_constant,
                                          llvm::GlobalValue::PrivateLinkage, value);
  global->setAlignment(llvm::Align(sizeof(uint64_t)));
  return global;
}

Constant* SourceFacts::line(const llvm::DIFile* named, StringRef function, unsigned number, unsigned column,
                            Constant* caller) {
  const File& known = file(named);
  const StringRef content = number - 1 < known.lines.size() ? StringRef(known.lines[number - 1]) : "";
  return record({text(known.path), text(function), text(content), caller, word(number), word(column)});
}

Constant* SourceFacts::line(const llvm::DILocation* location) {
  if (location == nullptr) return word(0);
  if (Constant* known = described_.lookup(location)) return known;
  Constant* made = line(location->getFile(), function_of(*location), location->getLine(),
                        location->getColumn(), line(location->getInlinedAt()));
  return described_[location] = made;
}

Constant* SourceFacts::object(const llvm::DIVariable* variable) {
  if (variable == nullptr) return word(0);
  if (Constant* known = described_.lookup(variable)) return known;
  const llvm::DIType* type = unqualified(variable->getType());
  const ElementFacts element = element_of(type);
  Constant* made = record({text(variable->getName()), text(element.name),
                           word(is_pointer(type) || is_array(type) ? element.size : 0),
                           line(variable->getFile(), "", variable->getLine(), 0, word(0))});
  return described_[variable] = made;
}

llvm::GlobalVariable* SourceFacts::variable(Value* memory, threads::Space space, uint64_t size,
                                            uint64_t alignment, Constant* address) {
  Constant* named = object(variable_of(memory));
  // A declaration of dynamic shared memory has no debug information.
  if (space == threads::Space::dynamic_shared)
    named = record({text("the dynamic shared memory"), text(""), word(0), word(0)});
  return record({named, word(static_cast<uint64_t>(space)), word(size), word(alignment), address}, false);
}

Constant* SourceFacts::site(const llvm::Instruction& instruction, const SiteFacts& facts) {
  const llvm::DILocation* location = instruction.getDebugLoc();
  const llvm::DILocation* own = users_frame(location);
  StringRef operation = facts.operation;
  uint64_t flags = facts.flags;
  for (const llvm::DILocation* frame = location; frame != own; frame = frame->getInlinedAt()) {
    if (own != nullptr) operation = function_of(*frame);
    if (owner_of(frame->getFile()) == Owner::library) flags |= threads::Site::in_library;
  }
  return record({line(own != nullptr ? own : location), text(operation), object(facts.subject),
                 word(facts.size), word(facts.alignment), word(flags), word(0), word(0), word(0)},
                false);
}

}  // namespace kautopsy::instrument::cuda
