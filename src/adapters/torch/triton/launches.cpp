// Hands a Triton launch to the simulator: to run it under --simulate, or to check copies of a device's
// tensors.
#include <fmt/format.h>

#include <bit>
#include <cstdio>
#include <set>

#include "base/printable.h"
#include "model/kinds.h"
#include "probe/checks.h"
#include "probe/probe.h"
#include "torch/readouts.h"
#include "torch/recorder.h"
#include "torch/runtime.h"
#include "torch/triton/kernels.h"
#include "torch/triton/simulated_memory.h"

namespace kautopsy::pytorch {
namespace {

using simulator::Launch;
using simulator::Unsupported;

// On copies, a kernel may wait for what only the device would bring.
constexpr uint64_t max_rounds_on_copies = 1 << 20;
constexpr size_t max_remembered_proofs = 1 << 16;
constexpr int64_t max_grid_size = 65535;  // beyond the first axis

struct LaunchHistory {
  std::mutex mutex;
  std::set<std::string> proven;
  std::set<std::string> given_host_tensors;  // by kernel
  std::atomic<bool> has_nonfinite_error = false;
};

LaunchHistory& launch_history() { return probe::PerProcess<LaunchHistory>::get(); }

uint64_t bits_for(const abi::Scalar& scalar, simulator::Lane lane) {
  if (!is_real(lane)) return scalar.integer;
  const double number =
      scalar.kind == abi::ScalarKind::real ? scalar.real : static_cast<double>(scalar.integer);
  return lane == simulator::Lane::f64 ? std::bit_cast<uint64_t>(number)
                                      : std::bit_cast<uint32_t>(static_cast<float>(number));
}

void set_grid(Launch& launch, const abi::Call& call) {
  const std::span sizes = std::span(call.scalars, call.scalar_count).last(launch.grid.size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const int64_t size = sizes[axis].integer;
    if (size < 0 || size > (axis == 0 ? INT32_MAX : max_grid_size))
      throw std::runtime_error(
          fmt::format("its grid has {} programs on axis {}, which CUDA refuses", size, axis));
    launch.grid.at(axis) = static_cast<uint32_t>(size);
  }
}

// `owners` gets a tensor for each storage.
Launch launch_of(const abi::Call& call, std::vector<const abi::Tensor*>& owners) {
  const TritonKernel& kernel = *call.facts->kernel;
  if (!kernel.executable) throw Unsupported(kernel.problem);
  const simulator::Kernel& code = kernel.executable->kernel;
  Launch launch{.executable = kernel.executable.get(),
                .arguments = std::vector<uint64_t>(code.parameters.size())};
  set_grid(launch, call);
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    if (scalar.slot >= code.parameters.size()) break;
    const simulator::KernelParameter& parameter = code.parameters[scalar.slot];
    launch.arguments[scalar.slot] = bits_for(scalar, code.registers[parameter.value].lane);
  }
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    const DType dtype = dtype_of(tensor.dtype);
    if ((tensor.sight != abi::Sight::plain && tensor.sight != abi::Sight::empty) || dtype == DType::unknown)
      throw Unsupported("an argument that is no plain dense tensor: " + call.facts->name_of(tensor));
    const auto storage = static_cast<uint32_t>(
        std::ranges::find(owners, tensor.storage, &abi::Tensor::storage) - owners.begin());
    if (storage == owners.size()) {
      owners.push_back(&tensor);
      launch.storages.push_back(simulated_storage(tensor));
    }
    launch.arguments.at(tensor.slot) = launch.objects.size();
    launch.objects.push_back({call.facts->name_of(tensor),
                              dtype,
                              storage,
                              static_cast<int64_t>(tensor.offset * size_of(dtype)),
                              {tensor.sizes, tensor.sizes + tensor.rank},
                              {tensor.strides, tensor.strides + tensor.rank}});
  }
  return launch;
}

uint32_t number_of_storage(Launch& launch, size_t known, const simulator::Storage& storage) {
  const std::span given = std::span(launch.storages).first(known);
  const auto found = std::ranges::find(given, storage.data, &simulator::Storage::data);
  if (found != given.end()) return static_cast<uint32_t>(found - given.begin());
  launch.storages.push_back(storage);
  return static_cast<uint32_t>(launch.storages.size() - 1);
}

