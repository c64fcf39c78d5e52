// Facts that are worth a line but accuse nobody. Each is written once, and its repeats are counted.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "probe/blocks.h"
#include "probe/probe.h"
#include "probe/record/log.h"

namespace kautopsy::probe {

class Notes {
 public:
  explicit Notes(Log& log) : log_(log) {}

  void failed(const Runtime& runtime, const FailedCall& failure, const Ref<Stack>& stack);
  void unchecked(std::string op, std::string reason);

  // A number in the run that can rise without a record. Nothing once they are used up.
  std::optional<uint32_t> new_counter();
  // Returns its new value.
  uint64_t count(uint32_t counter);
  // For when no verdict needs the earlier ones any more.
  void reuse_counters();

 private:
  void forget_earlier_blocks();

  Log& log_;
  std::recursive_mutex mutex_;
  std::map<std::string, uint32_t> repeats_;
  std::vector<uint64_t> counts_ = std::vector<uint64_t>(store::repeat_counter_count);
  uint32_t counters_used_ = 0;
  BlockChange block_change_;
  std::set<std::pair<std::string, std::string>> unchecked_;
};

}  // namespace kautopsy::probe
