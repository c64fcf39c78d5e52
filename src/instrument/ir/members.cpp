#include "instrument/ir/members.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

#include "instrument/front/source_names.h"

namespace kautopsy::instrument {
namespace {

// Its operands are the member's declaration, the struct's name, and "last" if no member follows.
constexpr llvm::StringLiteral member_note = "kautopsy.member";

// `&whole[0].part` or `&whole[0][part]`.
llvm::GEPOperator* as_step_inwards(llvm::Value* pointer) {
  auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer);
  if (step == nullptr || step->getNumIndices() != 2) return nullptr;
  const auto* first = llvm::dyn_cast<llvm::ConstantInt>(step->getOperand(1));
  return first != nullptr && first->isZero() ? step : nullptr;
}

unsigned member_index_of(const llvm::GEPOperator& step) {
  return static_cast<unsigned>(llvm::cast<llvm::ConstantInt>(step.getOperand(2))->getZExtValue());
}

struct StructMember {
  llvm::StructType* owner = nullptr;
  unsigned index = 0;
};

StructMember member_at_offset(llvm::Type* type, llvm::APInt offset, const llvm::Type* array,
                              const llvm::DataLayout& layout) {
  for (;;) {
    auto* owner = llvm::dyn_cast<llvm::StructType>(type);
    const std::optional<llvm::APInt> index = layout.getGEPIndexForOffset(type, offset);
    if (!index) return {};
    if (owner != nullptr && type == array && offset.isZero())
      return {owner, static_cast<unsigned>(index->getZExtValue())};
  }
}

// The way to a member of a local or constant variable is folded into a constant.
StructMember member_at(llvm::Value& pointer, const llvm::Type* array, const llvm::DataLayout& layout) {
  if (llvm::isa<llvm::Constant>(pointer)) {
    llvm::APInt offset(layout.getIndexTypeSizeInBits(pointer.getType()), 0);
    const auto* variable =
        llvm::dyn_cast<llvm::GlobalVariable>(pointer.stripAndAccumulateConstantOffsets(layout, offset, true));
    return variable != nullptr ? member_at_offset(variable->getValueType(), offset, array, layout)
                               : StructMember{};
  }
  const llvm::GEPOperator* step = as_step_inwards(&pointer);
  auto* owner = step != nullptr ? llvm::dyn_cast<llvm::StructType>(step->getSourceElementType()) : nullptr;
  if (owner == nullptr || step->getResultElementType() != array) return {};
  return {owner, member_index_of(*step)};
}

bool starts_with_part(const llvm::Type* whole, const llvm::Type* part) {
  return whole == part || (whole->isAggregateType() && whole->getNumContainedTypes() > 0 &&
                           starts_with_part(whole->getContainedType(0), part));
}

// Whether something of the program's certainly follows the struct that this points into, so that its last
// member cannot stand for a longer array. Clang pads a struct with arrays of bytes.
bool is_followed(llvm::Value* pointer, bool is_last_member) {
  const auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer);
  if (step == nullptr || !is_last_member) return !is_last_member;
  const auto* owner = llvm::dyn_cast<llvm::StructType>(step->getSourceElementType());
  const bool is_inwards = as_step_inwards(pointer) != nullptr;
  if (owner == nullptr || !is_inwards)
    return step->getResultElementType()->isStructTy() && (is_inwards || !step->hasAllConstantIndices());
  const auto is_padding = [](const llvm::Type* type) {
    return type->isArrayTy() && type->getArrayElementType()->isIntegerTy(8);
  };
  return is_followed(step->getOperand(0),
                     llvm::all_of(owner->elements().drop_front(member_index_of(*step) + 1), is_padding));
}

std::optional<TwinObject> member_subscripted_by(llvm::GEPOperator& step) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(&step);
  const llvm::MDNode* note = instruction != nullptr ? instruction->getMetadata(member_note) : nullptr;
  if (note == nullptr) return std::nullopt;
  const auto text = [&](unsigned index) {
    return llvm::cast<llvm::MDString>(note->getOperand(index))->getString();
  };
  const uint64_t length = step.getSourceElementType()->getArrayNumElements();
  const bool is_last = !text(2).empty();
  if (length <= (is_last ? 1 : 0) || !is_followed(step.getPointerOperand(), is_last)) return std::nullopt;
  return describe_member(*llvm::cast<llvm::DIDerivedType>(note->getOperand(0)), text(1));
}

}  // namespace

