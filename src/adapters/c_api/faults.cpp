#include "c_api/faults.h"

#include <fmt/core.h>

#include "c_api/arguments.h"
#include "c_api/binaries.h"
#include "c_api/devices.h"
#include "c_api/launches.h"
#include "c_api/tensors.h"
#include "probe/blocks.h"
#include "probe/incidents.h"
#include "probe/nonfinite.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "store/operator_schema.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_different_reports = 200;

struct Accused {
  Launch launch;                 // has no number unless it is certain
  std::vector<Launch> suspects;  // the launches that it may then be
};

bool is_same_task(const TaskKey& a, const TaskKey& b) {
  return std::tie(a.device, a.stream, a.task) == std::tie(b.device, b.stream, b.task);
}

std::optional<Accused> accused_of(const TaskKey& key, Id handle) {
  std::optional<KnownTask> known = task_table().find(key);
  const std::optional<Launch> named = handle != 0 ? launches().find(handle) : std::nullopt;
  if (named && (is_same_task(named->description->task_key, key) || (known && known->serial == named->serial)))
    return Accused{*named, {}};
  Candidates found = launches().running_under(key);
  if (!found.launches.empty()) {
    known = KnownTask{*found.launches.back().description, found.launches.back().serial};
  } else if (known) {
    found = launches().candidates(*known);
  } else {
    return std::nullopt;
  }
  // A launch that we no longer know, or one of another task, casts doubt on the rest.
  if (found.launches.size() == 1 && found.are_all && handle == 0) return Accused{found.launches.front(), {}};
  Accused accused{unnumbered_launch(std::move(*known)), std::move(found.launches)};
  accused.launch.task->recorded = true;
  return accused;
}

// Tells a new finding from a repeat.
class Reports {
 public:
  // Returns the incident that stands for it, which is the draft's own only if that is to be written.
  Id admit(const std::string& sameness, IncidentDraft& draft) {
    const std::lock_guard lock(mutex_);
    if (block_change_.has_happened()) {
      by_sameness_.clear();
      overflows_ = faults_ = 0;
    }
    auto known = by_sameness_.find(sameness);
    if (known == by_sameness_.end()) {
      const bool is_overflow = draft.cause != Cause::reported_fault;
      if (++(is_overflow ? overflows_ : faults_) > max_different_reports) {
        unchecked("", fmt::format("{} after the first {} different ones were not recorded",
                                  is_overflow ? "overflows" : "reported faults", max_different_reports));
        return next_id();
      }
      if (is_overflow && !admit_finding()) return next_id();
      draft.counter = new_repeat_counter();
      known = by_sameness_.emplace(sameness, First{draft.id, draft.counter}).first;
    }
    if (const auto& counter = known->second.counter) count_repeat(*counter);
    return known->second.incident;
  }

 private:
  struct First {
    Id incident;
    std::optional<uint32_t> counter;
  };

  std::mutex mutex_;
  std::map<std::string, First> by_sameness_;
  BlockChange block_change_;
  size_t faults_ = 0;
  size_t overflows_ = 0;
};

// An operator that overflows tends to do so in every step, under new keys.
std::string sameness_of(const ReportedFault& fault, bool is_overflow, const std::optional<Accused>& accused) {
  return fmt::format("{} {} {} {}", is_overflow, fault.code,
                     is_overflow && accused ? "" : key_text(fault.key),
                     accused ? accused->launch.task->name : "");
}

void write_incident(IncidentDraft& draft, const ReportedFault& fault, const std::optional<Accused>& accused) {
  draft.api = c_runtime().api();
  draft.thread = this_thread().id;
  draft.stack = draft.refer_to(current_stack());
  if (draft.cause == Cause::nonfinite_error) {
    draft.nonfinite = Nonfinite{.source = Source::overflow};
    count_consequences_of(draft);
  }
  if (accused) {
    draft.blame(accused->launch.task);
    for (const Launch& suspect : accused->suspects) draft.suspect(suspect.task, suspect.task->progress);
  }
  const LiveTask* launch = accused ? accused->launch.task.get() : nullptr;
  draft.add_history(launches().around(launch), launch);
  // First, so that a reader never sees the incident without it.
  record_fault(fault);
  draft.keep();
}

void read_evidence(const Launch& launch, ReportedFault& fault) {
  const Operator& task = *launch.description;
  const bool dumps = current_watch().fault_dumps;
  const std::string no_dumps = "fault dumps are off";
  if (task.block) {
    fault.block = dumps || task.block->is_on_host ? reread(task.task_key.device, *task.block)
                                                  : Block{.problem = no_dumps};
  }
  if (task.binary != 0 && dumps) save_binary(task.binary, fault);
  if (task.binary != 0 && !dumps) fault.binary_problem = no_dumps;
  // The tensors take long, and a dying device may never answer.
  record_fault(fault);
  Inspection inspection{*launch.task, {}};
  fault.tensors = task.tensors;
  for (Tensor& tensor : fault.tensors) {
    if (tensor.address_word && fault.block)
      tensor.address = fault.block->word(*tensor.address_word).value_or(tensor.address);
    tensor.after = dumps ? save_from_device(task.task_key.device, tensor) : Contents{.problem = no_dumps};
    inspection.tensors.push_back(tensor);
  }
  record_fault(fault);
  const auto is_saved = [](const Tensor& tensor) { return tensor.after && tensor.after->is_saved; };
  if (std::ranges::any_of(inspection.tensors, is_saved)) record_inspection(inspection, launch.task->needs);
}

void mark_failed(const Launch& launch) {
  if (launch.task->launch && launch.task->progress.exchange(Progress::failed) != Progress::failed)
    record_progress(launch.task->id, Progress::failed);
}

}  // namespace

void report_fault(const kautopsy_fault* given) {
  const auto own = own_copy(given, offsetof(kautopsy_fault, message), "kautopsy_fault");
  require(own.kind <= KAUTOPSY_FAULT_OVERFLOW, "the fault's kind is no KAUTOPSY_FAULT_*");
  const bool is_overflow = own.kind == KAUTOPSY_FAULT_OVERFLOW;
  IncidentDraft draft(is_overflow ? Cause::nonfinite_error : Cause::reported_fault);
  ReportedFault fault{.incident = draft.id, .key = key_from(own.key), .code = own.code};
  // Cut rather than refused: the fault matters more.
  constexpr size_t longest_message = 4096;
  if (own.message != nullptr) fault.message.assign(own.message, strnlen(own.message, longest_message));

  const std::optional<Accused> accused = accused_of(fault.key, own.launch);
  const Id incident = PerProcess<Reports>::get().admit(sameness_of(fault, is_overflow, accused), draft);
  if (accused && is_overflow) launches().note_overflow(accused->launch.task->id, incident);
  if (accused && !is_overflow) mark_failed(accused->launch);
  if (incident == draft.id) {
    write_incident(draft, fault, accused);
    // The program may abort next, and these inputs are the only ones from before the launch.
    if (accused && accused->launch.delivery && !is_overflow) accused->launch.delivery->close(0);
    if (accused) read_evidence(accused->launch, fault);
    record_evidence({.incident = incident, .is_final = true});
  }
  if (!accused) refuse_unknown(fault.key);
}

}  // namespace kautopsy::probe::api
