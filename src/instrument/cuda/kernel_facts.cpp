#include "instrument/cuda/kernel_facts.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "instrument/cuda/forms.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::KernelCode;
using threads::ParameterCode;

uint64_t flag_for(const llvm::APFloat& number) {
  if (number.isNaN()) return KernelCode::has_nan;
  if (!number.isInfinity()) return 0;
  return number.isNegative() ? KernelCode::has_neginf : KernelCode::has_posinf;
}

void note_constant(Constant& constant, FunctionFacts& facts) {
  if (auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&constant)) {
    if (is_shared(*variable)) facts.shared.insert(variable);
    if (!is_shared(*variable) && (variable->isExternallyInitialized() || variable->isDeclaration()))
      facts.flags |= KernelCode::uses_variables;
  }
  if (const auto* real = llvm::dyn_cast<llvm::ConstantFP>(&constant))
    facts.flags |= flag_for(real->getValueAPF());
  // The headers spell these as integers.
  if (const auto* bits = llvm::dyn_cast<llvm::ConstantInt>(&constant);
      bits != nullptr && !bits->isMinusOne()) {
    for (const auto* format :
         {&llvm::APFloat::IEEEhalf(), &llvm::APFloat::BFloat(), &llvm::APFloat::IEEEsingle()}) {
      if (bits->getBitWidth() == llvm::APFloat::getSizeInBits(*format))
        facts.flags |= flag_for(llvm::APFloat(*format, bits->getValue()));
    }
  }
  if (!llvm::isa<llvm::ConstantExpr>(constant)) return;
  for (Value* operand : constant.operands()) note_constant(*llvm::cast<Constant>(operand), facts);
}

// Calls `visit` with each origin of each pointer that is accessed, and with how it is.
template <class Visit>
void for_each_origin(llvm::Function& function, const Visit& visit) {
  const auto through = [&](const Value* pointer, uint64_t flags) {
    llvm::SmallVector<const Value*> origins;
    llvm::getUnderlyingObjects(pointer, origins, nullptr, 0);
    for (const Value* origin : origins) visit(origin, flags);
  };
  for (llvm::Instruction* instruction : instructions_of<llvm::Instruction>(function)) {
    if (const auto access = access_of(*instruction)) {
      through(*access->pointer, ((access->flags & threads::Site::reads) != 0 ? ParameterCode::reads : 0) |
                                    (access->written != nullptr ? ParameterCode::writes : 0));
    }
    if (const auto* range = llvm::dyn_cast<llvm::MemIntrinsic>(instruction))
      through(range->getRawDest(), ParameterCode::writes);
    if (const auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(instruction))
      through(copy->getRawSource(), ParameterCode::reads);
    if (simulator_entry(*instruction) == "copy_async")
      through(instruction->getOperand(3), ParameterCode::reads);
  }
}

bool is_in_sight(const Value* origin) {
  return llvm::isa<llvm::AllocaInst, llvm::GlobalVariable, llvm::Argument>(origin) ||
         parameter_offset(origin);
}

}  // namespace

bool is_shared(const llvm::GlobalVariable& variable) {
  return variable.getAddressSpace() == shared_address_space;
}

std::optional<uint64_t> parameter_offset(const Value* value) {
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(value);
  int64_t offset = 0;
  if (load == nullptr || !llvm::isa<llvm::Argument>(llvm::GetPointerBaseWithConstantOffset(
                             load->getPointerOperand(), offset, load->getDataLayout())))
    return std::nullopt;
  return offset;
}

FunctionFacts facts_of(llvm::Function& function) {
  FunctionFacts facts{.flags = KernelCode::is_straight};
  for (llvm::Instruction* instruction : instructions_of<llvm::Instruction>(function)) {
    for (Value* operand : instruction->operands()) {
      if (auto* constant = llvm::dyn_cast<Constant>(operand)) note_constant(*constant, facts);
    }
    if (const auto* memory = llvm::dyn_cast<llvm::AllocaInst>(instruction)) {
      facts.local_size +=
          memory->getAllocationSize(function.getDataLayout()).value_or(llvm::TypeSize::getZero()) +
          memory->getAlign().value();
      if (!memory->isStaticAlloca()) facts.flags &= ~KernelCode::is_straight;
    }
    const auto* call = llvm::dyn_cast<llvm::CallInst>(instruction);
    if (call == nullptr || is_block_barrier(*call)) continue;
    if (is_open_call(*call)) facts.flags |= KernelCode::calls_unknown | KernelCode::follows_pointers;
    if (is_open_call(*call) ||
        !llvm::is_contained({"", "printf", "malloc", "free", "clock", "space", "fail", "nth_set_bit"},
                            simulator_entry(*call)))
      facts.flags &= ~KernelCode::is_straight;
  }
  for_each_origin(function, [&](const Value* origin, uint64_t) {
    facts.flags |= is_in_sight(origin) ? 0 : KernelCode::follows_pointers;
  });
  return facts;
}

std::vector<Constant*> describe_parameters(const KernelEntry& kernel, const FunctionFacts& known,
                                           SourceFacts& facts) {
  std::map<uint64_t, uint64_t> uses;
  uint64_t out_of_sight =
      (known.flags & KernelCode::calls_unknown) != 0 ? ParameterCode::reads | ParameterCode::writes : 0;
  for_each_origin(*kernel.function, [&](const Value* origin, uint64_t flags) {
    if (const auto offset = parameter_offset(origin)) uses[*offset] |= flags;
    if (!is_in_sight(origin)) out_of_sight |= flags;
  });
  std::vector<Constant*> words;
  for (const auto& [variable, offset, size] : kernel.parameters) {
    const llvm::DIType* type = variable != nullptr ? variable->getType() : nullptr;
    const ElementFacts element = element_of(type);
    const uint64_t flags = is_pointer(type) ? ParameterCode::is_pointer | uses[offset] | out_of_sight : 0;
    words.insert(words.end(), {facts.object(variable), facts.text(type != nullptr ? type_name(type) : ""),
                               facts.word(offset), facts.word(size), facts.word(flags),
                               facts.word(static_cast<uint64_t>(element.dtype)), facts.word(element.lanes)});
  }
  return words;
}

}  // namespace kautopsy::instrument::cuda
