// Inspects all of an operator's tensors in one launch, and allocates nothing. scan_terms.h comes before it.
// No block waits for another, since they need not all be on the device at once.

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace kautopsy::pytorch::scan {

struct alignas(16) Vector {
  Word low, high;
};

__device__ inline double as_real(Word bits) { return __longlong_as_double(static_cast<long long>(bits)); }

// Classes and extremes come from the bits, so that one routine serves every type.
struct Format {
  __device__ explicit Format(const Item& item)
      : bits(8U * item.width),
        all(~0ULL >> (64 - bits)),
        sign(item.encoding == Encoding::natural || item.encoding == Encoding::exponent_only
                 ? 0
                 : 1ULL << (bits - 1)),
        is_floating(item.encoding >= Encoding::ieee),
        has_infinity(item.encoding == Encoding::ieee),
        shift(52U - item.fraction_bits) {
    const Word exponents = (all & ~sign) >> item.fraction_bits;
    special_mask = special = has_infinity ? exponents << item.fraction_bits : all & ~sign;
    Word bias = exponents / 2;
    if (item.encoding == Encoding::no_negative_zero) {
      special_mask = all;
      special = sign;
      ++bias;
    }
    scale = is_floating ? as_real((2046 - bias) << 52) : 1;
  }

  __device__ bool is_special(Word number) const { return is_floating && (number & special_mask) == special; }

  // Keys are ordered as their numbers are.
  __device__ Word key_of(Word number) const {
    return is_floating && (number & sign) != 0 ? ~number & all : number ^ sign;
  }

  __device__ double value_of(Word number) const {
    const bool is_negative = (number & sign) != 0;
    const Word whole = is_negative ? (0 - number) & all : number;
    const double size = is_floating ? as_real((number & ~sign) << shift) * scale : static_cast<double>(whole);
    return is_negative ? -size : size;
  }

  unsigned bits;
  Word all;
  Word sign;
  bool is_floating;
  bool has_infinity;
  unsigned shift;
  Word special_mask;
  Word special;
  double scale;
};

__device__ inline Word mapped(const Job& job, const Item& item, Word index) {
  const Layout& layout = job.layouts[item.layout];
  Word result = 0;
  for (unsigned axis = 0; axis + 1 < item.rank; ++axis) {
    const Word rest = index / layout.sizes[axis];
    result += (index - (rest * layout.sizes[axis])) * layout.steps[axis];
    index = rest;
  }
  return result + (index * layout.steps[item.rank - 1]);
}

__device__ inline Word load(const Item& item, Word place) {
  if (item.width == 2) return reinterpret_cast<const unsigned short*>(item.data)[place];
  if (item.width == 4) return reinterpret_cast<const unsigned*>(item.data)[place];
  if (item.width == 8) return reinterpret_cast<const Word*>(item.data)[place];
  return reinterpret_cast<const unsigned char*>(item.data)[place];
}

// Gives this thread its part of a chunk: whole vectors where it can, and else single numbers.
template <class Reader>
__device__ void read_chunk(const Job& job, const Item& item, unsigned chunk, Reader& reader) {
  const unsigned lanes = sizeof(Vector) / item.width;
  const unsigned capacity = chunk_bytes / item.width;
  const Word first = static_cast<Word>(chunk) * capacity;
  const unsigned count = item.count - first < capacity ? static_cast<unsigned>(item.count - first) : capacity;
  const bool has_vectors =
      item.order != Order::scattered && reinterpret_cast<Word>(item.data) % sizeof(Vector) == 0;
  const unsigned vectors = has_vectors ? count / lanes : 0;
  reader.take_vectors(reinterpret_cast<const Vector*>(item.data + (first * item.width)), vectors, first);
  for (unsigned index = (vectors * lanes) + threadIdx.x; index < count; index += blockDim.x) {
    const Word place = item.order == Order::scattered ? mapped(job, item, first + index) : first + index;
    reader.take(load(item, place), first + index);
  }
}

// Only tells whether anything is not finite.
struct Search {
  __device__ Search(const Job& /*job*/, const Item& item) : format(item) {
    for (unsigned bit = format.bits; bit < 64; bit *= 2) ones |= ones << bit;
  }

  __device__ void take(Word number, Word /*index*/) { found |= format.is_special(number) ? 1 : 0; }

  __device__ void take_vectors(const Vector* vectors, unsigned count, Word /*first*/) {
    constexpr unsigned in_flight = 4;
    const Word mask = format.special_mask * ones;
    const Word special = format.special * ones;
    // A lane that is zero borrows.
    const auto borrows = [&](Word lanes) {
      const Word difference = (lanes & mask) ^ special;
      return (difference - ones) & ~difference;
    };
    Word borrowed = 0;
    for (unsigned start = threadIdx.x; start < count; start += in_flight * blockDim.x) {
      Vector loaded[in_flight];
      for (unsigned step = 0; step < in_flight; ++step) {
        const unsigned index = start + (step * blockDim.x);
        loaded[step] = vectors[index < count ? index : start];
      }
      for (const Vector& vector : loaded) borrowed |= borrows(vector.low) | borrows(vector.high);
    }
    if (format.is_floating) found |= borrowed & (ones << (format.bits - 1));
  }

  __device__ bool hand_in(Word* /*totals*/) const { return found != 0; }

  Format format;
  Word ones = 1;  // the lowest bit of each lane
  Word found = 0;
};

// The hash is the one that OpenCL's devices give.
__device__ inline Word mixed(Word x) {
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93ULL;
  x = (x ^ (x >> 32)) * 0xd6e8feb86659fd93ULL;
  return x ^ (x >> 32);
}

__device__ inline Word greater(Word one, Word other) { return one > other ? one : other; }

__device__ inline Word as_word(double real) { return static_cast<Word>(__double_as_longlong(real)); }

__device__ inline Word combined(unsigned total, Word one, Word other) {
  if (total >= sum) return as_word(as_real(one) + as_real(other));
  return total >= first_nan ? greater(one, other) : one + other;
}

struct Measure {
  __device__ Measure(const Job& its_job, const Item& its_item) : job(its_job), item(its_item), format(item) {}

  __device__ void add(Total total, Word term) { own[total] = combined(total, own[total], term); }

  __device__ void take(Word number, Word index) {
    const bool is_special = format.is_special(number);
    if (item.order == Order::permuted && (is_special || job.hashes)) index = mapped(job, item, index);
    if (job.hashes) add(hash_sum, mixed(number + mixed(index + 1)));
    if (is_special) {
      const bool is_nan = !format.has_infinity || (number & ~format.sign) != format.special;
      const bool is_neginf = !is_nan && (number & format.sign) != 0;
      count(nan_count, first_nan, is_nan, index);
      count(posinf_count, first_posinf, !is_nan && !is_neginf, index);
      count(neginf_count, first_neginf, is_neginf, index);
      return;
    }
    add(least_key, ~format.key_of(number));
    add(greatest_key, format.key_of(number));
    const double value = format.value_of(number);
    if (format.bits == 64 && (value > 1e140 || value < -1e140)) {
      const double scaled = value * as_real(static_cast<Word>(1023 - huge_exponent) << 52);
      add(huge_sum, as_word(scaled));
      add(huge_squares, as_word(scaled * scaled));
    } else {
      add(sum, as_word(value));
      add(squares, as_word(value * value));
    }
  }

  __device__ void count(Total counted, Total first, bool is_one, Word index) {
    add(counted, is_one ? 1 : 0);
    add(first, is_one ? ~index : 0);
  }

  __device__ void take_vectors(const Vector* vectors, unsigned count, Word first) {
    const unsigned lanes = 64 / format.bits;
    for (unsigned index = threadIdx.x; index < count; index += blockDim.x) {
      const Vector vector = vectors[index];
      const Word start = first + (static_cast<Word>(index) * 2 * lanes);
      for (unsigned lane = 0; lane < lanes; ++lane) {
        take((vector.low >> (lane * format.bits)) & format.all, start + lane);
        take((vector.high >> (lane * format.bits)) & format.all, start + lanes + lane);
      }
    }
  }

  // The whole block calls it. Returns whether this thread has met a value that is not finite.
  __device__ bool hand_in(Word* totals) const {
    __shared__ Word of_warps[block_threads / 32][total_count];
    for (unsigned total = 0; total < total_count; ++total) {
      Word word = own[total];
      for (int distance = warpSize / 2; distance > 0; distance /= 2)
        word = combined(total, word, __shfl_xor_sync(~0U, word, distance));
      if (threadIdx.x % warpSize == 0) of_warps[threadIdx.x / warpSize][total] = word;
    }
    __syncthreads();
    for (unsigned total = threadIdx.x; total < total_count; total += blockDim.x) {
      Word word = 0;
      for (unsigned warp = 0; warp < blockDim.x / warpSize; ++warp)
        word = combined(total, word, of_warps[warp][total]);
      if (word == 0) continue;
      if (total >= sum) {
        atomicAdd(reinterpret_cast<double*>(totals + total), as_real(word));
      } else if (total >= first_nan) {
        atomicMax(totals + total, word);
      } else {
        atomicAdd(totals + total, word);
      }
    }
    __syncthreads();
    return own[nan_count] + own[posinf_count] + own[neginf_count] != 0;
  }

  const Job& job;
  const Item& item;
  Format format;
  Word own[total_count] = {};
};

// This block's chunks, in rising order: its fixed share, or whichever no other block has taken yet.
struct Chunks {
  __device__ unsigned next() {
    __shared__ unsigned taken;
    if (counter == nullptr) return start + blockIdx.x + (gridDim.x * turn++);
    __syncthreads();
    if (threadIdx.x == 0) taken = atomicAdd(counter, 1U);
    __syncthreads();
    return start + taken;
  }

  unsigned start;
  unsigned end;
  unsigned* counter;
  unsigned turn;
};

template <class Reader>
__device__ __attribute__((noinline)) bool read(const Job& job, const Item* items, Chunks chunks) {
  bool found = false;
  unsigned index = 0;
  for (unsigned chunk = chunks.next(); chunk < chunks.end;) {
    while (items[index].end_chunk <= chunk) ++index;
    const Item item = items[index];
    const unsigned first_chunk = index > 0 ? items[index - 1].end_chunk : 0;
    Reader reader(job, item);
    for (; chunk < item.end_chunk; chunk = chunks.next()) read_chunk(job, item, chunk - first_chunk, reader);
    found = reader.hand_in(job.scratch->totals[index]) || found;
  }
  return found;
}

__device__ inline bool is_alarmed(const Job& job) {
  return *static_cast<volatile Word*>(&job.scratch->alarm) == job.stamp;
}

// For the block that ends last. Where all was finite and nothing was measured, only the mark goes to the
// host.
__device__ inline void publish(const Job& job) {
  const unsigned always_measured = job.measures ? job.first_items : 0;
  const unsigned measured = is_alarmed(job) ? job.item_count : always_measured;
  for (unsigned index = threadIdx.x; index < measured * (total_count + 1); index += blockDim.x) {
    const unsigned item = index / (total_count + 1);
    const unsigned total = index % (total_count + 1);
    if (total == total_count) {
      job.results[item].stamp = job.stamp;
    } else {
      job.results[item].totals[total] = atomicExch(&job.scratch->totals[item][total], 0ULL);
    }
  }
  if (measured > 0) __threadfence_system();
  __syncthreads();
  if (threadIdx.x != 0) return;
  job.scratch->next_chunk = job.scratch->finished_blocks = 0;
  if (job.mark_place != nullptr) *static_cast<volatile unsigned*>(job.mark_place) = job.mark;
}

__device__ inline void run(const Job& job, const Item* items) {
  const unsigned first_chunks = job.first_items > 0 ? items[job.first_items - 1].end_chunk : 0;
  const Chunks share{0, first_chunks, nullptr, 0};
  const bool found = job.measures ? read<Measure>(job, items, share) : read<Search>(job, items, share);
  if (found) *static_cast<volatile Word*>(&job.scratch->alarm) = job.stamp;
  // A block that raises the alarm stays until no chunk is left, so none is missed.
  if (__syncthreads_or(found || (threadIdx.x == 0 && is_alarmed(job))) != 0) {
    read<Measure>(
        job, items,
        {job.measures ? first_chunks : 0, items[job.item_count - 1].end_chunk, &job.scratch->next_chunk, 0});
  }
  __threadfence();
  __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicAdd(&job.scratch->finished_blocks, 1U) + 1 == gridDim.x;
  if (__syncthreads_or(is_last) == 0) return;
  __threadfence();
  publish(job);
}

extern "C" __global__ void __launch_bounds__(block_threads, blocks_in_processor)
    kautopsy_scan_few(const __grid_constant__ Launch<few_items> launch) {
  run(launch.job, launch.items);
}

extern "C" __global__ void __launch_bounds__(block_threads, blocks_in_processor)
    kautopsy_scan_many(const __grid_constant__ Launch<max_items> launch) {
  run(launch.job, launch.items);
}

}  // namespace kautopsy::pytorch::scan
// NOLINTEND(modernize-avoid-c-arrays)
