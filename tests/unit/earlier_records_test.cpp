#include "store/earlier_records.h"

#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "scratch.h"

namespace kautopsy::store {
namespace {

// The field numbers are spelled out, so that no change of a schema can change them too.
void add_placed_tensor(protozero::pbf_writer& parent, protozero::pbf_tag_type tag) {
  protozero::pbf_writer placed(parent, tag);
  protozero::pbf_writer(placed, 1).add_string(1, "x");
  placed.add_uint64(2, 0x1000);
  placed.add_uint64(3, 0);
}

TEST(EarlierRecords, DescriptionsAndFaultsOfTheFirstReleaseAreRead) {
  std::string description;
  protozero::pbf_writer task(description);
  task.add_uint64(1, 7);
  {
    protozero::pbf_writer names(task, 2);
    names.add_string(1, "Sqrt");
    names.add_string(2, "norm.sqrt");
    names.add_string(3, "original");
  }
  protozero::pbf_writer(task, 3).add_uint64(3, 5);
  add_placed_tensor(task, 5);
  task.add_string(10, "sqrt_f32");
  task.add_uint64(14, 4);
  std::string report;
  protozero::pbf_writer fault(report);
  fault.add_uint64(1, 9);
  add_placed_tensor(fault, 6);
  fault.add_string(8, "gone");
  Batch batch;
  batch.add_raw(35, description);
  batch.add_raw(36, report);
  const testing::Scratch scratch;
  batch.save(scratch.path() / "segment");

  Segment segment(scratch.path() / "segment");
  const Operator op = operators_in(segment).at(0);
  EXPECT_EQ(op.level, OperatorLevel::device);
  EXPECT_EQ(
      std::tuple(op.id, op.type, op.name, op.originals.at(0), op.task_key.task, op.kernel, op.block_count),
      std::tuple(7U, "Sqrt", "norm.sqrt", "original", 5U, "sqrt_f32", 4U));
  const ReportedFault reported = reported_faults_in(segment).at(0);
  EXPECT_EQ(std::tuple(reported.incident, reported.binary_problem), std::tuple(9U, "gone"));
  for (const Tensor& tensor : {op.tensors.at(0), reported.tensors.at(0)})
    EXPECT_EQ(std::tuple(tensor.name, tensor.address, tensor.address_word), std::tuple("x", 0x1000U, 0U));
  EXPECT_EQ(segment.problem(), "");
}

}  // namespace
}  // namespace kautopsy::store
