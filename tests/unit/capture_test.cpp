#include <gtest/gtest.h>

#include "scratch.h"
#include "store/capture_file.h"

namespace kautopsy::store {
namespace {

TEST(CaptureWriter, CapturesThatAreWrittenAtOnceGetNamesOfTheirOwn) {
  const testing::Scratch scratch;
  const Path wanted = scratch.path() / "opencl-launch-0";
  const auto task = std::make_shared<Defined<Task>>(Task{.id = 1});
  const auto finish = [&](CaptureWriter& writer, CaptureReason reason) {
    std::string name = writer.finish({.task = 1, .reason = reason}, task);
    EXPECT_EQ(Segment(scratch.path() / name / "capture").all<Capture>().at(0).reason, reason);
    return name;
  };
  CaptureWriter first(wanted);
  CaptureWriter second(wanted);
  CaptureWriter third(wanted);
  EXPECT_EQ(finish(second, CaptureReason::violation), "opencl-launch-0");
  EXPECT_EQ(finish(first, CaptureReason::nonfinite), "opencl-launch-0.1");
  EXPECT_EQ(finish(third, CaptureReason::requested), "opencl-launch-0.2");
}

}  // namespace
}  // namespace kautopsy::store
