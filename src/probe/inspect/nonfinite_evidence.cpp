#include "probe/inspect/nonfinite_evidence.h"

#include <algorithm>

#include "model/imported.h"

namespace kautopsy::probe {
namespace {

using nonfinite::Standing;
using numeric::Marks;

constexpr size_t max_origins_per_input = 4;
constexpr size_t max_exact_runs = 256;

// Values of one kind that a launch has left in an operand.
struct Made {
  size_t operand;
  Special value;
  const Marks* marks;                // null if they were only counted
  bool may_be_reinterpreted = true;  // by their lanes
};

std::optional<uint64_t> first_in(const Marks& marks, const Extent& extent, Special value, Range range) {
  return marks.first(value, extent.index_from(range.begin), extent.index_from(range.end));
}

// 0 if it is not known.
uint64_t exact_count(const Reading& reading, Special value) {
  return has_exact_counts(reading.contents) ? reading.count(value) : 0;
}

class Gatherer {
 public:
  Gatherer(Inspected& inspected, NonfiniteFindings& findings, ValueOriginRef error_in_step)
      : inspected_(inspected),
        operands_(inspected.operands),
        findings_(findings),
        error_in_step_(std::move(error_in_step)) {}

  Judged judge() {
    collect_taints();
    // Of several pointers into one memory, the last to start before a value is the likeliest to have written
    // it.
    for (const bool is_shared : {false, true}) {
      for (size_t index = 0; index < operands_.size(); ++index) {
        if ((operands_[index].shared_begin != UINT64_MAX) == is_shared) judge_output(index);
      }
    }
    if (!own_error_) accuse_what_has_arrived();
    if (!own_error_) note_what_came_from_outside();
    for (const Operand& operand : operands_) note_rewriting(operand);
    return std::move(judged_);
  }

 private:
  std::shared_ptr<ValueOrigin> own_origin(Source source) const {
    return std::make_shared<ValueOrigin>(ValueOrigin{source, inspected_.launch});
  }

  void collect_taints() {
    for (size_t index = 0; index < operands_.size(); ++index) {
      const Operand& operand = operands_[index];
      if (operand.tensor.role == Role::output || !has_nonfinite(operand.before)) continue;
      for (const Special value : specials) {
        if (operand.before->count(value) > 0) collect_taints(index, value);
      }
    }
    for (const auto& [name, value] : inspected_.scalars)
      taints_.push_back({name, value, own_origin(Source::scalar)});
  }

  void collect_taints(size_t index, Special value) {
    const Operand& operand = operands_[index];
    const size_t first = taints_.size();
    const auto first_index_in = [&](Range range) {
      return operand.span ? std::nullopt : first_in(operand.before->marks, operand.extent, value, range);
    };
    std::vector<Range> unexplained;
    operand.provenance->for_each(range_of(operand), value, [&](Range range, const ValueOriginRef& origin) {
      const bool is_known = origin && !(operand.is_fresh && nonfinite::is_garbage(origin->source));
      const std::span known = std::span(taints_).subspan(first);
      const auto is_alike = [&](const Taint& other) {
        return other.origin == origin ||
               (known.size() >= max_origins_per_input && other.origin->source == origin->source &&
                other.origin->standing == origin->standing);
      };
      if (is_known && std::ranges::any_of(known, is_alike)) return;
      const auto at = first_index_in(range);
      if (!at && !operand.span) return;
      is_known ? taints_.push_back({operand.tensor.name, value, origin, index, at})
               : unexplained.push_back(range);
    });
    // Nothing tells in which part of a span the value is, so any known origin there explains it.
    if (unexplained.empty() || (operand.span && taints_.size() > first)) return;
    const ValueOriginRef origin = origin_of_outsider(operand.outside, value);
    for (const Range range : unexplained) operand.provenance->assign(range, value, origin);
    taints_.push_back({operand.tensor.name, value, origin, index, first_index_in(unexplained.front())});
  }

  // A wait for an exchange may copy from a buffer of its own to where the result was expected.
  ValueOriginRef awaited_origin(Special value) const {
    ValueOriginRef awaited;
    for (const Operand& output : operands_) {
      if (inspected_.circumstances.flow != Flow::moves || !output.has_been_awaited ||
          output.tensor.role != Role::output)
        continue;
      output.provenance->for_each(range_of(output), value, [&](Range, const ValueOriginRef& origin) {
        if (origin) awaited = origin;
      });
    }
    return awaited;
  }

  ValueOriginRef origin_of_outsider(Source source, Special value) const {
    if (auto awaited = awaited_origin(value)) return awaited;
    // The operators inside a forward operator save results of their own for its backward pass.
    if (source == Source::unknown && value != Special::neginf && error_in_step_) return error_in_step_;
    return inspected_.names_outsiders ? own_origin(source)
                                      : std::make_shared<ValueOrigin>(ValueOrigin{source});
  }