// Triton takes anything that has a data_ptr().
void add_bare_pointers(Launch& launch, const abi::Call& call) {
  for (const abi::Scalar& scalar : bare_pointers_in(call)) {
    const std::vector<simulator::Storage> all = all_simulated_storages();
    const auto offset_in = [&](const simulator::Storage& one) {
      return scalar.integer - reinterpret_cast<uint64_t>(one.data);
    };
    const auto owner = std::ranges::find_if(all, [&](const auto& one) { return offset_in(one) < one.size; });
    const std::string& name = call.facts->parameters[scalar.slot].name;
    if (owner == all.end() && scalar.integer != 0)
      throw Unsupported("a pointer into no \"cuda\" tensor: " + name);
    const simulator::Storage storage = owner != all.end() ? *owner : simulator::Storage{};
    launch.arguments[scalar.slot] = launch.objects.size();
    launch.objects.push_back({name,
                              DType::uint8,
                              number_of_storage(launch, launch.storages.size(), storage),
                              static_cast<int64_t>(offset_in(storage)),
                              {static_cast<int64_t>(storage.size - offset_in(storage))},
                              {1},
                              true});
  }
}

// A table of addresses can lead to any tensor.
void add_all_storages(Launch& launch) {
  const size_t given = launch.storages.size();
  for (const simulator::Storage& storage : all_simulated_storages()) {
    launch.objects.push_back({"",
                              DType::uint8,
                              number_of_storage(launch, given, storage),
                              0,
                              {static_cast<int64_t>(storage.size)},
                              {1}});
  }
}

bool is_about_bounds(Cause cause) {
  return violation_kind(cause) == "out-of-bounds" || cause == Cause::misaligned;
}

// After one error, a NaN that is made from +Inf may be its consequence.
Cause cause_of(const simulator::Finding& finding, bool had_error) {
  if (finding.cause != Cause::made_nonfinite) return finding.cause;
  const std::vector<double> operands = finding.facts.arithmetic.value_or(Arithmetic{}).operands;
  if (had_error && std::ranges::count(operands, std::numeric_limits<double>::infinity()) > 0)
    return Cause::inherited_nonfinite;
  launch_history().has_nonfinite_error = true;
  return finding.cause;
}

// `recorder` is null if the launch is not recorded. An endless loop is left to the caller.
void report(const abi::Call& call, const Launch& launch, const simulator::Outcome& outcome,
            Recorder* recorder) {
  const bool had_error = launch_history().has_nonfinite_error;
  for (const std::string& reason : outcome.unchecked) probe::unchecked(call.facts->name, reason);
  for (const simulator::Finding& finding : outcome.findings) {
    const bool is_unasked =
        (is_about_bounds(finding.cause) && (launch.tools & memcheck_tool) == 0) ||
        (finding.cause == Cause::undefined_arithmetic && (launch.tools & initcheck_tool) == 0);
    if (finding.cause == Cause::failed_assertion && launch.tools == 0 &&
        !launch.executable->kernel.stops_at_assertions)
      continue;
    if (is_unasked && severity_of(finding.cause) == Severity::error)
      probe::unchecked(call.facts->name,
                       "it has a bad access, which was skipped; `kautopsy check` names its line");
    if (is_unasked || recorder == nullptr || finding.cause == Cause::endless_loop) continue;
    const probe::TaskRef task = recorder->launch();
    probe::report_offence(
        {.cause = cause_of(finding, had_error),
         .facts = finding.facts,
         .launch = task,
         .api = "triton",
         .allocation = finding.storage ? allocation_at(launch.storages[*finding.storage].data) : nullptr},
        [&](Evidence& evidence) {
          if (recorder->is_running_kernel()) recorder->capture(*task, evidence);
        });
  }
}

const simulator::Finding* last_finding_if(const simulator::Outcome& outcome, Cause cause) {
  return !outcome.findings.empty() && outcome.findings.back().cause == cause ? &outcome.findings.back()
                                                                             : nullptr;
}

