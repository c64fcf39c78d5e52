// What is loaded and mapped in this process.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kautopsy::probe {

struct LoadedModule {
  std::string path;
  std::string build_id;
  uint64_t bias = 0;  // run-time address less ELF address
};

std::optional<LoadedModule> module_at(uint64_t address);

// The exported symbol that covers the address, or empty.
std::string symbol_at(uint64_t address);

// Rises whenever a library is unloaded, after which an address can mean other code.
uint64_t unload_count();

// Reads memory that may be unmapped, or backed by a file that has shrunk. Returns how much there was.
size_t copy_memory(uint64_t address, void* destination, size_t size);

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

template <class T>
T* pointer_to(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): addresses are our data
}

}  // namespace kautopsy::probe
