// Where values that are not finite came from, and what they amount to.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "model/nonfinite.h"
#include "model/signature.h"
#include "probe/readouts.h"

namespace kautopsy::probe {

inline constexpr std::array<Special, 3> specials{Special::nan, Special::posinf, Special::neginf};

struct ValueOrigin {
  Source source = Source::unknown;
  TaskRef task;
  Ref<Allocation> allocation;
  Id error = 0;      // the incident that has reported it as one
  TaskRef rewriter;  // the first launch that may have computed the same value over it
  mutable bool was_noted = false;
};
using ValueOriginRef = std::shared_ptr<const ValueOrigin>;

// For each byte and value: whom to ask if that value is found there. Not thread-safe.
class Provenance {
 public:
  // `rest` answers for what nobody has written.
  explicit Provenance(ValueOriginRef rest) : rest_(std::move(rest)) {}

  void assign(Range range, Special value, const ValueOriginRef& origin);
  void assign(Range range, const ValueOriginRef& origin);
  void copy(const Provenance& from, Range range, uint64_t destination);

  // Covers the range, in rising order.
  void for_each(Range range, Special value,
                const std::function<void(Range, const ValueOriginRef&)>& visit) const;

 private:
  struct Piece {
    uint64_t end;
    ValueOriginRef origin;
  };

  ValueOriginRef rest_;
  std::array<std::map<uint64_t, Piece>, 3> pieces_;
};

// What the stores to a tensor can carry besides computed values, with this launch's arguments.
struct Explanations {
  std::array<Source, 3> of_value{};  // by Special: constant, scalar, reinterpreted, or unknown for none
  bool computes = true;              // else it only moves values
  bool is_known = true;              // else there was no source to tell
  uint64_t moves_from = 0;           // a bit for each argument whose values it can store unchanged
  // Of each `lanes` numbers, those that reinterpreted bits can reach. The last bit is for all beyond.
  uint64_t reinterpreted_lanes = UINT64_MAX;
  uint32_t lanes = 1;
};

struct Operand {
  Tensor tensor;  // without its contents
  Extent extent;
  uint64_t argument_bit = 0;         // as in Explanations::moves_from
  Provenance* provenance = nullptr;  // of the memory that `extent` is in
  std::shared_ptr<const Reading> before;
  std::shared_ptr<const Reading> after;
  // The numbers that the launch has certainly written. Elsewhere, what `before` has too is not its work.
  uint64_t written_begin = 0;
  uint64_t written_end = 0;
  Explanations explanations;
  // From this number on, another argument may have written to the same memory.
  uint64_t shared_begin = UINT64_MAX;
  Explanations shared_explanations;
};

Tensor with_contents(const Operand& operand);

struct ScalarOperand {
  std::string name;
  Special value;
};

struct Inspected {
  TaskRef launch;  // recorded
  Wants wants;
  std::vector<Operand> operands;
  std::vector<ScalarOperand> scalars;  // those that are not finite
  std::string place;                   // tells an error from a repeat, where the launch's stack would not
  // Other tasks that may have written to the operand's memory meanwhile. They become suspects too.
  std::function<std::vector<TaskRef>(const Operand&)> rivals;
  // Fills in the capture's part of the evidence of an error.
  std::function<void(Evidence&)> capture;
};

// Guards every Provenance. Hold it to change one; conclude() takes it itself.
std::mutex& provenance_mutex();

// Call it in the order in which the launches ran, as far as they share memory.
void conclude(const Inspected& inspected);

// A value that a launch could have read.
struct Taint {
  std::string tensor;
  Special value;
  ValueOriginRef origin;
  const Operand* operand;  // null for a scalar
  std::optional<uint64_t> first_index;
};

// Values that a launch has left in an operand.
struct Made {
  const Operand& operand;
  const numeric::Marks& marks;
  Special value;
  bool may_be_reinterpreted;  // by their lanes
};

// Lets later launches be listed under it. It needs provenance_mutex().
void count_consequences_of(Incident& incident);

// Writes one launch's findings, or counts them as repeats. All but add_evidence() need provenance_mutex().
class NonfiniteFindings {
 public:
  explicit NonfiniteFindings(const Inspected& inspected) : inspected_(inspected) {}

  // Returns the incident that stands for it.
  Id report(Cause cause, const Made& made, Source source, std::span<const Taint> taints);
  Id keep(Cause cause, Nonfinite facts, std::span<const Taint> taints,
          const std::vector<TaskRef>& rivals = {});
  void note_input(const Taint& taint);
  void add_consequence(Id incident, const std::string& tensor, Special value, uint64_t count);
  // Slow: it saves a capture.
  void add_evidence() const;

 private:
  const Inspected& inspected_;
  Id new_error_ = 0;
  bool deserves_capture_ = false;
  Id followed_ = 0;
};

}  // namespace kautopsy::probe
