#include "cuda/code_images.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>
#include <unordered_map>

#include "cuda/hooks.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::cuda {
namespace {

// What nvcc puts into a program, as fatbinary_section.h has it.
struct FatBinaryWrapper {
  static constexpr uint32_t own_magic = 0x466243b1;
  uint32_t magic;
  uint32_t version;
  const char* data;
};

struct FatBinaryHeader {
  static constexpr uint32_t own_magic = 0xba55ed50;
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t body_size;
};

// By the handle of a module, a library, or a function that was taken from a library's kernel.
struct Images {
  probe::Mutex mutex;
  std::unordered_map<const void*, std::shared_ptr<CodeImage>> by_handle;
};

template <class Header>
Header header_at(const char* start) {
  Header header;
  std::memcpy(&header, start, sizeof header);
  return header;
}

// The driver is given no size. It has accepted the image by now.
std::string_view whole_image(const char* start) {
  if (header_at<uint32_t>(start) == FatBinaryHeader::own_magic) {
    const auto header = header_at<FatBinaryHeader>(start);
    return {start, header.header_size + header.body_size};
  }
  if (std::memcmp(start, ELFMAG, SELFMAG) != 0) return {start, std::strlen(start) + 1};
  const auto elf = header_at<Elf64_Ehdr>(start);
  uint64_t size = std::max(elf.e_shoff + (uint64_t{elf.e_shnum} * elf.e_shentsize),
                           elf.e_phoff + (uint64_t{elf.e_phnum} * elf.e_phentsize));
  for (uint64_t index = 0; index < elf.e_shnum; ++index) {
    const auto section = header_at<Elf64_Shdr>(start + elf.e_shoff + (index * elf.e_shentsize));
    // NVIDIA's own types include some that take no room in the file.
    if (section.sh_type == SHT_PROGBITS) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return {start, size};
}

std::shared_ptr<CodeImage> image_from(const void* given) {
  const auto* start = static_cast<const char*>(given);
  auto image = std::make_shared<CodeImage>();
  // A framework has thousands of these, and they stay mapped while their code is loaded.
  if (header_at<uint32_t>(start) == FatBinaryWrapper::own_magic) {
    image->bytes = whole_image(header_at<FatBinaryWrapper>(start).data);
  } else {
    image->bytes = image->copy = whole_image(start);
  }
  return image;
}

std::shared_ptr<CodeImage> image_from(const char* path) {
  std::ifstream file(path, std::ios::binary);
  auto image = std::make_shared<CodeImage>();
  image->bytes = image->copy.assign(std::istreambuf_iterator<char>(file), {});
  return image->bytes.empty() ? nullptr : image;
}

std::shared_ptr<CodeImage> find_image(const void* handle) {
  Images& images = probe::PerProcess<Images>::get();
  const std::lock_guard lock(images.mutex);
  const auto found = images.by_handle.find(handle);
  return found != images.by_handle.end() ? found->second : nullptr;
}

void keep_image(const void* handle, std::shared_ptr<CodeImage> image) {
  Images& images = probe::PerProcess<Images>::get();
  const std::lock_guard lock(images.mutex);
  images.by_handle[handle] = std::move(image);
}

std::shared_ptr<CodeImage> image_of_kernel(CUkernel kernel) {
  CUlibrary library = nullptr;
  return driver().cuKernelGetLibrary(&library, kernel) == CUDA_SUCCESS ? find_image(library) : nullptr;
}

constexpr auto load_code = [](const auto& next, auto* handle, auto source, auto... options) {
  const CUresult result = next(handle, source, options...);
  if (result == CUDA_SUCCESS) guarded([&] { keep_image(*handle, image_from(source)); });
  return result;
};

constexpr auto get_module = [](const auto& next, CUmodule* module, CUlibrary library) {
  const CUresult result = next(module, library);
  if (result == CUDA_SUCCESS) guarded([&] { keep_image(*module, find_image(library)); });
  return result;
};

constexpr auto get_function = [](const auto& next, CUfunction* function, CUkernel kernel) {
  const CUresult result = next(function, kernel);
  if (result == CUDA_SUCCESS) guarded([&] { keep_image(*function, image_of_kernel(kernel)); });
  return result;
};

constexpr auto get_variable = [](const auto& next, CUdeviceptr* address, size_t* size, auto code,
                                 const char* name) {
  const CUresult result = next(address, size, code, name);
  guarded([&] {
    if (const auto image = result == CUDA_SUCCESS ? find_image(code) : nullptr) image->has_variables = true;
  });
  return result;
};

}  // namespace

std::shared_ptr<const CodeImage> image_of(CUfunction function) {
  if (auto image = find_image(function)) return image;
  CUmodule module = nullptr;
  if (driver().cuFuncGetModule(&module, function) == CUDA_SUCCESS) return find_image(module);
  return image_of_kernel(reinterpret_cast<CUkernel>(function));
}

void forget_image(const void* code) {
  const std::shared_ptr<CodeImage> image = find_image(code);
  if (!image) return;
  Images& images = probe::PerProcess<Images>::get();
  const std::lock_guard lock(images.mutex);
  std::erase_if(images.by_handle, [&](const auto& entry) { return entry.second == image; });
}

void hook_code_images(Hooks& hooks) {
  if (probe::process_config().capture.empty()) return;
  KAUTOPSY_HOOK(cuModuleLoad, "", 2000, load_code);
  KAUTOPSY_HOOK(cuModuleLoadData, "", 2000, load_code);
  KAUTOPSY_HOOK(cuModuleLoadDataEx, "", 2010, load_code);
  KAUTOPSY_HOOK(cuModuleLoadFatBinary, "", 2000, load_code);
  KAUTOPSY_HOOK(cuLibraryLoadData, "", 12000, load_code);
  KAUTOPSY_HOOK(cuLibraryLoadFromFile, "", 12000, load_code);
  KAUTOPSY_HOOK(cuLibraryGetModule, "", 12000, get_module);
  KAUTOPSY_HOOK(cuKernelGetFunction, "", 12000, get_function);
  KAUTOPSY_HOOK(cuModuleGetGlobal, "_v2", 3020, get_variable);
  KAUTOPSY_HOOK(cuLibraryGetGlobal, "", 12000, get_variable);
  KAUTOPSY_HOOK(cuLibraryGetManaged, "", 12000, get_variable);
}

}  // namespace kautopsy::cuda
