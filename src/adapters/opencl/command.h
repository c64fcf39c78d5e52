// The steps that every clEnqueue... hook shares.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "opencl/event_work.h"
#include "opencl/handle_table.h"
#include "probe/readouts.h"

namespace kautopsy::opencl {

using Events = HandleTable<cl_event, probe::LiveTask>;

// The program has learnt that the event is complete, or is going to.
void note_known_event(cl_event event);
// Call it last in a wait that ends with this status.
void judge_uploads_after_wait(cl_int status);

// The last three arguments of a clEnqueue... call.
struct Ordering {
  cl_uint count;
  const cl_event* waits;
  cl_event* event;
};

class Command {
 public:
  Command(std::string_view call, cl_command_queue queue, Ordering ordering, bool blocks = false)
      : call_(call), queue_(queue), given_(ordering), blocks_(blocks) {}
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  // `describe` fills in a Flight and says whether it could; `issue` makes the call with an Ordering.
  // If recording fails, the call is made exactly as the program made it.
  template <class Describe, class Issue>
  cl_int enqueue(const Describe& describe, const Issue& issue) {
    guarded([&] { is_recorded_ = create_flight() && describe(*flight_) && submit(); });
    const cl_int status = issue(ordering());
    if (is_recorded_) conclude(status);
    return status;
  }

  // Null unless the command is recorded.
  probe::Flight* flight() const { return is_recorded_ ? flight_.get() : nullptr; }
  // That must check the launch.
  ToolSet tools() const { return is_recorded_ && submission_ ? submission_->tools() : 0; }

  cl_command_queue queue() const { return queue_; }
  std::span<const cl_event> given_waits() const { return {given_.waits, given_.count}; }
  // Takes over the event of a command of ours. It changes the ordering.
  void come_after(cl_event own);
  Ordering ordering();

 private:
  bool create_flight();
  bool submit();
  void prepare_launch(const probe::Submission& submission, std::span<const cl_event> waits);
  cl_event read_out(probe::LaunchInspection::Moment moment, std::span<const cl_event> waits);
  void conclude(cl_int status);
  void judge_error(cl_int status);

  std::string_view call_;
  cl_command_queue queue_;
  Ordering given_;
  bool blocks_;
  bool is_recorded_ = false;

  probe::FlightRef flight_;
  EventWork* work_ = nullptr;
  std::optional<probe::Submission> submission_;
  std::optional<probe::Wait> wait_;
  std::vector<cl_event> own_waits_;  // commands of ours that must come first
  std::vector<cl_event> all_waits_;
};

}  // namespace kautopsy::opencl
