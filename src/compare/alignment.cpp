// Launches are matched in passes, from the strongest evidence to the weakest. The matches of each pass cut
// the rest into gaps, so that the costly passes see only short ones.
#include "compare/alignment.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "compare/best_path.h"
#include "compare/gaps.h"
#include "compare/tolerance.h"

namespace kautopsy::analysis::comparing {
namespace {

using Lists = Both<std::vector<Index>>;

template <class KeyOf>
std::unordered_set<uint64_t> keys_in(const LaunchTable& table, const std::vector<Index>& entries,
                                     KeyOf key_of) {
  std::unordered_set<uint64_t> keys;
  for (const Index entry : entries) keys.insert(key_of(table, entry));
  return keys;
}

class Aligner {
 public:
  Aligner(const Tables& tables, Alignment& alignment, bool modules_differ,
          std::function<void(uint64_t)> advance)
      : tables_(tables),
        alignment_(alignment),
        modules_differ_(modules_differ),
        advance_(std::move(advance)) {}

  void align_step(const Lists& all);
  // Here shapes say nothing.
  void align_pass(const Pass& pass);

 private:
  // What a pass goes by. A key of 0 leaves the launch out.
  using KeyOf = uint64_t (*)(const LaunchTable&, Index);
  using Score = float (Aligner::*)(Index, Index) const;

  static uint64_t structure_key(const LaunchTable& table, Index entry);
  static uint64_t code_key(const LaunchTable& table, Index entry);
  static uint64_t shared_key(const LaunchTable& table, Index entry);
  static uint64_t contents_key(const LaunchTable& table, Index entry);
  static uint64_t loading_key(const LaunchTable& table, Index entry);
  static uint64_t name_key(const LaunchTable& table, Index entry) { return table.pattern(entry).name; }
  static uint64_t size_key(const LaunchTable& table, Index entry);
  float likeness(Index a, Index b) const;
  float result_likeness(Index a, Index b) const;

  void match(Index a, Index b);
  void match_by_key(const Lists& lists, KeyOf key_of, bool only_unique);
  void match_by_score(Lists lists, KeyOf shared, Score score);
  void match_region(const Lists& gap);
  void for_each_gap(const Lists& lists, const std::function<void(const Lists&)>& visit) const;
  Lists unmatched_in(Lists lists) const;

