#include "analysis/autopsy.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "analysis/collectives.h"
#include "analysis/endings.h"
#include "analysis/logged_faults.h"
#include "analysis/replicas.h"
#include "analysis/violations.h"
#include "analysis/watched.h"
#include "config/job.h"
#include "model/imported.h"

namespace kautopsy::analysis {
namespace {

using store::Counter;

void add_supervision(Supervision supervision, Autopsy& autopsy) {
  autopsy.unchecked.insert(autopsy.unchecked.end(), supervision.unchecked.begin(),
                           supervision.unchecked.end());
  autopsy.supervisions.push_back(std::move(supervision));
}

void add_supervisions(const store::RunDirectory& run, Autopsy& autopsy) {
  for (const store::Path& file : run.supervision_files()) {
    store::Segment segment(file);
    for (Supervision& supervision : segment.all<Supervision>())
      add_supervision(std::move(supervision), autopsy);
    if (!segment.problem().empty()) autopsy.unchecked.push_back({"", segment.problem()});
  }
}

ProcessState state_of(const Recording& recording) {
  if (recording.is_alive()) return ProcessState::running;
  return recording.has_exited() ? ProcessState::exited : ProcessState::ended_abruptly;
}

void add_losses(const Recording& recording, Autopsy& autopsy) {
  // Each watched block says them again.
  std::set<std::pair<std::string_view, std::string_view>> listed;
  for (const Unchecked& entry : recording.unchecked) {
    if (listed.emplace(entry.op, entry.reason).second) autopsy.unchecked.push_back(entry);
  }
  for (const std::string& problem : recording.damage) autopsy.unchecked.push_back({"", problem});
  // At an exit the process lists them itself.
  if (const uint64_t open = recording.counter(Counter::inspections_open);
      open != 0 && state_of(recording) == ProcessState::ended_abruptly) {
    autopsy.unchecked.push_back(
        {"", fmt::format("process {} ended before {} of its launches could be inspected",
                         recording.process->pid, open)});
  }
  if (const uint64_t errors = recording.counter(Counter::lost_errors); errors != 0) {
    autopsy.lost_errors += errors;
    autopsy.unchecked.push_back({"", fmt::format("process {} printed errors that it could not write: {}",
                                                 recording.process->pid, errors)});
  }
  const uint64_t lost = recording.counter(Counter::lost_records);
  const bool is_nameless = recording.process->pid == 0 && !is_imported(*recording.process);
  if (lost == 0 && is_nameless && recording.damage.empty() && !recording.is_alive() &&
      recording.counter(Counter::findings_end) != 0)
    autopsy.unchecked.push_back({"", fmt::format("NOTHING WAS RECORDED in {}, which is empty",
                                                 recording.folder.findings().string())});
  if (lost == 0) return;
  const auto error = static_cast<int>(recording.counter(Counter::loss_errno));
  autopsy.unchecked.push_back(
      {"", fmt::format("{} lost {} of its records: {}", recording.folder.path.filename().string(), lost,
                       error != 0 ? std::generic_category().message(error) : "recording failed")});
}

void add_audit_totals(const Recording& recording, Autopsy& autopsy) {
  if (!recording.audit_totals) return;
  AuditTotals all = autopsy.audit.value_or(AuditTotals{});
  for (const auto total :
       {&AuditTotals::references, &AuditTotals::backward_passes, &AuditTotals::recomputations})
    all.*total += *recording.audit_totals.*total;
  all.steps = std::max(all.steps, recording.audit_totals->steps);
  autopsy.audit = all;
}

// A framework and the runtime below it both report a fault. The runtime's finding is kept if it names a
// kernel.
void keep_one_device_fault(std::vector<Finding>& findings) {
  const auto is_fault_in = [](bool RuntimeTraits::* level) {
    return [level](const Finding& finding) {
      const Cause cause = finding.incident.cause;
      return finding.runtime().*level && (cause == Cause::later_call || cause == Cause::task_status);
    };
  };
  const auto of_kernel = is_fault_in(&RuntimeTraits::is_below_frameworks);
  const auto of_operator = is_fault_in(&RuntimeTraits::is_framework);
  const auto kernel = std::ranges::find_if(findings, of_kernel);
  if (kernel == findings.end() || std::ranges::none_of(findings, of_operator)) return;
  std::erase_if(findings, kernel->culprit || !kernel->suspects.empty() ? of_operator : of_kernel);
}

void add_process(const store::ProcessFolder& folder, const Supervision* own, Symbols& symbols,
                 Endings& endings, Autopsy& autopsy) {
  Recording recording(folder);
  // A process that could not write who it is may well be ours.
  if (own != nullptr && recording.process->pid != 0 && recording.process->supervisor != own->name) return;
  ProcessSummary summary{
      folder, recording.process, state_of(recording), recording.counter(Counter::launches), {}};
  if (own == nullptr || summary.state != ProcessState::exited) {
    const Activity& activity = summary.activity.emplace(read_activity(recording, symbols));
    // The counter may be damaged, or behind a live journal. But a block's launches do not begin at 0.
    const bool is_final = !recording.is_alive() && summary.launch_count != 0;
    for (const TaskView& newest : activity.newest) {
      if (!is_final)
        summary.launch_count = std::max(summary.launch_count, newest.task.launch.value_or(0) + 1);
    }
  }
  const Supervision* supervision = autopsy.supervision_of(*recording.process);
  const bool succeeded =
      supervision != nullptr && supervision->pid == recording.process->pid && supervision->exit_code == 0U;
  add_checks(recording, autopsy);
  add_audit_totals(recording, autopsy);
  endings.add(recording);
  std::vector<Finding> findings = findings_of(recording, symbols);
  keep_one_device_fault(findings);
  for (Finding& finding : findings) {
    // The program handled the signal itself, and exited before its survival could be recorded.
    if (succeeded && finding.incident.cause == Cause::host_signal) continue;
    if (!suppress(recording, finding, autopsy)) autopsy.findings.push_back(std::move(finding));
  }
  add_losses(recording, autopsy);
  autopsy.job_size = std::max(autopsy.job_size, recording.counter(Counter::job_size));
  autopsy.launch_count += summary.launch_count;
  autopsy.processes.push_back(std::move(summary));
}

bool is_crash(uint32_t signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT ||
         signal == SIGTRAP;
}

// No handler of ours ran: the stack had overflowed, the signal was blocked, or nothing had attached yet.
void add_unseen_crash(const Supervision& supervision, Autopsy& autopsy) {
  const auto explains_it = [&](const Finding& finding) {
    return finding.incident.signal != 0 && finding.process->supervisor == supervision.name;
  };
  if (!is_crash(supervision.signal) || std::ranges::any_of(autopsy.findings, explains_it)) return;
  Finding finding{
      .incident = {.cause = Cause::unplaced_signal,
                   .time_ns = supervision.end_ns,
                   .signal = static_cast<int32_t>(supervision.signal)},
      .process = std::make_shared<Process>(Process{.pid = supervision.pid, .supervisor = supervision.name}),
      .origin = std::make_shared<CallSite>()};
  for (const ProcessSummary& summary : autopsy.processes) {
    if (summary.process->supervisor != supervision.name || summary.process->pid != supervision.pid ||
        !summary.activity)
      continue;
    finding.process = summary.process;
    finding.suspects = summary.activity->in_flight;
    std::erase_if(finding.suspects, [](const TaskView& view) { return !view.task.launch; });
    finding.incident.suspect_count = finding.suspects.empty() ? 0 : summary.activity->launches_in_flight;
  }
  autopsy.findings.push_back(std::move(finding));
}

void add_silence(Autopsy& autopsy) {
  const auto nothing_attached = [&autopsy](std::string_view program) {
    autopsy.unchecked.push_back(
        {"", fmt::format("NOTHING WAS RECORDED: no process of {} attached. Either it used no accelerator "
                         "API, or it did so where "
                         "kautopsy cannot reach or write; `kautopsy doctor` tests this machine. "
                         "CUDA is recorded only with --cuda, or in a program that `kautopsy nvcc` has built",
                         program)});
  };
  for (const Supervision& supervision : autopsy.supervisions) {
    const auto is_its_own = [&](const ProcessSummary& summary) {
      return summary.process->supervisor == supervision.name || summary.process->pid == 0;
    };
    if (std::ranges::none_of(autopsy.processes, is_its_own))
      nothing_attached(supervision.command.empty() ? "the program" : supervision.command.front());
  }
  if (autopsy.supervisions.empty() && autopsy.processes.empty()) nothing_attached("the program");
}

void add_missing_ranks(Autopsy& autopsy) {
  constexpr size_t most_listed = 8;
  std::set<uint64_t> present;
  for (const ProcessSummary& summary : autopsy.processes) {
    if (summary.process->rank < autopsy.job_size && summary.process->rank)
      present.insert(*summary.process->rank);
  }
  if (present.size() == autopsy.job_size) return;
  std::vector<uint64_t> listed;
  for (uint64_t rank = 0; rank < autopsy.job_size && listed.size() < most_listed; ++rank) {
    if (!present.contains(rank)) listed.push_back(rank);
  }
  const uint64_t missing = autopsy.job_size - present.size();
  autopsy.unchecked.push_back(
      {"", fmt::format("this run has nothing of {} of the job's {} ranks: {}{}", missing, autopsy.job_size,
                       fmt::join(listed, ", "), missing > listed.size() ? ", ..." : "")});
}

}  // namespace

size_t Autopsy::count(Severity severity) const {
  return (severity == Severity::error ? lost_errors : 0) +
         std::ranges::count(findings, severity,
                            [](const Finding& finding) { return severity_of(finding.incident.cause); });
}

uint64_t Autopsy::launches_kept() const {
  uint64_t kept = 0;
  for (const ProcessSummary& summary : processes)
    kept += summary.activity ? summary.activity->launches_kept : 0;
  return kept;
}

const Supervision* Autopsy::supervision_of(const Process& process) const {
  const auto found = std::ranges::find(supervisions, process.supervisor, &Supervision::name);
  return found != supervisions.end() ? &*found : nullptr;
}

Autopsy examine(const store::RunDirectory& run, const Supervision* own, Symbols& symbols) {
  Autopsy autopsy{.folder = run.path()};
  if (const auto problem = run.check()) autopsy.unchecked.push_back({"", *problem});
  if (own != nullptr) {
    add_supervision(*own, autopsy);
  } else {
    add_supervisions(run, autopsy);
  }
  Endings endings;
  for (const store::ProcessFolder& folder : run.processes())
    add_process(folder, own, symbols, endings, autopsy);
  endings.settle(autopsy);
  for (const Supervision& supervision : autopsy.supervisions) {
    add_logged_faults(supervision, autopsy);
    add_unseen_crash(supervision, autopsy);
  }
  explain_collectives(run, symbols, autopsy);
  drop_echoing_exceptions(autopsy);
  credit_senders(autopsy);
  add_silence(autopsy);
  // A supervisor knows only its own processes, and there may be one for each rank or host.
  const bool knows_all = own == nullptr || (!current_rank() && run.supervision_files().size() == 1);
  if (knows_all) add_missing_ranks(autopsy);
  if (autopsy.audit) compare_replicas(run, knows_all, symbols, autopsy);
  add_unmatched(run, own, autopsy);
  std::ranges::stable_sort(autopsy.processes, {}, [](const ProcessSummary& one) {
    return std::pair(one.process->rank, one.process->start_ns);
  });
  std::ranges::stable_sort(autopsy.findings, {},
                           [](const Finding& finding) { return finding.incident.time_ns; });
  return autopsy;
}

}  // namespace kautopsy::analysis
