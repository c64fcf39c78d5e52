// The stored form of the C API's records, under the rules of schema.h. Types 35 to 49 are theirs.
#pragma once

#include "model/description.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<TaskKey> : Fields<0, &TaskKey::device, &TaskKey::stream, &TaskKey::task,
    &TaskKey::context, &TaskKey::thread> {};
template <> struct Schema<Operator> : Fields<0, &Operator::type, &Operator::name, &Operator::originals> {};
template <> struct Schema<PlacedTensor> : Fields<0, &PlacedTensor::tensor, &PlacedTensor::address,
    &PlacedTensor::word> {};
template <> struct Schema<Block> : Fields<0, &Block::size, &Block::address, &Block::is_on_host,
    &Block::bytes, &Block::problem> {};
template <> struct Schema<Description> : Fields<35, &Description::id, &Description::op, &Description::task_key,
    &Description::model, &Description::tensors, &Description::block, &Description::tiling_key,
    &Description::tiling_data, &Description::text, &Description::kernel, &Description::binary,
    &Description::start_address, &Description::core_type, &Description::block_count> {};
template <> struct Schema<ReportedFault> : Fields<36, &ReportedFault::incident, &ReportedFault::key,
    &ReportedFault::code, &ReportedFault::message, &ReportedFault::block, &ReportedFault::tensors,
    &ReportedFault::binary, &ReportedFault::binary_problem> {};
// clang-format on

}  // namespace kautopsy::store
