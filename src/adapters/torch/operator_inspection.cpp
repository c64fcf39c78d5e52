#include "torch/operator_inspection.h"

#include <fmt/core.h>

#include "model/module_calls.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "torch/audit/spikes.h"
#include "torch/device/glances.h"
#include "torch/device/streams.h"
#include "torch/device_queue.h"
#include "torch/runtime.h"
#include "torch/triton/kernels.h"

namespace kautopsy::pytorch {
namespace {

// These outlive a fork.
std::atomic<bool> has_gap;
std::atomic<uint64_t> scaled_step = UINT64_MAX;  // the last whose loss was scaled
std::atomic<uint64_t> last_period;

void note_gap() {
  if (!has_gap.load(std::memory_order_relaxed)) has_gap = true;
}

// Models are built on the meta device before their weights are loaded, which leaves nothing unchecked.
bool computes_from_numbers(const abi::Call& call) {
  const auto is_operand = [&](const abi::Tensor& tensor) {
    return call.facts->role_of(tensor) == Role::input && is_floating(dtype_of(tensor.dtype));
  };
  return call.facts->flow == Flow::computes &&
         std::any_of(call.tensors, call.tensors + call.tensor_count, is_operand);
}

void report_unreadable(const abi::Call& call, const abi::Tensor& tensor) {
  const Facts& facts = *call.facts;
  if (tensor.sight == abi::Sight::meta && !computes_from_numbers(call)) return;
  const bool is_quantized = std::string_view(services().dtype_names[tensor.dtype]).starts_with('Q');
  if (tensor.sight == abi::Sight::empty || is_quantized) return;
  std::string_view what = "tensors of this layout or dtype";
  if (tensor.sight == abi::Sight::meta) what = "meta tensors, which have no numbers,";
  if (tensor.sight == abi::Sight::nested) what = "nested tensors";
  if (tensor.sight == abi::Sight::subclass) what = "tensor subclasses";
  probe::unchecked(tensor.sight == abi::Sight::meta ? "" : facts.name,
                   fmt::format("{} are not inspected", what));
}

std::vector<probe::ScalarOperand> nonfinite_scalars(const abi::Call& call) {
  std::vector<probe::ScalarOperand> found;
  for (const abi::Scalar& scalar : std::span(call.scalars, call.scalar_count)) {
    const std::optional<Special> value = special_of(scalar.real);
    if (!value || scalar.slot >= call.facts->parameters.size()) continue;
    const std::string& name = call.facts->parameters[scalar.slot].name;
    // The order of a norm is no operand.
    if (name != "p" && name != "ord") found.push_back({name, *value});
  }
  return found;
}

// Of a copy to the host that the program does not wait for; else null.
const abi::Tensor* source_in_flight(const abi::Call& call, const abi::Tensor& destination) {
  const auto is_non_blocking = [&](const abi::Scalar& scalar) {
    return scalar.slot == call.facts->non_blocking_slot && scalar.integer != 0;
  };
  if (destination.device.type != 0 || !call.facts->non_blocking_slot ||
      std::none_of(call.scalars, call.scalars + call.scalar_count, is_non_blocking))
    return nullptr;
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    const bool is_its_pair = tensor.item == destination.item && call.facts->role_of(tensor) == Role::input;
    if (is_its_pair && tensor.device.type != 0) return &tensor;
  }
  return nullptr;
}

void deepen(const abi::Call& call, const KnownCall& known, Operation& operation) {
  for (size_t index = 0; index < known.listed.size(); ++index) {
    const abi::Tensor& tensor = call.tensors[known.listed[index]];
    const Role role = call.facts->role_of(tensor);
    Side& side = operation.sides[index];
    Readout& readout = side.after.contents ? side.after : side.before;
    if (role == Role::workspace || tensor.data == nullptr || !is_readable(tensor) ||
        is_remote(tensor.device) || (role != Role::input && !side.after.contents))
      continue;
    const std::optional<Contents> kept = readout.contents;
    read_now(tensor, {.marks = true}, readout);
    if (kept && !kept->hash.empty()) readout.contents = kept;
    if (const auto first = readout.firsts.at(static_cast<size_t>(Special::nan)))
      side.is_poison = is_poison(tensor, *first);
    for (const Special value : specials) {
      if (const auto first = side.after.firsts.at(static_cast<size_t>(value)))
        side.ingredients[value] = ingredients_of(call, tensor, *first);
    }
  }
}

}  // namespace

