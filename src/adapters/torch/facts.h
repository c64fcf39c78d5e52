// What an operator's schema and name say of it.
#pragma once

#include <memory>

#include "model/operator_traits.h"
#include "torch/audit/traits.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

struct TritonKernel;

struct Slot {
  std::string name;
  std::string type;
  Role role = Role::input;
};

struct Facts {
  std::string name;
  std::string overload;
  Flow flow = Flow::computes;
  ErrorGrowth error_growth = ErrorGrowth::general;
  Disposal disposal = Disposal::absorbs;
  bool is_collective = false;
  bool is_pointwise = false;
  bool writes_arguments = false;
  bool updates_loss_scale = false;
  bool waits_for_device = false;
  bool lets_inputs_go = false;  // they cannot be read afterwards
  bool is_torchs_own = false;
  bool may_fault = false;  // on a device, by its arguments' values or by code that is not torch's
  bool is_view = false;    // it never copies
  AuditTraits audit;
  std::optional<uint16_t> non_blocking_slot;
  std::vector<Slot> parameters;
  std::vector<std::string> results;
  // Null for an operator. A kernel may write any part of an output, and leave the rest.
  std::shared_ptr<const TritonKernel> kernel;

  Role role_of(const abi::Tensor& tensor) const;
  // "self", "tensors[2]", "result".
  std::string name_of(const abi::Tensor& tensor) const;
};

// Null for an operator that is passed over.
const Facts* define_operator(const abi::Schema& schema);

}  // namespace kautopsy::pytorch
