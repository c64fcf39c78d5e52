// How operators, collectives and reported faults are stored, under the rules of schema.h.
// Types 35 to 49 and 60 to 69 are theirs; earlier_records.cpp reads 35 and 36.
#pragma once

#include "model/operator.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<TaskKey> : Fields<0, &TaskKey::device, &TaskKey::stream, &TaskKey::task,
    &TaskKey::context, &TaskKey::thread> {};
template <> struct Schema<Block> : Fields<0, &Block::size, &Block::address, &Block::is_on_host,
    &Block::bytes, &Block::problem> {};
template <> struct Schema<ReportedFault> : Fields<37, &ReportedFault::incident, &ReportedFault::key,
    &ReportedFault::code, &ReportedFault::message, &ReportedFault::block, &ReportedFault::tensors,
    &ReportedFault::binary, &ReportedFault::binary_problem> {};
template <> struct Schema<Operator> : Fields<60, &Operator::id, &Operator::overload, &Operator::phase,
    &Operator::parameters, &Operator::tensors, &Operator::node, &Operator::forward_op,
    &Operator::forward_stack, &Operator::level, &Operator::type, &Operator::name, &Operator::originals,
    &Operator::task_key, &Operator::model, &Operator::block, &Operator::tiling_key, &Operator::tiling_data,
    &Operator::text, &Operator::kernel, &Operator::binary, &Operator::start_address, &Operator::core_type,
    &Operator::block_count> {};
template <> struct Schema<JoinedCollective> : Fields<61, &JoinedCollective::task> {};
template <> struct Schema<Whereabouts> : Fields<62, &Whereabouts::time_ns, &Whereabouts::stack,
    &Whereabouts::last_collectives> {};
// clang-format on

}  // namespace kautopsy::store
