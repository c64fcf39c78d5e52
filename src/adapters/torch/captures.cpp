#include "torch/captures.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "probe/incidents.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "store/capture_file.h"
#include "torch/calls.h"
#include "torch/readouts.h"
#include "torch/runtime.h"
#include "torch/triton/kernels.h"

namespace kautopsy::pytorch {
namespace {

using Json = nlohmann::json;
using probe::Defined;

// As texts, since JSON has no infinity.
Json json_of(const abi::Scalar& scalar, const Slot& slot) {
  using abi::ScalarKind;
  switch (scalar.kind) {
    case ScalarKind::list: return Json::array_t(scalar.integer);
    case ScalarKind::boolean: return scalar.integer != 0;
    case ScalarKind::integer: return scalar.integer;
    case ScalarKind::real: return {{"real", fmt::format("{}", scalar.real)}};
    case ScalarKind::complex:
      return {
          {"complex", Json::array({fmt::format("{}", scalar.real), fmt::format("{}", scalar.imaginary)})}};
    case ScalarKind::text:
      return slot.type.starts_with("Device") ? Json{{"device", scalar.text}} : Json(scalar.text);
    default: return nullptr;
  }
}

const abi::Tensor& first_in_same_storage(const abi::Call& call, const abi::Tensor& tensor) {
  return *std::ranges::find(std::span(call.tensors, call.tensor_count), tensor.storage,
                            &abi::Tensor::storage);
}

std::string source_of(const abi::Call& call) {
  const Facts& facts = *call.facts;
  Json arguments = Json::array();
  for (const Slot& slot : facts.parameters) arguments.push_back(Json::array({slot.name, nullptr}));
  const auto place = [&](uint16_t slot, int32_t item) -> Json& {
    return item == abi::no_item ? arguments[slot][1] : arguments[slot][1][item];
  };
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    if (scalar.slot < facts.parameters.size())
      place(scalar.slot, scalar.item) = json_of(scalar, facts.parameters[scalar.slot]);
  }
  Json source{
      {"operator", facts.name}, {"overload", facts.overload}, {"device", "cpu"}, {"autocast", nullptr}};
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    const DType dtype = dtype_of(tensor.dtype);
    if (tensor.device.type != 0) source["device"] = services().device_name(tensor.device);
    if (tensor.is_result && call.has_autocast && (dtype == DType::float16 || dtype == DType::bfloat16))
      source["autocast"] = name_of(dtype);
    if (tensor.is_result || tensor.slot >= facts.parameters.size()) continue;
    place(tensor.slot, tensor.item) = {
        {"tensor", facts.name_of(tensor)},
        {"dtype", name_of(dtype)},
        {"device", services().device_name(tensor.device)},
        {"shape", std::vector(tensor.sizes, tensor.sizes + tensor.rank)},
        {"strides", std::vector(tensor.strides, tensor.strides + tensor.rank)}};
    if (facts.kernel)
      place(tensor.slot, tensor.item)
          .update({{"storage", facts.name_of(first_in_same_storage(call, tensor))},
                   {"storage_size", tensor.storage_size},
                   {"offset", tensor.offset}});
  }
  if (facts.kernel) source["ir"] = facts.kernel->ir;
  source["arguments"] = std::move(arguments);
  return source.dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string obstacle_in(const abi::Call& call) {
  if (call.facts->flow == Flow::opaque) return fmt::format("a {} cannot run alone", call.facts->name);
  if (call.facts->is_collective) return "a collective cannot run alone";
  if (const auto& kernel = call.facts->kernel;
      kernel && (!kernel->executable || reaches_beyond_its_tensors(call)))
    return fmt::format("a kernel with {} cannot run alone",
                       kernel->executable ? "pointers to other tensors" : kernel->problem);
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if ((tensor.sight != abi::Sight::plain && tensor.sight != abi::Sight::empty) ||
        dtype_of(tensor.dtype) == DType::unknown)
      return fmt::format("{} is no plain dense tensor", call.facts->name_of(tensor));
  }
  return "";
}

// A kernel can leave its tensors' views, so it has their whole storages, each under its first tensor.
Role role_of_storage(const abi::Call& call, const abi::Tensor& tensor) {
  bool reads = false;
  bool writes = false;
  for (const abi::Tensor& other : std::span(call.tensors, call.tensor_count)) {
    if (other.storage != tensor.storage) continue;
    reads = reads || call.facts->role_of(other) != Role::output;
    writes = writes || is_written(call.facts->role_of(other));
  }
  if (!writes) return Role::input;
  return reads ? Role::inout : Role::output;
}

