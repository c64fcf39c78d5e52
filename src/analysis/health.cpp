#include "analysis/health.h"

#include <algorithm>
#include <ranges>

#include "store/audit_schema.h"
#include "store/journal.h"

namespace kautopsy::analysis {

std::vector<StepHealth> steps_of(Recording& recording) {
  std::vector<StepHealth> steps;
  for (const store::Path& journal : {recording.folder.kept_steps(), recording.folder.recent_steps()}) {
    for (const store::Path& file : std::views::values(store::list_segments(journal))) {
      store::Segment segment(file);
      std::ranges::move(segment.all<StepHealth>(), std::back_inserter(steps));
      // A live journal may have deleted the segment since it was listed.
      std::error_code ignored;
      if (!segment.problem().empty() && std::filesystem::exists(file, ignored))
        recording.damage.insert(segment.problem());
    }
  }
  if (steps.empty() && recording.audit_totals.value_or(AuditTotals{}).steps != 0)
    recording.damage.insert(recording.folder.kept_steps().string() + " is missing");
  std::ranges::stable_sort(steps, {}, &StepHealth::time_ns);
  return steps;
}

bool has_steps(const store::ProcessFolder& folder) {
  return !store::list_segments(folder.kept_steps()).empty();
}

std::string parameter_name(const Recording& recording, uint32_t number) {
  const auto found = recording.parameters.find(number);
  return found != recording.parameters.end() ? found->second.name : "?";
}

}  // namespace kautopsy::analysis
