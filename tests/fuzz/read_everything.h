#pragma once

#include <string>

#include "store/files.h"

namespace kautopsy::testing {

// Does all that `show` can do with a run or a capture, and returns the JSON, or nothing after an InputError.
// Any other exception is a fault of the readers.
std::string read_everything(const store::Path& folder);

// Turns arbitrary bytes into records with valid checksums, to reach the code behind them.
// Each record is a type byte, two bytes of size and the payload.
void save_as_records(std::string_view bytes, const store::Path& file);

// The reverse, for an intact segment.
std::string to_unframed(const store::Path& file);

}  // namespace kautopsy::testing
