#pragma once

#include <stdexcept>

namespace kautopsy::instrument {

// The kernel has something that no twin can have. The message names it for the user.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kautopsy::instrument
