// One entry of a dump, between its reader and the run.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "importers/formats/stored_tensor.h"
#include "model/operator.h"
#include "nonfinite/specials.h"
#include "store/definition.h"

namespace kautopsy::importers {

// What is known of a tensor besides its contents.
struct TensorHints {
  FirstIndices first;
  bool may_have_padding = false;
};

// Whom a collective or a transfer is with, as far as the dump says.
struct Peers {
  std::string group;
  std::vector<uint32_t> ranks;
  std::optional<uint32_t> source;
  std::optional<uint32_t> destination;
};

struct Launch {
  Task task;
  std::vector<store::DefinitionRef> needs;
  std::vector<Tensor> tensors;
  std::vector<TensorHints> hints;  // one for each tensor

  std::string type;
  std::optional<std::string> module;
  Phase phase = Phase::forward;
  OperatorLevel level = OperatorLevel::framework;
  bool is_module = false;
  bool lacks_inputs = false;
  std::optional<Peers> peers;  // if it communicates
  BySpecial<bool> has_argument;
  std::vector<std::string> overflows;  // what its device signalled

  void add(Tensor tensor, Contents contents, TensorHints tensor_hints = {}) {
    (tensor.role == Role::output ? tensor.after : tensor.before) = std::move(contents);
    tensors.push_back(std::move(tensor));
    hints.push_back(tensor_hints);
  }
};

// An imported tensor is known at one moment.
inline const Contents& contents_of(const Tensor& tensor) {
  static const Contents none;
  if (tensor.after) return *tensor.after;
  return tensor.before ? *tensor.before : none;
}

}  // namespace kautopsy::importers
