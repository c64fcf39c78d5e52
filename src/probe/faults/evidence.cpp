// What is gathered once an incident has been written.
#include <algorithm>

#include "probe/incidents.h"
#include "probe/memory/captures.h"
#include "probe/memory/memories.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {

store::Path IncidentDraft::keep_with_evidence(CaptureReason reason) {
  const std::vector<Observation> seen = recorder().tracker.observe(Tracker::Depth::runnable);
  const LiveTask* first = accused_.empty() ? nullptr : accused_.front().get();
  const auto whole = std::ranges::find_if(seen, [&](const Observation& one) {
    return first != nullptr && first->is_or_is_in(*one.flight->task);
  });
  if (whole != seen.end()) first = whole->flight->task.get();
  add_history(recorder().tracker.known_tasks(), first, seen);
  Evidence evidence{.incident = keep()};
  recorder().show_progress();

  if (cause != Cause::host_signal) {
    std::vector<store::DefinitionRef> located;
    if (address) locate(evidence, located);
    // Kept before the capture too, which is slow and can be cut short.
    if (!located.empty()) recorder().log.keep(evidence, located);
    if (blamed_ && blamed_->is_launch())
      capture(blamed_, recorder().tracker.snapshot_of(*blamed_).get(), reason, false, evidence);
    evidence.is_final = true;
    recorder().log.keep(evidence, located);
  }
  for (const Observation& one : seen) {
    if (one.flight->accepted) events.may_never_end(one);
  }
  const auto& folder = recorder().log.folder();
  return folder && !evidence.capture.empty() ? folder->captures() / evidence.capture : store::Path();
}

// Places the culprit's memory, and whichever other memory is nearest to the faulting address.
void IncidentDraft::locate(Evidence& evidence, std::vector<store::DefinitionRef>& located) const {
  const auto place = [&](const Ref<Allocation>& allocation, uint64_t start) {
    evidence.placements.push_back({allocation->id, start});
    located.push_back(allocation);
  };
  Ref<Allocation> nearest;
  uint64_t nearest_start = 0;
  uint64_t least = UINT64_MAX;
  for (const auto& memory : memories().all()) {
    recorder().show_progress();
    const auto view = memory->host_view();
    if (!view) continue;
    const Ref<Allocation>& allocation = memory->allocation();
    if (blamed_ && blamed_->needed<Defined<Allocation>>(allocation->id)) {
      place(allocation, view->address);
    } else if (const uint64_t gap = distance_to(address.value_or(0), view->address, allocation->size);
               gap < least) {
      std::tie(least, nearest, nearest_start) = std::tuple(gap, allocation, view->address);
    }
  }
  if (nearest) place(nearest, nearest_start);
  // Shared memory can be freed under a launch, and then only its record knows where it was.
  for (const Ref<Allocation>& root : blamed_ ? roots_of(*blamed_) : std::vector<Ref<Allocation>>()) {
    if (root->address == 0 || std::ranges::count(evidence.placements, root->id, &Placement::allocation) > 0)
      continue;
    place(root, root->address);
    evidence.placements.back().was_freed = true;
  }
}

}  // namespace kautopsy::probe
