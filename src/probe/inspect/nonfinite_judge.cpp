#include "probe/inspect/nonfinite_judge.h"

#include <algorithm>

#include "probe/nonfinite.h"

namespace kautopsy::probe {
namespace {

using numeric::Marks;

constexpr size_t max_origins_per_input = 4;
constexpr size_t max_exact_runs = 256;

bool has_marks(const std::shared_ptr<const Reading>& reading) { return reading && !reading->marks.empty(); }

// Bits that were never meant as numbers.
bool is_junk(const Taint& taint) {
  return taint.origin->source == Source::unwritten || taint.origin->source == Source::reinterpreted;
}

Range bytes_of(const Extent& extent, uint64_t begin, uint64_t end) {
  return {extent.byte_of(begin), extent.byte_of(end - 1) + size_of(extent.dtype)};
}

std::optional<uint64_t> first_in(const Marks& marks, const Extent& extent, Special value, Range range) {
  return marks.first(value, extent.index_from(range.begin), extent.index_from(range.end));
}

Source explanation_of(const Made& made) {
  const Operand& operand = made.operand;
  Source own = operand.explanations.of_value.at(static_cast<size_t>(made.value));
  if (own == Source::reinterpreted && !made.may_be_reinterpreted) own = Source::unknown;
  if (own != Source::unknown || made.marks.first(made.value, 0, operand.shared_begin)) return own;
  return operand.shared_explanations.of_value.at(static_cast<size_t>(made.value));
}

// Of several pointers into one memory, the last to start before a value is the likeliest to have written it.
std::vector<const Operand*> outputs_with_marks(const std::vector<Operand>& operands) {
  std::vector<const Operand*> outputs;
  for (const Operand& operand : operands) {
    if (has_marks(operand.after)) outputs.push_back(&operand);
  }
  std::ranges::stable_partition(outputs,
                                [](const Operand* operand) { return operand->shared_begin == UINT64_MAX; });
  return outputs;
}

class Judge {
 public:
  explicit Judge(const Inspected& inspected) : inspected_(inspected), findings_(inspected) {}

  void judge() {
    std::unique_lock lock(provenance_mutex());
    collect_taints();
    const std::vector<const Operand*> outputs = outputs_with_marks(inspected_.operands);
    for (const Operand* output : outputs) judge_output(*output);
    if (!error_) note_what_came_from_outside();
    for (const Operand* output : outputs) note_rewriting(*output);
    lock.unlock();
    findings_.add_evidence();
  }

 private:
  void judge_output(const Operand& operand) {
    const Marks made = operand.after->marks.since(operand.before ? operand.before->marks : Marks(),
                                                  operand.written_begin, operand.written_end);
    const Explanations& explanations = operand.explanations;
    if (explanations.reinterpreted_lanes == UINT64_MAX) {
      judge_marks(operand, made, true);
      return;
    }
    judge_marks(operand, made.in_lanes(explanations.lanes, explanations.reinterpreted_lanes), true);
    judge_marks(operand, made.in_lanes(explanations.lanes, ~explanations.reinterpreted_lanes), false);
  }

  void judge_marks(const Operand& operand, const Marks& marks, bool may_be_reinterpreted) {
    for (const Special value : specials) {
      const Made made{operand, marks, value, may_be_reinterpreted};
      if (marks.first(value)) assign(made, origin_of(made));
    }
  }

  // What the host put there may since have been computed again, which no reading can show.
  void note_rewriting(const Operand& operand) const {
    if (!operand.explanations.computes || !has_marks(operand.before)) return;
    for (const Special value : specials) {
      std::vector<std::pair<Range, ValueOriginRef>> kept;
      operand.provenance->for_each(
          operand.extent.range(), value, [&](Range range, const ValueOriginRef& origin) {
            const bool is_hosts = origin->source == Source::upload || origin->source == Source::fill;
            if (is_hosts && !origin->rewriter && first_in(operand.after->marks, operand.extent, value, range))
              kept.emplace_back(range, origin);
          });
      for (const auto& [range, origin] : kept) {
        auto doubted = std::make_shared<ValueOrigin>(*origin);
        doubted->rewriter = inspected_.launch;
        operand.provenance->assign(range, value, doubted);
      }
    }
  }

  void collect_taints() {
    for (const Operand& operand : inspected_.operands) {
      if (operand.tensor.role == Role::output || !has_marks(operand.before)) continue;
      for (const Special value : specials) collect_taints(operand, value);
    }
    for (const ScalarOperand& scalar : inspected_.scalars) {
      taints_.push_back({scalar.name, scalar.value,
                         std::make_shared<ValueOrigin>(ValueOrigin{Source::scalar, inspected_.launch}),
                         nullptr});
    }
  }

  void collect_taints(const Operand& operand, Special value) {
    const Marks& marks = operand.before->marks;
    if (!marks.first(value)) return;
    const size_t first = taints_.size();
    operand.provenance->for_each(
        operand.extent.range(), value, [&](Range range, const ValueOriginRef& origin) {
          const std::span known = std::span(taints_).subspan(first);
          const auto is_alike = [&](const Taint& other) {
            return other.origin == origin ||
                   (known.size() >= max_origins_per_input && other.origin->source == origin->source &&
                    (other.origin->error != 0) == (origin->error != 0));
          };
          if (std::ranges::any_of(known, is_alike)) return;
          if (const auto index = first_in(marks, operand.extent, value, range))
            taints_.push_back({operand.tensor.name, value, origin, &operand, index});
        });
  }

