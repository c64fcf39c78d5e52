// The stored form of a framework's operators, under the rules of schema.h. Types 60 to 69 are theirs.
#pragma once

#include "model/call.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<Call> : Fields<60, &Call::id, &Call::overload, &Call::phase, &Call::parameters,
    &Call::tensors, &Call::node, &Call::forward_op, &Call::forward_stack> {};
template <> struct Schema<JoinedCollective> : Fields<61, &JoinedCollective::task> {};
template <> struct Schema<Whereabouts> : Fields<62, &Whereabouts::time_ns, &Whereabouts::stack,
    &Whereabouts::last_collectives> {};
// clang-format on

}  // namespace kautopsy::store
