#include "store/journal.h"

#include <gtest/gtest.h>

#include <array>

#include "scratch.h"
#include "store/catalog.h"
#include "store/checked_word.h"

namespace kautopsy::store {
namespace {

using testing::Scratch;

constexpr uint64_t limit = 256 * kibibyte;

uint64_t size_of(const Path& folder) {
  uint64_t size = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    size += entry.is_regular_file() ? entry.file_size() : 0;
  return size;
}

std::shared_ptr<Defined<Kernel>> kernel_with_source(Id id, std::string source) {
  auto program = std::make_shared<Defined<Program>>(Program{.id = id + 1});
  program->units.push_back(
      {.blob = program->blobs.emplace_back(std::make_shared<Blob>(std::move(source)))->hash});
  auto kernel = std::make_shared<Defined<Kernel>>(Kernel{.id = id, .name = "k"});
  kernel->program = kernel->refer_to(program);
  return kernel;
}

TEST(Journal, AgesProgramsAndKeepsEachSegmentWhole) {
  const Scratch scratch;
  Journal journal(scratch.path(), limit, [](uint64_t, uint64_t) {});
  const auto idle = kernel_with_source(1, "alive and never used");
  journal.define(idle);
  for (Id id = 10; id < 3000; id += 10) {
    const std::array<DefinitionRef, 1> needs{
        kernel_with_source(id, std::string(5000, 'x') + std::to_string(id))};
    for (int launch = 0; launch < 40; ++launch) journal.append(Task{.kernel = id}, needs);
    ASSERT_LE(size_of(scratch.path()), limit);
  }

  const auto segments = list_segments(scratch.path());
  EXPECT_GT(segments.begin()->first, 10U);
  const BlobFolder blobs(scratch.path());
  int copies_of_idle = 0;
  for (const auto& [number, path] : segments) {
    Segment segment(path);
    Catalog catalog;
    catalog.add_definitions(segment);
    copies_of_idle += catalog.find<Kernel>(1) != nullptr ? 1 : 0;
    for (const Task& task : segment.all<Task>()) {
      ASSERT_NE(catalog.find<Kernel>(task.kernel), nullptr);
      blobs.verify(catalog.find<Program>(task.kernel + 1)->units.at(0).blob);
    }
    EXPECT_EQ(segment.problem(), "");
  }
  EXPECT_EQ(copies_of_idle, 1);
  EXPECT_EQ(blobs.read(content_hash("alive and never used"), 100), "alive and never used");
}

TEST(Journal, StaysWithinItsLimitWhenMoreIsAliveThanFits) {
  const Scratch scratch;
  Journal journal(scratch.path(), limit, [](uint64_t, uint64_t) {});
  std::vector<DefinitionRef> alive;
  for (Id id = 1; id < 50'000; ++id)
    journal.define(
        alive.emplace_back(std::make_shared<Defined<Allocation>>(Allocation{.id = id, .size = id})));
  EXPECT_LE(size_of(scratch.path()), limit);
  journal.append(Task{.id = 1}, std::span(alive).first(1));
  Segment newest(list_segments(scratch.path()).rbegin()->second);
  Catalog catalog;
  catalog.add_definitions(newest);
  EXPECT_NE(catalog.find<Allocation>(1), nullptr);
}

TEST(Journal, TakesARecordLargerThanASegment) {
  const Scratch scratch;
  Journal journal(scratch.path(), limit, [](uint64_t, uint64_t) {});
  journal.append(Unchecked{.reason = std::string(limit / 4, 'x')});
  EXPECT_EQ(Segment(list_segments(scratch.path()).rbegin()->second).all<Unchecked>().at(0).reason.size(),
            limit / 4);
}

TEST(Segment, ANewerVersionIsNotTakenForDamage) {
  const Scratch scratch;
  const Path path = scratch.path() / "segment";
  Batch().save(path);
  std::string bytes = read_file(path, kibibyte);
  store_checked_word(&bytes[8], format_version + 1);
  write_file(path, bytes);
  EXPECT_EQ(Segment(path).problem(), newer_format_message(path, format_version + 1));
}

TEST(Codec, KeepsEmptyItemsZerosAndNegativeNumbers) {
  const Task task =
      decode<Task>(encode(Task{.launch = 0, .global_offset = {0, 3}, .arguments = {{}, {.size = 1}}}))
          .value_or(Task{});
  EXPECT_EQ(task.launch, 0U);
  EXPECT_EQ(task.global_offset, (std::vector<uint64_t>{0, 3}));
  EXPECT_EQ(task.arguments.size(), 2U);
  EXPECT_EQ(decode<Incident>(encode(Incident{.error_code = -5})).value_or(Incident{}).error_code, -5);
}

TEST(Codec, KeepsNestedMessagesWhoseLengthTakesSeveralBytes) {
  for (const size_t size : {124, 125, 126, 127, 128, 16'380, 16'384, 3'000'000}) {
    const Task task =
        decode<Task>(encode(Task{.arguments = {{.bytes = std::string(size, 'x')}, {.size = 7}}}))
            .value_or(Task{});
    EXPECT_EQ(task.arguments.at(0).bytes, std::string(size, 'x'));
    EXPECT_EQ(task.arguments.at(1).size, 7U);
  }
}

TEST(Codec, RefusesListsThatWouldFillMemory) {
  EXPECT_FALSE(decode<Task>(encode(Task{.arguments = std::vector<Argument>(codec::max_list_items + 1)})));
}

}  // namespace
}  // namespace kautopsy::store
