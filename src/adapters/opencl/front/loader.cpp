// A libOpenCL.so.1 that adds layers to a loader that has none, such as NVIDIA's or ROCm's. That one still
// finds the drivers, so the program sees the same platforms in the same order.
//
// The loader behind it is named by an entry of LD_LIBRARY_PATH that is a file, which the dynamic linker
// skips. A variable of its own could be lost by a launcher that passes on only that one.
#include "opencl/cl.h"
// The layers' header needs the definitions of the one above.
#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <tuple>
#include <type_traits>

#include "opencl/entries.h"

namespace kautopsy::opencl {
namespace {

constexpr cl_uint entry_count = sizeof(cl_icd_dispatch) / sizeof(void*);

// From the path as it was when the process started, since a program may change its variables.
void* open_loader_behind() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes{};
  if (dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return nullptr;
  std::vector<Dl_serinfo> room((sizes.dls_size / sizeof sizes) + 1, sizes);
  if (dlinfo(program, RTLD_DI_SERINFO, room.data()) != 0) return nullptr;
  for (const Dl_serpath& entry : std::span(&room.front().dls_serpath[0], sizes.dls_cnt)) {
    struct stat status{};
    if (std::strstr(entry.dls_name, "/libOpenCL") != nullptr && stat(entry.dls_name, &status) == 0 &&
        S_ISREG(status.st_mode))
      return dlopen(entry.dls_name, RTLD_LAZY | RTLD_LOCAL);
  }
  return nullptr;
}

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// A layer keeps a pointer to the table beneath it, so no table is ever freed.
const cl_icd_dispatch* with_layer(const std::string& path, const cl_icd_dispatch* beneath) {
  void* layer = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  auto* start = layer != nullptr ? function_in<decltype(clInitLayer)>(layer, "clInitLayer") : nullptr;
  cl_uint count = 0;
  const cl_icd_dispatch* own = nullptr;
  if (start == nullptr || start(entry_count, beneath, &count, &own) != CL_SUCCESS) return beneath;
  auto* table = new cl_icd_dispatch(*beneath);
  for (cl_uint index = 0; index < std::min(count, entry_count); ++index) {
    if (void* entry = reinterpret_cast<void* const*>(own)[index])
      reinterpret_cast<void**>(table)[index] = entry;
  }
  return table;
}

const cl_icd_dispatch* load() {
  auto* functions = new cl_icd_dispatch{};
  void* loader = open_loader_behind();
  if (loader == nullptr) {
    static_cast<void>(std::fputs(
        "kautopsy: the OpenCL loader that LD_LIBRARY_PATH named is gone, so no call works\n", stderr));
    return functions;
  }
#define ENTRY(name) functions->name = function_in<decltype(name)>(loader, #name);
  KAUTOPSY_OPENCL_ENTRIES(ENTRY)
#undef ENTRY
  const cl_icd_dispatch* table = functions;
  const char* list = std::getenv("OPENCL_LAYERS");  // NOLINT(concurrency-mt-unsafe): as every loader does
  std::istringstream layers(list != nullptr ? list : "");
  for (std::string path; std::getline(layers, path, ':');) {
    if (!path.empty()) table = with_layer(path, table);
  }
  return table;
}

const cl_icd_dispatch& outermost() {
  static const cl_icd_dispatch* const table = load();
  return *table;
}

// For a function that is newer than the loader.
template <class Result, class... Arguments>
Result refuse([[maybe_unused]] Arguments... arguments) {
  using Last = std::tuple_element_t<sizeof...(Arguments), std::tuple<void, Arguments...>>;
  if constexpr (std::is_same_v<Result, cl_int>) {
    return CL_INVALID_OPERATION;
  } else {
    if constexpr (std::is_same_v<Last, cl_int*>) {
      if (cl_int* code = std::get<sizeof...(Arguments) - 1>(std::tuple(arguments...)))
        *code = CL_INVALID_OPERATION;
    }
    return Result();
  }
}

template <auto Entry, class Function>
struct Forwarder;

template <auto Entry, class Result, class... Arguments>
struct Forwarder<Entry, Result(Arguments...)> {
  static Result CL_API_CALL call(Arguments... arguments) {
    const auto function = outermost().*Entry;
    return function != nullptr ? function(arguments...) : refuse<Result>(arguments...);
  }
};

}  // namespace
}  // namespace kautopsy::opencl

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the name
// An indirect function can be defined without spelling out its parameters.
#define ENTRY(name)                                                                   \
  extern "C" {                                                                        \
  [[gnu::visibility("hidden")]] decltype(name)* choose_##name() {                     \
    return kautopsy::opencl::Forwarder<&cl_icd_dispatch::name, decltype(name)>::call; \
  }                                                                                   \
  [[gnu::ifunc("choose_" #name)]] decltype(name) name;                                \
  }
KAUTOPSY_OPENCL_ENTRIES(ENTRY)
#undef ENTRY
// NOLINTEND(bugprone-macro-parentheses)
