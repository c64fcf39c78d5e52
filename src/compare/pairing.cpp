#include "compare/pairing.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compare/tolerance.h"

namespace kautopsy::analysis::comparing {
namespace {

// By name, and then in order among those of one size.
std::vector<Both<Index>> pair_in_role(const LaunchPattern& a, const LaunchPattern& b, bool is_output,
                                      bool trusts_names) {
  std::vector<Both<Index>> pairs;
  std::vector<Index> open;
  std::unordered_map<std::string_view, Index> named;
  for (Index slot = 0; slot < b.slots.size(); ++slot) {
    if (b.slots[slot].is_output == is_output) named.emplace(b.slots[slot].name, slot);
  }
  std::vector<bool> is_taken(b.slots.size());
  for (Index slot = 0; slot < a.slots.size(); ++slot) {
    if (a.slots[slot].is_output != is_output) continue;
    const auto found = trusts_names ? named.extract(a.slots[slot].name) : decltype(named)::node_type();
    pairs.push_back({slot, found ? found.mapped() : none});
    if (found) is_taken[found.mapped()] = true;
  }
  for (Index slot = 0; slot < b.slots.size(); ++slot) {
    if (b.slots[slot].is_output == is_output && !is_taken[slot]) open.push_back(slot);
  }
  for (Both<Index>& pair : pairs) {
    // Of another operator's inputs, only the first can be expected to correspond.
    if (pair[1] != none || (!trusts_names && !is_output && &pair != pairs.data())) continue;
    const auto fits = [&](Index slot) {
      const Slot& own = a.slots[pair[0]];
      return b.slots[slot].count == own.count ||
             (a.is_container && b.is_container && b.slots[slot].name == own.name);
    };
    auto found = std::ranges::find_if(open, fits);
    if (!trusts_names && !is_output && found != open.begin()) continue;
    if (is_output && pairs.size() == 1 && open.size() == 1) found = open.begin();
    if (found == open.end()) continue;
    pair[1] = *found;
    open.erase(found);
  }
  for (const Index slot : open) pairs.push_back({none, slot});
  return pairs;
}

// A dump has "input.dim" for "dim".
std::string_view own_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

bool names_an_axis(std::string_view name) {
  name = own_part(name);
  return name.starts_with("dim") || name.starts_with("axis") || name == "axes";
}

// An axis may be counted from the end, also of a result that has one more.
bool is_same_axis(double a, double b, const LaunchPattern& pattern) {
  return (a < 0) != (b < 0) && std::ranges::any_of(pattern.slots, [&](const Slot& slot) {
           return std::abs(a - b) == static_cast<double>(slot.shape.size());
         });
}

// Programs ask their type for its epsilon, its smallest number and its largest.
bool are_limits_of_types(const Scalar& a, const Scalar& b) {
  const auto is_limit = [](const Scalar& scalar) {
    int exponent = 0;
    const double size = std::abs(scalar.numbers[0]);
    return size > 6e4 || (std::frexp(size, &exponent) == 0.5 && size <= 2 * unit_of(DType::bfloat16));
  };
  return is_limit(a) && is_limit(b);
}

double scalar_error(const Scalar& a, const Scalar& b, const LaunchPattern& pattern) {
  if (a.numbers.empty() || a.numbers.size() != b.numbers.size()) return a.bytes == b.bytes ? 0 : unbounded;
  double error = 0;
  for (size_t lane = 0; lane < a.numbers.size(); ++lane) {
    const double x = a.numbers[lane];
    const double y = b.numbers[lane];
    if (x == y || (std::isnan(x) && std::isnan(y)) || (is_mask_value(x) && is_mask_value(y))) continue;
    const bool may_be_axis =
        a.is_whole && b.is_whole && (names_an_axis(a.name) || a.name.starts_with("input."));
    if (may_be_axis && is_same_axis(x, y, pattern)) continue;
    const double share = std::abs(x - y) / std::max(std::abs(x), std::abs(y));
    error = std::max(error, std::isfinite(share) ? share : unbounded);
  }
  return error;
}

}  // namespace

Pairing pair_slots(const LaunchPattern& a, const LaunchPattern& b) {
  Pairing pairing{.is_same_operator = a.own_name == b.own_name && a.originals == b.originals};
  pairing.inputs = pair_in_role(a, b, false, pairing.is_same_operator);
  pairing.outputs = pair_in_role(a, b, true, pairing.is_same_operator);
  for (const auto* pairs : {&pairing.inputs, &pairing.outputs}) {
    for (const auto& [first, second] : *pairs) {
      if (first != none) pairing.unit = std::max(pairing.unit, unit_of(a.slots[first].dtype));
      if (second != none) pairing.unit = std::max(pairing.unit, unit_of(b.slots[second].dtype));
      if (first == none || second == none) continue;
      pairing.has_other_shapes = pairing.has_other_shapes || a.slots[first].shape != b.slots[second].shape;
      if (a.slots[first].dtype != b.slots[second].dtype)
        pairing.other_dtypes = {a.slots[first].dtype, b.slots[second].dtype};
    }
  }
  return pairing;
}

ScalarDifferences compare_scalars(const Tables& tables, Both<Index> entries, double noise) {
  const LaunchPattern& pattern = tables[0]->pattern(entries[0]);
  const std::vector<Scalar> first = tables[0]->scalars(entries[0]);
  std::vector<Scalar> second = tables[1]->scalars(entries[1]);
  // Another tool names and lists them in its own way.
  const bool is_same_api = pattern.api == tables[1]->pattern(entries[1]).api;
  ScalarDifferences found;
  for (const Scalar& a : first) {
    const bool is_set = !a.numbers.empty() && a.numbers[0] != 0;
    found.has_dropout = found.has_dropout || (a.name.ends_with("dropout_p") && is_set);
    const auto b = std::ranges::find_if(second, [&](const Scalar& other) {
      return is_same_api ? other.name == a.name
                         : names_an_axis(a.name) && own_part(other.name) == own_part(a.name) &&
                               other.numbers.size() == a.numbers.size();
    });
    if (b == second.end() && !is_same_api) continue;
    if (b == second.end()) {
      found.arguments.push_back({a.position, std::nullopt});
      found.are_all_real = false;
      continue;
    }
    const double error = scalar_error(a, *b, pattern);
    const bool is_whole = a.numbers.empty() || (a.is_whole && b->is_whole);
    const bool is_axis = is_whole && names_an_axis(a.name) && pattern.is_call;
    // Rounding changes an integer only by flipping a decision, which shows as a noise of 1.
    if (error > (is_axis || (is_whole && noise < 1) ? 0 : noise)) {
      const bool is_constant = pattern.is_call && !is_whole && a.numbers.size() == b->numbers.size() &&
                               !are_limits_of_types(a, *b);
      found.arguments.insert(
          is_constant && found.constant_error == 0 ? found.arguments.begin() : found.arguments.end(),
          {a.position, b->position});
      if (is_constant) found.constant_error = std::max(found.constant_error, error);
      found.error = std::max(found.error, error);
      found.has_other_axis = found.has_other_axis || is_axis;
      found.are_all_real = found.are_all_real && !is_whole;
    } else {
      found.noise = std::max(found.noise, error);
    }
    second.erase(b);
  }
  if (!is_same_api) second.clear();
  for (const Scalar& b : second) found.arguments.push_back({std::nullopt, b.position});
  found.are_all_real = found.are_all_real && second.empty();
  return found;
}

}  // namespace kautopsy::analysis::comparing
