#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <csignal>
#include <cstring>
#include <numeric>
#include <random>

#include "base/sizes.h"
#include "numeric/kernels.h"
#include "numeric/parallel.h"
#include "numeric/scan.h"

namespace kautopsy::numeric {
namespace {

// The oracle takes one number at a time, and knows the formats by their definitions.

template <class T>
T read_as(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

enum class Top : uint8_t { infinity_and_nan, one_nan, ordinary };

long double small_float(unsigned bits, int exponent_bits, int mantissa_bits, int bias, Top top) {
  const long double sign = bits >> (exponent_bits + mantissa_bits) == 0 ? 1 : -1;
  const int exponent = static_cast<int>(bits >> mantissa_bits) % (1 << exponent_bits);
  const int mantissa = static_cast<int>(bits) % (1 << mantissa_bits);
  const bool is_top = exponent == (1 << exponent_bits) - 1;
  const long double nan = std::copysign(NAN, sign);
  if (top == Top::infinity_and_nan && is_top) return mantissa == 0 ? sign * INFINITY : nan;
  if (top == Top::one_nan && is_top && mantissa == (1 << mantissa_bits) - 1) return nan;
  if (top == Top::ordinary && bits == 0x80) return nan;
  const long double fraction = std::ldexp(mantissa, -mantissa_bits);
  return sign * (exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias));
}

long double value_at(const char* bytes, DType dtype) {
  const auto byte = read_as<uint8_t>(bytes);
  switch (dtype) {
    case DType::boolean: return byte == 0 ? 0 : 1;
    case DType::int8: return read_as<int8_t>(bytes);
    case DType::uint8: return byte;
    case DType::int16: return read_as<int16_t>(bytes);
    case DType::uint16: return read_as<uint16_t>(bytes);
    case DType::int32: return read_as<int32_t>(bytes);
    case DType::uint32: return read_as<uint32_t>(bytes);
    case DType::int64: return read_as<int64_t>(bytes);
    case DType::uint64: return read_as<uint64_t>(bytes);
    case DType::float16: return small_float(read_as<uint16_t>(bytes), 5, 10, 15, Top::infinity_and_nan);
    case DType::bfloat16: return small_float(read_as<uint16_t>(bytes), 8, 7, 127, Top::infinity_and_nan);
    case DType::float32: return read_as<float>(bytes);
    case DType::float64: return read_as<double>(bytes);
    case DType::float8_e4m3fn: return small_float(byte, 4, 3, 7, Top::one_nan);
    case DType::float8_e4m3fnuz: return small_float(byte, 4, 3, 8, Top::ordinary);
    case DType::float8_e5m2: return small_float(byte, 5, 2, 15, Top::infinity_and_nan);
    case DType::float8_e5m2fnuz: return small_float(byte, 5, 2, 16, Top::ordinary);
    default: return byte == 255 ? NAN : std::ldexp(1.0, byte - 127);
  }
}

using Values = std::vector<long double>;

Values values_of(std::string_view packed, DType dtype) {
  Values values;
  const DType part = part_of(dtype);
  for (size_t i = 0; i < packed.size(); i += size_of(part)) values.push_back(value_at(&packed[i], part));
  return values;
}

std::optional<Special> special_of(long double value) {
  if (std::isnan(value)) return Special::nan;
  if (std::isinf(value)) return value > 0 ? Special::posinf : Special::neginf;
  return std::nullopt;
}

constexpr std::array all_specials{Special::nan, Special::posinf, Special::neginf};

Statistics oracle(const Values& values, DType dtype) {
  Statistics expected{.count = values.size()};
  long double min = INFINITY;
  long double max = -HUGE_VALL;
  long double sum = 0;
  long double squares = 0;
  for (const long double value : values) {
    if (std::isnan(value)) {
      ++expected.nan;
    } else if (std::isinf(value)) {
      ++(value > 0 ? expected.posinf : expected.neginf);
    } else {
      min = std::min(min, value);
      max = std::max(max, value);
      sum += value;
      squares += value * value;
    }
  }
  if (expected.finite() == 0) return expected;
  expected.min = static_cast<double>(min);
  expected.max = static_cast<double>(max);
  expected.mean = static_cast<double>(sum / expected.finite());
  expected.l2 = static_cast<double>(std::sqrt(squares));
  if (dtype == DType::int64 || dtype == DType::uint64) {
    expected.exact_min = static_cast<uint64_t>(static_cast<__int128_t>(min));
    expected.exact_max = static_cast<uint64_t>(static_cast<__int128_t>(max));
  }
  return expected;
}

auto counts_of(const Statistics& s) { return std::tuple(s.count, s.nan, s.posinf, s.neginf); }
auto exact_fields_of(const Statistics& s) {
  return std::tuple(counts_of(s), s.min, s.max, s.exact_min, s.exact_max);
}
auto fields_of(const Statistics& s) { return std::tuple(exact_fields_of(s), s.mean, s.l2); }

::testing::AssertionResult agrees(const Statistics& actual, const Statistics& expected) {
  const auto is_near = [](double a, double b, double margin) {
    return a == b || std::abs(a - b) <= margin + 2e-323;
  };
  if (exact_fields_of(actual) == exact_fields_of(expected) &&
      is_near(actual.mean, expected.mean, 1e-15 * std::max(-expected.min, expected.max)) &&
      is_near(actual.l2, expected.l2, 2e-14 * std::min(expected.l2, DBL_MAX))) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << ::testing::PrintToString(fields_of(actual)) << " should be "
                                       << ::testing::PrintToString(fields_of(expected));
}

// A random tensor, of any type and layout.
class Sample {
 public:
  explicit Sample(uint64_t seed) : random_(seed) {
    dtype = static_cast<DType>(1 + below(static_cast<size_t>(DType::float8_e8m0fnu)));
    const size_t rank = below(4);
    for (size_t i = 0; i < rank; ++i) shape_.push_back(below(30) == 0 ? 0 : 1 + below(rank == 1 ? 5000 : 5));
    if (rank > 1) shape_[below(rank)] = below(600);
    lay_out();
    fill();
  }

