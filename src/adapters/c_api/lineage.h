// Follows values that are not finite through each device's memory, by address.
#pragma once

#include "model/description.h"
#include "probe/nonfinite.h"
#include "probe/readouts.h"

namespace kautopsy::probe::api {

// conclude(), for operands in the order of the task's tensors. It sets their extents and provenance.
void conclude_by_address(Inspected& inspected, const Description& task);

// For a launch that was not judged. `error` is the incident of its overflow, or 0.
void note_unjudged_outputs(const TaskRef& launch, const Description& task, Id error);

// A launch has ended without either, so any memory may have been written.
void note_unfollowed_launch();

}  // namespace kautopsy::probe::api