simulator::Outcome run_with_tools(Launch& launch, Recorder* recorder) {
  if (recorder == nullptr) return simulate(launch);
  recorder->set_checked_by(launch.tools);
  recorder->set_simulated(&launch);
  const auto forget = [](Recorder* same) { same->set_simulated(nullptr); };
  const std::unique_ptr<Recorder, decltype(forget)> watched(recorder, forget);
  return simulate(launch);
}

std::string place_of_failure(const simulator::Finding& finding) {
  const std::vector<SourceLine> lines = lines_of(finding.facts);
  return lines.empty() ? "" : fmt::format(" at {}:{}", lines[0].file, lines[0].line);
}

// Scripts for Triton's interpreter pass those, so it is no error.
void point_out_host_tensors(const abi::Call& call) {
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (tensor.sight != abi::Sight::plain || is_simulated(tensor)) continue;
    const std::lock_guard lock(launch_history().mutex);
    if (launch_history().given_host_tensors.insert(call.facts->name).second)
      probe::say(
          fmt::format("{} of {} is a CPU tensor. A GPU would refuse it, and initcheck takes it to be defined",
                      printable(call.facts->name_of(tensor)), printable(call.facts->name)));
  }
}

// Throws what the program is to be told.
void run_simulated(const abi::Call& call, Recorder* recorder) {
  std::vector<const abi::Tensor*> owners;
  Launch launch = launch_of(call, owners);
  const simulator::Kernel& code = launch.executable->kernel;
  if (std::ranges::any_of(owners, [](const abi::Tensor* tensor) { return tensor->device.type != 0; }))
    throw Unsupported("a tensor on a real device");
  const bool is_nested = recorder == nullptr || !recorder->is_running_kernel();
  if (!is_nested) point_out_host_tensors(call);
  add_bare_pointers(launch, call);
  if (code.makes_pointers) add_all_storages(launch);
  // What the operator around it has written so far is unknown.
  for (simulator::Storage& storage : launch.storages) {
    if (is_nested) storage.definedness = nullptr;
  }
  launch.tools = recorder != nullptr ? recorder->tools() : 0;
  if (recorder == nullptr && probe::is_tool_on(all_tools))
    probe::unchecked(call.facts->name, "it was launched where nothing is recorded, as in a compiler's trace");
  const simulator::Outcome outcome = run_with_tools(launch, recorder);
  static_cast<void>(std::fwrite(outcome.printed.data(), 1, outcome.printed.size(), stdout));
  if (!outcome.printed.empty()) static_cast<void>(std::fflush(stdout));
  const auto writer = [&] {
    return (launch.tools & initcheck_tool) != 0 && outcome.findings.empty() ? recorder->launch() : nullptr;
  };
  for (size_t slot = 0; slot < code.parameters.size(); ++slot) {
    if (!code.parameters[slot].is_written) continue;
    const simulator::Object& object = launch.objects[launch.arguments[slot]];
    // Which of all the tensors such a kernel was meant to fill is unknown.
    note_kernel_write(launch.storages[object.storage], object.name,
                      [&] { return code.makes_pointers ? nullptr : writer(); });
  }
  report(call, launch, outcome, recorder);
  if (const auto* hang = last_finding_if(outcome, Cause::endless_loop)) {
    if (recorder != nullptr) recorder->end_over_endless_loop(hang->facts);
    throw std::runtime_error("it can never leave the loop" + place_of_failure(*hang));
  }
  if (launch.tools != 0) probe::count_checked_launch(launch.tools);
  if (const auto* failure = last_finding_if(outcome, Cause::failed_assertion);
      failure != nullptr && code.stops_at_assertions)
    throw std::runtime_error(fmt::format("device-side assert triggered{}: {}", place_of_failure(*failure),
                                         failure->facts.message));
}

