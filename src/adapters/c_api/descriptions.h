// Gives a task back to its runtime, in the structs of kautopsy.h.
#pragma once

#include <kautopsy/kautopsy.h>

#include "model/operator.h"

namespace kautopsy::probe::api {

// It owns all that it points to. `tensor_size` is the caller's sizeof(kautopsy_tensor).
const kautopsy_task* new_description(Operator task, size_t tensor_size);
void free_description(const kautopsy_task* task);

}  // namespace kautopsy::probe::api
