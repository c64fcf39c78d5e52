#include "compare/passes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "compare/inputs.h"
#include "compare/value_reader.h"
#include "numeric/widen.h"

namespace kautopsy::analysis::comparing {
namespace {

using Shapes = Both<std::vector<uint64_t>>;
using Choices = std::vector<std::vector<Stretch>>;  // for each axis

constexpr uint64_t largest_input_searched = 1 << 26;
constexpr uint64_t most_placements = 1 << 20;

// The slot of the data that a layer applies its weights to, or `none` if the launch is no such layer.
Index data_slot(const LaunchPattern& pattern) {
  if (!pattern.is_call || !pattern.is_in_module || pattern.phase != Phase::forward) return none;
  bool has_weights = pattern.is_container || pattern.quantum > 0;
  Index data = none;
  for (Index slot = 0; slot < pattern.slots.size() && !pattern.slots[slot].is_output; ++slot) {
    has_weights = has_weights || is_like_weight(pattern, slot);
    if (data == none && !is_like_weight(pattern, slot)) data = slot;
  }
  return has_weights ? data : none;
}

// The first layer of each call of a model.
std::vector<Index> first_layers(const LaunchTable& table) {
  std::vector<bool> is_layer;
  is_layer.reserve(table.patterns.size());
  for (const LaunchPattern& pattern : table.patterns) is_layer.push_back(data_slot(pattern) != none);
  std::vector<Index> firsts;
  const bool has_parts = std::ranges::any_of(table.patterns, [](const LaunchPattern& pattern) {
    return pattern.is_container && !pattern.is_outermost;
  });
  bool has_left_model = true;
  for (Index entry = 0; entry < table.entries.size(); ++entry) {
    const LaunchPattern& pattern = table.pattern(entry);
    has_left_model = has_left_model || !pattern.is_in_module || table.follows_outside(entry);
    // A module without parts that is called beside the model, such as a loss, begins no pass.
    if (!is_layer[table.entries[entry].pattern] || (pattern.is_outermost && has_parts)) continue;
    const auto is_first_again = [&](const LaunchPattern& first) {
      return first.module == pattern.module && first.name == pattern.name && first.code == pattern.code;
    };
    if (std::exchange(has_left_model, false) || is_first_again(table.pattern(firsts.back())))
      firsts.push_back(entry);
  }
  return firsts;
}

Stretch stretch_at(ShapeCause cause, Both<uint64_t> lengths, uint64_t offset) {
  const uint64_t size = std::min(lengths[0], lengths[1]);
  const auto cut = [&](uint64_t length) { return Cut{length, length == size ? 0 : offset, size}; };
  return {cause, {{cut(lengths[0]), cut(lengths[1])}}};
}

// Every way in which the shorter axis can lie in the longer one, the usual ones first.
void add_placements(ShapeCause cause, Both<uint64_t> lengths, std::vector<Stretch>& choices) {
  const auto [shorter, longer] = std::minmax(lengths[0], lengths[1]);
  const uint64_t room = longer - shorter;
  if (cause != ShapeCause::rows) choices.push_back(stretch_at(cause, lengths, room));
  for (uint64_t offset = 0; offset <= std::min(room, most_placements); ++offset)
    choices.push_back(stretch_at(cause, lengths, offset));
  if (cause != ShapeCause::rows || shorter == 1 || longer % shorter != 0) return;
  // Samplers deal the rows out to the ranks in turn.
  for (uint64_t turn = 0; turn < longer / shorter; ++turn) {
    Stretch dealt = stretch_at(cause, {lengths[0] / shorter, lengths[1] / shorter}, turn);
    dealt.factors.insert(dealt.factors.begin(), even_stretch(shorter).factors[0]);
    choices.push_back(std::move(dealt));
  }
}

std::vector<double> numbers_of(const LaunchTable& table, const Value& value) {
  ValueReader reader;
  reader.open(table, value);
  const std::string_view bytes = reader.read(value.count);
  std::vector<double> numbers(value.count);
  numeric::widen(value.dtype, std::span(bytes).data(), numbers);
  return numbers;
}

// The first of the choices under which both inputs have the same numbers.
std::optional<std::vector<Stretch>> placement_of(const Tables& tables, Both<const Value*> inputs,
                                                 const Choices& choices) {
  const Both<std::vector<double>> numbers{numbers_of(*tables[0], *inputs[0]),
                                          numbers_of(*tables[1], *inputs[1])};
  const double limit = rounding_error(std::max(unit_of(inputs[0]->dtype), unit_of(inputs[1]->dtype))) *
                       std::min(inputs[0]->peak(), inputs[1]->peak());
  std::vector<Stretch> axes(choices.size());
  for (uint64_t number = 0; number < most_placements; ++number) {
    uint64_t rest = number;
    for (size_t axis = choices.size(); axis-- > 0; rest /= choices[axis].size())
      axes[axis] = choices[axis][rest % choices[axis].size()];
    if (rest != 0) break;
    const Both<Part> parts{part_in(0, axes), part_in(1, axes)};
    uint64_t left = parts[0].count();
    for (; left > 0; --left) {
      const double a = numbers[0][parts[0].index_in_whole(left - 1)];
      const double b = numbers[1][parts[1].index_in_whole(left - 1)];
      if (a != b && !(std::abs(a - b) <= limit)) break;
    }
    if (left == 0) return axes;
  }
  return std::nullopt;
}

// Explains the inputs of one pass after the other.
class InputMatcher {
 public:
  explicit InputMatcher(const Tables& tables) : tables_(tables) {}

