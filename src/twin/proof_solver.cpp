#include "twin/proof_solver.h"

#include <algorithm>
#include <cstring>

namespace kautopsy {
namespace {

using ranges::floor_quotient;
using ranges::joined;
using ranges::negated;
using ranges::sum;
using ranges::within;

Range argument_range(const Step& step, const LaunchFacts* launch) {
  const size_t size = step.bits / 8;
  if (launch == nullptr || static_cast<size_t>(step.constant) >= launch->arguments.size() || size == 0)
    return Range::all(step.bits);
  const std::string_view bytes = launch->arguments[step.constant].value;
  if (step.detail + size > bytes.size()) return Range::all(step.bits);
  uint64_t value = 0;
  std::memcpy(&value, &bytes[step.detail], size);
  return Range::of(value);
}

Range query_range(const Step& step, const LaunchFacts* launch) {
  if (launch == nullptr) return Range::between(0, (Wide{1} << step.bits) - 1);
  const bool is_used = step.detail < std::min(launch->dimensions, 3U);
  const Wide offset = is_used ? launch->global_offset.at(step.detail) : 0;
  const Wide size = is_used ? std::max<uint64_t>(launch->global_size.at(step.detail), 1) : 1;
  const Wide given = is_used ? launch->local_size.at(step.detail) : 1;
  const Range group = given != 0 ? Range::of(given) : Range::between(1, size);
  const Range groups = given != 0 ? Range::of((size + given - 1) / given) : Range::between(1, size);
  switch (static_cast<LaunchQuery>(step.constant)) {
    case LaunchQuery::global_id: return Range::between(offset, offset + size - 1);
    case LaunchQuery::local_id: return Range::between(0, std::min(group.high, size) - 1);
    case LaunchQuery::group_id: return Range::between(0, groups.high - 1);
    case LaunchQuery::global_size: return Range::of(size);
    case LaunchQuery::local_size:
      return given != 0 && size % given != 0 ? joined(group, Range::of(size % given)) : group;
    case LaunchQuery::group_count: return groups;
    case LaunchQuery::global_offset: return Range::of(offset);
    case LaunchQuery::enqueued_local_size: return given != 0 ? group : Range::between(1, INT32_MAX);
  }
  return Range::all(step.bits);
}

Range arithmetic(const Step& step, Range a, Range b) {
  const auto read = [&](Range x) { return step.is_unsigned ? ranges::as_unsigned(x, step.bits) : x; };
  switch (step.kind) {
    case StepKind::add: return sum(a, b);
    case StepKind::subtract: return sum(a, negated(b));
    case StepKind::multiply: return ranges::product(a, b);
    case StepKind::divide: return ranges::quotient(read(a), read(b), step.bits);
    case StepKind::remainder: return ranges::remainder(read(a), read(b), step.bits);
    case StepKind::shift_left: return ranges::shifted_left(a, b, step.bits);
    case StepKind::shift_right: return ranges::shifted_right(read(a), b, step.bits);
    case StepKind::bits_and: return ranges::bits_and(a, b, step.bits);
    case StepKind::bits_or: return ranges::bits_or(a, b, step.bits);
    case StepKind::bits_xor: return ranges::bits_xor(a, b, step.bits);
    case StepKind::minimum: return ranges::minimum(read(a), read(b));
    case StepKind::maximum: return ranges::maximum(read(a), read(b));
    default: return step.is_unsigned ? ranges::as_unsigned(a, step.detail) : a;
  }
}

Range compared(const Step& step, Range a, Range b) {
  if (step.kind == StepKind::equal) return within(a, b.low, b.high);
  if (step.kind == StepKind::not_equal) return b.is_single() ? ranges::without(a, b.low) : a;
  const bool is_below = step.kind == StepKind::less || step.kind == StepKind::less_or_equal;
  const Wide gap = step.kind == StepKind::less || step.kind == StepKind::greater ? 1 : 0;
  const auto keep = [&](Range x, Range y) {
    return is_below ? within(x, x.low, y.high - gap) : within(x, y.low + gap, x.high);
  };
  if (!step.is_unsigned) return keep(a, b);
  // The negative part of `a` lies above the rest.
  const Range period = Range::of(Wide{1} << step.bits);
  const Range limit = ranges::as_unsigned(b, step.bits);
  const Range upper = within(a, a.low, -1);
  const Range kept = upper.is_empty() ? upper : keep(sum(upper, period), limit);
  return joined(keep(within(a, 0, a.high), limit), kept.is_empty() ? kept : sum(kept, negated(period)));
}

// Nothing follows from a result that may have overflowed.
Range operand_for(const Step& step, Range a, Range b, Range result) {
  const auto keep = [&](Range forward, Range backward) {
    return forward.fits(step.bits) ? within(a, backward.low, backward.high) : a;
  };
  const bool is_scaled = b.is_single() && b.low > 0;
  switch (step.kind) {
    case StepKind::addend: return keep(sum(a, b), sum(result, negated(b)));
    case StepKind::minuend: return keep(sum(a, negated(b)), sum(result, b));
    case StepKind::subtrahend: return keep(sum(b, negated(a)), sum(b, negated(result)));
    case StepKind::factor:
      if (!is_scaled) return a;
      return keep(ranges::product(a, b),
                  {-floor_quotient(-result.low, b.low), floor_quotient(result.high, b.low)});
    case StepKind::dividend:
      return is_scaled && a.low >= 0 ? within(a, result.low * b.low, ((result.high + 1) * b.low) - 1) : a;
    default: return a.fits(step.detail) && result.fits(step.bits) ? within(a, result.low, result.high) : a;
  }
}

Range rounds_between(Range counter, Range start, Range step) {
  if (step.high < 0) return rounds_between(negated(counter), negated(start), negated(step));
  if (step.low <= 0) return Range::all(64);
  return Range::between(std::max<Wide>(floor_quotient(counter.low - start.high, step.high), 0),
                        floor_quotient(counter.high - start.low, step.low));
}

class Solver {
 public:
  Solver(const Proof& proof, const LaunchFacts* launch)
      : steps_(proof.steps), launch_(launch), values_(proof.steps.size()), changed_(proof.steps.size()) {}

