#include "probe/check/open_check.h"

#include <fmt/core.h>

#include "probe/check/hang_clues.h"
#include "probe/check/report_sanity.h"
#include "probe/memory/captures.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

constexpr std::chrono::seconds patience_before_peeking(2);

struct OpenChecks {
  Mutex mutex;
  std::atomic<uint64_t> bytes = 0;
  std::vector<FlightRef> late;  // they have ended, and their reports are being copied
  std::atomic<uint64_t> late_count = 0;

  void add(int checks, uint64_t size) {
    bytes += checks * size;
    count_open_checks(checks);
  }
};

OpenChecks& open_checks() { return PerProcess<OpenChecks>::get(); }

void add_late(FlightRef flight) {
  OpenChecks& open = open_checks();
  const std::lock_guard lock(open.mutex);
  open.late.push_back(std::move(flight));
}

std::vector<FlightRef> take_late() {
  OpenChecks& open = open_checks();
  const std::lock_guard lock(open.mutex);
  return std::exchange(open.late, {});
}

std::optional<Usage> usage_of(const Flight& flight, bool is_fresh) {
  const LiveTask& launch = *flight.task;
  std::string problem;
  const auto signature = launch.on_stream->runtime->signature_of(
      launch.needed<Defined<Kernel>>(launch.kernel), *launch.on_stream->on_device, problem);
  if (!signature || !launch.indirect_allocations.empty()) return std::nullopt;
  Usage usage{.is_fresh = is_fresh};
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    const auto memory = flight.memory(launch.arguments[index].allocation);
    if (!memory) continue;
    const ParameterUse& use = signature->parameters.at(index);
    if (use.reads) usage.read.insert(memory->root().allocation()->id);
    if (use.writes) usage.written.insert(memory->root().allocation()->id);
  }
  return usage;
}

}  // namespace

void capture_for_offence(const Flight& flight, Evidence& evidence) {
  capture(flight.task, flight.snapshot.get(), CaptureReason::violation, false, evidence,
          usage_of(flight, true).value_or(Usage{}));
}

OpenCheck::OpenCheck(const Flight& flight, std::shared_ptr<KnownTwin> known, LaunchBounds bounds,
                     std::unique_ptr<Report> report, std::vector<Trail> trails, uint64_t bytes_held)
    : known_(std::move(known)),
      bounds_(std::move(bounds)),
      report_(std::move(report)),
      trails_(std::move(trails)),
      bytes_held_(bytes_held) {
  writers_.reserve(flight.memories.size());
  for (const auto& memory : flight.memories) writers_.push_back(memory->root().life.writers);
  open_checks().add(1, bytes_held_);
}

uint64_t OpenCheck::bytes_held() { return open_checks().bytes; }

void OpenCheck::close() {
  if (std::exchange(is_open_, false)) open_checks().add(-1, bytes_held_);
}

void OpenCheck::settle_trails(bool has_footprints) {
  for (const Trail& trail : std::exchange(trails_, {})) {
    std::optional<Footprint> footprint;
    if (has_footprints && trail.size != 0)
      footprint.emplace(report_->bytes().subspan(trail.offset, trail.size), trail.origin, trail.grain);
    settle_visit(trail.visit, std::move(footprint));
  }
}

bool OpenCheck::conclude(const Flight& flight, Progress progress) {
  const std::lock_guard lock(mutex_);
  if (!report_) return true;
  if (Work* copy = report_->copy(); copy != nullptr && progress == Progress::complete) {
    progress = copy->status().progress;
    if (!has_ended(progress)) {
      copy->flush();
      return false;
    }
  }
  close();
  settle_trails(progress == Progress::complete);
  if (progress == Progress::complete) {
    tell(flight, true);
    report_->recycle();
  } else if (!flight.task->was_cancelled()) {
    unchecked(flight.task->op(), "the report of a launch was lost, since the device failed");
  }
  report_.reset();
  return true;
}

void OpenCheck::peek(const Flight& flight) {
  const std::lock_guard lock(mutex_);
  if (report_ && report_->copy() == nullptr) tell(flight, false);
}

void OpenCheck::peek_if_slow(const Flight& flight) {
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (!first_seen_running_) first_seen_running_ = now;
  if (now - *first_seen_running_ < patience_before_peeking) return;
  lock.unlock();
  peek(flight);
}

