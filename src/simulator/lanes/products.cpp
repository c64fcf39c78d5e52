// Matrix products. Each result is summed in the order of the depth, whatever the vectors' width.
#include "simulator/lanes/blocks.h"
#include "simulator/lanes/loop.h"

namespace kautopsy::simulator {
namespace {

template <class T>
struct Matrices {
  T* result;
  const T* left;
  const T* right;
  const T* start;
  int64_t depth;
  int64_t columns;
};

// Its sums stay in registers.
template <class T, int64_t rows, int64_t vectors, int64_t lanes>
void multiply_tile(const Matrices<T>& all, int64_t row, int64_t column) {
  using Vector [[gnu::vector_size(lanes * sizeof(T)), gnu::aligned(sizeof(T)), gnu::may_alias]] = T;
  Vector sums[rows][vectors];  // NOLINT(modernize-avoid-c-arrays): a template would drop the attributes
  const auto place = [&](int64_t down, int64_t across) {
    return (down * all.columns) + column + (across * lanes);
  };
#pragma GCC unroll 16
  for (int64_t sum = 0; sum < rows * vectors; ++sum)
    sums[sum / vectors][sum % vectors] =
        *reinterpret_cast<const Vector*>(all.start + place(row + (sum / vectors), sum % vectors));
  for (int64_t step = 0; step < all.depth; ++step) {
#pragma GCC unroll 16
    for (int64_t sum = 0; sum < rows * vectors; ++sum) {
      sums[sum / vectors][sum % vectors] +=
          all.left[((row + (sum / vectors)) * all.depth) + step] *
          *reinterpret_cast<const Vector*>(all.right + place(step, sum % vectors));
    }
  }
#pragma GCC unroll 16
  for (int64_t sum = 0; sum < rows * vectors; ++sum)
    *reinterpret_cast<Vector*>(all.result + place(row + (sum / vectors), sum % vectors)) =
        sums[sum / vectors][sum % vectors];
}

template <class T, int64_t rows, int64_t vectors, int64_t lanes>
bool multiply_by_tiles(const Matrices<T>& all, int64_t row_count) {
  if (row_count % rows != 0 || all.columns % (vectors * lanes) != 0) return false;
  for (int64_t column = 0; column < all.columns; column += vectors * lanes) {
    for (int64_t row = 0; row < row_count; row += rows)
      multiply_tile<T, rows, vectors, lanes>(all, row, column);
  }
  return true;
}

template <class T>
void multiply_matrices(const Matrices<T>& all, int64_t rows) {
  constexpr int64_t lanes = 32 / sizeof(T);
  if (!multiply_by_tiles<T, 4, 2, lanes>(all, rows) && !multiply_by_tiles<T, 1, 1, lanes>(all, rows))
    multiply_by_tiles<T, 1, 1, 1>(all, rows);
}

#ifdef __x86_64__
template <class T>
[[gnu::target("avx512f,fma"), gnu::flatten]] bool multiply_with_avx512(const Matrices<T>& all, int64_t rows) {
  constexpr int64_t lanes = 64 / sizeof(T);
  return multiply_by_tiles<T, 4, 4, lanes>(all, rows) || multiply_by_tiles<T, 8, 2, lanes>(all, rows);
}
#endif

template <class T>
void multiply_batches(void* result, const void* left, const void* right, const void* start,
                      const Product& sizes) {
  for (int64_t batch = 0; batch < sizes.batches; ++batch) {
    const int64_t results = batch * sizes.rows * sizes.columns;
    const Matrices<T> all{static_cast<T*>(result) + results,
                          static_cast<const T*>(left) + (batch * sizes.rows * sizes.depth),
                          static_cast<const T*>(right) + (batch * sizes.depth * sizes.columns),
                          static_cast<const T*>(start) + results,
                          sizes.depth,
                          sizes.columns};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && multiply_with_avx512(all, sizes.rows)) continue;
#endif
    fastest<multiply_matrices<T>>()(all, sizes.rows);
  }
}

}  // namespace

void multiply_blocks(void* result, const void* left, const void* right, const void* start, Lane lane,
                     const Product& sizes) {
  if (lane == Lane::f32) {
    multiply_batches<float>(result, left, right, start, sizes);
  } else if (lane == Lane::f64) {
    multiply_batches<double>(result, left, right, start, sizes);
  } else {
    multiply_batches<uint32_t>(result, left, right, start, sizes);
  }
}

}  // namespace kautopsy::simulator
