// How a program's passes and its end are stored, under the rules of schema.h. Types 110 to 119 are theirs.
#pragma once

#include "model/endings.h"
#include "model/passes.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<LastWriter> : Fields<0, &LastWriter::op, &LastWriter::stack, &LastWriter::launch,
    &LastWriter::source> {};
template <> struct Schema<BadValue> : Fields<0, &BadValue::tensor, &BadValue::position, &BadValue::special,
    &BadValue::index, &BadValue::limit, &BadValue::indexed, &BadValue::axis, &BadValue::writer> {};
template <> struct Schema<OperatorException> : Fields<110, &OperatorException::incident,
    &OperatorException::tensors, &OperatorException::bad_value, &OperatorException::quotes> {};
template <> struct Schema<FatalException> : Fields<111, &FatalException::time_ns, &FatalException::text> {};
template <> struct Schema<Dismissal> : Fields<112, &Dismissal::time_ns, &Dismissal::pid> {};
template <> struct Schema<Passes> : Fields<113, &Passes::withdrawn_at> {};
// clang-format on

}  // namespace kautopsy::store