std::optional<BadAccess> OpenCheck::spinning_loop(const Flight& flight) {
  const std::lock_guard lock(mutex_);
  if (!report_ || report_->copy() != nullptr) return std::nullopt;
  return spinning_loop_in(report_->bytes(), *known_, *flight.task);
}

void OpenCheck::give_up(const Flight& flight) {
  const std::lock_guard lock(mutex_);
  // What still waits for the program never ran.
  if (is_open_ && !flight.task->open_gate() && !flight.task->was_cancelled())
    unchecked(flight.task->op(), "a launch was not fully checked, since the program ended before it did");
  close();
}

void OpenCheck::tell(const Flight& flight, bool has_ended) {
  if (is_clean(report_->bytes())) return;
  if (const auto claim = impossible_claim(report_->bytes(), known_->twin(), *flight.task, bounds_)) {
    // While it runs, a slot may be half written.
    if (has_ended) {
      unchecked(flight.task->op(),
                fmt::format("its checked form reported {}, so the fault is kautopsy's or the driver's; the "
                            "report was dropped, and the launch's results may be wrong",
                            *claim));
    }
    return;
  }
  CaptureMaker capture_it;
  // The capture that was asked for is the better one, and the analysis lends it to these findings.
  if (!flight.capture_requested)
    capture_it = [&](Evidence& evidence) { make_capture(flight, has_ended, evidence); };
  for (const Offence& offence : offences_in(report_->bytes(), *known_, flight.task, bounds_)) {
    if (told_.insert(place_of(offence)).second) report_offence(offence, capture_it);
  }
}

void OpenCheck::make_capture(const Flight& flight, bool has_ended, Evidence& evidence) const {
  std::optional<Usage> usage = usage_of(flight, has_ended);
  const auto later_writes = [&] {
    std::set<Id> written;
    for (size_t index = 0; index < writers_.size(); ++index) {
      const Memory& root = flight.memories[index]->root();
      if (root.traits.changes_unseen || root.life.writers != writers_[index])
        written.insert(root.allocation()->id);
    }
    return written;
  };
  const std::set<Id> written_before = later_writes();
  if (usage) usage->written.insert(written_before.begin(), written_before.end());
  capture(flight.task, flight.snapshot.get(), CaptureReason::violation, false, evidence,
          usage.value_or(Usage{}));
  // Another thread of the program's may have gone on meanwhile.
  if (!flight.snapshot && later_writes() != written_before) evidence.capture_has_original_inputs = false;
  if (!bounds_.of_arguments.empty() && evidence.capture_problem.empty())
    evidence.capture_problem = "it lacks what was freed, mapped or declared as a block";
}

void attend_check(const FlightRef& flight, Progress progress, bool peeks) {
  if (!has_ended(progress)) {
    if (peeks && progress == Progress::running) flight->check->peek_if_slow(*flight);
  } else if (!flight->check->conclude(*flight, progress)) {
    ++open_checks().late_count;
    add_late(flight);
  }
}

void attend_late_reports() {
  OpenChecks* open = PerProcess<OpenChecks>::peek();
  if (open == nullptr || open->late_count == 0) return;
  for (FlightRef& flight : take_late()) {
    if (flight->check->conclude(*flight, Progress::complete)) {
      --open->late_count;
    } else {
      add_late(std::move(flight));
    }
  }
}

void salvage_check(const FlightRef& flight, Progress progress) {
  if (progress == Progress::complete) {
    flight->check->conclude(*flight, progress);
  } else {
    flight->check->peek(*flight);
  }
}

void finish_checks(bool is_last) {
  OpenChecks* open = PerProcess<OpenChecks>::peek();
  if (open == nullptr) return;
  std::vector<Observation> unfinished;
  wait_until(patience_at_exit, [&] {
    unfinished = recorder().tracker.poll(Tracker::Depth::everything);
    bool expects_more = open->late_count != 0;
    for (const auto& [flight, status] : unfinished) {
      if (!flight->accepted || !flight->check || status.code != 0 || flight->may_talk_to_host ||
          flight->task->open_gate() || flight->task->was_cancelled())
        continue;
      flight->work->flush();
      expects_more = true;
    }
    return !expects_more;
  });
  for (const auto& [flight, status] : unfinished) {
    if (!flight->accepted || !flight->check) continue;
    flight->check->peek(*flight);
    if (is_last) flight->check->give_up(*flight);
  }
}

}  // namespace kautopsy::probe
