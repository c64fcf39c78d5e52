#include "probe/process/unwinder.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <algorithm>
#include <mutex>

#include "probe/process/address_space.h"

namespace kautopsy::probe {
namespace {

// Learning costs several times a plain unwinding, so it stops in a program with ever new stacks.
constexpr size_t max_lessons = 4096;
constexpr size_t max_layouts_per_frame = 64;

}  // namespace

// A sanitizer forbids reading the frames of other functions.
__attribute__((no_sanitize("address", "thread"))) bool Unwinder::holds(const Layout& layout) {
  for (const Slot& slot : layout) {  // NOLINT(readability-use-anyofallof): a lambda would be sanitized
    if (*slot.place != slot.address) return false;
  }
  return true;
}

// Empty unless every return address lies just below its caller's frame, as a call on x86-64 leaves it.
Unwinder::Layout Unwinder::learn(const void* frame, size_t most) {
  unw_context_t context;
  unw_cursor_t cursor;
  if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0) return {};
  Layout layout;
  while (layout.size() < most && unw_step(&cursor) > 0) {
    unw_word_t address = 0;
    unw_word_t caller_frame = 0;
    unw_get_reg(&cursor, UNW_REG_IP, &address);
    unw_get_reg(&cursor, UNW_REG_SP, &caller_frame);
    const uint64_t place = caller_frame - sizeof(void*);
    uint64_t found = 0;
    if (copy_memory(place, &found, sizeof found) != sizeof found || found != address) return {};
    if (place > reinterpret_cast<uint64_t>(frame))
      layout.push_back({pointer_to<void*>(place), pointer_to<void>(address)});
  }
  return layout;
}

size_t Unwinder::unwind(std::span<void*> addresses) {
  const void* frame = __builtin_frame_address(0);
  const auto copy_out = [&](const Layout& layout) {
    return std::ranges::transform(layout, addresses.begin(), &Slot::address).out - addresses.begin();
  };
  bool may_learn = false;
  {
    const std::lock_guard lock(mutex_);
    const auto known = by_frame_.find(frame);
    if (known != by_frame_.end()) {
      if (const auto layout = std::ranges::find_if(known->second, holds); layout != known->second.end())
        return copy_out(*layout);
    }
    may_learn = (known == by_frame_.end() || known->second.size() < max_layouts_per_frame) &&
                lessons_++ < max_lessons;
  }
  Layout layout = may_learn ? learn(frame, addresses.size()) : Layout();
  if (layout.empty()) return std::max(unw_backtrace(addresses.data(), static_cast<int>(addresses.size())), 0);
  const std::lock_guard lock(mutex_);
  return copy_out(by_frame_[frame].emplace_back(std::move(layout)));
}

}  // namespace kautopsy::probe
