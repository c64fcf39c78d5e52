#include "c_api/launches.h"

#include <fmt/core.h>

#include <algorithm>

#include "c_api/arguments.h"
#include "c_api/devices.h"
#include "c_api/dumps.h"
#include "c_api/tensors.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "store/operator_schema.h"

namespace kautopsy::probe::api {
namespace {

// A runtime may never end its launches.
constexpr uint64_t max_open_launch_bytes = 64 * mebibyte;
constexpr size_t ended_launches_kept = 32;

// Roughly what it takes in memory.
uint64_t weight_of(const Launch& launch) {
  const Operator& task = *launch.description;
  return sizeof(LiveTask) + sizeof(Operator) + (task.tensors.size() * sizeof(Tensor)) +
         store::codec::size_bound(task);
}

void note_options_that_do_not_apply(const Config& config) {
  if (config.timeout || config.sync || config.snapshot || !config.capture.empty())
    unchecked("", "--timeout, --sync, --snapshot and --capture do not apply to launches through the C API");
}

void note_outputs(const Launch& launch) {
  if (launch.delivery) {
    launch.delivery->close(launch.overflow);
  } else if (looks_for_nonfinite()) {
    note_unjudged_outputs(launch.task, *launch.description, launch.overflow);
  } else {
    note_unfollowed_launch();
  }
}

}  // namespace

Launch unnumbered_launch(KnownTask known) {
  known.description.id = next_id();
  name_tensors(known.description.tensors);
  // Not make_shared: the journal's weak pointer would keep all of its memory until it ages out.
  const Ref<Operator> description(new Defined<Operator>(std::move(known.description)));
  const TaskRef task = new_task();
  task->id = next_id();
  task->name = description->title();
  task->on_stream = stream_of(description->task_key);
  task->stream = task->refer_to(task->on_stream);
  task->operator_id = task->refer_to(description);
  return {.task = task, .description = description, .serial = known.serial};
}

Wants Launches::select_and_record(const Launch& launch, bool tells_accesses) {
  LiveTask& task = *launch.task;
  std::unique_lock lock(numbering_, std::defer_lock);
  Wants wants;
  if (is_watching()) {
    // The record says whether it is checked, so its number must be known before.
    lock.lock();
    wants = select({task.name, other_names_of(*launch.description), next_launch(c_runtime()), task.step});
  }
  if (wants.tools != 0 && !tells_accesses) unchecked(task.name, "its runtime does not submit its accesses");
  // To ask for all is to ask for those that apply.
  if (tells_accesses && (wants.tools & ~memcheck_tool) != 0 && wants.tools != all_tools)
    unchecked(task.name, "only memcheck judges the accesses that a runtime submits");
  task.checked_by = tells_accesses ? wants.tools & memcheck_tool : 0;
  record_launch(launch.task);
  return wants;
}

uint32_t Launches::begin(KnownTask known, bool tells_accesses, Id& handle) {
  Launch launch = unnumbered_launch(std::move(known));
  LiveTask& task = *launch.task;
  task.stack = task.refer_to(current_stack());
  stamp(task, false);
  const Wants wants = select_and_record(launch, tells_accesses);
  if (task.launch == 0U) note_options_that_do_not_apply(process_config());
  if (task.checked_by != 0) launch.judge = std::make_shared<AccessJudge>(launch.task, launch.description);
  if (wants.any()) launch.delivery = std::make_shared<Delivery>(launch.task, launch.description, wants);

  std::vector<Launch> forgotten;
  {
    const std::lock_guard lock(mutex_);
    open_.emplace(task.id, launch);
    for (open_bytes_ += weight_of(launch); open_bytes_ > max_open_launch_bytes; open_.erase(open_.begin())) {
      forgotten_up_to_ = std::max(forgotten_up_to_, open_.begin()->first);
      open_bytes_ -= weight_of(forgotten.emplace_back(open_.begin()->second));
    }
  }
  std::ranges::for_each(forgotten, note_outputs);
  handle = task.id;
  return (launch.delivery ? launch.delivery->wanted() : 0) | (launch.judge ? KAUTOPSY_ACCESSES : 0);
}

const Launch* Launches::find_open(Id handle) const {
  if (const auto found = open_.find(handle); found != open_.end()) return &found->second;
  if (handle <= forgotten_up_to_) return nullptr;
  throw Refusal(KAUTOPSY_ERROR_UNKNOWN_HANDLE, fmt::format("{} is no launch, or it has ended", handle));
}

void Launches::deliver(Id handle, const kautopsy_chunk& chunk) {
  std::unique_lock lock(mutex_);
  const Launch* launch = find_open(handle);
  const std::shared_ptr<Delivery> delivery = launch != nullptr ? launch->delivery : nullptr;
  lock.unlock();
  if (delivery) delivery->add(chunk);
}

void Launches::submit(Id handle, const kautopsy_accesses* batch) {
  std::unique_lock lock(mutex_);
  const Launch* launch = find_open(handle);
  const Launch found = launch != nullptr ? *launch : Launch{};
  lock.unlock();
  try {
    if (found.judge) found.judge->add(batch);
  } catch (const Refusal& refusal) {
    unchecked(found.task->name, fmt::format("a batch of its accesses was refused: {}", refusal.what()));
    throw;
  }
}

void Launches::end(Id handle) {
  std::unique_lock lock(mutex_);
  const Launch* found = find_open(handle);
  const Launch launch = found != nullptr ? *found : Launch{};
  lock.unlock();
  Progress unfailed = Progress::unknown;
  if (!launch.task || launch.task->progress.compare_exchange_strong(unfailed, Progress::complete))
    record_progress(handle, Progress::complete);
  if (!launch.task) return;
  if (launch.description->model == 0) task_table().note_end(launch.description->task_key, launch.serial);
  if (launch.judge) launch.judge->close();
  // It stays open until then, so that the end of a dump waits for it.
  note_outputs(launch);
  retire(handle);
}

void Launches::retire(Id handle) {
  const std::lock_guard lock(mutex_);
  auto node = open_.extract(handle);
  if (node.empty()) return;
  open_bytes_ -= weight_of(node.mapped());
  ended_.emplace_back(std::move(node.mapped())).delivery.reset();
  if (ended_.size() > ended_launches_kept) ended_.pop_front();
}

void Launches::close_deliveries() {
  std::vector<Launch> chosen;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, launch] : open_) {
      if (launch.delivery) chosen.push_back(launch);
    }
  }
  std::ranges::for_each(chosen, note_outputs);
}

