// Shows each call to the checks, and tells them when a step has ended.
#include <fmt/core.h>

#include <atomic>

#include "probe/audit/check.h"
#include "probe/audit/health.h"
#include "probe/probe.h"

namespace kautopsy::probe::audit {
namespace {

std::atomic<uint64_t> current_step;

std::array<Check*, 5> checks() {
  return {&accuracy_check(), &cast_check(), &transfer_check(), &update_check(), &recomputation_check()};
}

template <class Action>
void try_on(const Call& call, const Check& check, const Action& action) {
  try {
    action();
  } catch (const Obstacle& obstacle) {
    unchecked(std::string(call.facts.op), fmt::format("{}, since {}", check.omission(), obstacle.what()));
  }
}

void end_step(uint64_t step) {
  for (Check* check : checks()) check->settle();
  record_step(step);
}

}  // namespace

Interest before_call(Call& call) {
  Interest interest = 0;
  Interest bit = 1;
  for (Check* check : checks()) {
    try_on(call, *check, [&] { interest |= check->wants(call) ? bit : 0; });
    bit <<= 1;
  }
  return interest;
}

void after_call(Call& call, Interest interest) {
  for (Check* check : checks()) {
    if ((interest & 1) != 0) try_on(call, *check, [&] { check->judge(call); });
    interest >>= 1;
  }
}

void enter_step(uint64_t step) {
  if (step == current_step.load(std::memory_order_relaxed)) return;
  if (const uint64_t ended = current_step.exchange(step); ended != step) end_step(ended);
}

void finish() {
  end_step(current_step);
  record_totals();
}

}  // namespace kautopsy::probe::audit
