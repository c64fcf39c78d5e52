// Keeps what the host does to its threads away from a call that is under way.
#pragma once

#include <cfenv>

namespace kautopsy::library {

// While one exists, its thread is not cancelled and does not trap on floating-point exceptions. A fork on
// another thread waits for it, or the child would inherit the locks that it holds in the C library.
class CallScope {
 public:
  CallScope() noexcept;
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

 private:
  int cancel_state_ = 0;
  bool had_traps_;
  std::fenv_t environment_{};
};

}  // namespace kautopsy::library
