// `kautopsy nvcc` includes this in every CUDA file.
#pragma once
#pragma clang system_header

#include <__clang_cuda_math_forward_declares.h>
#define __CUDACC__
#include <stdlib.h>
#undef __CUDACC__

// CUDA 13's headers include <new> before Clang has declared what the device's `new` calls.
extern "C" __attribute__((device, nothrow, malloc)) void* malloc(__SIZE_TYPE__);
extern "C" __attribute__((device, nothrow)) void free(void*);

#include <__clang_cuda_runtime_wrapper.h>

// nvcc includes these everywhere.
#include <math.h>
#include <time.h>

// Clang's headers lack these. The hints to caches mean nothing here.
#define KAUTOPSY_LOAD(name)           \
  template <class T>                  \
  __device__ T name(const T* place) { \
    return *place;                    \
  }
#define KAUTOPSY_STORE(name)                             \
  template <class T>                                     \
  __device__ void name(T* place, __remove_cv(T) value) { \
    *place = value;                                      \
  }
KAUTOPSY_LOAD(__ldca)
KAUTOPSY_LOAD(__ldlu)
KAUTOPSY_STORE(__stcg)
KAUTOPSY_STORE(__stcs)
KAUTOPSY_STORE(__stwb)
#undef KAUTOPSY_LOAD
#undef KAUTOPSY_STORE
inline __device__ float __tanhf(float x) { return tanhf(x); }

// The headers of later releases leave these to the compiler.
#define KAUTOPSY_DOT(name, Number, instruction)                                          \
  extern "C" inline __device__ Number __nv_##name##_impl(Number a, Number b, Number c) { \
    asm(instruction " %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));                      \
    return c;                                                                            \
  }
KAUTOPSY_DOT(idp4a_s_s, int, "dp4a.s32.s32")
KAUTOPSY_DOT(idp4a_u_u, unsigned, "dp4a.u32.u32")
KAUTOPSY_DOT(idp2a_lo_s_s, int, "dp2a.lo.s32.s32")
KAUTOPSY_DOT(idp2a_lo_u_u, unsigned, "dp2a.lo.u32.u32")
KAUTOPSY_DOT(idp2a_hi_s_s, int, "dp2a.hi.s32.s32")
KAUTOPSY_DOT(idp2a_hi_u_u, unsigned, "dp2a.hi.u32.u32")
#undef KAUTOPSY_DOT

// Clang has this attribute only for HIP.
#undef __managed__
#define __managed__ __attribute__((device, annotate("kautopsy.managed")))

// nvcc gives these to the host too.
#define KAUTOPSY_ORDER(Result, A, B)                                                                       \
  inline __host__ Result min(A a, B b) { return (Result)b < (Result)a || a != a ? (Result)b : (Result)a; } \
  inline __host__ Result max(A a, B b) { return (Result)a < (Result)b || a != a ? (Result)b : (Result)a; }
#define KAUTOPSY_ORDERS(Lesser, Greater)   \
  KAUTOPSY_ORDER(Lesser, Lesser, Lesser)   \
  KAUTOPSY_ORDER(Greater, Lesser, Greater) \
  KAUTOPSY_ORDER(Greater, Greater, Lesser) \
  KAUTOPSY_ORDER(Greater, Greater, Greater)
KAUTOPSY_ORDERS(int, unsigned)
KAUTOPSY_ORDERS(long, unsigned long)
KAUTOPSY_ORDERS(long long, unsigned long long)
KAUTOPSY_ORDERS(float, double)
#undef KAUTOPSY_ORDERS
#undef KAUTOPSY_ORDER

#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0
