#include "c_api/task_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "c_api/arguments.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "store/operator_schema.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_one_offs = 65'536;
constexpr uint64_t max_one_off_bytes = 64 * mebibyte;
constexpr uint64_t max_task_bytes = 4 * mebibyte;

[[noreturn]] void refuse_unknown_model(uint64_t model) {
  throw Refusal(KAUTOPSY_ERROR_UNKNOWN_HANDLE, fmt::format("no task of model {} is recorded", model));
}

}  // namespace

void refuse_unknown(const TaskKey& key) {
  throw Refusal(KAUTOPSY_ERROR_UNKNOWN_TASK,
                key_text(key) + " is unknown: it was never recorded, was unloaded, or has aged out");
}

// A stream's tasks get neighbouring buckets, since they are mostly looked up in order.
size_t TaskTable::KeyHash::operator()(const TaskKey& key) const noexcept {
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  uint64_t hash = 0;
  for (const uint64_t part : {uint64_t{key.device}, key.stream, key.context ? *key.context + uint64_t{1} : 0,
                              key.thread ? *key.thread + uint64_t{1} : 0}) {
    hash = (hash + part) * golden_ratio;
    hash ^= hash >> 32;
  }
  return hash + key.task;
}

TaskTable::Stored TaskTable::encoded(Operator task) {
  const uint64_t model = std::exchange(task.model, 0);
  task.task_key = {};
  const std::string bytes = store::encode(task);
  require_at_most(bytes.size(), max_task_bytes, "the size of all that describes the task");
  Stored stored{.size = static_cast<uint32_t>(bytes.size()), .model = model};
  stored.bytes = std::make_unique_for_overwrite<char[]>(bytes.size());  // NOLINT(modernize-avoid-c-arrays)
  bytes.copy(stored.bytes.get(), bytes.size());
  return stored;
}

TaskTable::Map::iterator TaskTable::held_by(uint64_t model, const TaskKey& key) {
  const auto [first, end] = tasks_.equal_range(key);
  const auto found = std::find_if(first, end, [&](const auto& entry) { return entry.second.model == model; });
  return found != end ? found : tasks_.end();
}

TaskTable::Map::iterator TaskTable::winner(const TaskKey& key) {
  const auto rank = [](const auto& entry) {
    return std::pair(!entry.second.has_ended, entry.second.keyed_at);
  };
  auto ended = tasks_.end();
  for (TaskKey wider = key;; (wider.thread ? wider.thread : wider.context).reset()) {
    const auto [first, end] = tasks_.equal_range(wider);
    const auto best = std::ranges::max_element(first, end, {}, rank);
    if (best != end && !best->second.has_ended) return best;
    if (best != end && ended == tasks_.end()) ended = best;
    if (!wider.thread && !wider.context) return ended;
  }
}

void TaskTable::set_bytes(Stored& stored, Stored from) {
  if (stored.model == 0) one_off_bytes_ += uint64_t{from.size} - stored.size;
  stored.bytes = std::move(from.bytes);
  stored.size = from.size;
}

void TaskTable::add(Operator task) {
  const TaskKey key = task.task_key;
  Stored fresh = encoded(std::move(task));
  const uint64_t model = fresh.model;
  const std::lock_guard lock(mutex_);
  const Id serial = next_id();
  if (model == 0) one_offs_.emplace_back(key, serial);
  auto entry = held_by(model, key);
  if (entry == tasks_.end()) {
    entry = tasks_.emplace(key, Stored{.model = model});
    try {
      if (model != 0) models_[model].push_back(&entry->first);
    } catch (const std::bad_alloc&) {
      tasks_.erase(entry);
      throw;
    }
  }
  Stored& stored = entry->second;
  set_bytes(stored, std::move(fresh));
  stored.has_ended = false;
  stored.serial = stored.keyed_at = serial;
  age();
}

void TaskTable::age() {
  for (; one_offs_.size() > max_one_offs || one_off_bytes_ > max_one_off_bytes; one_offs_.pop_front()) {
    const auto entry = held_by(0, one_offs_.front().first);
    if (entry == tasks_.end() || entry->second.serial != one_offs_.front().second) continue;
    one_off_bytes_ -= entry->second.size;
    tasks_.erase(entry);
  }
}

std::optional<KnownTask> TaskTable::find(const TaskKey& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = winner(key);
  if (entry == tasks_.end()) return std::nullopt;
  const Stored& stored = entry->second;
  KnownTask task{store::decode<Operator>({stored.bytes.get(), stored.size}).value_or(Operator{}),
                 stored.serial};
  task.description.task_key = entry->first;
  task.description.model = stored.model;
  return task;
}

void TaskTable::replace(KnownTask task) {
  const TaskKey key = task.description.task_key;
  Stored fresh = encoded(std::move(task.description));
  const std::lock_guard lock(mutex_);
  const auto entry = held_by(fresh.model, key);
  if (entry == tasks_.end() || entry->second.serial != task.serial) refuse_unknown(key);
  set_bytes(entry->second, std::move(fresh));
  age();
}

void TaskTable::note_end(const TaskKey& key, Id serial) {
  const std::lock_guard lock(mutex_);
  const auto entry = held_by(0, key);
  if (entry != tasks_.end() && entry->second.serial == serial) entry->second.has_ended = true;
}

void TaskTable::change_keys(uint64_t model, std::span<const TaskKey> from, std::span<const TaskKey> to) {
  const std::unordered_set<TaskKey, KeyHash> freed(from.begin(), from.end());
  require(freed.size() == from.size(), "a key is given two new ones");
  std::unordered_set<TaskKey, KeyHash> taken;
  std::vector<Map::node_type> nodes;
  nodes.reserve(from.size());
  const std::lock_guard lock(mutex_);
  if (!models_.contains(model)) refuse_unknown_model(model);
  for (size_t index = 0; index < from.size(); ++index) {
    if (held_by(model, from[index]) == tasks_.end()) refuse_unknown(from[index]);
    const TaskKey& key = to[index];
    if (!taken.insert(key).second || (!freed.contains(key) && held_by(model, key) != tasks_.end()))
      throw Refusal(KAUTOPSY_ERROR_KEY_IN_USE,
                    fmt::format("model {} would have {} twice", model, key_text(key)));
  }
  for (const TaskKey& key : from) nodes.push_back(tasks_.extract(held_by(model, key)));
  for (size_t index = 0; index < nodes.size(); ++index) {
    nodes[index].key() = to[index];
    nodes[index].mapped().keyed_at = next_id();
    tasks_.insert(std::move(nodes[index]));
  }
}

size_t TaskTable::unload(uint64_t model) {
  const std::lock_guard lock(mutex_);
  const auto keys = models_.extract(model);
  if (keys.empty()) refuse_unknown_model(model);
  for (const TaskKey* key : keys.mapped()) tasks_.erase(held_by(model, *key));
  return keys.mapped().size();
}

}  // namespace kautopsy::probe::api
