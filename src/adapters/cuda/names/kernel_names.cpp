#include "cuda_names/kernel_names.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

namespace kautopsy::cuda {
namespace {

DType scalar_type(std::string_view type) {
  constexpr auto types =
      std::to_array<std::pair<std::string_view, DType>>({{"bool", DType::boolean},
                                                         {"char", DType::int8},
                                                         {"signed char", DType::int8},
                                                         {"unsigned char", DType::uint8},
                                                         {"short", DType::int16},
                                                         {"unsigned short", DType::uint16},
                                                         {"int", DType::int32},
                                                         {"unsigned int", DType::uint32},
                                                         {"long", DType::int64},
                                                         {"unsigned long", DType::uint64},
                                                         {"long long", DType::int64},
                                                         {"unsigned long long", DType::uint64},
                                                         {"__half", DType::float16},
                                                         {"float", DType::float32},
                                                         {"double", DType::float64}});
  for (const auto& [name, dtype] : types) {
    if (name == type) return dtype;
  }
  return DType::unknown;
}

// Takes the last list in brackets off a declaration, and splits it at its own commas.
std::vector<std::string> take_parameter_types(std::string& declaration) {
  if (!declaration.ends_with(')')) return {};
  std::vector<std::string> types;
  size_t end = declaration.size() - 1;
  int depth = 0;
  for (size_t at = end; at-- > 0;) {
    const char letter = declaration[at];
    if (depth == 0 && (letter == ',' || letter == '(')) {
      const size_t start = at + (letter == ',' ? 2 : 1);
      if (start < end) types.insert(types.begin(), declaration.substr(start, end - start));
      end = at;
      if (letter == ',') continue;
      declaration.erase(at);
      return types;
    }
    if (letter == ')' || letter == '>' || letter == '}') ++depth;
    if (letter == '(' || letter == '<' || letter == '{') --depth;
  }
  return {};
}

}  // namespace

Kernel kernel_named(const std::string& symbol, size_t parameter_count) {
  Kernel kernel{.name = symbol, .parameters = std::vector<Parameter>(parameter_count), .symbol = symbol};
  for (size_t index = 0; index < parameter_count; ++index)
    kernel.parameters[index].name = "arg" + std::to_string(index);
  // Any other name could be mistaken for a mangled type.
  if (!symbol.starts_with("_Z")) return kernel;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (!text) return kernel;
  kernel.name = text.get();
  std::vector<std::string> types = take_parameter_types(kernel.name);
  constexpr std::string_view result = "void ";
  if (kernel.name.starts_with(result)) kernel.name.erase(0, result.size());
  if (types.size() != parameter_count) return kernel;
  for (size_t index = 0; index < parameter_count; ++index) {
    Parameter& parameter = kernel.parameters[index];
    parameter.dtype = scalar_type(types[index]);
    parameter.lanes = parameter.dtype != DType::unknown ? 1 : 0;
    parameter.type = std::move(types[index]);
  }
  return kernel;
}

}  // namespace kautopsy::cuda
