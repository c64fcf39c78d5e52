#include "instrument/emit/declarations.h"

#include <fmt/format.h>

#include "instrument/emit/opencl_emitter.h"
#include "instrument/emit/types.h"
#include "instrument/ir/address_spaces.h"
#include "instrument/ir/unsupported.h"
#include "twin/twin.h"

namespace kautopsy::instrument {
namespace {

// A constant as it lies in memory.
struct Image {
  std::vector<uint8_t> bytes;
  std::map<uint64_t, const llvm::Constant*> pointers;  // by offset

  void place(const llvm::Constant& value, uint64_t offset, const llvm::DataLayout& layout) {
    llvm::Type* type = value.getType();
    if (value.isNullValue() || llvm::isa<llvm::UndefValue>(value)) return;
    if (type->isPointerTy()) {
      pointers[offset] = &value;
    } else if (const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(&value)) {
      llvm::StoreIntToMemory(integer->getValue(), &bytes[offset],
                             static_cast<unsigned>(layout.getTypeStoreSize(type)));
    } else if (const auto* number = llvm::dyn_cast<llvm::ConstantFP>(&value)) {
      llvm::StoreIntToMemory(number->getValue().bitcastToAPInt(), &bytes[offset],
                             static_cast<unsigned>(layout.getTypeStoreSize(type)));
    } else if (const auto* numbers = llvm::dyn_cast<llvm::ConstantDataSequential>(&value)) {
      std::ranges::copy(numbers->getRawDataValues(), &bytes[offset]);
    } else if (llvm::isa<llvm::ConstantAggregate>(value)) {
      auto* members = llvm::dyn_cast<llvm::StructType>(type);
      for (const llvm::Use& part : value.operands()) {
        const unsigned index = part.getOperandNo();
        const uint64_t at = members != nullptr ? layout.getStructLayout(members)->getElementOffset(index)
                                               : index * layout.getTypeAllocSize(part->getType());
        place(*llvm::cast<llvm::Constant>(part), offset + at, layout);
      }
    } else {
      throw Unsupported("it has a constant that is computed from addresses");
    }
  }

