#include "probe/process/phase.h"

#include <atomic>
#include <utility>

#include "probe/course.h"

namespace kautopsy::probe {
namespace {

// A program that never pops must not make every launch larger.
constexpr size_t max_range_path = 4096;

struct Ranges {
  std::string path;
  std::vector<size_t> outer_sizes;
};

std::atomic<bool> has_phase;
std::atomic<bool> step_is_set;
std::atomic<bool> program_sets_steps;
std::atomic<uint64_t> current_step;
std::atomic<uint64_t> suggested_step;
std::atomic<uint64_t> suggested_as_first;
std::atomic<bool> is_restarting;
std::atomic<bool> has_restarted;
// Exists only while a range is open. A destructor would run before the last launches of an exiting thread.
thread_local Ranges* open_ranges;

}  // namespace

void suggest_step(uint64_t step) {
  suggested_step = step;
  if (is_restarting || step < suggested_as_first) suggested_as_first = step;
  if (program_sets_steps) return;
  current_step = step - suggested_as_first;
  step_is_set = true;
  has_phase = true;
}

void set_step(uint64_t step) {
  program_sets_steps = true;
  current_step = step;
  step_is_set = true;
  has_phase = true;
}

void restart_steps() {
  program_sets_steps = false;
  current_step = 0;
  suggested_as_first = suggested_step.load();
  is_restarting = has_restarted = true;
}

bool have_steps_restarted() { return has_restarted.exchange(false); }

bool has_own_steps() { return program_sets_steps.load(std::memory_order_relaxed); }

void push_range(std::string_view name) {
  if (open_ranges == nullptr) open_ranges = new Ranges;
  has_phase = true;
  auto& [path, outer_sizes] = *open_ranges;
  outer_sizes.push_back(path.size());
  if (path.size() < max_range_path) path.append(outer_sizes.size() > 1 ? "/" : "").append(name);
}

void pop_range() {
  if (open_ranges == nullptr || open_ranges->outer_sizes.empty()) return;
  open_ranges->path.resize(open_ranges->outer_sizes.back());
  open_ranges->outer_sizes.pop_back();
  if (open_ranges->outer_sizes.empty()) delete std::exchange(open_ranges, nullptr);
}

void mark_phase(Task& task) {
  if (!has_phase.load(std::memory_order_relaxed)) return;
  if (is_restarting.load(std::memory_order_relaxed)) is_restarting = false;
  if (step_is_set) task.step = current_step.load();
  if (open_ranges != nullptr) task.range = open_ranges->path;
}

}  // namespace kautopsy::probe
