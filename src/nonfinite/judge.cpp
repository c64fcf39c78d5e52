#include "nonfinite/judge.h"

#include <algorithm>

namespace kautopsy::nonfinite {
namespace {

using Ruling = std::optional<Verdict>;

template <class Condition>
std::optional<size_t> input_where(const Case& evidence, const Condition& condition) {
  const auto found = std::ranges::find_if(evidence.inputs, condition);
  if (found == evidence.inputs.end()) return std::nullopt;
  return found - evidence.inputs.begin();
}

// A mask may change its sign, but -log(0) makes a new +Inf.
bool is_same(const Case& evidence, const Input& input) {
  if (input.value == evidence.value || input.hides_infinities) return true;
  const bool may_negate = evidence.launch.flow == Flow::negates || (input.may_pass && input.is_in_place);
  const bool is_computed = input.value == Special::neginf && input.source == Source::computed &&
                           input.standing != Standing::excused;
  return may_negate && input.value != Special::nan && evidence.value != Special::nan && !is_computed;
}

std::optional<size_t> same_input(const Case& evidence) {
  return input_where(evidence, [&](const Input& input) { return is_same(evidence, input); });
}

// An input that has the same value, and not by accident.
std::optional<size_t> meant_input(const Case& evidence) {
  return input_where(
      evidence, [&](const Input& input) { return is_same(evidence, input) && !is_garbage(input.source); });
}

bool only_moves(const Case& evidence) {
  return evidence.launch.flow != Flow::computes && evidence.launch.flow != Flow::opaque;
}

bool spoils_a_weight(const Case& evidence) {
  return evidence.launch.is_in_optimizer && evidence.was_finite && !evidence.launch.is_exchange;
}

Source how_it_was_made(const Case& evidence) {
  if (same_input(evidence)) return Source::spread;
  return evidence.launch.lacks_inputs ? Source::uninspected : Source::computed;
}

Verdict made_here(std::optional<Cause> finding, Source source, Standing standing = Standing::innocent) {
  return {finding, source, std::nullopt, source, standing};
}

// Nothing without a parent.
Ruling inherited(const Case& evidence, std::optional<size_t> parent, std::optional<Cause> finding = {}) {
  if (!parent) return std::nullopt;
  const Input& input = evidence.inputs[*parent];
  return Verdict{finding, Source::spread, parent, input.source, input.standing};
}

Verdict error_of(const Case& evidence) {
  return made_here(Cause::nonfinite_error, how_it_was_made(evidence),
                   evidence.launch.may_be_masked ? Standing::suspected : Standing::accused);
}

// The rules follow, in the order in which they are tried.

Ruling signalled_by_device(const Case& evidence) {
  if (!evidence.launch.has_signalled || same_input(evidence)) return std::nullopt;
  return error_of(evidence);
}

Ruling left_by_allocation(const Case& evidence) {
  if (evidence.launch.flow != Flow::allocates) return std::nullopt;
  return made_here(std::nullopt, Source::unwritten);
}

Ruling same_as_an_error(const Case& evidence) {
  return inherited(evidence, input_where(evidence, [&](const Input& input) {
                     return is_same(evidence, input) && is_charged(input.standing);
                   }));
}

Ruling stored_on_purpose(const Case& evidence) {
  if (evidence.stored) {
    return *evidence.stored != Source::unknown ? Ruling(made_here(Cause::nonfinite_note, *evidence.stored))
                                               : std::nullopt;
  }
  const auto is_it = [&](const Input& input) { return input.is_argument && is_same(evidence, input); };
  if (!only_moves(evidence) || !input_where(evidence, is_it)) return std::nullopt;
  return Verdict{.finding = Cause::nonfinite_note, .source = Source::scalar, .origin = Source::constant};
}

Ruling only_moved(const Case& evidence) {
  if (!only_moves(evidence)) return std::nullopt;
  const auto meant = meant_input(evidence);
  // An exchange overwrites the garbage in its buffer.
  return inherited(evidence, meant || evidence.launch.is_exchange ? meant : same_input(evidence));
}

Ruling follows_an_error(const Case& evidence) {
  return inherited(evidence,
                   input_where(evidence, [](const Input& input) { return is_charged(input.standing); }));
}

Ruling brought_in(const Case& evidence) {
  switch (evidence.launch.flow) {
    case Flow::fills: return made_here(Cause::nonfinite_note, Source::constant);
    case Flow::reinterprets: return made_here(Cause::nonfinite_note, Source::reinterpreted);
    case Flow::adopts:
      if (deserves_note(evidence.value, Source::upload))
        return made_here(Cause::nonfinite_note, Source::upload);
      return made_here(std::nullopt, Source::upload);
    default: return std::nullopt;
  }
}

// A kernel that computes some of its results may pass others on: `mask ? 2 * x : x`.
Ruling passed_on(const Case& evidence) {
  return inherited(evidence, input_where(evidence, [&](const Input& input) {
                     return input.may_pass && is_same(evidence, input) && !is_garbage(input.source);
                   }));
}

Ruling follows_an_expected_overflow(const Case& evidence) {
  // A step that should have been skipped spoils the weights.
  if (spoils_a_weight(evidence)) return std::nullopt;
  return inherited(evidence, input_where(evidence, [](const Input& input) {
                     return input.standing == Standing::excused;
                   }));
}

Ruling delivered_by_exchange(const Case& evidence) {
  const Circumstances& launch = evidence.launch;
  if (!launch.is_exchange || meant_input(evidence)) return std::nullopt;
  if (launch.has_late_results)
    return made_here(std::nullopt, Source::received,
                     launch.is_loss_scaled ? Standing::excused : Standing::innocent);
  if (evidence.value == Special::neginf) return made_here(Cause::nonfinite_note, Source::received);
  return made_here(judge_received(Sender::unknown), Source::received, Standing::accused);
}

// Scratch space that goes through an elementwise launch stays scratch space. Poison is there to be caught.
Ruling garbage_in_place(const Case& evidence) {
  if (meant_input(evidence)) return std::nullopt;
  const auto is_it = [](const Input& input) {
    return input.is_in_place && is_garbage(input.source) && input.source != Source::poison;
  };
  return inherited(evidence, input_where(evidence, is_it), Cause::nonfinite_note);
}

// A weight is no mask. What another process has sent is that one's fault.
Ruling infinity_in_a_weight(const Case& evidence) {
  const auto is_received = [](const Input& input) { return input.source == Source::received; };
  if (evidence.value == Special::nan || evidence.launch.flow != Flow::computes ||
      !spoils_a_weight(evidence) || input_where(evidence, is_received))
    return std::nullopt;
  return error_of(evidence);
}

Ruling inherited_infinity(const Case& evidence) {
  if (evidence.value == Special::nan) return std::nullopt;
  const auto meant = meant_input(evidence);
  if (!meant) return std::nullopt;
  // Elsewhere than the input has it, it may be an overflow as well as a sentinel that has spread.
  if (evidence.value == Special::posinf && !evidence.inputs[*meant].is_in_place)
    return inherited(evidence, meant, Cause::nonfinite_note);
  return inherited(evidence, meant);
}

// Masks and logarithms of probabilities use it. A mask can overflow too, which only its fate shows.
Ruling negative_infinity(const Case& evidence) {
  const bool is_suspicious = evidence.reason == Reason::overflow ||
                             (evidence.launch.is_loss_scaled && is_singularity(evidence.reason));
  if (evidence.value != Special::neginf || (evidence.launch.is_followed && is_suspicious))
    return std::nullopt;
  return made_here(Cause::nonfinite_note,
                   evidence.launch.lacks_inputs ? Source::uninspected : Source::computed);
}

Ruling follows_a_delivery(const Case& evidence) {
  const auto received = input_where(evidence, [](const Input& input) {
    return input.source == Source::received && input.standing == Standing::innocent;
  });
  if (!received) return std::nullopt;
  return Verdict{judge_received(Sender::unknown), Source::received, received, Source::received,
                 Standing::accused};
}

Ruling expected_overflow(const Case& evidence) {
  if (!evidence.launch.is_loss_scaled || evidence.launch.is_in_optimizer || is_singularity(evidence.reason))
    return std::nullopt;
  return Verdict{Cause::nonfinite_note, Source::loss_scaling, std::nullopt, Source::computed,
                 Standing::excused};
}

// A program that fills in a NaN may mean it as "missing", and let it spread.
Ruling spreads_a_filled_in_nan(const Case& evidence) {
  const auto is_unintended = [](const Input& input) {
    const bool is_filled_in = input.source == Source::constant || input.source == Source::fill ||
                              (input.source == Source::scalar && !input.is_argument);
    return input.value == Special::nan && !is_filled_in && !is_garbage(input.source);
  };
  if (input_where(evidence, is_unintended)) return std::nullopt;
  return inherited(evidence, meant_input(evidence), Cause::nonfinite_warning);
}

// Without the source code, an infinity may as well be a constant.
Ruling infinity_from_opaque_code(const Case& evidence) {
  if (evidence.value != Special::posinf || evidence.launch.flow != Flow::opaque) return std::nullopt;
  return made_here(Cause::nonfinite_warning, how_it_was_made(evidence));
}

// The first that fits decides. What none explains is an error.
constexpr std::array rules{
    signalled_by_device,
    left_by_allocation,
    same_as_an_error,
    stored_on_purpose,
    only_moved,
    follows_an_error,
    brought_in,
    passed_on,
    follows_an_expected_overflow,
    delivered_by_exchange,
    garbage_in_place,
    infinity_in_a_weight,
    inherited_infinity,
    negative_infinity,
    follows_a_delivery,
    expected_overflow,
    spreads_a_filled_in_nan,
    infinity_from_opaque_code,
};

}  // namespace

Verdict judge(const Case& evidence) {
  for (const auto rule : rules) {
    if (const Ruling ruling = rule(evidence)) return *ruling;
  }
  return error_of(evidence);
}

bool deserves_note(Special value, Source source) {
  if (source == Source::upload) return value == Special::nan;
  if (source == Source::uninspected) return value != Special::neginf;
  return source == Source::fill || source == Source::constant;
}

bool spoils_training(Source source, Standing standing, Destination destination, bool is_loss_scaled) {
  if (standing != Standing::innocent || source == Source::received) return false;
  return destination == Destination::loss || (destination == Destination::gradient && !is_loss_scaled);
}

Cause judge_received(Sender sender) {
  if (sender == Sender::nobody) return Cause::nonfinite_error;
  return sender == Sender::accused ? Cause::nonfinite_note : Cause::nonfinite_warning;
}

}  // namespace kautopsy::nonfinite
