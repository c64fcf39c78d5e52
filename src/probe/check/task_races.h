// Races between two launches, or a launch and a transfer. Each allocation remembers its recent visits; two
// that nothing orders are compared once both are known. All of it is thread-safe.
#pragma once

#include "probe/check/footprint.h"
#include "probe/check/twins.h"
#include "probe/checks.h"

namespace kautopsy::probe {

// What one task does to an allocation that is no view, through one argument. Offsets are in that.
struct Visit {
  TaskRef task;
  Touches touches = 0;  // at the most
  int64_t begin = 0;    // these two also
  int64_t end = 0;
  std::optional<Area> region;  // of a transfer, unless it is of an image

  // Of a launch.
  std::shared_ptr<KnownTwin> known;
  uint32_t parameter = 0;
  std::optional<uint32_t> object;  // of the twin, unless it is an image
  int64_t pointer = 0;

  // The rest is guarded by a lock of the races'.
  bool is_settled = false;
  std::optional<Footprint> footprint;
  std::vector<std::shared_ptr<Visit>> rivals;  // that wait for this to be settled
};
using VisitRef = std::shared_ptr<Visit>;

// For a task that the driver has accepted. A launch's visit must be settled later.
void add_visit(Memory& root, const VisitRef& visit);

// Without a footprint, what it may have raced with is listed as unchecked.
void settle_visit(const VisitRef& visit, std::optional<Footprint> footprint);

}  // namespace kautopsy::probe
