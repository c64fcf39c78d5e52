// Finding memory by address, and copying it to the host.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "probe/task.h"

namespace kautopsy::probe {

// Ranges of addresses that do not overlap, each with a value. Not thread-safe.
template <class Value, class Address = uint64_t>
class AddressMap {
 public:
  // Returns the values whose place it has taken.
  std::vector<Value> assign(Address begin, Address end, Value value) {
    std::vector<Value> displaced;
    for (auto one = first_ending_after(begin); one != ranges_.end() && one->first < end;)
      displaced.push_back(std::move(ranges_.extract(one++).mapped().value));
    ranges_.insert_or_assign(begin, Entry{end, std::move(value)});
    return displaced;
  }

  void erase(Address begin) { ranges_.erase(begin); }

  // These two give null if there is none.
  Value* starting_at(Address begin) {
    const auto found = ranges_.find(begin);
    return found != ranges_.end() ? &found->second.value : nullptr;
  }

  const Value* at(Address address) const {
    const auto found = first_ending_after(address);
    return found != ranges_.end() && found->first <= address ? &found->second.value : nullptr;
  }

  std::vector<Value> overlapping(Address begin, Address end) const {
    std::vector<Value> values;
    for (auto one = first_ending_after(begin); one != ranges_.end() && one->first < end; ++one)
      values.push_back(one->second.value);
    return values;
  }

  // The last that starts at or before the address, and the first after it.
  std::vector<Value> around(Address address) const {
    std::vector<Value> values;
    const auto after = ranges_.upper_bound(address);
    if (after != ranges_.begin()) values.push_back(std::prev(after)->second.value);
    if (after != ranges_.end()) values.push_back(after->second.value);
    return values;
  }

 private:
  struct Entry {
    Address end;
    Value value;
  };

  auto first_ending_after(Address address) const {
    const auto after = ranges_.upper_bound(address);
    return after != ranges_.begin() && std::prev(after)->second.end > address ? std::prev(after) : after;
  }

  std::map<Address, Entry> ranges_;
};

// Lets faults be located against this memory, and captures read it.
void watch(const std::shared_ptr<Memory>& memory);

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

}  // namespace kautopsy::probe
