// Ranges forget how values are related. An index that is multiplied out and grouped again shows some of that:
// `y0 * w + (y - y0) * w` is `y * w`, and `x * w + d * w` is bounded by a test of `x + d`.
#include "instrument/ir/builtins.h"
#include "instrument/prove/range_builder.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t most_products = 24;
constexpr size_t most_factors = 5;
constexpr int most_conditions = 16;

bool is_handy(const Polynomial& polynomial) {
  return polynomial.products().size() <= most_products &&
         llvm::all_of(polynomial.products(),
                      [](const auto& entry) { return entry.first.size() <= most_factors; });
}

}  // namespace

Polynomial RangeBuilder::as_variable(Term term) {
  const auto [place, is_new] = variable_numbers_.try_emplace(term, variables_.size());
  if (is_new) variables_.push_back(term);
  return Polynomial::variable(place->second);
}

Polynomial RangeBuilder::expanded(Term term) {
  if (const auto* number = llvm::dyn_cast<llvm::ConstantInt>(term.first))
    return Polynomial::number(number->getSExtValue());
  if (const auto known = polynomials_.find(term); known != polynomials_.end()) return known->second;
  const std::optional<Polynomial> result =
      llvm::isa<llvm::PHINode>(term.first) ? in_terms_of_counter(term) : expanded_operation(term);
  return polynomials_[term] = result && is_handy(*result) ? *result : as_variable(term);
}

std::optional<Polynomial> RangeBuilder::expanded_operation(Term term) {
  const auto operand = [&](unsigned index) { return expanded(operand_of(term, index)); };
  if (builtin_name(*term.first) == "mad24") return (operand(0) * operand(1)) + operand(2);
  switch (operation_of(term).value_or(Operation{}).kind) {
    case StepKind::add: return operand(0) + operand(1);
    case StepKind::subtract: return operand(0) - operand(1);
    case StepKind::multiply: return operand(0) * operand(1);
    case StepKind::shift_left: {
      const auto* count = llvm::dyn_cast<llvm::ConstantInt>(operand_of(term, 1).first);
      if (count == nullptr || count->getValue().uge(bits_of(term))) return std::nullopt;
      return operand(0) * Polynomial::number(uint64_t{1} << count->getZExtValue());
    }
    default: return std::nullopt;
  }
}

// For a loop's variable that keeps pace with a counter that goes up or down by one.
std::optional<Polynomial> RangeBuilder::in_terms_of_counter(Term term) {
  const llvm::BasicBlock* header = llvm::cast<llvm::PHINode>(term.first)->getParent();
  if (!loops_->isLoopHeader(header)) return std::nullopt;
  const llvm::Loop& loop = *loops_->getLoopFor(header);
  const std::optional<Progress> own = progress_of(term, loop);
  const std::optional<Progress> counter = counter_of(loop);
  if (!own || !counter || counter->variable == term || bits_of(counter->variable) != bits_of(term))
    return std::nullopt;
  const auto step_in = [&](const Progress& progress) {
    Polynomial step;
    for (const auto& [kind, amount] : progress.moves)
      step = kind == StepKind::add ? step + expanded(amount) : step - expanded(amount);
    return step;
  };
  if (counter->variable.first->getType()->isPointerTy() || term.first->getType()->isPointerTy())
    return std::nullopt;
  const Polynomial pace = step_in(*counter);
  if ((pace * pace).products() != Polynomial::number(1).products()) return std::nullopt;
  return expanded(own->start) +
         (step_in(*own) * pace * (as_variable(counter->variable) - expanded(counter->start)));
}

// By the variables in each product that vary in a launch.
std::map<Polynomial::Product, Polynomial> RangeBuilder::grouped(const Polynomial& polynomial,
                                                                const Context* context) {
  std::map<Polynomial::Product, Polynomial> groups;
  for (const auto& [product, coefficient] : polynomial.products()) {
    Polynomial::Product varying;
    Polynomial factor = Polynomial::number(coefficient);
    for (const uint32_t variable : product) {
      if (graph_->is_fixed(range_of(variables_[variable], context))) {
        factor = factor * Polynomial::variable(variable);
      } else {
        varying.push_back(variable);
      }
    }
    groups[varying] = groups[varying] + factor;
  }
  return groups;
}

