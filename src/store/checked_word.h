// A 48-bit number and a 16-bit check in one word. One store replaces it, so neither a reader nor SIGKILL
// can catch it half-written, and damage still shows.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

namespace kautopsy::store {

constexpr uint64_t to_checked_word(uint64_t value) {
  constexpr uint64_t value_mask = (uint64_t{1} << 48) - 1;
  value &= value_mask;
  return value | (((value + 1) * 0x9e3779b97f4a7c15) & ~value_mask);
}

constexpr std::optional<uint64_t> from_checked_word(uint64_t word) {
  const uint64_t value = word << 16 >> 16;
  return to_checked_word(value) == word ? std::optional(value) : std::nullopt;
}

inline void store_checked_word(void* place, uint64_t value) {
  std::atomic_ref(*static_cast<uint64_t*>(place)).store(to_checked_word(value), std::memory_order_release);
}

}  // namespace kautopsy::store
