// Copies of a launch's memory on the host, where they outlive a dead device.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "probe/memory.h"
#include "probe/probe.h"

namespace kautopsy::probe {

// Holds the program back until earlier copies have been let go, unless only the program can bring that about.
void wait_for_room(const std::function<uint64_t()>& bytes_needed);

class Snapshot {
 public:
  // Plans the flight's copies. It may wait for earlier ones to end, so that memory stays bounded.
  explicit Snapshot(Flight& flight);

  // Of a root allocation; nothing if it was not copied.
  std::optional<std::string_view> contents(Id allocation);
  void settle();

 private:
  std::vector<std::pair<Id, std::unique_ptr<Staging>>> copies_;
};

}  // namespace kautopsy::probe
