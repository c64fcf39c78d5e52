#include "core/job.h"

#include <fmt/core.h>

#include <charconv>

#include "core/environment.h"

namespace kautopsy {

std::optional<uint32_t> current_rank() {
  // The innermost launcher first: torchrun often runs under srun.
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const std::string text = environment_variable(name).value_or("");
    uint32_t rank = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), rank);
    if (error == std::errc{} && *end == '\0') return rank;
  }
  return std::nullopt;
}

std::string current_job_key() {
  if (!current_rank()) return {};
  std::string key = "job";
  for (const char* name :
       {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "PMIX_NAMESPACE",
        "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
    if (const auto value = environment_variable(name)) key += fmt::format(" {}={}", name, *value);
  }
  return key;
}

}  // namespace kautopsy
