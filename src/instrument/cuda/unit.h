// Makes one module for the host out of both halves of a CUDA source file.
#pragma once

#include <span>
#include <string>

namespace kautopsy::instrument::cuda {

// The arguments: Clang's bitcode for the host and for the device, the file to write, "relocatable" or
// "whole", and the folders of headers that are not the user's. Returns the exit status.
int build_unit(std::span<const std::string> arguments);

}  // namespace kautopsy::instrument::cuda
