#include "config/job.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "base/environment.h"

namespace kautopsy {
namespace {

struct Launcher {
  const char* rank;
  const char* size;
};

// The innermost first: torchrun often runs under srun.
constexpr auto launchers = std::to_array<Launcher>({{"RANK", "WORLD_SIZE"},
                                                    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
                                                    {"PMI_RANK", "PMI_SIZE"},
                                                    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}});

std::optional<uint32_t> number_in(const char* variable) {
  const std::string text = environment_variable(variable).value_or("");
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && *end == '\0' ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<uint32_t> current_rank() {
  for (const Launcher& launcher : launchers) {
    if (const auto rank = number_in(launcher.rank)) return rank;
  }
  return std::nullopt;
}

uint32_t current_job_size() {
  for (const Launcher& launcher : launchers) {
    if (number_in(launcher.rank)) return number_in(launcher.size).value_or(0);
  }
  return 0;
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
