#include "torch/device_faults.h"

#include <csignal>
#include <future>

#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/collectives.h"
#include "torch/device_queue.h"
#include "torch/recorder.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// The monitor's.
struct Watch {
  uint64_t progress = 0;
  std::chrono::nanoseconds stalled_for{0};
};

uint64_t progress_of(std::span<DeviceStream* const> streams) {
  uint64_t sum = 0;
  for (DeviceStream* stream : streams) sum += stream->reached();
  return sum;
}

}  // namespace

void end_over_hang(probe::IncidentDraft& draft) {
  device_queue().judge_aside();
  if (draft.culprit != 0 && draft.accused().front()->collective) draft.cause = Cause::stuck_collective;
  probe::begin_investigation();
  draft.keep_with_evidence(CaptureReason::hang);
  probe::end_program();
}

void accuse_devices(probe::IncidentDraft& draft, const DeviceHealth* device) {
  const bool is_hang = draft.timeout_ms != 0;
  const std::vector<RunningCall> running = Recorder::running_on_devices();
  std::vector<QueuedLaunch> suspects;
  std::vector<probe::TaskRef> before;
  uint64_t forgotten = 0;
  size_t busy_streams = 0;
  for (DeviceStream* stream : all_streams()) {
    if (device != nullptr && &stream->health() != device) continue;
    Stretch stretch = stream->stretch(is_hang);
    for (const RunningCall& call : running) {
      if (call.stream == stream && !stretch.is_closed)
        stretch.launches.push_back({call.launch, call.is_fenced});
    }
    // A closed stretch without launches is one of kernels that no operator has launched.
    const bool is_busy = stretch.is_closed || !stretch.launches.empty();
    if (is_busy ? busy_streams++ == 0 : before.empty() && busy_streams == 0)
      before = std::move(stretch.before);
    suspects.insert(suspects.end(), stretch.launches.begin(), stretch.launches.end());
    forgotten += stretch.forgotten;
  }
  draft.api = runtime().api();
  draft.add_history(before, nullptr);
  // Collectives run on streams that no operator shows, and a fault there stops ours too.
  const bool has_unseen_streams = has_collectives() && !is_hang && !probe::process_config().sync;
  std::vector<probe::Suspect> candidates;
  candidates.reserve(suspects.size());
  for (const QueuedLaunch& suspect : suspects) candidates.push_back({suspect.launch, Progress::submitted});
  const bool is_fenced = busy_streams == 1 && std::ranges::all_of(suspects, &QueuedLaunch::is_fenced);
  draft.accuse(candidates, forgotten, !is_fenced || has_unseen_streams);
  if (draft.culprit != 0) suspects.front().launch->progress = is_hang ? Progress::running : Progress::failed;
}

void report_device_failures(const Witness& witness) {
  for (const DeviceStream* stream : all_streams()) {
    const std::optional<Failure> failure = stream->health().take_failure();
    if (!failure) continue;
    // A NaN that has set off an assert comes first.
    device_queue().judge_aside();
    probe::IncidentDraft draft(Cause::later_call);
    draft.call = witness.call;
    const size_t line_end = failure->text.find('\n');
    draft.error_name = "error: " + failure->text.substr(0, line_end);
    draft.error_code = failure->code;
    draft.kernels_option = failure->kernels_option;
    if (line_end != std::string::npos) draft.log = failure->text;
    if (const probe::ThreadState& thread = probe::this_thread(); !thread.belongs_to_probe)
      draft.thread = thread.id;
    if (witness.site != nullptr) draft.stack = draft.refer_to(witness.site->stack);
    accuse_devices(draft, &stream->health());
    Evidence evidence{.incident = draft.keep(), .is_final = true};
    if (draft.culprit != 0 && witness.capture) witness.capture(*draft.accused().front(), evidence);
    probe::record_evidence(evidence);
  }
}

bool watch_devices(std::chrono::nanoseconds elapsed) {
  const std::vector<DeviceStream*> streams = all_streams();
  if (streams.empty()) return false;
  Watch& watch = probe::PerProcess<Watch>::get();
  const uint64_t progress = progress_of(streams);
  const bool has_moved = std::exchange(watch.progress, progress) != progress;
  device_queue().judge_aside();
  // A call that is under way reports it, and is among the suspects by then.
  if (std::ranges::none_of(streams, &DeviceStream::has_open_call)) report_device_failures({"the driver"});
  // A stream may rightly wait for another, so only a standstill of all is a hang.
  const bool is_stalled = !has_moved && std::ranges::any_of(streams, &DeviceStream::is_awaited);
  watch.stalled_for = is_stalled ? watch.stalled_for + elapsed : std::chrono::nanoseconds(0);
  const auto timeout = probe::process_config().timeout;
  if (!timeout || watch.stalled_for <= *timeout) return has_moved;
  probe::IncidentDraft draft(Cause::timeout);
  draft.timeout_ms = timeout->count();
  accuse_devices(draft);
  end_over_hang(draft);
}

void salvage_from_devices(int signal) {
  // Torch aborts over a device's error in a destructor, or in a thread of its own.
  if (signal == SIGABRT) {
    for (DeviceStream* stream : all_streams()) stream->poll();
    report_device_failures({"the driver"});
  }
  device_queue().judge_aside();
}

void finish_devices() {
  const std::vector<DeviceStream*> streams = all_streams();
  if (streams.empty()) return;
  // The program would not wait here, so a device that hangs must not hold it for ever.
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> awaited = done->get_future();
  probe::start_probe_thread("kautopsy-finish", [=] {
    for (DeviceStream* stream : streams) stream->catch_up();
    done->set_value();
  });
  for (uint64_t progress = progress_of(streams);
       awaited.wait_for(probe::process_config().wait_limit) != std::future_status::ready;) {
    if (const uint64_t now = progress_of(streams); std::exchange(progress, now) == now) break;
  }
  if (std::ranges::any_of(streams, &DeviceStream::is_awaited))
    probe::unchecked("", "a device had not finished its work when the program ended");
  report_device_failures({"a wait at the program's end"});
  device_queue().give_up_waiting();
}

}  // namespace kautopsy::pytorch
