#include "torch/device/device_stream.h"

#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::pytorch {
namespace {

constexpr uint32_t launches_between_marks = 8;
constexpr size_t max_queued_launches = 4096;
constexpr size_t max_unproven = 32;
// A mark that seems further ahead is an old one.
constexpr uint32_t max_marks_under_way = mark_period / 2;

thread_local const DeviceStream* stream_of_open_call;

uint32_t marks_between(uint32_t earlier, uint32_t later) { return (later - earlier) % mark_period; }

void scan_on_host(const Scan& scan, probe::Depth depth) {
  static std::atomic<bool> was_said;
  if (!was_said.exchange(true))
    probe::say("the device cannot reduce some tensors, so they are copied to the host, which is slow");
  read_now(*scan.tensor, depth, *scan.readout);
}

}  // namespace

void DeviceHealth::note(std::optional<Failure> failure) {
  if (!failure || !failure->is_fault) return;
  const std::lock_guard lock(mutex_);
  if (!has_failed_) untaken_ = std::move(failure);
  has_failed_ = true;
}

std::optional<Failure> DeviceHealth::take_failure() {
  if (!has_failed()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  return std::exchange(untaken_, std::nullopt);
}

bool DeviceStream::open(bool wants_fence) {
  ++open_calls_;
  stream_of_open_call = this;
  if (!wants_fence) return false;
  const std::lock_guard lock(order_);
  return leave_mark() && open_calls_ == 1;
}

void DeviceStream::add(probe::TaskRef launch, bool is_fenced) {
  const std::lock_guard order(order_);
  const std::lock_guard state(state_);
  ++unmarked_launches_;
  ++position_;
  // The oldest are the ones that a device can be stuck in.
  if (launches_.size() < max_queued_launches) {
    launches_.push_back({std::move(launch), is_fenced, position_});
    return;
  }
  if (forgotten_ == 0) first_forgotten_ = position_;
  last_forgotten_ = position_;
  ++forgotten_;
}

void DeviceStream::close(bool wants_mark) {
  const std::lock_guard order(order_);
  // Nobody could mark another stream's last launches later.
  const uint32_t period = wants_mark || !is_default() ? 1 : launches_between_marks;
  if (unmarked_launches_ >= period && !leave_mark() && !health_.has_failed()) {
    const std::lock_guard state(state_);
    if (!launches_.empty()) launches_.back().is_fenced = false;
  }
  if (unmarked_launches_ == 0) reached();
  stream_of_open_call = nullptr;
  --open_calls_;
}

void DeviceStream::mark_what_is_queued() {
  const std::lock_guard lock(order_);
  if (marked_position_ < position_ && reached_ < position_ && is_default()) leave_mark();
}

bool DeviceStream::can_take_mark() {
  const std::lock_guard lock(state_);
  return marks_between(arrived_mark_, last_mark_) < max_marks_under_way;
}

bool DeviceStream::leave_mark() {
  if (health_.has_failed() || !can_take_mark() || driver_->is_capturing()) return false;
  if (driver_->leave_mark(next_mark())) return note_mark();
  // Marks that have worked so far stop only over a fault.
  if (marked_position_ != 0) check();
  return false;
}

bool DeviceStream::note_mark() {
  const std::lock_guard lock(state_);
  last_mark_ = next_mark();
  marked_position_ = ++position_;
  unmarked_launches_ = 0;
  marks_.push_back({last_mark_, marked_position_, open_calls_ == (stream_of_open_call == this ? 1 : 0)});
  return true;
}

void DeviceStream::scan(std::span<const Scan> scans, probe::Depth depth, bool is_in_graph) {
  if (!is_in_graph && !health_.has_failed()) {
    const std::lock_guard lock(order_);
    // A device that is too far behind for a new mark repeats the last.
    const bool has_new_mark = can_take_mark();
    if (driver_->scan(scans, depth, has_new_mark ? next_mark() : last_mark_) && has_new_mark) {
      note_mark();
    } else {
      ++position_;
    }
    for (const Scan& scan : scans) {
      if (auto& ticket = scan.readout->ticket)
        std::tie(ticket->stream, ticket->position) = std::tuple(this, position());
    }
  }
  for (const Scan& scan : scans) {
    if (scan.readout->ticket) continue;
    if (!is_in_graph) check();
    if (is_in_graph || health_.has_failed()) {
      scan.readout->contents =
          Contents{.problem = is_in_graph ? "it is a part of a graph" : "its device had failed"};
    } else {
      scan_on_host(scan, depth);
    }
  }
}

uint64_t DeviceStream::reached() {
  const std::lock_guard lock(state_);
  const uint32_t arrived = driver_->last_mark();
  // The results that the device wrote before the mark are read after it.
  std::atomic_thread_fence(std::memory_order_acquire);
  const size_t ahead = marks_between(arrived_mark_, arrived);
  // A mark can arrive before it is noted.
  if (ahead > 0 && ahead <= max_marks_under_way && !marks_.empty()) {
    has_seen_mark_ = true;
    advance(marks_[std::min(ahead, marks_.size()) - 1].position);
  }
  return reached_;
}

void DeviceStream::confirm(uint64_t position) {
  const std::lock_guard lock(state_);
  advance(position);
  std::erase_if(unproven_, [&](const QueuedLaunch& launch) { return launch.position <= position; });
  if (unproven_.size() < max_unproven) forgotten_unproven_ = 0;
}

void DeviceStream::advance(uint64_t position) {
  if (position <= reached_) return;
  reached_ = position;
  if (position >= last_forgotten_) forgotten_ = 0;
  for (; !marks_.empty() && marks_.front().position <= position; marks_.pop_front())
    arrived_mark_ = marks_.front().value;
  for (; !launches_.empty() && launches_.front().position <= position; launches_.pop_front()) {
    if (!driver_->can_poll()) unproven_.push_back(launches_.front());
    if (unproven_.size() > max_unproven) {
      unproven_.pop_front();
      ++forgotten_unproven_;
    }
    finished_.push_back(std::move(launches_.front().launch));
    if (finished_.size() > probe::launches_shown_before) finished_.pop_front();
  }
}

bool DeviceStream::is_awaited() {
  const std::lock_guard lock(state_);
  return !health_.has_failed() && (!marks_.empty() || waiters_ > 0);
}

void DeviceStream::add_unproven(Stretch& stretch) const {
  std::vector<QueuedLaunch>& launches = stretch.launches;
  launches.insert(launches.begin(), unproven_.begin(), unproven_.end());
  stretch.before.resize(stretch.before.size() - std::min(stretch.before.size(), unproven_.size()));
  const size_t excess = launches.size() - std::min(launches.size(), max_unproven);
  launches.erase(launches.begin(), launches.begin() + static_cast<ptrdiff_t>(excess));
  stretch.forgotten += forgotten_unproven_ + excess;
  // Only waits are fences then.
  for (QueuedLaunch& launch : launches) launch.is_fenced = launch.is_fenced && probe::process_config().sync;
}

Stretch DeviceStream::stretch(bool is_hang) {
  reached();
  const std::lock_guard lock(state_);
  // An unknown device may hold its copies back until the next wait, and then a missing mark proves nothing.
  const bool trusts_marks = has_seen_mark_ || driver_->can_poll();
  const auto end = trusts_marks ? std::ranges::find(marks_, true, &Mark::is_sharp) : marks_.end();
  Stretch stretch{{}, 0, {finished_.begin(), finished_.end()}, end != marks_.end()};
  for (const QueuedLaunch& launch : launches_) {
    if (!stretch.is_closed || launch.position < end->position) stretch.launches.push_back(launch);
  }
  if (!stretch.is_closed || first_forgotten_ < end->position) stretch.forgotten = forgotten_;
  // Unless a mark is missing, an unknown device may have run on after its fault.
  if (!is_hang && !stretch.is_closed && !driver_->can_poll()) add_unproven(stretch);
  return stretch;
}

void DeviceStream::synchronize() {
  if (health_.has_failed() || driver_->is_capturing()) return;
  const uint64_t awaited = position_;
  ++waiters_;
  std::optional<Failure> failure = driver_->synchronize();
  --waiters_;
  failure ? health_.note(std::move(failure)) : confirm(awaited);
}

void DeviceStream::catch_up() {
  if (!driver_->can_poll()) {
    synchronize();
    return;
  }
  mark_what_is_queued();
  const uint64_t awaited = position_;
  for (bool has_moved = true; has_moved && reached() < awaited && is_awaited();) {
    const uint64_t before = reached_;
    has_moved = probe::wait_until(probe::process_config().wait_limit, [&] {
      poll();
      return reached() != before || !is_awaited();
    });
  }
  poll();
}

void DeviceStream::poll() {
  if (!health_.has_failed()) health_.note(driver_->poll());
}

void DeviceStream::check() { driver_->can_poll() ? poll() : synchronize(); }

}  // namespace kautopsy::pytorch
