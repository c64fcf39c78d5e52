// A task of any runtime. Every task has every field, which is null or empty where it does not apply.
#include <algorithm>
#include <array>

#include "model/exchanges.h"
#include "report/json/json_stream.h"
#include "report/text/phrases.h"
#include "report/text/values.h"

namespace kautopsy::report {
namespace {

using analysis::ArgumentView;
using analysis::PointerView;
using analysis::TaskView;

Json hex_or_null(uint64_t address) { return address != 0 ? address_json(address) : Json(); }

Json number_json(const Number& number) {
  return std::visit(
      []<class T>(T value) -> Json {
        if constexpr (std::is_floating_point_v<T>) return real_json(value);
        return value;
      },
      number);
}

Json pointer_json(const PointerView& view) {
  const Pointer& pointer = view.pointer;
  const Json tensor{
      {"name", pointer.tensor}, {"offset", pointer.tensor_offset}, {"size", pointer.tensor_size}};
  return {{"at", pointer.at},
          {"memory", memory_json(*view.memory)},
          {"offset", pointer.offset},
          {"tensor", pointer.tensor.empty() ? Json() : tensor}};
}

Json graph_json(const TaskView& view) {
  const auto& place = view.task.graph;
  if (!place) return nullptr;
  return {{"graph", place->graph},
          {"node", or_null(place->node)},
          {"replay", place->replay},
          {"replayed_at", own_line_json(view.replayed ? view.replayed : view.origin)}};
}

Json argument_json(const ArgumentView& view) {
  constexpr std::array kinds{"unknown", "value", "memory", "null", "scratch", "sampler", "address", "text"};
  const Argument& argument = view.argument;
  const auto kind = static_cast<size_t>(argument.kind);
  const bool is_value = argument.kind == ArgumentKind::value;
  const Json lanes =
      list_of(is_value ? decode_value(view.parameter, argument.bytes) : std::vector<Number>(), number_json);
  Json value = lanes.empty() ? Json() : lanes;
  if (lanes.size() == 1) value = lanes.front();
  if (argument.kind == ArgumentKind::sampler || argument.kind == ArgumentKind::text) value = argument.bytes;
  if (argument.kind == ArgumentKind::address) value = address_json(argument.offset);
  Json json;
  json["name"] = view.parameter.name;
  json["type"] = or_null(view.parameter.type);
  json["space"] = or_null(view.parameter.space);
  json["kind"] = kinds.at(kind < kinds.size() ? kind : 0);
  json["value"] = std::move(value);
  json["bytes"] = is_value ? Json(hex_bytes(argument.bytes)) : Json();
  json["memory"] = view.memory ? memory_json(*view.memory) : Json();
  json["offset"] = view.memory ? Json(argument.offset) : Json();
  json["size"] = unless_zero(argument.size);
  json["pointers"] = list_of(view.pointers, pointer_json);
  return json;
}

// All that is known without inspection.
Tensor declared_tensor(const ArgumentView& view) {
  const Parameter& parameter = view.parameter;
  const Allocation& allocation = view.memory->allocation;
  const uint64_t bytes = allocation.size - std::min(allocation.size, view.argument.offset);
  // A vector of three takes the room of four.
  const uint64_t stride = parameter.lanes == 3 ? 4 : parameter.lanes;
  const uint64_t element_size = size_of(parameter.dtype) * stride;
  Tensor tensor{.name = parameter.name, .dtype = parameter.dtype};
  if (element_size != 0) {
    tensor.shape = {bytes / element_size, parameter.lanes};
    tensor.strides = {static_cast<int64_t>(stride), 1};
    tensor.shape.resize(parameter.lanes == 1 ? 1 : 2);
    tensor.strides.resize(tensor.shape.size());
  }
  return tensor;
}

Json tensors_json(const TaskView& view) {
  if (!view.placed_tensors().empty()) {
    return list_of(view.placed_tensors(), [&](const Tensor& placed) {
      const auto inspected = std::ranges::find(view.tensors, placed.name, &Tensor::name);
      return placed_json(inspected != view.tensors.end() ? *inspected : placed, placed);
    });
  }
  Json tensors = list_of(view.tensors, tensor_json);
  for (const ArgumentView& argument : view.arguments) {
    if (argument.memory && view.task.launch && view.tensors.empty())
      tensors.push_back(tensor_json(declared_tensor(argument)));
  }
  return tensors;
}

Json described_json(const TaskView& view) {
  if (view.key() == nullptr) return nullptr;
  const Operator& op = *view.operation;
  return {{"type", or_null(op.type)},           {"name", or_null(op.name)},
          {"originals", op.originals},          {"key", key_json(op.task_key)},
          {"model", unless_zero(op.model)},     {"description", or_null(op.text)},
          {"kernel", or_null(op.kernel)},       {"start_address", hex_or_null(op.start_address)},
          {"core_type", or_null(op.core_type)}, {"block_count", unless_zero(op.block_count)},
          {"tiling_key", op.tiling_key},        {"tiling_data", or_null(hex_bytes(op.tiling_data))},
          {"block", block_json(op.block)}};
}

Json backward_json(const TaskView& view) {
  const Operator& op = *view.operation;
  if (op.node.empty()) return nullptr;
  return {{"node", op.node},
          {"op", or_null(op.forward_op)},
          {"stack", view.forward ? list_of(view.forward->stack, location_json) : Json::array()}};
}

}  // namespace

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
    words.push_back(address_json(block->word(index).value_or(0)));
  return {{"size", block->size},
          {"memory", block->address == 0 ? Json() : Json(block->is_on_host ? "host" : "device")},
          {"address", hex_or_null(block->address)},
          {"words", std::move(words)},
          {"problem", or_null(block->problem)}};
}

