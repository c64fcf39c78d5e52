#include "opencl/twin_trials.h"

#include <fmt/core.h>
#include <unistd.h>

#include <sstream>
#include <system_error>

#include "opencl/layer.h"
#include "probe/companion.h"
#include "probe/process.h"
#include "probe/twins.h"
#include "store/blobs.h"
#include "store/codec.h"

namespace kautopsy::opencl {
namespace {

// Only the CPU's threaded devices: a launch with dummies must fault in no other process, nor on a GPU.
bool is_threaded_pocl_cpu(cl_device_id device) {
  const std::string name = info_text(next.clGetDeviceInfo, device, CL_DEVICE_NAME);
  return (info<cl_device_type>(next.clGetDeviceInfo, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0 &&
         (name.starts_with("pthread") || (name.starts_with("cpu") && !name.starts_with("cpu-minimal")));
}

std::string without_our_layer(const std::string& layers) {
  std::string kept;
  std::istringstream entries(layers);
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.ends_with("libkautopsy-opencl.so")) kept += (kept.empty() ? "" : ":") + entry;
  }
  return kept;
}

// The program's, since they steer its driver. With `driver`, loaders are told to take just that.
std::vector<std::string> helper_variables(const std::string& driver) {
  constexpr std::string_view layers = "OPENCL_LAYERS=";
  std::vector<std::string> variables;
  if (!driver.empty()) variables = {"OCL_ICD_VENDORS=" + driver, "OCL_ICD_FILENAMES=" + driver};
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    if (variable.starts_with(layers)) {
      const std::string others = without_our_layer(variable.substr(layers.size()));
      if (!others.empty()) variables.push_back(std::string(layers) + others);
    } else if (!variable.starts_with("KAUTOPSY_") && (driver.empty() || !variable.starts_with("OCL_ICD_"))) {
      variables.push_back(variable);
    }
  }
  return variables;
}

bool is_whole_outcome(std::string_view reply) { return !reply.empty() && unframed(reply.substr(1)); }

// Nothing if the helper has no such device, or had ended before.
std::optional<std::string> ask_helper(std::optional<probe::Companion>& helper, const std::string& request) {
  if (!helper) return std::nullopt;
  const std::chrono::milliseconds limit = probe::process_config().instrument_limit;
  const std::optional<std::string> reply = helper->exchange(request, limit, is_whole_outcome);
  if (reply && is_whole_outcome(*reply)) return reply->substr(1 + sizeof(uint64_t));
  helper.reset();
  if (!reply) {
    throw probe::Uncheckable(
        fmt::format("the driver took more than --instrument-limit {:g} to compile its checked form",
                    std::chrono::duration<double>(limit).count()));
  }
  if (!reply->empty()) throw probe::Uncheckable("the driver's compiler crashed on its checked form");
  return std::nullopt;
}

// The way to one compiler.
class TrialHelpers {
 public:
  std::optional<std::string> run(const Trial& trial, const std::string& driver) {
    const std::string request = framed(store::encode(trial));
    const std::lock_guard lock(mutex_);
    // A launch ends its helper. The builder stays, since a compiler's first build costs several times the
    // next.
    std::optional<probe::Companion> launcher;
    std::optional<probe::Companion>& helper = trial.global_size.empty() ? builder_ : launcher;
    if (auto outcome = ask_helper(helper, request)) return outcome;
    // The program may have brought a loader of its own, which finds drivers that the helper's does not.
    for (; way_ != Way::none; way_ = way_ == Way::same_variables ? Way::named_driver : Way::none) {
      try {
        helper.emplace(probe::Companion::path_of("kautopsy-opencl"), "trial",
                       helper_variables(way_ == Way::named_driver ? driver : ""));
      } catch (const std::system_error&) {
        return std::nullopt;
      }
      if (auto outcome = ask_helper(helper, request)) return outcome;
    }
    return std::nullopt;
  }

 private:
  enum class Way : uint8_t { same_variables, named_driver, none };

  std::mutex mutex_;
  std::optional<probe::Companion> builder_;
  Way way_ = Way::same_variables;
};

class AllTrialHelpers {
 public:
  TrialHelpers& of(const std::string& compiler) {
    const std::lock_guard lock(mutex_);
    return helpers_[compiler];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, TrialHelpers> helpers_;
};

}  // namespace

TwinTrials::TwinTrials(cl_device_id device, std::string source, std::string options, std::string kernel)
    : build_{compiler_identity(next.clGetDeviceInfo, device), std::move(source), std::move(options),
             std::move(kernel)} {
  auto* platform = info<cl_platform_id>(next.clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const bool is_pocl =
      info_text(next.clGetPlatformInfo, platform, CL_PLATFORM_NAME) == "Portable Computing Language";
  driver_ = driver_library_of(platform);
  // PoCL would compile the kernel once more for it, for groups of any size.
  build_.wants_binary = !is_pocl;
  compiles_at_launch_ = (is_pocl && is_threaded_pocl_cpu(device)) || is_llvmpipe(build_.compiler);
}

std::string TwinTrials::outcome_of(const Trial& trial) const {
  const std::string key = "trial " + store::content_hash(store::encode(trial));
  if (auto known = probe::answer_cache().recall(key)) return std::move(*known);
  std::optional<std::string> outcome =
      probe::PerProcess<AllTrialHelpers>::get().of(trial.compiler).run(trial, driver_);
  if (!outcome) return "";
  probe::answer_cache().remember(key, *outcome);
  return std::move(*outcome);
}

std::string TwinTrials::try_build() const { return outcome_of(build_); }

void TwinTrials::try_launch(const probe::LiveTask& launch) const {
  Trial trial = build_;
  trial.global_size = launch.global_size;
  trial.local_size = launch.local_size;
  trial.global_offset = launch.global_offset;
  for (const Argument& argument : launch.arguments) {
    const auto allocation = launch.needed<probe::Defined<Allocation>>(argument.allocation);
    trial.arguments.push_back({.value_size = argument.kind == ArgumentKind::value ? argument.bytes.size() : 0,
                               .is_image = allocation && allocation->image,
                               .is_sampler = argument.kind == ArgumentKind::sampler});
  }
  outcome_of(trial);
}

}  // namespace kautopsy::opencl
