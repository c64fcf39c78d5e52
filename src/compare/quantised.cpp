#include "compare/quantised.h"

#include <algorithm>
#include <cmath>

namespace kautopsy::analysis::comparing {
namespace {

// Activations get one bit less than they could have, so that their products cannot overflow.
constexpr double byte_quantum = 1.0 / 127;

}  // namespace

void describe_quantised(std::string_view op, LaunchPattern& pattern) {
  std::string name = pattern.own_name;
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (pattern.is_container) {
    if (!has("quantized")) return;
    pattern.quantum = byte_quantum;
    if (has("linear")) pattern.kind = Kind::contracts;
    return;
  }
  const bool has_packed_weight = name.starts_with("weight_int");
  if (!op.starts_with("quantized::") && !has_packed_weight && name != "dequantize") return;
  pattern.quantum = byte_quantum;
  if (has("int4") || has("4bit")) pattern.quantum = 1.0 / 15;
  if (has("fp16")) pattern.quantum = 1.0 / 2048;
  const bool gives_reals = !pattern.slots.empty() && is_floating(pattern.slots.back().dtype);
  if (!gives_reals || name == "dequantize") return;
  const bool has_relu = has("_relu");
  for (const std::string_view suffix : {"_relu", "_dynamic", "_byte", "_4bit"})
    name = name.substr(0, name.find(suffix));
  pattern.originals = {has_packed_weight ? "linear" : name};
  if (has_relu) pattern.originals.emplace_back("relu");
  pattern.kind = traits_of(pattern.originals.front()).error_growth;
}

double quantisation_noise(const Value& value, double quantum) {
  if (quantum == 0 || !is_floating(value.dtype) || !(value.rms() > 0)) return 0;
  const double range = std::fmax(value.max, 0.0) - std::fmin(value.min, 0.0);
  return std::min(1.0, quantum * range / std::sqrt(12.0) / value.rms());
}

}  // namespace kautopsy::analysis::comparing
