// PyTorch as the probe sees it.
#pragma once

#include "probe/incidents.h"
#include "probe/probe.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

// Set once, before the first operator.
struct Installation {
  std::string interpreter;
  std::string version;
  std::string folder;  // of the package, with a slash
  const abi::Services* services = nullptr;
  std::vector<DType> dtypes;  // by abi::Tensor::dtype
};
Installation& installation();

inline const abi::Services& services() { return *installation().services; }
void use_services(const abi::Services& given);
DType dtype_of(int64_t code);

const probe::Runtime& runtime();

// Whether its numbers are out of the host's reach, or are treated so.
bool is_remote(abi::Device device);

}  // namespace kautopsy::pytorch
