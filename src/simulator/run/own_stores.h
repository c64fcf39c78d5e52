// What a program has stored since its last barrier. Its lanes belong to different threads, and only the same
// lane of an equal block is sure to be the same thread's.
#pragma once

#include "simulator/run/bounds.h"

namespace kautopsy::simulator {

class OwnStores {
 public:
  struct Meeting {
    uint32_t lane = 0;
    uint32_t store = 0;  // the instruction
    uint32_t stored_lane = 0;
  };

  void clear() { runs_.clear(); }

  void add(uint32_t instruction, const Part& part) {
    // Scattered stores would cost more than the rest of the kernel, so only the latest count.
    constexpr size_t max_runs = 1024;
    if (runs_.size() >= max_runs) runs_.clear();
    part.for_each_run([&](size_t lane, size_t length) {
      if (runs_.size() >= max_runs) return;
      const uint64_t begin = part.base + part.pointers[lane];
      const uint64_t end = begin + (length * part.width);
      runs_.erase(runs_.upper_bound(begin), runs_.upper_bound(end));
      runs_[end] = {begin, instruction, static_cast<uint32_t>(lane), part.count, part.width};
    });
  }

  // The first lane of a load that reads what another thread may have stored.
  std::optional<Meeting> met_by(const Part& part) const {
    std::optional<Meeting> found;
    if (runs_.empty()) return found;
    part.for_each_run([&](size_t lane, size_t length) {
      const uint64_t begin = part.base + part.pointers[lane];
      for (auto run = runs_.upper_bound(begin);
           !found && run != runs_.end() && run->second.begin < begin + (length * part.width); ++run) {
        const Run& stored = run->second;
        const uint64_t first = std::max(begin, stored.begin);
        const Meeting meeting{static_cast<uint32_t>(lane + ((first - begin) / part.width)),
                              stored.instruction,
                              static_cast<uint32_t>(stored.lane + ((first - stored.begin) / stored.width))};
        if (meeting.lane != meeting.stored_lane || stored.block_size != part.count) found = meeting;
      }
    });
    return found;
  }

 private:
  struct Run {
    uint64_t begin = 0;
    uint32_t instruction = 0;
    uint32_t lane = 0;
    size_t block_size = 0;
    uint32_t width = 0;
  };

  std::map<uint64_t, Run> runs_;  // by their ends
};

}  // namespace kautopsy::simulator
