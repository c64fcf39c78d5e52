// memcheck: sorts the lanes of an access by their objects, and leaves out those that may not go ahead.
#pragma once

#include "simulator/lanes/blocks.h"
#include "simulator/run/marks.h"

namespace kautopsy::simulator {

// The lanes of an access that stay inside one object's storage.
struct Part {
  uint32_t object = 0;
  const uint64_t* pointers = nullptr;
  const uint8_t* mask = nullptr;  // null for all lanes
  size_t count = 0;
  uint32_t width = 0;
  uint64_t base = 0;  // added to a pointer, it gives the address

  bool has(size_t lane) const { return mask == nullptr || mask[lane] != 0; }

  // Gives the first lane and the length of each run of neighbouring elements.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    for (size_t lane = 0; lane < count;) {
      size_t length = 1;
      if (has(lane)) {
        if (lane + 1 < count && pointers[lane + 1] - pointers[lane] == width)
          length =
              length_of_run(pointers + lane, mask != nullptr ? mask + lane : nullptr, count - lane, width);
        visit(lane, length);
      }
      lane += length;
    }
  }
};

class Bounds {
 public:
  Bounds(const Frame& frame, const Marks& marks) : frame_(&frame), marks_(&marks) {}

  // Both results last until the next call. `mask` may be null.
  std::span<const Part> resolve(const Instruction& access, const uint8_t* mask);
  std::span<const uint32_t> skipped_lanes() const { return skipped_; }

  uint64_t address_of(uint64_t pointer) const;
  uint64_t pointer_at(uint64_t address) const;

 private:
  uint32_t object_of(const MemoryAccess& access, uint64_t pointer) const;
  bool is_inside_view(const Part& part) const;
  void sort_lanes(const Instruction& access, const uint8_t* mask);

  const Frame* frame_;
  const Marks* marks_;
  mutable size_t last_found_ = SIZE_MAX;  // by its address
  std::vector<Part> parts_;
  std::vector<uint32_t> skipped_;
  std::vector<uint64_t> addresses_;
  std::map<uint32_t, std::vector<uint8_t>> masks_;  // by object
};

}  // namespace kautopsy::simulator
