#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "probe/runtime.h"
#include "probe/switches.h"
#include "probe/threads.h"

namespace kautopsy::probe {

class LaunchInspection;
class OpenCheck;
class Snapshot;
struct Past;

struct LiveStream : Defined<Stream> {
  const Runtime* runtime = nullptr;
  Ref<Device> on_device;
};
using StreamRef = std::shared_ptr<const LiveStream>;

// Of a launch's inspection.
enum class Stage : uint8_t { uninspected, awaits_first_readout, may_run, concluded };

// What a transfer does.
enum class Effect : uint8_t { move, fill, map, unmap };

struct LiveTask;
using TaskRef = std::shared_ptr<LiveTask>;

// A task's record and what is known of it. It holds nothing of the driver's, so it may linger.
struct LiveTask : Defined<Task> {
  StreamRef on_stream;  // null for a gate
  std::atomic<Progress> progress = Progress::unknown;
  std::atomic<bool> recorded = false;   // numbered, and in the journal
  std::atomic<bool> confirmed = false;  // the host has waited for it without an error
  std::atomic<bool> captured = false;
  std::atomic<bool> issued = false;      // the driver has it, and our commands around it
  std::atomic<bool> is_suspect = false;  // of a value that is not finite
  std::atomic<Stage> stage = Stage::uninspected;
  std::shared_ptr<const Past> past;    // see record/order.h
  std::vector<TaskRef> gates;          // that it waits for, directly or not; fixed once it is tracked
  std::shared_ptr<Snapshot> snapshot;  // guarded by the tracker

  // A node has the number of its graph's launch.
  bool is_or_is_in(const LiveTask& whole) const {
    return id == whole.id || (graph && stream == whole.stream && launch == whole.launch);
  }
  bool is_launch() const { return kind == TaskKind::launch; }
  const std::string& op() const { return kernel != 0 ? needed<Defined<Kernel>>(kernel)->name : name; }
  // Some drivers call such a task complete, and still fail the waits for it.
  bool was_cancelled() const {
    return std::ranges::any_of(gates, [](const TaskRef& gate) { return gate->progress == Progress::failed; });
  }
  // The first gate that it still waits for, or null.
  TaskRef open_gate() const {
    for (const TaskRef& gate : gates) {
      if (!has_ended(gate->progress)) return gate;
    }
    return nullptr;
  }
};

inline TaskRef new_task() {
  return Pool<LiveTask, &Task::arguments, &Task::global_size, &Task::local_size, &Task::global_offset,
              &Task::pointers, &store::Definition::needs>::make();
}

// A task until it ends, with everything of the driver's that it keeps alive.
struct Flight {
  struct Copy {
    std::shared_ptr<Memory> memory;
    char* destination;
    std::shared_ptr<Work>* work;  // to be set once the copy is under way
  };

  TaskRef task;
  Work* work = nullptr;  // part of the adapter's subclass
  std::vector<std::shared_ptr<Memory>> memories;
  std::vector<TaskRef> after;
  // Order in a stream that has none of its own.
  bool follows_all = false;
  bool precedes_all = false;
  bool follows_unknown = false;  // it waits for something that was made out of sight
  // It may wait for the host while it runs, so the probe must never wait for it.
  bool may_talk_to_host = false;
  // Nothing tells what its pointers point to, so it is not inspected or checked, and only its runtime
  // captures it.
  bool is_opaque = false;
  Effect effect = Effect::move;
  std::array<uint64_t, 2> pitches{};  // of the rows and slices of a destination that is a rectangle

  // The rest is the probe's.
  Wants wants;
  uint64_t period = 0;       // see watch_period()
  std::vector<Copy> copies;  // these two only during its Submission
  std::shared_ptr<LaunchInspection> inspection;
  std::shared_ptr<Snapshot> snapshot;
  std::shared_ptr<OpenCheck> check;  // if a twin runs in its place; set by the time it is accepted
  std::atomic<bool> accepted = false;
  std::atomic<bool> refused = false;
  std::atomic<bool> capture_requested = false;
  std::atomic<bool> is_awaited = false;
  std::atomic<bool> judged = false;
  std::chrono::nanoseconds running_for{0};  // these two are the monitor thread's
  std::chrono::nanoseconds gated_for{0};

  std::shared_ptr<Memory> memory(Id allocation) const {
    const auto found =
        std::ranges::find(memories, allocation, [](const auto& one) { return one->allocation()->id; });
    return found != memories.end() ? *found : nullptr;
  }

  void wait_for(TaskRef other) {
    task->waits_for.push_back(other->id);
    after.push_back(std::move(other));
  }
};
using FlightRef = std::shared_ptr<Flight>;

}  // namespace kautopsy::probe
