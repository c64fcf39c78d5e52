// Copies of a launch's memory on the host, where they outlive a dead device.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "probe/probe.h"

namespace kautopsy::probe {

// Holds the program back until earlier copies have been let go, unless only the program can bring that about.
void wait_for_room(const std::function<uint64_t()>& bytes_needed);

// The destination of one copy. If it is destroyed while the device may still write to it, the memory
// is put aside until the copy has ended.
class Staging {
 public:
  explicit Staging(uint64_t size);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  char* destination() const { return memory_.get(); }
  std::shared_ptr<Work>& work() { return work_; }
  // Lets go of the driver's handle if the copy has ended, and says whether it has.
  bool settle();
  // Nothing unless the copy is complete.
  std::optional<std::string_view> contents();

  // The size of the copies that have not been seen to end.
  static uint64_t unsettled_bytes();
  static void free_abandoned();

 private:
  uint64_t size_;
  std::shared_ptr<char> memory_;
  std::mutex mutex_;
  std::shared_ptr<Work> work_;
  bool settled_ = false;
  bool complete_ = false;
};

class Snapshot {
 public:
  // Plans the copies. It may wait for earlier ones to end, so that memory stays bounded.
  Snapshot(const Flight& flight, std::vector<Submission::Copy>& copies);

  // Of a root allocation; nothing if it was not copied.
  std::optional<std::string_view> contents(Id allocation);
  void settle();

 private:
  std::vector<std::pair<Id, std::unique_ptr<Staging>>> copies_;
};

}  // namespace kautopsy::probe
