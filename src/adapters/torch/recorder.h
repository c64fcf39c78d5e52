// One thread's operators. Each is written to the journal when it has ended, or has run for a while.
#pragma once

#include "probe/incidents.h"
#include "probe/threads.h"
#include "simulator/launch.h"
#include "torch/audit/audited_call.h"
#include "torch/call_parent.h"
#include "torch/device/device_stream.h"
#include "torch/operator_inspection.h"

namespace kautopsy::pytorch {

// An operator on a device, whose call has not returned.
struct RunningCall {
  probe::TaskRef launch;
  DeviceStream* stream = nullptr;
  bool is_fenced = false;
};

class Recorder {
 public:
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  static Recorder& of_this_thread();

  bool begin(const abi::Call& call);
  void returned();
  void end(const abi::Call& call);
  // The exception that is about to leave the running operator only skips work that nobody needs.
  void stop_early() { stopped_early_ = current().task.id; }
  Scopes& scopes() { return scopes_; }

  // The rest is about the Triton kernel that is running, or the operator that has launched it.
  bool is_running() const { return running_ != nullptr; }
  bool is_running_kernel() const { return running_->facts->kernel != nullptr; }
  ToolSet tools() const { return inspection_.tools(); }
  bool is_in_graph() const { return stream_ != nullptr && stream_->is_capturing(); }
  void set_checked_by(ToolSet tools);
  // Null, or what lets a hang's finding name its loop. It must last until the next call.
  void set_simulated(const simulator::Launch* launch);
  probe::TaskRef launch();
  void capture(const probe::LiveTask& launch, Evidence& evidence) const;
  [[noreturn]] void end_over_endless_loop(Violation facts);

  // For the probe's threads.
  static void explain_signal(bool is_in_worker, probe::IncidentDraft& draft);
  static void watch_all(std::chrono::nanoseconds elapsed, bool device_has_moved);
  static std::vector<RunningCall> running_on_devices();
  static void capture_running(const probe::LiveTask& launch, CaptureReason reason, Evidence& evidence);

 private:
  struct Launch {
    Task task;
    const KnownCall* known = nullptr;
    Progress progress = Progress::unknown;
  };

  Launch& current() { return recent_.at(count_ % recent_.size()); }
  void describe(const abi::Call& call);
  std::vector<probe::TaskRef> recent_launches() const;
  DeviceStream* stream_for(const abi::Call& call);
  void open_on_stream(const abi::Call& call);
  // `work` is the launch, or null if it has given the device none.
  void queue_on_stream(const abi::Call& call, const SavedCall* snapshot, const probe::TaskRef& work);
  void capture_as_requested(const abi::Call& call, const SavedCall* snapshot);
  // These need `mutex_`, and an operator that is running.
  probe::TaskRef running_launch();
  void blame_running(probe::IncidentDraft& draft);

  void watch(std::chrono::nanoseconds elapsed, bool device_has_moved);

  Scopes scopes_;
  Calls calls_;
  OperatorInspection inspection_;
  AuditedCall audit_;
  Context context_;
  CallParent parent_;
  std::array<Launch, probe::launches_shown_before + 1> recent_;
  uint64_t count_ = 0;
  Id stopped_early_ = 0;
  DeviceStream* stream_ = nullptr;  // of the operator that is running
  DeviceStream* last_stream_ = nullptr;
  uint64_t position_at_begin_ = 0;
  bool is_fenced_ = false;
  bool is_journaled_ = false;
  bool is_requested_ = false;
  std::shared_ptr<const SavedCall> snapshot_;
  const void* process_;
  uint32_t thread_;

  probe::Mutex mutex_;  // lets another thread read the operator that is running
  const abi::Call* running_ = nullptr;
  std::atomic<void*> python_thread_ = nullptr;
  const simulator::Launch* simulated_ = nullptr;
  Id watched_ = 0;
  std::chrono::nanoseconds running_for_{0};
};

}  // namespace kautopsy::pytorch
