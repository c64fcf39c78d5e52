// What this process inspects now: its settings, as `kautopsy control` and the C API have changed them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "config/watch.h"

namespace kautopsy::probe {

// One relaxed load. While it is false, nothing is inspected or logged, and no change is waiting.
// It starts true in each process, until another of these functions has read the settings.
bool is_watching() noexcept;

// Takes up a change that is waiting.
Watch current_watch();

// What to do with one launch.
struct Wants {
  bool nonfinite = false;
  bool stats = false;  // also set with `tensors`
  bool tensors = false;
  bool inputs = true;  // the sides to keep; --nonfinite looks at both anyway
  bool outputs = true;
  ToolSet tools = 0;

  // Of the inspections; checks are apart.
  bool any() const { return nonfinite || stats; }
};

struct Candidate {
  std::string_view op;
  std::span<const std::string> other_names;  // a pattern may match these instead
  uint64_t launch = 0;
  std::optional<uint64_t> step;
};

// Ask once for each launch while is_watching(). It takes up a change that is waiting, and logs the decision.
Wants select(const Candidate& launch);

// Whichever launches are selected.
bool is_tool_on(ToolSet tool) noexcept;
inline bool checks_memory() noexcept { return is_tool_on(memcheck_tool); }

// Whether select() needs the launch's exact number.
bool selects_by_number();

// 0 while no mode is on. Otherwise it has a new value whenever writes may have gone unwatched since the last.
// It takes up a change that is waiting.
uint64_t watch_period();

// Counts an error towards --max-findings. False if the limit had been reached: then do not record it.
bool admit_finding();
bool has_reached_max_findings();

// Takes bytes from --disk-budget. False if they do not fit: then do not write them.
bool spend_disk(uint64_t bytes);

// For this process alone. A later `kautopsy control` changes only what it names.
// `change` runs under a lock. A bad pattern throws InputError, and then nothing has changed.
void change_watch(const std::function<void(Watch&)>& change);

// `listener` is called after each change, on the thread that took it up, with no lock held. There is one.
void on_watch_change(void (*listener)());

// Whether --verbose is on. The caller then passes its lines to say().
bool is_verbose() noexcept;

}  // namespace kautopsy::probe
