// Where a described tensor lies, and reading it from its device.
#pragma once

#include "model/operator.h"
#include "probe/nonfinite.h"
#include "probe/readouts.h"

namespace kautopsy::probe::api {

// The addresses that it covers; nothing if a size or an address overflows.
std::optional<Range> span_of(const Tensor& tensor);

// These two need a tensor that has a span.
uint64_t packed_size(const Tensor& tensor);
bool is_packed(const Tensor& tensor);

// Gives each a name of its own. That waits for a launch, since names would make every stored task larger.
void name_tensors(std::vector<Tensor>& tensors);

// Scans, hashes and saves it in bounded memory. What fails is told in the result.
Contents save_from_device(uint32_t device, const Tensor& tensor);

}  // namespace kautopsy::probe::api
