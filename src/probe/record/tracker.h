// Which tasks are in flight. It asks the driver for their status, after the program's waits and from the
// monitor thread. Callbacks would cost a wake-up for each launch, and arrive too late to prove anything.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "probe/incidents.h"
#include "probe/record/log.h"
#include "probe/task.h"
#include "probe/threads.h"

namespace kautopsy::probe {

// For --verbose.
void say_recorded(const Task& task, std::string_view op, const LiveStream* stream);

class Tracker {
 public:
  enum class Depth : uint8_t {
    heads,     // of every stream, up to a few unfinished tasks
    runnable,  // as `heads`, but all of a stream that has no order
    everything,
  };

  explicit Tracker(Log& log) : log_(log) {}

  void add(const FlightRef& flight);
  // Numbers a launch and writes the task to the journal, once.
  void record(const TaskRef& task);
  void remove(const FlightRef& flight);
  void close(const LiveStream& stream);
  uint64_t next_launch(const Runtime& runtime);
  // For a launch that is not tracked here.
  uint64_t number_launch(const Runtime& runtime);

  // Fresh statuses, oldest first within a stream. It lets go of nothing.
  std::vector<Observation> observe(Depth depth);
  // Observes, has failures judged, and retires what has ended. Returns what has not.
  std::vector<Observation> poll(Depth depth);
  // Rises whenever a task ends.
  uint64_t ended_count() const { return ended_count_; }

  // Returns whether that shows the device to be healthy: no task of the stream has failed since the last
  // wait.
  bool confirm(const LiveStream& stream, Id before);
  // The launches on a device that no wait has vouched for: the newest, and how many there are in all.
  std::pair<std::vector<TaskRef>, uint64_t> unconfirmed(const Device& device);
  // Those in flight, and the last launches that have ended. Some may be listed twice.
  std::vector<TaskRef> known_tasks();
  // Whether it was already in the stream when another task of that was seen to have failed.
  bool follows_failure(const LiveTask& task);
  // Whether a task of the stream has failed since the last wait, which explains why this one fails.
  bool take_unreported_failure(const LiveStream& stream);
  bool is_idle(const LiveStream& stream);

  std::shared_ptr<Snapshot> snapshot_of(const LiveTask& task);

 private:
  struct StreamState {
    StreamRef stream;
    std::deque<FlightRef> in_flight;
    std::deque<TaskRef> recent;  // launches that have ended
    uint64_t older_unconfirmed = 0;
    Id confirmed_before = 0;
    std::vector<TaskRef> barriers;  // gates that every later task waits for
    std::vector<TaskRef> gates;     // gates that any task waits for
    Id failure_seen_at = 0;
    Id failure_reported_at = 0;  // to the program, by a wait
    bool closed = false;

    void pass_gates_on(const Flight& flight);
    void add_recent(const TaskRef& launch);
    bool has_unreported_failure() const { return failure_seen_at != failure_reported_at; }

    bool is_unconfirmed(const LiveTask& task) const {
      return task.is_launch() && !task.confirmed && task.id >= confirmed_before &&
             task.progress != Progress::failed;
    }
  };

  void observe_stream(Id stream, Depth depth, std::vector<Observation>& seen);
  void retire(std::span<const Observation> seen);
  void forget_if_done(StreamState& state);
  void remember(StreamState& state, const TaskRef& launch);

  Log& log_;
  std::mutex poll_mutex_;
  Mutex mutex_;
  std::map<Id, StreamState> streams_;
  std::map<Id, StreamState> orphans_;  // what is left of closed streams, by device
  std::deque<TaskRef> recent_;
  std::map<const Runtime*, uint64_t> launch_counts_;
  uint64_t launch_total_ = 0;
  std::atomic<uint64_t> ended_count_ = 0;
};

}  // namespace kautopsy::probe
