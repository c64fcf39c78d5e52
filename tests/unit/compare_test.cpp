// Alignment, tolerances and verdicts of `compare`, on small runs that are written here.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "compare/best_path.h"
#include "compare/tolerance.h"
#include "scratch.h"
#include "store/counters.h"
#include "store/journal.h"
#include "store/operator_schema.h"

namespace kautopsy::analysis::comparing {
namespace {

using Numbers = std::vector<double>;
using Positions = std::vector<Both<size_t>>;

Positions equal_items(const std::vector<int>& a, const std::vector<int>& b) {
  Positions path;
  find_best_path(
      {a.size(), b.size()}, [&](size_t i, size_t j) { return a[i] == b[j] ? 1.0F : 0.0F; },
      [&](size_t i, size_t j) { path.push_back({i, j}); });
  return path;
}

TEST(CompareAlignment, ThePathKeepsTheOrderAndSkipsWhatOnlyOneHas) {
  EXPECT_EQ(equal_items({1, 2, 3, 4}, {4, 1, 9, 3}), (Positions{{0, 1}, {2, 3}}));
  EXPECT_EQ(equal_items({}, {1}), Positions());
  EXPECT_EQ(longest_in_order({{0, 5}, {1, 1}, {2, 2}, {3, 0}, {4, 3}}),
            (std::vector<Both<Index>>{{1, 1}, {2, 2}, {4, 3}}));
}

TEST(CompareAlignment, ALongPathGetsPastAnInsertion) {
  std::vector<int> a(3000);
  std::iota(a.begin(), a.end(), 0);
  std::vector<int> b = a;
  b.insert(b.begin() + 1000, 100, -1);
  const Positions path = equal_items(a, b);
  ASSERT_EQ(path.size(), a.size());
  EXPECT_EQ(path.back(), (Both<size_t>{2999, 3099}));
}

// Of an operator on one input of about 1, whose result has this size.
Tolerance tolerance_for(Kind kind, DType dtype, double noise, double result = 1, double least = 0) {
  const Value input{.count = 1024, .min = -2, .max = 2, .l2 = 32, .dtype = dtype};
  const Value output{.count = 1024, .min = -result, .max = result, .l2 = 32 * result, .dtype = dtype};
  const std::array operands{Operand{&input, noise}};
  return tolerance_of({.kind = kind, .unit = unit_of(dtype), .least = least, .operands = operands},
                      {.basis = Basis::elements, .scale = result}, {&output, &output});
}

TEST(CompareTolerance, ItFollowsTheTypeTheInputsAndTheUser) {
  EXPECT_EQ(unit_of(DType::float32), 0x1p-24);
  EXPECT_EQ(unit_of(DType::bfloat16), 0x1p-8);
  const Tolerance single = tolerance_for(Kind::adds, DType::float32, 0);
  EXPECT_GT(single.expected, unit_of(DType::float32));
  EXPECT_GT(single.conceivable, single.expected);
  EXPECT_LT(single.conceivable, 1e-3);
  EXPECT_GT(tolerance_for(Kind::adds, DType::float16, 0).expected, 100 * single.expected);
  EXPECT_GT(tolerance_for(Kind::adds, DType::float32, 1e-3).expected, 1e-3);
  EXPECT_GE(tolerance_for(Kind::adds, DType::float32, 0, 1, 0.05).expected, 0.05);
  EXPECT_EQ(tolerance_for(Kind::moves, DType::int64, 0).conceivable, 0);
}

TEST(CompareTolerance, CancellationAndJumpsWidenIt) {
  EXPECT_GT(tolerance_for(Kind::adds, DType::float32, 1e-6, 1e-3).expected, 1e-3);
  for (const Kind kind : {Kind::decides, Kind::divides}) {
    EXPECT_LT(tolerance_for(kind, DType::float32, 0).conceivable, 1e-3);
    EXPECT_EQ(tolerance_for(kind, DType::float32, 1e-6).conceivable, unbounded);
  }
}

// A run with statistics, in which each operator takes the result of the one before.
class ChainRun {
 public:
  explicit ChainRun(double input_scale = 1) {
    const store::RunDirectory run(scratch_.path());
    run.join();
    const store::ProcessFolder folder{scratch_.path() / "process-test-1"};
    store::create_private_folders(folder.path);
    counters_.emplace(folder.counters());
    counters_->set(store::Counter::exited, 1);
    store::Journal(folder.findings(), std::nullopt, [](uint64_t, uint64_t) {
    }).append(Process{.pid = 1, .start_ns = 1});
    journal_.emplace(folder.inspections(), std::nullopt, [](uint64_t, uint64_t) {});
    for (int index = 0; index < 256; ++index) numbers_.push_back(input_scale * (2 + std::sin(index)));
  }

