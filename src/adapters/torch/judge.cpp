#include "torch/judge.h"

#include <cmath>

#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

using probe::specials;
using probe::Taint;

// A formula that has masked its NaNs this often will do so again, and is not worth a copy each time.
constexpr uint32_t max_saves_for_a_place = 4;

// Whether GradScaler would still skip a step over an overflow and try a smaller scale.
std::atomic<bool> scale_can_shrink = true;

// How often each place has come to a verdict. Guarded by provenance_mutex().
struct Verdicts {
  std::map<std::string, uint32_t> counts;
};

const Trace& trace_of(const Taint& taint) { return static_cast<const Trace&>(*taint.origin); }

Special opposite_of(Special value) {
  if (value == Special::nan) return value;
  return value == Special::posinf ? Special::neginf : Special::posinf;
}

void report(Accusation& accusation) {
  probe::NonfiniteFindings findings(accusation.inspected);
  std::unique_lock lock(probe::provenance_mutex());
  accusation.origin->error = findings.keep(Cause::nonfinite_error, accusation.facts, accusation.taints);
  accusation.origin->is_pending = false;
  lineage().note_error(accusation.origin, accusation.inspected.launch->step);
  lock.unlock();
  findings.add_evidence();
}

class Judge {
 public:
  explicit Judge(Operation& operation)
      : operation_(operation), facts_(*operation.facts), tensors_(operation.call->tensors) {
    inspected_.launch = operation.launch;
    inspected_.place = operation.place;
  }

  void judge() {
    std::unique_lock lock(probe::provenance_mutex());
    collect_taints();
    for (size_t index = 0; index < tensors_.size(); ++index) {
      if (operation_.sides[index].storage && is_written(tensors_[index].role) &&
          is_floating(tensors_[index].dtype))
        judge_output(index);
    }
    lock.unlock();
    if (accusation_ && operation_.node) {
      operation_.node->accusations.push_back(std::move(*accusation_));
    } else if (accusation_) {
      report(*accusation_);
    }
  }

 private:
  struct Made {
    size_t index;
    Special value;
  };

  bool may_overflow() const { return operation_.is_scaled && scale_can_shrink; }

  std::shared_ptr<Trace> own_origin(Source source) const {
    return std::make_shared<Trace>(Trace{{source, operation_.launch}});
  }

