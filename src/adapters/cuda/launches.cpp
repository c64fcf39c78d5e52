#include "cuda/code_images.h"
#include "cuda/command.h"
#include "cuda/tasks.h"

namespace kautopsy::cuda {
namespace {

void** extra_of() { return nullptr; }
void** extra_of(void** extra) { return extra; }

constexpr auto launch_kernel = [](const auto& next, CUfunction function, unsigned grid_x, unsigned grid_y,
                                  unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                  unsigned shared_size, CUstream stream, void** parameters, auto... extra) {
  // The cooperative form is the one without `extra`.
  const CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}};
  Enqueue enqueue(next, stream, {function, {&cooperative, 1 - sizeof...(extra)}});
  enqueue.begin([&](Command& command) {
    describe_launch({function,
                     {grid_x, grid_y, grid_z},
                     {block_x, block_y, block_z},
                     shared_size,
                     parameters,
                     extra_of(extra...)},
                    *command.task);
  });
  return enqueue.end(next(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_size, stream,
                          parameters, extra...));
};

constexpr auto launch_configured = [](const auto& next, const CUlaunchConfig* config, CUfunction function,
                                      void** parameters, void** extra) {
  if (config == nullptr) return next(config, function, parameters, extra);
  Enqueue enqueue(next, config->hStream,
                  {function, {config->attrs, config->attrs != nullptr ? config->numAttrs : 0}});
  enqueue.begin([&](Command& command) {
    describe_launch({function,
                     {config->gridDimX, config->gridDimY, config->gridDimZ},
                     {config->blockDimX, config->blockDimY, config->blockDimZ},
                     config->sharedMemBytes,
                     parameters,
                     extra},
                    *command.task);
  });
  return enqueue.end(next(config, function, parameters, extra));
};

// Their arguments and sizes were set by earlier calls. They are recorded without, so that they are still
// blamed.
constexpr auto launch_in_old_form = [](const auto& next, CUfunction function, auto... rest) {
  Enqueue enqueue(next, stream_among(rest...));
  enqueue.begin([&](Command& command) { describe_launch({.function = function}, *command.task); });
  return enqueue.end(next(function, rest...));
};

constexpr auto launch_on_devices = [](const auto& next, CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                      unsigned flags) {
  const CUresult result = next(launches, count, flags);
  if (result != CUDA_SUCCESS) return result;
  for (const CUDA_LAUNCH_PARAMS& launch : std::span(launches, count)) interrupt_stream(launch.hStream);
  guarded([&] { probe::unchecked("", std::string(next.name) + " is not recorded"); });
  return result;
};

constexpr auto unload_code = [](const auto& next, auto code) {
  const CUresult result = next(code);
  guarded([&] {
    forget_kernels();
    if (result == CUDA_SUCCESS) forget_image(code);
  });
  return result;
};

}  // namespace

void hook_launches(Hooks& hooks) {
  KAUTOPSY_HOOK(cuLaunchKernel, "", 4000, launch_kernel);
  KAUTOPSY_HOOK(cuLaunchCooperativeKernel, "", 9000, launch_kernel);
  KAUTOPSY_HOOK(cuLaunchKernelEx, "", 11060, launch_configured);
  KAUTOPSY_HOOK(cuLaunch, "", 2000, launch_in_old_form);
  KAUTOPSY_HOOK(cuLaunchGrid, "", 2000, launch_in_old_form);
  KAUTOPSY_HOOK(cuLaunchGridAsync, "", 2000, launch_in_old_form);
  KAUTOPSY_HOOK(cuLaunchCooperativeKernelMultiDevice, "", 9000, launch_on_devices);
  KAUTOPSY_HOOK(cuModuleUnload, "", 2000, unload_code);
  KAUTOPSY_HOOK(cuLibraryUnload, "", 12000, unload_code);
}

}  // namespace kautopsy::cuda
