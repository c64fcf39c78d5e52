#include "probe/probe.h"

#include <fmt/core.h>

#include "base/printable.h"
#include "probe/check/definedness.h"
#include "probe/check/task_order.h"
#include "probe/faults/crashes.h"
#include "probe/faults/device_errors.h"
#include "probe/faults/signals.h"
#include "probe/inspect/inspector.h"
#include "probe/process/threads.h"
#include "probe/record/monitor.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

template <class T>
std::shared_ptr<Defined<T>> with_id(T value) {
  value.id = next_id();
  return std::make_shared<Defined<T>>(std::move(value));
}

template <class T>
std::shared_ptr<T> written(std::shared_ptr<T> definition) {
  recorder().log.define(definition);
  return definition;
}

}  // namespace

bool attach(const Runtime& runtime) noexcept {
  try {
    if (process_config().output.empty()) return false;
    add_runtime(runtime);
    recorder();
    mark_exit_when_it_comes();
    keep_handlers_in_front();
    return true;
  } catch (const std::exception& error) {
    say(printable(error.what()) + "; nothing is recorded");
    return false;
  }
}

void lose(const std::exception& error) noexcept {
  if (Recorder* state = PerProcess<Recorder>::peek()) state->log.lose(error);
}

Ref<Device> define(Device device) { return written(with_id(std::move(device))); }

Ref<Program> define(const ProgramSources& sources) {
  // Code that was loaded in another library's place builds a program before it launches.
  recorder().stacks.forget_unloaded_code();
  // Compilers install handlers of their own.
  keep_handlers_in_front();
  auto defined = with_id(sources.program);
  defined->blobs = sources.blobs;
  return written(std::move(defined));
}

Ref<Kernel> define(Kernel kernel, Ref<Program> program) {
  auto defined = with_id(std::move(kernel));
  defined->program = defined->refer_to(std::move(program));
  return written(std::move(defined));
}

Ref<Allocation> define(Allocation allocation, Ref<Allocation> parent) {
  auto defined = with_id(std::move(allocation));
  defined->number = recorder().allocation_count++;
  defined->parent = defined->refer_to(std::move(parent));
  defined->stack = defined->refer_to(recorder().stacks.current());
  return written(std::move(defined));
}

void watch(const std::shared_ptr<Memory>& memory) {
  if (is_watching()) memory->born_in_period = watch_period();
  follow_definedness(*memory);
  recorder().memories.add(memory);
}

void watch_for_crashes() {
  recorder();
  start_crash_investigator();
  keep_handlers_in_front();
}

StreamRef open_stream(const Runtime& runtime, Ref<Device> device, bool in_order) {
  watch_for_crashes();
  start_monitor();
  auto stream = std::make_shared<LiveStream>();
  stream->id = next_id();
  stream->number = recorder().stream_count++;
  stream->in_order = in_order;
  stream->device = stream->refer_to(device);
  stream->on_device = std::move(device);
  stream->runtime = &runtime;
  count_stream(*stream, true);
  return written(std::move(stream));
}

void close_stream(const LiveStream& stream) {
  recorder().tracker.close(stream);
  count_stream(stream, false);
  inspector().forget_stream(stream.id);
}

TaskRef open_gate(std::string name) {
  Recorder& state = recorder();
  ++state.open_gates;
  wait_until(state.config.wait_limit, [&] { return state.stream_waits == 0; });
  auto gate = new_task();
  gate->id = next_id();
  gate->kind = TaskKind::gate;
  gate->name = std::move(name);
  gate->thread = this_thread().id;
  gate->stack = gate->refer_to(recorder().stacks.current());
  gate->time_ns = elapsed_ns();
  gate->progress = Progress::submitted;
  recorder().tracker.record(gate);
  return gate;
}

void close_gate(LiveTask& gate, bool failed) {
  if (has_ended(gate.progress)) return;
  // What has ended by now is judged before what the gate lets through.
  if (is_watching()) poll();
  pass_on_through(gate);
  gate.progress = failed ? Progress::failed : Progress::complete;
  --recorder().open_gates;
  if (failed) note_benign_failure();
  ProgressReport report;
  (failed ? report.failed : report.complete).push_back(gate.id);
  recorder().log.append(report);
}

void lose_sight_of_writes() {
  inspector().distrust_all();
  stop_following_definedness();
}

void poll() { recorder().tracker.poll(Tracker::Depth::heads); }

void note(const Runtime& runtime, const FailedCall& failure) {
  recorder().notes.failed(runtime, failure, recorder().stacks.current());
}

void unchecked(std::string op, std::string reason) {
  recorder().notes.unchecked(std::move(op), std::move(reason));
}

}  // namespace kautopsy::probe
