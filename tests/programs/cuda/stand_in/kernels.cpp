#include <chrono>
#include <cstring>
#include <sstream>
#include <thread>

#include "device.h"

using namespace stand_in;

namespace {

template <class Value>
Value parameter(const char* parameters, size_t offset) {
  Value value;
  std::memcpy(&value, parameters + offset, sizeof value);
  return value;
}

int& element(uint64_t address) { return *static_cast<int*>(reach(address, sizeof(int))); }

// Another stream's fault ends this kernel too.
template <class Condition>
void spin_until(const Condition& condition) {
  while (!condition()) {
    if (device().error != CUDA_SUCCESS) throw Fault{device().error};
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void run_fill(const char* with) {
  fill_work(parameter<uint64_t>(with, 0), parameter<unsigned>(with, 8), parameter<unsigned>(with, 12))();
}

void run_store(const char* with) {
  element(parameter<uint64_t>(with, 0) + (parameter<uint64_t>(with, 8) * sizeof(int))) =
      parameter<int>(with, 16);
}

void run_add(const char* with) {
  element(parameter<uint64_t>(with, 8)) = element(parameter<uint64_t>(with, 16)) + parameter<int>(with, 0);
}

void run_linger(const char* with) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(parameter<long>(with, 0));
  spin_until([&] { return std::chrono::steady_clock::now() >= end; });
}

void run_wait_for(const char* with) {
  spin_until([&] { return __atomic_load_n(&element(parameter<uint64_t>(with, 0)), __ATOMIC_ACQUIRE) != 0; });
}

// Of a declaration such as ".param .u64 out" or ".param .align 8 .b8 sum[32]".
void add_slot(const std::string& declaration, CUfunc_st& function) {
  std::istringstream words(declaration);
  size_t size = 0;
  size_t alignment = 0;
  for (std::string word; words >> word;) {
    if (word == ".align") {
      words >> alignment;
    } else if (word.size() > 2 && word[0] == '.' && std::isdigit(word[2]) != 0) {
      size = std::stoul(word.substr(2)) / 8;
      alignment = std::max(alignment, size);
    } else if (const size_t bracket = word.find('['); bracket != std::string::npos) {
      size *= std::stoul(word.substr(bracket + 1));
    }
  }
  if (size == 0) return;
  const size_t end = function.slots.empty() ? 0 : function.slots.back().offset + function.slots.back().size;
  function.slots.push_back({(end + alignment - 1) / alignment * alignment, size});
}

// Only the entry's declaration is read. No code of a module is ever run.
CUresult find_function(CUfunction* found, const std::string& text, const std::string& name,
                       bool is_of_library) {
  // A cubin is not read at all. The one kernel that comes in one has Triton's two scratch pointers at its
  // end.
  if (text.starts_with("\177ELF") && name == "triton_store") {
    *found = new CUfunc_st{name, {{0, 8}, {8, 8}, {16, 4}, {24, 8}, {32, 8}}, run_store};
    return CUDA_SUCCESS;
  }
  const size_t entry = text.find(".entry " + name);
  if (entry == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  const std::map<std::string, void (*)(const char*)> bodies{{"_Z4fillPiii", run_fill},
                                                            {"_Z5storeIiEvPT_lS0_", run_store},
                                                            {"_Z3add3Sum", run_add},
                                                            {"_Z6lingerl", run_linger},
                                                            {"wait_for", run_wait_for}};
  *found = new CUfunc_st{
      .name = name, .run = bodies.contains(name) ? bodies.at(name) : nullptr, .is_of_library = is_of_library};
  const size_t start = text.find('(', entry) + 1;
  std::istringstream list(text.substr(start, text.find(')', start) - start));
  for (std::string declaration; std::getline(list, declaration, ',');) add_slot(declaration, **found);
  return CUDA_SUCCESS;
}

CUresult name_of(CUfunction function, bool is_of_library, const char** name) {
  if (function->is_of_library != is_of_library) return CUDA_ERROR_INVALID_HANDLE;
  *name = function->name.c_str();
  return CUDA_SUCCESS;
}

CUresult slot_of(CUfunction function, bool is_of_library, size_t index, size_t* offset, size_t* size) {
  if (function->is_of_library != is_of_library) return CUDA_ERROR_INVALID_HANDLE;
  if (index >= function->slots.size()) return CUDA_ERROR_INVALID_VALUE;
  *offset = function->slots[index].offset;
  *size = function->slots[index].size;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult stand_in::pack_parameters(CUfunction function, void** parameters, void** extra,
                                   std::string& packed) {
  if (function->slots.empty()) return CUDA_SUCCESS;
  packed.resize(function->slots.back().offset + function->slots.back().size);
  for (size_t index = 0; parameters != nullptr && index < function->slots.size(); ++index)
    std::memcpy(&packed[function->slots[index].offset], parameters[index], function->slots[index].size);
  if (parameters != nullptr) return CUDA_SUCCESS;
  for (; extra != nullptr && *extra != nullptr; extra += 2) {
    if (reinterpret_cast<uintptr_t>(*extra) != CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) continue;
    std::memcpy(packed.data(), extra[1], packed.size());
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

Work stand_in::kernel_work(CUfunction function, std::string packed) {
  return [function, parameters = std::move(packed)] {
    if (function->run != nullptr) function->run(parameters.data());
  };
}

struct CUmod_st {
  std::string text;
};

struct CUlib_st {
  std::string text;
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = new CUmod_st{static_cast<const char*>(image)};
  return state();
}

CUresult cuModuleUnload(CUmodule module) {
  delete module;
  return state();
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* /*unused*/, void** /*unused*/,
                           unsigned /*unused*/, CUlibraryOption* /*unused*/, void** /*unused*/,
                           unsigned /*unused*/) {
  *library = new CUlib_st{static_cast<const char*>(image)};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const CUresult result = find_function(function, module->text, name, false);
  if (result == CUDA_SUCCESS) (*function)->owner = module;
  return result;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  CUfunction function = nullptr;
  const CUresult result = find_function(&function, library->text, name, true);
  if (result == CUDA_SUCCESS) function->owner = library;
  *kernel = reinterpret_cast<CUkernel>(function);
  return result;
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  *module = static_cast<CUmodule>(function->owner);
  return function->is_of_library ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) {
  const auto* function = reinterpret_cast<CUfunction>(kernel);
  *library = static_cast<CUlibrary>(function->owner);
  return function->is_of_library ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) { return name_of(function, false, name); }

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return name_of(reinterpret_cast<CUfunction>(kernel), true, name);
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return slot_of(function, false, index, offset, size);
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  return slot_of(reinterpret_cast<CUfunction>(kernel), true, index, offset, size);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** parameters, void** extra) {
  if (block_x * block_y * block_z > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (resolve(stream)->capture != nullptr)
    return capture_kernel(
        stream, {function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, parameters, extra});
  std::string packed;
  CUresult result = pack_parameters(function, parameters, extra, packed);
  if (result == CUDA_SUCCESS) result = enqueue(stream, kernel_work(function, std::move(packed)));
  static const bool blocks = std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr;
  return result == CUDA_SUCCESS && blocks ? wait_for_stream(stream) : result;
}

extern "C" CUresult cuLaunchKernel_ptsz(CUfunction function, unsigned grid_x, unsigned grid_y,
                                        unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                                        unsigned shared, CUstream stream, void** parameters, void** extra) {
  return cuLaunchKernel(
      function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared,
      stream != nullptr ? stream : CU_STREAM_PER_THREAD,  // NOLINT(performance-no-int-to-ptr)
      parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void** parameters) {
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                        parameters, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* with, CUfunction function, void** parameters, void** extra) {
  return cuLaunchKernel(function, with->gridDimX, with->gridDimY, with->gridDimZ, with->blockDimX,
                        with->blockDimY, with->blockDimZ, with->sharedMemBytes, with->hStream, parameters,
                        extra);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
