#include "compare/lineage.h"

#include <algorithm>

#include "compare/quantised.h"
#include "compare/tolerance.h"

namespace kautopsy::analysis::comparing {
namespace {

constexpr size_t most_recent = 32;
constexpr uint64_t small_count = 64;
constexpr int most_undone = 4;

bool lies_within(const Value& part, const Value& whole) {
  return part.dtype == whole.dtype && part.min >= whole.min && part.max <= whole.max;
}

}  // namespace

Lineage::Lineage(const Tables& tables, Candidates& candidates, double first_noise)
    : tables_(tables),
      candidates_(candidates),
      first_noise_(first_noise),
      largest_noise_(first_noise),
      forward_noise_(first_noise) {
  for (const size_t side : {0, 1}) {
    traces_.at(side).resize(tables.at(side)->values.size());
    roots_.at(side).assign(tables.at(side)->family_count, none);
  }
}

Index Lineage::root(size_t side, Index value) const {
  return roots_.at(side)[tables_.at(side)->values[value].family];
}

Trace Lineage::of(size_t side, Index value) const {
  if (own(side, value).is_known) return own(side, value);
  if (root(side, value) == none) {
    const Index whole = tables_.at(side)->values[value].whole;
    return whole != none ? of(side, whole) : own(side, value);
  }
  Trace trace = own(side, root(side, value));
  trace.partner = none;
  ++trace.views;
  return trace;
}

bool Lineage::are_kin(const Both<Trace>& traces) const {
  return traces[0].source != none && traces[1].source != none &&
         own(0, traces[0].source).partner == traces[1].source;
}

void Lineage::set_trace(size_t side, Index value, const Trace& trace) {
  traces_.at(side)[value] = trace;
  Index& root = roots_.at(side)[tables_.at(side)->values[value].family];
  if (root == none) root = value;
}

void Lineage::set_judged(Both<Index> values, Trace trace) {
  trace.is_known = true;
  for (const size_t side : {0, 1}) {
    trace.partner = values.at(1 - side);
    trace.source = values.at(side);
    trace.maker = of(side, values.at(side)).maker;
    set_trace(side, values.at(side), trace);
    // The launches that only one run has are given the whole.
    if (const Index whole = tables_.at(side)->values[values.at(side)].whole; whole != none) {
      trace.partner = none;
      set_trace(side, whole, trace);
    }
  }
}

void Lineage::set_made(Both<Index> values, Both<Index> makers, const Trace& trace) {
  const Both<const Value*> both{&tables_[0]->values[values[0]], &tables_[1]->values[values[1]]};
  for (const size_t side : {0, 1}) roots_.at(side)[both.at(side)->family] = values.at(side);
  set_judged(values, trace);
  for (const size_t side : {0, 1}) traces_.at(side)[values.at(side)].maker = makers.at(side);
  if (trace.noise == 0 || trace.candidate != none) return;
  const bool is_real = is_floating(both[0]->dtype);
  if (both[0]->count <= small_count)
    small_noise_[0] = std::max<double>(small_noise_[0], is_real ? trace.error : 1);
  if (!is_real) return;
  largest_noise_ = std::max<double>(largest_noise_, trace.noise);
  if (tables_[1]->pattern(makers[1]).phase == Phase::forward)
    forward_noise_ = std::max<double>(forward_noise_, trace.noise);
  if (recent_.size() == most_recent) recent_.pop_front();
  recent_.push_back({both, trace.noise});
}

void Lineage::begin_step() { small_noise_ = {0, small_noise_[0]}; }

double Lineage::recent_noise() const {
  double noise = first_noise_;
  for (const Recent& recent : recent_) {
    if (recent.noise < drift_limit) noise = std::max(noise, recent.noise);
  }
  return noise;
}

double Lineage::recent_noise(Both<const Value*> input) const {
  double noise = recent_noise();
  for (const Recent& recent : recent_) {
    const bool may_be_part =
        lies_within(*input[0], *recent.values[0]) && lies_within(*input[1], *recent.values[1]);
    // A small part has the whole's absolute error.
    const double size = std::max({input[0]->rms(), input[1]->rms(), 1e-300});
    if (may_be_part)
      noise = std::max(noise,
                       std::min(1.0, recent.noise * std::clamp(recent.values[0]->rms() / size, 1.0, 32.0)));
  }
  return noise;
}

Trace Lineage::trace_after(size_t side, Index entry, const Value& output) {
  const LaunchTable& table = *tables_.at(side);
  const LaunchPattern& pattern = table.pattern(entry);
  Trace result{.is_known = true};
  int best_fit = -1;
  double noise = 0;
  for (Index slot = 0; slot < pattern.slots.size() && !pattern.slots[slot].is_output; ++slot) {
    const Index index = table.value(entry, slot);
    if (index == none) continue;
    const Value& input = table.values[index];
    const Trace trace = of(side, index);
    const bool is_stray = !trace.is_known && !input.is_shared;
    result.candidate =
        candidates_.stronger(result.candidate, is_stray ? candidates_.live() : trace.candidate);
    noise = std::max(noise, is_stray ? recent_noise({&input, &input}) : trace.noise);
    result.noise = std::max(result.noise, static_cast<float>(unit_of(input.dtype)));
    const int fit = input.count != output.count ? 0 : 1 + static_cast<int>(trace.through != none);
    if (fit <= best_fit) continue;
    best_fit = fit;
    std::tie(result.previous, result.through, result.chain) = std::tuple(index, trace.through, trace.chain);
  }
  if (pattern.kind == Kind::decides && noise > 0) noise = 1;
  noise = std::max({noise, unit_of(output.dtype), 2 * quantisation_noise(output, pattern.quantum)});
  result.noise = std::max(result.noise, static_cast<float>(noise));
  // The launch may have undone the last few unmatched ones, or only have cast its input.
  Index earlier = result.previous;
  for (int back = 0; back < most_undone && earlier != none; ++back, earlier = own(side, earlier).previous) {
    const Value& before = table.values[earlier];
    const Gap gap = gap_in_statistics(before, output);
    const double unit = std::max(unit_of(before.dtype), unit_of(output.dtype));
    // Without a cast, even a change within a narrow type's rounding counts.
    const double limit =
        rounding_error(before.dtype == output.dtype ? std::min(unit, unit_of(DType::float32)) : unit);
    if (gap.basis != Basis::statistics || gap.error > limit ||
        (only_moves(pattern) && before.dtype == output.dtype))
      continue;
    const Trace kept = of(side, earlier);
    std::tie(result.through, result.chain, result.previous) =
        std::tuple(kept.through, kept.chain, kept.previous);
    std::tie(result.source, result.maker, result.views) = std::tuple(kept.source, kept.maker, kept.views);
    result.is_known = kept.is_known || before.is_shared;
    return result;
  }
  const bool has_computed = result.through != none && table.pattern(result.through).kind != Kind::moves;
  if (result.through == none || (!only_moves(pattern) && !has_computed))
    std::tie(result.through, result.chain) = std::pair(entry, 0);
  result.chain += only_moves(pattern) && result.chain > 0 ? 0 : 1;
  return result;
}

void Lineage::pass_unmatched(size_t side, Index entry) {
  const LaunchTable& table = *tables_.at(side);
  const LaunchPattern& pattern = table.pattern(entry);
  for (Index slot = 0; slot < pattern.slots.size(); ++slot) {
    const Index value = table.value(entry, slot);
    if (!pattern.slots[slot].is_output || value == none || own(side, value).is_known) continue;
    set_trace(side, value, trace_after(side, entry, table.values[value]));
  }
}

}  // namespace kautopsy::analysis::comparing
