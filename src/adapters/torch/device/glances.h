// A glance is a scan that takes one of torch's operators. It tells whether a tensor has a NaN or an infinity,
// and not how many or where.
#pragma once

#include "torch/device/result_pool.h"
#include "torch/readouts.h"

namespace kautopsy::pytorch {

// Whether the options leave a device that has no kernel of ours to glances.
bool glances_suffice();

Ticket ticket_for_glance(const abi::Tensor& tensor, probe::Depth depth, ResultPool::Room room);

// An input needs no glance of its own if an operator's output had the same numbers.
void remember_glance(const abi::Tensor& tensor, const Ticket& ticket);
std::optional<Ticket> recall_glance(const abi::Tensor& tensor, probe::Depth depth);
// Before the call runs, for all that it may write.
void forget_glances(const abi::Call& call);

}  // namespace kautopsy::pytorch
