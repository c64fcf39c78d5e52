#pragma once

#include <optional>

#include "cuda/captures.h"
#include "cuda/graph_nodes.h"
#include "cuda/hooks.h"
#include "cuda/streams.h"

namespace kautopsy::cuda {

// A task in flight. Its status comes from its stream's mark, and takes no call into the driver.
class Command : public probe::Flight, public probe::Work {
 public:
  static std::shared_ptr<Command> on(MarkedStreamRef stream);

  void begin(CUstream handle) { start_ = stream_->begin_task(handle); }
  void end(CUstream handle);

  // Each waits within --wait-limit, and says whether that was enough.
  bool wait_until_due() const;
  bool wait_until_complete() const;

  probe::Status status() override;
  void flush() override {}
  probe::Status wait(bool /*whole_stream*/) override { return {}; }
  std::vector<probe::TaskRef> running_parts(const probe::LiveTask& whole) override;

  // These two are of a graph.
  std::shared_ptr<const NodeList> nodes;
  bool may_have_stale_pointers = false;

 private:
  Progress progress() const;

  MarkedStreamRef stream_;
  uint32_t start_ = 0;
  uint32_t end_ = 0;
  std::atomic<bool> has_end_ = false;
};

// Surrounds a call that gives a stream a task.
class Enqueue {
 public:
  Enqueue(const Entry& entry, CUstream stream, LaunchSetup setup = {}) noexcept
      : call_(entry.name), handle_(entry.stream(stream)), setup_(setup) {}

  // `describe` fills in the command, unless there is nothing to record.
  template <class Describe>
  void begin(const Describe& describe) noexcept {
    guarded([&] {
      if (!open()) return;
      describe(*command_);
      submit();
    });
  }

  // Returns the result that it is given.
  CUresult end(CUresult result) noexcept;

 private:
  bool open();
  void submit();
  void accept(probe::Submission& submission);
  void refuse(CUresult result);
  void note_unrecorded() const;

  const char* call_;
  CUstream handle_;
  LaunchSetup setup_;
  bool has_read_inputs_ = false;
  Destination destination_;
  std::shared_ptr<Command> command_;
  std::optional<probe::Submission> submission_;
};

}  // namespace kautopsy::cuda
