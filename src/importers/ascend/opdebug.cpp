#include "importers/ascend/opdebug.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace kautopsy::importers {
namespace {

constexpr uint32_t tagged_magic = 0x5a5a5a5a;
constexpr uint64_t word_size = sizeof(uint64_t);

uint64_t record_word(std::string_view bytes, uint64_t offset) {
  return number_at<uint64_t>(bytes, offset, "a field of the overflow record");
}

// Each unit's part begins with the ids of a model, a stream and a task.
OverflowRecord record_at(std::string_view bytes, std::string_view unit, uint64_t start) {
  return {.unit = unit,
          .stream = record_word(bytes, start + word_size),
          .task = record_word(bytes, start + (2 * word_size))};
}

std::vector<OverflowRecord> fixed_records(std::string_view bytes) {
  constexpr uint64_t size = 2048;
  struct Part {
    std::string_view unit;
    uint64_t start;
    uint64_t status;
  };
  slice(bytes, 0, size, "the overflow record");
  std::vector<OverflowRecord> records;
  for (const Part& part :
       {Part{"DHA Atomic Add", 0, 512}, Part{"L2 Atomic Add", 128, 768}, Part{"AI Core", 256, 1040}})
    records.emplace_back(record_at(bytes, part.unit, part.start)).status = {record_word(bytes, part.status)};
  return records;
}

OverflowRecord tagged_record(std::string_view bytes) {
  constexpr uint64_t body = 24;
  constexpr uint64_t context_word = 4;
  struct RecordLayout {
    std::string_view unit;
    uint64_t thread_word;
    uint64_t status_word;
  };
  constexpr std::array layouts{RecordLayout{"AIC", 5, 10}, RecordLayout{"AIV", 5, 10},
                               RecordLayout{"AICPU", 6, 7}, RecordLayout{"SDMA", 5, 9}};
  const auto version = number_at<uint32_t>(bytes, 4, "the overflow record's version");
  const auto unit = number_at<uint32_t>(bytes, 12, "the overflow record's unit");
  if (unit >= layouts.size())
    throw InputError(fmt::format("its overflow record is of the unknown unit {}", unit));
  const RecordLayout& layout = layouts.at(unit);
  const auto word = [&](uint64_t index) { return record_word(bytes, body + (index * word_size)); };
  OverflowRecord record = record_at(bytes, layout.unit, body);
  record.version = version;
  record.context = word(context_word);
  record.thread = word(layout.thread_word);
  const uint64_t status_words = version == 1 && (layout.unit == "AIC" || layout.unit == "AIV") ? 4 : 1;
  for (uint64_t index = 0; index < status_words; ++index)
    record.status.push_back(word(layout.status_word + index));
  return record;
}

}  // namespace

bool OverflowRecord::names(const Execution& execution) const {
  const auto agrees = [](uint64_t own, const std::optional<uint32_t>& other) {
    return own == 0 || own == UINT16_MAX || !other || own == *other;
  };
  return execution.type != opdebug_type && execution.task == task &&
         execution.stream.value_or(stream) == stream && agrees(context, execution.context) &&
         agrees(thread, execution.thread);
}

std::string OverflowRecord::text() const {
  return fmt::format("{} reported status {:#x} for task {} on stream {}, in a {}", unit,
                     fmt::join(status, " "), task, stream,
                     version ? fmt::format("tagged record of version {}", *version) : "fixed record");
}

std::vector<OverflowRecord> parse_overflow_records(std::string_view bytes) {
  const bool is_tagged = number_at<uint32_t>(bytes, 0, "the overflow record") == tagged_magic;
  std::vector<OverflowRecord> records = is_tagged ? std::vector{tagged_record(bytes)} : fixed_records(bytes);
  std::erase_if(records, [](const OverflowRecord& record) { return std::ranges::max(record.status) == 0; });
  return records;
}

}  // namespace kautopsy::importers
