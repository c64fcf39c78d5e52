// What the benchmarks of passes over memory share: their data, and the plain read that they are held against.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <random>
#include <span>

#include "base/sizes.h"
#include "numeric/parallel.h"

namespace kautopsy::bench {

// Keeps the results alive.
inline std::atomic<uint64_t> sink;

#ifdef __x86_64__
#define FOR_WIDE_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_WIDE_VECTORS
#endif

FOR_WIDE_VECTORS inline uint64_t fold_words(const char* data, size_t size, size_t prefetch_distance) {
  using Line = uint64_t __attribute__((vector_size(32)));
  Line low{};
  Line high{};
  for (size_t i = 0; i < size; i += 2 * sizeof(Line)) {
    if (prefetch_distance != 0) __builtin_prefetch(data + i + prefetch_distance);
    low ^= *reinterpret_cast<const Line*>(data + i);
    high ^= *reinterpret_cast<const Line*>(data + i + sizeof(Line));
  }
  low ^= high;
  return low[0] ^ low[1] ^ low[2] ^ low[3];
}

inline void read_memory(std::span<char> memory, size_t prefetch_distance) {
  constexpr size_t share = 2 * mebibyte;
  std::atomic<size_t> next = 0;
  numeric::run_on_threads(numeric::threads_for(memory.size()), [&] {
    for (size_t at = next.fetch_add(share); at < memory.size(); at = next.fetch_add(share)) {
      sink += fold_words(&memory[at], std::min(share, memory.size() - at), prefetch_distance);
    }
  });
}

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The fastest way to read counts.
inline double seconds_to_read(std::span<char> memory) {
  return std::min({seconds_of([&] { read_memory(memory, 0); }),
                   seconds_of([&] { read_memory(memory, 2048); }),
                   seconds_of([&] { read_memory(memory, 4096); })});
}

// NumPy asks for them too.
inline std::span<char> huge_pages(size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::runtime_error("no memory of that size");
  madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<char*>(memory), size};
}

inline uint16_t bfloat_of(float value) { return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16); }

// Cuts off the bits that do not fit, and flushes what is too small.
inline uint16_t half_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto magnitude = std::bit_cast<uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
  return static_cast<uint16_t>(((bits >> 16) & 0x8000) | magnitude);
}

// Repeats what `convert` makes from normal random numbers, which are the same for every type.
template <class Convert>
void fill(std::span<char> memory, const Convert& convert) {
  // NOLINTNEXTLINE(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): the same numbers in each run
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  constexpr size_t period = 256 * kibibyte * sizeof(convert(0.0F));
  for (size_t at = 0; at < period; at += sizeof(convert(0.0F))) {
    const auto number = convert(normal(random));
    std::memcpy(&memory[at], &number, sizeof number);
  }
  for (size_t at = period; at < memory.size(); at += period)
    std::memcpy(&memory[at], memory.data(), std::min(period, memory.size() - at));
}

}  // namespace kautopsy::bench
