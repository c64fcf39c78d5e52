// Decides what a NaN or an infinity in a launch's result amounts to. Every runtime and every dump gathers a
// Case and obeys the Verdict. These functions keep no state.
#pragma once

#include <span>

#include "model/fate.h"
#include "model/incident.h"
#include "model/operator_traits.h"
#include "nonfinite/reason.h"

namespace kautopsy::nonfinite {

// What earlier verdicts have said of a value.
enum class Standing : uint8_t {
  innocent,
  excused,    // an overflow that the program's loss scaling expects
  suspected,  // an error, unless a later launch masks it
  accused,    // what follows from it is listed under its finding
};

// A value that the launch could have read, with its origin.
struct Input {
  Special value = Special::nan;
  Source source = Source::unknown;
  Standing standing = Standing::innocent;
  bool is_argument = false;       // a scalar of this launch
  bool is_in_place = false;       // the result has its value only where this input is not finite
  bool may_pass = false;          // the launch's source code can store it, and the result has no more of it
  bool hides_infinities = false;  // it is a NaN among the extremes, which are all that is known
};

// What is known of the launch as a whole.
struct Circumstances {
  Flow flow = Flow::computes;
  bool is_exchange = false;       // with other processes
  bool has_late_results = false;  // they are still on their way, so the question is what they would be
  bool lacks_inputs = false;      // some were not seen
  bool has_signalled = false;     // its device reported an overflow
  bool is_loss_scaled = false;    // an overflow would only skip the step and shrink the scale
  bool is_in_optimizer = false;
  bool may_be_masked = false;  // by the rest of a derivative's formula
  bool is_followed = false;    // an error becomes a note if the program discards its value
};

// One kind of value in one result.
struct Case {
  Special value = Special::nan;
  std::span<const Input> inputs;
  Circumstances launch;
  // What the source code or the bits prove that it can be, besides a computed or moved value. It is
  // Source::unknown if they prove nothing else, and absent if there are none to ask.
  std::optional<Source> stored;
  bool was_finite = false;  // the result is updated in place, and had no such value before
  Reason reason = Reason::unknown;
};

struct Verdict {
  std::optional<Cause> finding;
  Source source = Source::unknown;  // for the finding
  // The input whose origin the value keeps. Without one, the launch is its origin, as `origin`.
  std::optional<size_t> parent;
  Source origin = Source::unknown;
  // Of that origin from now on. If it is `suspected`, the finding waits for the value's fate.
  Standing standing = Standing::innocent;
};

Verdict judge(const Case& evidence);

constexpr bool is_charged(Standing standing) { return standing >= Standing::suspected; }

// Bits that were never meant as numbers.
constexpr bool is_garbage(Source source) {
  return source == Source::unwritten || source == Source::reinterpreted || source == Source::poison;
}

// Whether a value that no finding has named gets a note from the first launch that reads it without an error.
bool deserves_note(Special value, Source source);

// Whether a value that was no error where it arose is one where it has arrived.
bool spoils_training(Source source, Standing standing, Destination destination, bool is_loss_scaled);

// What the other processes say of a value that one has received.
enum class Sender : uint8_t {
  unknown,   // not all of them were recorded
  innocent,  // one sent it, and it was no error there
  accused,   // it has its error elsewhere
  nobody,    // all sent finite values, so the exchange made it
};

Cause judge_received(Sender sender);

}  // namespace kautopsy::nonfinite
