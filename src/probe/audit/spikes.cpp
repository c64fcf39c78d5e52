// Results that jump above all that an operator has lately made, while its inputs stay as they were then.
#include <algorithm>
#include <atomic>
#include <cmath>

#include "probe/audit/check.h"

namespace kautopsy::probe::audit {
namespace {

constexpr double least_jump = 1000;
constexpr double most_change_of_inputs = 10;
// A difference or a loss that was nearly zero may rightly rise to the size of its inputs.
constexpr double least_gain = 10;
constexpr uint64_t steps_of_history = 2;
constexpr uint64_t calls_of_history = 32;  // in a program without steps
// A peak is forgotten after two windows.
constexpr uint64_t steps_in_a_window = 64;
constexpr uint64_t calls_in_a_window = 4096;

// The later ones in a step follow from the first.
std::atomic<uint64_t> step_of_last_spike = UINT64_MAX;

// The largest factor by which one has risen or fallen.
double change_between(const std::vector<double>& before, const std::vector<double>& now) {
  if (before.size() != now.size()) return INFINITY;
  double change = 1;
  for (size_t index = 0; index < now.size(); ++index) {
    if (before[index] != now[index])
      change = std::max({change, before[index] / now[index], now[index] / before[index]});
  }
  return change;
}

}  // namespace

bool Peaks::admits(uint64_t step, double result) {
  const std::lock_guard lock(mutex_);
  if (calls_++ != 0 && step != last_step_) ++steps_;
  last_step_ = step;
  const uint64_t window = steps_ != 0 ? steps_ / steps_in_a_window : calls_ / calls_in_a_window;
  if (std::exchange(window_, window) != window) earlier_ = std::exchange(recent_, {});
  // A slow rise is noted now and then.
  return result > 2 * recent_.result;
}

void Peaks::judge(const TaskRef& launch, Phase phase, Magnitudes now, AuditFacts facts,
                  const Capturer& capture) {
  std::unique_lock lock(mutex_);
  const Magnitudes peak = recent_.result > earlier_.result ? recent_ : earlier_;
  const bool has_history = steps_ >= steps_of_history || (now.step == 0 && calls_ > calls_of_history);
  facts.repetitions = calls_ - 1;
  recent_ = now;
  lock.unlock();
  // A sum grows with the number of its terms.
  const double growth = std::max(static_cast<double>(now.count) / static_cast<double>(peak.count), 1.0);
  if (!has_history || peak.result == 0 || now.result < least_jump * growth * peak.result ||
      now.inputs.size() < 2 || is_mask(now.result, facts.dtype))
    return;
  const double change = change_between(peak.inputs, now.inputs);
  // A derivative is in scale with its gradient.
  const double scale = phase == Phase::backward ? now.inputs.front() : std::ranges::max(now.inputs);
  if (!(change < most_change_of_inputs) || now.result < least_gain * scale) return;
  if (step_of_last_spike.exchange(now.step) == now.step && now.step != 0) return;
  facts.flaw = Flaw::jump;
  facts.found = now.result;
  facts.expected = peak.result;
  facts.allowed = change;
  report(launch, std::move(facts), launch->name + std::to_string(launch->stack), capture);
}

}  // namespace kautopsy::probe::audit