void forget_scaled_step() { scaled_step = UINT64_MAX; }

void OperatorInspection::choose(const abi::Call& call, const Task& task) {
  wants_ = {};
  const uint64_t period = probe::is_watching() ? probe::watch_period() : 0;
  if (period != 0 && period != last_period.load(std::memory_order_relaxed)) {
    device_queue().flush();
    if (last_period.exchange(period) != period) lineage().forget_all();
  }
  if (probe::is_watching()) {
    const auto& module = call.site != nullptr ? call.site->stack->module : std::nullopt;
    wants_ = probe::select({task.name, module ? std::span(&*module, 1) : std::span<const std::string>(),
                            task.launch.value_or(0), task.step});
  }
  if (wants_.any() && probe::process_config().watch.level == Level::modules) {
    // The search for a NaN needs every operator, and no module.
    const bool is_module = task.name.starts_with(module_call_prefix);
    if (is_module == wants_.nonfinite) wants_ = {.tools = wants_.tools};
  }
  // In the simulator they only stand in for the device's own.
  if (wants_.tools != 0 && !call.facts->kernel && !probe::process_config().simulate)
    probe::unchecked("", "the checks of `kautopsy check` do not apply to PyTorch's operators");
  // Fresh memory must be known whatever is selected.
  if (call.facts->flow == Flow::allocates && period != 0)
    wants_.nonfinite = wants_.nonfinite || !wants_.stats;
  if (!wants_.nonfinite) note_gap();
}

Destination OperatorInspection::destination_of(const abi::Call& call) const {
  if (call.site != nullptr && call.site->destination != Destination::unknown) return call.site->destination;
  if (call.facts->disposal == Disposal::exports) return Destination::host;
  if (call.facts->is_collective) return Destination::other_process;
  const bool accumulates = context_.node != nullptr && context_.node->ends_with("AccumulateGrad");
  return accumulates ? Destination::gradient : Destination::unknown;
}

// Whether its inputs matter although its outputs may be finite.
bool OperatorInspection::uses_suspect(const abi::Call& call, Destination destination) const {
  const auto is_suspect = [&](const abi::Tensor& tensor) {
    const uint64_t key = storage_of(tensor).key;
    return destination == Destination::gradient ? lineage().may_hold_any(key) : lineage().follows(key);
  };
  return wants_.nonfinite && (destination == Destination::loss ||
                              std::any_of(call.tensors, call.tensors + call.tensor_count, is_suspect));
}

// A checkpoint's reader, such as safetensors, maps a file as bytes and then views those as numbers.
void OperatorInspection::note_loaded_numbers(const abi::Call& call, const Task& task,
                                             const KnownCall& known) const {
  if (!wants_.nonfinite || call.tensor_count != 2) return;
  const abi::Tensor& numbers = call.tensors[1];
  if (!numbers.is_result || !numbers.is_shared || call.tensors[0].dtype == numbers.dtype ||
      numbers.device.type != 0 || dtype_of(call.tensors[0].dtype) != DType::uint8 ||
      !is_floating(dtype_of(numbers.dtype)) || !is_readable(numbers))
    return;
  Readout found;
  read_now(numbers, {.moments = false}, found);
  if (found.nonfinite() == 0) return;
  lineage().note_written(refer_to_storage(numbers), span_of(numbers),
                         lasting_copy(task, known, Progress::complete), Source::upload);
}

bool OperatorInspection::is_wanted(const abi::Tensor& tensor) const {
  return (wants_.stats || is_floating(dtype_of(tensor.dtype))) && is_readable(tensor);
}