  void collect_taints() {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const Side& side = operation_.sides[index];
      if (!side.storage || tensors_[index].role == Role::output) continue;
      for (const Special value : specials) {
        if (side.before.count(value) > 0) collect_taints(index, value);
      }
    }
    for (const auto& [name, value] : operation_.scalars)
      taints_.push_back({name, value, own_origin(Source::scalar)});
  }

  void collect_taints(size_t index, Special value) {
    const Side& side = operation_.sides[index];
    std::vector<TraceRef> origins = lineage().origins(side.storage.get(), side.span, value);
    // torch.tensor() allocates, writes its data without an operator, and then adopts the result.
    if (facts_.kind == Kind::adopts && !facts_.writes_arguments)
      std::erase_if(origins, [](const TraceRef& one) { return one->is_junk(); });
    if (origins.empty()) {
      origins.push_back(origin_of_stranger(index, value));
      lineage().assign(side.storage, side.span, value, origins.front());
      if (value == Special::nan && facts_.kind == Kind::adopts)
        keep(Cause::nonfinite_note, {index, value}, origins.front()->source);
    }
    for (TraceRef& origin : origins) {
      taints_.push_back({tensors_[index].name, value, std::move(origin)});
      tainted_sides_.push_back(index);
    }
  }

  // For a value in memory that no outermost operator has written.
  TraceRef origin_of_stranger(size_t index, Special value) const {
    // A lone number, as in `x[i] = nan`, is a fill value and no data.
    if (facts_.kind == Kind::adopts)
      return own_origin(tensors_[index].shape.empty() ? Source::constant : Source::upload);
    if (operation_.call->forward_op.empty())
      return own_origin(operation_.follows_gap ? Source::uninspected : Source::upload);
    // The operators inside a forward operator save results of their own for its backward pass.
    const TraceRef error = value != Special::neginf ? lineage().error_in(operation_.launch->step) : nullptr;
    return error ? error : own_origin(Source::unknown);
  }

  template <class Condition>
  const Taint* taint_where(const Condition& condition) const {
    const auto found =
        std::ranges::find_if(taints_, [&](const Taint& one) { return condition(one.value, trace_of(one)); });
    return found != taints_.end() ? &*found : nullptr;
  }

  static TraceRef origin_in(const Taint& taint) {
    return std::static_pointer_cast<const Trace>(taint.origin);
  }

  void judge_output(size_t index) {
    const Side& side = operation_.sides[index];
    if (facts_.kind == Kind::allocates) {
      const auto origin = own_origin(Source::unwritten);
      for (const Special value : specials) lineage().assign(side.storage, side.span, value, origin);
      if (probe::process_config().poison && !facts_.writes_arguments)
        lineage().assign(side.storage, side.span, Special::nan, own_origin(Source::poison));
      return;
    }
    if (facts_.kind == Kind::collective) {
      for (const Special value : specials) lineage().assign(side.storage, side.span, value, received(value));
      return;
    }
    if (side.after.nonfinite() == 0 && side.is_dense)
      lineage().clear(side.storage.get(), side.span, side.storage_size);
    for (const Special value : specials) {
      const TraceRef origin = side.after.count(value) > 0 ? origin_of({index, value}) : nullptr;
      const bool has_gone = side.after.count(value) == 0 && side.after.nonfinite() > 0 && side.is_dense;
      if (origin) lineage().note_error(origin, operation_.launch->step);
      if (origin || has_gone) lineage().assign(side.storage, side.span, value, origin);
    }
  }

  // What this process has put in is its own.
  TraceRef received(Special value) const {
    const Taint* own = taint_where([&](Special, const Trace& one) { return one.is_followed(); });
    if (own == nullptr)
      own = taint_where([&](Special held, const Trace& one) { return held == value && !one.is_junk(); });
    if (own != nullptr) return origin_in(*own);
    auto origin = own_origin(Source::received);
    origin->is_expected = may_overflow();
    return origin;
  }

  // Null if they keep the origins that they had.
  TraceRef origin_of(const Made& made) {
    const Side& side = operation_.sides[made.index];
    if (facts_.kind == Kind::adopts) {
      collect_taints(made.index, made.value);
      return nullptr;
    }
    const bool only_moves = facts_.kind == Kind::moves || facts_.kind == Kind::negates;
    const auto is_same = [&](Special held, const Trace& one) {
      // A mask may change its sign, but -log(0) makes a new +Inf.
      const bool is_new = held == Special::neginf && one.source == Source::computed && !one.is_expected;
      return held == made.value ||
             (facts_.kind == Kind::negates && held == opposite_of(made.value) && !is_new);
    };
    if (const Taint *taint = taint_where(
            [&](Special held, const Trace& one) { return is_same(held, one) && one.is_followed(); }))
      return follow(made, *taint);
    if (only_moves && taint_where([&](Special held, const Trace& one) {
                        return is_same(held, one) && one.source == Source::scalar &&
                               one.task == operation_.launch;
                      }) != nullptr)
      return note(made, Source::scalar, Source::constant);
    const Taint* meant =
        taint_where([&](Special held, const Trace& one) { return is_same(held, one) && !one.is_junk(); });
    const Taint* junk =
        taint_where([&](Special held, const Trace& one) { return is_same(held, one) && one.is_junk(); });
    if (only_moves && (meant != nullptr || junk != nullptr))
      return origin_in(meant != nullptr ? *meant : *junk);
    if (const Taint* taint = taint_where([](Special, const Trace& one) { return one.is_followed(); }))
      return follow(made, *taint);
    // A step that should have been skipped spoils the weights.
    const bool spoils_state =
        operation_.call->phase == Phase::optimizer && side.before.contents && side.before.nonfinite() == 0;
    if (const Taint* taint = taint_where([](Special, const Trace& one) { return one.is_expected; });
        taint != nullptr && !spoils_state)
      return origin_in(*taint);
    if (made.value != Special::nan && meant != nullptr) return origin_in(*meant);
    if (made.value == Special::neginf) return note(made, Source::computed, Source::computed);
    return origin_of_suspect(made, meant, junk);
  }

  TraceRef origin_of_suspect(const Made& made, const Taint* meant, const Taint* junk) {
    if (const Taint* taint = taint_where(
            [](Special, const Trace& one) { return one.source == Source::received && !one.is_expected; })) {
      const TraceRef origin = origin_in(*taint);
      std::const_pointer_cast<Trace>(origin)->error = keep(Cause::nonfinite_warning, made, Source::received);
      return origin;
    }
    if (meant == nullptr && junk == nullptr && made.value == Special::nan && probe::process_config().poison) {
      deepen();
      if (operation_.sides[made.index].is_poison) return note(made, Source::poison, Source::poison);
    }
    if (TraceRef garbage = meant == nullptr ? garbage_in_step(made) : nullptr) return garbage;
    if (may_overflow() && operation_.call->phase != Phase::optimizer) {
      keep(Cause::nonfinite_note, made, Source::loss_scaling);
      auto origin = own_origin(Source::computed);
      origin->is_expected = true;
      return origin;
    }
    const Source source = meant != nullptr || junk != nullptr ? Source::spread : Source::computed;
    const bool spreads_a_constant =
        meant != nullptr && taint_where([](Special held, const Trace& one) {
                              return held == Special::nan && !one.is_junk() && one.source != Source::constant;
                            }) == nullptr;
    // Inside a compiled region, an infinity may as well be a constant.
    if (spreads_a_constant || (made.value == Special::posinf && facts_.kind == Kind::region)) {
      keep(Cause::nonfinite_warning, made, source);
      return spreads_a_constant ? origin_in(*meant) : own_origin(source);
    }
    return accuse(made, source);
  }

  // Scratch space that goes through an elementwise operator stays scratch space.
  TraceRef garbage_in_step(const Made& made) const {
    const Side& output = operation_.sides[made.index];
    for (size_t index = 0; index < tainted_sides_.size() && facts_.is_pointwise; ++index) {
      const Side& input = operation_.sides[tainted_sides_[index]];
      if (taints_[index].origin->source == Source::unwritten && input.count == output.count &&
          input.before.nonfinite() >= output.after.nonfinite())
        return origin_in(taints_[index]);
    }
    return nullptr;
  }

  TraceRef follow(const Made& made, const Taint& taint) {
    findings_.add_consequence(taint.origin->error, tensors_[made.index].name, made.value,
                              operation_.sides[made.index].after.count(made.value));
    return origin_in(taint);
  }

  TraceRef note(const Made& made, Source reported, Source origin) {
    keep(Cause::nonfinite_note, made, reported);
    return own_origin(origin);
  }

  uint32_t count_verdict(Cause cause, const Made& made) const {
    const std::string key =
        operation_.place + facts_.name + static_cast<char>(cause) + static_cast<char>(made.value);
    return ++probe::PerProcess<Verdicts>::get().counts[key];
  }

  void deepen() {
    if (const auto look_again = std::exchange(operation_.deepen, nullptr)) look_again(operation_);
  }

  Nonfinite describe(const Made& made, Source source) {
    inspected_.operands.clear();
    for (size_t index = 0; index < tensors_.size(); ++index) {
      Tensor& tensor = inspected_.operands.emplace_back(probe::Operand{tensors_[index]}).tensor;
      tensor.before = operation_.sides[index].before.contents;
      tensor.after = operation_.sides[index].after.contents;
    }
    for (size_t index = 0; index < tainted_sides_.size(); ++index) {
      Taint& taint = taints_[index];
      taint.first_index =
          operation_.sides[tainted_sides_[index]].before.firsts.at(static_cast<size_t>(taint.value));
    }
    const Side& side = operation_.sides[made.index];
    const Readout& readout = side.after.contents ? side.after : side.before;
    return {.value = made.value,
            .source = source,
            .tensor = tensors_[made.index].name,
            .first_index = readout.firsts.at(static_cast<size_t>(made.value)),
            .count = readout.count(made.value),
            .was_in_input = source == Source::upload};
  }

  Id keep(Cause cause, const Made& made, Source source) {
    if (count_verdict(cause, made) == 1) deepen();
    const bool has_ancestors = cause != Cause::nonfinite_note;
    return findings_.keep(cause, describe(made, source),
                          std::span(taints_).first(has_ancestors ? taints_.size() : 0));
  }

  TraceRef accuse(const Made& made, Source source) {
    // The operator's other outputs are in the same finding.
    if (accusation_) return accusation_->origin;
    deepen();
    Accusation& accusation = accusation_.emplace(Accusation{own_origin(source), {}, describe(made, source)});
    accusation.origin->is_pending = true;
    accusation.facts.history = operation_.growth->history();
    accusation.taints = taints_;
    accusation.inspected = inspected_;
    const bool saves =
        operation_.save && count_verdict(Cause::nonfinite_error, made) <= max_saves_for_a_place;
    accusation.inspected.capture = [launch = operation_.launch,
                                    saved = saves ? operation_.save() : nullptr](Evidence& evidence) {
      write_capture(*launch, saved.get(), CaptureReason::nonfinite, evidence);
    };
    return accusation.origin;
  }

  Operation& operation_;
  const Facts& facts_;
  const std::vector<Tensor>& tensors_;
  probe::Inspected inspected_;
  probe::NonfiniteFindings findings_{inspected_};
  std::vector<Taint> taints_;
  std::vector<size_t> tainted_sides_;  // for the first of those
  std::optional<Accusation> accusation_;
};

