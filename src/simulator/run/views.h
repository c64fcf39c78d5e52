// How a pointer names its object, and which bytes that object has.
#pragma once

#include "simulator/launch.h"

namespace kautopsy::simulator {

// A pointer has its object's number plus 1 in its upper bits, so arithmetic keeps its origin. Where those
// are 0, it is an address of the host's.
constexpr uint32_t origin_shift = 48;
constexpr uint32_t max_objects = (1U << (64 - origin_shift)) - 2;

constexpr uint64_t pointer_to_object(uint64_t object) {
  return ((object + 1) << origin_shift) + (uint64_t{1} << (origin_shift - 1));
}

// Offsets are in bytes from the object's pointer.
class View {
 public:
  View(const Object& object, const Storage& storage);

  uint64_t address() const { return address_; }
  // Just after its last element.
  int64_t end() const { return end_; }
  bool is_dense() const { return gaps_.empty(); }
  bool has(int64_t offset, int64_t size) const;
  bool storage_has(int64_t offset, int64_t size) const {
    return offset >= storage_begin_ && offset <= storage_end_ - size;
  }

 private:
  // An axis whose stride is more than what the axes inside it fill.
  struct Gap {
    int64_t stride;
    int64_t filled;
  };

  uint64_t address_;
  int64_t end_ = 0;
  bool has_whole_storage_;
  int64_t storage_begin_;
  int64_t storage_end_;
  std::vector<Gap> gaps_;  // outermost first
};

}  // namespace kautopsy::simulator
