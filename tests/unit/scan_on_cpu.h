// Compiles the source of the scan kernel for the CPU, where it runs one block of one thread at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "torch/cuda/scan_terms.h"

// NOLINTBEGIN
namespace {

using kautopsy::pytorch::scan::Word;

struct Index {
  unsigned x;
};
constexpr Index threadIdx{0}, blockDim{1};
constexpr int warpSize = 1;
Index blockIdx, gridDim;

void __syncthreads() {}
void __threadfence() {}
void __threadfence_system() {}
int __syncthreads_or(bool is_true) { return is_true; }
Word __shfl_xor_sync(unsigned, Word word, int) { return word; }
double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
long long __double_as_longlong(double real) { return std::bit_cast<long long>(real); }
template <class T>
T atomicAdd(T* place, T term) {
  T old;
  std::memcpy(&old, place, sizeof old);
  term += old;
  std::memcpy(place, &term, sizeof term);
  return old;
}
void atomicMax(Word* place, Word other) { *place = std::max(*place, other); }
Word atomicExch(Word* place, Word other) { return std::exchange(*place, other); }

}  // namespace

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#include "torch/cuda/scan.cu"
// NOLINTEND
