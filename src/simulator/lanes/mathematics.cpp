#include "simulator/lanes/mathematics.h"

#include <cfenv>

#include "simulator/lanes/reals.h"

namespace kautopsy::simulator {
namespace {

using Numbers = std::array<double, 4>;

struct Words {
  std::array<uint64_t, 4> bits{};
  std::array<int64_t, 4> numbers{};  // the same with their signs
  uint32_t width = 0;                // of the first, in bits
};

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinite = std::numeric_limits<double>::infinity();

double scaled_erfc(double x) {
  if (x < 25) return std::exp(x * x) * std::erfc(x);
  double sum = 1;
  for (int odd = 11; odd > 0; odd -= 2) sum = 1 - (sum * odd / (2 * x * x));
  return sum * std::numbers::inv_sqrtpi / x;
}

double inverse_erfc(double y) {
  if (y > 1) return -inverse_erfc(2 - y);
  if (std::isnan(y) || y <= 0) return y == 0 ? infinite : nan;
  // Newton's method on the logarithm, which is concave.
  double x = std::sqrt(-std::log(y));
  for (int round = 0; round < 8; ++round)
    x += (std::log(scaled_erfc(x)) - (x * x) - std::log(y)) * scaled_erfc(x) / (2 * std::numbers::inv_sqrtpi);
  return x;
}

double inverse_erf(double y) {
  if (std::abs(y) > 0.5) return std::copysign(inverse_erfc(1 - std::abs(y)), y);
  double x = y;
  for (int round = 0; round < 5; ++round)
    x -= (std::erf(x) - y) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return x;
}

double sine_of_half_turns(double x) {
  const double whole = std::nearbyint(x);
  return std::sin((x - whole) * std::numbers::pi) * (std::fmod(whole, 2) == 0 ? 1 : -1);
}

double modified_bessel(int order, double x) {
  double term = order == 0 ? 1 : x / 2;
  double sum = term;
  for (int index = 1; std::abs(term) > std::abs(sum) * 1e-17; ++index) {
    term *= x * x / (4.0 * index * (index + order));
    sum += term;
  }
  return std::isnan(x) ? x : sum;
}

double length(const Numbers& x) { return std::hypot(std::hypot(x[0], x[1]), std::hypot(x[2], x[3])); }

int whole_of(double x) { return truncated<int>(x); }

double truth(bool holds) { return holds ? 1 : 0; }

struct RealFunction {
  std::string_view name;
  double (*apply)(const Numbers& x);
};

constexpr auto real_functions = std::to_array<RealFunction>({
    {"acos", [](const Numbers& x) { return std::acos(x[0]); }},
    {"acosh", [](const Numbers& x) { return std::acosh(x[0]); }},
    {"add", [](const Numbers& x) { return x[0] + x[1]; }},
    {"asin", [](const Numbers& x) { return std::asin(x[0]); }},
    {"asinh", [](const Numbers& x) { return std::asinh(x[0]); }},
    {"atan", [](const Numbers& x) { return std::atan(x[0]); }},
    {"atan2", [](const Numbers& x) { return std::atan2(x[0], x[1]); }},
    {"atanh", [](const Numbers& x) { return std::atanh(x[0]); }},
    {"cbrt", [](const Numbers& x) { return std::cbrt(x[0]); }},
    {"ceil", [](const Numbers& x) { return std::ceil(x[0]); }},
    {"conversion", [](const Numbers& x) { return x[0]; }},
    {"copysign", [](const Numbers& x) { return std::copysign(x[0], x[1]); }},
    {"cos", [](const Numbers& x) { return std::cos(x[0]); }},
    {"cosh", [](const Numbers& x) { return std::cosh(x[0]); }},
    {"cospi", [](const Numbers& x) { return sine_of_half_turns(std::fmod(x[0], 2) + 0.5); }},
    {"cyl_bessel_i0", [](const Numbers& x) { return modified_bessel(0, x[0]); }},
    {"cyl_bessel_i1", [](const Numbers& x) { return modified_bessel(1, x[0]); }},
    {"div", [](const Numbers& x) { return x[0] / x[1]; }},
    {"erf", [](const Numbers& x) { return std::erf(x[0]); }},
    {"erfc", [](const Numbers& x) { return std::erfc(x[0]); }},
    {"erfcinv", [](const Numbers& x) { return inverse_erfc(x[0]); }},
    {"erfcx", [](const Numbers& x) { return scaled_erfc(x[0]); }},
    {"erfinv", [](const Numbers& x) { return inverse_erf(x[0]); }},
    {"exp", [](const Numbers& x) { return std::exp(x[0]); }},
    {"exp10", [](const Numbers& x) { return std::pow(10.0, x[0]); }},
    {"exp2", [](const Numbers& x) { return std::exp2(x[0]); }},
    {"expm1", [](const Numbers& x) { return std::expm1(x[0]); }},
    {"fabs", [](const Numbers& x) { return std::abs(x[0]); }},
    {"fdim", [](const Numbers& x) { return std::fdim(x[0], x[1]); }},
    {"floor", [](const Numbers& x) { return std::floor(x[0]); }},
    {"fma", [](const Numbers& x) { return std::fma(x[0], x[1], x[2]); }},
    {"fmod", [](const Numbers& x) { return std::fmod(x[0], x[1]); }},
    {"hypot", length},
    {"ilogb", [](const Numbers& x) -> double { return std::ilogb(x[0]); }},
    {"isfinite", [](const Numbers& x) { return truth(std::isfinite(x[0])); }},
    {"isinf", [](const Numbers& x) { return truth(std::isinf(x[0])); }},
    {"isnan", [](const Numbers& x) { return truth(std::isnan(x[0])); }},
    {"j0", [](const Numbers& x) { return j0(x[0]); }},
    {"j1", [](const Numbers& x) { return j1(x[0]); }},
    {"jn", [](const Numbers& x) { return jn(whole_of(x[0]), x[1]); }},
    {"ldexp", [](const Numbers& x) { return std::ldexp(x[0], whole_of(x[1])); }},
    {"lgamma",
     [](const Numbers& x) {
       int sign = 0;
       return lgamma_r(x[0], &sign);
     }},
    {"log", [](const Numbers& x) { return std::log(x[0]); }},
    {"log10", [](const Numbers& x) { return std::log10(x[0]); }},
    {"log1p", [](const Numbers& x) { return std::log1p(x[0]); }},
    {"log2", [](const Numbers& x) { return std::log2(x[0]); }},
    {"logb", [](const Numbers& x) { return std::logb(x[0]); }},
    {"mul", [](const Numbers& x) { return x[0] * x[1]; }},
    {"nextafter", [](const Numbers& x) { return std::nextafter(x[0], x[1]); }},
    {"nextafterf",
     [](const Numbers& x) -> double { return std::nextafter(static_cast<float>(x[0]), static_cast<float>(x[1])); }},
    {"normcdf", [](const Numbers& x) { return std::erfc(-x[0] / std::numbers::sqrt2) / 2; }},
    {"normcdfinv", [](const Numbers& x) { return -std::numbers::sqrt2 * inverse_erfc(2 * x[0]); }},
    {"pow", [](const Numbers& x) { return std::pow(x[0], x[1]); }},
    {"rcbrt", [](const Numbers& x) { return 1 / std::cbrt(x[0]); }},
    {"rcp", [](const Numbers& x) { return 1 / x[0]; }},
    {"remainder", [](const Numbers& x) { return std::remainder(x[0], x[1]); }},
    {"rhypot", [](const Numbers& x) { return 1 / length(x); }},
    {"rint", [](const Numbers& x) { return std::nearbyint(x[0]); }},
    {"round", [](const Numbers& x) { return std::round(x[0]); }},
    {"rsqrt", [](const Numbers& x) { return 1 / std::sqrt(x[0]); }},
    {"saturate", [](const Numbers& x) { return x[0] > 0 ? std::min(x[0], 1.0) : 0; }},
    {"signbit", [](const Numbers& x) { return truth(std::signbit(x[0])); }},
    {"sin", [](const Numbers& x) { return std::sin(x[0]); }},
    {"sinh", [](const Numbers& x) { return std::sinh(x[0]); }},
    {"sinpi", [](const Numbers& x) { return sine_of_half_turns(x[0]); }},
    {"sqrt", [](const Numbers& x) { return std::sqrt(x[0]); }},
    {"sub", [](const Numbers& x) { return x[0] - x[1]; }},
    {"tan", [](const Numbers& x) { return std::tan(x[0]); }},
    {"tanh", [](const Numbers& x) { return std::tanh(x[0]); }},
    {"tgamma", [](const Numbers& x) { return std::tgamma(x[0]); }},
    {"trunc", [](const Numbers& x) { return std::trunc(x[0]); }},
    {"y0", [](const Numbers& x) { return y0(x[0]); }},
    {"y1", [](const Numbers& x) { return y1(x[0]); }},
    {"yn", [](const Numbers& x) { return yn(whole_of(x[0]), x[1]); }},
});

uint64_t reversed_bits(const Words& x) {
  uint64_t bits = 0;
  for (uint32_t bit = 0; bit < x.width; ++bit) bits = (bits << 1) | ((x.bits[0] >> bit) & 1);
  return bits;
}

uint64_t chosen_bytes(const Words& x) {
  const uint64_t bytes = x.bits[0] | (x.bits[1] << 32);
  uint64_t bits = 0;
  for (uint32_t byte = 0; byte < 4; ++byte)
    bits |= ((bytes >> (8 * ((x.bits[2] >> (4 * byte)) & 7))) & 0xff) << (8 * byte);
  return bits;
}

int64_t low_24(int64_t number) { return (number << 40) >> 40; }

struct WordFunction {
  std::string_view name;
  uint64_t (*apply)(const Words& x);
};

constexpr auto word_functions = std::to_array<WordFunction>({
    {"abs", [](const Words& x) { return x.numbers[0] < 0 ? 0 - x.bits[0] : x.bits[0]; }},
    {"brev", reversed_bits},
    {"byte_perm", chosen_bytes},
    {"clz", [](const Words& x) -> uint64_t { return x.width - std::bit_width(x.bits[0]); }},
    {"ffs", [](const Words& x) -> uint64_t { return x.bits[0] == 0 ? 0 : 1 + std::countr_zero(x.bits[0]); }},
    {"hadd", [](const Words& x) -> uint64_t { return (x.numbers[0] + x.numbers[1]) >> 1; }},
    {"high half", [](const Words& x) { return x.bits[0] >> 32; }},
    {"joined halves", [](const Words& x) { return (x.bits[0] << 32) | x.bits[1]; }},
    {"mul24", [](const Words& x) -> uint64_t { return low_24(x.numbers[0]) * low_24(x.numbers[1]); }},
    {"mulhi",
     [](const Words& x) {
       return static_cast<uint64_t>((__int128_t{x.numbers[0]} * x.numbers[1]) >> x.width);
     }},
    {"popc", [](const Words& x) -> uint64_t { return std::popcount(x.bits[0]); }},
    {"rhadd", [](const Words& x) -> uint64_t { return (x.numbers[0] + x.numbers[1] + 1) >> 1; }},
    {"sad", [](const Words& x) { return std::abs(x.numbers[0] - x.numbers[1]) + x.bits[2]; }},
    {"same bits", [](const Words& x) { return x.bits[0]; }},
    {"uhadd", [](const Words& x) { return (x.bits[0] + x.bits[1]) >> 1; }},
    {"umul24", [](const Words& x) { return (x.bits[0] & 0xffffff) * (x.bits[1] & 0xffffff); }},
    {"umulhi",
     [](const Words& x) { return static_cast<uint64_t>((__uint128_t{x.bits[0]} * x.bits[1]) >> x.width); }},
    {"urhadd", [](const Words& x) { return (x.bits[0] + x.bits[1] + 1) >> 1; }},
    {"usad",
     [](const Words& x) {
       return std::max(x.bits[0], x.bits[1]) - std::min(x.bits[0], x.bits[1]) + x.bits[2];
     }},
});

struct PackedCall {
  uint8_t function;  // those on words come after those on reals
  Rounding rounding;
  bool is_unsigned;
  Lane result;
  std::array<Lane, 4> operands;
};

void apply_word_function(const PackedCall& call, const Lanes& lanes) {
  const auto apply = word_functions.at(call.function - real_functions.size()).apply;
  Words words{.width = 8 * width_of(call.operands[0])};
  for (size_t lane = 0; lane < lanes.count; ++lane) {
    for (size_t place = 0; place < lanes.operands.size() && lanes.operands.at(place) != nullptr; ++place) {
      words.bits.at(place) = bits_at(lanes.operands.at(place), width_of(call.operands.at(place)), lane);
      words.numbers.at(place) = integer_at(lanes.operands.at(place), width_of(call.operands.at(place)), lane);
    }
    set_bits(lanes.result, width_of(call.result), lane, apply(words));
  }
}

void set_number(const PackedCall& call, void* block, size_t lane, double number) {
  if (call.result == Lane::f32) {
    static_cast<float*>(block)[lane] = static_cast<float>(number);
  } else if (call.result == Lane::f64) {
    static_cast<double*>(block)[lane] = number;
  } else {
    with_width(width_of(call.result), [&]<class T>(T) {
      const double whole = std::nearbyint(number);
      static_cast<T*>(block)[lane] =
          call.is_unsigned ? truncated<T>(whole) : truncated<std::make_signed_t<T>>(whole);
    });
  }
}

// Rounding twice in one direction gives what rounding once does.
void apply_real_function(const PackedCall& call, const Lanes& lanes) {
  constexpr std::array modes{FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
  const auto apply = real_functions.at(call.function).apply;
  if (call.rounding != Rounding::nearest) std::fesetround(modes.at(static_cast<size_t>(call.rounding)));
  Numbers numbers{};
  for (size_t lane = 0; lane < lanes.count; ++lane) {
    for (size_t place = 0; place < lanes.operands.size() && lanes.operands[place] != nullptr; ++place) {
      const Lane type = call.operands[place];
      numbers[place] = call.is_unsigned && !is_real(type)
                           ? static_cast<double>(bits_at(lanes.operands[place], width_of(type), lane))
                           : number_at(lanes.operands[place], type, lane);
    }
    set_number(call, lanes.result, lane, apply(numbers));
  }
  if (call.rounding != Rounding::nearest) std::fesetround(FE_TONEAREST);
}

}  // namespace

std::optional<int64_t> function_detail(const FunctionCall& call) {
  size_t number = std::ranges::find(real_functions, call.name, &RealFunction::name) - real_functions.begin();
  if (number == real_functions.size())
    number += std::ranges::find(word_functions, call.name, &WordFunction::name) - word_functions.begin();
  PackedCall packed{static_cast<uint8_t>(number), call.rounding, call.is_unsigned, call.result, {}};
  if (number == real_functions.size() + word_functions.size() ||
      call.operands.size() > packed.operands.size())
    return std::nullopt;
  std::ranges::copy(call.operands, packed.operands.begin());
  return std::bit_cast<int64_t>(packed);
}

Loop function_loop() {
  return [](const Lanes& lanes) {
    const auto call = std::bit_cast<PackedCall>(lanes.detail);
    call.function < real_functions.size() ? apply_real_function(call, lanes)
                                          : apply_word_function(call, lanes);
  };
}

}  // namespace kautopsy::simulator