probe::Depth OperatorInspection::depth(bool needs_moments) const {
  return {.hash = wants_.stats,
          .save = wants_.tensors,
          .moments = wants_.stats || needs_moments || watches_spikes_};
}

void OperatorInspection::readout(const abi::Tensor& tensor, bool needs_moments, Readout& readout,
                                 bool is_conditional) {
  if (is_scanned_there(tensor, depth(needs_moments))) {
    scans_.push_back({&tensor, &readout, is_conditional});
  } else {
    read_now(tensor, depth(needs_moments), readout);
  }
}

void OperatorInspection::read_input(const abi::Tensor& tensor, bool needs_moments, Readout& before,
                                    bool is_conditional) {
  if (is_scanned_there(tensor, depth(false))) before.ticket = recall_glance(tensor, depth(false));
  if (!before.ticket) readout(tensor, needs_moments, before, is_conditional);
}

void OperatorInspection::begin(const abi::Call& call, const Task& task, const Context& context,
                               const DeviceStream* uncaptured) {
  if (call.site != nullptr && call.site->scales_loss) scaled_step = task.step.value_or(0);
  context_ = context;
  uncaptured_ = uncaptured;
  if (context.phase != Phase::optimizer) names_.expire();
  choose(call, task);
  if (call.facts->flow == Flow::reshapes)
    wants_ = {.nonfinite = wants_.nonfinite && destination_of(call) != Destination::unknown};
  watches_spikes_ = wants_.nonfinite && may_spike(call, context.phase);
  if (wants_.any()) read_what_it_overwrites(call);
  forget_glances(call);
}

void OperatorInspection::read_what_it_overwrites(const abi::Call& call) {
  const Facts& facts = *call.facts;
  scans_.clear();
  sides_.clear();
  sides_.resize(call.tensor_count);
  if (facts.flow == Flow::opaque)
    probe::unchecked(facts.name,
                     "only its inputs and outputs are inspected, and not the operators inside it");
  if (facts.kernel && reaches_beyond_its_tensors(call))
    probe::unchecked(facts.name, "what it reaches through addresses that are no tensors is not inspected");
  if (!facts.writes_arguments && !facts.is_collective) return;
  // What it leaves alone can be read afterwards, and mostly need not be.
  for (size_t index = 0; index < call.tensor_count && facts.flow != Flow::allocates; ++index) {
    const abi::Tensor& tensor = call.tensors[index];
    const Role role = facts.role_of(tensor);
    const auto is_overwriting = [&](const abi::Tensor& other) {
      return other.storage == tensor.storage && is_written(facts.role_of(other));
    };
    const bool is_overwritten = role == Role::output && !(facts.kernel && wants_.nonfinite);
    if (is_overwritten || role == Role::workspace || facts.flow == Flow::adopts || !is_wanted(tensor))
      continue;
    if (!facts.lets_inputs_go && role != Role::inout &&
        std::none_of(call.tensors, call.tensors + call.tensor_count, is_overwriting))
      continue;
    read_input(tensor, facts.flow == Flow::opaque && !is_remote(tensor.device), sides_[index].before);
    if (facts.flow == Flow::opaque) sides_[index].storage = refer_to_storage(tensor);
  }
  start_scans(scans_, depth(false), uncaptured_);
}

// Returns whether it has any.
bool OperatorInspection::read_outputs(const abi::Call& call, const KnownCall& known, bool needs_moments) {
  const Facts& facts = *call.facts;
  bool has_output = facts.flow == Flow::adopts || facts.is_collective;
  for (const uint32_t index : known.listed) {
    const abi::Tensor& tensor = call.tensors[index];
    if (!is_written(facts.role_of(tensor)) || is_view(call, tensor)) continue;
    has_output = true;
    if (!is_readable(tensor) && facts.flow != Flow::allocates) report_unreadable(call, tensor);
    // A collective's results are still on their way.
    if (!is_wanted(tensor) || facts.flow == Flow::allocates || facts.is_collective) continue;
    // What has not landed yet will be what its source is now.
    const abi::Tensor* source = source_in_flight(call, tensor);
    if (source == nullptr ||
        (source->dtype == tensor.dtype && source->count == tensor.count && is_readable(*source))) {
      readout(source != nullptr ? *source : tensor, needs_moments, sides_[index].after);
    } else {
      sides_[index].after.contents = Contents{.problem = "it was still on its way to the host"};
    }
  }
  return has_output;
}