  View view() const { return {&memory_[origin_], dtype, shape_, strides_}; }

  std::string packed() const {
    std::string bytes;
    const uint64_t count = std::accumulate(shape_.begin(), shape_.end(), uint64_t{1}, std::multiplies());
    for (uint64_t element = 0; element < count; ++element) {
      auto offset = static_cast<int64_t>(origin_);
      uint64_t rest = element;
      for (size_t i = shape_.size(); i-- > 0; rest /= shape_[i]) {
        offset += static_cast<int64_t>(rest % shape_[i]) * strides_[i];
      }
      bytes.append(&memory_[offset], size_of(dtype));
    }
    return bytes;
  }

  DType dtype;

 private:
  size_t below(size_t end) { return random_() % end; }

  void lay_out() {
    std::vector<size_t> order(shape_.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (below(4) == 0) std::ranges::shuffle(order, random_);
    strides_.resize(shape_.size());
    origin_ = below(16);
    size_t extent = size_of(dtype);
    for (const size_t axis : order) {
      if (below(10) == 0) continue;
      if (below(4) == 0) extent += below(3) == 0 ? below(9) : size_of(dtype);
      const bool is_reversed = below(6) == 0 && shape_[axis] > 0;
      strides_[axis] = (is_reversed ? -1 : 1) * static_cast<int64_t>(extent);
      if (is_reversed) origin_ += (shape_[axis] - 1) * extent;
      extent *= std::max<size_t>(shape_[axis], 1);
    }
    memory_.resize(extent + 16);
  }

  // Random bits span every exponent. Mostly the numbers share their top byte, and so are of one size.
  void fill() {
    for (char& byte : memory_) byte = static_cast<char>(random_());
    const size_t width = size_of(part_of(dtype));
    const size_t top = std::array<size_t, 4>{0, 0x3f, 0x7f, below(0x80)}[below(4)];
    const size_t oddness = std::array<size_t, 4>{2, 50, 3000, SIZE_MAX}[below(4)];
    for (size_t i = origin_ % width; i + width <= memory_.size(); i += width) {
      char* number = &memory_[i];
      if (below(oddness) != 0) {
        if (width > 1) number[width - 1] = static_cast<char>(top | (below(2) * 0x80));
      } else if (below(2) == 0) {
        const uint64_t bits =
            (below(4) == 0 ? 0 : encoding_of(dtype).pattern + below(2)) | below(2) << ((8 * width) - 1);
        std::memcpy(number, &bits, width);
      }
    }
  }

  std::mt19937_64 random_;
  std::vector<uint64_t> shape_;
  std::vector<int64_t> strides_;
  std::vector<char> memory_;
  size_t origin_ = 0;
};

uint64_t any_seed() { return *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<uint64_t>())); }

Statistics scan_packed(const void* data, DType dtype, uint64_t count) {
  return scan({data, dtype, {&count, 1}});
}

template <class T>
Statistics scan_all(const std::vector<T>& values) {
  return scan_packed(values.data(), sizeof(T) == 4 ? DType::float32 : DType::float64, values.size());
}

using Runs = std::vector<std::pair<uint64_t, uint64_t>>;

Runs runs_of(const Marks& marks, Special value) {
  Runs runs;
  marks.for_each_run(value, [&](uint64_t begin, uint64_t end) {
    runs.emplace_back(begin, end);
    return true;
  });
  return runs;
}

Runs runs_of(const Values& values, Special value, uint64_t first = 0) {
  Runs runs;
  for (uint64_t i = first; i < first + values.size(); ++i) {
    if (special_of(values[i - first]) != value) continue;
    if (runs.empty() || runs.back().second != i) runs.emplace_back(i, i);
    ++runs.back().second;
  }
  return runs;
}

class Scan : public ::testing::TestWithParam<const Kernels*> {
  void SetUp() override { use_kernels(*GetParam()); }
  void TearDown() override { use_kernels(*supported_kernels().front()); }
};

INSTANTIATE_TEST_SUITE_P(, Scan, ::testing::ValuesIn(supported_kernels()),
                         [](const auto& test) { return std::string(test.param->instruction_set); });

TEST_P(Scan, AgreesWithTheOracleOnAnyTypeAndLayout) {
  EXPECT_TRUE(rc::check([] {
    const Sample sample(any_seed());
    const std::string packed = sample.packed();
    const Values values = values_of(packed, sample.dtype);
    const Statistics expected = oracle(values, sample.dtype);
    const Statistics actual = scan(sample.view());
    EXPECT_TRUE(agrees(actual, expected)) << name_of(sample.dtype);
    EXPECT_EQ(counts_of(count_nonfinite(sample.view())), counts_of(expected));
    EXPECT_EQ(fields_of(scan_packed(packed.data(), part_of(sample.dtype), values.size())), fields_of(actual));

    std::string pieces;
    for_each_packed(sample.view(), [&](std::string_view piece) { pieces += piece; });
    EXPECT_TRUE(pieces == packed);

    Marks marks;
    const uint64_t first = any_seed() >> 20;
    find_marks(sample.view(), first, marks);
    for (const Special value : all_specials) EXPECT_EQ(runs_of(marks, value), runs_of(values, value, first));
    RC_ASSERT_FALSE(HasFailure());
  }));
}

TEST_P(Scan, PiecesAndTheirStatisticsAddUpToTheWhole) {
  EXPECT_TRUE(rc::check([] {
    const Sample sample(any_seed());
    const std::string packed = sample.packed();
    const size_t width = size_of(sample.dtype);
    Accumulator accumulator;
    for (uint64_t done = 0, count = 0; done < packed.size() / width; done += count) {
      count = 1 + (any_seed() % ((packed.size() / width) - done));
      const View piece{&packed[done * width], sample.dtype, {&count, 1}};
      count % 2 == 0 ? accumulator.add(piece) : accumulator.add(scan(piece));
    }
    EXPECT_TRUE(agrees(accumulator.result(), oracle(values_of(packed, sample.dtype), sample.dtype)));
    RC_ASSERT_FALSE(HasFailure());
  }));
}

TEST_P(Scan, KnowsEveryValueOfTheSmallTypes) {
  for (int number = 1; number <= static_cast<int>(DType::float8_e8m0fnu); ++number) {
    const auto dtype = static_cast<DType>(number);
    const size_t width = size_of(dtype);
    for (uint32_t bits = 0; width <= 2 && is_floating(dtype) && bits < 1U << (8 * width); ++bits) {
      // Enough for a vector and a rest.
      const std::array<uint64_t, 1> shape{17};
      const std::array<int64_t, 1> strides{0};
      const long double value = value_at(reinterpret_cast<const char*>(&bits), dtype);
      ASSERT_TRUE(agrees(scan({&bits, dtype, shape, strides}), oracle(Values(17, value), dtype)))
          << name_of(dtype);
    }
  }
}

TEST_P(Scan, SumsNeitherOverflowNorUnderflow) {
  for (const double value : {double{FLT_MAX}, double{-FLT_MIN}, double{FLT_TRUE_MIN}}) {
    const Statistics result = scan_all(std::vector(10'000, static_cast<float>(value)));
    EXPECT_EQ(result.mean, value);
    EXPECT_NEAR(result.l2 / std::abs(value), 100, 1e-12);
  }
  for (const double value : {DBL_MAX / 128, -1e200, 1e-200, DBL_MIN, DBL_TRUE_MIN}) {
    std::vector values(10'001, value);
    values.back() = 0;
    EXPECT_DOUBLE_EQ(scan_all(values).mean, value * (10'000.0 / 10'001));
    EXPECT_DOUBLE_EQ(scan_all(values).l2, 100 * std::abs(value));
  }
  EXPECT_EQ(scan_all(std::vector{DBL_MAX}).l2, DBL_MAX);
  EXPECT_EQ(scan_all(std::vector(100, DBL_MAX)).mean, DBL_MAX);
  EXPECT_EQ(scan_all(std::vector(100, DBL_MAX)).l2, INFINITY);
}

TEST_P(Scan, SmallTermsSurviveLargeOnesThatCancel) {
  EXPECT_TRUE(rc::check([] {
    const size_t count = 3 + (any_seed() % 5000);
    const size_t up = any_seed() % count;
    const size_t down = (up + 1 + (any_seed() % (count - 1))) % count;
    const auto mean_beside = [&]<class T>(T large) {
      std::vector<T> values(count, 1);
      values[up] = large;
      values[down] = -large;
      return scan_all(values).mean;
    };
    const double expected = static_cast<double>(count - 2) / static_cast<double>(count);
    EXPECT_EQ(mean_beside(std::ldexp(1.1F, static_cast<int>(any_seed() % 128))), expected);
    EXPECT_EQ(mean_beside(std::ldexp(1.1, static_cast<int>(any_seed() % 1024))), expected);
    RC_ASSERT_FALSE(HasFailure());
  }));
}

#ifdef __x86_64__
TEST_P(Scan, NeitherHeedsNorChangesTheFloatingPointEnvironment) {
  // All traps on, no flag raised, denormals flushed and taken for zero, and rounding towards zero.
  constexpr unsigned hostile = 0xe040;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Sample sample(seed);
    const auto work = [&] {
      Accumulator accumulator;
      accumulator.add(sample.view());
      accumulator.add(scan(sample.view()));
      accumulator.add(count_nonfinite(sample.view()));
      return accumulator.result();
    };
    const Statistics expected = work();
    std::fenv_t saved;
    std::fegetenv(&saved);
    std::feclearexcept(FE_ALL_EXCEPT);
    __builtin_ia32_ldmxcsr(hostile);
    const Statistics actual = work();
    const unsigned afterwards = __builtin_ia32_stmxcsr();
    const int raised = std::fetestexcept(FE_ALL_EXCEPT);
    std::fesetenv(&saved);
    ASSERT_EQ(afterwards, hostile);
    ASSERT_EQ(raised, 0);
    ASSERT_EQ(fields_of(actual), fields_of(expected));
  }
}
#endif

TEST(LargeScan, DoesNotDependOnTheThreads) {
  std::vector<double> values((16 * mebibyte / sizeof(double)) + 5);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = i % 100'003 == 0 ? NAN : 1 / (static_cast<double>(i) - 1e6 - 0.3);
  const uint64_t count = values.size();
  const View view{values.data(), DType::float64, {&count, 1}};
  const Statistics together = scan(view);
  EXPECT_TRUE(agrees(together, oracle({values.begin(), values.end()}, DType::float64)));
  EXPECT_EQ(counts_of(count_nonfinite(view)), counts_of(together));

  cpu_set_t all;
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(threads_for(gibibyte), 1);
  EXPECT_EQ(fields_of(scan(view)), fields_of(together));
  sched_setaffinity(0, sizeof all, &all);
}

TEST(LargeScan, ItsThreadsTakeNoSignals) {
  std::atomic<int> blocked = 0;
  std::atomic<int> open = 0;
  run_on_threads(4, [&] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    ++(sigismember(&mask, SIGINT) == 1 ? blocked : open);
  });
  EXPECT_EQ(blocked, 3);
  EXPECT_EQ(open, 1);
}

TEST(LargeScan, GoesOnAloneIfNoThreadCanStart) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer has its own way to start threads";
#endif
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  const Statistics result = scan_all(std::vector(4 * mebibyte, 2.0F));
  pthread_setattr_default_np(&usual);
  EXPECT_EQ(result.count, 4 * mebibyte);
  EXPECT_EQ(result.l2, 4096);
}

TEST(LargeScan, CountsBeyond32Bits) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "too slow under a sanitizer";
#endif
  const uint64_t count = (uint64_t{1} << 32) + 100;
  void* memory =
      mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  madvise(memory, count, MADV_HUGEPAGE);
  static_cast<int8_t*>(memory)[7] = 3;
  static_cast<int8_t*>(memory)[count - 2] = -4;
  static_cast<int8_t*>(memory)[count - 1] = 12;
  const Statistics expected{
      .count = count, .min = -4, .max = 12, .mean = 11 / static_cast<double>(count), .l2 = 13};
  EXPECT_EQ(fields_of(scan_packed(memory, DType::int8, count)), fields_of(expected));

