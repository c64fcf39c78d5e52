#include "report/page/difference_picture.h"

#include <cmath>

#include "base/error.h"
#include "numeric/widen.h"
#include "report/page/tensor_picture.h"
#include "report/text/compare_text.h"
#include "store/tensor_reader.h"

namespace kautopsy::report {
namespace {

// A saved tensor's numbers, a batch at a time.
class NumberReader {
 public:
  NumberReader(const store::ProcessFolder& folder, const Tensor& tensor, const Contents& contents)
      : dtype_(part_of(tensor.dtype)) {
    reader_.open(folder.tensors(), contents.hash);
  }

  std::span<const double> next(size_t count) {
    bytes_.resize(count * size_of(dtype_));
    if (reader_.read(bytes_) != bytes_.size()) reader_.fail();
    numbers_.resize(count);
    numeric::widen(dtype_, bytes_.data(), numbers_);
    return numbers_;
  }

 private:
  DType dtype_;
  store::TensorReader reader_;
  std::string bytes_;
  std::vector<double> numbers_;
};

// The layer of the map on which an element lies.
std::optional<size_t> grade_of(double reference, double other, bool is_exact) {
  if (reference == other || (std::isnan(reference) && std::isnan(other))) return std::nullopt;
  if (!std::isfinite(reference) || !std::isfinite(other)) return 0;
  const double error = std::abs(other - reference);
  if (error > 0.1 * std::abs(reference)) return 1;
  if (error > 0.005 * std::abs(reference)) return 2;
  return is_exact || error > 0.001 * std::abs(reference) ? std::optional(3) : std::nullopt;
}

}  // namespace

Json difference_picture(const analysis::TensorComparison& row,
                        const analysis::Both<store::ProcessFolder>& folders, bool is_exact,
                        ProgressLine& progress) {
  constexpr uint64_t batch_size = 16384;
  const auto& [a, b] = row.tensors;
  if (!row.distance || row.is_cropped || !a || !b) return nullptr;
  const auto contents_of = [&](const Tensor& tensor) {
    return (row.is_output ? tensor.after : tensor.before).value_or(Contents{});
  };
  const uint64_t parts = size_of(b->dtype) / size_of(part_of(b->dtype));
  Histograms histograms(
      std::array{statistics_in(row, 0).value_or(Statistics{}), statistics_in(row, 1).value_or(Statistics{})});
  ElementMap map(b->shape, {{"not finite in one run", "series-1"},
                            {"off by over 10%", "error-fill"},
                            {"by 0.5% to 10%", "warning-fill"},
                            {is_exact ? "by up to 0.5%" : "by 0.1% to 0.5%", "series-4"}});
  try {
    analysis::Both<NumberReader> readers{NumberReader(folders[0], *a, contents_of(*a)),
                                         NumberReader(folders[1], *b, contents_of(*b))};
    for (uint64_t start = 0; start < row.distance->count; start += batch_size) {
      progress.advance(0);
      const size_t count = std::min(batch_size, row.distance->count - start);
      const analysis::Both<std::span<const double>> numbers{readers[0].next(count), readers[1].next(count)};
      for (const size_t side : {0, 1}) histograms.add(side, numbers.at(side));
      for (size_t at = 0; at < count; ++at) {
        if (const auto grade = grade_of(numbers[0][at], numbers[1][at], is_exact))
          map.mark(*grade, (start + at) / parts);
      }
    }
  } catch (const InputError&) {
    return nullptr;
  }
  Json picture = histograms.finish(std::array<std::string_view, 2>{"A", "B"});
  picture["map"] = map.finish();
  return picture;
}

}  // namespace kautopsy::report
