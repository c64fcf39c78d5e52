// For --audit: copies of an operator's arguments, and second runs from those.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <numeric>
#include <span>

#include "values.h"

namespace kautopsy::pytorch::bridge {

// A second run must not warn the program again.
class Quiet : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

struct KeptCall {
  c10::OperatorHandle op;
  torch::jit::Stack arguments;  // on the host
};

struct Repeats {
  const at::RecordFunction* event = nullptr;    // of the outermost operator
  std::array<std::optional<KeptCall>, 2> kept;  // whole, and in excerpts
  torch::jit::Stack originals;                  // of the whole ones, for an operator that is not torch's
  abi::Conduct conduct{};
  bool may_narrow = false;  // else a narrow type inside it excuses nothing
};

// While it is set, the operators inside the outermost one are of interest.
inline thread_local bool notes_conduct;

inline bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// TorchScript's calls show its whole stack, which ends with the operator's own values.
template <class List>
std::span<const c10::IValue> last_of(const List& values, size_t count) {
  return std::span(values.data(), values.size()).last(std::min(count, values.size()));
}

template <class Change>
c10::IValue with_tensors(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    return tensor.defined() && !tensor.unsafeGetTensorImpl()->is_wrapped_number() ? change(tensor) : value;
  }
  if (!value.isList()) return value;
  const c10::impl::GenericList list = value.toList().copy();
  for (size_t index = 0; index < list.size(); ++index) list.set(index, with_tensors(list.get(index), change));
  return list;
}

// The step shares no factor with a row's length, so that it meets all columns.
inline at::Tensor excerpt_of(const at::Tensor& tensor, int64_t most) {
  const int64_t count = tensor.numel();
  if (most == 0 || tensor.dim() == 0) return tensor;
  int64_t step = (count + most - 1) / most;
  while (step > 1 && std::gcd(step, count) != 1) ++step;
  return tensor.reshape(-1).slice(0, 0, count, std::max<int64_t>(step, 1));
}

inline at::Tensor copy_on_host(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor);
}

inline at::ScalarType widened(at::ScalarType type) {
  if (at::isComplexType(type)) return at::kComplexDouble;
  return at::isFloatingType(type) ? at::kDouble : type;
}

// Numbers between 1/2 and 1 with either sign. They come from no generator, so the program's stay the same.
inline at::Tensor pattern_for(at::IntArrayRef sizes, uint64_t seed) {
  at::Tensor pattern = at::empty(sizes, at::kDouble);
  uint64_t state = (seed + 1) * 0x9e3779b97f4a7c15;
  for (double& number : std::span(pattern.data_ptr<double>(), pattern.numel())) {
    state = (state * 6364136223846793005) + 1442695040888963407;
    const double centred = (static_cast<double>(state >> 11) * 0x1p-53) - 0.5;
    number = centred + std::copysign(0.5, centred);
  }
  return pattern;
}

// Dropout draws nothing if it is switched off.
inline bool draws_numbers(const c10::OperatorHandle& op, std::span<const c10::IValue> values) {
  if (!op.hasTag(at::Tag::nondeterministic_seeded)) return false;
  const auto& parameters = op.schema().arguments();
  for (size_t slot = 0; slot < std::min(values.size(), parameters.size()); ++slot) {
    const std::string& name = parameters[slot].name();
    const bool is_rate =
        name.starts_with("dropout") || (name == "p" && has_any(op.schema().name(), {"dropout"}));
    if ((is_rate && values[slot].isDouble() && values[slot].toDouble() == 0) ||
        (name.starts_with("train") && values[slot].isBool() && !values[slot].toBool()))
      return false;
  }
  return true;
}

inline std::optional<c10::OperatorHandle> handle_of(const at::RecordFunction& event) {
  const auto name = event.operator_name();
  return name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
}

// The bits after the point that a product of float32 may keep.
inline int bits_of_products(std::string_view name, bool is_on_host) {
  const bool convolves = has_any(name, {"conv", "rnn", "lstm", "gru"});
  if (!convolves && !has_any(name, {"mm", "mv", "matmul", "linear", "attention"})) return 23;
  try {
    const at::Float32MatmulPrecision precision = at::globalContext().float32MatmulPrecision();
    if (precision == at::Float32MatmulPrecision::MEDIUM) return 7;
    // Devices convolve in TF32 unless they are told not to, and each has a switch of its own.
    return precision == at::Float32MatmulPrecision::HIGH || (convolves && !is_on_host) ? 10 : 23;
  } catch (const c10::Error&) {
    return 7;  // It refuses to answer once a backend has a setting of its own.
  }
}

inline void note_conduct(const at::RecordFunction& event) {
  const auto op = event.scope() == at::RecordScope::FUNCTION ? handle_of(event) : std::nullopt;
  if (!op) return;
  const auto arguments = last_of(event.inputs(), op->schema().arguments().size());
  abi::Conduct& conduct = per_thread<Repeats>().conduct;
  const bool may_narrow = per_thread<Repeats>().may_narrow;
  conduct.is_random = conduct.is_random || draws_numbers(*op, arguments);
  conduct.communicates = conduct.communicates || has_any(event.name(), {"c10d", "symm_mem"});
  for (const c10::IValue& value : arguments) {
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    const at::Tensor& tensor = value.toTensor();
    int bits = 52;
    if (tensor.scalar_type() == at::kFloat) bits = bits_of_products(event.name(), tensor.is_cpu());
    if (may_narrow && tensor.scalar_type() == at::kHalf) bits = 10;
    if (may_narrow && tensor.scalar_type() == at::kBFloat16) bits = 7;
    conduct.coarsest_unit = std::max(conduct.coarsest_unit, std::ldexp(0.5, -bits));
  }
}

