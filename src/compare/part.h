// A box of elements inside a tensor, such as one row of a batch.
#pragma once

#include <cstdint>
#include <vector>

namespace kautopsy::analysis::comparing {

// What is kept of one axis.
struct Cut {
  uint64_t length = 1;
  uint64_t offset = 0;
  uint64_t size = 1;

  bool operator==(const Cut&) const = default;
};

// Indices count elements in row-major order.
struct Part {
  std::vector<Cut> cuts;

  uint64_t count() const;
  bool is_whole() const;
  // How many elements lie side by side in the whole.
  uint64_t run_length() const;
  uint64_t index_in_whole(uint64_t index) const;
};

}  // namespace kautopsy::analysis::comparing
