// The boundary between an adapter and the probe. All of it runs inside the user's process, under rules:
//  - Results stay as they are, and nothing waits for the device unless the user asked for that.
//  - No lock that a hook can take is held during a call into a driver, since drivers call back.
//  - These functions may throw. An adapter catches everything and passes it to lose().
//  - Nothing is ever destroyed: the program's destructors still call us after exit().
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/tools.h"
#include "probe/record/program_sources.h"
#include "probe/runtime.h"
#include "probe/task.h"

namespace kautopsy::probe {

// False if no recording was asked for; then nothing else here may be called.
bool attach(const Runtime& runtime) noexcept;

// Counts a fact that could not be recorded, and says so the first time.
void lose(const std::exception& error) noexcept;

Ref<Device> define(Device device);
Ref<Program> define(const ProgramSources& sources);
Ref<Kernel> define(Kernel kernel, Ref<Program> program);
// Fills in the number and the calling stack.
Ref<Allocation> define(Allocation allocation, Ref<Allocation> parent);
// Lets faults be located against this memory, and captures read it.
void watch(const std::shared_ptr<Memory>& memory);

// Call when the program begins to use a device. One that merely lists them gets no thread of ours.
void watch_for_crashes();

StreamRef open_stream(const Runtime& runtime, Ref<Device> device, bool in_order);
void close_stream(const LiveStream& stream);

TaskRef open_gate(std::string name);
void close_gate(LiveTask& gate, bool failed);

class LaunchInspection;

// Surrounds the call that hands a task to the driver.
class Submission {
 public:
  // A launch gets its number once it is accepted. Other tasks may block, so they are recorded at once.
  explicit Submission(FlightRef flight);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  struct Copy {
    std::shared_ptr<Memory> memory;
    char* destination;
    std::shared_ptr<Work>* work;  // to be set once the copy is under way
  };
  // The copies that the adapter must order before the launch, for a snapshot.
  const std::vector<Copy>& copies() const { return copies_; }

  // The readouts that the adapter must order around the launch, or null.
  LaunchInspection* inspection() const { return inspection_.get(); }
  // The tools that the adapter must check the launch with, through a LaunchCheck.
  ToolSet tools() const { return tools_; }
  // Without this, the task counts as refused by the driver.
  void accept();

 private:
  void take_turn_if_needed(bool is_watched);
  void track(bool is_watched);
  void wait_as_asked();

  FlightRef flight_;
  std::vector<Copy> copies_;
  std::shared_ptr<LaunchInspection> inspection_;
  ToolSet tools_ = 0;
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
};
void note(const Runtime& runtime, const FailedCall& failure);

void unchecked(std::string op, std::string reason);

// Marks the time that a thread spends in the runtime on the program's behalf.
class InRuntime {
 public:
  InRuntime() noexcept;
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime();
};

// Marks the time that the runtime spends in a function of the program's.
class InCallback {
 public:
  InCallback() noexcept;
  InCallback(const InCallback&) = delete;
  InCallback& operator=(const InCallback&) = delete;
  ~InCallback();
};

// Gives the calling thread a signal stack, so that a kernel which overflows its stack can still be named.
void prepare_thread_for_kernels() noexcept;

}  // namespace kautopsy::probe
