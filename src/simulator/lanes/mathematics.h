// The functions of a mathematical library, for Op::function. Reals are computed in float64 and then rounded.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "simulator/lanes/loop.h"

namespace kautopsy::simulator {

enum class Rounding : uint8_t { nearest, down, up, towards_zero };

struct FunctionCall {
  std::string_view name;  // as C has it for doubles, where C has it
  Lane result = Lane::f32;
  std::vector<Lane> operands;
  Rounding rounding = Rounding::nearest;
  bool is_unsigned = false;  // its integers, where it converts them
};

// The instruction's `detail`; nothing if there is no such function.
std::optional<int64_t> function_detail(const FunctionCall& call);

constexpr std::string_view libdevice_prefix = "__nv_";

// The same for a name in NVIDIA's libdevice, with or without its prefix. It fills in the rest of the call.
std::optional<int64_t> libdevice_detail(std::string_view name, FunctionCall& call);

Loop function_loop();

}  // namespace kautopsy::simulator
