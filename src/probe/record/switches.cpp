#include "probe/switches.h"

#include <exception>

#include "probe/record/switchboard.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

Switchboard& switchboard() { return PerProcess<Switchboard>::get(); }

}  // namespace

bool is_watching() noexcept { return Switchboard::is_active.load(std::memory_order_relaxed); }

Watch current_watch() { return switchboard().watch(); }

Wants select(const Candidate& launch) { return switchboard().select(launch); }

bool is_tool_on(ToolSet tool) noexcept {
  try {
    return is_watching() && (switchboard().tools & tool) != 0;
  } catch (const std::exception&) {
    return false;
  }
}

bool selects_by_number() { return switchboard().needs_numbers; }

uint64_t watch_period() { return switchboard().period; }

bool admit_finding() { return switchboard().admit_finding(); }

bool has_reached_max_findings() { return switchboard().is_full(); }

bool spend_disk(uint64_t bytes) { return switchboard().spend_disk(bytes); }

void change_watch(const std::function<void(Watch&)>& change) { switchboard().change(change); }

void on_watch_change(void (*listener)()) {
  start_switchboard();
  Switchboard::listener = listener;
}

bool is_verbose() noexcept {
  try {
    return is_watching() && switchboard().is_verbose;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace kautopsy::probe
