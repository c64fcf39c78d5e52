// Which operator last wrote each of the host's newest tensors of indices, for when one is out of range.
#pragma once

#include "torch/facts.h"
#include "torch/sites.h"

namespace kautopsy::pytorch {

struct IndexWriter {
  const Facts* facts = nullptr;
  const Site* site = nullptr;
  uint64_t launch = 0;
};

bool may_hold_indices(const abi::Tensor& tensor);
// It depends only on the operator, and on its tensors' types and devices.
bool writes_indices(const abi::Call& call);

// For an operator that writes_indices(), once it has returned.
void note_index_writer(const abi::Call& call, uint64_t launch);
std::optional<IndexWriter> index_writer_of(const abi::Tensor& tensor);

}  // namespace kautopsy::pytorch