  ChainRun& then(const std::string& op, const std::function<double(double)>& compute) {
    const Contents before = contents();
    std::ranges::transform(numbers_, numbers_.begin(), compute);
    const auto operation = std::make_shared<store::Defined<Operator>>(
        Operator{.id = ++last_id_,
                 .tensors = {{"self", Role::input, DType::float32, {numbers_.size()}},
                             {"result", Role::output, DType::float32, {numbers_.size()}}}});
    const Task task{.id = ++last_id_, .launch = launches_++, .name = op, .operator_id = operation->id};
    const std::array<store::DefinitionRef, 1> needs{operation};
    if (journal_) journal_->append(Inspection{task, {{.before = before}, {.after = contents()}}}, needs);
    return *this;
  }

  // Three operators, of which the second is off by a factor.
  ChainRun& model(double factor = 1) {
    then("aten::sqrt", [](double x) { return std::sqrt(x); });
    then("aten::mul", [factor](double x) { return 3 * x * factor; });
    return then("aten::add", [](double x) { return x + 1; });
  }

  store::Path finish() {
    journal_.reset();
    counters_.reset();
    return scratch_.path();
  }

 private:
  Contents contents() const {
    const Statistics statistics{
        .count = numbers_.size(),
        .min = std::ranges::min(numbers_),
        .max = std::ranges::max(numbers_),
        .mean = std::reduce(numbers_.begin(), numbers_.end()) / static_cast<double>(numbers_.size()),
        .l2 = std::sqrt(std::inner_product(numbers_.begin(), numbers_.end(), numbers_.begin(), 0.0))};
    return {statistics, store::content_hash({reinterpret_cast<const char*>(numbers_.data()),
                                             numbers_.size() * sizeof(double)})};
  }

  testing::Scratch scratch_;
  std::optional<store::CounterWriter> counters_;
  std::optional<store::Journal> journal_;
  Numbers numbers_;
  Id last_id_ = 0;
  uint64_t launches_ = 0;
};

Comparison against_model(ChainRun& tested, CompareOptions options = {}) {
  options.checkpoint = [] {};
  return compare_runs({ChainRun().model().finish(), tested.finish()}, options);
}

std::vector<Agreement> agreements(const Comparison& comparison) {
  std::vector<Agreement> all(comparison.pairs.size());
  std::ranges::transform(comparison.pairs, all.begin(), &MatchedPair::agreement);
  return all;
}

TEST(CompareVerdicts, RoundingIsNoDivergenceUnlessExactnessIsAskedFor) {
  EXPECT_EQ(against_model(ChainRun().model()).outcome(), Outcome::identical);
  EXPECT_EQ(against_model(ChainRun().model(1 + 1e-7)).outcome(), Outcome::agree);
  EXPECT_EQ(against_model(ChainRun().model(1 + 1e-7), {.exact = true}).outcome(), Outcome::diverged);
}

TEST(CompareVerdicts, TheOperatorThatMakesTheErrorIsBlamedAndLaterOnesInheritIt) {
  const Comparison comparison = against_model(ChainRun().model(1.01));
  EXPECT_EQ(agreements(comparison),
            (std::vector{Agreement::identical, Agreement::diverged, Agreement::inherited}));
  ASSERT_EQ(comparison.divergences.size(), 1U);
  EXPECT_EQ(comparison.divergences[0].launch().op, "aten::mul");
  EXPECT_EQ(comparison.divergences[0].reason, Reason::computation);
  EXPECT_EQ(against_model(ChainRun().model(1.01), {.tolerance = 0.02}).outcome(), Outcome::agree);
}

TEST(CompareVerdicts, OtherDataIsNotBlamedOnTheOperator) {
  const Comparison comparison = against_model(ChainRun(1.5).model());
  ASSERT_EQ(comparison.divergences.size(), 1U);
  EXPECT_EQ(comparison.divergences[0].reason, Reason::input);
  EXPECT_EQ(comparison.divergences[0].pair, 0U);
}

TEST(CompareVerdicts, AnExtraOperatorCountsOnlyIfItChangesTheNumbers) {
  const Comparison copied = against_model(ChainRun().then("aten::clone", std::identity()).model());
  EXPECT_EQ(copied.outcome(), Outcome::identical);
  ASSERT_EQ(copied.unmatched.size(), 1U);
  EXPECT_EQ(copied.unmatched[0].side, 1);
  const Comparison changed =
      against_model(ChainRun().then("aten::exp", [](double x) { return std::exp(x); }).model());
  ASSERT_EQ(changed.divergences.size(), 1U);
  EXPECT_EQ(changed.divergences[0].reason, Reason::unmatched);
  EXPECT_EQ(changed.divergences[0].launch().op, "aten::exp");
}

TEST(CompareVerdicts, ARunWithoutStatisticsIsRefused) {
  ChainRun empty;
  EXPECT_THROW(against_model(empty), InputError);
}

}  // namespace
}  // namespace kautopsy::analysis::comparing