  std::vector<Stretch> stretches_at(Both<Index> layers, std::vector<ShapeNote>& notes);

 private:
  std::optional<Stretch> expected(ShapeCause cause, size_t axis, const Shapes& shapes,
                                  const Shapes& earlier) const;
  std::optional<std::vector<Stretch>> overlap(Both<Index> values, const Shapes& shapes,
                                              const Shapes& earlier) const;

  const Tables& tables_;
  std::unordered_map<uint64_t, Shapes> last_shapes_;  // by module
  std::optional<Stretch> rows_;
  std::optional<Stretch> padding_;
};

// What earlier passes say of an axis. Without a cache, a run is given all that it had, and what is new.
std::optional<Stretch> InputMatcher::expected(ShapeCause cause, size_t axis, const Shapes& shapes,
                                              const Shapes& earlier) const {
  const Both<uint64_t> lengths{shapes[0][axis], shapes[1][axis]};
  if (cause == ShapeCause::rows)
    return rows_ && rows_->length(0) == lengths[0] && rows_->length(1) == lengths[1] ? rows_ : std::nullopt;
  const size_t longer = lengths[0] > lengths[1] ? 0 : 1;
  const std::vector<uint64_t>& before = earlier.at(longer);
  if (before.size() == shapes[0].size() && before[axis] + lengths.at(1 - longer) == lengths.at(longer))
    return stretch_at(ShapeCause::cache, lengths, before[axis]);
  return padding_ ? padding_->grown_to(lengths) : std::nullopt;
}

std::optional<std::vector<Stretch>> InputMatcher::overlap(Both<Index> values, const Shapes& shapes,
                                                          const Shapes& earlier) const {
  Choices choices(shapes[0].size());
  std::vector<Stretch> as_expected;
  for (size_t axis = 0; axis < choices.size(); ++axis) {
    const Both<uint64_t> lengths{shapes[0][axis], shapes[1][axis]};
    const ShapeCause cause = axis == 0 && choices.size() > 1 ? ShapeCause::rows : ShapeCause::padding;
    const bool is_even = lengths[0] == lengths[1];
    const auto known = is_even ? even_stretch(lengths[0]) : expected(cause, axis, shapes, earlier);
    if (known) choices[axis].push_back(as_expected.emplace_back(*known));
    if (!is_even && (!known || known->cause != ShapeCause::cache))
      add_placements(cause, lengths, choices[axis]);
  }
  const auto is_readable = [&](size_t side) {
    if (values.at(side) == none) return false;
    const Value& value = tables_.at(side)->values[values.at(side)];
    return value.is_saved && value.count <= largest_input_searched && part_of(value.dtype) == value.dtype;
  };
  try {
    if (is_readable(0) && is_readable(1)) {
      if (auto found = placement_of(tables_, {&tables_[0]->values[values[0]], &tables_[1]->values[values[1]]},
                                    choices))
        return found;
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a damaged tensor explains nothing
  }
  // Runs that have parted feed themselves other tokens, in shapes that still have the same cause.
  return as_expected.size() == choices.size() ? std::optional(as_expected) : std::nullopt;
}

std::vector<Stretch> InputMatcher::stretches_at(Both<Index> layers, std::vector<ShapeNote>& notes) {
  Both<const Slot*> slots{};
  Both<Index> values{};
  for (const size_t side : {0, 1}) {
    const LaunchPattern& pattern = tables_.at(side)->pattern(layers.at(side));
    slots.at(side) = &pattern.slots[data_slot(pattern)];
    values.at(side) = tables_.at(side)->value(layers.at(side), data_slot(pattern));
  }
  const Shapes shapes = shapes_of_one_rank(*slots[0], *slots[1]);
  const Shapes earlier = std::exchange(last_shapes_[tables_[1]->pattern(layers[1]).module], shapes);
  std::vector<Stretch> stretches;
  if (slots[0]->count != slots[1]->count && slots[0]->count != 0 && slots[1]->count != 0)
    stretches = overlap(values, shapes, earlier).value_or(stretches);
  std::erase_if(stretches, [](const Stretch& one) { return one.length(0) == one.length(1); });
  for (const Stretch& stretch : stretches) {
    if (stretch.cause != ShapeCause::cache) (stretch.cause == ShapeCause::rows ? rows_ : padding_) = stretch;
    if (std::ranges::count(notes, stretch.cause, &ShapeNote::cause) > 0) continue;
    const uint8_t longer = stretch.length(0) > stretch.length(1) ? 0 : 1;
    const Part part = part_in(longer, {&stretch, 1});
    const Entry& layer = tables_[1]->entries[layers[1]];
    notes.push_back({.cause = stretch.cause,
                     .layer = {layer.site, layer.launch},
                     .shapes = {slots[0]->shape, slots[1]->shape},
                     .longer_side = longer,
                     .first = part.index_in_whole(0),
                     .last = part.index_in_whole(part.count() - 1),
                     .count = part.count()});
  }
  // The padding of a prompt stays in the cache.
  if (padding_ && std::ranges::count(stretches, ShapeCause::padding, &Stretch::cause) == 0)
    stretches.push_back(*padding_);
  return stretches;
}

}  // namespace

uint64_t Stretch::length(size_t side) const {
  uint64_t length = 1;
  for (const Both<Cut>& factor : factors) length *= factor.at(side).length;
  return length;
}

std::optional<Stretch> Stretch::grown_to(Both<uint64_t> lengths) const {
  if (cause == ShapeCause::rows || lengths[0] - lengths[1] != length(0) - length(1)) return std::nullopt;
  return stretch_at(cause, lengths, factors[0][0].offset + factors[0][1].offset);
}

Stretch even_stretch(uint64_t length) { return stretch_at(ShapeCause::padding, {length, length}, 0); }

Part part_in(size_t side, std::span<const Stretch> axes) {
  Part part;
  for (const Stretch& axis : axes) {
    for (const Both<Cut>& factor : axis.factors) part.cuts.push_back(factor.at(side));
  }
  return part;
}

Both<std::vector<uint64_t>> shapes_of_one_rank(const Slot& a, const Slot& b) {
  Shapes shapes{a.shape, b.shape};
  const size_t rank = std::max(a.shape.size(), b.shape.size());
  for (std::vector<uint64_t>& shape : shapes) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shapes;
}

Passes passes_across_shapes(const Tables& tables) {
  const Both<std::vector<Index>> layers{first_layers(*tables[0]), first_layers(*tables[1])};
  const size_t common = std::min(layers[0].size(), layers[1].size());
  Both<Index> ends{static_cast<Index>(tables[0]->entries.size()),
                   static_cast<Index>(tables[1]->entries.size())};
  Passes passes;
  InputMatcher matcher(tables);
  for (size_t number = 0; number < common; ++number) {
    const Both<Index> firsts{layers[0][number], layers[1][number]};
    if (number > 0 && tables[0]->pattern(firsts[0]).module != tables[1]->pattern(firsts[1]).module) break;
    if (number > 0) passes.all.back().end = firsts;
    for (const size_t side : {0, 1}) {
      if (number + 1 == common && common < layers.at(side).size()) ends.at(side) = layers.at(side)[common];
    }
    passes.all.push_back(
        {number > 0 ? firsts : Both<Index>{}, ends, matcher.stretches_at(firsts, passes.notes)});
  }
  if (passes.notes.empty()) passes.all.clear();
  return passes;
}

}  // namespace kautopsy::analysis::comparing
