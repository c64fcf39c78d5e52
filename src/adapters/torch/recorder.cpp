#include "torch/recorder.h"

#include <csignal>
#include <set>

#include "probe/blocks.h"
#include "probe/checks.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/blocks.h"
#include "torch/collectives.h"
#include "torch/device_faults.h"
#include "torch/device_queue.h"
#include "torch/index_writers.h"
#include "torch/runtime.h"
#include "torch/throws.h"
#include "torch/triton/kernels.h"
#include "torch/triton/simulated_memory.h"

namespace kautopsy::pytorch {
namespace {

struct Recorders {
  std::recursive_mutex mutex;
  std::set<Recorder*> all;
};

Recorders& recorders() { return probe::PerProcess<Recorders>::get(); }

thread_local Recorder* own_recorder;

std::optional<abi::Device> remote_device_of(const abi::Call& call) {
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (tensor.sight <= abi::Sight::sparse_values && is_remote(tensor.device)) return tensor.device;
  }
  return std::nullopt;
}

bool gives_device_work(const abi::Call& call) {
  const Facts& facts = *call.facts;
  if (facts.may_fault) return true;
  if (facts.flow == Flow::allocates || facts.flow == Flow::adopts || facts.flow == Flow::reshapes)
    return false;
  const auto is_new = [&](const abi::Tensor& tensor) { return tensor.is_result && !is_view(call, tensor); };
  return facts.writes_arguments || (call.has_thrown && !facts.waits_for_device) ||
         std::any_of(call.tensors, call.tensors + call.tensor_count, is_new);
}

// Whether the operators that it calls are recorded in its place.
bool is_wrapped(const abi::Call& call) {
  const std::span tensors(call.tensors, call.tensor_count);
  const auto wrapper = std::ranges::find_if(
      tensors, [](const abi::Tensor& tensor) { return tensor.sight >= abi::Sight::subclass; });
  if (wrapper == tensors.end()) return false;
  if (probe::is_watching()) {
    const std::string what =
        wrapper->sight == abi::Sight::subclass ? "tensor subclasses" : "torch.func's tensors";
    probe::unchecked("", what + " are seen only through the plain operators that they call");
  }
  return true;
}

}  // namespace

Recorder::Recorder() : process_(&recorders()), thread_(probe::this_thread().id) {
  // It starts the switches.
  calls_.stream_on({0, -1});
  const std::lock_guard lock(recorders().mutex);
  recorders().all.insert(this);
}

Recorder::~Recorder() {
  const std::lock_guard lock(recorders().mutex);
  recorders().all.erase(this);
}

Recorder& Recorder::of_this_thread() {
  // That of a forked parent is left alone, since its locks may be held.
  if (own_recorder != nullptr && own_recorder->process_ == probe::PerProcess<Recorders>::peek())
    return *own_recorder;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(own_recorder, nullptr); });
    return made;
  }();
  own_recorder = new Recorder;
  pthread_setspecific(key, own_recorder);
  return *own_recorder;
}

bool Recorder::begin(const abi::Call& call) {
  if (probe::is_between_blocks() || (call.site != nullptr && call.site->is_compiling) || is_wrapped(call) ||
      may_launch_kernels(*call.facts))
    return false;
  const probe::OwnWork own_work;
  context_ = scopes_.context_of(call);
  // A collective's own threads copy what has arrived.
  if (call.site == nullptr && !context_.is_in_backward && has_collectives()) return false;
  DeviceStream* stream = stream_for(call);
  const Config& config = probe::process_config();
  const DeviceStream* asked = probe::is_watching() || config.snapshot ? stream : nullptr;
  if (asked != nullptr && asked->is_capturing()) {
    probe::unchecked("",
                     "the operators in a graph are not recorded; run its code without the graph to see them");
    return false;
  }
  if (count_steps(call, context_)) device_queue().judge();
  ++count_;
  Launch& launch = current();
  launch.known = nullptr;
  Task& task = launch.task;
  task.name = call.facts->name;
  task.checked_by = 0;
  task.has_lines = false;
  probe::stamp(task, true);
  probe::number_launch(runtime(), task);
  task.collective = call.facts->is_collective ? join_collective(call) : std::nullopt;
  is_requested_ = !config.capture.empty() && config.capture.contains(task.launch.value_or(0));
  is_journaled_ = false;
  if (is_requested_ || (config.snapshot && call.facts->writes_arguments))
    snapshot_ = save_call(call, Moment::before, nullptr);
  inspection_.begin(call, task, context_, asked);
  if (config.audit) audit_.begin(call, task, context_, inspection_.is_selected());
  if (call.python_thread != nullptr) python_thread_.store(call.python_thread, std::memory_order_relaxed);
  stream_ = stream;
  if (stream != nullptr) open_on_stream(call);
  if (config.cuda) parent_.begin(call);
  const std::lock_guard lock(mutex_);
  running_ = &call;
  return true;
}

