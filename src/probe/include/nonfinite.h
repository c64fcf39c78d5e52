// How an adapter that reads a launch's tensors itself has them judged. It hands over what it has read, and
// the probe keeps track of where each value that is not finite came from.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "model/fate.h"
#include "nonfinite/judge.h"
#include "probe/readouts.h"

namespace kautopsy::probe {

class Provenance;

// What a kernel's source says that the stores to a tensor can carry, with this launch's arguments.
struct Explanations {
  std::optional<Flow> flow;    // in place of the launch's
  BySpecial<Source> of_value;  // constant, scalar, reinterpreted, poison, or unknown for none
  uint64_t moves_from = 0;     // a bit for each argument whose values it can store unchanged
  // Of each `lanes` numbers, those that reinterpreted bits can reach. The last bit is for all beyond.
  uint64_t reinterpreted_lanes = UINT64_MAX;
  uint32_t lanes = 1;
};

// A storage, or all of a device's memory.
struct MemoryRef {
  uint64_t key = 0;
  uint64_t size = UINT64_MAX;
  std::shared_ptr<void> holder;  // keeps the key from being used again
};

struct Operand {
  Tensor tensor;  // without its contents
  Extent extent;
  std::shared_ptr<const Reading> before;
  std::shared_ptr<const Reading> after;
  // The numbers that the launch has certainly written. Elsewhere, what `before` has too is not its work.
  uint64_t written_begin = 0;
  uint64_t written_end = 0;
  Explanations explanations;
  uint64_t argument_bit = 0;  // as in Explanations::moves_from

  // For a Lineage.
  std::optional<MemoryRef> memory;
  std::optional<Range> span;  // If its indices are no addresses, it is followed as a whole in these bytes.
  bool is_dense = true;       // it has all of its bytes to itself
  // What a value is that no launch has written there. Source::unknown is for what a forward operator saved.
  Source outside = Source::upload;
  bool is_fresh = false;  // it has just been written out of sight, so it holds no garbage
  bool is_weight = false;
  BySpecial<std::vector<Ingredient>> ingredients;  // of the first such value in `after`

  // The rest is the probe's.
  Provenance* provenance = nullptr;
  bool is_on_a_trail = false;     // its value has a finding, which its fate will settle
  bool has_been_awaited = false;  // its memory has been an exchange's destination
  // From this number on, another argument may have written to the same memory.
  uint64_t shared_begin = UINT64_MAX;
  Explanations shared_explanations;
};

struct ScalarOperand {
  std::string name;
  Special value;
};

// Fills in the capture's part of the evidence of an error.
using Capturer = std::function<void(Evidence&)>;

struct Inspected {
  TaskRef launch;  // recorded
  Wants wants;
  nonfinite::Circumstances circumstances;
  std::vector<Operand> operands;
  std::vector<ScalarOperand> scalars;  // those that are not finite
  std::string place;                   // tells an error from a repeat, where the launch's stack would not
  bool is_elementwise = false;         // for readings without marks
  bool names_outsiders = false;        // a value from outside is said to enter through this launch
  std::vector<Magnitude> history;
  std::optional<double> lost_epsilon;
  // These three are for a launch that `is_followed`.
  Disposal disposal = Disposal::absorbs;
  Destination destination = Destination::unknown;  // which its inputs have reached
  bool is_recomputation = false;                   // of an earlier launch; what follows it may be left out
  // Called at most once, before a new finding is written. It may replace the readings and the history.
  std::function<void()> deepen;
  // Other tasks that may have written to the operand's memory meanwhile. They become suspects too.
  std::function<std::vector<TaskRef>(const Operand&)> rivals;
  Capturer capture;
  Id new_finding = 0;  // the probe sets it to an error or a warning that is no repeat
};

void record_statistics(const Inspected& inspected);

// Lets later launches be listed under an error that a runtime has reported.
void count_consequences_of(Incident& incident);

// `stack` is null unless an operator was found.
void record_rerun(Rerun rerun, const Ref<Stack>& stack);

// An error that waits for its value's fate.
struct Accusation;

// The origins of the values in one runtime's memory. Thread-safe.
class Lineage {
 public:
  Lineage();
  Lineage(const Lineage&) = delete;
  Lineage& operator=(const Lineage&) = delete;
  ~Lineage();

  // Call it in the order in which the launches ran. The result is null unless the launch `may_be_masked`.
  std::shared_ptr<Accusation> judge(Inspected& inspected);
  // Reports the error if one of the memories still holds its value.
  void settle(Accusation& accusation, std::span<const MemoryRef> survivors, Capturer capture);

  // For a launch that is not judged. `error` is the incident that it has already, or 0.
  void note_written(const MemoryRef& memory, Range range, const TaskRef& launch, Source source, Id error = 0);
  void note_finite(const MemoryRef& memory, Range range);
  // Whether note_finite() has nothing to do. It takes no lock.
  bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }
  // False if all that it holds is known to be finite.
  bool may_hold_any(uint64_t key) const;
  // Whether a value lies there whose fate is still open, so that a launch that uses it must be judged.
  bool follows(uint64_t key) const {
    return has_open_fates_.load(std::memory_order_relaxed) && has_copy_in(key);
  }

  // Now and then, forgets the memories whose holders have gone, once all launches that were queued by then
  // are judged.
  void sweep(uint64_t queued, uint64_t judged, bool (*is_alive)(void* holder));
  // Values that have not been discarded by now never count as discarded.
  void forget_all();

 private:
  struct State;

  bool has_copy_in(uint64_t key) const;
  Provenance& provenance_of(const MemoryRef& memory);
  void clear(const MemoryRef& memory, Range range);
  void update_output(const Operand& output, const TaskRef& launch);

  std::unique_ptr<State> state_;
  std::atomic<bool> is_empty_ = true;
  std::atomic<bool> has_open_fates_ = false;
};

}  // namespace kautopsy::probe
