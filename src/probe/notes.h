// Facts that are worth a line but accuse nobody. Each is written once, and its repeats are counted.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>

#include "probe/log.h"
#include "probe/probe.h"

namespace kautopsy::probe {

class Notes {
 public:
  explicit Notes(Log& log) : log_(log) {}

  void failed(const Runtime& runtime, const FailedCall& failure, const Ref<Stack>& stack);
  void unchecked(std::string op, std::string reason);

 private:
  struct Repeats {
    uint32_t counter;
    uint64_t count;
  };

  Log& log_;
  std::mutex mutex_;
  std::map<std::string, Repeats> repeats_;
  std::set<std::pair<std::string, std::string>> unchecked_;
};

}  // namespace kautopsy::probe