  void judge_output(size_t index) {
    const Operand& operand = operands_[index];
    const bool is_late = inspected_.circumstances.has_late_results && is_written(operand.tensor.role);
    if (operand.provenance == nullptr || (!is_late && !has_nonfinite(operand.after))) return;
    if (is_late || operand.after->firsts) {
      for (const Special value : specials) {
        if (is_late || operand.after->count(value) > 0) judge_value({index, value, nullptr});
      }
      return;
    }
    const Marks made = operand.after->marks.since(operand.before ? operand.before->marks : Marks(),
                                                  operand.written_begin, operand.written_end);
    const Explanations& explanations = operand.explanations;
    if (explanations.reinterpreted_lanes == UINT64_MAX) {
      judge_marks(index, made, true);
      return;
    }
    judge_marks(index, made.in_lanes(explanations.lanes, explanations.reinterpreted_lanes), true);
    judge_marks(index, made.in_lanes(explanations.lanes, ~explanations.reinterpreted_lanes), false);
  }

  void judge_marks(size_t index, const Marks& marks, bool may_be_reinterpreted) {
    for (const Special value : specials) {
      if (marks.first(value)) judge_value({index, value, &marks, may_be_reinterpreted});
    }
  }

  void judge_value(const Made& made) {
    const Operand& output = operands_[made.operand];
    std::vector<nonfinite::Input> inputs;
    inputs.reserve(taints_.size());
    for (const Taint& taint : taints_) {
      inputs.push_back({taint.value, taint.origin->source, taint.origin->standing, !taint.operand,
                        taint.operand && is_in_place(made, operands_[*taint.operand]), may_pass(made, taint),
                        taint.operand && taint.value == Special::nan &&
                            !has_exact_counts(operands_[*taint.operand].before->contents)});
    }
    nonfinite::Case evidence{made.value, inputs, inspected_.circumstances, stored_source(made),
                             output.before && !has_nonfinite(output.before)};
    evidence.launch.flow = output.explanations.flow.value_or(evidence.launch.flow);
    if (evidence.launch.is_followed && (made.value == Special::neginf || evidence.launch.is_loss_scaled))
      evidence.reason = reason_for(made);
    const ValueOriginRef origin = carry_out(nonfinite::judge(evidence), made);
    if (origin->error != 0) judged_.error = origin;
    if (evidence.launch.is_followed) judged_.results.push_back({made.operand, made.value, origin});
    assign(made, origin);
  }

  nonfinite::Reason reason_for(const Made& made) {
    BySpecial<bool> was_given;
    for (const Taint& taint : taints_) was_given[taint.value] = true;
    if (was_given[made.value] || was_given[Special::nan] || !operands_[made.operand].after)
      return nonfinite::Reason::unknown;
    return findings_.reason_for(made.operand, made.value, was_given);
  }

  bool is_exact_infinity(const Made& made) {
    const auto is_log_of_zero = [](const Taint& taint) {
      return taint.value == Special::neginf && taint.origin->source == Source::computed;
    };
    return made.value != Special::nan &&
           (std::ranges::any_of(taints_, is_log_of_zero) || nonfinite::is_singularity(reason_for(made)));
  }

  uint64_t count_of(const Made& made) const {
    const auto& after = operands_[made.operand].after;
    if (made.marks != nullptr) return made.marks->count(made.value);
    return after ? exact_count(*after, made.value) : 0;
  }

  bool is_in_place(const Made& made, const Operand& input) const {
    if (made.marks != nullptr) return made.marks->lies_within(made.value, input.before->marks);
    const Operand& output = operands_[made.operand];
    const bool may_be_left = &input == &output && (output.explanations.moves_from & output.argument_bit) != 0;
    return (inspected_.is_elementwise || may_be_left) && output.after &&
           input.extent.rows == output.extent.rows && input.before->nonfinite() >= output.after->nonfinite();
  }

  bool may_pass(const Made& made, const Taint& taint) const {
    const auto can_pass = [&](const Operand& input) {
      return (input.argument_bit & operands_[made.operand].explanations.moves_from) != 0;
    };
    if (!taint.operand || !can_pass(operands_[*taint.operand])) return false;
    uint64_t available = 0;
    for (const Operand& input : operands_) {
      if (can_pass(input) && input.before) available += input.before->count(taint.value);
    }
    return count_of(made) <= available;
  }

  std::optional<Source> stored_source(const Made& made) const {
    const Operand& operand = operands_[made.operand];
    Source own = operand.explanations.of_value[made.value];
    if (own == Source::unknown && !operand.explanations.flow) return std::nullopt;
    if (own == Source::reinterpreted && !made.may_be_reinterpreted) own = Source::unknown;
    if (own != Source::unknown || made.marks == nullptr ||
        made.marks->first(made.value, 0, operand.shared_begin))
      return own;
    return operand.shared_explanations.of_value[made.value];
  }

