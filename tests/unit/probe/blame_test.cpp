#include <gtest/gtest.h>

#include "fake_runtime.h"

namespace kautopsy::testing {
namespace {

using Names = std::vector<std::string>;

Names names_of(const std::vector<analysis::TaskView>& views) {
  Names names;
  names.reserve(views.size());
  for (const analysis::TaskView& view : views) names.push_back(view.task.name);
  return names;
}

void fail(FakeFlight& flight) {
  flight.code = -5;
  flight.progress = Progress::failed;
}

TEST(Blame, TheFirstFailureOfAStreamIsBlamedWithTheLaunchesBeforeIt) {
  const FakeRuntime& runtime = FakeRuntime::get();
  const auto stream = runtime.stream();
  for (const char* name : {"a", "b", "c", "d", "e", "f"})
    FakeRuntime::launch(stream, name)->progress = Progress::complete;
  const auto culprit = FakeRuntime::launch(stream, "culprit");
  const auto follower = FakeRuntime::launch(stream, "follower");
  fail(*culprit);
  fail(*follower);
  probe::poll();
  const auto findings = runtime.findings_about("culprit");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_TRUE(findings[0].suspects.empty());
  EXPECT_EQ(names_of(findings[0].before), (Names{"b", "c", "d", "e", "f"}));
  EXPECT_TRUE(runtime.findings_about("follower").empty());
}

TEST(Blame, ALateErrorSuspectsOnlyWhatNoWaitHasVouchedFor) {
  const FakeRuntime& runtime = FakeRuntime::get();
  const auto stream = runtime.stream();
  FakeRuntime::launch(stream, "vouched")->progress = Progress::complete;
  probe::Wait().finished(*stream);
  for (const char* name : {"one", "two"}) FakeRuntime::launch(stream, name)->progress = Progress::complete;
  probe::Wait::faulted(*stream, "finish", -5);
  const auto findings = runtime.findings_about("one");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_FALSE(findings[0].culprit);
  EXPECT_EQ(names_of(findings[0].suspects), (Names{"one", "two"}));
}

TEST(Blame, ALateErrorBlamesTheOnlyLaunchThatItCanBeOf) {
  const FakeRuntime& runtime = FakeRuntime::get();
  const auto stream = runtime.stream();
  FakeRuntime::launch(stream, "alone")->progress = Progress::complete;
  probe::Wait::faulted(*stream, "finish", -5);
  probe::Wait::faulted(*stream, "finish again", -5);
  const auto findings = runtime.findings_about("alone");
  ASSERT_EQ(findings.size(), 1);
  EXPECT_TRUE(findings[0].culprit);
}

TEST(Blame, AFailureBehindAFailedGateIsNobodysFault) {
  const FakeRuntime& runtime = FakeRuntime::get();
  const auto stream = runtime.stream();
  const probe::TaskRef gate = probe::open_gate("gate");
  const auto cancelled = FakeRuntime::launch(stream, "cancelled", {gate});
  probe::close_gate(*gate, true);
  fail(*cancelled);
  probe::Wait::faulted(*stream, "finish", -5);
  EXPECT_TRUE(runtime.findings_about("cancelled").empty());
}

}  // namespace
}  // namespace kautopsy::testing
