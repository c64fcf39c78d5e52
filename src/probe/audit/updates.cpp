// Updates in place that are not zero, and keep changing no bit. An excerpt of each tensor is followed through
// rounds of updates, and a round ends when one of its operators comes again.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "numeric/distance.h"
#include "probe/audit/check.h"
#include "probe/audit/health.h"
#include "probe/threads.h"

namespace kautopsy::probe::audit {
namespace {

constexpr size_t rounds_in_a_window = 8;
constexpr uint64_t later_period = 16;
constexpr size_t most_operators_in_a_round = 32;
constexpr double share_stuck = 0.9;
// Updates that grow as fast as this are in a warm-up, and will come to count.
constexpr double growth_of_a_warm_up = 1.25;

struct Element {
  double start = 0;
  double update = 0;  // in this round
  double total = 0;   // of the sizes in the window
  bool has_moved = false;
  bool is_driven = false;  // by another tensor, and not only by a decay
};

struct Trail {
  MemoryRef memory;
  std::vector<uint64_t> sites;  // of this round
  uint64_t round = 0;
  bool is_watched = false;  // in this round
  std::vector<Element> elements;
  std::vector<double> sizes;  // of the window's rounds
  TaskRef launch;
  std::string name;
  std::optional<uint64_t> step;    // in which an optimizer last updated it
  const void* added_to = nullptr;  // since then
  bool is_compensated = false;     // in this window
};

bool is_updated(const CallTensor& tensor) {
  return tensor.role == Role::inout && tensor.is_in_first_argument && is_floating(tensor.dtype) &&
         size_of(tensor.dtype) < sizeof(double);
}

std::string name_for(const Call& call, size_t index) {
  const CallTensor& tensor = call.tensors[index];
  if (const auto own = parameter_at(tensor.address); own && !own->is_gradient) return own->name;
  if (std::string label = call.label_of(index); !label.empty()) return label;
  for (const CallTensor& other : call.tensors) {
    const auto source = other.item == tensor.item ? parameter_at(other.address) : std::nullopt;
    if (source && !source->is_gradient) return "the average of " + source->name;
    if (source && call.facts.phase == Phase::optimizer) return "the optimizer's state for " + source->name;
  }
  return "";
}

// In float32 a tensor comes to rest when its training has converged, so only one that never moves counts.
bool is_suspect(const CallTensor& tensor) {
  return is_narrow(tensor.dtype) || has_never_moved(tensor.address);
}

std::optional<AuditFacts> verdict_on(const Trail& trail, const CallTensor& tensor) {
  const auto middle = trail.sizes.begin() + (rounds_in_a_window / 2);
  const double earlier = std::accumulate(trail.sizes.begin(), middle, 0.0);
  const double later = std::accumulate(middle, trail.sizes.end(), 0.0);
  if (later > growth_of_a_warm_up * earlier || later == 0) return std::nullopt;
  AuditFacts facts{.flaw = Flaw::lost_updates,
                   .dtype = tensor.dtype,
                   .count = tensor.count,
                   .allowed = numeric::unit_of(tensor.dtype),
                   .repetitions = rounds_in_a_window};
  double lost = 0;
  double size = 0;
  for (const Element& element : trail.elements) {
    if (element.total == 0 || !element.is_driven) continue;
    ++facts.examined;
    if (element.has_moved) continue;
    ++facts.affected;
    lost += element.total;
    size += std::abs(element.start);
  }
  facts.found = lost / rounds_in_a_window / size;
  const bool suffices_single = facts.found > 2 * numeric::unit_of(DType::float32);
  facts.sufficient_dtype = is_narrow(tensor.dtype) && suffices_single ? DType::float32 : DType::float64;
  // Less than this is what is left of a decay and a pull that cancel.
  const double least = is_narrow(tensor.dtype) ? 2 * numeric::unit_of(DType::float32) : 1e-12;
  const bool is_stuck =
      static_cast<double>(facts.affected) >= share_stuck * static_cast<double>(facts.examined);
  if (!is_stuck || !(facts.found > least) || !is_suspect(tensor)) return std::nullopt;
  const auto parameter = parameter_at(tensor.address);
  const bool is_noise = parameter ? parameter->has_noise_for_gradient : trail.name.ends_with("bias");
  return is_noise ? std::nullopt : std::optional(facts);
}

class UpdateCheck : public Check {
 public:
  bool wants(Call& call) override {
    const CallFacts& facts = call.facts;
    if (facts.flow != Flow::computes || !facts.is_elementwise || !facts.is_built_in ||
        facts.phase == Phase::backward || facts.error_growth == ErrorGrowth::random)
      return false;
    bool is_wanted = false;
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      if (is_updated(call.tensors[index]) && is_suspect(call.tensors[index]))
        is_wanted = advance(call, index) || is_wanted;
    }
    // Without steps, the next round has begun everywhere by now.
    if (is_overdue_.exchange(false)) settle();
    if (!is_wanted || !has_one_shape(call)) return false;
    call.keep_arguments(Portion::excerpt);
    return true;
  }