void record_statistics(const Operation& operation) {
  Inspection inspection{*operation.launch, std::vector<Tensor>(operation.sides.size())};
  for (size_t index = 0; index < operation.sides.size(); ++index) {
    if (operation.wants.inputs) inspection.tensors[index].before = operation.sides[index].before.contents;
    if (operation.wants.outputs) inspection.tensors[index].after = operation.sides[index].after.contents;
  }
  probe::record_inspection(inspection, operation.launch->needs);
}

}  // namespace

void conclude(Operation& operation) {
  if (operation.wants.stats) record_statistics(operation);
  if (!operation.wants.nonfinite) return;
  Judge(operation).judge();
  double largest = 0;
  for (const Side& side : operation.sides) largest = std::max(largest, side.after.largest());
  const Task& launch = *operation.launch;
  if (operation.is_sampled)
    operation.growth->add({launch.step.value_or(0), launch.launch.value_or(0), largest});
  if (operation.facts->updates_loss_scale) scale_can_shrink = operation.sides.at(0).after.largest() > 1;
}

void note_survivors(Node& node) {
  const std::lock_guard lock(probe::provenance_mutex());
  std::erase_if(node.candidates,
                [](const StorageRef& storage) { return !services().storage_is_alive(storage.get()); });
}

void conclude(Node& node) {
  for (Accusation& accusation : node.accusations) {
    std::unique_lock lock(probe::provenance_mutex());
    const bool stands = std::ranges::any_of(node.candidates, [&](const StorageRef& storage) {
      return lineage().holds(storage.get(), accusation.origin);
    });
    lock.unlock();
    if (stands) report(accusation);
  }
}

}  // namespace kautopsy::pytorch
