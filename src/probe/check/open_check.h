// A twin's launch, until its report has been read. Nothing here waits for the device, except briefly at exit.
#pragma once

#include <chrono>
#include <set>

#include "probe/check/shadow_plan.h"
#include "probe/check/twin_report.h"
#include "probe/record/tracker.h"
#include "probe/twins.h"

namespace kautopsy::probe {

// Thread-safe.
class OpenCheck {
 public:
  OpenCheck(const Flight& flight, std::shared_ptr<KnownTwin> known, LaunchBounds bounds,
            std::unique_ptr<Report> report, std::vector<Trail> trails, uint64_t bytes_held);

  // For a launch that has ended. False if the report is still on its way.
  bool conclude(const Flight& flight, Progress progress);
  // Reports what a launch has found so far.
  void peek(const Flight& flight);
  // Does so once it has run for a while. A launch that ends gives whole counts and a better capture.
  void peek_if_slow(const Flight& flight);
  // Watches a running launch for a moment, where the host can see its report.
  std::optional<BadAccess> spinning_loop(const Flight& flight);
  // It will not be concluded in time.
  void give_up(const Flight& flight);

  // Of the reports that have not been read.
  static uint64_t bytes_held();

 private:
  void tell(const Flight& flight, bool has_ended);
  void make_capture(const Flight& flight, bool has_ended, Evidence& evidence) const;
  void close();
  void settle_trails(bool has_footprints);

  std::mutex mutex_;
  std::shared_ptr<KnownTwin> known_;
  LaunchBounds bounds_;
  std::unique_ptr<Report> report_;  // null once it is concluded
  std::vector<uint64_t> writers_;   // of the flight's memories, up to this launch
  std::vector<Trail> trails_;
  uint64_t bytes_held_;
  std::set<std::string> told_;
  std::optional<std::chrono::steady_clock::time_point> first_seen_running_;
  bool is_open_ = true;
};

// For each accepted flight with a check that a poll sees. `peeks` at one that runs for long.
void attend_check(const FlightRef& flight, Progress progress, bool peeks);
void attend_late_reports();
// The program is about to die.
void salvage_check(const FlightRef& flight, Progress progress);
// At exit. Only the last call gives up on those that have not ended.
void finish_checks(bool is_last);

}  // namespace kautopsy::probe
