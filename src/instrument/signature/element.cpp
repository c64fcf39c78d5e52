#include "instrument/signature/element.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

#include <algorithm>
#include <set>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t max_listed_fields = 16;
constexpr size_t max_fields = 1024;

bool is_float_field(const Field& field) { return is_floating(field.dtype); }

uint64_t end_of(const Field& field) { return field.offset + (field.lanes * size_of(field.dtype)); }

bool is_pointer_type(const llvm::DIType* type) {
  return type != nullptr && type->getTag() == llvm::dwarf::DW_TAG_pointer_type;
}

const llvm::DIType* without_aliases(const llvm::DIType* type) {
  while (llvm::isa_and_nonnull<llvm::DIDerivedType>(type) && !is_pointer_type(type))
    type = llvm::cast<llvm::DIDerivedType>(type)->getBaseType();
  return type;
}

DType basic_type(const llvm::DIBasicType& type) {
  const uint64_t size = type.getSizeInBits() / 8;
  if (type.getEncoding() == llvm::dwarf::DW_ATE_float) return floating_type(size);
  if (type.getEncoding() == llvm::dwarf::DW_ATE_boolean) return DType::boolean;
  const auto signedness = type.getSignedness();
  return signedness ? integer_type(size, *signedness == llvm::DIBasicType::Signedness::Signed)
                    : DType::unknown;
}

// Makes one field of neighbours with the same type.
std::vector<Field> joined(std::span<const Field> fields) {
  std::vector<Field> runs;
  for (const Field& field : fields) {
    if (runs.empty() || runs.back().dtype != field.dtype || end_of(runs.back()) != field.offset) {
      runs.push_back(field);
      continue;
    }
    runs.back().lanes += field.lanes;
    runs.back().name = runs.back().name.substr(0, runs.back().name.find("..")) + ".." + field.name;
  }
  return runs;
}

void add_part(Element& whole, const Element& part, const std::string& name, uint64_t offset) {
  whole.is_mixed = whole.is_mixed || part.is_mixed;
  whole.is_complete = whole.is_complete && part.is_complete;
  for (Field field : part.fields) {
    if (whole.fields.size() == max_fields) {
      whole.is_complete = false;
      return;
    }
    const bool needs_dot = !name.empty() && !field.name.empty() && !field.name.starts_with('[');
    field.name = name + (needs_dot ? "." : "") + field.name;
    field.offset += offset;
    whole.fields.push_back(std::move(field));
  }
}

Element element_of(const llvm::DIType* type);

uint64_t length_of(const llvm::DICompositeType& array) {
  uint64_t count = 1;
  for (const llvm::DINode* dimension : array.getElements()) {
    const auto* length = llvm::cast<llvm::DISubrange>(dimension)->getCount().dyn_cast<llvm::ConstantInt*>();
    count *= length != nullptr && !length->isNegative() ? length->getZExtValue() : 0;
  }
  return count;
}

void add_items(Element& whole, Element item, uint64_t count) {
  const std::vector<Field> runs = joined(item.fields);
  if (count > 0 && runs.size() == 1 && runs[0].offset == 0 && std::cmp_equal(end_of(runs[0]), item.size)) {
    item.fields = {{"", 0, runs[0].dtype, static_cast<uint32_t>(runs[0].lanes * count)}};
    count = 1;
  }
  for (uint64_t i = 0; i < std::min(count, max_fields + 1); ++i)
    add_part(whole, item, count == 1 ? "" : "[" + std::to_string(i) + "]", i * item.size);
}

std::vector<const llvm::DIDerivedType*> members_of(const llvm::DICompositeType& record) {
  std::vector<const llvm::DIDerivedType*> members;
  for (const llvm::DINode* node : record.getElements()) {
    const auto* member = llvm::dyn_cast<llvm::DIDerivedType>(node);
    if (member != nullptr && !member->isStaticMember()) members.push_back(member);
  }
  return members;
}

