#include "cli/ascend_watch.h"

#include <fmt/core.h>

#include <ctime>
#include <thread>

#include "base/environment.h"
#include "config/job.h"
#include "importers/ascend/exception_dumps.h"
#include "importers/ascend/fault_files.h"
#include "importers/ascend/fault_list.h"

namespace kautopsy::cli {
namespace {

namespace fs = std::filesystem;
using store::Path;

// Files get their times from a clock that lags by a tick. Once it has passed a moment, those times tell
// exactly which files came after it.
void await_file_clock(fs::file_time_type moment) {
  const auto wanted = std::chrono::file_clock::to_sys(moment).time_since_epoch();
  constexpr std::chrono::microseconds pause{250};
  // The limit is for a clock that is set back.
  for (int pauses = 0; pauses < 200; ++pauses) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec) >= wanted) return;
    std::this_thread::sleep_for(pause);
  }
}

Path log_folder() {
  if (const auto folder = environment_variable("ASCEND_PROCESS_LOG_PATH")) return *folder;
  return Path(environment_variable("ASCEND_WORK_PATH")
                  .value_or(environment_variable("HOME").value_or("") + "/ascend")) /
         "log";
}

std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error))
    paths.push_back(*entry);
  std::ranges::sort(paths);
  return paths;
}

bool has_failed(const Supervision& supervision) { return supervision.exit_code != 0U; }

}  // namespace

AscendWatch::AscendWatch(const Config& config)
    : wants_dumps_(config.watch.fault_dumps),
      copy_limit_(config.capture_limit),
      logs_(log_folder()),
      work_folders_{"."},
      start_(fs::file_time_type::clock::now()) {
  for (const char* variable : {"ASCEND_DUMP_PATH", "ASCEND_WORK_PATH", "NPU_COLLECT_PATH"}) {
    if (const auto folder = environment_variable(variable)) work_folders_.insert(*folder);
  }
}

void AscendWatch::prepare(Environment& environment) const {
  await_file_clock(start_);
  // The lightest scene, which torch-npu turns on anyway.
  if (wants_dumps_ && !environment_variable("ASCEND_DUMP_SCENE") && !environment_variable("NPU_COLLECT_PATH"))
    environment["ASCEND_DUMP_SCENE"] = "aic_err_brief_dump";
}

void AscendWatch::observe(const Child& child) {
  // Listing all processes takes long on a large machine.
  constexpr int rest_for_each_look = 50;
  const auto now = std::chrono::steady_clock::now();
  std::error_code error;
  if (now < next_observation_ || !fs::exists(logs_, error)) return;
  for (const pid_t pid : child.family()) {
    pids_.insert(pid);
    if (Path folder = fs::read_symlink(fmt::format("/proc/{}/cwd", pid), error);
        !error && folder.is_absolute())
      work_folders_.insert(std::move(folder));
  }
  next_observation_ = now + rest_for_each_look * (std::chrono::steady_clock::now() - now);
}

std::vector<Path> AscendWatch::new_files_in(const Path& folder) const {
  std::error_code error;
  std::vector<Path> files = entries_of(fs::canonical(folder, error));
  std::erase_if(files, [&](const Path& file) {
    return !fs::is_regular_file(fs::symlink_status(file, error)) || fs::last_write_time(file, error) < start_;
  });
  return files;
}

std::vector<LoggedFault> AscendWatch::read_logs(const analysis::Autopsy& autopsy,
                                                Supervision& supervision) const {
  importers::FaultList list;
  ProgressLine progress("reading Ascend's log", 0);
  for (const Path& file : new_files_in(logs_ / "debug/plog")) {
    try {
      if (pids_.contains(importers::pid_of_log(file).value_or(0))) list.read_file(file, progress);
    } catch (const InputError& error) {
      supervision.unchecked.push_back({"", fmt::format("{}: {}", file.string(), error.what())});
    }
  }
  // The log may be turned off, or lie elsewhere.
  for (const analysis::Finding& finding : autopsy.findings) {
    const Incident& incident = finding.incident;
    if (incident.cause == Cause::later_call && finding.runtime().is_framework)
      list.read_text(incident.log.empty() ? incident.error_name : incident.log, finding.process->pid);
  }
  for (const auto& [file, cause] : list.problems())
    supervision.unchecked.push_back({"", file.empty() ? cause : fmt::format("{}: {}", file.string(), cause)});
  return list.faults();
}

