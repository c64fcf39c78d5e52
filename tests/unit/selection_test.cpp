#include "config/selection.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/error.h"
#include "config/control.h"
#include "config/values.h"
#include "report/text/watched.h"
#include "scratch.h"
#include "store/control_channel.h"
#include "store/journal.h"
#include "store/watch_schema.h"

namespace kautopsy::testing {
namespace {

using Names = std::vector<std::string>;
using Numbers = std::vector<uint64_t>;

Numbers chosen_of(const Selection& selection, const Names& launches) {
  Selector selector(selection);
  Numbers chosen;
  for (uint64_t number = 0; number < launches.size(); ++number) {
    if (selector.judge({.op = launches[number], .launch = number}) == Choice::chosen)
      chosen.push_back(number);
  }
  return chosen;
}

std::string repeated_text(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Pattern, AGlobIsForTheWholeNameAndAnExpressionForAnyPart) {
  EXPECT_TRUE(Pattern("X[dg]e?m*").matches("Xgemm_direct"));
  EXPECT_FALSE(Pattern("gemm").matches("Xgemm"));
  EXPECT_TRUE(Pattern("block[3]/add<int, 2>").matches("block[3]/add<int, 2>"));
  EXPECT_TRUE(Pattern("re:gem{1,2}").matches("Xgemm\xff"));
  EXPECT_FALSE(Pattern("re:^gemm").matches("Xgemm"));
  EXPECT_TRUE(Pattern("re:(?i)^(?!add).*GEMM$").matches("xgemm"));
  EXPECT_TRUE(Pattern("re:^größe$").matches("größe"));
}

TEST(Pattern, WhatWouldBacktrackForEverGetsTheRightAnswer) {
  const std::string name(60, 'a');
  EXPECT_FALSE(Pattern("re:^(a|aa|a?)+$").matches(name + "!"));
  EXPECT_TRUE(Pattern("re:^(a+)+b|!$").matches(name + "!"));
  EXPECT_FALSE(Pattern(repeated_text("*a", 25) + "*b").matches(name));
}

TEST(Pattern, RefusesWhatItCannotMatch) {
  for (const std::string& text :
       Names{"", "re:(", "re:*a", R"(re:(a)\1)", "re:((a|b){1000}){1000}", "re:(?R)",
             "re:" + repeated_text("(", 500) + repeated_text(")", 500), std::string(5000, 'a')})
    EXPECT_THROW(Pattern{text}, InputError) << text;
}

TEST(Selector, AllPartsMustAgree) {
  const Names launches{"add", "add_one", "mul", "add", "add", "add"};
  EXPECT_EQ(chosen_of({.only = {"add*"}, .exclude = {"*one"}, .launches = parse_ranges("0-3, 5-")}, launches),
            (Numbers{0, 3, 5}));
}

TEST(Selector, EveryNthHidesNoOperator) {
  const Names launches{"a", "b", "a", "b", "a", "b", "a", "b"};
  EXPECT_EQ(chosen_of({.every = 2}, launches), (Numbers{0, 1, 4, 5}));
  EXPECT_EQ(chosen_of({.only = {"b"}, .launches = {{.first = 2}}, .every = 2}, launches), (Numbers{3, 7}));
}

TEST(Selector, NoStepMatchesNoStepsAndNoRankIsRankZero) {
  Selector steps({.steps = parse_ranges("0-")});
  EXPECT_EQ(steps.judge({}), Choice::other_step);
  EXPECT_EQ(steps.judge({.step = 0}), Choice::chosen);
  Selector ranks({.ranks = parse_ranges("0,2")});
  EXPECT_EQ(ranks.judge({}), Choice::chosen);
  EXPECT_EQ(ranks.judge({.rank = 1}), Choice::other_rank);
}

TEST(Selector, TriesOtherNamesAndKnowsWhatNeverMatched) {
  Selector selector({.only = {"relu", "conv"}, .launches = parse_ranges("0,9")});
  EXPECT_EQ(selector.judge({.op = "fused"}), Choice::other_name);
  EXPECT_EQ(selector.judge({.op = "fused", .other_names = Names{"add", "relu"}}), Choice::chosen);
  EXPECT_EQ(selector.unmatched(), (std::vector<Criterion>{{"only", "conv"}, {"launches", "9"}}));
}

TEST(Selector, SuggestsNearNames) {
  const Names names{"add", "XgemmDirect", "softmax", "Xgemm", "Xgemv"};
  EXPECT_EQ(nearest_names("gemm", names), (Names{"Xgemm", "XgemmDirect", "Xgemv"}));
  EXPECT_EQ(nearest_names("re:^sotfmax$", names, 1), Names{"softmax"});
}

TEST(Values, PatternsSurviveBeingOneString) {
  for (const Names& patterns : {Names{}, Names{"a,b"}, Names{"[ab]*"}, Names{"[]"}, Names{R"(["x"])"},
                                Names{R"(re:\d{1,2}")", "line\nbreak", "\xff"}})
    EXPECT_EQ(parse_patterns(patterns_text(patterns)), patterns);
  for (const char* text : {R"(["a")", R"(["a", 1])", R"(["a", ["b"]])", R"(["a", {}])"})
    EXPECT_THROW(parse_patterns(text), InputError) << text;
}

TEST(Values, ReadsRangesAndRefusesBadOnes) {
  EXPECT_EQ(parse_ranges("5.0, 1e2 - 200,300-"),
            (std::vector<NumberRange>{{5, 5}, {100, 200}, {.first = 300}}));
  for (const char* text :
       {"", "-5", "5-3", "1,,2", "1-2-3", "1.5", "1.000", "1e99", "x", "99999999999999999999"})
    EXPECT_THROW(parse_ranges(text), InputError) << text;
}

TEST(SwitchState, OnBringsBackWhatOffStopped) {
  SwitchState state{.watch = {.nonfinite = true, .tensors = true}};
  const auto after = [&state](const ControlChange& change) {
    state.apply(change);
    return flags_text(state.watch);
  };
  EXPECT_EQ(after({Turn::off}), "");
  EXPECT_EQ(after({Turn::off, {{"every", "2"}}}), "--every 2");
  EXPECT_EQ(after({Turn::none, {{"nonfinite", "0"}}}), "--every 2");
  EXPECT_EQ(after({Turn::on}), "--tensors --every 2");
  EXPECT_THROW(state.apply({Turn::none, {{"every", "1"}, {"timeout", "1"}}}), InputError);
  EXPECT_EQ(after({}), "--tensors --every 2");
  state = {};
  EXPECT_EQ(after({Turn::on}), "--nonfinite --stats");
}

TEST(ControlChannel, CommandsAtOnceLoseNothing) {
  const Scratch scratch;
  const store::RunDirectory run(scratch.path());
  constexpr size_t count = 32;
  {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (size_t index = 0; index < count; ++index)
      threads.emplace_back(
          [&run, index] { store::post_change(run, {Turn::none, {{"only", std::to_string(index)}}}); });
  }
  std::set<std::string> values;
  for (uint64_t number = 1; store::has_change(run, number); ++number)
    values.insert(store::read_change(run, number).assignments.at(0).value);
  EXPECT_EQ(values.size(), count);
}

TEST(Watched, TheHistoryComesBackAsJson) {
  const Scratch scratch;
  const store::ProcessFolder folder{scratch.path()};
  store::create_private_folders(folder.findings());
  store::Batch batch;
  const Selection selection{.only = {"a\"b"}, .steps = parse_ranges("0,2-"), .every = 3, .inputs = false};
  batch.add(WatchChange{
      ChangedBy::program, 1'500'000'000, {.tensors = true, .selection = selection, .disk_budget = 9}});
  batch.save(store::segment_path(folder.findings(), 0));
  const auto process = std::make_shared<Process>(Process{.host = "h", .pid = 7});
  EXPECT_EQ(
      report::watched_json({.processes = {{folder, process}}}),
      R"([{"process":7,"host":"h","rank":null,"by":"program","seconds":1.5,"nonfinite":false,"stats":true,)"
      R"("tensors":true,"tools":[],"only":["a\"b"],"exclude":[],"launches":[],"steps":["0","2-"],"ranks":[],"every":3,)"
      R"("sides":"outputs","max_findings":null,"disk_budget":9,"fault_dumps":true}])");
}

}  // namespace
}  // namespace kautopsy::testing
