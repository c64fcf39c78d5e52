// The stored form of what checks find, under the rules of schema.h. Types 50 to 59 are theirs.
#pragma once

#include "config/suppressions.h"
#include "model/violation.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<SourceLine> : Fields<0, &SourceLine::file, &SourceLine::line, &SourceLine::column,
    &SourceLine::function, &SourceLine::text> {};
template <> struct Schema<BadAccess> : Fields<0, &BadAccess::operation, &BadAccess::reads, &BadAccess::writes,
    &BadAccess::size, &BadAccess::alignment, &BadAccess::offset, &BadAccess::address, &BadAccess::coordinates,
    &BadAccess::work_item, &BadAccess::group, &BadAccess::hits, &BadAccess::lines, &BadAccess::code_offset,
    &BadAccess::is_blockwise, &BadAccess::lane, &BadAccess::masking, &BadAccess::is_of_thread> {};
template <> struct Schema<TensorView> : Fields<0, &TensorView::shape, &TensorView::strides,
    &TensorView::storage_begin, &TensorView::storage_end> {};
template <> struct Schema<AccessedObject> : Fields<0, &AccessedObject::name, &AccessedObject::space,
    &AccessedObject::element_type, &AccessedObject::element_size, &AccessedObject::begin, &AccessedObject::end,
    &AccessedObject::is_null, &AccessedObject::is_known, &AccessedObject::declaration, &AccessedObject::view> {};
template <> struct Schema<Attendance> : Fields<0, &Attendance::arrived, &Attendance::expected, &Attendance::mask> {};
template <> struct Schema<Arithmetic> : Fields<0, &Arithmetic::operands, &Arithmetic::result,
    &Arithmetic::result_size> {};
template <> struct Schema<NonfiniteInput> : Fields<0, &NonfiniteInput::name, &NonfiniteInput::value,
    &NonfiniteInput::count> {};
template <> struct Schema<Violation> : Fields<50, &Violation::incident, &Violation::access, &Violation::object,
    &Violation::allocation, &Violation::since, &Violation::other_argument, &Violation::freed_address,
    &Violation::circumstance, &Violation::other, &Violation::other_task, &Violation::attendance,
    &Violation::arithmetic, &Violation::member, &Violation::nonfinite_inputs, &Violation::message> {};
template <> struct Schema<Suppression> : Fields<0, &Suppression::own_line, &Suppression::kind,
    &Suppression::kernel, &Suppression::file, &Suppression::line> {};
template <> struct Schema<Suppressions> : Fields<51, &Suppressions::rules> {};
// clang-format on

}  // namespace kautopsy::store
