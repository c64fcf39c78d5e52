#include "probe/probe.h"
#include "probe/programs.h"
#include "probe/record/monitor.h"
#include "probe/record/order.h"
#include "probe/record/recorder.h"
#include "probe/threads.h"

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

void lose(const std::exception& error) noexcept {
  if (Recorder* state = PerProcess<Recorder>::peek()) state->log.lose(error);
}

Ref<Device> define(Device device) { return written(with_id(std::move(device))); }

Ref<Program> define(const ProgramSources& sources) {
  // Code that was loaded in another library's place builds a program before it launches.
  recorder().stacks.forget_unloaded_code();
  events.code_loaded();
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
  defined->stack = defined->refer_to(current_stack());
  return written(std::move(defined));
}

void note_compilation() { events.code_loaded(); }

Ref<Stack> current_stack() { return recorder().stacks.current(); }

StreamRef open_stream(const Runtime& runtime, Ref<Device> device, bool in_order) {
  events.stream_opening();
  start_monitor();
  finish_before_exit_handlers();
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
  gate->stack = gate->refer_to(current_stack());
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
  if (failed) events.gate_failed();
  ProgressReport report;
  (failed ? report.failed : report.complete).push_back(gate.id);
  recorder().log.append(report);
}

void lose_sight_of_writes() { events.writes_out_of_sight(); }

}  // namespace kautopsy::probe
