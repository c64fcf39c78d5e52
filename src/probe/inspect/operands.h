// Turns a launch's arguments into tensors, by what is known of its kernel.
#pragma once

#include "model/signature.h"
#include "probe/nonfinite.h"

namespace kautopsy::probe {

// The kernel's signature, or the little that the driver tells.
struct KernelUse {
  KernelUse(const Kernel& kernel, std::optional<Signature> signature, std::string why_not);

  std::vector<ParameterUse> parameters;
  bool follows_pointers = false;
  std::string problem;  // why there is no signature
};

Region region_of(std::shared_ptr<Memory> memory, uint64_t offset);

// A launch's arguments that are in memory.
std::vector<Region> regions_of(const Flight& launch);

// One for each field of the elements of `regions[index]`. They lack their provenance and readings.
void add_operands(const LiveTask& launch, const KernelUse& use, std::span<const Region> regions, size_t index,
                  std::vector<Operand>& operands);

std::vector<ScalarOperand> nonfinite_scalars(const LiveTask& launch, const KernelUse& use);

}  // namespace kautopsy::probe