void AscendWatch::add_dumps(Supervision& supervision) const {
  std::set<Path> files;
  for (const Path& folder : work_folders_) {
    for (const Path& device : entries_of(folder / importers::exception_folder))
      std::ranges::copy(new_files_in(device), std::inserter(files, files.end()));
  }
  std::vector<LoggedFault> dumps;
  for (const Path& file : files) {
    if (auto dump = importers::fault_of_dump(file); dump && dumps.size() < importers::max_logged_faults)
      dumps.push_back(std::move(*dump));
  }
  const std::vector<LoggedFault> strays = importers::join_dumps(dumps, supervision.faults);
  const bool are_of_other_ranks = current_rank() && strays.size() < dumps.size();
  if (!strays.empty() && !are_of_other_ranks && (has_failed(supervision) || !supervision.faults.empty())) {
    supervision.unchecked.push_back(
        {"",
         fmt::format(
             "Ascend's runtime dumped a failed task meanwhile, and no log shows that it was this program's; "
             "`kautopsy show` reads {}{}",
             strays.front().dump, strays.size() > 1 ? " and the others like it" : "")});
  }
  ProgressLine progress("reading Ascend's dumps", 0);
  for (LoggedFault& fault : supervision.faults) {
    if (fault.dump.empty()) continue;
    importers::read_exception_dump(
        fault, {[&](const importers::StoredTensor& tensor) { return scan_tensor(tensor, progress); },
                [&](std::string_view cause) {
                  supervision.unchecked.push_back({fault.kernel, fmt::format("{}: {}", fault.dump, cause)});
                }});
  }
}

// A process can end before it is seen.
void AscendWatch::note_stray_logs(Supervision& supervision) const {
  for (const Path& file : new_files_in(logs_ / "debug/plog")) {
    const uint32_t pid = importers::pid_of_log(file).value_or(0);
    if (pid == 0 || pids_.contains(pid) || task_status(fmt::format("/proc/{}", pid))) continue;
    supervision.unchecked.push_back(
        {"", fmt::format("Ascend's runtime wrote a log meanwhile, of a process that was not seen to be this "
                         "program's; `kautopsy show` reads {}",
                         file.string())});
    return;
  }
}

// What is too large, or cannot be copied, is named where it lies.
void AscendWatch::copy_into(const Path& run, Supervision& supervision) const {
  uint64_t room = copy_limit_;
  const auto copy = [&](std::string& path, const Path& folder) {
    if (path.empty()) return;
    const Path target = Path("ascend-" + supervision.name) / folder / Path(path).filename();
    try {
      if (!fs::exists(run / target)) {
        const uint64_t size = fs::file_size(path);
        if (size > room) return;
        room -= size;
        store::create_private_folders((run / target).parent_path());
        const store::Draft draft(run);
        fs::copy_file(path, draft.path());
        draft.publish(run / target);
      }
      path = target;
    } catch (const std::system_error& error) {
      supervision.unchecked.push_back(
          {"", fmt::format("{} could not be copied into the run: {}", path, error.code().message())});
    }
  };
  for (LoggedFault& fault : supervision.faults) copy(fault.log, "plog");
  for (LoggedFault& fault : supervision.faults)
    copy(fault.dump, Path(importers::exception_folder) / Path(fault.dump).parent_path().filename());
}

bool AscendWatch::collect(const analysis::Autopsy& autopsy, Supervision& supervision) {
  const size_t known = supervision.unchecked.size();
  pids_.insert(supervision.pid);
  for (const analysis::ProcessSummary& summary : autopsy.processes) {
    if (summary.process->pid != 0) pids_.insert(summary.process->pid);
  }
  supervision.faults = read_logs(autopsy, supervision);
  if (wants_dumps_) add_dumps(supervision);
  if (supervision.faults.empty() && has_failed(supervision)) note_stray_logs(supervision);
  copy_into(autopsy.folder, supervision);
  return !supervision.faults.empty() || supervision.unchecked.size() > known;
}

}  // namespace kautopsy::cli
