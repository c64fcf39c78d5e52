#include "opencl/signatures.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "opencl/layer.h"
#include "probe/programs.h"

namespace kautopsy::opencl {
namespace {

// 120 for "OpenCL 1.2 ..." and "OpenCL C 1.2 ...".
unsigned version_in(const std::string& text) {
  const size_t dot = text.find('.');
  if (dot == std::string::npos || dot == 0 || dot + 1 == text.size()) return 120;
  return ((text[dot - 1] - '0') * 100) + ((text[dot + 1] - '0') * 10);
}

std::string language_name(unsigned version) {
  return fmt::format("CL{}.{}", version / 100, version / 10 % 10);
}

// A macro that only the driver defines can make it see another kernel than we do.
std::string disagreement(const Kernel& kernel, const Signature& signature, bool has_source) {
  if (kernel.parameters.size() != signature.parameters.size()) {
    return fmt::format("the driver gives it {} parameters, but Clang reads {} in its source",
                       kernel.parameters.size(), signature.parameters.size());
  }
  for (size_t i = 0; has_source && i < kernel.parameters.size(); ++i) {
    const std::string& name = kernel.parameters[i].name;
    const std::string& ours = signature.parameters[i].name;
    if (!name.empty() && !ours.empty() && name != ours)
      return fmt::format("the driver calls parameter {} '{}', but Clang reads '{}' in its source", i, name,
                         ours);
  }
  return "";
}

}  // namespace

store::CompilerTraits compiler_traits_of(cl_device_id device) {
  const auto text = [&](cl_device_info name) { return info_text(next.clGetDeviceInfo, device, name); };
  const unsigned version = version_in(text(CL_DEVICE_VERSION));
  const unsigned language = version_in(text(CL_DEVICE_OPENCL_C_VERSION));
  store::CompilerTraits traits{
      .address_bits = info<cl_uint>(next.clGetDeviceInfo, device, CL_DEVICE_ADDRESS_BITS),
      .default_language = language_name(std::min(language, 120U)),
      .newest_language = language_name(version >= 300 ? 300 : language),
      .macros = {fmt::format("__OPENCL_VERSION__={}", version)}};

  std::istringstream extensions(text(CL_DEVICE_EXTENSIONS));
  for (std::string name; extensions >> name;) traits.extensions.push_back(name);
  if (version >= 300) {
    for (const auto& feature :
         info_list<cl_name_version>(next.clGetDeviceInfo, device, CL_DEVICE_OPENCL_C_FEATURES))
      traits.extensions.emplace_back(feature.name);
  }

  if (info<cl_bool>(next.clGetDeviceInfo, device, CL_DEVICE_IMAGE_SUPPORT) == CL_TRUE)
    traits.macros.emplace_back("__IMAGE_SUPPORT__=1");
  if (text(CL_DEVICE_PROFILE) == "EMBEDDED_PROFILE") traits.macros.emplace_back("__EMBEDDED_PROFILE__=1");
  if (version >= 200) {
    traits.macros.push_back(
        fmt::format("CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE={}",
                    info<size_t>(next.clGetDeviceInfo, device, CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE)));
  }
  return traits;
}

KnownSignature signature_of(const probe::Ref<Kernel>& kernel, cl_device_id device) {
  const auto program = kernel->needed<store::Defined<Program>>(kernel->program);
  if (!program) return {.problem = "its program was not seen"};
  const auto reply = probe::signatures_of(program, compiler_traits_of(device));
  if (!reply->problem.empty()) return {.problem = reply->problem};
  const auto found = std::ranges::find(reply->signatures, kernel->name, &Signature::kernel);
  if (found == reply->signatures.end())
    return {.problem = "Clang finds no kernel of this name in its source"};
  const bool has_source = program->units.front().form == CodeFormat::source;
  if (std::string problem = disagreement(*kernel, *found, has_source); !problem.empty())
    return {.problem = std::move(problem)};
  Signature signature = *found;
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    std::string& name = signature.parameters[index].name;
    if (name.empty()) name = kernel->parameters[index].name;
  }
  return {.signature = std::move(signature)};
}

}  // namespace kautopsy::opencl
