// The bytes of a saved value, which may be a part of a saved tensor. It needs constant memory.
#pragma once

#include "compare/launch_table.h"
#include "store/tensor_reader.h"

namespace kautopsy::analysis::comparing {

constexpr uint64_t numbers_in_a_piece = 1 << 21;

// Failures throw InputError.
class ValueReader {
 public:
  void open(const LaunchTable& table, const Value& value);
  void open(const LaunchTable& table, const Value& whole, Part part);
  // The next `count` numbers, which last until the next call. The last of all come only if the tensor is
  // sound.
  std::string_view read(uint64_t count);

 private:
  void read_exactly(std::span<char> room);
  void skip_to(uint64_t index);

  store::TensorReader reader_;
  Part part_;
  size_t number_size_ = 0;
  uint64_t whole_count_ = 0;
  uint64_t given_ = 0;
  uint64_t passed_ = 0;  // in the whole
  std::string piece_;
  std::string skipped_;
};

}  // namespace kautopsy::analysis::comparing
