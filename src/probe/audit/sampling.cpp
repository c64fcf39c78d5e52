// Chooses the calls that are run again in float64.
#include <algorithm>
#include <atomic>
#include <bit>
#include <unordered_map>

#include "probe/audit/accuracy.h"
#include "probe/audit/check.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::probe::audit {
namespace {

constexpr uint64_t sampling_period = 127;  // a prime, so that the layers behind one line take turns
constexpr uint64_t early_sample = 8;
// A device can be a thousand times faster than float64 on the host, so later samples have a budget.
constexpr uint64_t free_time_ns = 10'000'000'000;
constexpr uint64_t parts_of_the_time = 8;
constexpr uint64_t copies_of_each_number = 4;

uint64_t mixed(uint64_t hash, uint64_t word) { return (std::rotl(hash, 29) ^ word) * 0x9e3779b97f4a7c15; }

// Kernels are chosen by rough sizes, by whether those fill their vectors and tiles, and by strides.
uint64_t class_of(const Call& call) {
  const std::hash<std::string_view> hash_of_text;
  uint64_t hash = mixed(hash_of_text(call.facts.op), hash_of_text(call.facts.place));
  for (const CallTensor& tensor : call.tensors) {
    hash = mixed(hash, (static_cast<uint64_t>(tensor.dtype) * 4) + (tensor.is_packed ? 2 : 0) +
                           (tensor.is_on_host ? 1 : 0));
    for (const int64_t size : tensor.shape)
      hash = mixed(hash, (2 * std::bit_width(static_cast<uint64_t>(size - 1))) + (size % 8 == 0 ? 1 : 0));
  }
  return hash;
}

// `more` is the number of elements in results that are yet to come.
bool fits(const Call& call, uint64_t more = 0) {
  uint64_t count = more;
  for (const CallTensor& tensor : call.tensors) count += tensor.role != Role::workspace ? tensor.count : 0;
  return count <= process_config().capture_limit / sizeof(double) / copies_of_each_number;
}

// Nothing if it is too large.
std::optional<Portion> portion_for(const Call& call) {
  const bool has_excerpts = call.facts.is_built_in && (call.facts.is_elementwise || call.facts.is_cast) &&
                            !call.tensors.empty() && has_one_shape(call);
  if (fits(call, has_excerpts ? call.tensors.front().count : 0)) return Portion::whole;
  return has_excerpts ? std::optional(Portion::excerpt) : std::nullopt;
}

class AccuracyCheck : public Check {
 public:
  bool wants(Call& call) override {
    const CallFacts& facts = call.facts;
    if (facts.flow == Flow::allocates || facts.flow == Flow::adopts || facts.flow == Flow::reshapes ||
        facts.error_growth == ErrorGrowth::random || facts.uniqueness == Uniqueness::none || !is_due(call))
      return false;
    if (facts.flow == Flow::opaque) throw Obstacle("it cannot run alone");
    kept = portion_for(call);
    if (kept) call.keep_arguments(*kept);
    return true;
  }

  void judge(const Call& call) override {
    if (!is_worth_repeating(call) || is_plain_copy(call)) return;
    const std::optional<Portion> portion = kept;
    if (!portion || (portion == Portion::whole && !fits(call)))
      throw Obstacle("its copies on the host do not fit in --capture-limit");
    const Conduct conduct = call.conduct();
    if (conduct.is_random) return;
    if (conduct.communicates) throw Obstacle("it communicates with other processes");
    const uint64_t start = elapsed_ns();
    compare(call, *portion);
    time_spent_ns_ += elapsed_ns() - start;
  }

  void settle() override { report_underflow(); }
  std::string_view omission() const override { return "it was not compared with float64"; }

 private:
  bool is_due(const Call& call) {
    const uint64_t key = class_of(call);
    const std::lock_guard lock(mutex_);
    const uint64_t earlier = calls_[key]++;
    if (earlier == 0) return true;
    return (earlier == early_sample || earlier % sampling_period == 0) &&
           time_spent_ns_ < free_time_ns + (elapsed_ns() / parts_of_the_time);
  }

  // The check of transfers has those that keep their type.
  static bool is_plain_copy(const Call& call) {
    const auto has_first_type = [&](const CallTensor& tensor) {
      return tensor.dtype == call.tensors[0].dtype;
    };
    return call.facts.is_cast && std::ranges::all_of(call.tensors, has_first_type) &&
           call.tensors.front().device != call.tensors.back().device && call.tensors.size() == 2;
  }

  // The reference for the host's own integers and doubles would be the very same kernel.
  static bool is_worth_repeating(const Call& call) {
    const auto can_differ = [&](const CallTensor& tensor) {
      return !tensor.is_on_host || !call.facts.is_built_in ||
             (is_floating(tensor.dtype) && part_of(tensor.dtype) != DType::float64);
    };
    return std::ranges::any_of(call.tensors, &CallTensor::is_made) &&
           std::ranges::any_of(call.tensors, can_differ);
  }

  static void compare(const Call& call, Portion portion) {
    const bool may_have_own_backward = !call.facts.is_built_in && call.facts.phase == Phase::forward;
    std::optional<Reference> reference;
    try {
      reference.emplace(call, portion);
    } catch (const Obstacle&) {
      if (may_have_own_backward) call.watch_backward(false);
      throw;
    }
    count(&AuditTotals::references);
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      if (reference->of(index).empty()) continue;
      const Values found = call.after(index, portion);
      if (judge_result(*reference, index, found) || judge_underflow(*reference, index, found) ||
          judge_range(*reference, index))
        return;
    }
    if (may_have_own_backward) call.watch_backward(true);
  }

  static inline thread_local std::optional<Portion> kept;  // of the call under way
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> calls_;
  std::atomic<uint64_t> time_spent_ns_ = 0;
};

}  // namespace

Check& accuracy_check() { return PerProcess<AccuracyCheck>::get(); }

}  // namespace kautopsy::probe::audit
