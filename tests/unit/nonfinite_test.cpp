#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "nonfinite/judge.h"

namespace kautopsy::nonfinite {
namespace {

constexpr auto value_words = std::to_array<std::string_view>({"NaN", "+Inf", "-Inf"});
constexpr auto source_words = std::to_array<std::string_view>(
    {"unknown", "computed", "spread", "constant", "scalar", "reinterpreted", "upload", "fill", "unwritten",
     "uninspected", "overflow", "rewritten", "poison", "received", "loss-scaling"});

std::vector<std::string> parts_of(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    part.erase(0, part.find_first_not_of(' '));
    parts.push_back(part.erase(part.find_last_not_of(' ') + 1));
  }
  return parts;
}

template <class Enum>
Enum named(std::span<const std::string_view> words, std::string_view word) {
  const auto found = std::ranges::find(words, word);
  EXPECT_TRUE(found != words.end()) << word;
  return static_cast<Enum>(found - words.begin());
}

Input input_from(const std::string& text) {
  const std::vector<std::string> parts = parts_of(text, ':');
  std::set<std::string> flags(parts.begin() + 2, parts.end());
  const auto take = [&](const char* flag) { return flags.erase(flag) > 0; };
  Input input{.value = named<Special>(value_words, parts.at(0)),
              .source = named<Source>(source_words, parts.at(1)),
              .is_argument = take("argument"),
              .is_in_place = take("in-place"),
              .may_pass = take("may-pass")};
  if (take("excused")) input.standing = Standing::excused;
  if (take("suspected")) input.standing = Standing::suspected;
  if (take("accused")) input.standing = Standing::accused;
  EXPECT_TRUE(flags.empty()) << text;
  return input;
}

Case case_from(const std::vector<std::string>& row, std::span<const Input> inputs) {
  const std::vector<std::string> words = parts_of(row.at(4), ' ');
  std::set<std::string> flags(words.begin(), words.end());
  const auto take = [&](const char* flag) { return flags.erase(flag) > 0; };
  Case evidence{.value = named<Special>(value_words, row.at(3)),
                .inputs = inputs,
                .launch = {.flow = take("opaque") ? Flow::opaque : traits_of(row.at(1)).flow,
                           .is_exchange = take("exchange"),
                           .has_late_results = take("late"),
                           .lacks_inputs = take("lacks-inputs"),
                           .has_signalled = take("signalled"),
                           .is_loss_scaled = take("scaled"),
                           .is_in_optimizer = take("optimizer"),
                           .may_be_masked = take("may-be-masked"),
                           .is_followed = take("followed")},
                .was_finite = take("was-finite")};
  if (take("singular")) evidence.reason = Reason::division_by_zero;
  if (take("overflow")) evidence.reason = Reason::overflow;
  if (take("has-source")) evidence.stored = Source::unknown;
  if (take("has-constant")) evidence.stored = Source::constant;
  if (take("has-poison")) evidence.stored = Source::poison;
  EXPECT_TRUE(flags.empty()) << row.at(4);
  return evidence;
}

std::string verdict_text(const Verdict& verdict) {
  if (!verdict.finding) return is_charged(verdict.standing) ? "listed" : "none";
  std::string text = verdict.finding == Cause::nonfinite_note ? "note " : "warning ";
  if (verdict.finding == Cause::nonfinite_error)
    text = verdict.standing == Standing::accused ? "error " : "pending ";
  return text.append(source_words.at(static_cast<size_t>(verdict.source)));
}

TEST(Nonfinite, EachRowOfTheTableGetsItsVerdict) {
  std::ifstream table(SAMPLES "/../nonfinite_verdicts.txt");
  size_t rows = 0;
  for (std::string line; std::getline(table, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::vector<std::string> row = parts_of(line, '|');
    SCOPED_TRACE(row.at(0));
    std::vector<Input> inputs;
    for (const std::string& text : parts_of(row.at(2), ' ')) inputs.push_back(input_from(text));
    const Verdict verdict = judge(case_from(row, inputs));
    EXPECT_EQ(verdict_text(verdict), row.at(5));
    EXPECT_EQ(verdict.parent ? std::to_string(*verdict.parent)
                             : std::string(source_words.at(static_cast<size_t>(verdict.origin))),
              row.at(6));
    ++rows;
  }
  EXPECT_GT(rows, 0U);
}

// Whatever else is true, a cause has one error, and a launch that only moves a value is never blamed for it.
TEST(Nonfinite, NoLaunchIsBlamedForAnEarlierErrorOrForMovingAValue) {
  for (size_t source = 0; source < source_words.size(); ++source) {
    for (const Special value : specials) {
      const Input innocent{value, static_cast<Source>(source)};
      const Verdict moved = judge({value, {&innocent, 1}, {.flow = Flow::moves}});
      EXPECT_EQ(verdict_text(moved), "none");
      const Input accused{value, static_cast<Source>(source), Standing::accused};
      for (const Special result : specials) EXPECT_EQ(verdict_text(judge({result, {&accused, 1}})), "listed");
    }
  }
}

TEST(Nonfinite, AValueFromOutsideIsNotedUnlessItIsLikelyAMask) {
  EXPECT_TRUE(deserves_note(Special::nan, Source::upload));
  EXPECT_FALSE(deserves_note(Special::posinf, Source::upload));
  EXPECT_TRUE(deserves_note(Special::posinf, Source::uninspected));
  EXPECT_FALSE(deserves_note(Special::neginf, Source::uninspected));
  EXPECT_FALSE(deserves_note(Special::nan, Source::unwritten));
}

TEST(Operators, EachSpellingFindsTheSameRow) {
  for (const char* name : {"cat", "ConcatV2D", "ConcatD", "_foreach_copy_", "InplaceCopy", "__getitem__",
                           "GatherV2", "max_pool2d", "StackExt"})
    EXPECT_EQ(traits_of(name).flow, Flow::moves) << name;
  for (const char* name : {"conv2d", "Conv2D", "Conv3D", "MatMulV2", "conv_transpose1d"}) {
    EXPECT_EQ(traits_of(name).flow, Flow::computes) << name;
    EXPECT_EQ(traits_of(name).error_growth, ErrorGrowth::contracts) << name;
  }
  EXPECT_TRUE(traits_of("Double").is_method && !traits_of("Cast").is_method);
  EXPECT_EQ(traits_of("GetNext").flow, Flow::adopts);
  EXPECT_EQ(traits_of(plain_name("Tensor.__neg__.3.forward")).flow, Flow::negates);
  EXPECT_TRUE(traits_of("nll_loss2d").may_fault && traits_of("_local_scalar_dense").waits_for_device);
  EXPECT_TRUE(traits_of("normal_").overwrites_first && traits_of("zeros_like").takes_only_shape);
}

TEST(Operators, AnUnknownOneComputes) {
  for (const char* name : {"", "ext", "v2d", "my_kernel", "cat flip"}) {
    EXPECT_EQ(traits_of(name).flow, Flow::computes) << name;
    EXPECT_EQ(traits_of(name).error_growth, ErrorGrowth::general) << name;
  }
  EXPECT_EQ(traits_of("my_kernel_backward").error_growth, ErrorGrowth::derives);
}

}  // namespace
}  // namespace kautopsy::nonfinite
