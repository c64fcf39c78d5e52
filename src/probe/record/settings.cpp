#include "probe/settings.h"

#include <array>

#include "base/environment.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

constexpr std::array numeric_variables{"ATEN_CPU_CAPABILITY",
                                       "CLOSE_MATMUL_K_SHIFT",
                                       "CUBLAS_WORKSPACE_CONFIG",
                                       "CUDA_VISIBLE_DEVICES",
                                       "DNNL_DEFAULT_FPMATH_MODE",
                                       "DNNL_MAX_CPU_ISA",
                                       "HCCL_DETERMINISTIC",
                                       "HIPBLASLT_ALLOW_TF32",
                                       "HIP_VISIBLE_DEVICES",
                                       "MKL_CBWR",
                                       "MKL_NUM_THREADS",
                                       "NCCL_ALGO",
                                       "NCCL_PROTO",
                                       "NVIDIA_TF32_OVERRIDE",
                                       "OCL_ICD_VENDORS",
                                       "OMP_NUM_THREADS",
                                       "ONEDNN_DEFAULT_FPMATH_MODE",
                                       "ONEDNN_MAX_CPU_ISA",
                                       "OPENBLAS_NUM_THREADS",
                                       "PL_GLOBAL_SEED",
                                       "POCL_DEVICES",
                                       "POCL_EXTRA_BUILD_FLAGS",
                                       "PYOPENCL_BUILD_OPTIONS",
                                       "PYOPENCL_CTX",
                                       "PYTHONHASHSEED",
                                       "TORCHDYNAMO_DISABLE",
                                       "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                       "TORCH_COMPILE_DISABLE",
                                       "TRITON_F32_DEFAULT",
                                       "TRITON_INTERPRET",
                                       "WORLD_SIZE"};

}  // namespace

store::Settings with_numeric_variables(store::Settings settings) {
  for (const char* name : numeric_variables)
    settings.all.push_back({name, environment_variable(name).value_or("")});
  return settings;
}

void record_settings(store::Settings settings) {
  recorder().log.keep(with_numeric_variables(std::move(settings)));
}

}  // namespace kautopsy::probe
