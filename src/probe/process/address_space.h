// What is loaded and mapped in this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probe/process.h"

namespace kautopsy::probe {

// The exported symbol that covers the address, or empty.
std::string symbol_at(uint64_t address);

// Rises whenever a library is unloaded, after which an address can mean other code.
uint64_t unload_count();

// The mappings at the time of construction.
class Mappings {
 public:
  Mappings();

  bool is_executable(uint64_t address) const;
  // From `address` to the end of its mapping; 0 if that cannot be read.
  uint64_t readable_bytes(uint64_t address) const;

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
    bool readable;
    bool executable;
  };

  const Range* range_at(uint64_t address) const;

  std::vector<Range> ranges_;
};

}  // namespace kautopsy::probe
