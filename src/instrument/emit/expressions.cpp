#include "instrument/emit/expressions.h"

#include <fmt/format.h>
#include <llvm/IR/Operator.h>

#include "instrument/emit/types.h"
#include "instrument/ir/builtins.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

using Code = llvm::Instruction;

const char* symbol_of(unsigned code) {
  switch (code) {
    case Code::Add:
    case Code::FAdd: return "+";
    case Code::Sub:
    case Code::FSub: return "-";
    case Code::Mul:
    case Code::FMul: return "*";
    case Code::UDiv:
    case Code::SDiv:
    case Code::FDiv: return "/";
    case Code::URem:
    case Code::SRem: return "%";
    case Code::Shl: return "<<";
    case Code::LShr:
    case Code::AShr: return ">>";
    case Code::And: return "&";
    case Code::Or: return "|";
    case Code::Xor: return "^";
    default: throw Unsupported(std::string("it has the operation ") + Code::getOpcodeName(code));
  }
}

// The low three bits of a floating-point predicate say which of equal, greater and less it accepts.
const char* symbol_of(llvm::CmpInst::Predicate how) {
  constexpr std::array floating{"", "==", ">", ">=", "<", "<="};
  constexpr std::array integer{"==", "!=", ">", ">=", "<", "<=", ">", ">=", "<", "<="};
  return llvm::CmpInst::isIntPredicate(how) ? integer.at(how - llvm::CmpInst::FIRST_ICMP_PREDICATE)
                                            : floating.at(how);
}

std::string converted(const llvm::Type& shape, const std::string& type, const std::string& text) {
  return shape.isVectorTy() ? fmt::format("convert_{}({})", type, text) : fmt::format("({}){}", type, text);
}

}  // namespace

std::string as_type(const llvm::Type& type, const std::string& text) {
  if (type.isVoidTy() || type.isTargetExtTy() || type.isFPOrFPVectorTy()) return text;
  return fmt::format(fmt::runtime(type.isVectorTy() ? "as_{}({})" : "({})({})"), type_name(type), text);
}

bool Expressions::is_implicit(const llvm::Instruction& instruction) {
  return llvm::isa<llvm::AllocaInst, llvm::FreezeInst, llvm::AddrSpaceCastInst>(instruction) ||
         builtin_name(instruction) == "__translate_sampler_initializer";
}

std::string Expressions::name_of(const llvm::Value& value) {
  if (const auto known = names_.find(&value); known != names_.end()) return known->second;
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(&value))
    return declarations_->address_of(*global);
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&value)) return declarations_->address_of(*local);
  if (const auto* frozen = llvm::dyn_cast<llvm::FreezeInst>(&value)) return operand(*frozen, 0);
  if (const auto* formula = llvm::dyn_cast<llvm::ConstantExpr>(&value)) {
    const std::unique_ptr<llvm::Instruction, llvm::ValueDeleter> instruction(formula->getAsInstruction());
    return "(" + expression(*instruction) + ")";
  }
  if (const auto* constant = llvm::dyn_cast<llvm::Constant>(&value)) return literal(*constant);
  const auto& instruction = llvm::cast<llvm::Instruction>(value);
  if (llvm::isa<llvm::AddrSpaceCastInst>(instruction)) return "(" + expression(instruction) + ")";
  if (is_implicit(instruction)) {
    const auto* bits = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(0));
    if (bits == nullptr) throw Unsupported("it computes a sampler");
    return declarations_->sampler(bits->getZExtValue());
  }
  return names_[&value] = declarations_->new_variable(*value.getType());
}

std::string Expressions::as_signed(const llvm::Value& value) {
  const llvm::Type& type = *value.getType();
  if (type.isIntegerTy(1)) return fmt::format("(-(int){})", name_of(value));
  return fmt::format(fmt::runtime(type.isVectorTy() ? "as_{}({})" : "(({}){})"), signed_type_name(type),
                     name_of(value));
}

std::string Expressions::place(const llvm::Value& pointer, const std::string& type, bool is_volatile) {
  return fmt::format("*({}{} {}*){}", is_volatile ? "volatile " : "",
                     space_name(pointer.getType()->getPointerAddressSpace()), type, name_of(pointer));
}

