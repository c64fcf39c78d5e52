// The stored form of config/control.h, under the rules of schema.h. It has the type numbers 24 to 29.
#pragma once

#include "config/control.h"
#include "store/schema.h"

namespace kautopsy::store {

// clang-format off
template <> struct Schema<NumberRange> : Fields<0, &NumberRange::first, &NumberRange::last> {};
template <> struct Schema<Selection> : Fields<0, &Selection::only, &Selection::exclude, &Selection::launches,
    &Selection::steps, &Selection::ranks, &Selection::every, &Selection::inputs, &Selection::outputs> {};
template <> struct Schema<Watch> : Fields<0, &Watch::nonfinite, &Watch::stats, &Watch::tensors,
    &Watch::fault_dumps, &Watch::verbose, &Watch::selection, &Watch::max_findings, &Watch::disk_budget,
    &Watch::tools, &Watch::level> {};
template <> struct Schema<Assignment> : Fields<0, &Assignment::option, &Assignment::value> {};
template <> struct Schema<ControlChange> : Fields<24, &ControlChange::turn, &ControlChange::assignments> {};
template <> struct Schema<ProcessStatus> : Fields<25, &ProcessStatus::changes_taken, &ProcessStatus::watch,
    &ProcessStatus::has_reached_max_findings, &ProcessStatus::has_reached_disk_budget> {};
template <> struct Schema<DiskClaim> : Fields<26, &DiskClaim::bytes> {};
template <> struct Schema<WatchChange> : Fields<27, &WatchChange::by, &WatchChange::time_ns,
    &WatchChange::watch> {};
template <> struct Schema<WatchFact> : Fields<28, &WatchFact::kind, &WatchFact::text, &WatchFact::option> {};
// clang-format on

}  // namespace kautopsy::store
