#pragma once

#include <stdexcept>

namespace kautopsy {

// The user's arguments or files are at fault, and the message names the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace exit_status {
constexpr int bad_input = 2;
constexpr int finding = 66;
constexpr int internal_failure = 125;
constexpr int cannot_execute = 126;
constexpr int not_found = 127;
constexpr int signal_base = 128;
}  // namespace exit_status

}  // namespace kautopsy
