// How an adapter has a program audited for wrong but finite numbers. It shows each operator as a Call, and
// the checks ask that for the numbers which they need. A Call may wait for a device or an interpreter, so no
// lock is held while one is asked.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "model/audit.h"
#include "model/operator.h"
#include "model/operator_traits.h"
#include "probe/nonfinite.h"

namespace kautopsy::probe::audit {

// In row-major order. A complex number is two.
using Values = std::vector<double>;

// An excerpt is evenly spaced, and the same for all tensors of one shape.
enum class Portion : uint8_t { whole, excerpt };
constexpr uint64_t excerpt_size = 512;

// Says why a Call cannot give what was asked. Its text follows the word "since".
struct Obstacle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct CallTensor {
  Role role = Role::input;
  DType dtype = DType::unknown;
  std::span<const int64_t> shape;
  uint64_t count = 0;
  const void* address = nullptr;
  int32_t device = 0;
  bool is_packed = true;
  bool is_on_host = true;
  bool is_result = false;
  bool is_in_first_argument = false;
  bool is_made = false;  // the call has written it. Known only afterwards
  int32_t item = -1;     // in a list
};

// Which of the results are the only right ones.
enum class Uniqueness : uint8_t { all, spectrum, none };

struct CallFacts {
  std::string_view op;
  std::string_view place;  // its line, or its forward operator's
  uint64_t site = 0;       // the same for calls of one operator from one stack
  uint64_t path = 0;       // the same for a call in a checkpoint and in its recomputation; 0 if it may differ
  uint64_t step = 0;
  Phase phase = Phase::forward;
  Flow flow = Flow::computes;
  ErrorGrowth error_growth = ErrorGrowth::general;
  bool is_built_in = true;
  bool is_elementwise = false;
  bool is_cast = false;
  bool is_range = false;  // it counts
  bool is_addition = false;
  bool is_division = false;      // of its first argument by its second
  bool has_coordinates = false;  // between -1 and 1, so that their rounding is absolute
  Uniqueness uniqueness = Uniqueness::all;
};

// What an operator was seen to do while it ran.
struct Conduct {
  bool is_random = false;
  bool communicates = false;
  double coarsest_unit = 0;  // of the types inside it, and of settings such as TF32
};

// A second run on the CPU, from the arguments that were kept.
struct Repetition {
  Portion portion = Portion::whole;
  bool is_wide = true;  // in float64, or else in its own types
  double nudge = 0;     // each input is off by up to this share, by a pattern that depends on the seed
  uint32_t seed = 0;
  double least_size = 0;  // an input is nudged as if it were larger by this
};

class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  CallFacts facts;
  std::vector<CallTensor> tensors;  // the results are added once it has run

  virtual std::string name_of(size_t tensor) const = 0;
  // What the program's models call it, or empty.
  virtual std::string label_of(size_t tensor) const = 0;
  virtual MemoryRef memory_of(size_t tensor) const = 0;
  virtual bool is_alive(const MemoryRef& memory) const = 0;

  // Before it runs. This and the next four throw an Obstacle.
  virtual void keep_arguments(Portion portion) = 0;
  virtual Values before(size_t tensor, Portion portion) const = 0;
  virtual Values after(size_t tensor, Portion portion) const = 0;
  // A list for each of `tensors`, which is empty unless that is made.
  virtual std::vector<Values> repeat(const Repetition& how) const = 0;
  // Has judge_slopes() called when its backward pass has run. It does nothing if there will be none.
  virtual void watch_backward(bool has_wide_form) const = 0;

  // Only if the whole arguments were kept.
  virtual Conduct conduct() const = 0;
  virtual TaskRef launch() const = 0;
  virtual void capture(Evidence& evidence) const = 0;
};

// A bit for each check that wants to see the call again.
using Interest = uint32_t;
Interest before_call(Call& call);
void after_call(Call& call, Interest interest);

// Call it for each operator, whether it is audited or not.
void enter_step(uint64_t step);
// Reports and records what is still open.
void finish();

// How fast a function's results change along one direction of an input, with a fine and a coarse step.
struct Slope {
  std::array<double, 2> by_backward{};
  std::array<double, 2> by_forward{};
  double noise = 0;  // that rounding puts into their difference
};
void judge_slopes(const TaskRef& forward, const std::string& input, DType dtype,
                  std::span<const Slope> slopes);

// The operators of a checkpoint's forward pass.
struct Checkpoint;
// Null if this one is not sampled.
std::shared_ptr<Checkpoint> new_checkpoint();
// For the calling thread. They nest, and `checkpoint` may be null.
void enter_checkpoint(std::shared_ptr<Checkpoint> checkpoint, bool is_recomputation);
void leave_checkpoint();

// The largest magnitudes in one call.
struct Magnitudes {
  uint64_t step = 0;
  double result = 0;
  std::vector<double> inputs;  // of the tensors, and last of the scalars
  uint64_t count = 1;          // of the elements in its largest input
};

// How large the results of one operator at one place have been. Thread-safe.
class Peaks {
 public:
  // Counts a call. Only one for which it returns true is worth judging.
  bool admits(uint64_t step, double result);
  // `facts` name the largest result.
  void judge(const TaskRef& launch, Phase phase, Magnitudes now, AuditFacts facts, const Capturer& capture);

 private:
  std::mutex mutex_;
  Magnitudes recent_;
  Magnitudes earlier_;
  uint64_t calls_ = 0;
  uint64_t steps_ = 0;
  uint64_t last_step_ = 0;
  uint64_t window_ = 0;
};

// The rest is the health of the step that the last operator was in.

// These return its number.
uint32_t add_parameter(TrainedParameter parameter);
uint32_t add_replica(Replica replica, const Ref<Stack>& stack);

// The addresses tell which parameter an operator works on.
void record_norms(const ParameterNorms& norms, const void* weight, const void* gradient);
void record_replica(const ReplicaSample& sample);
// Of one backward pass, as it is scaled.
void add_loss(double loss);
void record_loss_scale(double scale, bool is_skipped);
void count_reduction();

}  // namespace kautopsy::probe::audit