void OperatorInspection::read_inputs(const abi::Call& call, const KnownCall& known, bool is_conditional) {
  for (const uint32_t index : known.listed) {
    const abi::Tensor& tensor = call.tensors[index];
    Readout& before = sides_[index].before;
    const Role role = call.facts->role_of(tensor);
    // The backward pass begins by taking the loss's shape.
    const bool is_loss =
        role == Role::workspace && wants_.nonfinite && destination_of(call) == Destination::loss;
    if ((role == Role::input || is_loss) && !before.contents && !before.ticket && tensor.data != nullptr &&
        is_wanted(tensor))
      read_input(tensor, false, before, is_conditional);
  }
}

// On the host, only a new peak is worth reading the inputs for. A device has yet to tell.
SpikeState OperatorInspection::spike_state(const Task& task, const KnownCall& known) const {
  if (!watches_spikes_) return SpikeState::unwatched;
  if (!scans_.empty()) return SpikeState::unseen;
  const bool is_peak = known.growth->peaks.admits(task.step.value_or(0), largest_result(sides_));
  return is_peak ? SpikeState::admitted : SpikeState::unwatched;
}

// All of its outputs are finite, and nothing waits to be judged.
void OperatorInspection::pass(const abi::Call& call, const Task& task, const KnownCall& known,
                              bool is_sampled) {
  double largest = 0;
  for (const uint32_t index : known.listed) {
    const abi::Tensor& tensor = call.tensors[index];
    const Readout& after = sides_[index].after;
    if (is_sampled && is_floating(dtype_of(tensor.dtype))) largest = std::max(largest, after.largest());
    if (after.contents && tensor.is_dense && !lineage().is_empty())
      lineage().note_finite(storage_of(tensor), span_of(tensor));
  }
  if (is_sampled) known.growth->add({task.step.value_or(0), task.launch.value_or(0), largest});
  if (!wants_.stats) return;
  record_.task = task;
  record_.tensors.resize(known.listed.size());
  for (size_t index = 0; index < known.listed.size(); ++index) {
    Side& side = sides_[known.listed[index]];
    const bool is_output = known.call->tensors[index].role == Role::output;
    record_.tensors[index].before =
        wants_.inputs && !is_output ? std::move(side.before.contents) : std::nullopt;
    record_.tensors[index].after = wants_.outputs ? std::move(side.after.contents) : std::nullopt;
  }
  probe::record_inspection(record_, known.needs);
}

Operation OperatorInspection::operation_for(const abi::Call& call, probe::TaskRef launch,
                                            const KnownCall& known) {
  const bool is_scaled = context_.phase == Phase::backward || call.facts->is_collective ||
                         (call.site != nullptr && (call.site->scales_loss || call.site->ends_scaled_step));
  const bool is_in_scaled_step = scaled_step == launch->step;
  Operation operation{.launch = std::move(launch),
                      .call = known.call,
                      .facts = call.facts,
                      .site = context_.maker.site != nullptr ? context_.maker.site : call.site,
                      .wants = wants_,
                      .is_scaled = is_scaled && is_in_scaled_step,
                      .follows_gap = has_gap,
                      .destination = destination_of(call),
                      .scalars = nonfinite_scalars(call),
                      .growth = known.growth};
  for (const uint32_t index : known.listed) {
    const abi::Tensor& tensor = call.tensors[index];
    Side& side = operation.sides.emplace_back(std::move(sides_[index]));
    if (!is_wanted(tensor) || is_view(call, tensor)) continue;
    if (!side.storage.holder) side.storage = refer_to_storage(tensor);
    side.span = span_of(tensor);
    side.count = tensor.count;
    side.is_dense = tensor.is_dense;
  }
  if (wants_.nonfinite && context_.phase == Phase::optimizer && call.facts->flow != Flow::allocates)
    names_.label(call, known, operation);
  return operation;
}