Json placed_json(const Tensor& tensor, const Tensor& place) {
  Json json = tensor_json(tensor);
  json["address"] = address_json(place.address);
  json["address_word"] = or_null(place.address_word);
  return json;
}

Json collective_json(const std::optional<Collective>& place) {
  if (!place) return nullptr;
  return {{"group", place->group},
          {"sequence", place->sequence},
          {"member", place->member},
          {"size", place->size}};
}

Json task_json(const TaskView& view) {
  const Task& task = view.task;
  Json json;
  json["launch"] = or_null(task.launch);
  json["op"] = view.op;
  json["task"] = task.id;
  json["status"] = name_of(view.progress);
  add_process(json, *view.process);
  json["step"] = or_null(task.step);
  json["range"] = or_null(task.range);
  json["parent"] = or_null(task.parent);
  json["symbol"] = or_null(view.symbol);
  json["graph"] = graph_json(view);
  json["checked"] = task.checked_by != 0;
  json["tools"] = tool_names(task.checked_by);
  json["has_lines"] = task.has_lines;
  json["api"] = or_null(view.api);
  json["device"] = or_null(view.device);
  json["stream"] = or_null(view.stream);
  json["thread"] = task.thread;
  json["time_ns"] = task.time_ns;
  json["program"] = unless_zero(view.program);
  json["global_size"] = task.global_size;
  json["local_size"] = task.local_size;
  json["global_offset"] = task.global_offset;
  json["scratch_size"] = task.scratch_size;
  json["waits_for"] = task.waits_for;
  json["arguments"] = list_of(view.arguments, argument_json);
  json["tensors"] = tensors_json(view);
  json["described"] = described_json(view);
  add_origin(json, *view.origin);
  if (view.forward && view.forward->own_line) {
    add_lines(json["locations"] = Json::array(), *view.forward);
    if (view.origin->own_line) json["locations"].push_back(own_line_json(view.origin));
  }
  json["origin"]["module"] = view.is_framework() ? or_null(view.module()) : Json();
  const auto phase = view.phase();
  json["phase"] = phase ? Json(name_of(*phase)) : Json();
  json["overload"] = or_null(view.operation->overload);
  json["collective"] = is_pairwise(view.op) ? Json() : collective_json(task.collective);
  json["backward"] = backward_json(view);
  return json;
}

}  // namespace kautopsy::report
