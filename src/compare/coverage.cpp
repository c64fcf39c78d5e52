#include "compare/coverage.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_set>

namespace kautopsy::analysis::comparing {
namespace {

constexpr Both<char> side_names{'A', 'B'};
constexpr size_t most_ranges = 24;
constexpr size_t most_pairs_recorded = 400;

// Workers of one rank start in any order, and are told apart by what they did.
size_t process_likeness(const LaunchTable& a, const LaunchTable& b) {
  constexpr size_t sample = 1000;
  std::unordered_set<uint64_t> keys;
  for (const LaunchPattern& pattern : a.patterns) keys.insert(pattern.name);
  for (const Value& value : std::span(a.values).first(std::min(sample, a.values.size())))
    keys.insert(value.key);
  size_t likeness = 0;
  for (const LaunchPattern& pattern : b.patterns) likeness += keys.erase(pattern.name);
  for (const Value& value : std::span(b.values).first(std::min(sample, b.values.size())))
    likeness += keys.erase(value.key);
  return likeness;
}

void list_lone_steps(const Tables& tables, size_t side, std::vector<Unchecked>& unchecked) {
  std::set<uint64_t> steps;
  for (const Entry& entry : tables.at(side)->entries) {
    // A last barrier can begin a step.
    if (!tables.at(side)->patterns[entry.pattern].slots.empty()) steps.insert(steps.end(), entry.step);
  }
  for (const Entry& entry : tables.at(1 - side)->entries) steps.erase(entry.step);
  steps.erase(no_step);
  if (steps.empty()) return;
  const std::string which = steps.size() == 1 ? fmt::format("step {}", *steps.begin())
                                              : fmt::format("{} steps, from {} to {}", steps.size(),
                                                            *steps.begin(), *steps.rbegin());
  unchecked.push_back({"", fmt::format("only {} has {}", side_names.at(side), which)});
}

// The launches after the model whose results only this run has, and that nothing uses. Logging and metrics
// end in plain numbers, so a result counts only if it has axes.
std::set<Index> lone_final_results(const LaunchTable& table, const std::vector<Index>& partners) {
  auto start = static_cast<Index>(partners.size());
  while (start > 0 && !table.pattern(start - 1).is_in_module &&
         table.pattern(start - 1).phase == Phase::forward)
    --start;
  std::map<Index, Index> makers;  // by family
  for (Index entry = start; start > 0 && entry < partners.size(); ++entry) {
    const LaunchPattern& pattern = table.pattern(entry);
    bool goes_on = false;
    bool computes = false;
    for (Index slot = 0; slot < pattern.slots.size() && !pattern.slots[slot].is_output; ++slot) {
      Index input = table.value(entry, slot);
      if (input == none) continue;
      if (table.values[input].whole != none) input = table.values[input].whole;
      goes_on = makers.erase(table.values[input].family) > 0 || goes_on;
      computes = computes || (is_floating(pattern.slots[slot].dtype) && !only_moves(pattern));
    }
    const Index result = table.result(entry);
    if (partners[entry] == none && !table.entries[entry].is_set_aside && (goes_on || computes) &&
        result != none && !table.values[result].is_shared && !pattern.slots.back().shape.empty())
      makers[table.values[result].family] = entry;
  }
  std::set<Index> entries;
  for (const auto& [family, entry] : makers) entries.insert(entry);
  return entries;
}

void list_lone_end(const LaunchTable& table, const std::vector<Index>& partners, size_t side, bool has_steps,
                   std::vector<Unchecked>& unchecked) {
  auto start = static_cast<Index>(partners.size());
  while (start > 0 && partners[start - 1] == none) --start;
  const bool has_modules = std::ranges::any_of(table.patterns, &LaunchPattern::is_in_module);
  uint64_t count = 0;
  for (Index entry = start; entry < partners.size(); ++entry) {
    if (has_steps && start > 0 && table.entries[entry].step != table.entries[start - 1].step) break;
    const LaunchPattern& pattern = table.pattern(entry);
    const Index result = table.result(entry);
    const bool matters = pattern.is_in_module || !has_modules || pattern.phase != Phase::forward;
    if (matters && pattern.kind != Kind::moves && result != none && !table.values[result].is_shared) ++count;
  }
  if (count == 0) {
    const std::set<Index> finals = lone_final_results(table, partners);
    if (finals.empty()) return;
    std::tie(count, start) = std::pair(finals.size(), *finals.begin());
  }
  unchecked.push_back(
      {"", fmt::format("{} ends with results that {} does not have, in {} launch{} from launch {} on",
                       side_names.at(side), side_names.at(1 - side), count, count == 1 ? "" : "es",
                       table.entries[start].launch)});
}

void add_launch(uint64_t launch, std::vector<NumberRange>& ranges) { ranges.push_back({launch, launch}); }

// Joins the nearest ranges until they are few.
void tidy(std::vector<NumberRange>& ranges) {
  std::ranges::sort(ranges, {}, &NumberRange::first);
  for (uint64_t reach = 8;; reach *= 2) {
    std::vector<NumberRange> joined;
    for (const NumberRange& range : ranges) {
      if (joined.empty() || range.first - std::min(range.first, joined.back().last) > reach)
        joined.push_back(range);
      joined.back().last = std::max(joined.back().last, range.last);
    }
    ranges = std::move(joined);
    if (ranges.size() <= most_ranges) return;
  }
}

// Whether the runs may have other shapes for a good reason, which statistics cannot show.
bool needs_all_tensors(const Comparison& comparison) {
  const auto has_elements = [](const MatchedPair& pair) { return pair.basis == Basis::elements; };
  if (std::ranges::any_of(comparison.pairs, has_elements) ||
      std::ranges::all_of(comparison.pairs, &MatchedPair::is_saved))
    return false;
  if (comparison.divergences.empty()) return !comparison.shape_notes.empty() && !comparison.unchecked.empty();
  const Divergence& first = comparison.divergences.front();
  return first.launch().is_framework() && first.reason != Reason::weight &&
         std::ranges::any_of(first.tensors, [](const TensorComparison& row) {
           const auto& [a, b] = row.tensors;
           const auto is_saved = [](const Tensor& one) {
             return one.before.value_or(one.after.value_or(Contents{})).is_saved;
           };
           return a && b && a->shape != b->shape && std::isinf(row.error) && !(is_saved(*a) && is_saved(*b));
         });
}

}  // namespace

std::vector<Tables> pair_processes(Both<std::vector<LaunchTable>>& tables) {
  std::map<uint32_t, Both<std::vector<LaunchTable*>>> ranks;
  // Two single processes are meant to be compared, whatever their ranks.
  const bool are_single = tables[0].size() == 1 && tables[1].size() == 1;
  for (const size_t side : {0, 1}) {
    std::ranges::stable_sort(tables.at(side), {},
                             [](const LaunchTable& table) { return table.process->start_ns; });
    for (LaunchTable& table : tables.at(side))
      ranks[are_single ? 0 : table.process->rank.value_or(0)].at(side).push_back(&table);
  }
  std::vector<Tables> pairs;
  for (auto& [rank, members] : ranks) {
    for (LaunchTable* a : members[0]) {
      const auto best = std::ranges::max_element(
          members[1], {}, [&](const LaunchTable* b) { return process_likeness(*a, *b); });
      pairs.push_back({a, best != members[1].end() ? *best : nullptr});
      if (best != members[1].end()) members[1].erase(best);
    }
    for (LaunchTable* b : members[1]) pairs.push_back({nullptr, b});
  }
  return pairs;
}

void list_uncovered(const Tables& tables, const Alignment& alignment, std::vector<Unchecked>& unchecked) {
  const bool has_steps = share_steps(tables);
  bool are_mostly_unmatched = true;
  for (const size_t side : {0, 1}) {
    const std::vector<Index>& partners = alignment.partners.at(side);
    if (has_steps) list_lone_steps(tables, side, unchecked);
    list_lone_end(*tables.at(side), partners, side, has_steps, unchecked);
    const auto set_aside = std::ranges::count(tables.at(side)->entries, true, &Entry::is_set_aside);
    are_mostly_unmatched = are_mostly_unmatched && 2 * (std::ranges::count(partners, none) - set_aside) >
                                                       std::ssize(partners) - set_aside;
  }
  if (are_mostly_unmatched)
    unchecked.push_back(
        {"", "most launches of both runs have no partner; --map can name those that correspond"});
}

std::optional<Rerecording> rerecording_for(const Comparison& comparison) {
  const std::vector<MatchedPair>& pairs = comparison.pairs;
  if (needs_all_tensors(comparison)) return Rerecording{};
  std::vector<size_t> wanted;
  if (!comparison.divergences.empty()) {
    const Divergence& first = comparison.divergences.front();
    // If the blame is uncertain, the error may be in any earlier result that only statistics have compared.
    for (size_t pair = first.pair + 1; pair-- > 0 && wanted.size() < most_pairs_recorded;) {
      if (pairs[pair].lacks_tensors()) wanted.push_back(pair);
      if (first.is_certain) break;
    }
  } else {
    for (const Divergence& doubt : comparison.doubts) {
      if (pairs[doubt.pair].lacks_tensors()) wanted.push_back(doubt.pair);
    }
    const bool has_doubts = !wanted.empty();
    for (size_t pair = 0; pair < pairs.size() && !has_doubts && wanted.size() < most_pairs_recorded; ++pair) {
      if (pairs[pair].lacks_tensors()) wanted.push_back(pair);
    }
  }
  if (wanted.empty()) return std::nullopt;
  const uint32_t process = pairs[wanted.front()].process;
  Rerecording rerecording;
  for (const size_t side : {0, 1}) {
    rerecording.rank.at(side) = comparison.processes[process].at(side)->rank;
    std::vector<NumberRange>& ranges = rerecording.launches.at(side);
    for (const size_t pair : wanted) {
      if (pairs[pair].process == process) add_launch(pairs[pair].launches.at(side).launch, ranges);
    }
    for (const auto* found : {&comparison.divergences, &comparison.doubts}) {
      const bool is_ours = !found->empty() && found->front().pair == wanted.front();
      if (const auto& launch = is_ours ? found->front().launches.at(side) : std::nullopt)
        add_launch(launch->task.launch.value_or(0), ranges);
    }
    tidy(ranges);
  }
  return rerecording;
}

}  // namespace kautopsy::analysis::comparing
