#include "probe/audit/health.h"

#include <bit>
#include <cmath>
#include <map>
#include <ranges>
#include <unordered_map>

#include "base/environment.h"
#include "probe/audit/check.h"
#include "probe/probe.h"
#include "probe/record/recorder.h"
#include "store/audit_schema.h"

namespace kautopsy::probe::audit {
namespace {

constexpr uint64_t recent_steps_limit = 4 * mebibyte;
constexpr uint64_t kept_in_each_doubling = 32;
// A bias before a norm gets what is left of a sum that cancels. Its module's weight gets a whole one.
constexpr double share_of_noise = 1.0 / 32;

struct Tracked {
  TrainedParameter parameter;
  std::array<const void*, 2> addresses{};  // of the weight and the gradient
  double gradient_size = 0;                // of a typical element
  bool has_moved = false;
};

struct Health {
  std::mutex mutex;
  std::vector<Tracked> parameters;
  std::unordered_map<const void*, uint32_t> by_address;
  uint32_t replica_count = 0;

  StepHealth step;
  std::map<uint32_t, ParameterNorms> norms;
  std::map<uint32_t, ReplicaSample> replicas;
  bool keeps_step = false;
  uint64_t steps_recorded = 0;
  uint64_t steps_skipped = 0;
  std::optional<store::Journal> recent;
  std::optional<store::Journal> kept;
};

Health& health() { return PerProcess<Health>::get(); }

// All of the first steps, and then ever fewer, so that the record grows with the logarithm of their number.
bool is_kept_for_good(uint64_t number) {
  return number % std::max<uint64_t>(std::bit_floor(number) / kept_in_each_doubling, 1) == 0;
}

void write_step(Health& state, const StepHealth& step, bool is_for_good) {
  const auto& folder = process_folder();
  if (!folder) return;
  std::optional<store::Journal>& journal = is_for_good ? state.kept : state.recent;
  if (!journal) {
    journal.emplace(is_for_good ? folder->kept_steps() : folder->recent_steps(),
                    is_for_good ? std::nullopt : std::optional(recent_steps_limit),
                    [](uint64_t, uint64_t) {});
  }
  journal->append(step);
}

std::string_view module_of(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

bool is_noise(const Health& state, const Tracked& one) {
  return one.parameter.name.ends_with("bias") &&
         std::ranges::any_of(state.parameters, [&](const Tracked& other) {
           return one.gradient_size < share_of_noise * other.gradient_size &&
                  module_of(other.parameter.name) == module_of(one.parameter.name);
         });
}

}  // namespace

uint32_t add_parameter(TrainedParameter parameter) {
  const std::lock_guard lock(health().mutex);
  parameter.number = static_cast<uint32_t>(health().parameters.size());
  recorder().log.keep(parameter);
  return health().parameters.emplace_back(std::move(parameter)).parameter.number;
}

uint32_t add_replica(Replica replica, const Ref<Stack>& stack) {
  const std::lock_guard lock(health().mutex);
  replica.number = health().replica_count++;
  replica.stack = stack ? stack->id : 0;
  const store::DefinitionRef needed = stack;
  recorder().log.keep(replica, {&needed, stack ? 1U : 0U});
  return replica.number;
}

void record_norms(const ParameterNorms& norms, const void* weight, const void* gradient) {
  Health& state = health();
  const std::lock_guard lock(state.mutex);
  Tracked& tracked = state.parameters.at(norms.parameter);
  state.norms[norms.parameter] = norms;
  tracked.gradient_size =
      norms.gradient.value_or(0) / std::sqrt(static_cast<double>(tracked.parameter.count));
  tracked.has_moved = tracked.has_moved || norms.update != 0;
  const std::array addresses{weight, gradient};
  for (const void* old : std::exchange(tracked.addresses, addresses)) {
    const auto found = state.by_address.find(old);
    if (found != state.by_address.end() && found->second == norms.parameter) state.by_address.erase(found);
  }
  for (const void* address : addresses) {
    if (address != nullptr) state.by_address[address] = norms.parameter;
  }
}

void record_replica(const ReplicaSample& sample) {
  const std::lock_guard lock(health().mutex);
  health().replicas[sample.replica] = sample;
}

void add_loss(double loss) {
  const std::lock_guard lock(health().mutex);
  health().step.loss = health().step.loss.value_or(0) + loss;
}

void record_loss_scale(double scale, bool is_skipped) {
  const std::lock_guard lock(health().mutex);
  health().step.loss_scale = scale;
  health().step.is_skipped = is_skipped;
}

void count_reduction() {
  const std::lock_guard lock(health().mutex);
  ++health().step.reductions;
}

void keep_step_for_good() {
  const std::lock_guard lock(health().mutex);
  health().keeps_step = true;
}

void record_step(uint64_t step) {
  Health& state = health();
  std::unique_lock lock(state.mutex);
  StepHealth record = std::exchange(state.step, {});
  const bool is_marked = std::exchange(state.keeps_step, false);
  if (!record.loss && !record.loss_scale && state.norms.empty()) return;
  record.step = step;
  record.time_ns = wall_clock_ns();
  if (record.loss && record.loss_scale) *record.loss /= *record.loss_scale;
  record.skipped_so_far = state.steps_skipped += record.is_skipped ? 1 : 0;
  std::ranges::copy(std::views::values(state.norms), std::back_inserter(record.norms));
  std::ranges::copy(std::views::values(state.replicas), std::back_inserter(record.replicas));
  state.norms.clear();
  state.replicas.clear();
  const bool is_for_good = is_kept_for_good(state.steps_recorded++) || is_marked;
  try {
    write_step(state, record, is_for_good);
  } catch (const std::exception& error) {
    lose(error);
  }
  lock.unlock();
  count(&AuditTotals::steps);
}

std::optional<ParameterState> parameter_at(const void* address) {
  Health& state = health();
  const std::lock_guard lock(state.mutex);
  const auto found = state.by_address.find(address);
  if (found == state.by_address.end()) return std::nullopt;
  const Tracked& tracked = state.parameters[found->second];
  return ParameterState{tracked.parameter.name, address != tracked.addresses[0], is_noise(state, tracked)};
}

bool has_never_moved(const void* address) {
  Health& state = health();
  const std::lock_guard lock(state.mutex);
  const auto found = state.by_address.find(address);
  if (found == state.by_address.end()) return false;
  const Tracked& tracked = state.parameters[found->second];
  return address == tracked.addresses[0] && !tracked.has_moved;
}

std::vector<std::string> parameters_with_zero_gradient() {
  Health& state = health();
  const std::lock_guard lock(state.mutex);
  std::vector<std::string> names;
  for (const auto& [number, norms] : state.norms) {
    if (norms.gradient == 0.0) names.push_back(state.parameters[number].parameter.name);
  }
  return names;
}

double least_scaled_gradient() {
  Health& state = health();
  const std::lock_guard lock(state.mutex);
  if (state.step.is_skipped) return INFINITY;
  std::optional<double> least;
  for (const auto& [number, norms] : state.norms) {
    const Tracked& one = state.parameters[number];
    if (norms.gradient && one.gradient_size < least.value_or(INFINITY) && !is_noise(state, one))
      least = one.gradient_size;
  }
  return least.value_or(0) * state.step.loss_scale.value_or(1);
}

}  // namespace kautopsy::probe::audit
