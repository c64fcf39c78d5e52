#include "torch/cuda/scan_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "numeric/scan.h"

namespace kautopsy::pytorch::scan {
namespace {

// So that the chunks of all items can be counted in 32 bits.
constexpr uint64_t max_chunks = (1ULL << 31) / max_items;

std::pair<Encoding, unsigned char> encoding_of(DType part) {
  switch (part) {
    case DType::float16: return {Encoding::ieee, 10};
    case DType::bfloat16: return {Encoding::ieee, 7};
    case DType::float32: return {Encoding::ieee, 23};
    case DType::float64: return {Encoding::ieee, 52};
    case DType::float8_e5m2: return {Encoding::ieee, 2};
    case DType::float8_e4m3fn: return {Encoding::no_infinity, 3};
    case DType::float8_e4m3fnuz: return {Encoding::no_negative_zero, 3};
    case DType::float8_e5m2fnuz: return {Encoding::no_negative_zero, 2};
    case DType::float8_e8m0fnu: return {Encoding::exponent_only, 0};
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64: return {Encoding::twos_complement, 0};
    default: return {Encoding::natural, 0};
  }
}

struct Axis {
  Word size;
  Word in_memory;
  Word in_order;
};

// Innermost first, and joined where they can be.
std::vector<Axis> axes_of(const Subject& subject, Word parts) {
  std::vector<Axis> axes{{parts, 1, 1}};
  for (size_t index = subject.sizes.size(); index-- > 0;) {
    const Axis inner = axes.back();
    const Axis axis{static_cast<Word>(subject.sizes[index]),
                    static_cast<Word>(subject.strides[index]) * parts, inner.size * inner.in_order};
    if (axis.size == 1) continue;
    if (inner.size == 1) {
      axes.back() = axis;
    } else if (axis.in_memory == inner.size * inner.in_memory) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

bool lay_out(const Subject& subject, Word parts, Item& item, Layout& layout) {
  std::vector<Axis> axes = axes_of(subject, parts);
  if (axes.size() > max_rank) return false;
  item.order = subject.is_dense ? Order::permuted : Order::scattered;
  item.rank = static_cast<unsigned char>(axes.size());
  if (subject.is_dense) std::ranges::sort(axes, {}, &Axis::in_memory);
  layout = {};
  std::ranges::transform(axes, std::begin(layout.sizes), &Axis::size);
  std::ranges::transform(axes, std::begin(layout.steps),
                         subject.is_dense ? &Axis::in_order : &Axis::in_memory);
  return true;
}

// The inverse of Format::key_of.
Word number_of(Word key, DType part) {
  const Encoding encoding = encoding_of(part).first;
  if (encoding == Encoding::natural || encoding == Encoding::exponent_only) return key;
  const Word sign = 1ULL << ((8 * size_of(part)) - 1);
  return encoding == Encoding::twos_complement || (key & sign) != 0 ? key ^ sign : ~key;
}

Statistics statistics_of_key(Word key, DType part) {
  const Word number = number_of(key, part);
  const uint64_t one = 1;
  return numeric::scan({&number, part, {&one, 1}, {}});
}

}  // namespace

bool Plan::make(std::span<const Subject> subjects) {
  planned_.resize(subjects.size());
  for (size_t index = 0; index < subjects.size(); ++index) {
    const Subject& subject = subjects[index];
    Planned& planned = planned_[index];
    const DType part = part_of(subject.dtype);
    const Word parts = part == subject.dtype ? 1 : 2;
    Item& item = planned.item = {.data = subject.data, .count = parts};
    for (const int64_t size : subject.sizes) item.count *= size;
    item.width = size_of(part) & 15U;
    const auto [encoding, fraction_bits] = encoding_of(part);
    item.encoding = encoding;
    item.fraction_bits = fraction_bits;
    const Word capacity = chunk_bytes / item.width;
    const Word chunks = (item.count + capacity - 1) / capacity;
    if (chunks > max_chunks || (!subject.is_packed && !lay_out(subject, parts, item, planned.layout)))
      return false;
    planned.chunks = static_cast<unsigned>(chunks);
    planned.is_conditional = subject.is_conditional;
  }
  return true;
}

void Plan::for_each_launch(const Visitor& visit) {
  Job& job = launch_.job;
  for (size_t first = 0; first < planned_.size(); first += job.item_count) {
    job.item_count = job.first_items = 0;
    unsigned layouts = 0;
    unsigned chunks = 0;
    for (const Planned& planned : std::span(planned_).subspan(first)) {
      const bool has_layout = planned.item.order != Order::packed;
      const bool is_new_layout =
          has_layout &&
          (layouts == 0 || std::memcmp(&job.layouts[layouts - 1], &planned.layout, sizeof(Layout)) != 0);
      if (job.item_count == max_items || (is_new_layout && layouts == max_layouts)) break;
      if (is_new_layout) job.layouts[layouts++] = planned.layout;
      Item& item = launch_.items[job.item_count++] = planned.item;
      if (has_layout) item.layout = (layouts - 1) & 15U;
      item.end_chunk = chunks += planned.chunks;
      if (!planned.is_conditional) job.first_items = job.item_count;
    }
    visit(launch_, first, first + job.item_count == planned_.size());
  }
}

unsigned busy_blocks(const Launch<max_items>& launch) {
  const Job& job = launch.job;
  return launch.items[(job.first_items > 0 ? job.first_items : job.item_count) - 1].end_chunk;
}

Measurement measurement_of(const Result& result, DType dtype, uint64_t count) {
  const std::span totals(result.totals);
  Measurement measurement{{count, totals[nan_count], totals[posinf_count], totals[neginf_count]}};
  measurement.hash = totals[hash_sum];
  for (size_t value = 0; value < measurement.firsts.size(); ++value) {
    if (totals[nan_count + value] > 0) measurement.firsts.at(value) = ~totals[first_nan + value];
  }
  Statistics& statistics = measurement.statistics;
  if (statistics.finite() == 0) return measurement;
  const Statistics least = statistics_of_key(~totals[least_key], part_of(dtype));
  const Statistics greatest = statistics_of_key(totals[greatest_key], part_of(dtype));
  std::tie(statistics.min, statistics.exact_min) = std::tuple(least.min, least.exact_min);
  std::tie(statistics.max, statistics.exact_max) = std::tuple(greatest.max, greatest.exact_max);
  const auto real = [&](Total total) { return std::bit_cast<double>(totals[total]); };
  const auto finite = static_cast<double>(statistics.finite());
  statistics.mean = (real(sum) / finite) + std::ldexp(real(huge_sum) / finite, huge_exponent);
  statistics.l2 =
      std::hypot(std::sqrt(real(squares)), std::ldexp(std::sqrt(real(huge_squares)), huge_exponent));
  return measurement;
}

}  // namespace kautopsy::pytorch::scan
