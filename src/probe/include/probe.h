// The boundary between an adapter and the probe. All of it runs inside the user's process, under rules:
//  - Results stay as they are, and nothing waits for the device unless the user asked for that.
//  - No lock that a hook can take is held during a call into a driver, since drivers call back.
//  - These functions may throw. An adapter calls them inside guarded(), or passes what it catches to lose().
//  - Nothing is ever destroyed: the program's destructors still call us after exit().
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/operator.h"
#include "probe/memory.h"
#include "probe/process.h"
#include "probe/runtime.h"
#include "probe/task.h"
#include "probe/threads.h"
#include "store/run_directory.h"

namespace kautopsy::probe {

// False if no recording was asked for; then nothing else here may be called.
bool attach(const Runtime& runtime) noexcept;

// Counts a fact that could not be recorded, and says so the first time.
void lose(const std::exception& error) noexcept;

// Recording must never break the program's call. An action that throws gives its result's empty value.
// It is not noexcept, since a cancelled thread must unwind through it.
template <class Action>
auto guarded(const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    lose(error);
    return decltype(action())();
  }
}

Ref<Device> define(Device device);
Ref<Kernel> define(Kernel kernel, Ref<Program> program);
// Fills in the number and the calling stack.
Ref<Allocation> define(Allocation allocation, Ref<Allocation> parent);

// Call when the program begins to use a device. One that merely lists them gets no thread of ours.
void watch_for_crashes();

Ref<Stack> current_stack();

StreamRef open_stream(const Runtime& runtime, Ref<Device> device, bool in_order);
void close_stream(const LiveStream& stream);

TaskRef open_gate(std::string name);
void close_gate(LiveTask& gate, bool failed);

// Surrounds the call that hands a task to the driver.
class Submission {
 public:
  // A launch gets its number once it is accepted. Other tasks may block, so they are recorded at once.
  explicit Submission(FlightRef flight);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  // The copies that the adapter must order before the launch, for a snapshot.
  const std::vector<Flight::Copy>& copies() const { return flight_->copies; }

  // The readouts that the adapter must order around the launch, or null.
  LaunchInspection* inspection() const { return flight_->inspection.get(); }
  // The tools that the adapter must check the launch with, through a LaunchCheck.
  ToolSet tools() const { return flight_->wants.tools; }
  // Without this, the task counts as refused by the driver.
  void accept();

 private:
  void take_turn_if_needed(bool is_watched);
  void track(bool is_watched);
  void wait_as_asked();

  FlightRef flight_;
  bool has_turn_ = false;
};

// Surrounds a call in which the host waits for the device.
class Wait {
 public:
  Wait();
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait();

  // All that the stream had when the wait began has ended well.
  void finished(const LiveStream& stream) const;
  static void finished(std::span<const TaskRef> tasks);
  // The wait failed as it does after a device fault.
  static void faulted(const LiveStream& stream, std::string_view call, int32_t code,
                      std::span<const TaskRef> awaited = {});

 private:
  Id began_;
};

// From now on, memory can change through calls that the adapter does not follow.
void lose_sight_of_writes();

// Takes note of the tasks that have ended, and lets go of what they held.
void poll();

struct FailedCall {
  std::string_view call;
  int32_t code = 0;
  std::string op;
  std::optional<std::string> build_log;
  Ref<Program> program;
  std::string parameter;  // of `op`, if the call was about one
};
void note(const Runtime& runtime, const FailedCall& failure);

void unchecked(std::string op, std::string reason);

// A number in the run that counts a finding's repeats without a record. Nothing once they are used up.
std::optional<uint32_t> new_repeat_counter();
// Returns its new value.
uint64_t count_repeat(uint32_t counter);

// Whether racecheck has been on. Only then do the next two matter.
bool follows_order();
// The program has learnt that these have ended, so all that it does from now on comes after them.
void host_knows(const LiveTask& task);
void host_knows_everything();

// The rest is for a runtime whose launches need no Submission: they run inside their call, or the runtime
// itself says when they end. It keeps them in flight, and answers for them through its Runtime.

using Needs = std::span<const store::DefinitionRef>;

// Gives a task its thread, time, step and range.
void stamp(Task& task, bool runs_on_host);
uint64_t next_launch(const Runtime& runtime);
// Numbers the launch and writes it, once. A Submission does that when it is accepted, unless it is done
// before.
void record_launch(const TaskRef& launch);
// The same in two steps, for a launch that is written only when it has ended, or has run for a while.
void number_launch(const Runtime& runtime, Task& launch);
void record_launch(const Task& launch, Needs needs, Progress progress);
void record_progress(Id launch, Progress progress);
// For an allocation that has no Memory.
void record_release(Id allocation);
void record_inspection(const Inspection& inspection, Needs needs);
void count_open_inspections(int change);
// These stay for good.
void record_evidence(const Evidence& evidence);
void record_fault(const ReportedFault& fault);
void record_whereabouts(const Whereabouts& whereabouts, Needs needs);
// For a process whose launcher gave it none.
void record_rank(uint32_t rank);
// Nothing if it could not be made.
const std::optional<store::ProcessFolder>& process_folder();

}  // namespace kautopsy::probe
