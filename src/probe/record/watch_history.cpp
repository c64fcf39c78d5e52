#include "probe/record/watch_history.h"

#include "base/environment.h"
#include "probe/record/log.h"
#include "store/watch_schema.h"

namespace kautopsy::probe {

void WatchHistory::add(ChangedBy by, const Watch& watch) {
  log_.keep(WatchChange{by, wall_clock_ns(), watch});
}

void WatchHistory::add(const WatchFact& fact) {
  constexpr size_t max_names = 4096;
  const bool is_name = fact.kind == WatchFact::Kind::name_seen;
  if ((is_name && name_count_ == max_names) || !facts_.insert(fact).second) return;
  name_count_ += is_name ? 1 : 0;
  log_.keep(fact);
}

}  // namespace kautopsy::probe