  std::vector<Range> run() && {
    for (size_t i = 0; i < steps_.size(); i += std::max(steps_[i].cycle, 1U)) {
      if (steps_[i].cycle == 0) {
        values_[i] = value_of(steps_[i]);
      } else {
        solve_cycle(i, i + steps_[i].cycle);
      }
    }
    return std::move(values_);
  }

 private:
  Range value_of(const Step& step) const {
    const Range result = unwrapped_value_of(step);
    return result.is_empty() ? Range{} : ranges::wrapped(result, step.bits);
  }

  Range unwrapped_value_of(const Step& step) const {
    if (step.kind == StepKind::constant) return Range::of(step.constant);
    const Range a = values_[step.a];
    const Range b = values_[step.b];
    const Range c = values_[step.c];
    if (step.kind == StepKind::either || step.kind == StepKind::loop) return joined(a, b);
    if (a.is_empty() || b.is_empty() || c.is_empty()) return {};
    switch (step.kind) {
      case StepKind::unknown: return Range::all(step.bits);
      case StepKind::argument: return argument_range(step, launch_);
      case StepKind::query: return query_range(step, launch_);
      case StepKind::gate: return a;
      case StepKind::steady: return sum(a, b).fits(step.bits) ? b : Range::all(step.bits);
      case StepKind::rounds: return rounds_between(a, b, c);
      default: break;
    }
    if (step.kind <= StepKind::resize) return arithmetic(step, a, b);
    return step.kind <= StepKind::not_equal ? compared(step, a, b) : operand_for(step, a, b, c);
  }

  // An end that moves jumps to the next likely limit. Those stay clear of overflow for as long as they can.
  Range widened(const Step& step, Range old, Range now) const {
    now = joined(old, now);
    if (old.is_empty() || now == old) return now;
    const Range all = Range::all(step.bits);
    const Range hint = values_[step.c];
    const Wide far = Wide{1} << (step.bits > 32 ? 44 : std::max(step.bits - 2, 0));
    Wide low = now.low < old.low ? all.low : now.low;
    Wide high = now.high > old.high ? all.high : now.high;
    for (const Wide limit : {Wide{0}, hint.low, hint.high, far, -far}) {
      if (limit <= now.low) low = std::max(low, limit);
      if (limit >= now.high) high = std::min(high, limit);
    }
    return {now.low - ((now.low - low) / now.stride * now.stride),
            now.high + ((high - now.high) / now.stride * now.stride), now.stride};
  }

  // Returns whether a value changed. A step is skipped while its operands stand still.
  bool sweep(size_t begin, size_t end, bool widens, uint32_t since) {
    bool any = false;
    ++sweeps_;
    for (size_t i = begin; i < end; ++i) {
      const Step& step = steps_[i];
      const bool is_loop = step.kind == StepKind::loop;
      if (!is_loop && sweeps_ > since &&
          std::max({changed_[step.a], changed_[step.b], changed_[step.c]}) < sweeps_)
        continue;
      const Range value = is_loop && widens ? widened(step, values_[i], value_of(step)) : value_of(step);
      if (value == values_[i]) continue;
      values_[i] = value;
      changed_[i] = sweeps_;
      any = true;
    }
    return any;
  }

  // Once the ranges hold for every round, further sweeps only make them tighter.
  void solve_cycle(size_t begin, size_t end) {
    const uint32_t first = sweeps_ + 1;
    while (sweep(begin, end, true, first)) {
    }
    for (int i = 0; i < 4 && sweep(begin, end, false, first); ++i) {
    }
  }

  std::span<const Step> steps_;
  const LaunchFacts* launch_;
  std::vector<Range> values_;
  std::vector<uint32_t> changed_;  // in which sweep
  uint32_t sweeps_ = 0;
};

}  // namespace

std::vector<Range> solve(const Proof& proof, const LaunchFacts* launch) {
  return Solver(proof, launch).run();
}

bool is_well_formed(const Proof& proof) {
  const size_t count = proof.steps.size();
  for (size_t i = 0; i < count; ++i) {
    const Step& step = proof.steps[i];
    const bool resizes = step.kind == StepKind::resize || step.kind == StepKind::unresized;
    if (std::max({step.a, step.b, step.c}) >= count || i + step.cycle > count) return false;
    if (step.bits == 0 || step.bits > 64 || (resizes && (step.detail == 0 || step.detail > 64))) return false;
  }
  return std::ranges::all_of(proof.claims, [&](const Claim& claim) {
    return std::max({claim.reached, claim.offset, claim.size}) < count && claim.axis < 3;
  });
}

}  // namespace kautopsy
