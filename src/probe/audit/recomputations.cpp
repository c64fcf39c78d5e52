// A checkpoint's recomputation against its forward pass, by an excerpt of each result.
#include <algorithm>
#include <cmath>
#include <map>

#include "numeric/distance.h"
#include "probe/audit/check.h"
#include "probe/probe.h"

namespace kautopsy::probe::audit {

struct Checkpoint {
  std::mutex mutex;
  std::map<uint64_t, std::vector<std::vector<float>>> results;  // by path and shape, in their order
  size_t result_count = 0;
};

namespace {

constexpr size_t most_results = 4096;
constexpr uint64_t first_steps = 4;
constexpr uint64_t period = 31;
constexpr uint64_t first_checkpoints = 256;  // of a step

// One run through a checkpoint's function.
struct Pass {
  std::shared_ptr<Checkpoint> checkpoint;
  bool is_recomputation = false;
  std::map<uint64_t, size_t> seen;
  std::map<uint64_t, MemoryRef> made;  // the memory of its results, by its key
  bool has_results = false;
  bool has_compared = false;
  bool has_differed = false;
  double unit = 0;   // the coarsest so far
  double noise = 0;  // the largest error so far
};

thread_local std::vector<Pass>* passes;

Pass* current_pass() {
  return passes != nullptr && passes->back().checkpoint && !passes->back().has_differed ? &passes->back()
                                                                                        : nullptr;
}

// Kernels that add in any order give other last bits each time, and later operators magnify those.
double error_allowed(const Pass& pass) {
  return std::max(4 * pass.unit, 1e-4) + std::max(32 * pass.noise, 2 * std::sqrt(pass.noise));
}

AuditFacts difference(const Values& found, const std::vector<float>& expected) {
  AuditFacts facts{.flaw = Flaw::other_recomputation, .examined = found.size()};
  double errors = 0;
  double sizes = 0;
  for (size_t index = 0; index < found.size(); ++index) {
    const double error = std::abs(static_cast<float>(found[index]) - expected[index]);
    if (!std::isfinite(error) || is_mask(expected[index])) continue;
    errors += error * error;
    sizes += std::max<double>(found[index] * found[index], expected[index] * expected[index]);
    facts.affected += error != 0 ? 1 : 0;
    if (error <= std::abs(facts.found - facts.expected)) continue;
    facts.found = found[index];
    facts.expected = expected[index];
  }
  facts.relative_error = errors != 0 ? std::sqrt(errors / sizes) : 0;
  return facts;
}

void compare(const Call& call, size_t index, uint64_t key, const Values& found, Pass& pass) {
  std::unique_lock lock(pass.checkpoint->mutex);
  const std::vector<std::vector<float>>& earlier = pass.checkpoint->results[key];
  const size_t number = pass.seen[key]++;
  pass.has_results = true;
  if (number >= earlier.size() || earlier[number].size() != found.size()) return;
  AuditFacts facts = difference(found, earlier[number]);
  lock.unlock();
  pass.has_compared = true;
  facts.allowed = error_allowed(pass);
  pass.noise = std::max(pass.noise, facts.relative_error);
  if (facts.relative_error <= facts.allowed) return;
  pass.has_differed = true;
  facts.tensor = call.name_of(index);
  facts.dtype = call.tensors[index].dtype;
  facts.count = call.tensors[index].count;
  report(call.launch(), facts, std::string(call.facts.place).append(call.facts.op));
}

// What was there before the pass and is updated in place, such as running statistics, has rightly changed
// since.
bool is_made_in(Pass& pass, const Call& call, size_t index) {
  const MemoryRef memory = call.memory_of(index);
  if (!call.tensors[index].is_result) return pass.made.contains(memory.key);
  if (pass.made.size() < most_results) pass.made.try_emplace(memory.key, memory);
  return true;
}

class RecomputationCheck : public Check {
 public:
  bool wants(Call& call) override {
    step = call.facts.step;
    return current_pass() != nullptr && call.facts.path != 0 && call.facts.flow != Flow::allocates &&
           call.facts.phase != Phase::backward;
  }

  void judge(const Call& call) override {
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      const CallTensor& tensor = call.tensors[index];
      Pass* pass = current_pass();
      if (pass == nullptr) return;
      pass->unit = std::max(pass->unit, numeric::unit_of(tensor.dtype));
      if (!tensor.is_made || !is_floating(tensor.dtype) || !is_made_in(*pass, call, index)) continue;
      const uint64_t key = call.facts.path + (index * 0x9e3779b97f4a7c15) + tensor.count;
      const Values found = call.after(index, Portion::excerpt);
      if (pass->is_recomputation) {
        compare(call, index, key, found, *pass);
        continue;
      }
      const std::lock_guard lock(pass->checkpoint->mutex);
      if (pass->checkpoint->result_count++ >= most_results)
        throw Obstacle("its checkpoint has too many operators");
      pass->checkpoint->results[key].emplace_back(found.begin(), found.end());
    }
  }

  std::string_view omission() const override { return "its recomputation was not compared"; }

  bool is_due() {
    if (const uint64_t now = step; counted_step_.exchange(now) != now) {
      count_ = 0;
      ++steps_seen_;
    }
    const uint64_t earlier = count_++;
    return earlier < first_checkpoints ? steps_seen_ <= first_steps || steps_seen_ % period == 0
                                       : earlier % period == 0;
  }

  std::atomic<uint64_t> step = 0;

 private:
  std::atomic<uint64_t> counted_step_ = 0;
  std::atomic<uint64_t> steps_seen_ = 0;  // that had checkpoints
  std::atomic<uint64_t> count_ = 0;
};

}  // namespace

std::shared_ptr<Checkpoint> new_checkpoint() {
  return PerProcess<RecomputationCheck>::get().is_due() ? std::make_shared<Checkpoint>() : nullptr;
}

void enter_checkpoint(std::shared_ptr<Checkpoint> checkpoint, bool is_recomputation) {
  if (passes == nullptr) passes = new std::vector<Pass>;
  passes->push_back({std::move(checkpoint), is_recomputation});
}

void leave_checkpoint() {
  if (passes == nullptr) return;
  const Pass pass = std::move(passes->back());
  passes->pop_back();
  if (passes->empty()) delete std::exchange(passes, nullptr);
  if (pass.has_compared) {
    count(&AuditTotals::recomputations);
  } else if (pass.has_results) {
    unchecked("",
              "a recomputation was not compared, since none of its operators was found in the forward pass");
  }
}

Check& recomputation_check() { return PerProcess<RecomputationCheck>::get(); }

}  // namespace kautopsy::probe::audit