// Clang names a struct without a tag after its typedef.
void MemberNotes::learn_structs(const llvm::Module& module) {
  auto& structs = structs_.emplace();
  llvm::DebugInfoFinder finder;
  finder.processModule(module);
  for (const llvm::DIType* type : finder.types()) {
    const llvm::DIType* named = type;
    if (type->getTag() == llvm::dwarf::DW_TAG_typedef)
      named = llvm::cast<llvm::DIDerivedType>(type)->getBaseType();
    if (named == nullptr || (named->getTag() != llvm::dwarf::DW_TAG_structure_type &&
                             named->getTag() != llvm::dwarf::DW_TAG_class_type))
      continue;
    structs[type->getName().empty() ? "anon" : type->getName()].push_back(
        llvm::cast<llvm::DICompositeType>(named));
  }
}

llvm::MDNode* MemberNotes::note_for(const llvm::Module& module, llvm::StructType& owner, unsigned index) {
  if (!structs_) learn_structs(module);
  // "struct.Bucket", or "struct.Bucket.2" where there are several.
  const auto [kind, rest] = (owner.hasName() ? owner.getName() : "").split('.');
  const llvm::StringRef name = rest.split('.').first;
  if (kind == "union" || !structs_) return nullptr;
  const llvm::DataLayout& layout = module.getDataLayout();
  for (const llvm::DICompositeType* declared : structs_->lookup(name)) {
    if (declared->getSizeInBits() != layout.getTypeAllocSizeInBits(&owner)) continue;
    llvm::SmallVector<llvm::DIDerivedType*> members;
    for (llvm::DINode* part : declared->getElements()) {
      if (part->getTag() == llvm::dwarf::DW_TAG_member)
        members.push_back(llvm::cast<llvm::DIDerivedType>(part));
    }
    for (llvm::DIDerivedType* member : members) {
      if (member->getOffsetInBits() != layout.getStructLayout(&owner)->getElementOffsetInBits(index) ||
          member->getSizeInBits() != layout.getTypeAllocSizeInBits(owner.getElementType(index)))
        continue;
      llvm::LLVMContext& context = module.getContext();
      return llvm::MDNode::get(context,
                               {member, llvm::MDString::get(context, name == "anon" ? "" : name),
                                llvm::MDString::get(context, member == members.back() ? "last" : "")});
    }
  }
  return nullptr;
}

void MemberNotes::add_to(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    llvm::GEPOperator* step = as_step_inwards(&instruction);
    if (step == nullptr || !step->getSourceElementType()->isArrayTy() || step->hasAllZeroIndices()) continue;
    const auto [owner, index] =
        member_at(*step->getPointerOperand(), step->getSourceElementType(), function.getDataLayout());
    if (owner != nullptr)
      instruction.setMetadata(member_note, note_for(*function.getParent(), *owner, index));
  }
}

llvm::SmallVector<MemberSubscript, 1> member_subscripts_in(llvm::Value& pointer, uint64_t size,
                                                           const llvm::DataLayout& layout) {
  llvm::SmallVector<MemberSubscript, 1> found;
  llvm::SmallVector<llvm::GEPOperator*, 2> steps;
  const llvm::Type* part = nullptr;
  llvm::Value* at = &pointer;
  if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(at)) at = cast->getPointerOperand();
  for (llvm::GEPOperator* step = as_step_inwards(at); step != nullptr;
       step = as_step_inwards(step->getPointerOperand())) {
    llvm::Type* result = step->getResultElementType();
    if (part != nullptr ? !starts_with_part(result, part) : size > layout.getTypeAllocSize(result)) break;
    part = step->getSourceElementType();
    if (part->isArrayTy()) {
      steps.push_back(step);
    } else {
      steps.clear();
    }
    if (std::optional<TwinObject> member = member_subscripted_by(*step))
      found.push_back({std::move(*member), std::exchange(steps, {})});
  }
  return found;
}

}  // namespace kautopsy::instrument
