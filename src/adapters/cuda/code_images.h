// The cubins, fat binaries and PTX that the program has loaded. They are kept only under --capture.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "cuda/driver.h"

namespace kautopsy::cuda {

struct CodeImage {
  std::string copy;
  std::string_view bytes;                   // the copy, or a part of the program's own file
  std::atomic<bool> has_variables = false;  // that the program has asked for
};

// Null if it was loaded out of our sight.
std::shared_ptr<const CodeImage> image_of(CUfunction function);

// Of a module or a library that has been unloaded.
void forget_image(const void* code);

}  // namespace kautopsy::cuda