size_t RangeBuilder::varying_parts(const Polynomial& polynomial, const Context* context) {
  const auto groups = grouped(polynomial, context);
  return groups.size() - groups.count({});
}

// Puts in a sum that was tested, if it takes the place of several of its parts.
void RangeBuilder::substitute(Polynomial& polynomial, Term tested, const Context* context) {
  const Polynomial sum = expanded(tested);
  const auto count = [&](const Polynomial& one) { return varying_parts(one, context); };
  if (count(sum) < 2) return;
  for (const auto& [product, coefficient] : sum.products()) {
    if (product.size() != 1 || coefficient * coefficient != 1) continue;
    const Polynomial part =
        Polynomial::variable(product[0]) + (Polynomial::number(coefficient) * (as_variable(tested) - sum));
    const Polynomial candidate = polynomial.with(product[0], part);
    if (is_handy(candidate) && count(candidate) < count(polynomial)) polynomial = candidate;
  }
}

StepId RangeBuilder::range_of(const Polynomial& polynomial, unsigned bits, const Context* context) {
  const auto times = [&](StepId factor, const Polynomial::Product& product) {
    for (const uint32_t variable : product)
      factor = graph_->add(StepKind::multiply, bits, factor, range_of(variables_[variable], context));
    return factor;
  };
  const auto add = [&](StepId& sum, StepId part) {
    sum = sum == 0 ? part : graph_->add(StepKind::add, bits, sum, part);
  };
  StepId total = 0;
  for (const auto& [varying, factor] : grouped(polynomial, context)) {
    StepId scale = 0;
    for (const auto& [product, coefficient] : factor.products())
      add(scale, times(graph_->constant(static_cast<int64_t>(coefficient), bits), product));
    add(total, times(scale, varying));
  }
  return total;
}

// How often a variable that varies is written in the sum.
size_t RangeBuilder::mentions_in(Term term, const Context* context, unsigned depth) {
  if (graph_->is_fixed(range_of(term, context))) return 0;
  if (llvm::isa<llvm::PHINode>(term.first))
    return expanded(term).products() == as_variable(term).products() ? 1 : most_products;
  if (depth > 8 || !expanded_operation(term)) return 1;
  size_t count = 0;
  for (const unsigned index : llvm::seq(builtin_name(*term.first) == "mad24" ? 3U : 2U))
    count += mentions_in(operand_of(term, index), context, depth + 1);
  return count;
}

StepId RangeBuilder::index_range(Term index, const Context* context) {
  if (llvm::isa<llvm::SExtInst, llvm::ZExtInst>(index.first)) {
    const StepId narrow = graph_->resized(index_range(operand_of(index, 0), context), bits_of(index),
                                          llvm::isa<llvm::ZExtInst>(index.first));
    const StepId plain = range_of(index, context);
    return (*graph_)[plain].a == (*graph_)[narrow].a
               ? plain
               : graph_->add(StepKind::equal, bits_of(index), narrow, plain);
  }
  const StepId plain = range_of(index, context);
  if (bits_of(index) == 0 || graph_->is_fixed(plain)) return plain;
  Polynomial polynomial = expanded(index);
  int conditions = 0;
  for (const Context* at = context; at != nullptr && conditions < most_conditions;
       at = at->outer, ++conditions) {
    for (const auto& [tested, range] : at->narrowed) {
      if (bits_of(tested) == bits_of(index) && !tested.first->getType()->isPointerTy())
        substitute(polynomial, tested, context);
    }
  }
  if (varying_parts(polynomial, context) >= mentions_in(index, context, 0)) return plain;
  return graph_->add(StepKind::equal, bits_of(index), plain, range_of(polynomial, bits_of(index), context));
}

}  // namespace kautopsy::instrument
