#include "instrument/front/source_names.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "instrument/front/opencl_front_end.h"
#include "instrument/ir/address_spaces.h"

namespace kautopsy::instrument {
namespace {

constexpr llvm::StringLiteral variable_note = "kautopsy.variable";

const llvm::DILocalVariable* declared_parameter(const llvm::Argument& parameter) {
  const llvm::DISubprogram* function = parameter.getParent()->getSubprogram();
  if (function == nullptr) return nullptr;
  for (const llvm::DINode* node : function->getRetainedNodes()) {
    const auto* variable = llvm::dyn_cast<llvm::DILocalVariable>(node);
    if (variable != nullptr && variable->getArg() == parameter.getArgNo() + 1) return variable;
  }
  return nullptr;
}

const llvm::DIVariable* declared_variable(llvm::Value& object) {
  if (const auto* parameter = llvm::dyn_cast<llvm::Argument>(&object)) return declared_parameter(*parameter);
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(&object)) {
    llvm::SmallVector<llvm::DIGlobalVariableExpression*, 1> found;
    global->getDebugInfo(found);
    return found.empty() ? nullptr : found.front()->getVariable();
  }
  const auto records = llvm::findDVRDeclares(&object);
  return records.empty() ? nullptr : records.front()->getVariable();
}

// One level down: what is qualified, named, pointed to or repeated. A vector counts as one thing.
const llvm::DIType* inner_type(const llvm::DIType* type) {
  if (const auto* derived = llvm::dyn_cast_or_null<llvm::DIDerivedType>(type)) return derived->getBaseType();
  const auto* array = llvm::dyn_cast_or_null<llvm::DICompositeType>(type);
  const bool is_array =
      array != nullptr && array->getTag() == llvm::dwarf::DW_TAG_array_type && !array->isVector();
  return is_array ? array->getBaseType() : nullptr;
}

void describe_element(TwinObject& object, const llvm::DIType* type, bool is_behind_pointer) {
  for (; type != nullptr; type = inner_type(type)) {
    const bool is_pointer = type->getTag() == llvm::dwarf::DW_TAG_pointer_type;
    const bool is_array = type->getTag() == llvm::dwarf::DW_TAG_array_type && !type->isVector();
    if (is_array || (is_pointer && std::exchange(is_behind_pointer, false))) {
      object.element_type.clear();
      continue;
    }
    if (object.element_type.empty()) object.element_type = is_pointer ? "pointer" : type->getName().str();
    object.element_size = type->getSizeInBits() / 8;
    if (object.element_size != 0) return;
  }
}

MemorySpace space_of(const llvm::Value& object) {
  switch (object.getType()->isPointerTy() ? object.getType()->getPointerAddressSpace() : spir::global_space) {
    case spir::private_space: return MemorySpace::private_memory;
    case spir::constant_space: return MemorySpace::constant;
    case spir::local_space: return MemorySpace::local;
    default: return MemorySpace::global;
  }
}

}  // namespace

std::vector<SourcePlace> places_of(const llvm::Instruction& instruction) {
  std::vector<SourcePlace> places;
  for (const llvm::DILocation* at = instruction.getDebugLoc(); at != nullptr; at = at->getInlinedAt()) {
    if (at->getLine() == 0) continue;
    const llvm::DISubprogram* function = at->getScope()->getSubprogram();
    places.push_back({.unit = unit_of(*function),
                      .file = source_file_name(at->getFilename()),
                      .line = at->getLine(),
                      .column = at->getColumn(),
                      .function = function->getName().str()});
  }
  return places;
}

TwinObject describe_object(llvm::Value& object) {
  TwinObject result{.kind = ObjectKind::variable, .space = space_of(object)};
  if (const auto* parameter = llvm::dyn_cast<llvm::Argument>(&object)) {
    result.kind = object.getType()->isPointerTy() ? ObjectKind::buffer : ObjectKind::image;
    result.parameter = parameter->getArgNo();
  }
  const llvm::DIVariable* variable = declared_variable(object);
  if (variable == nullptr) return result;
  result.name = variable->getName();
  result.file = source_file_name(variable->getFilename());
  result.line = variable->getLine();
  if (result.kind != ObjectKind::image)
    describe_element(result, variable->getType(), result.kind == ObjectKind::buffer);
  if (const auto* copy = llvm::dyn_cast<llvm::AllocaInst>(&object)) {
    for (const llvm::Argument& parameter : copy->getFunction()->args()) {
      if (declared_parameter(parameter) != variable) continue;
      result.kind = ObjectKind::value;
      result.parameter = parameter.getArgNo();
    }
  }
  return result;
}

TwinObject describe_member(const llvm::DIDerivedType& member, llvm::StringRef owner) {
  TwinObject result{.kind = ObjectKind::variable,
                    .name = (owner + (owner.empty() ? "" : ".") + member.getName()).str(),
                    .size = member.getSizeInBits() / 8,
                    .file = source_file_name(member.getFilename()),
                    .line = member.getLine()};
  describe_element(result, member.getBaseType(), false);
  return result;
}

bool is_program_variable(const llvm::GlobalVariable& variable) {
  llvm::SmallVector<llvm::DIGlobalVariableExpression*, 1> found;
  variable.getDebugInfo(found);
  return variable.getAddressSpace() == spir::global_space && !variable.isConstant() && !found.empty() &&
         found.front()->getVariable()->getName() == variable.getName() &&
         llvm::isa_and_nonnull<llvm::DICompileUnit>(found.front()->getVariable()->getScope());
}

bool is_unset_variable(const llvm::Instruction& instruction) {
  return instruction.getMetadata(variable_note) != nullptr;
}

void name_unset_variable(llvm::Instruction& value, llvm::Value& variable) {
  const TwinObject known = describe_object(variable);
  llvm::LLVMContext& context = value.getContext();
  value.setMetadata(variable_note,
                    llvm::MDNode::get(context, {llvm::MDString::get(context, known.name),
                                                llvm::MDString::get(context, known.file),
                                                llvm::MDString::get(context, std::to_string(known.line))}));
}

TwinObject describe_unset_variable(const llvm::Instruction& value) {
  TwinObject result{.kind = ObjectKind::variable, .space = MemorySpace::private_memory};
  const llvm::MDNode* note = value.getMetadata(variable_note);
  if (note == nullptr) return result;
  const auto text = [&](unsigned index) {
    return llvm::cast<llvm::MDString>(note->getOperand(index))->getString();
  };
  result.name = text(0);
  result.file = text(1);
  text(2).getAsInteger(10, result.line);
  return result;
}

std::string parameter_name(const llvm::Argument& parameter) {
  const llvm::DILocalVariable* variable = declared_parameter(parameter);
  return variable != nullptr ? variable->getName().str() : "";
}

}  // namespace kautopsy::instrument