  void judge(const Call& call) override {
    const std::vector<Values> exact = call.repeat({Portion::excerpt});
    const TaskRef launch = call.launch();
    const bool is_driven = std::ranges::any_of(
        call.tensors, [](const CallTensor& one) { return !one.is_in_first_argument && !one.is_result; });
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      const CallTensor& tensor = call.tensors[index];
      if (!is_updated(tensor)) continue;
      const Values before = call.before(index, Portion::excerpt);
      const Values after = call.after(index, Portion::excerpt);
      const std::lock_guard lock(mutex_);
      const auto found = trails_.find(tensor.address);
      if (found == trails_.end() || !found->second.is_watched || exact[index].size() != before.size())
        continue;
      Trail& trail = found->second;
      if (trail.elements.size() != before.size()) {
        trail.elements.clear();
        for (const double value : before) trail.elements.push_back({value});
      }
      for (size_t at = 0; at < before.size(); ++at) {
        Element& element = trail.elements[at];
        element.update += exact[index][at] - before[at];
        element.has_moved = element.has_moved || before[at] != element.start || after[at] != element.start;
        element.is_driven = element.is_driven || (is_driven && exact[index][at] != before[at]);
      }
      if (is_driven) trail.launch = launch;
    }
    if (is_driven) name_the_stuck(call);
  }

  void settle() override {
    std::unique_lock lock(mutex_);
    auto open = std::exchange(open_, {});
    lock.unlock();
    for (auto& [stack, finding] : open)
      report(finding.launch, std::move(finding.facts), std::to_string(stack));
  }

  std::string_view omission() const override { return "its updates were not followed"; }

 private:
  struct OpenFinding {
    TaskRef launch;
    AuditFacts facts;
    const void* first = nullptr;
  };

  // Returns whether this round is watched. A temporary tensor never gets beyond its first.
  bool advance(const Call& call, size_t index) {
    const CallTensor& tensor = call.tensors[index];
    MemoryRef memory = call.memory_of(index);
    const std::lock_guard lock(mutex_);
    if (trails_.size() > 2 * trails_when_swept_) {
      std::erase_if(trails_, [&](const auto& entry) { return !call.is_alive(entry.second.memory); });
      trails_when_swept_ = trails_.size() + 64;
    }
    Trail& trail = trails_[tensor.address];
    if (trail.memory.key != memory.key) trail = {.memory = std::move(memory)};
    if (std::ranges::count(trail.sites, call.facts.site) != 0) begin_round(trail, tensor);
    if (trail.sites.size() < most_operators_in_a_round) trail.sites.push_back(call.facts.site);
    if (call.facts.phase == Phase::optimizer) follow_compensation(call, tensor, trail);
    return trail.is_watched;
  }

  // Kahan's summation updates a buffer, adds it to the parameter, and then puts back into it what rounded
  // away.
  void follow_compensation(const Call& call, const CallTensor& tensor, Trail& trail) {
    const uint64_t step = call.facts.step;
    const auto sum = trails_.find(std::exchange(trail.added_to, nullptr));
    if (std::exchange(trail.step, step) == step && sum != trails_.end()) sum->second.is_compensated = true;
    if (!call.facts.is_addition) return;
    for (const CallTensor& term : call.tensors) {
      if (term.item != tensor.item || term.role != Role::input) continue;
      const auto buffer = trails_.find(term.address);
      if (buffer != trails_.end() && buffer->second.step == step) buffer->second.added_to = tensor.address;
    }
  }

  void begin_round(Trail& trail, const CallTensor& tensor) {
    for (const auto& entry : open_) {
      if (entry.second.first == tensor.address) is_overdue_ = true;
    }
    if (trail.is_watched) {
      double& size = trail.sizes.emplace_back();
      for (Element& element : trail.elements) {
        size += std::abs(element.update);
        element.total += std::abs(std::exchange(element.update, 0));
      }
    }
    if (trail.sizes.size() == rounds_in_a_window) end_window(trail, tensor);
    trail.sites.clear();
    ++trail.round;
    trail.is_watched = trail.round <= rounds_in_a_window || trail.round % later_period == 0;
  }

  // The tensors that one line updates are one finding.
  void end_window(Trail& trail, const CallTensor& tensor) {
    const bool is_compensated = std::exchange(trail.is_compensated, false);
    if (auto facts = trail.launch && !is_compensated ? verdict_on(trail, tensor) : std::nullopt) {
      facts->tensor = trail.name;
      OpenFinding& finding =
          open_.try_emplace(trail.launch->stack, trail.launch, std::move(*facts), tensor.address)
              .first->second;
      if (!trail.name.empty()) add_parameter_name(finding.facts, trail.name);
    }
    trail.elements = {};
    trail.sizes.clear();
  }

  // A name costs a walk through the models, so it is sought only for what has not moved by the last round.
  void name_the_stuck(const Call& call) {
    for (size_t index = 0; index < call.tensors.size(); ++index) {
      const auto needs_name = [&]() -> Trail* {
        const auto found = trails_.find(call.tensors[index].address);
        if (!is_updated(call.tensors[index]) || found == trails_.end()) return nullptr;
        Trail& trail = found->second;
        const bool is_last = trail.sizes.size() + 1 == rounds_in_a_window;
        const bool has_stuck = !std::ranges::all_of(trail.elements, &Element::has_moved);
        return trail.name.empty() && is_last && has_stuck ? &trail : nullptr;
      };
      std::unique_lock lock(mutex_);
      if (needs_name() == nullptr) continue;
      lock.unlock();
      std::string name = name_for(call, index);
      lock.lock();
      if (Trail* trail = needs_name()) trail->name = std::move(name);
    }
  }

  std::mutex mutex_;
  std::unordered_map<const void*, Trail> trails_;
  size_t trails_when_swept_ = 0;
  std::map<Id, OpenFinding> open_;
  std::atomic<bool> is_overdue_ = false;
};

}  // namespace

Check& update_check() { return PerProcess<UpdateCheck>::get(); }

}  // namespace kautopsy::probe::audit
