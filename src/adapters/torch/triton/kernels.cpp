#include "torch/triton/kernels.h"

#include <set>

#include "nonfinite/specials.h"
#include "probe/probe.h"
#include "probe/threads.h"
#include "simulator/triton.h"
#include "store/blobs.h"

namespace kautopsy::pytorch {
namespace {

// They outlive a fork, as the Python side's handles do. Only a thread with Python's lock changes them.
struct KnownKernels {
  std::map<std::string, Facts> by_hash;
  std::atomic<const std::set<std::string>*> python_operators = new std::set<std::string>;
};

KnownKernels& known_kernels() {
  static auto* const all = new KnownKernels;
  return *all;
}

std::shared_ptr<const TritonKernel> read_kernel(std::string ir, size_t argument_count) {
  auto kernel = std::make_shared<TritonKernel>(TritonKernel{std::move(ir)});
  try {
    if (kernel->ir.empty())
      throw simulator::Unsupported("no Python source from which Triton makes its IR again");
    simulator::Kernel lowered = simulator::kernel_from_triton(kernel->ir);
    if (lowered.parameters.size() + 3 > argument_count)
      throw simulator::Unsupported("arguments of an unknown kind");
    kernel->executable = std::make_unique<simulator::Executable>(std::move(lowered));
  } catch (const simulator::Unsupported& problem) {
    kernel->problem = problem.what();
  }
  return kernel;
}

Role role_of_parameter(const TritonKernel& kernel, size_t slot) {
  if (!kernel.executable) return Role::inout;
  const std::vector<simulator::KernelParameter>& parameters = kernel.executable->kernel.parameters;
  if (slot >= parameters.size() || !parameters[slot].is_pointer) return Role::input;
  if (parameters[slot].is_written) return parameters[slot].is_read ? Role::inout : Role::output;
  return parameters[slot].is_read ? Role::input : Role::workspace;
}

const Facts* define_kernel(const char* name, const char* ir, std::span<const char* const> texts) {
  std::string whole = std::string(name) + ir;
  for (const char* text : texts) whole.append("\n").append(text);
  const auto [known, is_new] = known_kernels().by_hash.try_emplace(store::content_hash(whole));
  Facts& facts = known->second;
  if (!is_new) return &facts;
  facts = {.name = name, .may_fault = true, .kernel = read_kernel(ir, texts.size() / 2)};
  // Its code may mask what it is given, as attention does with -Inf.
  facts.disposal = Disposal::discards_neginf;
  for (size_t slot = 0; slot < texts.size() / 2; ++slot) {
    facts.parameters.push_back(
        {texts[2 * slot], texts[(2 * slot) + 1], role_of_parameter(*facts.kernel, slot)});
    facts.writes_arguments = facts.writes_arguments || is_written(facts.parameters.back().role);
  }
  return &facts;
}

}  // namespace

bool may_launch_kernels(const Facts& facts) {
  return !facts.is_torchs_own && !facts.kernel &&
         known_kernels().python_operators.load()->contains(facts.name);
}

std::vector<abi::Scalar> bare_pointers_in(const abi::Call& launch) {
  std::vector<abi::Scalar> found;
  const auto& executable = launch.facts->kernel->executable;
  for (const abi::Scalar& scalar : std::span(launch.scalars, executable ? launch.scalar_count : 0)) {
    const std::vector<simulator::KernelParameter>& parameters = executable->kernel.parameters;
    if (scalar.slot < parameters.size() && parameters[scalar.slot].is_pointer) found.push_back(scalar);
  }
  return found;
}

bool reaches_beyond_its_tensors(const abi::Call& launch) {
  const auto& executable = launch.facts->kernel->executable;
  return executable && (executable->kernel.makes_pointers || !bare_pointers_in(launch).empty());
}

void explain_stores(const Facts& facts, std::vector<probe::Operand>& operands) {
  const auto bit_of = [](size_t slot) { return uint64_t{1} << std::min<size_t>(slot, 63); };
  for (probe::Operand& operand : operands) {
    const size_t slot =
        std::ranges::find(facts.parameters, operand.tensor.name, &Slot::name) - facts.parameters.begin();
    operand.argument_bit = bit_of(slot);
    if (!is_written(operand.tensor.role)) continue;
    // It may leave what was there. Of a mere output, only the values that are not finite matter.
    if (operand.tensor.role == Role::output && operand.before) {
      probe::Reading counts = *operand.before;
      const Statistics all = counts.contents.statistics.value_or(Statistics{});
      counts.contents.statistics = {all.count, all.nan, all.posinf, all.neginf};
      operand.before = all.nonfinite() > 0 ? std::make_shared<probe::Reading>(counts) : nullptr;
    }
    if (operand.before) operand.tensor.role = Role::inout;
    operand.explanations.moves_from = operand.argument_bit;
    const auto& executable = facts.kernel->executable;
    if (!executable) operand.explanations.flow = Flow::opaque;
    if (!executable || slot >= executable->kernel.parameters.size()) continue;
    const simulator::KernelParameter& parameter = executable->kernel.parameters[slot];
    for (const uint32_t source : parameter.copied_parameters)
      operand.explanations.moves_from |= bit_of(source);
    for (const double constant : parameter.stored_constants)
      operand.explanations.of_value[special_of(constant).value_or(Special::nan)] = Source::constant;
  }
}

}  // namespace kautopsy::pytorch

// These need Python's lock.
extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

// Each argument's name is followed by its type.
const Facts* kautopsy_torch_define_kernel(const char* name, const char* ir, const char* const* texts,
                                          uint32_t count) {
  return probe::guarded([&] { return define_kernel(name, ir, {texts, 2 * size_t{count}}); });
}

void kautopsy_torch_pass_over(const char* const* operators, uint32_t count) {
  // Other threads may be reading the set that it replaces.
  probe::guarded(
      [&] { known_kernels().python_operators = new std::set<std::string>(operators, operators + count); });
}
}
