// One stream of a device that runs behind the host: which operators it may not have finished, and its scans.
#pragma once

#include <deque>
#include <mutex>

#include "probe/task.h"
#include "probe/threads.h"
#include "torch/device/driver.h"

namespace kautopsy::pytorch {

// Shared by a device's streams, since one fault ends them all.
class DeviceHealth {
 public:
  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }
  void note(std::optional<Failure> failure);
  // Gives the first failure, once.
  std::optional<Failure> take_failure();

 private:
  std::mutex mutex_;
  std::optional<Failure> untaken_;
  std::atomic<bool> has_failed_ = false;
};

struct QueuedLaunch {
  probe::TaskRef launch;
  bool is_fenced = false;  // marks lie right before and after it, so no other kernel shares its stretch
  uint64_t position = 0;
};

// The stretch between the last mark that has arrived and the next, which is where the stream is or has died.
struct Stretch {
  std::vector<QueuedLaunch> launches;
  uint64_t forgotten = 0;  // at most this many more
  std::vector<probe::TaskRef> before;
  bool is_closed = false;  // by a mark. Else it takes in the operators that are still in their calls
};

// Positions count the launches, scans and marks in the order in which they were queued.
class DeviceStream {
 public:
  DeviceStream(abi::Stream stream, std::unique_ptr<Driver> driver, DeviceHealth& health)
      : stream_(stream), driver_(std::move(driver)), health_(health) {}

  const abi::Stream& stream() const { return stream_; }
  DeviceHealth& health() const { return health_; }
  bool is_capturing() const { return driver_->is_capturing(); }
  bool can_poll() const { return driver_->can_poll(); }
  // Unlike the others, it cannot be destroyed, so it can be marked when it is not current.
  bool is_default() const { return stream_.id == 0; }

  // An operator's call lies between these two. open() returns whether it has put a fence.
  bool open(bool wants_fence);
  void close(bool wants_mark);
  bool has_open_call() const { return open_calls_ > 0; }
  // The open call has given the device work.
  void add(probe::TaskRef launch, bool is_fenced);
  void mark_what_is_queued();

  // Gives each readout a ticket, or else its contents.
  void scan(std::span<const Scan> scans, probe::Depth depth, bool is_in_graph);

  uint64_t position() const { return position_; }
  // How far the device is known to have come.
  uint64_t reached();
  bool has_reached(uint64_t position) { return reached_ >= position || reached() >= position; }
  // A wait of the program's has ended well.
  void confirm(uint64_t position);
  // Whether anyone expects the device to move on.
  bool is_awaited();
  Stretch stretch(bool is_hang);

  // These four tell health() of a fault. The first is only for the current stream.
  void synchronize();
  // Where the device can be polled, this gives up once it has stood still for --wait-limit.
  void catch_up();
  void poll();
  // After an operator has thrown.
  void check();

 private:
  struct Mark {
    uint32_t value = 0;
    uint64_t position = 0;
    bool is_sharp = false;  // no other thread was in a call, whose kernels might be on either side of it
  };

  // These two need `order_`.
  bool leave_mark();
  bool can_take_mark();
  uint32_t next_mark() const { return (last_mark_ + 1) % mark_period; }
  bool note_mark();
  // These two need `state_`.
  void advance(uint64_t position);
  void add_unproven(Stretch& stretch) const;

  abi::Stream stream_;
  std::unique_ptr<Driver> driver_;
  DeviceHealth& health_;
  std::atomic<uint32_t> open_calls_ = 0;
  std::atomic<uint32_t> waiters_ = 0;
  std::atomic<uint64_t> position_ = 0;
  std::atomic<uint64_t> reached_ = 0;

  probe::Mutex order_;  // held while the driver queues, which can block. The monitor never takes it
  uint32_t last_mark_ = 0;
  uint64_t marked_position_ = 0;
  uint32_t unmarked_launches_ = 0;

  probe::Mutex state_;
  uint32_t arrived_mark_ = 0;
  bool has_seen_mark_ = false;
  std::deque<Mark> marks_;
  std::deque<QueuedLaunch> launches_;
  uint64_t forgotten_ = 0;
  uint64_t first_forgotten_ = 0;
  uint64_t last_forgotten_ = 0;
  std::deque<probe::TaskRef> finished_;
  // On an unknown device, those that marks have passed and no wait has vouched for.
  std::deque<QueuedLaunch> unproven_;
  uint64_t forgotten_unproven_ = 0;
};

}  // namespace kautopsy::pytorch
