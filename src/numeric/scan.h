// Scans of memory on the host. They run inside the user's process, on any of its threads.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "model/tensor.h"
#include "numeric/marks.h"
#include "numeric/totals.h"

namespace kautopsy::numeric {

// It owns nothing. The data need not be aligned. A view of an unknown type has no elements.
struct View {
  const void* data = nullptr;
  DType dtype = DType::unknown;
  std::span<const uint64_t> shape;
  std::span<const int64_t> byte_strides;  // empty if it is packed in row-major order
};

// Statistics of data that comes in pieces. Its sums neither overflow nor lose small terms.
class Accumulator {
 public:
  void add(const View& view);
  // For what was reduced elsewhere, such as a part of a tensor on its device.
  void add(const Statistics& part);
  // Adds term * 2^exponent to the sum of parts that came with a mean of 0.
  void add_to_sum(double term, int exponent);
  Statistics result() const;

 private:
  Totals totals_;
};

Statistics scan(const View& view);

// Faster than scan(): only the counts are set.
Statistics count_nonfinite(const View& view);

// Adds the view's marks. Its first element has the index `first`, which is beyond all that `marks` has.
void find_marks(const View& view, uint64_t first, Marks& marks);

// Gives the elements in row-major order: a packed view as it is, others in pieces of bounded size.
void for_each_packed(const View& view, const std::function<void(std::string_view)>& visit);

}  // namespace kautopsy::numeric
