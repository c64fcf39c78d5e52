// What an operator's name says of how it passes on errors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kautopsy::analysis::comparing {

enum class Kind : uint8_t {
  general,        // nothing is known
  moves,          // copies, casts and selects
  adopts,         // takes numbers from outside
  allocates,      // and leaves garbage
  adds,           // its absolute error is bounded by the inputs', as that of most activations is
  averages,       //
  multiplies,     // element by element
  contracts,      // matrix products and convolutions
  exponentiates,  // an absolute error becomes a relative one
  normalises,     //
  derives,        // a backward formula, whose first input is the gradient
  divides,        // without bound near 0
  decides,        // it jumps
  solves,         // without bound, even on equal inputs
  random,
  collective,
};

// The same for "aten::add_", "Tensor.__add__.3.forward" and "add".
std::string plain_name(std::string_view op);

// `type` is a plain name, or a class or operator type such as "LayerNorm" or "MatMulV2".
Kind kind_named(std::string_view type);

// Whether an argument only says where or in which form a result is kept.
bool is_incidental(std::string_view parameter, std::string_view text);

}  // namespace kautopsy::analysis::comparing