DeviceStream* Recorder::stream_for(const abi::Call& call) {
  const auto device = remote_device_of(call);
  if (!device) return nullptr;
  if (last_stream_ == nullptr || last_stream_->stream() != services().current_stream(*device)) {
    // Its last launches would stay suspects for ever.
    if (last_stream_ != nullptr) last_stream_->mark_what_is_queued();
    last_stream_ = current_stream(*device);
  }
  return last_stream_;
}

void Recorder::open_on_stream(const abi::Call& call) {
  const bool is_synchronous = probe::process_config().sync;
  // Kernels that no operator has launched may lie before it.
  if (is_synchronous) stream_->synchronize();
  if (stream_->health().has_failed())
    report_device_failures({"a check before " + call.facts->name, call.site});
  position_at_begin_ = stream_->position();
  is_fenced_ = stream_->open(call.facts->may_fault) || is_synchronous;
}

void Recorder::returned() {
  if (probe::process_config().cuda) CallParent::end();
  const std::lock_guard lock(mutex_);
  running_ = nullptr;
}

void Recorder::queue_on_stream(const abi::Call& call, const SavedCall* snapshot, const probe::TaskRef& work) {
  const Launch& launch = current();
  if (work) stream_->add(work, is_fenced_);
  if (probe::process_config().sync) {
    stream_->synchronize();
  } else if (call.has_thrown) {
    stream_->check();
  } else if (call.facts->waits_for_device) {
    stream_->confirm(position_at_begin_);
  }
  if (!stream_->health().has_failed()) return;
  report_device_failures(
      {call.facts->name, call.site, [&](const probe::LiveTask& culprit, Evidence& evidence) {
         if (culprit.id != launch.task.id) return;
         const auto saved = snapshot != nullptr ? nullptr : save_call(call, Moment::during, nullptr);
         write_capture(culprit, snapshot != nullptr ? snapshot : saved.get(), CaptureReason::fault, evidence);
       }});
}

void Recorder::describe(const abi::Call& call) {
  Launch& launch = current();
  launch.known = &calls_.find(call, context_);
  launch.task.stream = launch.known->stream->id;
  launch.task.stack = launch.known->stack;
  launch.task.operator_id = launch.known->call->id;
  set_arguments(call, launch.task);
}

void Recorder::capture_as_requested(const abi::Call& call, const SavedCall* snapshot) {
  const Launch& launch = current();
  const probe::TaskRef task = lasting_copy(launch.task, *launch.known, launch.progress);
  probe::IncidentDraft draft(Cause::requested_capture);
  draft.blame(task);
  Evidence evidence{.incident = draft.keep(), .is_final = true};
  if (stream_ != nullptr) stream_->synchronize();
  const bool has_failed = call.has_thrown || (stream_ != nullptr && stream_->health().has_failed());
  const auto saved = has_failed ? nullptr : save_call(call, Moment::after, snapshot);
  write_capture(*task, has_failed ? snapshot : saved.get(), CaptureReason::requested, evidence);
  probe::record_evidence(evidence);
}

