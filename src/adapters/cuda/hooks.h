// A hook passes the program's call on unchanged, and records beside it.
#pragma once

#include <exception>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "cuda/driver.h"
#include "cuda/faults.h"
#include "probe/probe.h"

namespace kautopsy::cuda {

const probe::Runtime& runtime();

using probe::guarded;

struct Entry {
  const char* name = nullptr;
  void* function = nullptr;  // the driver's
  bool is_per_thread = false;

  // What a null stream means depends on how the program was compiled.
  CUstream stream(CUstream given) const {
    if (given != nullptr) return given;
    return is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;  // NOLINT(performance-no-int-to-ptr)
  }
};

// What a handler gets before the call's own arguments.
template <class... Arguments>
struct Next : Entry {
  CUresult operator()(Arguments... arguments) const {
    return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
  }
};

// Null for a call that has none, and so uses the default stream.
template <class... Arguments>
CUstream stream_among(Arguments... arguments) {
  if constexpr ((std::is_same_v<Arguments, CUstream> || ...)) {
    return std::get<CUstream>(std::tuple(arguments...));
  } else {
    (static_cast<void>(arguments), ...);
    return nullptr;
  }
}

inline uint64_t address_of(CUdeviceptr pointer) { return pointer; }
inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

struct Hook {
  const char* name;
  const char* suffix;  // of its symbol
  int version;         // of CUDA, which brought this form of it
  bool is_per_thread;
  Entry* entry;
  void* wrapper;
};
using Hooks = std::vector<Hook>;

template <class Tag, class Handler, bool IsPerThread, class... Arguments>
struct Wrapper {
  static inline Next<Arguments...> next;

  static CUresult call(Arguments... arguments) noexcept {
    const probe::InRuntime in_runtime;
    const CUresult result = Handler{}(next, arguments...);
    if (result != CUDA_SUCCESS) note_error(next.name, result);
    return result;
  }
};

template <class Tag, class Handler, class... Arguments>
void add_hook(Hooks& hooks, Tag /*unique*/, CUresult (* /*signature*/)(Arguments...), const char* name,
              const char* suffix, int version, Handler /*stateless*/) {
  using Legacy = Wrapper<Tag, Handler, false, Arguments...>;
  using PerThread = Wrapper<Tag, Handler, true, Arguments...>;
  hooks.push_back({name, suffix, version, false, &Legacy::next, reinterpret_cast<void*>(&Legacy::call)});
  hooks.push_back({name, suffix, version, true, &PerThread::next, reinterpret_cast<void*>(&PerThread::call)});
}

// Old forms that clients still ask for by name. The header declares them only for the driver's own build.
// NOLINTBEGIN(readability-identifier-naming)
using PFN_cuCtxDestroy_v2000 = PFN_cuCtxDestroy_v4000;
using PFN_cuDevicePrimaryCtxRelease_v7000 = PFN_cuDevicePrimaryCtxRelease_v11000;
using PFN_cuDevicePrimaryCtxReset_v7000 = PFN_cuDevicePrimaryCtxReset_v11000;
using PFN_cuGraphInstantiate_v10000 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);
using PFN_cuGraphInstantiate_v11000 = PFN_cuGraphInstantiate_v10000;
// NOLINTEND(readability-identifier-naming)

// Takes the signature from cudaTypedefs.h, so a wrong version does not compile.
#define KAUTOPSY_HOOK(name, suffix, version, handler) \
  add_hook(hooks, [] {}, PFN_##name##_v##version{}, #name, suffix, version, handler)

// Each adds the entries that its file deals with.
void hook_allocations(Hooks& hooks);
void hook_code_images(Hooks& hooks);
void hook_contexts(Hooks& hooks);
void hook_graph_nodes(Hooks& hooks);
void hook_graphs(Hooks& hooks);
void hook_launches(Hooks& hooks);
void hook_transfers(Hooks& hooks);
void hook_waits(Hooks& hooks);

}  // namespace kautopsy::cuda
