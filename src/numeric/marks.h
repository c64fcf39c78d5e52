#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "model/tensor.h"

namespace kautopsy::numeric {

// Which elements of a tensor are not finite.
class Marks {
 public:
  // The elements from 64 * number on, the first in the lowest bit.
  struct Word {
    uint64_t number = 0;
    uint64_t nan = 0;
    uint64_t infinite = 0;
    uint64_t negative = 0;  // of those two
  };

  // Words come in rising order, and one may come twice. An empty one is dropped.
  void append(const Word& word);

  bool empty() const { return words_.empty(); }
  uint64_t count(Special value) const;
  // The lowest index in [begin, end).
  std::optional<uint64_t> first(Special value, uint64_t begin = 0, uint64_t end = UINT64_MAX) const;
  std::optional<uint64_t> last(Special value) const;
  // Visits each longest run [begin, end) of the value in rising order, until `visit` returns false.
  void for_each_run(Special value, const std::function<bool(uint64_t begin, uint64_t end)>& visit) const;

  // Those that `earlier` does not have with the same value and sign, and all in [begin, end).
  Marks since(const Marks& earlier, uint64_t begin = 0, uint64_t end = 0) const;
  // Those whose index modulo `lanes` has its bit in `chosen`. The last bit is for all beyond.
  Marks in_lanes(uint64_t lanes, uint64_t chosen) const;
  // Whether `other` has some mark wherever this has the value.
  bool lies_within(Special value, const Marks& other) const;

 private:
  std::vector<Word> words_;
};

}  // namespace kautopsy::numeric
