// Most accesses are plain ones to whole words, in the same object as their site's last. This is the short way
// through all checks for those.
#pragma once

#include <cstring>

#include "simulator/threads/block.h"
#include "simulator/threads/history.h"

namespace kautopsy::threads {

// An object, with the shadows of its first word.
struct alignas(64) Window {
  uint64_t turn = 0;  // of the block for which it is open
  uint64_t begin = 0;
  uint64_t size = 0;
  Mark* marks = nullptr;
  ByteState* states = nullptr;
  Cell* cells = nullptr;
  uint64_t visit = 0;  // its site's, without the tick and the thread
  uint64_t misalignment = 0;
};

// Not a part of the Checker, so that an access finds its window without following pointers.
struct Windows {
  uint64_t turn = 0;
  const Tick* now = nullptr;
  Horizon global{};
  std::array<Window, most_sites> by_site;
};
[[gnu::visibility("hidden")]] extern Windows windows;

// Makes all checks of the access if they find nothing. Otherwise they must all be made the long way.
template <bool writes, uint64_t words>
bool passes_through(const Window& window, const Thread& thread, uint64_t address, uint64_t origin) {
  constexpr uint64_t size = words * word_size;
  static constexpr auto defined = [] {
    std::array<ByteState, size> states{};
    states.fill(ByteState::defined);
    return states;
  }();
  const uint64_t offset = address - window.begin;
  if (window.turn != windows.turn || origin - window.begin > window.size || offset > window.size - size ||
      (address & window.misalignment) != 0)
    return false;
  const auto visit = [&](Horizon horizon) {
    if (window.cells == nullptr) return true;
    const Tick now = *windows.now;
    const auto own =
        std::bit_cast<Visit>(window.visit | std::bit_cast<uint64_t>(visit_of(now, 0, thread.index, 0, 0)));
    Cell* cells = window.cells + (offset / word_size);
    // The next threads mostly touch the next words, and their cells are eight times as large.
    __builtin_prefetch(cells + 16, 1);
    return now <= last_tick && visit_plainly(cells[0], own, writes, horizon) &&
           (words == 1 || visit_plainly(cells[1], own, writes, horizon));
  };
  if (window.marks != nullptr) {
    const std::span<Mark, size> marks(window.marks + offset, size);
    const std::array<Mark, size> clean{};
    if (!writes && std::memcmp(marks.data(), clean.data(), sizeof clean) != 0) return false;
    if (!visit(shared_horizon(thread.owner->order))) return false;
    if (writes) std::ranges::fill(marks, 0);
    return true;
  }
  if (!writes && window.states != nullptr && std::memcmp(window.states + offset, defined.data(), size) != 0)
    return false;
  if (!visit(windows.global)) return false;
  if (writes && window.states != nullptr) std::memcpy(window.states + offset, defined.data(), size);
  return true;
}

template <bool writes>
bool passes_through_window(const Thread& thread, const Site& site, uint64_t pointer, uint64_t origin) {
  const Window& window = windows.by_site[site.number];
  return site.size == word_size
             ? passes_through<writes, 1>(window, thread, untagged(pointer), untagged(origin))
             : passes_through<writes, 2>(window, thread, untagged(pointer), untagged(origin));
}

}  // namespace kautopsy::threads