// `struct { int count; float rest[]; }` is a header, and what follows it is no array of such structs.
bool is_open_ended(const llvm::DIType* type) {
  const auto* record = llvm::dyn_cast_or_null<llvm::DICompositeType>(without_aliases(type));
  if (record == nullptr || record->getTag() != llvm::dwarf::DW_TAG_structure_type) return false;
  const auto members = members_of(*record);
  if (members.size() < 2) return false;
  const auto* last = llvm::dyn_cast_or_null<llvm::DICompositeType>(without_aliases(members.back()));
  return last != nullptr && last->getTag() == llvm::dwarf::DW_TAG_array_type && length_of(*last) == 0;
}

void add_members(Element& whole, const llvm::DICompositeType& record) {
  for (const llvm::DIDerivedType* member : members_of(record)) {
    const Element part = member->isBitField() ? Element{.is_complete = false} : element_of(member);
    add_part(whole, part, member->getName().str(), member->getOffsetInBits() / 8);
  }
}

// A union shows the member with the most floating-point bytes, or else the longest.
void add_alternative(Element& whole, const llvm::DICompositeType& record) {
  Element best;
  std::pair<uint64_t, int64_t> best_score;
  std::set<DType> types;
  for (const llvm::DIDerivedType* member : members_of(record)) {
    const Element part = element_of(member);
    std::pair<uint64_t, int64_t> score{0, part.size};
    for (const Field& field : part.fields) {
      types.insert(field.dtype);
      if (is_float_field(field)) score.first += end_of(field) - field.offset;
    }
    if (score <= best_score) continue;
    best_score = score;
    best = {};
    add_part(best, part, member->getName().str(), 0);
  }
  best.is_mixed = best.is_mixed || (best_score.first > 0 && types.size() > 1);
  best.is_complete = best.is_complete && best_score.second == whole.size;
  add_part(whole, best, "", 0);
}

Element element_of(const llvm::DIType* type) {
  type = without_aliases(type);
  if (type == nullptr) return {};
  Element element{.size = static_cast<int64_t>(type->getSizeInBits() / 8)};
  const auto* basic = llvm::dyn_cast<llvm::DIBasicType>(type);
  const auto* composite = llvm::dyn_cast<llvm::DICompositeType>(type);
  if (basic != nullptr && basic_type(*basic) != DType::unknown) {
    element.fields.push_back({.dtype = basic_type(*basic)});
  } else if (composite == nullptr) {
    element.is_complete = false;
  } else if (type->getTag() == llvm::dwarf::DW_TAG_enumeration_type) {
    element.fields.push_back({.dtype = integer_type(element.size, true)});
  } else if (type->getTag() == llvm::dwarf::DW_TAG_array_type) {
    add_items(element, element_of(composite->getBaseType()), length_of(*composite));
  } else if (type->getTag() == llvm::dwarf::DW_TAG_union_type) {
    add_alternative(element, *composite);
  } else {
    add_members(element, *composite);
  }
  return element;
}

bool has_only(const llvm::Type& type, DType number) {
  if (!type.isAggregateType()) return number_type(type) == number;
  return llvm::all_of(type.subtypes(), [&](const llvm::Type* part) { return has_only(*part, number); });
}

// `((global Node*)bytes)[i].weight` shows that there is more there than it touches.
bool is_in_mixed_struct(const Access& access) {
  const llvm::Value* pointer = access.address.pointer;
  while (llvm::isa<llvm::GEPOperator, llvm::AddrSpaceCastOperator>(pointer)) {
    const auto* step = llvm::dyn_cast<llvm::GEPOperator>(pointer);
    const llvm::Type* type = step != nullptr ? step->getSourceElementType() : nullptr;
    if (type != nullptr && type->isStructTy() && !has_only(*type, access.number)) return true;
    pointer = llvm::cast<llvm::User>(pointer)->getOperand(0);
  }
  return false;
}

// Only what is done with an integer shows that it has no sign.
bool shows_unsigned(const Handling& touch) {
  const Access& access = *touch.access;
  if (access.is_result)
    return llvm::any_of(access.instruction->users(), llvm::IsaPred<llvm::ZExtInst, llvm::UIToFPInst>);
  return access.value != nullptr &&
         (llvm::isa<llvm::FPToUIInst>(access.value) || builtin_name(*access.value).starts_with("convert_u"));
}

