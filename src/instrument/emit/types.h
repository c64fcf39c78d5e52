// LLVM's types and numbers, spelt in OpenCL C. Integers are unsigned unless an operation needs them signed.
// A truth value is a bool, and a vector of them has chars that are 0 or -1. Pointers point to bytes.
#pragma once

#include <llvm/IR/Constants.h>

#include <string>

namespace kautopsy::instrument {

// These throw Unsupported for what the language lacks.
std::string type_name(const llvm::Type& type);
std::string signed_type_name(const llvm::Type& type);  // also of the integers as wide as a floating type
std::string space_name(unsigned address_space);

// An unsigned type with this size and alignment, or with 128 if that is less.
std::string unit_type_name(uint64_t alignment);
constexpr uint64_t largest_unit = 128;

// A variable that the kernel must declare if a literal names it.
constexpr const char* no_event = "kautopsy_no_event";

// Exact, NaNs included. What is undefined becomes zero.
std::string literal(const llvm::Constant& value);

std::string string_literal(llvm::StringRef text);
std::string sampler_literal(uint64_t bits);

}  // namespace kautopsy::instrument
