// How an audit is stored, under the rules of schema.h. Types 120 to 129 are its own.
#pragma once

#include "model/audit.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<AuditFacts> : Fields<120, &AuditFacts::incident, &AuditFacts::flaw, &AuditFacts::tensor,
    &AuditFacts::dtype, &AuditFacts::sufficient_dtype, &AuditFacts::affected, &AuditFacts::examined,
    &AuditFacts::count, &AuditFacts::index, &AuditFacts::found, &AuditFacts::expected, &AuditFacts::allowed,
    &AuditFacts::relative_error, &AuditFacts::repetitions, &AuditFacts::parameters,
    &AuditFacts::parameter_count> {};
template <> struct Schema<AuditTotals> : Fields<121, &AuditTotals::references, &AuditTotals::backward_passes,
    &AuditTotals::recomputations, &AuditTotals::steps> {};
template <> struct Schema<TrainedParameter> : Fields<122, &TrainedParameter::number, &TrainedParameter::name,
    &TrainedParameter::dtype, &TrainedParameter::count> {};
template <> struct Schema<Replica> : Fields<123, &Replica::number, &Replica::group, &Replica::name,
    &Replica::keeper, &Replica::rank, &Replica::group_size, &Replica::stack> {};
template <> struct Schema<ParameterNorms> : Fields<0, &ParameterNorms::parameter, &ParameterNorms::weight,
    &ParameterNorms::gradient, &ParameterNorms::update> {};
template <> struct Schema<ReplicaSample> : Fields<0, &ReplicaSample::replica, &ReplicaSample::updates,
    &ReplicaSample::weight_hash, &ReplicaSample::gradient_hash, &ReplicaSample::weight_norm> {};
template <> struct Schema<StepHealth> : Fields<124, &StepHealth::step, &StepHealth::time_ns, &StepHealth::loss,
    &StepHealth::loss_scale, &StepHealth::is_skipped, &StepHealth::skipped_so_far, &StepHealth::reductions,
    &StepHealth::norms, &StepHealth::replicas> {};
// clang-format on

}  // namespace kautopsy::store
