// What an operator's schema and name say of it.
#pragma once

#include "model/tensor.h"
#include "torch/bridge/abi.h"

namespace kautopsy::pytorch {

enum class Kind : uint8_t {
  computes,
  moves,      // it stores only values of its arguments, and constants
  negates,    // the same, but for their signs
  allocates,  // and leaves the memory as it is
  adopts,     // memory that was filled outside of any operator
  reshapes,   // without touching the numbers
  collective,
  region,  // compiled or captured, and opaque
};

constexpr bool is_written(Role role) { return role == Role::output || role == Role::inout; }

struct Slot {
  std::string name;
  std::string type;
  Role role = Role::input;
};

struct Facts {
  std::string name;
  std::string overload;
  Kind kind = Kind::computes;
  bool is_pointwise = false;
  bool writes_arguments = false;
  bool updates_loss_scale = false;
  bool waits_for_device = false;
  bool lets_inputs_go = false;  // they cannot be read afterwards
  bool is_torchs_own = false;
  bool may_fault = false;  // on a device, by its arguments' values or by code that is not torch's
  std::optional<uint16_t> non_blocking_slot;
  std::vector<Slot> parameters;
  std::vector<std::string> results;

  Role role_of(const abi::Tensor& tensor) const;
  // "self", "tensors[2]", "result".
  std::string name_of(const abi::Tensor& tensor) const;
};

// Null for an operator that is passed over.
const Facts* define_operator(const abi::Schema& schema);

}  // namespace kautopsy::pytorch
