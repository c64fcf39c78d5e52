#include "compare/cropping.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "compare/gaps.h"
#include "compare/pairing.h"
#include "numeric/scan.h"

namespace kautopsy::analysis::comparing {
namespace {

using Placement = std::vector<Stretch>;  // one for each axis

constexpr size_t most_placements_tried = 8;

bool is_of_rows(const Stretch& stretch) { return stretch.cause == ShapeCause::rows; }

// Adds the ways in which an axis can be these, flattened together with one that both runs have alike.
void add_flattened(const Placement& axes, Both<uint64_t> lengths, std::vector<Stretch>& found) {
  Stretch joined{std::ranges::any_of(axes, is_of_rows) ? ShapeCause::rows : axes[0].cause};
  for (const Stretch& axis : axes)
    joined.factors.insert(joined.factors.end(), axis.factors.begin(), axis.factors.end());
  const uint64_t rest = lengths[0] / joined.length(0);
  if (rest * joined.length(0) != lengths[0] || rest * joined.length(1) != lengths[1]) return;
  for (size_t place = rest == 1 ? 1 : joined.factors.size() + 1; place-- > 0;) {
    std::vector<Both<Cut>>& factors = found.emplace_back(joined).factors;
    factors.insert(factors.begin() + static_cast<ptrdiff_t>(place), even_stretch(rest).factors[0]);
  }
}

std::vector<Stretch> explanations_of(Both<uint64_t> lengths, std::span<const Stretch> stretches) {
  if (lengths[0] == lengths[1]) return {even_stretch(lengths[0])};
  std::vector<Stretch> found;
  for (const Stretch& stretch : stretches) {
    if (stretch.length(0) == lengths[0] && stretch.length(1) == lengths[1]) {
      found.push_back(stretch);
    } else if (const auto grown = stretch.grown_to(lengths)) {
      found.push_back(*grown);
    }
  }
  for (const Stretch& outer : stretches) {
    if (outer.length(0) != lengths[0]) add_flattened({outer}, lengths, found);
    for (const Stretch& inner : stretches) {
      if (inner.cause != outer.cause) add_flattened({outer, inner}, lengths, found);
    }
  }
  return found;
}

// Empty unless the stretches explain every axis.
std::vector<Placement> placements_of(const Slot& a, const Slot& b, std::span<const Stretch> stretches) {
  const auto shapes = shapes_of_one_rank(a, b);
  std::vector<Placement> placements(1);
  for (size_t axis = 0; axis < shapes[0].size(); ++axis) {
    std::vector<Placement> longer;
    for (const Stretch& stretch : explanations_of({shapes[0][axis], shapes[1][axis]}, stretches)) {
      for (const Placement& start : placements) {
        // Positions come twice in attention's scores, but a tensor has its rows once.
        if (is_of_rows(stretch) && std::ranges::any_of(start, is_of_rows)) continue;
        if (longer.size() < most_placements_tried) longer.emplace_back(start).push_back(stretch);
      }
    }
    placements = std::move(longer);
  }
  return placements;
}

// Gives the parts of one run's tensors their places among its values.
class PartMaker {
 public:
  explicit PartMaker(LaunchTable& table) : table_(table) {
    for (const Value& value : table.values) families_.emplace(family_key(value), value.family);
  }

  Index value_of(Index whole, const Part& part);

 private:
  Contents contents_of(const Value& whole, const Part& part);