  // A kernel that computes some of its results may pass others on: `mask ? 2 * x : x`.
  const Taint* passed_on(const Made& made) const {
    const auto can_pass = [&](const Operand* input) {
      return input != nullptr && (input->argument_bit & made.operand.explanations.moves_from) != 0;
    };
    uint64_t available = 0;
    for (const Operand& input : inspected_.operands) {
      if (can_pass(&input) && has_marks(input.before)) available += input.before->marks.count(made.value);
    }
    if (made.marks.count(made.value) > available) return nullptr;
    return taint_where(
        [&](const Taint& one) { return one.value == made.value && can_pass(one.operand) && !is_junk(one); });
  }

  template <class Condition>
  const Taint* taint_where(const Condition& condition) const {
    const auto found = std::ranges::find_if(taints_, condition);
    return found != taints_.end() ? &*found : nullptr;
  }

  ValueOriginRef own_origin(Source source, Id error = 0) const {
    return std::make_shared<ValueOrigin>(ValueOrigin{source, inspected_.launch, nullptr, error});
  }

  ValueOriginRef follow(const Made& made, const Taint& taint) {
    findings_.add_consequence(taint.origin->error, made.operand.tensor.name, made.value,
                              made.marks.count(made.value));
    return taint.origin;
  }

  ValueOriginRef note(const Made& made, Source source) {
    findings_.report(Cause::nonfinite_note, made, source, {});
    return own_origin(source);
  }

  ValueOriginRef origin_of(const Made& made) {
    const Explanations& explanations = made.operand.explanations;
    const auto is_same = [&](const Taint& taint) { return taint.value == made.value; };
    const auto is_error = [](const Taint& taint) { return taint.origin->error != 0; };
    if (const Taint* taint = taint_where([&](const Taint& one) { return is_same(one) && is_error(one); }))
      return follow(made, *taint);
    if (const Source source = explanation_of(made); source != Source::unknown) return note(made, source);
    if (const Taint* taint = taint_where(is_error)) return follow(made, *taint);

    const Taint* meant = taint_where([&](const Taint& one) { return is_same(one) && !is_junk(one); });
    if (const Taint* moved = meant != nullptr ? meant : taint_where(is_same);
        moved != nullptr && !explanations.computes)
      return moved->origin;
    if (const Taint* passed = passed_on(made)) return passed->origin;
    const Taint* junk = taint_where([&](const Taint& one) {
      return is_junk(one) && made.marks.lies_within(made.value, one.operand->before->marks);
    });
    if (junk != nullptr && meant == nullptr) {
      findings_.report(Cause::nonfinite_note, made, Source::spread, {junk, 1});
      return junk->origin;
    }
    if (made.value != Special::nan && meant != nullptr) return inherit_infinity(made, *meant);
    if (made.value == Special::neginf) return note(made, Source::computed);
    return accuse(made, meant);
  }

  // Elsewhere than the input has it, it may be an overflow as well as a sentinel that has spread.
  ValueOriginRef inherit_infinity(const Made& made, const Taint& taint) {
    const bool is_in_place =
        taint.operand != nullptr && made.marks.lies_within(made.value, taint.operand->before->marks);
    if (made.value == Special::posinf && !is_in_place)
      findings_.report(Cause::nonfinite_note, made, Source::spread, {&taint, 1});
    return taint.origin;
  }

  ValueOriginRef accuse(const Made& made, const Taint* meant) {
    const Source source = meant != nullptr ? Source::spread : Source::computed;
    const bool spreads_a_constant = meant != nullptr && taint_where([](const Taint& taint) {
                                                          return taint.value == Special::nan &&
                                                                 !is_junk(taint) &&
                                                                 taint.origin->source != Source::constant;
                                                        }) == nullptr;
    // Without the source, an infinity may as well be a constant.
    if (spreads_a_constant || (made.value == Special::posinf && !made.operand.explanations.is_known)) {
      findings_.report(Cause::nonfinite_warning, made, source, taints_);
      return spreads_a_constant ? meant->origin : own_origin(source);
    }
    // The launch's other outputs are in the same finding.
    if (!error_) error_ = own_origin(source, findings_.report(Cause::nonfinite_error, made, source, taints_));
    return error_;
  }

  static void assign(const Made& made, const ValueOriginRef& origin) {
    const Operand& operand = made.operand;
    size_t runs = 0;
    made.marks.for_each_run(made.value, [&](uint64_t begin, uint64_t end) {
      const bool is_exact = ++runs <= max_exact_runs;
      const uint64_t until = is_exact ? end : made.marks.last(made.value).value_or(begin) + 1;
      operand.provenance->assign(bytes_of(operand.extent, begin, until), made.value, origin);
      return is_exact;
    });
  }

  void note_what_came_from_outside() {
    for (const Taint& taint : taints_) {
      const Source source = taint.origin->source;
      const bool is_news = source == Source::fill ||
                           (taint.value == Special::nan && source == Source::upload) ||
                           (taint.value != Special::neginf && source == Source::uninspected);
      if (is_news) findings_.note_input(taint);
    }
  }

  const Inspected& inspected_;
  NonfiniteFindings findings_;
  std::vector<Taint> taints_;
  ValueOriginRef error_;
};

}  // namespace

void judge_nonfinite(const Inspected& inspected) {
  const auto matters = [](const Operand& operand) {
    return has_marks(operand.before) || has_marks(operand.after);
  };
  if (std::ranges::any_of(inspected.operands, matters)) Judge(inspected).judge();
}

}  // namespace kautopsy::probe
