#include <llvm/IR/Module.h>

#include "instrument/ir/builtins.h"
#include "instrument/prove/range_builder.h"

namespace kautopsy::instrument {
namespace {

// Beyond this, whatever is left is checked as it runs.
constexpr size_t most_ranges = 400'000;

}  // namespace

StepId RangeBuilder::range_of(Term term, const Context* context) {
  const unsigned bits = bits_of(term);
  if (bits == 0) return graph_->unknown(64);
  if (const auto* number = llvm::dyn_cast<llvm::ConstantInt>(term.first))
    return graph_->constant(number->getSExtValue(), bits);
  if (const auto known = ranges_.find({term, context}); known != ranges_.end()) return known->second;
  if (ranges_.size() > most_ranges) return graph_->unknown(bits);

  StepId range = computed(term, context);
  for (const Context* at = ever_narrowed_.contains(term) ? context : nullptr; at != nullptr; at = at->outer) {
    const auto* found = llvm::find_if(llvm::reverse(at->narrowed), [&](const auto& entry) {
                          return entry.first == term;
                        }).base();
    if (found == at->narrowed.begin()) continue;
    const StepId narrowed = std::prev(found)->second;
    range = (*graph_)[narrowed].a == range ? narrowed : graph_->add(StepKind::equal, bits, range, narrowed);
    break;
  }
  return ranges_[{term, context}] = range;
}

StepId RangeBuilder::computed(Term term, const Context* context) {
  const llvm::Value* value = term.first;
  const unsigned bits = bits_of(term);
  if (const auto* address = llvm::dyn_cast<llvm::GEPOperator>(value))
    return advanced(range_of(term_of(address->getPointerOperand()), context), *address, context);
  if (llvm::isa<llvm::PHINode>(value)) return merged(term, context);
  if (llvm::isa<llvm::SelectInst>(value)) return choice_of(term, context);
  if (value->getType()->isPointerTy()) return 0;  // it is its own object
  if (const std::optional<Step> step = argument_of(term)) return graph_->add(*step);
  if (const std::optional<Step> step = query_of(term)) return graph_->add(*step);
  if (const auto limits = table_limits_of(term)) {
    const StepId above = graph_->add(StepKind::greater_or_equal, bits, graph_->unknown(bits),
                                     graph_->constant(limits->first, bits));
    return graph_->add(StepKind::less_or_equal, bits, above, graph_->constant(limits->second, bits));
  }
  const std::optional<Operation> operation = operation_of(term);
  if (!operation) return builtin_of(term, context);
  const StepId a = range_of(operand_of(term, 0), context);
  if (operation->kind == StepKind::resize) return graph_->resized(a, bits, operation->is_unsigned);
  if (const StepId rest = remainder_in(term, context); rest != 0) return rest;
  return graph_->add({.kind = operation->kind,
                      .bits = static_cast<uint8_t>(bits),
                      .is_unsigned = operation->is_unsigned,
                      .a = a,
                      .b = range_of(operand_of(term, 1), context)});
}

// x - x / y * y, whose two sides are not independent. 0 for anything else.
StepId RangeBuilder::remainder_in(Term difference, const Context* context) {
  const auto is = [](Term term, StepKind kind) {
    return operation_of(term).value_or(Operation{}).kind == kind;
  };
  if (!is(difference, StepKind::subtract) || !is(operand_of(difference, 1), StepKind::multiply)) return 0;
  const Term whole = operand_of(difference, 0);
  for (const unsigned side : {0, 1}) {
    const Term quotient = operand_of(operand_of(difference, 1), side);
    const Term divisor = operand_of(operand_of(difference, 1), 1 - side);
    if (!is(quotient, StepKind::divide) || operand_of(quotient, 0) != whole ||
        operand_of(quotient, 1) != divisor)
      continue;
    return graph_->add({.kind = StepKind::remainder,
                        .bits = static_cast<uint8_t>(bits_of(whole)),
                        .is_unsigned = operation_of(quotient).value_or(Operation{}).is_unsigned,
                        .a = range_of(whole, context),
                        .b = range_of(divisor, context)});
  }
  return 0;
}

StepId RangeBuilder::advanced(StepId offset, const llvm::GEPOperator& address, const Context* context) {
  const llvm::DataLayout& layout = dominators_->getRoot()->getDataLayout();
  const unsigned bits = layout.getIndexTypeSizeInBits(address.getType());
  llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> indices;
  llvm::APInt fixed(bits, 0);
  if (!address.collectOffset(layout, bits, indices, fixed)) return graph_->unknown(64);
  const auto advance = [&](StepId bytes) {
    offset = offset == 0 ? bytes : graph_->add(StepKind::add, 64, offset, bytes);
  };
  for (const auto& [index, scale] : indices) {
    const StepId count = graph_->resized(index_range(term_of(index), context), 64, false);
    advance(graph_->add(StepKind::multiply, 64, count, graph_->constant(scale.getSExtValue(), 64)));
  }
  if (!fixed.isZero()) advance(graph_->constant(fixed.getSExtValue(), 64));
  return offset;
}

StepId RangeBuilder::choice_of(Term term, const Context* context) {
  const llvm::Value& condition = *llvm::cast<llvm::SelectInst>(term.first)->getCondition();
  const auto side = [&](bool holds) {
    const Context* inner = assuming(condition, holds, context, nullptr);
    const StepId range = range_of(operand_of(term, holds ? 1 : 2), inner);
    return inner == context ? range : graph_->gated(range, inner->last);
  };
  const StepId first = side(true);
  return graph_->add(StepKind::either, bits_of(term), first, side(false));
}

StepId RangeBuilder::builtin_of(Term term, const Context* context) {
  const llvm::StringRef name = builtin_name(*term.first);
  const unsigned bits = bits_of(term);
  const auto operand = [&](unsigned index) { return range_of(operand_of(term, index), context); };
  const auto apply = [&](StepKind kind, StepId a, StepId b) {
    return graph_->add({.kind = kind,
                        .bits = static_cast<uint8_t>(bits),
                        .is_unsigned = takes_unsigned(*term.first),
                        .a = a,
                        .b = b});
  };
  if (name == "mad24")
    return apply(StepKind::add, apply(StepKind::multiply, operand(0), operand(1)), operand(2));
  if (name == "clamp")
    return apply(StepKind::minimum, apply(StepKind::maximum, operand(0), operand(1)), operand(2));
  if (name == "select") return apply(StepKind::either, operand(0), operand(1));
  if (name == "abs" && !llvm::cast<llvm::CallBase>(term.first)->getCalledFunction()->isIntrinsic() &&
      !takes_unsigned(*term.first))
    return apply(StepKind::maximum, operand(0), apply(StepKind::subtract, 0, operand(0)));
  return graph_->unknown(bits);
}

}  // namespace kautopsy::instrument
