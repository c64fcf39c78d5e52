#include "importers/ascend/fault_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/text_file.h"

namespace kautopsy::importers {
namespace {

constexpr size_t max_failed_cores = 128;
constexpr size_t max_logged_arguments = 512;

template <class T>
bool may_be_equal(const T& a, const T& b) {
  return a == b || a == T{} || b == T{};
}

template <class T>
void fill_gap(T& gap, const T& value) {
  if (gap == T{}) gap = value;
}

bool may_share_process(const LoggedFault& a, const LoggedFault& b) {
  if (a.pid != 0 && b.pid != 0) return a.pid == b.pid && may_be_equal(a.rank, b.rank);
  return may_be_equal(a.rank, b.rank) && may_be_equal(a.device, b.device);
}

void fill_gaps(LoggedFault& fault, const LoggedFault& more) {
  const auto fill = [&](auto... members) { (fill_gap(fault.*members, more.*members), ...); };
  fill(&LoggedFault::pid, &LoggedFault::rank, &LoggedFault::device, &LoggedFault::stream, &LoggedFault::task,
       &LoggedFault::kernel, &LoggedFault::arguments, &LoggedFault::time);
  if (fault.kind.empty()) fill(&LoggedFault::kind, &LoggedFault::code);
  if (fault.line == 0) fill(&LoggedFault::log, &LoggedFault::line);
  for (const FailedCore& core : more.cores) {
    if (fault.cores.size() < max_failed_cores && std::ranges::count(fault.cores, core) == 0)
      fault.cores.push_back(core);
  }
}

// A prefix tells the rank and the runtime tells the pid, and seldom on the same line.
void complete_speakers(std::vector<LogMessage>& messages) {
  std::map<uint32_t, std::set<uint32_t>> ranks_of_pid;
  std::map<uint32_t, std::set<uint32_t>> pids_of_rank;
  for (const auto& [topic, speaker, facts, chip, mark] : messages) {
    if (!speaker.rank || speaker.pid == 0) continue;
    ranks_of_pid[speaker.pid].insert(*speaker.rank);
    pids_of_rank[*speaker.rank].insert(speaker.pid);
  }
  for (LogMessage& message : messages) {
    Speaker& speaker = message.speaker;
    if (const auto& ranks = ranks_of_pid[speaker.pid]; !speaker.rank && ranks.size() == 1) {
      speaker.rank = *ranks.begin();
    } else if (speaker.rank && speaker.pid == 0 && pids_of_rank[*speaker.rank].size() == 1) {
      speaker.pid = *pids_of_rank[*speaker.rank].begin();
    }
    std::tie(message.facts.rank, message.facts.pid) = std::tie(speaker.rank, speaker.pid);
  }
}

void require_text(std::string_view start) {
  // A terminal's recording has a stray zero or two.
  constexpr ptrdiff_t most_zeros = 8;
  if (std::ranges::count(start.substr(0, kibibyte), '\0') > most_zeros) throw NoText();
}

// The cores that waited for the one that failed say only this.
bool is_vague(const FailedCore& core) {
  return core.cause.empty() || lower_case(core.cause).starts_with("timeout or trap");
}

}  // namespace

std::string FaultList::read_file(const Path& file, ProgressLine& progress) {
  TextInput input(file, &progress);
  LogMessages messages = read_log_messages([&, is_first = true]() mutable {
    const std::string_view piece = input.next();
    if (std::exchange(is_first, false)) require_text(piece);
    return piece;
  });
  const std::string first_error = messages.first_error;
  const bool has_failed_call =
      std::ranges::count(messages.all, LogMessage::Topic::failed_call, &LogMessage::topic) > 0;
  add_all(std::move(messages), file);
  if (!in_this_log_.empty() || has_failed_call || first_error.empty()) return "";
  return "it tells of no kernel's fault, and its other errors are not read. The first is at " + first_error;
}

void FaultList::read_text(std::string_view text, uint32_t pid) {
  LogMessages messages = read_log_messages([&] { return std::exchange(text, {}); });
  for (LogMessage& message : messages.all) message.speaker = {.pid = pid};
  add_all(std::move(messages), "");
}

void FaultList::add_all(LogMessages messages, const Path& file) {
  const bool was_full = is_full_;
  in_this_log_.clear();
  last_kept_.clear();
  complete_speakers(messages.all);
  for (LogMessage& message : messages.all) {
    message.facts.log = file;
    add(message);
  }
  while (!open_.empty()) close(Speaker(open_.begin()->first));
  add_assertions(messages.all, file);
  if (messages.is_cut_short) {
    problems_.emplace_back(
        file, fmt::format("only its start was read: the limits are {} messages about faults, and "
                          "{} processes and threads",
                          max_log_messages, max_log_speakers));
  }
  if (is_full_ && !was_full)
    problems_.emplace_back(file,
                           fmt::format("the faults after the first {} are left out", max_logged_faults));
}

void FaultList::add(LogMessage& message) {
  using Topic = LogMessage::Topic;
  const LoggedFault& facts = message.facts;
  switch (message.topic) {
    case Topic::opening: close(message.speaker); break;
    case Topic::core: add_core(message); break;
    case Topic::cause:
      if (const auto open = open_.find(message.speaker);
          open != open_.end() && !open->second.fault.cores.empty()) {
        fill_gap(open->second.fault.cores.back().cause, facts.cores.front().cause);
        fill_gap(open->second.fault.cores.back().block, facts.cores.front().block);
      }
      break;
    case Topic::kind: fill_gaps(open_[message.speaker].fault, facts); break;
    case Topic::task: add_task(message); break;
    case Topic::arguments: add_arguments(message); break;
    case Topic::assertion: break;
    case Topic::failed_call:
      failed_calls_.try_emplace({facts.pid == 0, !facts.rank, facts.pid, facts.rank, facts.device}, facts);
      break;
  }
}

void FaultList::add_core(LogMessage& message) {
  if (const auto open = open_.find(message.speaker);
      open != open_.end() && !open->second.fault.cores.empty()) {
    if (open->second.chip != message.chip || !open->second.fault.kind.empty()) close(message.speaker);
  }
  Draft& draft = open_[message.speaker];
  if (draft.fault.cores.empty()) std::tie(draft.chip, draft.serial) = std::tie(message.chip, message.mark);
  // Its cause is still to come, so it cannot be compared with the others yet.
  const FailedCore core = std::exchange(message.facts.cores, {}).front();
  if (draft.fault.cores.size() < max_failed_cores) draft.fault.cores.push_back(core);
  fill_gaps(draft.fault, message.facts);
}

// This message comes last, though perhaps from another thread.
void FaultList::add_task(LogMessage& message) {
  const Speaker& speaker = message.speaker;
  auto open = open_.find(speaker);
  if (open == open_.end()) {
    const auto first = open_.lower_bound({speaker.rank, speaker.pid, 0});
    const auto end = open_.upper_bound({speaker.rank, speaker.pid, UINT32_MAX});
    if (first != end && std::next(first) == end) open = first;
  }
  Draft draft{message.facts, message.mark};
  if (open != open_.end() && may_be_equal(open->second.fault.task, draft.fault.task)) {
    fill_gaps(draft.fault, open->second.fault);
    std::tie(draft.chip, draft.serial) = std::tie(open->second.chip, open->second.serial);
    open_.erase(open);
  }
  const size_t known = in_this_log_.size();
  keep(std::move(draft));
  if (in_this_log_.size() > known) last_kept_[speaker] = in_this_log_.back();
}

// Releases differ in whether they come before the task's message or after it.
void FaultList::add_arguments(LogMessage& message) {
  const auto last = last_kept_.find(message.speaker);
  LoggedFault& fault = open_.contains(message.speaker) || last == last_kept_.end()
                           ? open_[message.speaker].fault
                           : kept_[last->second].fault;
  const std::vector<uint64_t>& words = message.facts.arguments;
  if (message.mark == fault.arguments.size() && fault.arguments.size() < max_logged_arguments)
    fault.arguments.insert(fault.arguments.end(), words.begin(), words.end());
}

// A kernel prints these to the program's output, where only a launcher can have told whose they are.
void FaultList::add_assertions(std::span<const LogMessage> messages, const Path& file) {
  const std::set<size_t> faults(in_this_log_.begin(), in_this_log_.end());
  const LoggedFault* stray = nullptr;
  for (const LogMessage& message : messages) {
    if (message.topic != LogMessage::Topic::assertion) continue;
    std::vector<size_t> owners;
    std::ranges::copy_if(faults, std::back_inserter(owners),
                         [&](size_t index) { return may_share_process(kept_[index].fault, message.facts); });
    if (owners.size() == 1) fill_gap(kept_[owners.front()].fault.assertion, message.facts.assertion);
    if (owners.size() != 1) fill_gap(stray, &message.facts);
  }
  if (stray != nullptr) {
    problems_.emplace_back(file, fmt::format("line {} has an assertion, and does not say of which fault: {}",
                                             stray->line, stray->assertion));
  }
}

void FaultList::close(const Speaker& speaker) {
  auto open = open_.extract(speaker);
  if (open && open.mapped().fault.line != 0) keep(std::move(open.mapped()));
}

void FaultList::keep(Draft draft) {
  const LoggedFault& fault = draft.fault;
  auto same = std::ranges::find_if(kept_, [&](const Draft& known) {
    const LoggedFault& other = known.fault;
    if (!may_share_process(fault, other) || !may_be_equal(fault.device, other.device) ||
        !may_be_equal(fault.kernel, other.kernel))
      return false;
    if (fault.task && other.task)
      return fault.task == other.task && fault.stream == other.stream &&
             may_be_equal(draft.wraps, known.wraps);
    return may_be_equal(fault.kind, other.kind) && may_be_equal(draft.serial, known.serial) &&
           may_be_equal(draft.chip, known.chip);
  });
  if (same != kept_.end()) {
    fill_gaps(same->fault, fault);
    fill_gap(same->wraps, draft.wraps);
    if (!same->serial) std::tie(same->chip, same->serial) = std::tie(draft.chip, draft.serial);
  } else if (kept_.size() < max_logged_faults) {
    same = kept_.insert(same, std::move(draft));
  } else {
    is_full_ = true;
    return;
  }
  in_this_log_.push_back(same - kept_.begin());
}

std::vector<LoggedFault> FaultList::faults() const {
  std::vector<LoggedFault> faults;
  faults.reserve(kept_.size());
  for (const Draft& draft : kept_) faults.push_back(draft.fault);
  // A failed call is a fault of its own only if nothing better is known of its process.
  for (const auto& [caller, call] : failed_calls_) {
    bool is_explained = false;
    for (LoggedFault& fault : faults) {
      if (!may_share_process(fault, call)) continue;
      is_explained = true;
      if (call.pid == fault.pid && call.rank == fault.rank) fill_gap(fault.device, call.device);
      if (fault.kind.empty()) std::tie(fault.kind, fault.code) = std::tie(call.kind, call.code);
    }
    if (!is_explained && faults.size() < max_logged_faults) faults.push_back(call);
  }
  for (LoggedFault& fault : faults) std::ranges::stable_sort(fault.cores, {}, is_vague);
  std::ranges::stable_sort(
      faults, {}, [](const LoggedFault& fault) { return std::pair(fault.time.empty(), fault.time); });
  return faults;
}

}  // namespace kautopsy::importers
