// The order that the program has given to its commands.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace kautopsy::threads {

// For each stream, how many of its commands are over.
class Clock {
 public:
  uint64_t of(uint32_t stream) const { return stream < counts_.size() ? counts_[stream] : 0; }

  void raise(uint32_t stream, uint64_t count) {
    if (stream >= counts_.size()) counts_.resize(stream + 1);
    counts_[stream] = std::max(counts_[stream], count);
  }

  void join(const Clock& other) {
    for (uint32_t stream = 0; stream < other.counts_.size(); ++stream) raise(stream, other.counts_[stream]);
  }

 private:
  std::vector<uint64_t> counts_;
};

// A command's place.
struct Turn {
  uint32_t stream = 0;
  uint64_t number = 0;  // from 1
  Clock past;           // with itself
  Clock host;           // what the host knew to be over, and so what all later commands come after
  std::shared_ptr<void> owner;

  bool is_in(const Clock& clock) const { return number <= clock.of(stream); }
};
using TurnRef = std::shared_ptr<const Turn>;

}  // namespace kautopsy::threads
