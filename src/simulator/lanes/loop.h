// The loops over lanes. Each is compiled for the widest vectors that the processor has.
#pragma once

#include <cstring>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator {

// The result overlaps no operand.
struct Lanes {
  void* result = nullptr;
  std::array<const void*, 4> operands{};
  size_t count = 0;
  int64_t detail = 0;
};

using Loop = void (*)(const Lanes& lanes);

// For a lanewise instruction. Throws Unsupported if it cannot work on its lanes.
Loop loop_for(const Kernel& kernel, const Instruction& instruction);

#ifdef __x86_64__
template <auto body, class... Arguments>
[[gnu::target("avx2,fma,bmi2"), gnu::flatten]] auto with_avx2(Arguments... arguments) {
  return body(arguments...);
}

inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
}
#endif

template <auto body, class Result, class... Arguments>
auto fastest_like(Result (*plain)(Arguments...)) {
#ifdef __x86_64__
  if (has_avx2()) return &with_avx2<body, Arguments...>;
#endif
  return plain;
}

template <auto body>
auto fastest() {
  return fastest_like<body>(body);
}

// Calls `visit` with a zero of the unsigned type that has this many bytes.
template <class Visit>
auto with_width(uint32_t width, const Visit& visit) {
  if (width == 1) return visit(uint8_t{});
  if (width == 2) return visit(uint16_t{});
  return width == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

inline uint64_t bits_at(const void* block, uint32_t width, size_t index) {
  return with_width(width, [&]<class T>(T) -> uint64_t { return static_cast<const T*>(block)[index]; });
}

inline int64_t integer_at(const void* block, uint32_t width, size_t index) {
  const uint32_t unused = 64 - (8 * width);
  return static_cast<int64_t>(bits_at(block, width, index) << unused) >> unused;
}

inline double number_at(const void* block, Lane lane, size_t index) {
  if (lane == Lane::f32) return static_cast<const float*>(block)[index];
  if (lane == Lane::f64) return static_cast<const double*>(block)[index];
  return static_cast<double>(integer_at(block, width_of(lane), index));
}

inline void set_bits(void* block, uint32_t width, size_t index, uint64_t bits) {
  with_width(width, [&]<class T>(T) { static_cast<T*>(block)[index] = static_cast<T>(bits); });
}

}  // namespace kautopsy::simulator
