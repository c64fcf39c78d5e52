#include "simulator/lanes/blocks.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "simulator/lanes/loop.h"

namespace kautopsy::simulator {
namespace {

template <class T>
void copy_row(T* __restrict result, const T* source, int64_t count, int64_t stride) {
  if (stride == 0) {
    std::fill_n(result, count, *source);
  } else if (stride == 1) {
    for (int64_t lane = 0; lane < count; ++lane) result[lane] = source[lane];
  } else if (stride == 2) {
    for (int64_t lane = 0; lane < count; ++lane) result[lane] = source[2 * lane];
  } else {
    for (int64_t lane = 0; lane < count; ++lane) result[lane] = source[lane * stride];
  }
}

template <class T>
void copy_rows(T* result, const T* source, const Rearrangement& how) {
  constexpr size_t max_axes = 32;
  const size_t last = how.shape.size() - 1;
  const int64_t length = how.shape[last];
  const int64_t stride = how.strides[last];
  std::array<int64_t, max_axes> index;
  std::fill_n(index.begin(), last, 0);
  for (source += how.first;; result += length) {
    copy_row(result, source, length, stride);
    size_t axis = last;
    for (; axis > 0 && ++index[axis - 1] == how.shape[axis - 1]; --axis) {
      source -= how.strides[axis - 1] * (how.shape[axis - 1] - 1);
      index[axis - 1] = 0;
    }
    if (axis == 0) return;
    source += how.strides[axis - 1];
  }
}

template <class T>
bool any_nonfinite(const T* block, size_t count) {
  uint32_t found = 0;
  for (size_t lane = 0; lane < count; ++lane)
    found |= std::abs(block[lane]) <= std::numeric_limits<T>::max() ? 0 : 1;
  return found != 0;
}

bool all_within(const uint64_t* pointers, const uint8_t* mask, size_t count, uint64_t first, uint64_t reach,
                uint32_t width) {
  // The sign of a distance or of the room after it shows a pointer outside.
  uint64_t distances = 0;
  uint64_t rooms = 0;
  const auto note = [&](uint64_t distance) {
    distances |= distance;
    rooms |= reach - distance;
  };
  if (mask == nullptr) {
    for (size_t lane = 0; lane < count; ++lane) note(pointers[lane] - first);
  } else {
    for (size_t lane = 0; lane < count; ++lane) note((pointers[lane] - first) & (0 - uint64_t{mask[lane]}));
  }
  return static_cast<int64_t>(distances | rooms) >= 0 && distances % width == 0;
}

constexpr size_t stretch = 16;

bool continues_run(const uint64_t* pointers, const uint8_t* mask, uint64_t expected, uint64_t width) {
  uint64_t differences = 0;
  for (size_t lane = 0; lane < stretch; ++lane) differences |= pointers[lane] ^ (expected + (lane * width));
  uint8_t holds = 1;
  for (size_t lane = 0; lane < stretch && mask != nullptr; ++lane) holds &= mask[lane];
  return differences == 0 && holds != 0;
}

template <uint64_t width>
size_t run_from(const uint64_t* pointers, const uint8_t* mask, size_t count) {
  const auto continues = [&](size_t lane) {
    return lane < count && pointers[lane] == pointers[0] + (lane * width) &&
           (mask == nullptr || mask[lane] != 0);
  };
  if (!continues(1)) return 1;
  size_t length = 0;
  while (length + stretch <= count &&
         continues_run(pointers + length, mask != nullptr ? mask + length : nullptr,
                       pointers[0] + (length * width), width))
    length += stretch;
  while (continues(length)) ++length;
  return length;
}

template <class T, bool is_write>
void move_lanes(T* block, uint64_t base, const uint64_t* pointers, const uint8_t* mask, size_t count) {
  const auto move = [&](size_t lane, size_t lanes) {
    void* memory = reinterpret_cast<void*>(base + pointers[lane]);  // NOLINT(performance-no-int-to-ptr)
    std::memcpy(is_write ? memory : block + lane, is_write ? block + lane : memory, lanes * sizeof(T));
  };
  for (size_t start = 0; start < count; start += stretch) {
    const size_t end = std::min(start + stretch, count);
    if (end - start == stretch && pointers[start + 1] - pointers[start] == sizeof(T) &&
        continues_run(pointers + start, mask != nullptr ? mask + start : nullptr, pointers[start],
                      sizeof(T))) {
      move(start, stretch);
      continue;
    }
    for (size_t lane = start; lane < end; ++lane) {
      if (mask == nullptr || mask[lane] != 0) move(lane, 1);
    }
  }
}

}  // namespace

void rearrange_lanes(void* result, const void* source, uint32_t width, const Rearrangement& how) {
  with_width(width, [&]<class T>(T) {
    fastest<copy_rows<T>>()(static_cast<T*>(result), static_cast<const T*>(source), how);
  });
}

bool has_nonfinite(const void* block, Lane lane, size_t count) {
  return lane == Lane::f32 ? fastest<any_nonfinite<float>>()(static_cast<const float*>(block), count)
                           : fastest<any_nonfinite<double>>()(static_cast<const double*>(block), count);
}

bool are_within(const uint64_t* pointers, const uint8_t* mask, size_t count, uint64_t first, uint64_t reach,
                uint32_t width) {
  return fastest<all_within>()(pointers, mask, count, first, reach, width);
}

void read_lanes(void* block, uint64_t base, const uint64_t* pointers, const uint8_t* mask, size_t count,
                uint32_t width) {
  with_width(width, [&]<class T>(T) {
    fastest<move_lanes<T, false>>()(static_cast<T*>(block), base, pointers, mask, count);
  });
}

void write_lanes(const void* block, uint64_t base, const uint64_t* pointers, const uint8_t* mask,
                 size_t count, uint32_t width) {
  with_width(width, [&]<class T>(T) {
    fastest<move_lanes<T, true>>()(static_cast<T*>(const_cast<void*>(block)), base, pointers, mask, count);
  });
}

size_t length_of_run(const uint64_t* pointers, const uint8_t* mask, size_t count, uint32_t width) {
  return with_width(width, [&]<class T>(T) { return fastest<run_from<sizeof(T)>>()(pointers, mask, count); });
}

}  // namespace kautopsy::simulator