  static_cast<uint8_t*>(memory)[count - 1] = 0x7c;
  Marks marks;
  find_marks({memory, DType::float8_e5m2, {&count, 1}}, 0, marks);
  EXPECT_EQ(marks.first(Special::posinf), count - 1);
  munmap(memory, count);
}

TEST(Layouts, ThatCannotBeAreRefused) {
  const std::array<uint64_t, 2> huge{uint64_t{1} << 40, uint64_t{1} << 40};
  const std::array<uint64_t, 2> small{2, 2};
  const std::array<int64_t, 1> one_stride{4};
  EXPECT_THROW(scan({nullptr, DType::float32, huge}), std::invalid_argument);
  EXPECT_THROW(scan({nullptr, DType::float32, small, one_stride}), std::invalid_argument);
}

// Runs of ones, infinities and NaNs of either sign.
std::vector<float> patchy_floats(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<float> values;
  while (values.size() < 400) {
    const float value = std::array{1.0F, 1.0F, NAN, -NAN, INFINITY, -INFINITY}[random() % 6];
    values.insert(values.end(), 1 + (random() % (random() % 3 == 0 ? 150 : 3)), value);
  }
  values.resize(400);
  return values;
}

// In two pieces, which may share a word.
Marks marks_of(const std::vector<float>& values) {
  const uint64_t head = any_seed() % values.size();
  const uint64_t tail = values.size() - head;
  Marks marks;
  find_marks({values.data(), DType::float32, {&head, 1}}, 0, marks);
  find_marks({&values[head], DType::float32, {&tail, 1}}, head, marks);
  return marks;
}