// Signed operations stay signed, since the driver's optimiser draws on their not overflowing.
std::string Expressions::binary(const llvm::BinaryOperator& operation) {
  const llvm::Type& type = *operation.getType();
  const unsigned code = operation.getOpcode();
  const bool is_signed = code == Code::SDiv || code == Code::SRem || code == Code::AShr ||
                         (code != Code::Shl && llvm::isa<llvm::OverflowingBinaryOperator>(operation) &&
                          operation.hasNoSignedWrap());
  const auto side = [&](unsigned index) {
    if (is_signed) return as_signed(*operation.getOperand(index));
    const bool would_become_int = type.isIntegerTy() && type.getIntegerBitWidth() < 32;
    return (would_become_int ? "(uint)" : "") + operand(operation, index);
  };
  const std::string text = fmt::format("{} {} {}", side(0), symbol_of(code), side(1));
  return as_type(type, type.isIntegerTy(1) ? "(" + text + ") & 1" : text);
}

std::string Expressions::floating_comparison(const llvm::CmpInst& test) {
  const std::string a = operand(test, 0);
  const std::string b = operand(test, 1);
  const llvm::CmpInst::Predicate how = test.getPredicate();
  if (how == llvm::CmpInst::FCMP_UNE) return fmt::format("{} != {}", a, b);
  const bool is_inverted = how >= llvm::CmpInst::FCMP_UNO;
  const llvm::CmpInst::Predicate ordered = is_inverted ? test.getInversePredicate() : how;
  std::string text;
  switch (ordered) {
    case llvm::CmpInst::FCMP_FALSE: text = fmt::format("{0} < {0}", a); break;
    case llvm::CmpInst::FCMP_ONE: text = fmt::format("({0} < {1}) | ({0} > {1})", a, b); break;
    case llvm::CmpInst::FCMP_ORD: text = fmt::format("({0} == {0}) & ({1} == {1})", a, b); break;
    default: text = fmt::format("{} {} {}", a, symbol_of(ordered), b);
  }
  return is_inverted ? "!(" + text + ")" : text;
}

std::string Expressions::comparison(const llvm::CmpInst& test) {
  const auto side = [&](unsigned index) {
    const llvm::Value& value = *test.getOperand(index);
    return test.isSigned() && !value.getType()->isPointerTy() ? as_signed(value) : name_of(value);
  };
  const std::string text = test.isFPPredicate()
                               ? floating_comparison(test)
                               : fmt::format("{} {} {}", side(0), symbol_of(test.getPredicate()), side(1));
  return test.getType()->isVectorTy() ? converted(*test.getType(), type_name(*test.getType()), text) : text;
}

std::string Expressions::conversion(const llvm::CastInst& cast) {
  const llvm::Type& from = *cast.getSrcTy();
  const llvm::Type& to = *cast.getDestTy();
  const std::string name = type_name(to);
  std::string value = operand(cast, 0);
  switch (cast.getOpcode()) {
    case Code::BitCast:
      if (from.isIntOrIntVectorTy(1) || to.isIntOrIntVectorTy(1))
        throw Unsupported("it packs truth values into bits");
      return fmt::format("as_{}({})", name, value);
    case Code::PtrToInt:
    case Code::IntToPtr: return fmt::format("({})(uintptr_t){}", name, value);
    case Code::SExt:
    case Code::SIToFP: return converted(to, name, as_signed(*cast.getOperand(0)));
    case Code::FPToSI: return as_type(to, converted(to, signed_type_name(to), value));
    default: break;
  }
  if (to.isIntOrIntVectorTy(1))
    return converted(to, name, fmt::format("(({0} & ({1})1) != ({1})0)", value, type_name(from)));
  if (from.isVectorTy() && from.isIntOrIntVectorTy(1)) value = "-" + value;
  return converted(to, name, value);
}

std::string Expressions::choice(const llvm::SelectInst& select) {
  std::string condition = operand(select, 0);
  if (select.getCondition()->getType()->isVectorTy())
    condition = converted(*select.getType(), signed_type_name(*select.getType()), condition);
  return fmt::format("{} ? {} : {}", condition, operand(select, 1), operand(select, 2));
}

