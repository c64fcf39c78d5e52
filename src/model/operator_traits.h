// What an operator does, as its name tells. PyTorch, MindSpore and Ascend spell one operator in many ways,
// and all of them find the same row.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "model/tensor.h"

namespace kautopsy {

constexpr bool is_written(Role role) { return role == Role::output || role == Role::inout; }

// Where the values in an operator's results come from.
enum class Flow : uint8_t {
  computes,
  moves,         // it copies, casts or selects the values of its arguments
  negates,       // the same, but it may turn their signs
  fills,         // it stores a constant
  adopts,        // it brings in numbers from outside
  reinterprets,  // it may give the bits another type
  reshapes,      // it does not touch the numbers
  allocates,     // it leaves the memory as it is
  opaque,        // it is compiled or captured code, which may hold constants
};

// How an operator passes on rounding errors.
enum class ErrorGrowth : uint8_t {
  general,  // nothing is known
  moves,
  adopts,
  allocates,
  adds,  // its absolute error is bounded by the inputs', as that of most activations is
  averages,
  multiplies,     // element by element
  contracts,      // matrix products and convolutions
  exponentiates,  // an absolute error becomes a relative one
  normalises,
  derives,  // a backward formula, whose first input is the gradient
  divides,  // without bound near 0
  decides,  // it jumps
  solves,   // without bound, even on equal inputs
  random,
  collective,
};

// How an operator can make an infinity from finite numbers.
enum class Infinities : uint8_t {
  unknown,
  by_overflow,
  at_poles,  // as in 1 / 0 and log(0), or by overflow
};

// What has become of a value that is not finite, if it was in an operator's input and is in no result.
enum class Disposal : uint8_t {
  absorbs,  // it may have spoilt the result, as in 1 / Inf or argmax
  tests,    // the program only looks at it
  discards,
  discards_neginf,
  exports,  // to the host
};

// The defaults are those of an operator whose name is unknown.
struct OperatorTraits {
  Flow flow = Flow::computes;
  ErrorGrowth error_growth = ErrorGrowth::general;
  Infinities infinities = Infinities::unknown;
  Disposal disposal = Disposal::absorbs;
  bool is_elementwise = false;
  bool overwrites_first = false;  // in place, it never reads what its first argument held
  bool takes_only_shape = false;  // of its first argument
  bool may_fault = false;         // its kernel takes addresses from tensors, or asserts
  bool waits_for_device = false;
  // The name has that meaning only as a method of a tensor. Elsewhere, a `Double` may well compute.
  bool is_method = false;
};

// `type` has no namespace: "masked_fill_", "__mul__", "LayerNorm" or "MatMulV2".
OperatorTraits traits_of(std::string_view type);

// The same for "aten::add_", "Tensor.__add__.3.forward" and "add".
std::string plain_name(std::string_view op);

// "allreduce" for all_reduce and HcomAllReduce, "transfer" for a send or a receive. Empty for what does not
// communicate.
std::string_view exchange_family(std::string_view type);

}  // namespace kautopsy
