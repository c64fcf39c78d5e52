// A tensor's elements, boiled down for drawing.
//
//   values      {from, to, series}: equal bins of the finite elements
//   magnitudes  {from, octaves, series}: the zeros, then bins that begin at 2^from and are `octaves` wide
//   map         {width, height, cell_width, cell_height, columns, rows, is_wrapped, layers}
//
// A series is {label, counts}, and a layer has a colour too. Each of the three is null if it would be empty.
#pragma once

#include <functional>
#include <limits>
#include <span>

#include "base/progress_line.h"
#include "report/json/json_parts.h"

namespace kautopsy::report {

// Gives a tensor's packed bytes in pieces, each time that it is called. It throws InputError for damage.
using Elements = std::function<void(const std::function<void(std::string_view)>&)>;

// The same bins for one tensor, or for two that are compared.
class Histograms {
 public:
  // They span all of these.
  explicit Histograms(std::span<const Statistics> tensors);

  void add(size_t tensor, std::span<const double> numbers);
  // The picture, without its map.
  Json finish(std::span<const std::string_view> labels) const;

 private:
  struct Counts {
    std::vector<uint64_t> by_value;
    std::vector<uint64_t> by_exponent;  // as a double stores it
    uint64_t zeros = 0;
  };

  double least_ = std::numeric_limits<double>::max();
  double greatest_ = std::numeric_limits<double>::lowest();
  std::vector<Counts> counts_;
};

// The last axis runs across and the others down. A cell counts the bad elements of a rectangle.
class ElementMap {
 public:
  struct Layer {
    std::string_view label;
    std::string_view colour;  // in web/theme.css
    std::vector<uint64_t> counts;
  };

  // The first layer lies on top.
  ElementMap(std::span<const uint64_t> shape, std::vector<Layer> layers);

  void mark(size_t layer, uint64_t index);
  Json finish() const;

 private:
  uint64_t width_ = 1;
  uint64_t height_ = 1;
  uint64_t cell_width_ = 1;
  uint64_t cell_height_ = 1;
  uint64_t columns_ = 1;
  uint64_t rows_ = 1;
  bool is_wrapped_ = false;
  std::vector<Layer> layers_;
};

// Throws InputError if the elements are not those that `statistics` describes.
Json tensor_picture(const Tensor& tensor, const Statistics& statistics, const Elements& elements,
                    ProgressLine& progress);

}  // namespace kautopsy::report
