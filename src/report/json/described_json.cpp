// Tasks that a runtime has described through the C API, and the faults that it reports.
#include <algorithm>

#include "model/imported.h"
#include "report/json/json_parts.h"
#include "report/text/described_text.h"
#include "report/text/values.h"

namespace kautopsy::report {
namespace {

// A string, since many readers keep only 53 bits of a number.
Json hex_or_null(uint64_t address) { return address != 0 ? Json(fmt::format("{:#x}", address)) : Json(); }

Json key_json(const TaskKey& key) {
  return {{"device", key.device},
          {"stream", key.stream},
          {"task", key.task},
          {"context", or_null(key.context)},
          {"thread", or_null(key.thread)}};
}

Json block_json(const std::optional<Block>& block) {
  if (!block) return nullptr;
  Json words = Json::array();
  for (size_t index = 0; index < block->word_count(); ++index)
    words.push_back(fmt::format("{:#x}", block->word(index).value_or(0)));
  return {{"size", block->size},
          {"memory", block->address == 0 ? Json() : Json(block->is_on_host ? "host" : "device")},
          {"address", hex_or_null(block->address)},
          {"words", std::move(words)},
          {"problem", or_null(block->problem)}};
}

Json placed_json(const Tensor& tensor, const PlacedTensor& place) {
  Json json = tensor_json(tensor);
  json["address"] = fmt::format("{:#x}", place.address);
  json["address_word"] = or_null(place.word);
  return json;
}

}  // namespace

void add_description(Json& json, const analysis::TaskView& view) {
  json["described"] = nullptr;
  if (!view.description) return;
  const Description& task = *view.description;
  json["described"] = {{"type", or_null(task.op.type)},
                       {"name", or_null(task.op.name)},
                       {"originals", task.op.originals},
                       {"key", key_json(task.task_key)},
                       {"model", task.model != 0 ? Json(task.model) : Json()},
                       {"description", or_null(task.text)},
                       {"kernel", or_null(task.kernel)},
                       {"start_address", hex_or_null(task.start_address)},
                       {"core_type", or_null(task.core_type)},
                       {"block_count", task.block_count != 0 ? Json(task.block_count) : Json()},
                       {"tiling_key", task.tiling_key},
                       {"tiling_data", or_null(hex_bytes(task.tiling_data))},
                       {"block", block_json(task.block)}};
  // A dump has no addresses.
  if (is_imported(*view.process)) return;
  json["tensors"] = list_of(task.tensors, [&](const PlacedTensor& placed) {
    const auto inspected = std::ranges::find(view.tensors, placed.tensor.name, &Tensor::name);
    return placed_json(inspected != view.tensors.end() ? *inspected : placed.tensor, placed);
  });
}

void add_report(Json& json, const analysis::Finding& finding) {
  json["report"] = nullptr;
  if (!finding.report) return;
  const ReportedFault& fault = *finding.report;
  const Description* task = finding.culprit ? finding.culprit->description.get() : nullptr;
  const std::optional<Block> before = task != nullptr ? task->block : std::nullopt;
  json["report"] = {{"key", key_json(fault.key)},
                    {"thread", finding.incident.thread},
                    {"block_before", block_json(before)},
                    {"block_after", block_json(fault.block)},
                    {"changed_words", changed_words(before.value_or(Block{}), fault.block.value_or(Block{}))},
                    {"binary", or_null(finding.binary.string())},
                    {"binary_problem", or_null(fault.binary_problem)}};
  json["error"] = or_null(fault.message);
  json["error_code"] = fault.code;
  json["stream"] = fault.key.stream;
  json["tensors"] =
      list_of(fault.tensors, [](const PlacedTensor& found) { return placed_json(found.tensor, found); });
  // The operator is certain even where its launch is not.
  if (finding.culprit) json["op"] = finding.culprit->op;
}

}  // namespace kautopsy::report
