#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "probe/task.h"

namespace kautopsy::probe {

// The memory that is still in a driver, by allocation id.
class Memories {
 public:
  void add(const std::shared_ptr<Memory>& memory);
  void remove(Id allocation);
  std::shared_ptr<Memory> find(Id allocation);
  std::vector<std::shared_ptr<Memory>> all();

 private:
  std::mutex mutex_;
  std::map<Id, std::weak_ptr<Memory>> live_;
};

inline Memories& memories() { return PerProcess<Memories>::get(); }

// What a launch can reach, through its arguments or through pointers.
std::vector<Ref<Allocation>> allocations_of(const LiveTask& launch);

// The allocations that own the storage of those, each once.
std::vector<Ref<Allocation>> roots_of(const LiveTask& launch);

}  // namespace kautopsy::probe
