// The tasks that a key can stand for. There may be millions, so each is one encoded string until it is used.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "model/operator.h"
#include "probe/threads.h"

namespace kautopsy::probe::api {

struct KnownTask {
  Operator description;
  Id serial = 0;  // stays when its key or its addresses change
};

// Thread-safe. A key can have one task of each model and a one-off task. A live task wins over a one-off task
// that has ended, and otherwise the last to take the key wins. A sub-task's key also finds the whole task.
class TaskTable {
 public:
  void add(Operator task);
  std::optional<KnownTask> find(const TaskKey& key);
  // Refuses a task that is no longer there.
  void replace(KnownTask task);
  void note_end(const TaskKey& key, Id serial);
  void change_keys(uint64_t model, std::span<const TaskKey> from, std::span<const TaskKey> to);
  // Returns how many tasks it had.
  size_t unload(uint64_t model);

 private:
  struct Stored {
    std::unique_ptr<char[]> bytes;  // NOLINT(modernize-avoid-c-arrays): a std::string takes 20 bytes more
    uint32_t size = 0;
    bool has_ended = false;
    uint64_t model = 0;
    Id serial = 0;
    Id keyed_at = 0;
  };
  struct KeyHash {
    size_t operator()(const TaskKey& key) const noexcept;
  };
  using Map = std::unordered_multimap<TaskKey, Stored, KeyHash>;

  static Stored encoded(Operator task);
  Map::iterator held_by(uint64_t model, const TaskKey& key);
  Map::iterator winner(const TaskKey& key);
  void set_bytes(Stored& stored, Stored from);
  void age();

  std::mutex mutex_;
  Map tasks_;
  // The keys inside `tasks_`, whose nodes never move.
  std::unordered_map<uint64_t, std::deque<const TaskKey*>> models_;
  std::deque<std::pair<TaskKey, Id>> one_offs_;  // oldest first, with those that were replaced
  uint64_t one_off_bytes_ = 0;
};

inline TaskTable& task_table() { return PerProcess<TaskTable>::get(); }

[[noreturn]] void refuse_unknown(const TaskKey& key);

}  // namespace kautopsy::probe::api
