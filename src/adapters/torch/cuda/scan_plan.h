// The host's side of scan.cu: tensors to launches, and results to statistics. It calls no driver.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "model/tensor.h"
#include "torch/cuda/scan_terms.h"

namespace kautopsy::pytorch::scan {

struct Subject {
  const char* data = nullptr;
  DType dtype = DType::unknown;
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;
  bool is_packed = false;
  bool is_dense = false;
  bool is_conditional = false;  // these come last
};

class Plan {
 public:
  // False if one of them has too many axes or numbers.
  bool make(std::span<const Subject> subjects);

  // Fills in the items and layouts of each launch in turn. `first` is the index of its first subject.
  using Visitor = std::function<void(Launch<max_items>& launch, size_t first, bool is_last)>;
  void for_each_launch(const Visitor& visit);

 private:
  struct Planned {
    Item item;
    Layout layout;
    unsigned chunks;
    bool is_conditional;
  };

  std::vector<Planned> planned_;
  Launch<max_items> launch_{};
};

// How many blocks have work from the start.
unsigned busy_blocks(const Launch<max_items>& launch);

struct Measurement {
  Statistics statistics;
  std::array<std::optional<uint64_t>, 3> firsts;  // by Special
  uint64_t hash = 0;
};

// `count` is of numbers, so a complex element counts twice.
Measurement measurement_of(const Result& result, DType dtype, uint64_t count);

}  // namespace kautopsy::pytorch::scan
