// Tells the probe what the simulated device is given, and what its checks find. Without a recording, all of
// this does nothing.
#pragma once

#include <optional>

#include "cudart/commands.h"
#include "probe/probe.h"

namespace kautopsy::cudart {

bool is_recording();

probe::StreamRef open_recorded_stream();
void close_recorded_stream(const probe::StreamRef& stream);
probe::Ref<Stack> recorded_stack();
// Null without a recording.
std::shared_ptr<probe::Memory> record_memory(const threads::Region& region);

void note_failed_call(const char* name, const Error& error) noexcept;
void note_unchecked(const std::string& reason);
void poll_recorded_commands();

// Of a command in a graph that is being launched.
struct NodePlace {
  GraphPlace place;
  probe::Ref<Stack> stack;
};

// A command, until it has run.
class Record : public probe::Work {
 public:
  // Of memory as it is before a launch.
  struct Copy {
    std::shared_ptr<probe::Memory> memory;
    char* destination;
    std::shared_ptr<Record> work;
  };

  void begin();
  void end(cudaError_t error, bool is_dropped);

  probe::Status status() override;
  void flush() override {}
  probe::Status wait(bool /*whole_stream*/) override { return status(); }

  ToolSet tools = 0;
  probe::TaskRef task;  // null for a command that the program did not give
  std::weak_ptr<probe::Flight> flight;
  std::vector<Copy> copies;
  std::shared_ptr<probe::LaunchInspection> inspection;

 private:
  std::atomic<Progress> progress_ = Progress::queued;
  std::atomic<cudaError_t> error_ = cudaSuccess;
};
using RecordRef = std::shared_ptr<Record>;

// Surrounds the queueing of a command.
class Recording {
 public:
  Recording(const Command& command, const probe::StreamRef& stream, const NodePlace* node) noexcept;
  void accept() noexcept;

  const RecordRef& record() const { return record_; }
  probe::TaskRef task() const { return record_ ? record_->task : nullptr; }

 private:
  RecordRef record_;
  std::optional<probe::Submission> submission_;
};

// Surrounds a launch on the device's thread.
class RunningLaunch {
 public:
  RunningLaunch(RecordRef record, threads::Launch& launch);
  RunningLaunch(const RunningLaunch&) = delete;
  RunningLaunch& operator=(const RunningLaunch&) = delete;
  ~RunningLaunch();

 private:
  RecordRef record_;
  threads::Launch* launch_;
};

class RecordedWait {
 public:
  RecordedWait() {
    if (is_recording()) wait_.emplace();
  }

 private:
  std::optional<probe::Wait> wait_;
};

void report(threads::Findings& findings, const Record* record) noexcept;
// These two are for a call that the program is making.
void report_overrun(const threads::Region& region, uint64_t address, uint64_t size, bool writes) noexcept;
void report_misuse(Cause cause, const char* call, const threads::Region* region, uint64_t address) noexcept;

}  // namespace kautopsy::cudart
