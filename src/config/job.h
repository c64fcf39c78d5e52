// The parallel job that a launcher (torchrun, mpirun, srun) made this process part of.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kautopsy {

std::optional<uint32_t> current_rank();
// How many ranks it has; 0 if the launcher does not say.
uint32_t current_job_size();

// Equal in all ranks of one job, and empty outside a job. A later job may have the same key.
std::string current_job_key();

}  // namespace kautopsy