TEST(Marks, AnswerAsTheElementsDo) {
  EXPECT_TRUE(rc::check([] {
    const auto now = patchy_floats(any_seed());
    auto earlier = patchy_floats(any_seed());
    std::copy_n(now.begin(), any_seed() % 2 == 0 ? now.size() : any_seed() % now.size(), earlier.begin());
    const uint64_t begin = any_seed() % 450;
    const uint64_t end = any_seed() % 450;
    const Marks marks = marks_of(now);
    for (const Special value : all_specials) {
      std::vector<uint64_t> indices;
      std::optional<uint64_t> first;
      Values fresh(now.size());
      bool lies_within = true;
      for (uint64_t i = 0; i < now.size(); ++i) {
        if (special_of(now[i]) != value) continue;
        indices.push_back(i);
        const bool is_in_range = begin <= i && i < end;
        if (is_in_range && !first) first = i;
        if (is_in_range || std::bit_cast<uint32_t>(now[i]) != std::bit_cast<uint32_t>(earlier[i]))
          fresh[i] = now[i];
        lies_within = lies_within && !std::isfinite(earlier[i]);
      }
      EXPECT_EQ(marks.count(value), indices.size());
      EXPECT_EQ(marks.first(value, begin, end), first);
      EXPECT_EQ(marks.last(value), indices.empty() ? std::nullopt : std::optional(indices.back()));
      EXPECT_EQ(runs_of(marks.since(marks_of(earlier), begin, end), value), runs_of(fresh, value));
      EXPECT_EQ(marks.lies_within(value, marks_of(earlier)), lies_within);
      size_t visits = 0;
      marks.for_each_run(value, [&](uint64_t, uint64_t) { return ++visits == 0; });
      EXPECT_EQ(visits, indices.empty() ? 0 : 1);
    }
    EXPECT_TRUE(marks.since(marks).empty());
    RC_ASSERT_FALSE(HasFailure());
  }));
}

}  // namespace
}  // namespace kautopsy::numeric