SavedTensor save_tensor(const abi::Call& call, const abi::Tensor& tensor, Moment moment, uint64_t& room) {
  const bool is_whole = call.facts->kernel != nullptr;
  const Role role = is_whole ? role_of_storage(call, tensor) : call.facts->role_of(tensor);
  SavedTensor saved{call.facts->name_of(tensor), dtype_of(tensor.dtype)};
  saved.size = is_whole ? tensor.storage_size : tensor.count * size_of(saved.dtype);
  const bool is_read = role == Role::input || role == Role::inout || (is_whole && moment == Moment::before);
  const bool has_output = moment == Moment::after && is_written(role);
  try {
    if (moment == Moment::during && tensor.device.type != 0) throw std::runtime_error("it is on the device");
    if (saved.size > room) throw std::runtime_error("it does not fit in --capture-limit");
    room -= saved.size;
    std::string bytes = is_whole && (is_read || has_output) ? storage_copy(tensor) : "";
    if (!is_whole && (is_read || has_output) && is_readable(tensor)) bytes = packed_copy(tensor);
    if (is_read && !bytes.empty()) saved.input = bytes;
    if (has_output) saved.output = bytes;
    saved.fidelity =
        role == Role::inout && moment != Moment::before ? Fidelity::maybe_overwritten : Fidelity::original;
    if (is_whole && !is_read) saved.fidelity = Fidelity::not_read;
  } catch (const std::runtime_error& error) {
    saved.problem = error.what();
  }
  return saved;
}

template <class T>
std::shared_ptr<Defined<T>> defined(T value) {
  value.id = probe::next_id();
  return std::make_shared<Defined<T>>(std::move(value));
}

std::string write_blob(const std::optional<std::string>& bytes, const store::BlobFolder& blobs) {
  if (!bytes) return "";
  store::BlobFolder::Writer writer(blobs);
  writer.append(*bytes);
  return writer.finish();
}

// Returns the folder's name.
std::string write_folder(const probe::LiveTask& launch, const SavedCall& saved, CaptureReason reason) {
  store::CaptureWriter writer(probe::capture_path(launch));
  const auto source = std::make_shared<store::Blob>(saved.source);
  const auto program = defined(Program{.units = {{.blob = source->hash}}});
  program->blobs.push_back(source);
  const auto kernel = defined(Kernel{
      .name = launch.name, .parameters = launch.needed<Defined<Operator>>(launch.operator_id)->parameters});
  kernel->program = kernel->refer_to(program);
  const auto task = std::make_shared<Defined<Task>>(static_cast<const Task&>(launch));
  task->needs = launch.needs;
  task->kernel = task->refer_to(kernel);
  const auto timeout = probe::process_config().timeout.value_or(std::chrono::milliseconds(0));
  Capture capture{launch.id, reason, static_cast<uint64_t>(timeout.count())};
  for (const SavedTensor& tensor : saved.tensors) {
    const Id memory =
        task->refer_to(defined(Allocation{.number = capture.storages.size(), .size = tensor.size}));
    kernel->parameters.push_back({.name = tensor.name, .type = "Tensor", .dtype = tensor.dtype, .lanes = 1});
    task->arguments.push_back({.kind = ArgumentKind::memory, .allocation = memory});
    capture.storages.push_back({memory, tensor.fidelity, write_blob(tensor.input, writer.blobs()),
                                write_blob(tensor.output, writer.blobs()), tensor.problem});
  }
  return writer.finish(capture, task);
}

}  // namespace

std::shared_ptr<const SavedCall> save_call(const abi::Call& call, Moment moment, const SavedCall* earlier) {
  auto saved = std::make_shared<SavedCall>(SavedCall{.problem = obstacle_in(call)});
  if (!saved->problem.empty()) return saved;
  saved->source = source_of(call);
  uint64_t room = probe::process_config().capture_limit;
  for (size_t index = 0; index < call.tensor_count; ++index) {
    if (call.facts->writes_arguments && is_view(call, call.tensors[index])) continue;
    if (call.facts->kernel && &first_in_same_storage(call, call.tensors[index]) != &call.tensors[index])
      continue;
    const size_t place = saved->tensors.size();
    SavedTensor& tensor = saved->tensors.emplace_back(save_tensor(call, call.tensors[index], moment, room));
    if (earlier == nullptr || place >= earlier->tensors.size() || !earlier->tensors[place].input) continue;
    tensor.input = earlier->tensors[place].input;
    tensor.fidelity = Fidelity::original;
  }
  return saved;
}

void write_capture(const probe::LiveTask& launch, const SavedCall* saved, CaptureReason reason,
                   Evidence& evidence) {
  evidence.capture_problem = saved != nullptr ? saved->problem : "its tensors had gone when it was judged";
  if (reason != CaptureReason::requested && !probe::current_watch().fault_dumps)
    evidence.capture_problem = "fault dumps are off";
  if (saved == nullptr || !evidence.capture_problem.empty()) return;
  try {
    evidence.capture = write_folder(launch, *saved, reason);
  } catch (const std::system_error& error) {
    evidence.capture_problem = "it could not be written: " + error.code().message();
    probe::lose(error);
    return;
  }
  evidence.capture_has_original_inputs = true;
  for (const SavedTensor& tensor : saved->tensors) {
    if (tensor.fidelity != Fidelity::original && tensor.fidelity != Fidelity::not_read)
      evidence.capture_has_original_inputs = false;
    if (!tensor.problem.empty())
      evidence.capture_problem = fmt::format("{} is missing from it: {}", tensor.name, tensor.problem);
  }
}

}  // namespace kautopsy::pytorch
