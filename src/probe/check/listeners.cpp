#include "probe/check/listeners.h"

#include "probe/check/definedness.h"
#include "probe/check/hang_clues.h"
#include "probe/check/lifetimes.h"
#include "probe/check/open_check.h"
#include "probe/check/readbacks.h"
#include "probe/record/events.h"

namespace kautopsy::probe {

void add_check_listeners() {
  events.memory_made.add(follow_definedness);
  events.memory_ending.add(judge_use);
  events.writes_out_of_sight.add(stop_following_definedness);
  events.observed.add([](const FlightRef& flight, Progress progress, bool is_thorough) {
    if (flight->check) attend_check(flight, progress, is_thorough);
  });
  events.polled.add([](bool) {
    attend_late_reports();
    attend_readbacks();
  });
  events.may_never_end.add([](const Observation& one) {
    if (one.flight->check) salvage_check(one.flight, one.status.progress);
  });
  events.hanging.add(explain_hang);
  events.finishing.add(finish_checks);
}

}  // namespace kautopsy::probe
