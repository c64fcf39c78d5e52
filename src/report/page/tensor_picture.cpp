#include "report/page/tensor_picture.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "numeric/widen.h"

namespace kautopsy::report {
namespace {

constexpr size_t bin_count = 40;
constexpr size_t exponent_count = 2047;
constexpr int exponent_bias = 1023;
constexpr uint64_t max_map_columns = 128;
constexpr uint64_t max_map_rows = 64;

uint64_t divided_up(uint64_t number, uint64_t divisor) { return (number + divisor - 1) / divisor; }

// Pieces may end within a number.
void for_each_batch(DType dtype, const Elements& elements,
                    const std::function<void(std::span<const double>)>& visit) {
  constexpr size_t batch_size = 4096;
  const size_t width = size_of(dtype);
  std::vector<double> numbers(batch_size);
  std::string bytes;
  const auto flush = [&] {
    const auto batch = std::span(numbers).first(bytes.size() / width);
    numeric::widen(dtype, bytes.data(), batch);
    visit(batch);
    bytes.clear();
  };
  elements([&](std::string_view piece) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, (batch_size * width) - bytes.size());
      bytes += part;
      piece.remove_prefix(part.size());
      if (bytes.size() == batch_size * width) flush();
    }
  });
  flush();
}

}  // namespace

Histograms::Histograms(std::span<const Statistics> tensors)
    : counts_(tensors.size(), {std::vector<uint64_t>(bin_count), std::vector<uint64_t>(exponent_count)}) {
  for (const Statistics& statistics : tensors) {
    if (statistics.finite() == 0) continue;
    least_ = std::min(least_, statistics.min);
    greatest_ = std::max(greatest_, statistics.max);
  }
}

void Histograms::add(size_t tensor, std::span<const double> numbers) {
  Counts& counts = counts_.at(tensor);
  // In halves, since the whole range may not fit a double.
  const double half_range = (greatest_ / 2) - (least_ / 2);
  for (const double number : numbers) {
    if (!std::isfinite(number)) continue;
    const double share = half_range > 0 ? ((number / 2) - (least_ / 2)) / half_range : 0;
    ++counts.by_value[static_cast<size_t>(std::fmin(std::fmax(share * bin_count, 0), bin_count - 1))];
    ++(number == 0 ? counts.zeros : counts.by_exponent[std::bit_cast<uint64_t>(std::abs(number)) >> 52]);
  }
}

Json Histograms::finish(std::span<const std::string_view> labels) const {
  if (least_ > greatest_) return Json::object();
  size_t lowest = exponent_count;
  size_t end = 0;
  for (const Counts& counts : counts_) {
    for (size_t exponent = 0; exponent < exponent_count; ++exponent) {
      if (counts.by_exponent[exponent] == 0) continue;
      lowest = std::min(lowest, exponent);
      end = std::max(end, exponent + 1);
    }
  }
  const size_t octaves = end > lowest ? divided_up(end - lowest, bin_count) : 1;
  Json values = Json::array();
  Json magnitudes = Json::array();
  for (const Counts& counts : counts_) {
    std::vector<uint64_t> bins{counts.zeros};
    for (size_t exponent = lowest; exponent < end; ++exponent) {
      if ((exponent - lowest) % octaves == 0) bins.push_back(0);
      bins.back() += counts.by_exponent[exponent];
    }
    const std::string_view label = labels[values.size()];
    values.push_back(
        {{"label", label},
         {"counts", least_ < greatest_ ? counts.by_value : std::vector{counts.by_value.front()}}});
    magnitudes.push_back({{"label", label}, {"counts", bins}});
  }
  return {
      {"values", {{"from", least_}, {"to", greatest_}, {"series", values}}},
      {"magnitudes",
       {{"from", static_cast<int>(lowest) - exponent_bias}, {"octaves", octaves}, {"series", magnitudes}}}};
}

ElementMap::ElementMap(std::span<const uint64_t> shape, std::vector<Layer> layers)
    : layers_(std::move(layers)) {
  const uint64_t count =
      std::max<uint64_t>(std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()), 1);
  for (const uint64_t length : shape) width_ = length > 1 ? length : width_;
  is_wrapped_ = width_ == count && count > max_map_columns;
  if (is_wrapped_) width_ = std::bit_ceil(static_cast<uint64_t>(std::sqrt(2 * static_cast<double>(count))));
  height_ = divided_up(count, width_);
  cell_width_ = divided_up(width_, max_map_columns);
  cell_height_ = divided_up(height_, max_map_rows);
  columns_ = divided_up(width_, cell_width_);
  rows_ = divided_up(height_, cell_height_);
}

void ElementMap::mark(size_t layer, uint64_t index) {
  std::vector<uint64_t>& cells = layers_.at(layer).counts;
  cells.resize(rows_ * columns_);
  ++cells.at((index / width_ / cell_height_ * columns_) + (index % width_ / cell_width_));
}

Json ElementMap::finish() const {
  Json layers = Json::array();
  for (const auto& [label, colour, counts] : layers_) {
    if (!counts.empty()) layers.push_back({{"label", label}, {"colour", colour}, {"counts", counts}});
  }
  if (layers.empty()) return nullptr;
  return {
      {"width", width_},     {"height", height_}, {"cell_width", cell_width_}, {"cell_height", cell_height_},
      {"columns", columns_}, {"rows", rows_},     {"is_wrapped", is_wrapped_}, {"layers", layers}};
}

Json tensor_picture(const Tensor& tensor, const Statistics& statistics, const Elements& elements,
                    ProgressLine& progress) {
  const DType dtype = part_of(tensor.dtype);
  const uint64_t parts = size_of(tensor.dtype) / size_of(dtype);
  Histograms histograms({&statistics, 1});
  ElementMap map(tensor.shape, {{"NaN", "error-fill"}, {"+Inf", "warning-fill"}, {"-Inf", "series-1"}});
  std::array<uint64_t, 3> found{};
  uint64_t index = 0;
  for_each_batch(dtype, elements, [&](std::span<const double> numbers) {
    progress.advance(0);
    histograms.add(0, numbers);
    for (const double number : numbers) {
      if (!std::isfinite(number)) {
        const size_t layer = std::isnan(number) ? 0 : 1 + static_cast<size_t>(number < 0);
        map.mark(layer, index / parts);
        ++found.at(layer);
      }
      ++index;
    }
  });
  if (index != statistics.count || found != std::array{statistics.nan, statistics.posinf, statistics.neginf})
    throw InputError("the elements are not those that were inspected");
  Json picture = histograms.finish(std::array{std::string_view()});
  picture["map"] = map.finish();
  return picture;
}

}  // namespace kautopsy::report
