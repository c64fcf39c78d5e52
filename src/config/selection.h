// Which launches a Selection chooses. docs/reference/selection.md has the rules.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>

#include "config/watch.h"

struct pcre2_real_code_8;

namespace kautopsy {

// A glob for a whole name, or after "re:" a regular expression for any part of one. Neither backtracks.
class Pattern {
 public:
  // Throws an InputError that says what is wrong with it.
  explicit Pattern(std::string text);

  bool matches(const std::string& name) const;

 private:
  std::string text_;
  std::shared_ptr<pcre2_real_code_8> expression_;
};

// One pattern or range of a selection, as the user would type it.
struct Criterion {
  std::string option;  // only, exclude, launches, steps or ranks
  std::string value;

  auto operator<=>(const Criterion&) const = default;
};

std::vector<Criterion> criteria_of(const Selection& selection);

struct Subject {
  std::string_view op;
  std::span<const std::string> other_names;  // a pattern may match these instead
  uint64_t launch = 0;
  std::optional<uint64_t> step;  // without one, it is in no range of steps
  std::optional<uint32_t> rank;  // without one, it is rank 0
};

enum class Choice : uint8_t { chosen, other_rank, other_name, excluded, other_launch, other_step, not_nth };

// Judges the launches of one process, in their order. Not thread-safe.
class Selector {
 public:
  // Throws InputError for a bad pattern.
  explicit Selector(Selection selection);

  Choice judge(const Subject& subject);

  // Those that no subject has met so far, each taken alone.
  std::vector<Criterion> unmatched() const;

  std::function<void(const Criterion&)> on_first_match;
  // Told the names that come while a pattern has matched nothing, mostly once each.
  std::function<void(const std::string&)> on_new_name;

 private:
  struct Operator {
    Choice by_name = Choice::chosen;
    uint64_t count = 0;  // of its launches that met all but `every`
  };

  Operator& operator_of(const Subject& subject);
  Choice judge_names(const std::vector<std::string>& names);
  bool is_in(const std::vector<NumberRange>& ranges, size_t first_criterion, std::optional<uint64_t> number);
  void mark(size_t criterion);

  Selection selection_;
  std::vector<Pattern> patterns_;  // they are the first criteria
  std::vector<Criterion> criteria_;
  std::vector<bool> matched_;
  std::unordered_map<std::string, Operator> operators_;
  std::string key_;
};

// Up to `most` of `names` that look most like the name or pattern `wanted`, the nearest first.
std::vector<std::string> nearest_names(std::string_view wanted, std::span<const std::string> names,
                                       size_t most = 3);

// Edits that turn one into the other, whatever the letters' case. Only the first 128 bytes count.
size_t edit_distance(std::string_view one, std::string_view other);

}  // namespace kautopsy
