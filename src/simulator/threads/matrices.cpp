// The products of tensor cores. Each sum is made in the accumulator's type or a wider one, in the order of k.
#include <cstring>

#include "simulator/lanes/reals.h"
#include "simulator/threads/block.h"

namespace kautopsy::threads {
namespace {

enum class Role : uint8_t { a, b, c };

// The largest operand is 16 x 32.
constexpr size_t most_elements = 512;

// Where a lane's element lies in its matrix, in the order of rows.
uint32_t place_of(const MatrixShape& shape, Role role, uint32_t lane, uint32_t index, uint32_t count) {
  if (shape.is_opaque) return (lane * count) + index;
  const uint32_t group = lane / 4;
  const uint32_t member = lane % 4;
  if (role == Role::c) return ((group + (8 * (index / 2))) * shape.n) + (2 * member) + (index % 2);
  const uint32_t packed = std::max(1U, 4 / size_of(shape.a));
  const uint32_t word = index / packed;
  const uint32_t depth = (member * packed) + (index % packed);
  if (role == Role::b) return ((depth + (4 * packed * word)) * shape.n) + group;
  const uint32_t halves = shape.m / 8;
  return ((group + (8 * (word % halves))) * shape.k) + depth + (4 * packed * (word / halves));
}

template <class T>
T read(const char* bytes, uint32_t index) {
  T value;
  std::memcpy(&value, bytes + (index * sizeof value), sizeof value);
  return value;
}

template <class Number>
Number element_of(Element element, const char* bytes, uint32_t index) {
  constexpr uint32_t tf32_bits = 0xffffe000;
  switch (element) {
    case Element::f16: return static_cast<Number>(simulator::Float16::decode(read<uint16_t>(bytes, index)));
    case Element::bf16: return static_cast<Number>(simulator::BFloat16::decode(read<uint16_t>(bytes, index)));
    case Element::tf32:
      return static_cast<Number>(std::bit_cast<float>(read<uint32_t>(bytes, index) & tf32_bits));
    case Element::s8: return static_cast<Number>(read<int8_t>(bytes, index));
    case Element::u8: return static_cast<Number>(read<uint8_t>(bytes, index));
    default: return read<Number>(bytes, index);
  }
}

// A request's value points to the lane's operands, of which the result replaces c.
template <class Number>
void multiply(Warp& warp, Lanes lanes, const MatrixShape& shape) {
  std::array<std::array<Number, most_elements>, 3> matrices{};
  const std::array<uint32_t, 3> counts{shape.m * shape.k / warp_size, shape.k * shape.n / warp_size,
                                       shape.m * shape.n / warp_size};
  const std::array elements{shape.a, shape.b, shape.c};
  for_each_lane(lanes, [&](uint32_t lane) {
    for (size_t role = 0; role < matrices.size(); ++role) {
      const char* bytes = at_address(warp.requests[lane]->value) + (role * fragment_stride);
      for (uint32_t index = 0; index < counts[role]; ++index)
        matrices[role][place_of(shape, static_cast<Role>(role), lane, index, counts[role])] =
            element_of<Number>(elements[role], bytes, index);
    }
  });
  auto& [a, b, c] = matrices;
  for (size_t row = 0; row < shape.m; ++row) {
    for (size_t depth = 0; depth < shape.k; ++depth) {
      for (size_t column = 0; column < shape.n; ++column)
        c[(row * shape.n) + column] += a[(row * shape.k) + depth] * b[(depth * shape.n) + column];
    }
  }
  for_each_lane(lanes, [&](uint32_t lane) {
    char* bytes = at_address(warp.requests[lane]->value) + (size_t{2} * fragment_stride);
    for (uint32_t index = 0; index < counts[2]; ++index) {
      const Number sum = c[place_of(shape, Role::c, lane, index, counts[2])];
      const uint16_t half = simulator::Float16::encode(static_cast<float>(sum));
      const size_t size = size_of(shape.d);
      std::memcpy(bytes + (index * size), shape.d == Element::f16 ? static_cast<const void*>(&half) : &sum,
                  size);
    }
  });
}

void complete_product(Block& /*block*/, Warp& warp, Lanes lanes) {
  const auto shape = std::bit_cast<MatrixShape>(warp.requests[std::countr_zero(lanes)]->result);
  if (shape.c == Element::f64) {
    multiply<double>(warp, lanes, shape);
  } else if (shape.c == Element::s32) {
    multiply<uint32_t>(warp, lanes, shape);
  } else {
    multiply<float>(warp, lanes, shape);
  }
}

}  // namespace

extern "C" void kautopsy_sim_product(Site* site, uint64_t shape, uint64_t operands) {
  Thread& thread = *kautopsy_sim_thread;
  Request request{.complete = complete_product, .mask = ~Lanes{0}, .value = operands, .result = shape};
  thread.waits_at = site;
  thread.owner->meet(thread, request);
}

}  // namespace kautopsy::threads