// A proof holds for all launches of one kernel with the same grid, numbers, layouts and alignments.
bool is_proven(Launch& launch) {
  std::string key = fmt::format("{} {} {}", fmt::ptr(launch.executable), fmt::join(launch.grid, ","),
                                fmt::join(launch.arguments, ","));
  for (const simulator::Object& object : launch.objects) {
    const simulator::Storage& storage = launch.storages[object.storage];
    key += fmt::format(" {} {} {} {} {}",
                       (reinterpret_cast<uint64_t>(storage.data) + object.offset) % sizeof(uint64_t),
                       name_of(object.dtype), storage.size - object.offset, fmt::join(object.shape, ","),
                       fmt::join(object.strides, ","));
  }
  key = store::content_hash(key);
  LaunchHistory& history = launch_history();
  if (const std::lock_guard lock(history.mutex); history.proven.contains(key)) return true;
  if (!is_provably_safe(launch)) return false;
  const std::lock_guard lock(history.mutex);
  if (history.proven.size() == max_remembered_proofs) history.proven.clear();
  history.proven.insert(std::move(key));
  return true;
}

// Throws why it stays unchecked.
void check_on_copies(const abi::Call& call, Recorder& recorder) {
  const probe::OwnWork own_work;
  const Config& config = probe::process_config();
  std::vector<const abi::Tensor*> owners;
  Launch launch = launch_of(call, owners);
  if (reaches_beyond_its_tensors(call)) throw Unsupported("pointers to other memory than its tensors");
  launch.tools = recorder.tools();
  launch.max_rounds = max_rounds_on_copies;
  if ((launch.tools & ~(memcheck_tool | synccheck_tool)) == 0 && config.proofs && is_proven(launch)) {
    recorder.set_checked_by(launch.tools);
    probe::count_checked_launch(launch.tools);
    return;
  }
  uint64_t size = 0;
  for (const abi::Tensor* tensor : owners) size += tensor->storage_size;
  if (size > config.capture_limit)
    throw std::runtime_error("copies of its tensors do not fit in --capture-limit");
  if (recorder.is_in_graph()) throw std::runtime_error("it was launched into a graph");
  std::vector<std::string> copies;
  copies.reserve(owners.size());
  for (size_t index = 0; index < owners.size(); ++index)
    launch.storages[index].data = copies.emplace_back(storage_copy(*owners[index])).data();
  const simulator::Outcome outcome = run_with_tools(launch, &recorder);
  report(call, launch, outcome, &recorder);
  if (const auto* hang = last_finding_if(outcome, Cause::endless_loop))
    throw std::runtime_error("on copies of its tensors it does not leave the loop" + place_of_failure(*hang));
  if ((launch.tools & initcheck_tool) != 0)
    probe::unchecked(
        "",
        "initcheck takes a real device's memory to be defined; it follows torch.empty only under --simulate");
  probe::count_checked_launch(launch.tools);
}

// Empty if all went well.
std::string problem_in_running(const abi::Call& call, Recorder* recorder) {
  const bool simulates = probe::process_config().simulate;
  try {
    if (simulates) {
      run_simulated(call, recorder);
    } else if (recorder != nullptr && recorder->tools() != 0) {
      check_on_copies(call, *recorder);
    } else if (recorder == nullptr && probe::is_tool_on(all_tools)) {
      throw std::runtime_error("it was launched into a graph, or by a compiler");
    }
    return "";
  } catch (const Unsupported& problem) {
    const std::string text = fmt::format("it cannot be simulated, since it has {}", problem.what());
    probe::unchecked(call.facts->name, text);
    return simulates ? text : "";
  } catch (const std::exception& problem) {
    if (!simulates) probe::unchecked(call.facts->name, problem.what());
    return simulates ? problem.what() : "";
  }
}

}  // namespace
}  // namespace kautopsy::pytorch

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

int kautopsy_torch_simulates() { return probe::process_config().simulate ? 1 : 0; }

int kautopsy_torch_checks() {
  return probe::is_tool_on(all_tools) || probe::process_config().watch.tools != 0 ? 1 : 0;
}

// Returns null, or what the program must raise in the launch's place.
const char* kautopsy_torch_run_kernel(const abi::Call* call) {
  static thread_local std::string problem;
  problem = probe::process_config().simulate ? "kautopsy failed to run it" : "";
  probe::guarded([&] {
    Recorder& recorder = Recorder::of_this_thread();
    problem = problem_in_running(*call, recorder.is_running() ? &recorder : nullptr);
  });
  return problem.empty() ? nullptr : problem.c_str();
}
}
