// The stored form of model/fate.h, under the rules of schema.h. It has the type numbers 80 to 89.
#pragma once

#include "model/fate.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<Fate> : Fields<80, &Fate::incident, &Fate::destination, &Fate::task> {};
template <> struct Schema<Rerun> : Fields<81, &Rerun::incident, &Rerun::problem, &Rerun::op, &Rerun::node,
    &Rerun::stack, &Rerun::facts> {};
// clang-format on

}  // namespace kautopsy::store