  LaunchTable& table_;
  ValueReader reader_;
  std::unordered_map<uint64_t, Index> by_place_;
  std::unordered_map<uint64_t, Index> by_contents_;
  std::unordered_map<uint64_t, Index> families_;
};

Contents PartMaker::contents_of(const Value& whole, const Part& part) {
  reader_.open(table_, whole, part);
  store::Hasher hasher;
  numeric::Accumulator accumulator;
  for (uint64_t left = part.count(); left > 0;) {
    const uint64_t count = std::min(left, numbers_in_a_piece);
    const std::string_view bytes = reader_.read(count);
    hasher.append(bytes);
    accumulator.add(numeric::View{std::span(bytes).data(), whole.dtype, {&count, 1}, {}});
    left -= count;
  }
  return {.statistics = accumulator.result(), .hash = hasher.hash(), .is_saved = true};
}

Index PartMaker::value_of(Index whole, const Part& part) {
  if (part.is_whole()) return whole;
  Key place;
  for (const Cut& cut : part.cuts) place.add(cut.length).add(cut.offset).add(cut.size);
  if (const auto known = by_place_.find(place.add(whole).value()); known != by_place_.end())
    return known->second;
  const DType dtype = table_.values[whole].dtype;
  Value value = value_with(contents_of(table_.values[whole], part), dtype, part.count(), false);
  const auto [known, is_new] =
      by_contents_.try_emplace(Key().add(whole).add(value.key).value(), table_.values.size());
  if (is_new) {
    const auto [family, is_first] = families_.try_emplace(family_key(value), table_.family_count);
    table_.family_count += is_first ? 1 : 0;
    value.family = family->second;
    value.is_saved = true;
    value.whole = whole;
    value.part = static_cast<Index>(table_.parts.size());
    table_.parts.push_back(part);
    table_.values.push_back(value);
  }
  return by_place_[place.value()] = known->second;
}

// Whether it only makes positions, masks or constants. Those may differ, as long as the model's numbers do
// not.
bool keeps_books(const LaunchPattern& pattern) {
  return std::ranges::all_of(pattern.slots, &Slot::is_output) ||
         std::ranges::none_of(pattern.slots, [](const Slot& slot) { return is_floating(slot.dtype); });
}

class Cropper {
 public:
  Cropper(const Tables& tables, std::vector<Unchecked>& unchecked)
      : tables_(tables), makers_{PartMaker(*tables[0]), PartMaker(*tables[1])}, unchecked_(unchecked) {}

  // Nothing if a tensor that needs cutting cannot be read.
  std::optional<Overlap> crop(Both<Index> entries, std::span<const Stretch> stretches);

 private:
  struct Cropped {
    Both<Index> slots;
    Both<Index> values;
    bool has_rows = false;
  };

  std::optional<Cropped> nearest(Both<Index> entries, Both<Index> slots,
                                 std::span<const Placement> placements);

