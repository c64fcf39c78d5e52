#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "probe/threads.h"

namespace kautopsy::probe {

// Unwinding is the dearest part of recording a launch, and programs launch from few places. So this
// remembers where each return address of a known stack lay. If the innermost is there again, its caller's
// frame has the known size, and so on outwards: comparing the words proves the whole stack.
class Unwinder {
 public:
  // Fills in the caller's return addresses, innermost first, and returns their number.
  [[gnu::noinline]] size_t unwind(std::span<void*> addresses);

 private:
  struct Slot {
    void* const* place;
    void* address;
  };
  using Layout = std::vector<Slot>;

  static Layout learn(const void* frame, size_t most);
  static bool holds(const Layout& layout);

  Mutex mutex_;
  std::unordered_map<const void*, std::vector<Layout>> by_frame_;
  size_t lessons_ = 0;
};

}  // namespace kautopsy::probe
