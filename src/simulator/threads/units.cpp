// The code that the program has loaded.
#include <unordered_map>

#include "simulator/threads/launch.h"

namespace kautopsy::threads {
namespace {

struct Units {
  std::mutex mutex;
  std::unordered_map<const void*, const KernelCode*> kernels;
  std::unordered_map<const void*, const void*> checked_forms;
  std::vector<Variable*> loose_shared;
};

Units& units() {
  static auto* const all = new Units;
  return *all;
}

}  // namespace

void add_unit(const UnitCode& unit) {
  Units& known = units();
  const std::lock_guard lock(known.mutex);
  for (const KernelCode& kernel : unit.kernels.all()) known.kernels.emplace(kernel.stub, &kernel);
  for (const auto& [plain, checked] : unit.functions.all()) known.checked_forms.emplace(plain, checked);
  for (Variable* variable : unit.loose_shared.all()) known.loose_shared.push_back(variable);
  for (const Variable* variable : unit.variables.all()) {
    if (variable->size != 0) regions().adopt(variable->address, variable->size, variable->space, variable);
  }
}

const KernelCode* kernel_with_stub(const void* stub) {
  const std::lock_guard lock(units().mutex);
  const auto found = units().kernels.find(stub);
  return found != units().kernels.end() ? found->second : nullptr;
}

std::vector<const KernelCode*> kernels_named(std::string_view symbol) {
  const std::lock_guard lock(units().mutex);
  std::vector<const KernelCode*> found;
  for (const auto& [stub, kernel] : units().kernels) {
    if (kernel->symbol == symbol) found.push_back(kernel);
  }
  return found;
}

const void* checked_form_of(const void* function) {
  const std::lock_guard lock(units().mutex);
  const auto found = units().checked_forms.find(function);
  return found != units().checked_forms.end() ? found->second : nullptr;
}

std::vector<Variable*> shared_variables_of(const KernelCode& kernel) {
  std::vector<Variable*> variables(kernel.shared.all().begin(), kernel.shared.all().end());
  if ((kernel.flags & KernelCode::calls_unknown) == 0) return variables;
  const std::lock_guard lock(units().mutex);
  for (Variable* variable : units().loose_shared) {
    if (std::ranges::find(variables, variable) == variables.end()) variables.push_back(variable);
  }
  return variables;
}

}  // namespace kautopsy::threads