  const Tables& tables_;
  Both<PartMaker> makers_;
  std::vector<Unchecked>& unchecked_;
};

// Lengths can coincide, as those of the rows and of the padding may. Then the numbers tell which axis is
// which.
std::optional<Cropper::Cropped> Cropper::nearest(Both<Index> entries, Both<Index> slots,
                                                 std::span<const Placement> placements) {
  std::optional<Cropped> best;
  double least = 0;
  for (const Placement& placement : placements) {
    Cropped cropped{slots, {}, std::ranges::any_of(placement, is_of_rows)};
    for (const size_t side : {0, 1}) {
      const Index whole = tables_.at(side)->value(entries.at(side), slots.at(side));
      const Value& value = tables_.at(side)->values[whole];
      if (!value.is_saved || part_of(value.dtype) != value.dtype) return std::nullopt;
      try {
        cropped.values.at(side) = makers_.at(side).value_of(whole, part_in(side, placement));
      } catch (const InputError& error) {
        unchecked_.push_back({"", error.what()});
        return std::nullopt;
      }
    }
    const double error =
        gap_in_statistics(tables_[0]->values[cropped.values[0]], tables_[1]->values[cropped.values[1]]).error;
    if (!best || error < least) std::tie(best, least) = std::pair(cropped, error);
    if (least == 0) break;
  }
  return best;
}

std::optional<Overlap> Cropper::crop(Both<Index> entries, std::span<const Stretch> stretches) {
  const LaunchPattern& a = tables_[0]->pattern(entries[0]);
  const LaunchPattern& b = tables_[1]->pattern(entries[1]);
  const Pairing pairing = pair_slots(a, b);
  std::vector<Cropped> all;
  for (const auto* pairs : {&pairing.inputs, &pairing.outputs}) {
    for (const Both<Index>& slots : *pairs) {
      if (slots[0] == none || slots[1] == none || tables_[0]->value(entries[0], slots[0]) == none ||
          tables_[1]->value(entries[1], slots[1]) == none)
        continue;
      const Both<const Slot*> both{&a.slots[slots[0]], &b.slots[slots[1]]};
      if (both[0]->count == both[1]->count || both[0]->count == 0 || both[1]->count == 0 ||
          both[1]->is_weight)
        continue;
      const std::vector<Placement> placements = placements_of(*both[0], *both[1], stretches);
      if (placements.empty()) continue;
      const auto cropped = nearest(entries, slots, placements);
      if (!cropped) return std::nullopt;
      all.push_back(*cropped);
    }
  }
  Overlap overlap = all.empty() ? Overlap::whole : Overlap::positions;
  for (const Cropped& cropped : all) {
    for (const size_t side : {0, 1})
      tables_.at(side)->set_value(entries.at(side), cropped.slots.at(side), cropped.values.at(side));
    // Outputs come last.
    if (cropped.has_rows)
      overlap = b.slots[cropped.slots[1]].is_output ? Overlap::rows : Overlap::rows_combined;
  }
  return overlap;
}

// Each run divides its gradients by its own number of rows, so only their sums in the optimizer compare.
void set_backward_aside(LaunchTable& table, Index begin, Index end) {
  for (Index entry = begin; entry < end; ++entry) {
    if (table.pattern(entry).phase != Phase::backward) continue;
    table.entries[entry].is_set_aside = true;
    if (const Index result = table.result(entry); result != none)
      table.largest_gradient = std::fmax(table.largest_gradient, table.values[result].rms());
  }
}

}  // namespace

void crop_to_overlap(const Tables& tables, std::span<const Pass> passes, Alignment& alignment,
                     std::vector<Unchecked>& unchecked, const std::function<void()>& on_tensor) {
  if (passes.empty()) return;
  Cropper cropper(tables, unchecked);
  uint64_t unread = 0;
  for (size_t number = 0; number < passes.size(); ++number) {
    const Pass& pass = passes[number];
    for (const size_t side : {0, 1}) {
      if (std::ranges::any_of(pass.stretches, is_of_rows))
        set_backward_aside(*tables.at(side), pass.begin.at(side), pass.end.at(side));
    }
    // The launches that prepare the next pass's input come at the end of this one.
    std::vector<Stretch> stretches = pass.stretches;
    if (number + 1 < passes.size())
      std::ranges::copy_if(
          passes[number + 1].stretches, std::back_inserter(stretches),
          [&](const Stretch& next) { return std::ranges::count(pass.stretches, next) == 0; });
    for (Index a = pass.begin[0]; a < pass.end[0]; ++a) {
      const Index b = alignment.partners[0][a];
      if (b == none) continue;
      on_tensor();
      const bool is_set_aside = tables[0]->entries[a].is_set_aside;
      const auto overlap = is_set_aside ? std::nullopt : cropper.crop({a, b}, stretches);
      if (overlap) {
        alignment.overlaps[a] = *overlap;
        if (keeps_books(tables[1]->pattern(b))) alignment.is_tentative[a] = true;
        continue;
      }
      unread += is_set_aside ? 0 : 1;
      tables[0]->entries[a].is_set_aside = tables[1]->entries[b].is_set_aside = true;
      alignment.partners[0][a] = alignment.partners[1][b] = none;
    }
  }
  if (unread > 0) {
    unchecked.push_back(
        {"",
         fmt::format("{} launches have other shapes in A and B, which only --tensors can compare", unread)});
  }
}

}  // namespace kautopsy::analysis::comparing
