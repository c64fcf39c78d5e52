#include "numeric/scan.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>
#include <string>

#include "base/sizes.h"
#include "numeric/default_arithmetic.h"
#include "numeric/kernels.h"
#include "numeric/layout.h"
#include "numeric/parallel.h"

namespace kautopsy::numeric {
namespace {

// A view's numbers, in blocks whose bounds depend on nothing but their indices.
class Blocks {
 public:
  explicit Blocks(const View& view)
      : layout_(view), dtype_(part_of(view.dtype)), width_(std::max<size_t>(size_of(dtype_), 1)) {}

  uint64_t bytes() const { return layout_.bytes(); }
  uint64_t numbers() const { return bytes() / width_; }

  // Calls visit(block, index of its first number) for the numbers in [begin, end).
  template <class Visit>
  void for_each(uint64_t begin, uint64_t end, const Visit& visit) const {
    alignas(64) std::array<char, Block::capacity * sizeof(double)> buffer;
    for (uint64_t index = begin; index < end; index += Block::capacity) {
      const size_t count = std::min(end - index, Block::capacity);
      visit(Block{layout_.read(index * width_, count * width_, buffer.data()), count, dtype_}, index);
    }
  }

 private:
  Layout layout_;
  DType dtype_;
  size_t width_;
};

// Calls add(block, part) for each block, where each thread has a part, and adds the parts to `total`.
template <class Part, class Add>
void reduce(const Blocks& blocks, Part& total, const Add& add) {
  const auto add_range = [&](uint64_t begin, uint64_t end, Part& part) {
    blocks.for_each(begin, end, [&](const Block& block, uint64_t) { add(block, part); });
  };
  const uint64_t end = blocks.numbers();
  const size_t threads = threads_for(blocks.bytes());
  if (threads == 1) {
    add_range(0, end, total);
    return;
  }
  constexpr uint64_t share = 256 * Block::capacity;
  std::atomic<uint64_t> next = 0;
  std::mutex mutex;
  run_on_threads(threads, [&] {
    Part part;
    for (uint64_t begin = next.fetch_add(share); begin < end; begin = next.fetch_add(share)) {
      add_range(begin, std::min(begin + share, end), part);
    }
    const std::lock_guard lock(mutex);
    total.add(part);
  });
}

struct Counts {
  void add(const Marks::Word& word) {
    if (word.nan != 0) nan += std::popcount(word.nan);
    if (word.infinite == 0) return;
    posinf += std::popcount(word.infinite & ~word.negative);
    neginf += std::popcount(word.infinite & word.negative);
  }
  void add(const Counts& other) {
    nan += other.nan;
    posinf += other.posinf;
    neginf += other.neginf;
  }

  uint64_t nan = 0;
  uint64_t posinf = 0;
  uint64_t neginf = 0;
  BlockWords words;
};

bool can_be_nonfinite(DType dtype) { return encoding_of(dtype).mask != 0; }

// Appends a word whose lowest bit has any index.
void append_at(uint64_t index, const Marks::Word& word, Marks& marks) {
  const uint64_t up = index % 64;
  marks.append({index / 64, word.nan << up, word.infinite << up, word.negative << up});
  if (up == 0) return;
  const uint64_t down = 64 - up;
  marks.append({(index / 64) + 1, word.nan >> down, word.infinite >> down, word.negative >> down});
}

}  // namespace

void Accumulator::add(const View& view) {
  // New threads inherit it.
  const DefaultArithmetic arithmetic;
  reduce(Blocks(view), totals_, kernels().add);
}

void Accumulator::add(const Statistics& part) {
  const DefaultArithmetic arithmetic;
  totals_.add(part);
}

void Accumulator::add_to_sum(double term, int exponent) {
  // Anything else comes from a device that has failed.
  constexpr int widest = std::numeric_limits<double>::max_exponent;
  constexpr int digits = std::numeric_limits<double>::digits;
  int own_exponent = 0;
  const double fraction = std::frexp(term, &own_exponent);
  if (!std::isfinite(term) || std::abs(exponent) > widest || own_exponent > 2 * digits) return;
  totals_.sum.add_integer(static_cast<int64_t>(std::ldexp(fraction, digits)),
                          own_exponent - digits + exponent);
}

Statistics Accumulator::result() const {
  const DefaultArithmetic arithmetic;
  return totals_.statistics();
}

Statistics scan(const View& view) {
  const DefaultArithmetic arithmetic;
  Totals totals;
  reduce(Blocks(view), totals, kernels().add);
  return totals.statistics();
}

Statistics count_nonfinite(const View& view) {
  const Blocks blocks(view);
  Counts counts;
  if (can_be_nonfinite(view.dtype)) {
    reduce(blocks, counts, [mark = kernels().mark](const Block& block, Counts& part) {
      for (const Marks::Word& word : mark(block, part.words)) part.add(word);
    });
  }
  return {.count = blocks.numbers(), .nan = counts.nan, .posinf = counts.posinf, .neginf = counts.neginf};
}

void find_marks(const View& view, uint64_t first, Marks& marks) {
  if (!can_be_nonfinite(view.dtype)) return;
  const Blocks blocks(view);
  BlockWords words;
  blocks.for_each(0, blocks.numbers(), [&, mark = kernels().mark](const Block& block, uint64_t index) {
    for (const Marks::Word& word : mark(block, words))
      append_at(first + index + (64 * word.number), word, marks);
  });
}

void for_each_packed(const View& view, const std::function<void(std::string_view)>& visit) {
  const Layout layout(view);
  const uint64_t piece = layout.is_packed() ? layout.bytes() : std::min(layout.bytes(), 256 * kibibyte);
  std::string buffer(layout.is_packed() ? 0 : piece, '\0');
  for (uint64_t offset = 0; offset < layout.bytes(); offset += piece) {
    const size_t size = std::min(piece, layout.bytes() - offset);
    visit({layout.read(offset, size, buffer.data()), size});
  }
}

}  // namespace kautopsy::numeric
