// Lets a program that watches itself stop at its first error. The verdict is still the analysis's.
#pragma once

#include <cstdint>

namespace kautopsy::probe {

// Call it once an error is written that nothing later can excuse. Any thread may, under any lock.
void note_certain_error() noexcept;
uint64_t certain_errors() noexcept;

}  // namespace kautopsy::probe