inline void keep_arguments(int64_t most) {
  auto& state = per_thread<Repeats>();
  const auto op = state.event != nullptr ? handle_of(*state.event) : std::nullopt;
  TORCH_CHECK(op, "it cannot run alone");
  KeptCall kept{*op};
  for (const c10::IValue& value : last_of(state.event->inputs(), op->schema().arguments().size())) {
    TORCH_CHECK(!value.isCustomClass(), "it takes an object, which may have a state");
    kept.arguments.push_back(with_tensors(value, [&](const at::Tensor& tensor) {
      TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized(),
                  "it takes a tensor that is not plain and dense");
      return copy_on_host(excerpt_of(tensor, most));
    }));
  }
  state.kept.at(most != 0 ? 1 : 0) = std::move(kept);
}

inline void begin_noting_conduct(bool has_autocast) {
  auto& state = per_thread<Repeats>();
  state.conduct = {};
  const bool is_custom = !std::string_view(state.event->name()).starts_with("aten::");
  state.may_narrow = has_autocast || is_custom;
  note_conduct(*state.event);
  const std::optional<KeptCall>& kept = state.kept[0];
  const auto arguments = last_of(state.event->inputs(), kept ? kept->arguments.size() : 0);
  if (is_custom) state.originals.assign(arguments.begin(), arguments.end());
  notes_conduct = true;
}

inline void forget_arguments() {
  auto& state = per_thread<Repeats>();
  state.kept = {};
  state.conduct = {};
  state.originals.clear();
  notes_conduct = false;
}

// What is no tensor, for a run on the host.
inline c10::IValue setting_for(const KeptCall& call, size_t slot, bool is_wide) {
  const c10::Argument& parameter = call.op.schema().arguments().at(slot);
  const c10::IValue& value = call.arguments[slot];
  if (value.isDevice()) return c10::Device(at::kCPU);
  if (value.isBool() && has_any(parameter.name(), {"pin_memory", "half_to_float"})) return false;
  if (!is_wide) return value;
  if (value.isInt() && parameter.real_type()->str().starts_with("ScalarType"))
    return widened(value.toScalarType());
  if (parameter.name() != "eps" || !value.isNone() || !has_any(call.op.schema().name(), {"rms_norm"}))
    return value;
  TORCH_CHECK(call.arguments[0].toTensor().element_size() >= 4, "its default eps depends on the type");
  return call.arguments[0].toTensor().scalar_type() == at::kFloat ? c10::IValue(0x1p-23) : value;
}

// An operator that is written in Python may take an interrupt which is meant for the program.
inline void run_alone(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  try {
    op.callBoxed(stack);
  } catch (const std::exception& error) {
    if (std::string_view(error.what()).starts_with("KeyboardInterrupt")) interrupt_python();
    throw;
  }
}

// Gives the arguments as the run has left them, and then its results.
inline void repeat(const abi::Repetition& how, abi::TensorVisitor visit, void* user) {
  const std::optional<KeptCall>& kept = per_thread<Repeats>().kept.at(how.is_excerpt ? 1 : 0);
  TORCH_CHECK(kept, "its arguments were not kept");
  // A kernel for all devices at once would be given the host's addresses.
  TORCH_CHECK(!how.needs_host_kernel || kept->op.hasKernelForDispatchKey(c10::DispatchKey::CPU),
              "it has no kernel for the CPU");
  uint64_t seed = uint64_t{how.seed} << 32;
  const auto prepared = [&](const at::Tensor& tensor) {
    at::Tensor copy =
        tensor.to(how.is_wide ? widened(tensor.scalar_type()) : tensor.scalar_type(), false, true);
    if (how.nudge == 0 || !(copy.is_floating_point() || copy.is_complex())) return copy;
    const at::Tensor nudges = pattern_for(copy.sizes(), seed++).mul_(how.nudge);
    return copy.add_(copy.abs().add_(how.least_size).mul_(nudges));
  };
  torch::jit::Stack stack;
  Values values;
  for (size_t slot = 0; slot < kept->arguments.size(); ++slot) {
    const c10::IValue value =
        how.runs ? with_tensors(setting_for(*kept, slot, how.is_wide), prepared) : kept->arguments[slot];
    values.add(stack.emplace_back(value), slot, false);
  }
  if (how.runs) {
    const Quiet quiet;
    run_alone(kept->op, stack);
    values.describe_again();
    for (size_t slot = 0; slot < stack.size(); ++slot) values.add(stack[slot], slot, true);
  }
  const char* problem = visit(user, values.tensors.data(), values.tensors.size());
  TORCH_CHECK(problem == nullptr, problem);
}

// The device may have no float64, so the numbers are widened on the host.
inline void read_numbers(const at::Tensor& tensor, int64_t most, abi::NumberVisitor visit, void* user) {
  const at::Tensor part = excerpt_of(tensor, most);
  const at::Tensor wide = at::empty(part.sizes(), part.is_complex() ? at::kComplexDouble : at::kDouble)
                              .copy_(part.is_cpu() ? part : copy_on_host(part));
  visit(user, static_cast<const double*>(wide.const_data_ptr()), wide.nbytes() / sizeof(double));
}

}  // namespace kautopsy::pytorch::bridge