std::optional<Launch> Launches::find(Id handle) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(handle); found != open_.end()) return found->second;
  const auto ended = std::ranges::find(ended_, handle, [](const Launch& launch) { return launch.task->id; });
  return ended != ended_.end() ? std::optional(*ended) : std::nullopt;
}

Candidates Launches::running_under(const TaskKey& key) {
  const std::lock_guard lock(mutex_);
  Candidates found;
  for (const auto& [id, launch] : open_) {
    if (launch.description->task_key != key) continue;
    if (!found.launches.empty() && found.launches.back().serial != launch.serial) found.launches.clear();
    found.launches.push_back(launch);
    found.are_all = launch.serial > forgotten_up_to_;
  }
  return found;
}

Candidates Launches::candidates(const KnownTask& known) {
  const std::lock_guard lock(mutex_);
  // A serial is an id, so it tells whether the task existed when launches were forgotten.
  Candidates found{.are_all = known.serial > forgotten_up_to_};
  for (const auto& [id, launch] : open_) {
    if (launch.serial == known.serial) found.launches.push_back(launch);
  }
  const auto last = std::ranges::find(ended_.rbegin(), ended_.rend(), known.serial, &Launch::serial);
  if (found.launches.empty() && last != ended_.rend()) found.launches.push_back(*last);
  return found;
}

std::vector<TaskRef> Launches::around(const LiveTask* launch) {
  const std::lock_guard lock(mutex_);
  std::vector<TaskRef> all;
  all.reserve(open_.size() + ended_.size());
  for (const auto& [id, other] : open_) all.push_back(other.task);
  for (const Launch& other : ended_) all.push_back(other.task);
  const auto precedes_it = [&](const TaskRef& task) {
    return task->stream == launch->stream && task->id < launch->id;
  };
  if (launch != nullptr && std::ranges::any_of(all, precedes_it))
    std::erase_if(all, std::not_fn(precedes_it));
  return all;
}

void Launches::note_overflow(Id handle, Id incident) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(handle); found != open_.end()) found->second.overflow = incident;
}

}  // namespace kautopsy::probe::api
