#include "probe/record/notes.h"

#include <fmt/core.h>

#include <utility>

#include "probe/incidents.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

constexpr size_t max_log_size = 32 * kibibyte;
constexpr size_t max_unchecked = 1000;

// By contents, since a stack gets a new id after a library has been unloaded.
std::string key_of(const FailedCall& failure, const Ref<Stack>& stack) {
  std::string key = fmt::format("{} {} {} {} {}", failure.call, failure.code, failure.op, failure.parameter,
                                failure.build_log.value_or(""));
  if (stack) {
    for (const Frame& frame : stack->frames)
      key += fmt::format(" {} {} {} {}", frame.module, frame.offset, frame.file, frame.line);
  }
  return store::content_hash(key);
}

}  // namespace

void Notes::failed(const Runtime& runtime, const FailedCall& failure, const Ref<Stack>& stack) {
  const std::string key = key_of(failure, stack);
  std::unique_lock lock(mutex_);
  forget_earlier_blocks();
  if (const auto known = repeats_.find(key); known != repeats_.end()) {
    count(known->second);
    return;
  }
  const std::optional<uint32_t> counter = new_counter();
  if (!counter) {
    unchecked("", fmt::format("failed calls beyond the first {} different ones were not recorded",
                              repeats_.size()));
    return;
  }
  repeats_.emplace(key, *counter);
  count(*counter);
  lock.unlock();

  IncidentDraft draft(failure.build_log ? Cause::failed_build : Cause::failed_call);
  draft.api = runtime.api();
  draft.thread = this_thread().id;
  draft.stack = draft.refer_to(stack);
  draft.call = failure.call;
  draft.op = failure.op;
  draft.parameter = failure.parameter;
  draft.error_code = failure.code;
  draft.error_name = runtime.error_name(failure.code);
  draft.log = failure.build_log.value_or("");
  if (draft.log.size() > max_log_size) draft.log = draft.log.substr(0, max_log_size) + "\n[the rest is cut]";
  draft.program = draft.refer_to(failure.program);
  draft.counter = counter;
  draft.keep();
}

std::optional<uint32_t> Notes::new_counter() {
  const std::lock_guard lock(mutex_);
  if (counters_used_ == counts_.size()) return std::nullopt;
  if (std::exchange(counts_.at(counters_used_), 0) != 0) log_.set(store::repeat_counter(counters_used_), 0);
  return counters_used_++;
}

void Notes::reuse_counters() {
  const std::lock_guard lock(mutex_);
  counters_used_ = 0;
}

void Notes::forget_earlier_blocks() {
  if (!block_change_.has_happened()) return;
  repeats_.clear();
  unchecked_.clear();
}

uint64_t Notes::count(uint32_t counter) {
  const std::lock_guard lock(mutex_);
  log_.set(store::repeat_counter(counter), ++counts_.at(counter));
  return counts_.at(counter);
}

void Notes::unchecked(std::string op, std::string reason) {
  const std::lock_guard lock(mutex_);
  forget_earlier_blocks();
  if (unchecked_.size() >= max_unchecked)
    std::tie(op, reason) = std::pair("", "more went unchecked than can be listed");
  if (unchecked_.emplace(op, reason).second) log_.keep(Unchecked{op, reason});
}

}  // namespace kautopsy::probe
