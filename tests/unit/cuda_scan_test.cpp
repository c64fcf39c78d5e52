// The scan kernel's source, against the host's scans.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "numeric/scan.h"
#include "scan_on_cpu.h"
#include "torch/cuda/scan_plan.h"

namespace kautopsy::pytorch::scan {
namespace {

class Drawn {
 public:
  // Without `has_specials`, all of its numbers are finite.
  Drawn(std::mt19937_64& random, DType dtype, bool has_specials) {
    const size_t rank = random() % 4;
    std::vector<size_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    const bool is_permuted = random() % 2 == 0;
    const bool has_gaps = random() % 3 == 0;
    if (is_permuted) std::ranges::shuffle(order, random);
    sizes_.resize(rank);
    strides_.resize(rank);
    int64_t span = 1;
    for (size_t place = rank; place-- > 0;) {
      sizes_[order[place]] = static_cast<int64_t>(1 + (random() % 40));
      strides_[order[place]] = span * (has_gaps ? 2 : 1);
      span = strides_[order[place]] * sizes_[order[place]];
    }
    const size_t offset = random() % 2 * size_of(dtype);
    memory_.resize(((span + 1) * size_of(dtype) / sizeof(Vector)) + 1);
    char* data = reinterpret_cast<char*>(memory_.data()) + offset;
    fill(random, part_of(dtype), {data, span * size_of(dtype)}, has_specials);
    subject = {data, dtype, sizes_, strides_, !is_permuted && !has_gaps, !has_gaps};
  }

  std::string packed() const {
    std::vector<int64_t> byte_strides = strides_;
    for (int64_t& stride : byte_strides) stride *= static_cast<int64_t>(size_of(subject.dtype));
    const std::vector<uint64_t> shape(sizes_.begin(), sizes_.end());
    std::string bytes;
    numeric::for_each_packed({subject.data, subject.dtype, shape, byte_strides},
                             [&](std::string_view piece) { bytes += piece; });
    return bytes;
  }

  Subject subject;

 private:
  static void fill(std::mt19937_64& random, DType part, std::span<char> bytes, bool has_specials) {
    const uint64_t one = 1;
    for (size_t at = 0; at < bytes.size(); at += size_of(part)) {
      uint64_t number = part == DType::boolean ? random() % 2 : random();
      // The upper bits alone make infinities likely too.
      if (random() % 64 == 0)
        number &= ~0ULL << ((8 * size_of(part)) - std::min<size_t>(size_of(part) * 3, 12));
      if (!has_specials && numeric::scan({&number, part, {&one, 1}, {}}).nonfinite() > 0) number = 1;
      std::memcpy(&bytes[at], &number, size_of(part));
    }
  }

  std::vector<Vector> memory_;
  std::vector<int64_t> sizes_;
  std::vector<int64_t> strides_;
};

class CudaScan : public testing::Test {
 protected:
  // Gives nothing for a subject that was not measured.
  std::vector<std::optional<Result>> scan(const std::vector<Drawn>& tensors, bool measures) {
    std::vector<Subject> subjects(tensors.size());
    std::ranges::transform(tensors, subjects.begin(), &Drawn::subject);
    std::vector<Result> results(tensors.size());
    unsigned mark = 0;
    Plan plan;
    EXPECT_TRUE(plan.make(subjects));
    ++stamp_;
    plan.for_each_launch([&](Launch<max_items>& launch, size_t first, bool is_last) {
      Job& job = launch.job;
      std::tie(job.scratch, job.results, job.mark_place) =
          std::tuple(&scratch_, &results[first], is_last ? &mark : nullptr);
      std::tie(job.stamp, job.mark, job.measures, job.hashes) = std::tuple(stamp_, 7, measures, true);
      gridDim.x = std::min(busy_blocks(launch), 3U);
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) kautopsy_scan_many(launch);
    });
    EXPECT_EQ(mark, 7);
    std::vector<std::optional<Result>> written(results.size());
    std::ranges::transform(results, written.begin(), [&](const Result& result) {
      return result.stamp == stamp_ ? std::optional(result) : std::nullopt;
    });
    return written;
  }

  static void expect_as_on_host(const Drawn& tensor, const std::optional<Result>& result) {
    const DType part = part_of(tensor.subject.dtype);
    SCOPED_TRACE(name_of(tensor.subject.dtype));
    if (!result) FAIL() << "it was not measured";
    const std::string bytes = tensor.packed();
    const uint64_t count = bytes.size() / size_of(part);
    const numeric::View view{bytes.data(), part, {&count, 1}, {}};
    const Statistics host = numeric::scan(view);
    const auto [found, firsts, hash] = measurement_of(*result, tensor.subject.dtype, count);
    EXPECT_EQ(
        std::tie(found.nan, found.posinf, found.neginf, found.min, found.max, found.exact_min,
                 found.exact_max),
        std::tie(host.nan, host.posinf, host.neginf, host.min, host.max, host.exact_min, host.exact_max));
    const double tolerance = (std::max(-host.min, host.max) * 1e-5) + 1e-37;
    EXPECT_NEAR(found.mean, host.mean, tolerance);
    if (std::isfinite(host.l2)) {
      EXPECT_NEAR(found.l2, host.l2, (host.l2 * 1e-5) + 1e-37);
    }
    numeric::Marks marks;
    numeric::find_marks(view, 0, marks);
    EXPECT_EQ(firsts, (std::array{marks.first(Special::nan), marks.first(Special::posinf),
                                  marks.first(Special::neginf)}));
    uint64_t expected_hash = 0;
    for (uint64_t index = 0; index < count; ++index) {
      uint64_t number = 0;
      std::memcpy(&number, &bytes[index * size_of(part)], size_of(part));
      expected_hash += mixed(number + mixed(index + 1));
    }
    EXPECT_EQ(hash, expected_hash);
  }

  DType any_type() { return static_cast<DType>(1 + (random() % static_cast<size_t>(DType::float8_e8m0fnu))); }

  std::mt19937_64 random{20261229};  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)

 private:
  Scratch scratch_{};
  Word stamp_ = 0;
};

TEST_F(CudaScan, MeasuresEveryTypeAndLayoutAsTheHostDoes) {
  std::vector<Drawn> tensors;
  while (tensors.size() < 600) tensors.emplace_back(random, any_type(), true);
  const auto results = scan(tensors, true);
  for (size_t index = 0; index < tensors.size(); ++index) expect_as_on_host(tensors[index], results[index]);
}

TEST_F(CudaScan, ReadsInputsOnlyIfAnOutputIsNotFinite) {
  int alarms = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<Drawn> tensors;
    const std::string output = tensors.emplace_back(random, any_type(), round % 2 == 0).packed();
    const DType dtype = tensors[0].subject.dtype;
    const uint64_t count = output.size() / size_of(dtype);
    const bool is_finite = numeric::scan({output.data(), dtype, {&count, 1}, {}}).nonfinite() == 0;
    while (tensors.size() < 8) tensors.emplace_back(random, any_type(), true).subject.is_conditional = true;
    const bool measures = round % 3 == 0;
    const auto results = scan(tensors, measures);
    for (size_t index = 0; index < tensors.size(); ++index) {
      if (!is_finite || (measures && index == 0)) {
        expect_as_on_host(tensors[index], results[index]);
      } else {
        EXPECT_FALSE(results[index]);
      }
    }
    alarms += is_finite ? 0 : 1;
  }
  EXPECT_GT(alarms, 20);
}

}  // namespace
}  // namespace kautopsy::pytorch::scan