Element plain_element(DType number, bool is_mixed = false) {
  return {bytes_in(number), {{.dtype = number}}, is_mixed};
}

Element element_of(llvm::Type& type, const llvm::DataLayout& layout) {
  Element element{.size = static_cast<int64_t>(layout.getTypeAllocSize(&type).getFixedValue())};
  if (auto* record = llvm::dyn_cast<llvm::StructType>(&type)) {
    for (unsigned member = 0; member < record->getNumElements(); ++member) {
      add_part(element, element_of(*record->getElementType(member), layout),
               record->getNumElements() == 1 ? "" : "member" + std::to_string(member),
               layout.getStructLayout(record)->getElementOffset(member).getFixedValue());
    }
  } else if (type.isArrayTy()) {
    add_items(element, element_of(*type.getArrayElementType(), layout), type.getArrayNumElements());
  } else if (number_type(type) != DType::unknown) {
    element.fields.push_back({.dtype = number_type(type), .lanes = static_cast<uint32_t>(lane_count(type))});
  } else {
    element.is_complete = false;
  }
  return element;
}

// Numbers that are all of one type need no names.
Element without_lone_name(Element element) {
  if (std::vector<Field> runs = joined(element.fields); runs.size() == 1) {
    runs[0].name.clear();
    element.fields = std::move(runs);
  }
  return element;
}

}  // namespace

Element element_of_type(llvm::Type& type, const llvm::Argument& parameter,
                        std::span<const Handling> touches) {
  Element element = without_lone_name(element_of(type, parameter.getParent()->getParent()->getDataLayout()));
  if (type.isIntOrIntVectorTy() && element.fields.size() == 1 && std::ranges::any_of(touches, shows_unsigned))
    element.fields[0].dtype = integer_type(size_of(element.fields[0].dtype), false);
  return element;
}

Element declared_element(const llvm::DIType* type) {
  type = without_aliases(type);
  if (is_pointer_type(type)) type = llvm::cast<llvm::DIDerivedType>(type)->getBaseType();
  Element element = element_of(type);
  if (is_open_ended(type)) return {.size = element.size, .is_complete = false};
  return without_lone_name(std::move(element));
}

Element real_element(const Element& declared, std::span<const Handling> touches) {
  std::set<DType> accessed;
  std::set<DType> stored_floats;
  for (const Handling& touch : touches) {
    const Access& access = *touch.access;
    if (access.number == DType::unknown) continue;
    accessed.insert(access.number);
    if (is_in_mixed_struct(access)) accessed.insert(DType::unknown);
    if (access.writes() && is_floating(access.number)) stored_floats.insert(access.number);
  }
  const bool is_untyped =
      declared.size == 0 || (declared.fields.size() == 1 && size_of(declared.fields[0].dtype) == 1);
  if (accessed.size() != 1)
    return is_untyped && stored_floats.size() == 1 ? plain_element(*stored_floats.begin(), true) : declared;
  const DType number = *accessed.begin();
  if (is_floating(number))
    return declared.fields.size() > 1 ||
                   llvm::is_contained(llvm::map_range(declared.fields, std::mem_fn(&Field::dtype)), number)
               ? declared
               : plain_element(number);
  if (!is_untyped || (declared.size != 0 && size_of(number) == 1)) return declared;
  return plain_element(integer_type(size_of(number), std::ranges::none_of(touches, shows_unsigned)));
}

Place place_of(const Field& field, const Element& element, const llvm::Value& object) {
  return {&object, static_cast<int64_t>(field.offset), element.size,
          (field.lanes - 1) * bytes_in(field.dtype)};
}

std::vector<Field> listed_fields(const Element& element) {
  std::vector<Field> fields =
      element.fields.size() > max_listed_fields ? joined(element.fields) : element.fields;
  std::ranges::stable_partition(fields, is_float_field);
  fields.resize(std::min(fields.size(), max_listed_fields));
  return fields;
}

}  // namespace kautopsy::instrument
