// With --level module, each call of a module is a launch, which comes after the launches inside it.
#pragma once

#include <string_view>

namespace kautopsy {

// The name of the module's class follows.
constexpr std::string_view module_call_prefix = "module::";

}  // namespace kautopsy
