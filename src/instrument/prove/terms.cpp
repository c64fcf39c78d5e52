#include "instrument/prove/terms.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

std::optional<unsigned> small_constant(const llvm::Value* value, uint64_t limit) {
  const auto* number = llvm::dyn_cast<llvm::ConstantInt>(value);
  return number != nullptr && number->getValue().ult(limit) ? std::optional<unsigned>(number->getZExtValue())
                                                            : std::nullopt;
}

// mul24 is a plain product for the operands that it is defined for, but we cannot know that it gets those.
// Drivers use either 24 or 32 bits, and a launch in which that matters is wrong on some.
std::optional<Operation> builtin_operation(const llvm::Value& call) {
  const llvm::StringRef name = builtin_name(call);
  if (name.empty() || llvm::cast<llvm::CallBase>(call).arg_empty()) return std::nullopt;
  if (!llvm::cast<llvm::User>(call).getOperand(0)->getType()->isIntOrIntVectorTy()) return std::nullopt;
  if (name == "min") return Operation{StepKind::minimum, takes_unsigned(call)};
  if (name == "max") return Operation{StepKind::maximum, takes_unsigned(call)};
  if (name == "mul24") return Operation{StepKind::multiply};
  if (name.starts_with("convert_") && !name.contains("_sat"))
    return Operation{StepKind::resize, takes_unsigned(call)};
  return std::nullopt;
}

}  // namespace

Term term_of(const llvm::Value* value, unsigned lane) {
  if (const auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(value))
    return term_of(cast->getPointerOperand());
  if (const auto* extract = llvm::dyn_cast<llvm::ExtractElementInst>(value)) {
    const auto index =
        small_constant(extract->getIndexOperand(), lane_count(*extract->getVectorOperandType()));
    return index ? term_of(extract->getVectorOperand(), *index) : Term{value, 0};
  }
  if (!value->getType()->isVectorTy()) return {value, 0};
  if (const auto* insert = llvm::dyn_cast<llvm::InsertElementInst>(value)) {
    if (const auto index = small_constant(insert->getOperand(2), UINT32_MAX))
      return term_of(insert->getOperand(*index == lane ? 1 : 0), lane);
  } else if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(value)) {
    const int index = shuffle->getMaskValue(lane);
    const auto width = static_cast<int>(lane_count(*shuffle->getOperand(0)->getType()));
    if (index >= 0) return term_of(shuffle->getOperand(index / width), index % width);
  } else if (const auto* constant = llvm::dyn_cast<llvm::Constant>(value)) {
    if (const llvm::Constant* element = constant->getAggregateElement(lane)) return {element, 0};
  }
  return {value, lane};
}

unsigned bits_of(Term term) {
  const llvm::Type* type = term.first->getType();
  if (type->isPointerTy()) return 64;
  return type->isIntOrIntVectorTy() && type->getScalarSizeInBits() <= 64 ? type->getScalarSizeInBits() : 0;
}

std::optional<Operation> operation_of(Term term) {
  if (!llvm::isa<llvm::Instruction>(term.first)) return std::nullopt;
  switch (llvm::Operator::getOpcode(term.first)) {
    case llvm::Instruction::Add: return Operation{StepKind::add};
    case llvm::Instruction::Sub: return Operation{StepKind::subtract};
    case llvm::Instruction::Mul: return Operation{StepKind::multiply};
    case llvm::Instruction::SDiv: return Operation{StepKind::divide};
    case llvm::Instruction::UDiv: return Operation{StepKind::divide, true};
    case llvm::Instruction::SRem: return Operation{StepKind::remainder};
    case llvm::Instruction::URem: return Operation{StepKind::remainder, true};
    case llvm::Instruction::Shl: return Operation{StepKind::shift_left};
    case llvm::Instruction::AShr: return Operation{StepKind::shift_right};
    case llvm::Instruction::LShr: return Operation{StepKind::shift_right, true};
    case llvm::Instruction::And: return Operation{StepKind::bits_and};
    case llvm::Instruction::Or: return Operation{StepKind::bits_or};
    case llvm::Instruction::Xor: return Operation{StepKind::bits_xor};
    case llvm::Instruction::ZExt: return Operation{StepKind::resize, true};
    case llvm::Instruction::SExt: return Operation{StepKind::resize};
    case llvm::Instruction::Trunc:
      return bits_of(operand_of(term, 0)) != 0 ? std::optional(Operation{StepKind::resize}) : std::nullopt;
    default: return builtin_operation(*term.first);
  }
}

std::optional<Step> query_of(Term term) {
  const auto query = llvm::StringSwitch<std::optional<LaunchQuery>>(builtin_name(*term.first))
                         .Case("get_global_id", LaunchQuery::global_id)
                         .Case("get_local_id", LaunchQuery::local_id)
                         .Case("get_group_id", LaunchQuery::group_id)
                         .Case("get_global_size", LaunchQuery::global_size)
                         .Case("get_local_size", LaunchQuery::local_size)
                         .Case("get_num_groups", LaunchQuery::group_count)
                         .Case("get_global_offset", LaunchQuery::global_offset)
                         .Case("get_enqueued_local_size", LaunchQuery::enqueued_local_size)
                         .Default(std::nullopt);
  const auto dimension = query ? small_constant(operand_of(term, 0).first, 3) : std::nullopt;
  if (!query || !dimension) return std::nullopt;
  return Step{.kind = StepKind::query,
              .bits = static_cast<uint8_t>(bits_of(term)),
              .constant = static_cast<int64_t>(*query),
              .detail = *dimension};
}

std::optional<Step> argument_of(Term term) {
  const llvm::Value* source = term.first;
  int64_t offset = 0;
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(source);
  if (load != nullptr)
    source = llvm::GetPointerBaseWithConstantOffset(load->getPointerOperand(), offset, load->getDataLayout());
  const auto* parameter = llvm::dyn_cast<llvm::Argument>(source);
  if (parameter == nullptr || (load != nullptr && !parameter->hasByValAttr())) return std::nullopt;
  const unsigned bits = bits_of(term);
  if (term.first->getType()->isPointerTy() || bits % 8 != 0 || offset < 0) return std::nullopt;
  return Step{.kind = StepKind::argument,
              .bits = static_cast<uint8_t>(bits),
              .constant = parameter->getArgNo(),
              .detail = static_cast<uint32_t>(offset + (term.second * bits / 8))};
}

std::optional<std::pair<int64_t, int64_t>> table_limits_of(Term term) {
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(term.first);
  if (load == nullptr || load->getAlign().value() * 8 < bits_of(term)) return std::nullopt;
  const auto* table =
      llvm::dyn_cast<llvm::GlobalVariable>(llvm::getUnderlyingObject(load->getPointerOperand()));
  if (table == nullptr || !table->isConstant() || !table->hasInitializer()) return std::nullopt;
  const auto* numbers = llvm::dyn_cast<llvm::ConstantDataArray>(table->getInitializer());
  if (numbers == nullptr || numbers->getElementType() != load->getType()) return std::nullopt;
  std::pair<int64_t, int64_t> limits;
  for (unsigned i = 0; i < numbers->getNumElements(); ++i) {
    const int64_t number = numbers->getElementAsAPInt(i).getSExtValue();
    limits = {std::min(limits.first, number), std::max(limits.second, number)};
  }
  return limits;
}

bool takes_unsigned(const llvm::Value& call) {
  const std::string declaration =
      llvm::demangle(llvm::cast<llvm::CallBase>(call).getCalledFunction()->getName());
  return llvm::StringRef(declaration).split('(').second.starts_with("unsigned");
}

}  // namespace kautopsy::instrument