  const Tables& tables_;
  Alignment& alignment_;
  bool modules_differ_;
  std::function<void(uint64_t)> advance_;
  bool is_tentative_ = false;
};

uint64_t Aligner::structure_key(const LaunchTable& table, Index entry) {
  const LaunchPattern& pattern = table.pattern(entry);
  Key key;
  key.add(pattern.name)
      .add(pattern.module)
      .add(static_cast<uint64_t>(pattern.phase))
      .add(table.entries[entry].stream);
  return key.add(pattern.input_shapes)
      .add(pattern.output_shapes)
      .add(table.entries[entry].scalars_key)
      .value();
}

uint64_t Aligner::code_key(const LaunchTable& table, Index entry) {
  const LaunchPattern& pattern = table.pattern(entry);
  if (!pattern.is_in_module) return 0;
  return Key()
      .add(pattern.name)
      .add(pattern.module)
      .add(static_cast<uint64_t>(pattern.phase))
      .add(pattern.code)
      .value();
}

// A key from the tensors that both runs have, such as a layer's weights.
uint64_t Aligner::shared_key(const LaunchTable& table, Index entry) {
  const LaunchPattern& pattern = table.pattern(entry);
  Key key;
  bool has_any = false;
  for (Index slot = 0; slot < pattern.slots.size(); ++slot) {
    const Index value = table.value(entry, slot);
    const bool is_shared = value != none && table.values[value].is_shared;
    key.add(is_shared ? table.values[value].key : 0);
    has_any = has_any || is_shared;
  }
  key.add(pattern.name).add(static_cast<uint64_t>(pattern.phase)).add(pattern.output_shapes);
  return has_any ? key.add(table.entries[entry].scalars_key).value() : 0;
}

uint64_t Aligner::contents_key(const LaunchTable& table, Index entry) {
  const uint64_t shared = shared_key(table, entry);
  return shared == 0 ? 0 : Key().add(shared).add(table.pattern(entry).module).value();
}

// Threads load a model's weights in any order, and may repeat a launch for each.
uint64_t Aligner::loading_key(const LaunchTable& table, Index entry) {
  const LaunchPattern& pattern = table.pattern(entry);
  const Index result = table.result(entry);
  const bool may_load = pattern.is_call && !pattern.is_in_module && pattern.phase == Phase::forward &&
                        only_moves(pattern) && result != none && table.values[result].hash_kind != 0 &&
                        table.values[result].min != table.values[result].max;
  return may_load ? shared_key(table, entry) : 0;
}

uint64_t Aligner::size_key(const LaunchTable& table, Index entry) {
  const Index result = table.result(entry);
  return result == none ? 0 : table.values[result].count;
}

float Aligner::likeness(Index a, Index b) const {
  const LaunchPattern& first = tables_[0]->pattern(a);
  const LaunchPattern& second = tables_[1]->pattern(b);
  if (first.name != second.name || first.phase != second.phase) return 0;
  const bool same_module = first.module == second.module;
  const bool same_place = first.place != 0 && first.place == second.place;
  const bool same_results = first.output_shapes == second.output_shapes;
  // A kernel's name identifies it. An operator such as "add" is everywhere, so more must agree.
  if (first.is_call && !same_results && !same_place && (!same_module || first.module == 0)) return 0;
  if (!same_module && first.module != 0 && second.module != 0 && !same_place) return 0;
  float score = 1;
  for (const bool holds : {same_module, same_module, same_place,
                           first.code != first.place && first.code == second.code, same_results, same_results,
                           first.input_shapes == second.input_shapes, first.own_name == second.own_name,
                           tables_[0]->entries[a].scalars_key == tables_[1]->entries[b].scalars_key})
    score += holds ? 1 : 0;
  const Both<Index> results{tables_[0]->result(a), tables_[1]->result(b)};
  if (results[0] == none || results[1] == none) return score;
  const double error =
      gap_in_statistics(tables_[0]->values[results[0]], tables_[1]->values[results[1]]).error;
  return score + static_cast<float>((1.5 / (1 + (20 * error))) + (1.5 / (1 + (1e4 * error))));
}

float Aligner::result_likeness(Index a, Index b) const {
  const Value& first = tables_[0]->values[tables_[0]->result(a)];
  const Value& second = tables_[1]->values[tables_[1]->result(b)];
  if (first.count != second.count || tables_[0]->pattern(a).phase != tables_[1]->pattern(b).phase) return 0;
  const Gap gap = gap_in_statistics(first, second);
  const double limit = 4 * rounding_error(std::max(unit_of(first.dtype), unit_of(second.dtype)));
  if (gap.basis == Basis::nothing || gap.is_reordered || gap.error > limit) return 0;
  return gap.is_identical ? 3 : static_cast<float>(2 - (gap.error / (limit + 1e-30)));
}

void Aligner::match(Index a, Index b) {
  alignment_.partners[0][a] = b;
  alignment_.partners[1][b] = a;
  alignment_.is_tentative[a] = is_tentative_;
  advance_(1);
}

// Where both have a key equally often, its first launches match, then its second ones, and so on.
void Aligner::match_by_key(const Lists& lists, KeyOf key_of, bool only_unique) {
  Both<std::vector<std::pair<uint64_t, Index>>> keyed;
  for (const size_t side : {0, 1}) {
    for (const Index entry : lists.at(side)) {
      if (const uint64_t key = key_of(*tables_.at(side), entry); key != 0)
        keyed.at(side).emplace_back(key, entry);
    }
    std::ranges::sort(keyed.at(side));
  }
  for (Both<size_t> start{}; start[0] < keyed[0].size() && start[1] < keyed[1].size();) {
    const uint64_t key = std::min(keyed[0][start[0]].first, keyed[1][start[1]].first);
    Both<size_t> end = start;
    for (const size_t side : {0, 1}) {
      while (end.at(side) < keyed.at(side).size() && keyed.at(side)[end.at(side)].first == key)
        ++end.at(side);
    }
    const size_t count = end[0] - start[0];
    if (count == end[1] - start[1] && (count == 1 || !only_unique)) {
      for (size_t i = 0; i < count; ++i) match(keyed[0][start[0] + i].second, keyed[1][start[1] + i].second);
    }
    start = end;
  }
}

void Aligner::match_by_score(Lists lists, KeyOf shared, Score score) {
  for (const size_t side : {0, 1}) {
    const auto others = keys_in(*tables_.at(1 - side), lists.at(1 - side), shared);
    std::erase_if(lists.at(side), [&](Index entry) {
      const uint64_t key = shared(*tables_.at(side), entry);
      return key == 0 || !others.contains(key);
    });
  }
  const auto score_at = [&](size_t a, size_t b) { return (this->*score)(lists[0][a], lists[1][b]); };
  find_best_path({lists[0].size(), lists[1].size()}, score_at,
                 [&](size_t a, size_t b) { match(lists[0][a], lists[1][b]); });
}

// A region whose one result agrees with nothing stands for the span that ends with a result of that shape.
void Aligner::match_region(const Lists& gap) {
  for (const size_t side : {0, 1}) {
    const LaunchPattern& region = tables_.at(side)->pattern(gap.at(side).back());
    if (!region.is_region || region.phase != Phase::forward ||
        std::ranges::count(region.slots, true, &Slot::is_output) != 1)
      continue;
    const auto backwards = gap.at(1 - side) | std::views::reverse;
    const auto last = std::ranges::find_if(backwards, [&](Index entry) {
      const LaunchPattern& pattern = tables_.at(1 - side)->pattern(entry);
      return pattern.output_shapes == region.output_shapes && pattern.phase == region.phase;
    });
    if (last == backwards.end()) continue;
    side == 0 ? match(gap[0].back(), *last) : match(*last, gap[1].back());
    return;
  }
}

Lists Aligner::unmatched_in(Lists lists) const {
  for (const size_t side : {0, 1})
    std::erase_if(lists.at(side), [&](Index entry) { return alignment_.partners.at(side)[entry] != none; });
  return lists;
}

// Visits what is unmatched on both sides, between the matches that keep their order.
void Aligner::for_each_gap(const Lists& lists, const std::function<void(const Lists&)>& visit) const {
  const Lists open = unmatched_in(lists);
  if (open[0].empty() || open[1].empty()) return;
  std::vector<Both<Index>> matches;
  for (const Index entry : lists[0]) {
    if (alignment_.partners[0][entry] != none) matches.push_back({entry, alignment_.partners[0][entry]});
  }
  std::vector<Both<Index>> bounds = longest_in_order(matches);
  bounds.push_back({none, none});
  Both<size_t> next{};
  Lists gap;
  for (const Both<Index>& bound : bounds) {
    for (const size_t side : {0, 1}) {
      gap.at(side).clear();
      for (size_t& at = next.at(side); at < open.at(side).size() && open.at(side)[at] < bound.at(side); ++at)
        gap.at(side).push_back(open.at(side)[at]);
    }
    if (!gap[0].empty() && !gap[1].empty()) visit(gap);
  }
}

void Aligner::align_step(const Lists& all) {
  is_tentative_ = false;
  match_by_key(all, contents_key, true);
  match_by_key(unmatched_in(all), loading_key, false);
  // If the modules have the same names, a weight in another module is a mistake, and must not make a match.
  if (modules_differ_) match_by_key(unmatched_in(all), shared_key, true);
  for_each_gap(all, [&](const Lists& gap) { match_by_key(gap, structure_key, false); });
  for_each_gap(all, [&](const Lists& gap) { match_by_score(gap, name_key, &Aligner::likeness); });
  // What is left may have moved.
  is_tentative_ = true;
  match_by_key(unmatched_in(all), structure_key, false);
  for_each_gap(all, [&](const Lists& gap) { match_by_score(gap, size_key, &Aligner::result_likeness); });
  is_tentative_ = false;
  for_each_gap(all, [&](const Lists& gap) { match_region(gap); });
}

void Aligner::align_pass(const Pass& pass) {
  Lists all;
  for (const size_t side : {0, 1}) {
    all.at(side).resize(pass.end.at(side) - pass.begin.at(side));
    std::iota(all.at(side).begin(), all.at(side).end(), pass.begin.at(side));
  }
  is_tentative_ = false;
  match_by_key(all, code_key, false);
  // Tiny integers are the same by chance.
  Lists reals = unmatched_in(all);
  for (const size_t side : {0, 1}) {
    std::erase_if(reals.at(side), [&](Index entry) {
      const std::vector<Slot>& slots = tables_.at(side)->pattern(entry).slots;
      return slots.empty() || !is_floating(slots.back().dtype);
    });
  }
  match_by_key(reals, contents_key, true);
  match_by_key(unmatched_in(all), loading_key, false);
  for_each_gap(all, [&](const Lists& gap) { match_by_score(gap, name_key, &Aligner::likeness); });
  is_tentative_ = true;
  for_each_gap(all, [&](const Lists& gap) { match_by_score(gap, size_key, &Aligner::result_likeness); });
}

// A fused operator stands for the last of its originals that the other run has.
void name_after_originals(LaunchTable& table, const LaunchTable& other) {
  std::unordered_map<uint64_t, Index> order;  // patterns are in the order of their first launches
  for (Index index = 0; index < other.patterns.size(); ++index)
    order.try_emplace(other.patterns[index].name, index);
  for (LaunchPattern& pattern : table.patterns) {
    const auto own = order.find(pattern.name);
    if (own != order.end() && other.patterns[own->second].originals == pattern.originals) continue;
    std::optional<Index> last;
    for (const std::string& original : pattern.originals) {
      const auto found = order.find(Key().add(plain_name(original)).value());
      if (found != order.end()) last = std::max(last.value_or(0), found->second);
    }
    if (last) pattern.name = other.patterns[*last].name;
    if (!last && own == order.end() && !pattern.originals.empty())
      pattern.name = Key().add(plain_name(pattern.originals.back())).value();
  }
}

Both<std::unordered_set<uint64_t>> modules_of(const Tables& tables) {
  Both<std::unordered_set<uint64_t>> modules;
  for (const size_t side : {0, 1}) {
    for (const LaunchPattern& pattern : tables.at(side)->patterns) modules.at(side).insert(pattern.module);
  }
  return modules;
}

// Pairs the last launches even if their operators differ, since no later launch would compare their results.
void match_last_results(const Tables& tables, bool trusts_shapes, Alignment& alignment) {
  const Both<Index> last{static_cast<Index>(tables[0]->entries.size() - 1),
                         static_cast<Index>(tables[1]->entries.size() - 1)};
  const Both<Index> results{tables[0]->result(last[0]), tables[1]->result(last[1])};
  const LaunchPattern& a = tables[0]->pattern(last[0]);
  const LaunchPattern& b = tables[1]->pattern(last[1]);
  const bool is_same_place =
      (a.is_in_module && b.is_in_module && a.module == b.module) || a.place == b.place || !a.is_call;
  const bool has_other_match =
      std::ranges::any_of(alignment.partners[0], [](Index partner) { return partner != none; });
  if (alignment.partners[0][last[0]] != none || alignment.partners[1][last[1]] != none ||
      results[0] == none || results[1] == none ||
      (trusts_shapes ? a.output_shapes != b.output_shapes : !a.is_in_module || a.module != b.module) ||
      !is_same_place || !has_other_match ||
      tables[0]->entries[last[0]].step != tables[1]->entries[last[1]].step)
    return;
  alignment.partners[0][last[0]] = last[1];
  alignment.partners[1][last[1]] = last[0];
}

std::map<uint64_t, Lists> steps_of(const Tables& tables, bool are_apart) {
  std::map<uint64_t, Lists> steps;
  for (const size_t side : {0, 1}) {
    const std::vector<Entry>& entries = tables.at(side)->entries;
    for (Index entry = 0; entry < entries.size(); ++entry)
      steps[are_apart ? entries[entry].step : 0].at(side).push_back(entry);
  }
  return steps;
}

void mark_shared_values(const Tables& tables) {
  std::unordered_map<uint64_t, Value*> first(tables[0]->values.size());
  for (Value& value : tables[0]->values) first.emplace(value.key, &value);
  for (Value& value : tables[1]->values) {
    if (const auto found = first.find(value.key); found != first.end())
      value.is_shared = found->second->is_shared = true;
  }
}

}  // namespace

bool share_steps(const Tables& tables) {
  std::unordered_set<uint64_t> steps;
  for (const Entry& entry : tables[0]->entries) steps.insert(entry.step);
  steps.erase(no_step);
  return std::ranges::any_of(tables[1]->entries,
                             [&](const Entry& entry) { return steps.contains(entry.step); });
}

Alignment align(const Tables& tables, std::span<const Pass> passes,
                const std::function<void(uint64_t)>& advance) {
  mark_shared_values(tables);
  name_after_originals(*tables[1], *tables[0]);
  name_after_originals(*tables[0], *tables[1]);
  const auto modules = modules_of(tables);
  Alignment alignment;
  for (const size_t side : {0, 1}) {
    alignment.partners.at(side).assign(tables.at(side)->entries.size(), none);
    // A module that the other run lacks may only have been renamed, so it must not prevent a match.
    for (LaunchPattern& pattern : tables.at(side)->patterns)
      pattern.module = modules.at(1 - side).contains(pattern.module) ? pattern.module : 0;
  }
  alignment.is_tentative.resize(tables[0]->entries.size());
  alignment.overlaps.resize(tables[0]->entries.size());
  Aligner aligner(tables, alignment, modules[0] != modules[1], advance);
  for (const Pass& pass : passes) aligner.align_pass(pass);
  if (passes.empty()) {
    for (const auto& [step, lists] : steps_of(tables, share_steps(tables))) aligner.align_step(lists);
  }
  match_last_results(tables, passes.empty(), alignment);
  return alignment;
}

}  // namespace kautopsy::analysis::comparing
