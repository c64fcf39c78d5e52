// Exports what the driver exports. Each symbol jumps to the driver's own, or to our hook.
#include <dlfcn.h>

#include <algorithm>
#include <span>
#include <string>

#include "cuda/hooks.h"

// A jump leaves the arguments alone, so it needs no signature.
#define KAUTOPSY_EXPORT(name)                                                                            \
  ".text; .globl " #name "; .type " #name ", @function; " #name ": endbr64; jmp *1f(%rip); .size " #name \
  ", . - " #name "; .section .rodata; 2: .asciz \"" #name "\"; .data; 1: .quad 0, 2b\n"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"
asm(".pushsection .data; .balign 8; kautopsy_exports_begin:\n"
#include "entry_points.inc"
    "kautopsy_exports_end: .popsection");
#pragma GCC diagnostic pop

namespace kautopsy::cuda {

struct Export {
  void* target;
  const char* name;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): they are the labels above
[[gnu::visibility("hidden")]] extern Export exports_begin[] asm("kautopsy_exports_begin");
[[gnu::visibility("hidden")]] extern Export exports_end[] asm("kautopsy_exports_end");
// NOLINTEND(modernize-avoid-c-arrays)

namespace {

// The first with cuStreamGetCaptureInfo_v3, kernels' names and their parameters' layout.
constexpr int oldest_driver = 12040;
constexpr int first_per_thread_version = 7000;

CUresult lack_entry() { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult lack_driver() { return CUDA_ERROR_NO_DEVICE; }

// What cuGetProcAddress hands out for an entry that we hook.
struct Alias {
  std::string_view name;
  void* function;
  void* wrapper;
};

std::vector<Alias>& aliases() {
  static auto* const all = new std::vector<Alias>;
  return *all;
}

// The driver chooses among the forms of a call. Where it chooses one that we know, it gives the same address.
void* wrapper_for(std::string_view name, void* function, int version) {
  bool is_hooked = false;
  for (const Alias& alias : aliases()) {
    if (alias.name != name) continue;
    if (alias.function == function) return alias.wrapper;
    is_hooked = true;
  }
  if (is_hooked && version > CUDA_VERSION)
    probe::unchecked("", std::string(name) + " is not followed in a form that is newer than this kautopsy");
  return function;
}

constexpr auto look_up = [](const auto& next, const char* name, void** function, int version, auto... rest) {
  const CUresult result = next(name, function, version, rest...);
  if (result == CUDA_SUCCESS && *function != nullptr)
    guarded([&] { *function = wrapper_for(name, *function, version); });
  return result;
};

std::span<Export> exports() { return {&exports_begin[0], &exports_end[0]}; }

void install(const Hook& hook, const std::string& symbol) {
  const auto exported =
      std::ranges::find_if(exports(), [&](const Export& one) { return one.name == symbol; });
  void* function = exported != exports().end() ? driver_symbol(symbol.c_str()) : nullptr;
  if (function == nullptr) return;
  *hook.entry = {hook.name, function, hook.is_per_thread};
  exported->target = hook.wrapper;
  aliases().push_back({hook.name, function, hook.wrapper});
  void* handed_out = nullptr;
  const int version = hook.is_per_thread ? std::max(hook.version, first_per_thread_version) : hook.version;
  const cuuint64_t flags =
      hook.is_per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
  if (driver().cuGetProcAddress(hook.name, &handed_out, version, flags, nullptr) == CUDA_SUCCESS &&
      handed_out != function)
    aliases().push_back({hook.name, handed_out, hook.wrapper});
}

void install_hooks() {
  int version = 0;
  if (driver().cuDriverGetVersion(&version) != CUDA_SUCCESS || version < oldest_driver) {
    probe::unchecked("", "CUDA is not recorded: that needs a driver for CUDA 12.4 or later");
    return;
  }
  Hooks hooks;
  KAUTOPSY_HOOK(cuGetProcAddress, "", 11030, look_up);
  KAUTOPSY_HOOK(cuGetProcAddress, "_v2", 12000, look_up);
  for (const auto add : {hook_allocations, hook_code_images, hook_contexts, hook_graph_nodes, hook_graphs,
                         hook_launches, hook_transfers, hook_waits})
    add(hooks);
  for (const Hook& hook : hooks) {
    const std::string symbol = std::string(hook.name) + hook.suffix;
    if (hook.is_per_thread) {
      install(hook, symbol + "_ptsz");
      install(hook, symbol + "_ptds");
    } else {
      install(hook, symbol);
    }
  }
}

[[gnu::constructor]] void start_forwarding() {
  const bool has_driver = load_driver();
  for (Export& one : exports()) {
    one.target = has_driver ? driver_symbol(one.name) : reinterpret_cast<void*>(lack_driver);
    if (one.target == nullptr) one.target = reinterpret_cast<void*>(lack_entry);
  }
  if (probe::attach(runtime())) {
    guarded([&] {
      if (has_driver) install_hooks();
      if (!has_driver) probe::unchecked("", "CUDA is not recorded: no libcuda.so.1 but kautopsy's was found");
    });
  }
  // The symbols that the driver lacks are no error of the program's dlopen.
  dlerror();
}

}  // namespace
}  // namespace kautopsy::cuda
