#pragma once

#include <string_view>

namespace kautopsy {

// Sends and receives concern two members of a group, so they have no place among its collectives.
constexpr bool is_pairwise(std::string_view op) { return op == "c10d::send" || op.starts_with("c10d::recv"); }

}  // namespace kautopsy
