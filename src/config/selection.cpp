#include "config/selection.h"

#include <fmt/core.h>
#include <fnmatch.h>

// A library with a C interface, since the watched program may bring another version of it.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "config/values.h"

namespace kautopsy {
namespace {

constexpr std::string_view expression_prefix = "re:";
constexpr size_t max_pattern_size = 4 * kibibyte;
constexpr size_t max_cached_operators = 1 << 17;
constexpr size_t max_compared_size = 128;

// With `anywhere`, the text before and after the best part of `other` is free.
size_t edits(std::string_view one, std::string_view other, bool anywhere) {
  const std::string from = lower_case(one.substr(0, max_compared_size));
  const std::string to = lower_case(other.substr(0, max_compared_size));
  std::vector<size_t> row(to.size() + 1);
  if (!anywhere) std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return anywhere ? std::ranges::min(row) : row.back();
}

// PCRE2's second matcher, which follows all alternatives at once. Negative for no match, or if it gives up.
int search(const pcre2_code& expression, const std::string& name) {
  constexpr size_t workspace_size = 6000;
  constexpr uint32_t max_lookarounds = 10'000;
  // Each takes much of the calling thread's stack.
  constexpr uint32_t max_nested_lookarounds = 8;
  std::vector<int> workspace(workspace_size);
  const std::shared_ptr<pcre2_match_data> result(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                                    pcre2_match_context_free);
  if (!result || !limits) throw std::bad_alloc();
  pcre2_set_match_limit(limits.get(), max_lookarounds);
  pcre2_set_depth_limit(limits.get(), max_nested_lookarounds);
  return pcre2_dfa_match(&expression, reinterpret_cast<PCRE2_SPTR>(name.data()), name.size(), 0,
                         PCRE2_DFA_SHORTEST, result.get(), limits.get(), workspace.data(), workspace.size());
}

std::shared_ptr<pcre2_code> compiled(const std::string& text) {
  constexpr uint32_t max_nesting = 32;
  const std::shared_ptr<pcre2_compile_context> limits(pcre2_compile_context_create(nullptr),
                                                      pcre2_compile_context_free);
  if (!limits) throw std::bad_alloc();
  pcre2_set_parens_nest_limit(limits.get(), max_nesting);
  int error = 0;
  size_t offset = 0;
  std::shared_ptr<pcre2_code> expression(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                                       PCRE2_NEVER_UTF, &error, &offset, limits.get()),
                                         pcre2_code_free);
  if (expression) {
    uint32_t references = 0;
    pcre2_pattern_info(expression.get(), PCRE2_INFO_BACKREFMAX, &references);
    if (references != 0) throw InputError("a regular expression cannot have back references");
    // One that is too complex for even this would never match.
    error = search(*expression, "");
    if (error >= PCRE2_ERROR_NOMATCH) return expression;
  }
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  throw InputError(fmt::format("bad regular expression: {}", message.data()));
}

}  // namespace

Pattern::Pattern(std::string text) : text_(std::move(text)) {
  if (text_.size() > max_pattern_size)
    throw InputError(fmt::format("a pattern may have at most {} bytes", max_pattern_size));
  if (text_.empty() || text_.find('\0') != std::string::npos)
    throw InputError("a pattern cannot be empty, or hold a zero byte");
  if (text_.starts_with(expression_prefix)) expression_ = compiled(text_.substr(expression_prefix.size()));
}

bool Pattern::matches(const std::string& name) const {
  if (expression_) return search(*expression_, name) >= 0;
  // A name that was pasted from a report matches, even with brackets in it.
  return name == text_ || fnmatch(text_.c_str(), name.c_str(), 0) == 0;
}

std::vector<Criterion> criteria_of(const Selection& selection) {
  std::vector<Criterion> criteria;
  criteria.reserve(selection.only.size());
  for (const std::string& pattern : selection.only) criteria.push_back({"only", pattern});
  for (const std::string& pattern : selection.exclude) criteria.push_back({"exclude", pattern});
  for (const NumberRange& range : selection.launches) criteria.push_back({"launches", range_text(range)});
  for (const NumberRange& range : selection.steps) criteria.push_back({"steps", range_text(range)});
  for (const NumberRange& range : selection.ranks) criteria.push_back({"ranks", range_text(range)});
  return criteria;
}

