#include "probe/record/order.h"

#include <gtest/gtest.h>

#include "fake_runtime.h"

namespace kautopsy::testing {
namespace {

using probe::TaskRef;

TaskRef task_on(const probe::StreamRef& stream, const std::vector<TaskRef>& after = {}) {
  return FakeRuntime::launch(stream, "ordered", after)->task;
}

TEST(Order, AStreamOrdersItsTasksOnlyIfItIsInOrder) {
  for (const bool in_order : {true, false}) {
    const auto stream = FakeRuntime::get().stream(in_order);
    const TaskRef first = task_on(stream);
    const TaskRef second = task_on(stream);
    EXPECT_EQ(is_surely_before(*first, *second), in_order);
    EXPECT_EQ(are_ordered(*first, *second), in_order);
  }
}

TEST(Order, WaitsCarryOverThroughAThirdStream) {
  const auto stream = FakeRuntime::get().stream();
  const TaskRef first = task_on(stream);
  const TaskRef awaited = task_on(stream);
  const TaskRef later = task_on(stream);
  const auto last_stream = FakeRuntime::get().stream();
  task_on(last_stream, {task_on(FakeRuntime::get().stream(), {awaited})});
  const TaskRef last = task_on(last_stream);
  EXPECT_TRUE(is_surely_before(*first, *last));
  EXPECT_FALSE(is_surely_before(*later, *last));
  EXPECT_FALSE(are_ordered(*later, *last));
}

TEST(Order, TheHostsWaitOrdersWhatItSubmitsAfterwards) {
  const TaskRef first = task_on(FakeRuntime::get().stream());
  const TaskRef beside = task_on(FakeRuntime::get().stream());
  probe::Wait::finished({&first, 1});
  EXPECT_FALSE(are_ordered(*first, *beside));
  EXPECT_TRUE(are_ordered(*first, *task_on(FakeRuntime::get().stream())));
}

TEST(Order, AGateBringsWhatTheHostKnowsWhenItCloses) {
  const TaskRef awaited = task_on(FakeRuntime::get().stream());
  const TaskRef other = task_on(FakeRuntime::get().stream());
  const TaskRef gate = probe::open_gate("gate");
  const TaskRef held = task_on(FakeRuntime::get().stream(), {gate});
  EXPECT_TRUE(are_ordered(*other, *held));
  probe::Wait::finished({&awaited, 1});
  probe::close_gate(*gate, false);
  EXPECT_TRUE(are_ordered(*awaited, *held));
  EXPECT_FALSE(are_ordered(*other, *held));
}

TEST(Order, AFactThatFindsNoRoomMakesUpNeitherARaceNorAProof) {
  const auto stream = FakeRuntime::get().stream(false);
  std::vector<TaskRef> awaited(1000);
  for (TaskRef& task : awaited) task = task_on(stream);
  const TaskRef last = task_on(stream, awaited);
  for (const TaskRef& task : awaited) EXPECT_TRUE(are_ordered(*task, *last));
  EXPECT_FALSE(is_surely_before(*awaited.front(), *last));
  EXPECT_TRUE(is_surely_before(*awaited.back(), *last));
}

}  // namespace
}  // namespace kautopsy::testing
