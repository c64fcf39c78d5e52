// The records that Ascend's overflow detection writes, as the outputs of Opdebug files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/ascend/names.h"

namespace kautopsy::importers {

constexpr std::string_view opdebug_type = "Opdebug";

struct OverflowRecord {
  std::optional<uint32_t> version;  // of a tagged one
  std::string_view unit;
  uint64_t stream = 0;
  uint64_t task = 0;
  uint64_t context = 0;
  uint64_t thread = 0;
  std::vector<uint64_t> status;

  bool names(const Execution& execution) const;
  std::string text() const;
};

// One for each unit that overflowed. Throws InputError.
std::vector<OverflowRecord> parse_overflow_records(std::string_view bytes);

}  // namespace kautopsy::importers