Selector::Selector(Selection selection)
    : selection_(std::move(selection)), criteria_(criteria_of(selection_)), matched_(criteria_.size()) {
  if (selection_.every == 0) throw InputError("every Nth launch needs an N of 1 or more");
  for (const std::string& text : selection_.only) patterns_.emplace_back(text);
  for (const std::string& text : selection_.exclude) patterns_.emplace_back(text);
}

Choice Selector::judge(const Subject& subject) {
  // Every criterion is tried, so that none is later said to match nothing because of another.
  const size_t first_step = patterns_.size() + selection_.launches.size();
  const bool has_launch = is_in(selection_.launches, patterns_.size(), subject.launch);
  const bool has_step = is_in(selection_.steps, first_step, subject.step);
  const bool has_rank =
      is_in(selection_.ranks, first_step + selection_.steps.size(), subject.rank.value_or(0));
  Operator any;
  Operator& known = patterns_.empty() && selection_.every == 1 ? any : operator_of(subject);
  if (!has_rank) return Choice::other_rank;
  if (known.by_name != Choice::chosen) return known.by_name;
  if (!has_launch) return Choice::other_launch;
  if (!has_step) return Choice::other_step;
  // Counted for each operator, or a loop whose length shares a factor with N would hide some for ever.
  return known.count++ % selection_.every == 0 ? Choice::chosen : Choice::not_nth;
}

std::vector<Criterion> Selector::unmatched() const {
  std::vector<Criterion> criteria;
  for (size_t index = 0; index < criteria_.size(); ++index) {
    if (!matched_[index]) criteria.push_back(criteria_[index]);
  }
  return criteria;
}

Selector::Operator& Selector::operator_of(const Subject& subject) {
  key_ = subject.op;
  for (const std::string& name : subject.other_names) key_.append(1, '\0').append(name);
  if (const auto known = operators_.find(key_); known != operators_.end()) return known->second;
  if (operators_.size() == max_cached_operators) operators_.clear();
  std::vector<std::string> names{std::string(subject.op)};
  names.insert(names.end(), subject.other_names.begin(), subject.other_names.end());
  return operators_[key_] = {.by_name = judge_names(names)};
}

Choice Selector::judge_names(const std::vector<std::string>& names) {
  bool is_named = selection_.only.empty();
  bool is_excluded = false;
  bool has_unmatched = false;
  for (size_t index = 0; index < patterns_.size(); ++index) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return patterns_[index].matches(name); })) {
      (index < selection_.only.size() ? is_named : is_excluded) = true;
      mark(index);
    }
    has_unmatched = has_unmatched || !matched_[index];
  }
  if (has_unmatched && on_new_name) std::ranges::for_each(names, on_new_name);
  if (!is_named) return Choice::other_name;
  return is_excluded ? Choice::excluded : Choice::chosen;
}

bool Selector::is_in(const std::vector<NumberRange>& ranges, size_t first_criterion,
                     std::optional<uint64_t> number) {
  bool found = ranges.empty();
  for (size_t index = 0; number && index < ranges.size(); ++index) {
    if (*number < ranges[index].first || *number > ranges[index].last) continue;
    found = true;
    mark(first_criterion + index);
  }
  return found;
}

void Selector::mark(size_t criterion) {
  if (matched_[criterion]) return;
  matched_[criterion] = true;
  if (on_first_match) on_first_match(criteria_[criterion]);
}

std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> names,
                                       size_t most) {
  if (wanted.starts_with(expression_prefix)) wanted.remove_prefix(expression_prefix.size());
  std::string letters(wanted);
  std::erase_if(letters, [](char c) { return std::string_view("*?^$\\+()").find(c) != std::string::npos; });
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranked;
  ranked.reserve(names.size());
  for (const std::string& name : names)
    ranked.emplace_back(edits(letters, name, true), edits(letters, name, false), name);
  std::ranges::sort(ranked);
  std::vector<std::string> nearest;
  for (const auto& [in_part, in_whole, name] : ranked) {
    if (nearest.size() < most && (nearest.empty() || nearest.back() != name)) nearest.emplace_back(name);
  }
  return nearest;
}

size_t edit_distance(std::string_view one, std::string_view other) { return edits(one, other, false); }

}  // namespace kautopsy
