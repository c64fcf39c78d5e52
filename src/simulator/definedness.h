// Which bytes of a storage have been written.
#pragma once

#include <atomic>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator {

// Threads may work on different bytes at once.
class Definedness {
 public:
  // Until bytes are defined, it takes address space only.
  Definedness(uint64_t size, bool is_defined);

  void define(uint64_t offset, uint64_t size);
  void undefine(uint64_t offset, uint64_t size);
  void copy_from(const Definedness& source, uint64_t source_offset, uint64_t offset, uint64_t size);
  std::optional<uint64_t> first_undefined(uint64_t offset, uint64_t size) const;
  // Quick if it is asked again and again.
  bool is_complete();

  std::shared_ptr<Definedness> copy() const;

 private:
  std::unique_ptr<char, decltype(&std::free)> bytes_;  // 1 where it is defined
  uint64_t size_;
  std::atomic<uint64_t> complete_until_ = 0;
};

// Gives the elements of a tensor in stretches of neighbours: the first one's offset and their number.
// The stretches come in the order of the memory.
void for_each_stretch(const Shape& shape, const Shape& strides,
                      const std::function<void(int64_t, int64_t)>& visit);

}  // namespace kautopsy::simulator
