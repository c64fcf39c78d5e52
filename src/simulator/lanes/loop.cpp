#include "simulator/lanes/loop.h"

#include <type_traits>

#include "simulator/lanes/mathematics.h"
#include "simulator/lanes/reals.h"

namespace kautopsy::simulator {
namespace {

template <class Formula, class Result, class... Operands, size_t... place>
void apply_to_lanes(const Lanes& lanes, std::index_sequence<place...>) {
  const auto run = [count = lanes.count](Result* __restrict result, const Operands* __restrict... operands) {
    for (size_t lane = 0; lane < count; ++lane)
      // NOLINTNEXTLINE(bugprone-signed-char-misuse,cert-str34-c): these bytes are numbers
      result[lane] = static_cast<Result>(Formula{}(operands[lane]...));
  };
  run(static_cast<Result*>(lanes.result), static_cast<const Operands*>(lanes.operands[place])...);
}

template <class Formula, class Result, class... Operands>
void each_lane(const Lanes& lanes) {
  apply_to_lanes<Formula, Result, Operands...>(lanes, std::index_sequence_for<Operands...>());
}

template <class Result, class... Operands, class Formula>
Loop loop_of(Formula /*formula*/) {
  return fastest<each_lane<Formula, Result, Operands...>>();
}

template <class T>
Loop division_loop(Op op) {
  using S = std::make_signed_t<T>;
  switch (op) {
    // The results of a division by zero are those of NVIDIA's GPUs.
    case Op::divide:
      return loop_of<T, S, S>([](S a, S b) -> T {
        if (b == -1) return static_cast<T>(0 - static_cast<T>(a));
        return static_cast<T>(b == 0 ? -1 : a / b);
      });
    case Op::divide_unsigned:
      return loop_of<T, T, T>([](T a, T b) { return b == 0 ? static_cast<T>(-1) : a / b; });
    case Op::remainder:
      return loop_of<T, S, S>([](S a, S b) -> S {
        if (b == -1) return 0;
        return static_cast<S>(b == 0 ? -1 : a % b);
      });
    case Op::remainder_unsigned:
      return loop_of<T, T, T>([](T a, T b) { return b == 0 ? static_cast<T>(-1) : a % b; });
    default: return nullptr;
  }
}

template <class T>
Loop integer_loop(Op op) {
  using S = std::make_signed_t<T>;
  using Unsigned = std::common_type_t<T, unsigned>;
  using Twice = std::conditional_t<sizeof(T) == 8, __uint128_t, uint64_t>;
  static constexpr T bits = 8 * sizeof(T);
  switch (op) {
    case Op::add: return loop_of<T, T, T>(std::plus());
    case Op::subtract: return loop_of<T, T, T>(std::minus());
    case Op::multiply: return loop_of<T, T, T>(std::multiplies<Unsigned>());
    case Op::high_product: return loop_of<T, T, T>([](Twice a, Twice b) { return (a * b) >> bits; });
    case Op::bit_and: return loop_of<T, T, T>(std::bit_and());
    case Op::bit_or: return loop_of<T, T, T>(std::bit_or());
    case Op::bit_xor: return loop_of<T, T, T>(std::bit_xor());
    case Op::shift_left: return loop_of<T, T, T>([](Unsigned a, T b) { return b < bits ? a << b : 0; });
    case Op::shift_right: return loop_of<T, S, T>([](S a, T b) { return a >> std::min<T>(b, bits - 1); });
    case Op::shift_right_unsigned:
      return loop_of<T, T, T>([](Unsigned a, T b) { return b < bits ? a >> b : 0; });
    case Op::least: return loop_of<S, S, S>([](S a, S b) { return std::min(a, b); });
    case Op::greatest: return loop_of<S, S, S>([](S a, S b) { return std::max(a, b); });
    case Op::least_unsigned: return loop_of<T, T, T>([](T a, T b) { return std::min(a, b); });
    case Op::greatest_unsigned: return loop_of<T, T, T>([](T a, T b) { return std::max(a, b); });
    case Op::magnitude: return loop_of<T, T>([](T a) { return static_cast<S>(a) < 0 ? 0 - a : a; });
    case Op::equal: return loop_of<uint8_t, T, T>(std::equal_to());
    case Op::less: return loop_of<uint8_t, S, S>(std::less());
    case Op::at_most: return loop_of<uint8_t, S, S>(std::less_equal());
    case Op::less_unsigned: return loop_of<uint8_t, T, T>(std::less());
    case Op::at_most_unsigned: return loop_of<uint8_t, T, T>(std::less_equal());
    default: return division_loop<T>(op);
  }
}

template <class T>
Loop real_loop(Op op, bool nan_wins) {
  switch (op) {
    case Op::equal: return loop_of<uint8_t, T, T>(std::equal_to());
    case Op::less: return loop_of<uint8_t, T, T>(std::less());
    case Op::at_most: return loop_of<uint8_t, T, T>(std::less_equal());
    case Op::real_add: return loop_of<T, T, T>(std::plus());
    case Op::real_subtract: return loop_of<T, T, T>(std::minus());
    case Op::real_multiply: return loop_of<T, T, T>(std::multiplies());
    case Op::real_divide: return loop_of<T, T, T>(std::divides());
    case Op::real_negate: return loop_of<T, T>(std::negate());
    case Op::real_magnitude: return loop_of<T, T>([](T a) { return std::abs(a); });
    case Op::real_least:
      return nan_wins ? loop_of<T, T, T>([](T a, T b) { return a < b || std::isnan(a) ? a : b; })
                      : loop_of<T, T, T>([](T a, T b) { return a < b || std::isnan(b) ? a : b; });
    case Op::real_greatest:
      return nan_wins ? loop_of<T, T, T>([](T a, T b) { return a > b || std::isnan(a) ? a : b; })
                      : loop_of<T, T, T>([](T a, T b) { return a > b || std::isnan(b) ? a : b; });
    case Op::multiply_add: return loop_of<T, T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::square_root: return loop_of<T, T>([](T a) { return std::sqrt(a); });
    case Op::exp: return loop_of<T, T>([](T a) { return exp_of(a); });
    case Op::exp2: return loop_of<T, T>([](T a) { return exp2_of(a); });
    default: return nullptr;
  }
}

template <class F>
Loop narrow_loop(Op op) {
  using Bits = F::Bits;
  switch (op) {
    case Op::narrow: return loop_of<float, float>([](float a) { return F::decode(F::encode(a)); });
    case Op::narrow_to_zero:
      return loop_of<float, float>([](float a) { return F::decode(F::template encode<true>(a)); });
    case Op::encode: return loop_of<Bits, float>([](float a) { return F::exact_bits(a); });
    default: return loop_of<float, Bits>([](Bits a) { return F::decode(a); });
  }
}

template <bool is_signed, class Visit>
Loop with_lane_type(Lane lane, const Visit& visit) {
  if (is_real(lane)) return lane == Lane::f32 ? visit(float{}) : visit(double{});
  return with_width(width_of(lane), [&]<class T>(T) {
    return visit(std::conditional_t<is_signed, std::make_signed_t<T>, T>{});
  });
}

template <class To, class From>
Loop conversion_between() {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return loop_of<To, From>([](From a) { return truncated<To>(a); });
  } else {
    return loop_of<To, From>(std::identity());
  }
}

template <bool is_signed>
Loop conversion_loop(Lane to, Lane from) {
  return with_lane_type<is_signed>(to, [&]<class To>(To) {
    return with_lane_type<is_signed>(from, []<class From>(From) { return conversion_between<To, From>(); });
  });
}

// The element's size is a power of two.
template <class Index>
void offset_pointers(const Lanes& lanes) {
  const auto run = [count = lanes.count, shift = std::countr_zero(static_cast<uint64_t>(lanes.detail))](
                       uint64_t* __restrict result, const uint64_t* pointers, const Index* indices) {
    for (size_t lane = 0; lane < count; ++lane)
      result[lane] = pointers[lane] + (static_cast<uint64_t>(indices[lane]) << shift);
  };
  run(static_cast<uint64_t*>(lanes.result), static_cast<const uint64_t*>(lanes.operands[0]),
      static_cast<const Index*>(lanes.operands[1]));
}

template <class T>
Loop loop_for_bits(Op op) {
  if (op == Op::offset) return fastest<offset_pointers<std::make_signed_t<T>>>();
  if (op == Op::select)
    return loop_of<T, uint8_t, T, T>([](uint8_t truth, T a, T b) { return truth != 0 ? a : b; });
  return [](const Lanes& lanes) { std::memcpy(lanes.result, lanes.operands[0], lanes.count * sizeof(T)); };
}

Loop find_loop(const Kernel& kernel, const Instruction& instruction) {
  const Op op = instruction.op;
  const Lane result = kernel.registers[instruction.result].lane;
  const Lane first = kernel.registers[instruction.operands[0]].lane;
  const Lane second = kernel.registers[instruction.operands[1]].lane;
  switch (op) {
    case Op::convert: return conversion_loop<true>(result, first);
    case Op::convert_unsigned: return conversion_loop<false>(result, first);
    case Op::function: return function_loop();
    case Op::narrow:
    case Op::narrow_to_zero:
    case Op::encode:
    case Op::decode:
      return with_narrow_float(static_cast<DType>(instruction.detail),
                               [&]<class F>(F) { return narrow_loop<F>(op); });
    case Op::offset:
    case Op::select:
    case Op::copy:
      return with_width(width_of(op == Op::copy ? first : second),
                        [&]<class T>(T) { return loop_for_bits<T>(op); });
    default:
      if (instruction.operands[1] != no_register && second != first) return nullptr;
      if (first == Lane::f32) return real_loop<float>(op, instruction.detail != 0);
      if (first == Lane::f64) return real_loop<double>(op, instruction.detail != 0);
      return with_width(width_of(first), [&]<class T>(T) { return integer_loop<T>(op); });
  }
}

}  // namespace

Loop loop_for(const Kernel& kernel, const Instruction& instruction) {
  const Loop loop = find_loop(kernel, instruction);
  if (loop == nullptr) throw Unsupported(kernel.sites[instruction.site].operation + " on these types");
  return loop;
}

}  // namespace kautopsy::simulator