void Recorder::end(const abi::Call& call) {
  const probe::OwnWork own_work;
  const auto snapshot = std::move(snapshot_);
  // An operator that makes a tensor from nothing shows its device only now.
  if (stream_ == nullptr) {
    stream_ = stream_for(call);
    if (stream_ != nullptr) is_fenced_ = stream_->open(false);
  }
  const bool wants_mark = call.facts->may_fault || probe::process_config().timeout;
  const auto close = [&](DeviceStream* stream) { stream->close(wants_mark); };
  std::unique_ptr<DeviceStream, decltype(close)> open_stream(stream_, close);
  describe(call);
  Launch& launch = current();
  const bool has_failed = call.has_thrown && launch.task.id != stopped_early_;
  launch.progress = has_failed ? Progress::failed : Progress::complete;
  if (is_journaled_) {
    probe::record_progress(launch.task.id, launch.progress);
  } else {
    probe::record_launch(launch.task, launch.known->needs, launch.progress);
  }
  note_nodes(call.autograd_thread, call.first_node, call.end_node, {call.site, &call.facts->name});
  // The simulator has said why it stopped a kernel.
  if (has_failed && !(call.facts->kernel && probe::process_config().simulate)) {
    note_throw(call, *launch.known, lasting_copy(launch.task, *launch.known, launch.progress),
               recent_launches(), snapshot.get());
  } else if (launch.known->writes_indices) {
    note_index_writer(call, launch.task.launch.value_or(0));
  }
  if (call.facts->is_collective)
    follow_collective(lasting_copy(launch.task, *launch.known, Progress::running), call, stream_,
                      position_at_begin_);
  probe::TaskRef work;
  if (stream_ != nullptr && gives_device_work(call))
    work = lasting_copy(launch.task, *launch.known, launch.progress);
  if (stream_ != nullptr) queue_on_stream(call, snapshot.get(), work);
  if (probe::process_config().simulate) follow_operator(call, inspection_.tools());
  if (is_requested_) capture_as_requested(call, snapshot.get());
  inspection_.end(call, launch.task, *launch.known, scopes_, snapshot.get(), is_requested_, std::move(work));
  audit_.end(call, launch.task, *launch.known, snapshot.get());
  if (call.facts->waits_for_device) device_queue().judge();
  open_stream.reset();
  if (stream_ != nullptr && stream_->health().has_failed())
    report_device_failures({call.facts->name, call.site});
  announce_certain_errors(call);
}

probe::TaskRef Recorder::running_launch() {
  const Launch& launch = current();
  if (!std::exchange(is_journaled_, true)) {
    describe(*running_);
    probe::record_launch(launch.task, launch.known->needs, Progress::running);
  }
  return lasting_copy(launch.task, *launch.known, Progress::running);
}

void Recorder::set_checked_by(ToolSet tools) {
  const std::lock_guard lock(mutex_);
  current().task.checked_by = tools;
  current().task.has_lines = tools != 0;
}

void Recorder::set_simulated(const simulator::Launch* launch) {
  const std::lock_guard lock(mutex_);
  simulated_ = launch;
}

probe::TaskRef Recorder::launch() {
  const std::lock_guard lock(mutex_);
  return running_launch();
}

void Recorder::capture(const probe::LiveTask& launch, Evidence& evidence) const {
  // A device has yet to run what the simulator has checked on copies.
  const auto saved =
      save_call(*running_, stream_ != nullptr ? Moment::before : Moment::after, snapshot_.get());
  write_capture(launch, saved.get(), CaptureReason::violation, evidence);
}

void Recorder::end_over_endless_loop(Violation facts) {
  probe::IncidentDraft draft(Cause::endless_loop);
  {
    const std::lock_guard lock(mutex_);
    blame_running(draft);
  }
  probe::keep_violation(draft.id, std::move(facts));
  end_over_hang(draft);
}

std::vector<probe::TaskRef> Recorder::recent_launches() const {
  std::vector<probe::TaskRef> launches;
  for (const Launch& launch : recent_) {
    if (launch.known != nullptr)
      launches.push_back(lasting_copy(launch.task, *launch.known, launch.progress));
  }
  return launches;
}

void Recorder::blame_running(probe::IncidentDraft& draft) {
  const probe::TaskRef running = running_launch();
  draft.add_history(recent_launches(), running.get());
  draft.blame(running);
}

std::vector<RunningCall> Recorder::running_on_devices() {
  std::vector<RunningCall> found;
  const std::lock_guard all(recorders().mutex);
  for (Recorder* recorder : recorders().all) {
    const std::lock_guard lock(recorder->mutex_);
    if (recorder->running_ != nullptr && recorder->stream_ != nullptr &&
        !recorder->running_->facts->waits_for_device)
      found.push_back({recorder->running_launch(), recorder->stream_, recorder->is_fenced_});
  }
  return found;
}

