#pragma once

#include <kautopsy/kautopsy.h>

namespace kautopsy::library {

// For kautopsy_last_error(). A long message is cut.
void set_error(const char* message) noexcept;

inline kautopsy_status fail(kautopsy_status status, const char* message) noexcept {
  set_error(message);
  return status;
}

}  // namespace kautopsy::library