std::string Expressions::address(const llvm::GetElementPtrInst& element) {
  const llvm::DataLayout& layout = declarations_->layout();
  const unsigned bits = layout.getIndexTypeSizeInBits(element.getType());
  llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> indices;
  llvm::APInt fixed(bits, 0);
  if (!element.collectOffset(layout, bits, indices, fixed)) throw Unsupported("it has a vector of pointers");
  std::vector<std::string> parts;
  for (const auto& [index, scale] : indices)
    parts.push_back(fmt::format("(ptrdiff_t){} * {}", as_signed(*index), scale.getSExtValue()));
  if (!fixed.isZero() || parts.empty()) parts.push_back(std::to_string(fixed.getSExtValue()));
  return fmt::format("{} + ({})", operand(element, 0), fmt::join(parts, " + "));
}

// A truth value differs between a lane and a scalar, but a bool takes either.
std::string Expressions::lane_of(const llvm::Value& vector, const llvm::Value& index) {
  const auto* fixed = llvm::dyn_cast<llvm::ConstantInt>(&index);
  if (fixed != nullptr && fixed->getValue().ult(lane_count(*vector.getType())))
    return fmt::format("{}.s{:x}", name_of(vector), fixed->getZExtValue());
  return fmt::format("{}[{}]", name_of(vector), name_of(index));
}

std::string Expressions::with_lane(const llvm::InsertElementInst& insert) {
  const llvm::Value& lane = *insert.getOperand(1);
  return fmt::format("{}; {} = {}", operand(insert, 0), lane_of(insert, *insert.getOperand(2)),
                     lane.getType()->isIntegerTy(1) ? as_signed(lane) : name_of(lane));
}

std::string Expressions::shuffled(const llvm::ShuffleVectorInst& shuffle) {
  const auto width = static_cast<int>(lane_count(*shuffle.getOperand(0)->getType()));
  std::vector<std::string> lanes;
  for (const int chosen : shuffle.getShuffleMask()) {
    const int index = std::max(chosen, 0);
    lanes.push_back(fmt::format("{}.s{:x}", operand(shuffle, index / width), index % width));
  }
  return fmt::format("({})({})", type_name(*shuffle.getType()), fmt::join(lanes, ", "));
}

std::string Expressions::expression(const llvm::Instruction& instruction) {
  if (instruction.isAtomic()) throw Unsupported("it has an atomic operation that is no built-in of OpenCL C");
  if (const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(&instruction)) return binary(*operation);
  if (const auto* test = llvm::dyn_cast<llvm::CmpInst>(&instruction)) return comparison(*test);
  if (const auto* cast = llvm::dyn_cast<llvm::CastInst>(&instruction)) return conversion(*cast);
  if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction))
    return place(*load->getPointerOperand(), declarations_->memory_type(*load->getType(), load->getAlign()),
                 load->isVolatile());
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
    const std::string type =
        declarations_->memory_type(*store->getValueOperand()->getType(), store->getAlign());
    return place(*store->getPointerOperand(), type, store->isVolatile()) + " = " + operand(*store, 0);
  }
  switch (instruction.getOpcode()) {
    case Code::FNeg: return "-" + operand(instruction, 0);
    case Code::Select: return choice(llvm::cast<llvm::SelectInst>(instruction));
    case Code::GetElementPtr: return address(llvm::cast<llvm::GetElementPtrInst>(instruction));
    case Code::ExtractElement: return lane_of(*instruction.getOperand(0), *instruction.getOperand(1));
    case Code::InsertElement: return with_lane(llvm::cast<llvm::InsertElementInst>(instruction));
    case Code::ShuffleVector: return shuffled(llvm::cast<llvm::ShuffleVectorInst>(instruction));
    case Code::Call: return call(llvm::cast<llvm::CallBase>(instruction));
    default: throw Unsupported(std::string("it has the operation ") + instruction.getOpcodeName());
  }
}

}  // namespace kautopsy::instrument