void OperatorInspection::end(const abi::Call& call, const Task& task, const KnownCall& known, Scopes& scopes,
                             const SavedCall* snapshot, bool is_requested, probe::TaskRef lasting) {
  if (!wants_.any() || call.has_thrown) return;
  const Facts& facts = *call.facts;
  sides_.resize(call.tensor_count);
  const bool is_sampled = wants_.nonfinite && (wants_.stats || known.growth->is_due(task.step.value_or(0)));
  const bool needs_moments = is_sampled || facts.updates_loss_scale;
  const Destination destination = wants_.nonfinite ? destination_of(call) : Destination::unknown;
  const bool uses_followed_value = uses_suspect(call, destination);
  if (!read_outputs(call, known, needs_moments)) {
    note_loaded_numbers(call, task, known);
    // A value that a device has yet to report may be among its inputs.
    if (destination == Destination::unknown || (!uses_followed_value && device_queue().is_empty())) return;
    wants_ = {.nonfinite = true};
  }
  const std::optional<double> lost_epsilon = epsilons_.follow(call, task.launch.value_or(0));
  const bool is_suspect =
      uses_followed_value || std::ranges::any_of(sides_, [&](const Side& side) {
        const auto& after = side.after.contents;
        return after && (!after->problem.empty() || (wants_.nonfinite && side.after.nonfinite() > 0));
      });
  const SpikeState spike = spike_state(task, known);
  const bool needs_inputs =
      is_suspect || wants_.stats || facts.flow == Flow::adopts || spike != SpikeState::unwatched;
  if (needs_inputs || !scans_.empty()) read_inputs(call, known, !needs_inputs);
  const bool is_waiting = !scans_.empty() || !device_queue().is_empty();
  start_scans(scans_, depth(needs_moments), uncaptured_);
  for (const uint32_t index : known.listed) {
    if (const auto& ticket = sides_[index].after.ticket) remember_glance(call.tensors[index], *ticket);
  }
  const bool is_ordinary = facts.flow != Flow::allocates && facts.flow != Flow::adopts &&
                           !facts.is_collective && !facts.updates_loss_scale &&
                           spike == SpikeState::unwatched;
  const auto has_ticket = [](const Side& side) { return side.before.ticket.has_value(); };
  if (is_ordinary && !is_suspect && !is_waiting && std::ranges::none_of(sides_, has_ticket)) {
    pass(call, task, known, is_sampled);
    return;
  }
  if (!lasting) lasting = lasting_copy(task, known, Progress::complete);
  Operation operation = operation_for(call, std::move(lasting), known);
  operation.is_sampled = is_sampled;
  operation.lost_epsilon = lost_epsilon;
  operation.spike = spike;
  if (spike != SpikeState::unwatched) operation.largest_scalar = largest_scalar(call);
  for (const Side& side : operation.sides) {
    const auto& after = side.after.contents;
    if (after && !after->statistics)
      probe::unchecked(facts.name, "an output was not inspected: " + after->problem);
    if (context_.is_in_formula && (after || side.after.ticket) && side.storage.holder)
      scopes.node()->candidates.push_back(side.storage);
  }
  if (context_.is_in_formula) operation.node = scopes.node();
  operation.deepen = [&](Operation& same) {
    deepen(call, known, same);
    if (context_.phase != Phase::optimizer) names_.label(call, known, same);
  };
  operation.save = [&] { return save_call(call, Moment::after, snapshot); };
  device_queue().add(std::move(operation), is_requested || probe::process_config().sync);
}

}  // namespace kautopsy::pytorch