  // Returns the values' origin.
  ValueOriginRef carry_out(const nonfinite::Verdict& verdict, const Made& made) {
    // The launch's other outputs are in the same finding.
    if (verdict.finding == Cause::nonfinite_error && own_error_) return own_error_;
    const std::string& tensor = operands_[made.operand].tensor.name;
    ValueOriginRef origin = verdict.parent ? taints_[*verdict.parent].origin : own_origin(verdict.origin);
    origin->standing = verdict.standing;
    if (!verdict.finding) {
      if (origin->error != 0 && !inspected_.circumstances.has_late_results)
        findings_.add_consequence(origin->error, tensor, made.value, count_of(made));
      return origin;
    }
    Nonfinite facts{.value = made.value,
                    .source = verdict.source,
                    .tensor = tensor,
                    .first_index = made.marks != nullptr ? made.marks->first(made.value) : std::nullopt,
                    .count = count_of(made)};
    if (verdict.finding == Cause::nonfinite_error) own_error_ = origin;
    if (verdict.standing == Standing::suspected) {
      judged_.accusation = std::make_shared<Accusation>(
          Accusation{origin, findings_.lasting_copy(), made.operand, std::move(facts), taints_});
      return origin;
    }
    std::span<const Taint> ancestors = taints_;
    if (verdict.finding == Cause::nonfinite_note)
      ancestors = ancestors.subspan(verdict.parent.value_or(0), verdict.parent ? 1 : 0);
    const Id incident = findings_.keep(*verdict.finding, made.operand, facts, ancestors);
    if (is_undecided(incident)) {
      judged_.doubts.emplace_back(
          Accusation{
              origin, {}, made.operand, std::move(facts), taints_, *verdict.finding, is_exact_infinity(made)},
          incident);
    }
    if (verdict.standing == Standing::accused) origin->error = incident;
    if (!verdict.parent) origin->was_noted = true;
    return origin;
  }

  void assign(const Made& made, const ValueOriginRef& origin) const {
    const Operand& operand = operands_[made.operand];
    if (operand.span || made.marks == nullptr) {
      operand.provenance->assign(range_of(operand), made.value, origin);
      return;
    }
    const Extent& extent = operand.extent;
    size_t runs = 0;
    made.marks->for_each_run(made.value, [&](uint64_t begin, uint64_t end) {
      const bool is_exact = ++runs <= max_exact_runs;
      const uint64_t last = is_exact ? end - 1 : made.marks->last(made.value).value_or(begin);
      operand.provenance->assign({extent.byte_of(begin), extent.byte_of(last) + size_of(extent.dtype)},
                                 made.value, origin);
      return is_exact;
    });
  }

  void accuse_what_has_arrived() {
    for (const Taint& taint : taints_) {
      const ValueOrigin& origin = *taint.origin;
      if (!taint.operand || operands_[*taint.operand].is_on_a_trail ||
          !nonfinite::spoils_training(origin.source, origin.standing, inspected_.destination,
                                      inspected_.circumstances.is_loss_scaled))
        continue;
      origin.error = keep_about_input(Cause::nonfinite_error, taint, *taint.operand);
      origin.standing = Standing::accused;
      record_fate(origin.error, inspected_.destination, inspected_.launch);
      own_error_ = judged_.error = taint.origin;
      return;
    }
  }

  Id keep_about_input(Cause cause, const Taint& taint, size_t operand) {
    return findings_.keep(cause, operand,
                          {.value = taint.value,
                           .source = taint.origin->source,
                           .tensor = taint.tensor,
                           .first_index = taint.first_index,
                           .count = exact_count(*operands_[operand].before, taint.value),
                           .was_in_input = true},
                          {&taint, 1});
  }

  void note_what_came_from_outside() {
    for (const Taint& taint : taints_) {
      const Source source = taint.origin->source;
      if (!taint.operand || !nonfinite::deserves_note(taint.value, source) ||
          std::exchange(taint.origin->was_noted, true))
        continue;
      keep_about_input(Cause::nonfinite_note, taint, *taint.operand);
    }
  }

  // What the host put there may since have been computed again, which no reading can show.
  void note_rewriting(const Operand& operand) const {
    const Flow flow = operand.explanations.flow.value_or(inspected_.circumstances.flow);
    if (operand.span || (flow != Flow::computes && flow != Flow::opaque) || !has_nonfinite(operand.before) ||
        !has_nonfinite(operand.after))
      return;
    for (const Special value : specials) {
      std::vector<std::pair<Range, ValueOriginRef>> kept;
      operand.provenance->for_each(range_of(operand), value, [&](Range range, const ValueOriginRef& origin) {
        const bool is_hosts = origin && (origin->source == Source::upload || origin->source == Source::fill);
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

  Inspected& inspected_;
  const std::vector<Operand>& operands_;
  NonfiniteFindings& findings_;
  const ValueOriginRef error_in_step_;
  std::vector<Taint> taints_;
  ValueOriginRef own_error_;
  Judged judged_;
};

}  // namespace

bool has_nonfinite(const std::shared_ptr<const Reading>& reading) {
  return reading && (reading->firsts ? reading->nonfinite() > 0 : !reading->marks.empty());
}

Judged judge_results(Inspected& inspected, NonfiniteFindings& findings, const ValueOriginRef& error_in_step) {
  return Gatherer(inspected, findings, error_in_step).judge();
}

void judge_nonfinite(Inspected& inspected) {
  NonfiniteFindings findings(inspected);
  std::unique_lock lock(provenance_mutex());
  judge_results(inspected, findings, nullptr);
  lock.unlock();
  findings.add_evidence();
}

}  // namespace kautopsy::probe
