#include "cuda/command.h"

#include "base/environment.h"
#include "cuda/tasks.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::cuda {
namespace {

// Retiring tasks while they are in this processor's cache is cheaper than leaving them to the monitor.
constexpr uint32_t tasks_per_poll = 32;

// Then a kernel runs inside its call. Otherwise a long call is loading code, or waiting for room.
bool launches_block() {
  static const bool blocks = environment_variable("CUDA_LAUNCH_BLOCKING").value_or("0") == "1";
  return blocks;
}

}  // namespace

std::shared_ptr<Command> Command::on(MarkedStreamRef stream) {
  auto command = probe::Pool<Command>::make();
  command->task = probe::new_task();
  command->task->on_stream = stream->live();
  command->work = command.get();
  command->is_opaque = true;
  command->stream_ = std::move(stream);
  return command;
}

void Command::end(CUstream handle) {
  end_ = stream_->end_task(handle);
  has_end_.store(true, std::memory_order_release);
}

bool Command::wait_until_due() const {
  probe::wait_until(probe::process_config().wait_limit, [this] {
    return stream_->has_reached(start_) || stream_->context().health != Health::well;
  });
  return stream_->has_reached(start_);
}

bool Command::wait_until_complete() const {
  probe::wait_until(probe::process_config().wait_limit, [this] { return has_ended(progress()); });
  return stream_->has_reached(end_);
}

Progress Command::progress() const {
  const Health health = stream_->context().health;
  const bool has_end = has_end_.load(std::memory_order_acquire);
  if (has_end && (stream_->has_reached(end_) || !stream_->has_marks())) return Progress::complete;
  if (health == Health::gone) return Progress::failed;
  const bool may_have_begun = has_end || launches_block() || health == Health::failing;
  return may_have_begun && stream_->has_reached(start_) ? Progress::running : Progress::queued;
}

probe::Status Command::status() {
  const Progress now = progress();
  // It went down with its context, which has been judged as a whole.
  if (now == Progress::failed) judged = true;
  return {now};
}

std::vector<probe::TaskRef> Command::running_parts(const probe::LiveTask& whole) {
  if (!nodes) return {};
  if (stream_->context().health == Health::failing) report_stale_pointers(*nodes, whole, Certainty::faulted);
  return running_nodes(*nodes, whole);
}

bool Enqueue::open() {
  destination_ = destination_of(handle_);
  if (!destination_.stream || probe::OwnWork::is_under_way()) return false;
  command_ = Command::on(destination_.stream);
  describe_origin(*command_->task);
  return true;
}

void Enqueue::submit() {
  command_->begin(handle_);
  submission_.emplace(command_);
  has_read_inputs_ = command_->capture_requested && command_->wait_until_due();
  if (has_read_inputs_) read_inputs(*command_->task, setup_, handle_);
}

CUresult Enqueue::end(CUresult result) noexcept {
  guarded([&] {
    if (submission_) {
      result == CUDA_SUCCESS ? accept(*submission_) : refuse(result);
    } else if (destination_.stream) {
      destination_.stream->interrupt();
    } else if (result == CUDA_SUCCESS && destination_.is_captured) {
      note_captured_node(handle_);
    } else if (result == CUDA_SUCCESS) {
      note_unrecorded();
    }
  });
  return result;
}

// The driver also accepts some calls just after a fault, which are of no interest.
void Enqueue::note_unrecorded() const {
  if (current_context())
    probe::unchecked("", std::string(call_) + " gave work to a stream that the driver would not describe");
}

void Enqueue::accept(probe::Submission& submission) {
  command_->end(handle_);
  if (command_->may_have_stale_pointers) {
    probe::record_launch(command_->task);
    report_stale_pointers(*command_->nodes, *command_->task, Certainty::replayed);
  }
  if (has_read_inputs_) {
    // It may fault or hang while we wait, and then it needs its number.
    probe::record_launch(command_->task);
    if (command_->wait_until_complete()) read_outputs(*command_->task, handle_);
  }
  submission.accept();
  submission_.reset();
  thread_local uint32_t accepted_count;
  if (++accepted_count % tasks_per_poll == 0) probe::poll();
}

void Enqueue::refuse(CUresult result) {
  const probe::LiveTask& task = *command_->task;
  // Only then can the error be its own, so it must still be in flight when that is judged.
  if (launches_block()) note_error(call_, result);
  submission_.reset();
  if (has_read_inputs_) drop_capture(task);
  if (!is_sticky(result))
    probe::note(runtime(), {.call = call_, .code = result, .op = task.is_launch() ? task.op() : ""});
}

}  // namespace kautopsy::cuda