void Recorder::explain_signal(bool is_in_worker, probe::IncidentDraft& draft) {
  Recorders* known = probe::PerProcess<Recorders>::peek();
  if (known == nullptr) return;
  const std::lock_guard all(known->mutex);
  const auto own = std::ranges::find(known->all, draft.thread, &Recorder::thread_);
  std::vector<std::pair<Recorder*, std::unique_lock<probe::Mutex>>> busy;
  for (Recorder* recorder : known->all) {
    if (own != known->all.end() ? recorder != *own : !is_in_worker) continue;
    std::unique_lock lock(recorder->mutex_);
    if (recorder->running_ != nullptr) busy.emplace_back(recorder, std::move(lock));
  }
  if (!busy.empty()) draft.cause = Cause::kernel_signal;
  if (busy.size() == 1) {
    Recorder& recorder = *busy.front().first;
    // The driver of a device aborts over an earlier kernel's fault.
    if (recorder.stream_ != nullptr && draft.signal == SIGABRT) {
      busy.clear();
      accuse_devices(draft);
    } else {
      recorder.blame_running(draft);
    }
  } else if (!busy.empty()) {
    for (const auto& [recorder, lock] : busy) draft.suspect(recorder->running_launch(), Progress::running);
  } else if (const auto python =
                 own != known->all.end() ? python_stack((*own)->python_thread_, true) : nullptr) {
    // An extension's function that is no operator still has the line that called it.
    auto whole = std::make_shared<probe::Defined<Stack>>(Stack{.id = probe::next_id()});
    if (const auto native = draft.needed<probe::Defined<Stack>>(draft.stack)) {
      constexpr size_t innermost = 6;
      whole->frames = native->frames;
      whole->frames.resize(std::min(whole->frames.size(), innermost));
      whole->needs = native->needs;
    }
    whole->frames.insert(whole->frames.end(), python->frames.begin(), python->frames.end());
    draft.stack = draft.refer_to(whole);
  }
}

void Recorder::watch(std::chrono::nanoseconds elapsed, bool device_has_moved) {
  std::unique_lock lock(mutex_);
  if (running_ == nullptr) return;
  const bool is_new = std::exchange(watched_, current().task.id) != current().task.id;
  // It may only be waiting for a long queue.
  running_for_ = is_new || (stream_ != nullptr && device_has_moved) ? std::chrono::nanoseconds(0)
                                                                    : running_for_ + elapsed;
  if (is_new) return;
  const probe::TaskRef launch = running_launch();
  const Config& config = probe::process_config();
  if (!config.timeout || running_for_ <= *config.timeout) return;
  probe::IncidentDraft draft(Cause::timeout);
  draft.timeout_ms = config.timeout->count();
  const bool may_wait_for_others = stream_ != nullptr && (!launch->collective || stream_->is_awaited());
  if (!may_wait_for_others) blame_running(draft);
  if (const auto loop = simulated_ != nullptr ? long_loop_of(*simulated_) : std::nullopt)
    probe::keep_violation(draft.id, {.access = loop});
  lock.unlock();
  if (may_wait_for_others) accuse_devices(draft);
  end_over_hang(draft);
}

void Recorder::watch_all(std::chrono::nanoseconds elapsed, bool device_has_moved) {
  Recorders* known = probe::PerProcess<Recorders>::peek();
  if (known == nullptr) return;
  const std::lock_guard all(known->mutex);
  for (Recorder* recorder : known->all) recorder->watch(elapsed, device_has_moved);
}

void Recorder::capture_running(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence) {
  std::shared_ptr<const SavedCall> saved;
  const std::lock_guard all(recorders().mutex);
  for (Recorder* recorder : recorders().all) {
    if (recorder->thread_ != launch.thread) continue;
    const std::lock_guard lock(recorder->mutex_);
    if (recorder->running_ != nullptr && recorder->current().task.id == launch.id)
      saved = save_call(*recorder->running_, Moment::during, recorder->snapshot_.get());
  }
  write_capture(launch, saved.get(), reason, evidence);
}

}  // namespace kautopsy::pytorch