  std::string initialiser(uint64_t begin, uint64_t end) const {
    while (end > begin + 1 && bytes[end - 1] == 0) --end;
    return fmt::format("{{{}}}", fmt::join(bytes.data() + begin, bytes.data() + end, ","));
  }
};

bool holds_events(const llvm::Type& type) {
  return type.isArrayTy() ? holds_events(*type.getArrayElementType()) : type.isTargetExtTy();
}

}  // namespace

std::string Declarations::declared_once(const std::string& declaration) {
  const auto [place, is_new] = shared_.try_emplace(declaration);
  if (is_new) {
    place->second = new_name('t');
    before_kernel_ += std::string(declaration).replace(declaration.find('@'), 1, place->second) + ";\n";
  }
  return place->second;
}

std::string Declarations::memory_type(const llvm::Type& type, llvm::Align alignment) {
  if (type.isTargetExtTy()) return type_name(type);
  return declared_once(fmt::format("typedef {} @ __attribute__((may_alias, aligned({})))", type_name(type),
                                   alignment.value()));
}

std::string Declarations::block_type(uint64_t size, llvm::Align alignment) {
  const uint64_t unit = std::min(llvm::commonAlignment(alignment, size).value(), largest_unit);
  return declared_once(fmt::format("typedef struct __attribute__((may_alias)) {{ {} units[{}]; }} @",
                                   unit_type_name(unit), size / unit));
}

std::string Declarations::sampler(uint64_t bits) {
  return declared_once("__constant sampler_t @ = " + sampler_literal(bits));
}

std::string Declarations::new_variable(const llvm::Type& type) {
  std::string name = new_name('v');
  inside_kernel_ += fmt::format("  {} {};\n", type_name(type), name);
  return name;
}

// In units of its alignment, since PoCL keeps only a type's own when it makes a copy for each work-item.
void Declarations::declare_storage(const std::string& name, const char* space, llvm::Type& type,
                                   llvm::Align alignment) {
  const uint64_t size = std::max<uint64_t>(layout_->getTypeAllocSize(&type), 1);
  if (holds_events(type)) {
    inside_kernel_ +=
        fmt::format("  event_t {}[{}];\n", name, llvm::divideCeil(size, layout_->getPointerSize()));
    return;
  }
  const uint64_t unit = std::min(alignment.value(), largest_unit);
  const std::string attribute =
      alignment.value() > unit ? fmt::format(" __attribute__((aligned({})))", alignment.value()) : "";
  inside_kernel_ += fmt::format("  {} {} {}[{}]{};\n", space, unit_type_name(unit), name,
                                llvm::divideCeil(size, unit), attribute);
}

void Declarations::declare_constant(const std::string& name, const llvm::GlobalVariable& variable) {
  Image image{
      std::vector<uint8_t>(std::max<uint64_t>(layout_->getTypeAllocSize(variable.getValueType()), 1))};
  image.place(*variable.getInitializer(), 0, *layout_);
  std::string members;
  std::vector<std::string> values;
  uint64_t done = 0;
  const auto add_bytes = [&](uint64_t end) {
    if (end == done) return;
    members += fmt::format(" uchar m{}[{}];", done, end - done);
    values.push_back(image.initialiser(done, end));
  };
  for (const auto& [offset, pointer] : image.pointers) {
    add_bytes(offset);
    llvm::APInt distance(layout_->getIndexTypeSizeInBits(pointer->getType()), 0);
    const auto* target = llvm::dyn_cast<llvm::GlobalVariable>(
        pointer->stripAndAccumulateConstantOffsets(*layout_, distance, true));
    if (target == nullptr) throw Unsupported("it has a constant that is computed from addresses");
    members += fmt::format(" {} m{};", type_name(*pointer->getType()), offset);
    values.push_back(fmt::format("{} + {}", address_of(*target), distance.getSExtValue()));
    done = offset + layout_->getPointerSize();
  }
  add_bytes(image.bytes.size());
  before_kernel_ += fmt::format(
      "{} const struct __attribute__((packed)) {{{} }} {} __attribute__((aligned({}))) = {{{}}};\n",
      space_name(variable.getAddressSpace()), members, name, layout_->getPreferredAlign(&variable).value(),
      fmt::join(values, ", "));
}

std::string Declarations::address_of(const llvm::GlobalVariable& variable) {
  if (const auto known = variables_.find(&variable); known != variables_.end()) {
    if (known->second.empty()) throw Unsupported("it has a constant that points to itself");
    return known->second;
  }
  if (variable.hasMetadata(shared_variable_note))
    return fmt::format("((__global uchar*){}{})", address_macro_prefix, variable.getName().str());
  variables_[&variable] = "";
  const std::string name = new_name('g');
  if (variable.getAddressSpace() == spir::local_space) {
    declare_storage(name, "__local", *variable.getValueType(), variable.getAlign().valueOrOne());
  } else if (variable.isConstant() && variable.hasInitializer()) {
    declare_constant(name, variable);
  } else {
    throw Unsupported("it uses the program-scope variable '" + variable.getName().str() +
                      "', which a checked copy cannot share");
  }
  return variables_[&variable] = fmt::format("(({})&{})", type_name(*variable.getType()), name);
}

std::string Declarations::address_of(const llvm::AllocaInst& variable) {
  if (const auto known = variables_.find(&variable); known != variables_.end()) return known->second;
  if (variable.isArrayAllocation()) throw Unsupported("it has a variable whose size is not known");
  const std::string name = new_name('a');
  declare_storage(name, "__private", *variable.getAllocatedType(), variable.getAlign());
  return variables_[&variable] = fmt::format("((__private uchar*){})", name);
}

}  // namespace kautopsy::instrument
