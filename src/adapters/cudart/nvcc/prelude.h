// `kautopsy nvcc` includes this in every CUDA file, after the toolkit's headers.
#pragma once
#pragma clang system_header

// Clang has this attribute only for HIP.
#undef __managed__
#define __managed__ __attribute__((device, annotate("kautopsy.managed")))

#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
