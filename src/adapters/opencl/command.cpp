#include "opencl/command.h"

#include "opencl/memory.h"
#include "opencl/queues.h"
#include "opencl/readouts.h"
#include "opencl/stand_ins.h"
#include "probe/checks.h"

namespace kautopsy::opencl {

namespace {

struct EventFlight : probe::Flight {
  EventWork event;
};

}  // namespace

Command::~Command() {
  for (cl_event event : own_waits_) next.clReleaseEvent(event);
}

bool Command::create_flight() {
  // The driver must see a malformed wait list as it is.
  if ((given_.count == 0) != (given_.waits == nullptr)) return false;
  probe::StreamRef stream = stream_of(queue_);
  if (!stream) return false;
  auto flight = probe::Pool<EventFlight, &probe::Flight::memories>::make();
  flight->event.set_queue(queue_);
  flight->work = work_ = &flight->event;
  flight->task = probe::new_task();
  flight->task->on_stream = std::move(stream);
  flight_ = std::move(flight);
  for (cl_event event : std::span(given_.waits, given_.count)) {
    probe::TaskRef task = Events::get().find(event);
    flight_->follows_unknown = flight_->follows_unknown || !task;
    if (task) flight_->wait_for(std::move(task));
  }
  return true;
}

bool Command::submit() {
  if (blocks_) wait_.emplace();
  const probe::Submission& submission = submission_.emplace(flight_);
  if (probe::follows_order()) probe::expect_host_writes(*flight_);
  const std::span waits(given_.waits, given_.count);
  if (flight_->task->is_launch()) prepare_launch(submission, waits);
  all_waits_ = launches_behind(waits);
  all_waits_.insert(all_waits_.end(), own_waits_.begin(), own_waits_.end());
  if (!all_waits_.empty()) all_waits_.insert(all_waits_.end(), waits.begin(), waits.end());
  return true;
}

void Command::prepare_launch(const probe::Submission& submission, std::span<const cl_event> waits) {
  for (const probe::Flight::Copy& copy : submission.copies()) {
    cl_event event = as_cl(*copy.memory).enqueue_read(queue_, waits, copy.destination);
    if (event == nullptr) continue;
    *copy.work = std::make_shared<EventWork>(queue_, event);
    own_waits_.push_back(event);
    next.clRetainEvent(event);
  }
  if (flight_->task->on_stream->on_device->runs_on_host) {
    for (const auto& memory : flight_->memories) {
      if (cl_event event = as_cl(*memory).prepare_for_faults(queue_)) own_waits_.push_back(event);
    }
  }
  if (cl_event event = read_out(probe::LaunchInspection::Moment::before, waits)) {
    own_waits_.push_back(event);
    next.clRetainEvent(event);
  }
}

cl_event Command::read_out(probe::LaunchInspection::Moment moment, std::span<const cl_event> waits) {
  probe::LaunchInspection* inspection = submission_ ? submission_->inspection() : nullptr;
  if (inspection == nullptr) return nullptr;
  return enqueue_readouts(*inspection, moment, queue_, waits);
}

void Command::come_after(cl_event own) {
  own_waits_.push_back(own);
  if (all_waits_.empty()) all_waits_.assign(given_waits().begin(), given_waits().end());
  all_waits_.push_back(own);
}

Ordering Command::ordering() {
  if (!is_recorded_) return given_;
  if (all_waits_.empty()) return {given_.count, given_.waits, work_->slot()};
  return {static_cast<cl_uint>(all_waits_.size()), all_waits_.data(), work_->slot()};
}

void Command::conclude(cl_int status) {
  if (status != CL_SUCCESS) {
    cl_event left = work_->disown();
    if (left != nullptr && given_.event != nullptr) *given_.event = left;
    submission_.reset();
    if (blocks_) judge_uploads_after_wait(status);
    if (may_follow_fault(status)) guarded([&] { judge_error(status); });
    return;
  }
  cl_event event = *work_->slot();
  guarded([&] {
    if (event != nullptr && submission_) submission_->accept();
  });
  cl_event stand_in = nullptr;
  guarded([&] {
    cl_event last =
        event != nullptr ? read_out(probe::LaunchInspection::Moment::after, {&event, 1}) : nullptr;
    if (last == nullptr || given_.event == nullptr) return;
    add_stand_in(last, event);
    stand_in = last;
  });
  if (given_.event != nullptr) {
    *given_.event = stand_in != nullptr ? stand_in : event;
    if (stand_in == nullptr) next.clRetainEvent(event);
    guarded([&] { Events::get().add(*given_.event, flight_->task); });
  }
  if (wait_) guarded([&] { probe::Wait::finished({&flight_->task, 1}); });
  if (blocks_) judge_uploads_after_wait(status);
}

void Command::judge_error(cl_int status) {
  // CL_OUT_OF_RESOURCES also answers a launch that is merely too large. After a fault, any call fails.
  const bool device_failed = blocks_ || may_follow_fault(next.clFlush(queue_)) ||
                             may_follow_fault(next.clEnqueueMarkerWithWaitList(queue_, 0, nullptr, nullptr));
  if (!device_failed) return;
  std::vector<probe::TaskRef> awaited = flight_->after;
  awaited.insert(awaited.end(), flight_->task->gates.begin(), flight_->task->gates.end());
  probe::Wait::faulted(*flight_->task->on_stream, call_, status, awaited);
}

}  // namespace kautopsy::opencl
