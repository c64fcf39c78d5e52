// The bytes of one allocation that a task has touched.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "probe/checks.h"
#include "twin/shadows.h"

namespace kautopsy::probe {

// Where two tasks meet.
struct Contact {
  uint64_t offset = 0;
  Touch own = Touch::read;
  Touch theirs = Touch::read;
};

class Footprint {
 public:
  // `words` are as a twin leaves them. Their first grain starts at `origin`.
  Footprint(std::span<const char> words, int64_t origin, uint64_t grain);

  static constexpr uint64_t grains_per_block = 32;
  static constexpr uint64_t block_size = touch_count * sizeof(uint32_t);

  std::optional<Contact> contact_with(const Footprint& other) const;
  std::optional<Contact> contact_with(const Area& region, Touch touch) const;

 private:
  // From the first word with a bit to the last.
  struct Bits {
    int64_t begin = 0;
    int64_t end = 0;
    std::vector<uint32_t> words;
  };

  // The offset of the first byte there that is touched, or else that is not; `end` if there is none.
  int64_t find(const Bits& bits, int64_t begin, int64_t end, bool is_touched) const;
  std::optional<Contact> contact_in(int64_t begin, int64_t end, Touch theirs) const;

  std::array<Bits, touch_count> by_touch_;
  int64_t grain_;
};

}  // namespace kautopsy::probe
