// What the host and scan.cu agree on. NVRTC reads it too, so it includes nothing.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace kautopsy::pytorch::scan {

using Word = unsigned long long;

constexpr unsigned block_threads = 256;
constexpr unsigned blocks_in_processor = 3;
constexpr unsigned chunk_bytes = 16384;  // what a block reads at a time
constexpr unsigned max_rank = 8;
constexpr unsigned max_layouts = 4;
// The driver copies all of a kernel's parameters, so there is one kernel for each of these.
constexpr unsigned few_items = 6;
constexpr unsigned max_items = 128;

enum class Encoding : unsigned char {
  natural,
  twos_complement,
  ieee,
  no_infinity,       // the largest magnitude is NaN
  no_negative_zero,  // that is NaN
  exponent_only,
};

// Maps one order of a tensor's numbers to another: an index has a digit for each size, innermost first.
struct Layout {
  Word sizes[max_rank];
  Word steps[max_rank];
};

enum class Order : unsigned char {
  packed,
  permuted,   // read as it lies; its layout gives the row-major index
  scattered,  // read in row-major order; its layout gives the place
};

struct Item {
  const char* data;
  Word count;
  unsigned end_chunk;  // among the chunks of all items
  unsigned char width : 4;
  unsigned char layout : 4;
  Order order : 4;
  Encoding encoding : 4;
  unsigned char fraction_bits;
  unsigned char rank;
};

// Zero stands for nothing seen in each, so the least key and the first indices are inverted.
enum Total : unsigned char {
  nan_count,
  posinf_count,
  neginf_count,
  hash_sum,
  first_nan,
  first_posinf,
  first_neginf,
  least_key,
  greatest_key,
  // These are doubles. Huge numbers are scaled, so that their squares cannot overflow.
  sum,
  squares,
  huge_sum,
  huge_squares,
  total_count,
};
constexpr int huge_exponent = 600;

struct Result {
  Word totals[total_count];
  Word stamp;  // of the job that has written it
};

// On the device, one for each stream. Between launches, all but the alarm is zero.
struct Scratch {
  Word alarm;  // the stamp of the last job that has met a value that is not finite
  unsigned next_chunk;
  unsigned finished_blocks;
  Word totals[max_items][total_count];
};

// The first items are searched or measured. The others are measured only after an alarm, and so are those
// that were only searched. An item that is not measured gets no result.
struct Job {
  Scratch* scratch;
  Result* results;
  unsigned* mark_place;  // null unless it is the last launch of its job
  Word stamp;
  unsigned mark;
  unsigned item_count;
  unsigned first_items;
  bool measures;
  bool hashes;
  Layout layouts[max_layouts];
};

template <unsigned capacity>
struct Launch {
  Job job;
  Item items[capacity];
};

}  // namespace kautopsy::pytorch::scan
// NOLINTEND(modernize-avoid-c-arrays)
