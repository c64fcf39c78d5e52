#include "simulator/run/printing.h"

#include <fmt/format.h>

#include "base/sizes.h"

namespace kautopsy::simulator {
namespace {

// A GPU's buffer for this is finite too.
constexpr size_t max_printed = 64 * mebibyte;

std::string value_text(const Frame& frame, const Print& print, const Printed& block, size_t lane) {
  const Lane type = frame.facts(block.values).lane;
  if (print.is_hexadecimal)
    return fmt::format("0x{:0{}x}", frame.bits(block.values, lane), 2 * width_of(type));
  if (is_real(type)) return fmt::format("{:f}", frame.number(block.values, lane));
  return block.is_signed ? std::to_string(frame.integer(block.values, lane))
                         : std::to_string(frame.bits(block.values, lane));
}

std::string index_text(const Shape& shape, size_t lane) {
  const std::vector<uint64_t> place = place_in_block(shape, lane);
  std::vector<std::string> parts;
  parts.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    parts.push_back(fmt::format("{:>{}}", place[axis], std::to_string(shape[axis] - 1).size()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

void print_blocks(const Frame& frame, const Print& print) {
  std::string& text = frame.worker().printed;
  if (text.size() > max_printed) return;
  const std::string who =
      fmt::format("pid ({})", fmt::join(place_in_grid(frame.launch(), frame.program), ", "));
  if (print.blocks.empty()) text += who + print.text + "\n";
  for (const Printed& block : print.blocks) {
    const std::string which =
        print.blocks.size() > 1 ? fmt::format("(operand {}) ", &block - print.blocks.data()) : "";
    for (size_t lane = 0; lane < frame.facts(block.values).count; ++lane)
      text += fmt::format("{} idx ({}){}{}{}\n", who, index_text(block.shape, lane), print.text, which,
                          value_text(frame, print, block, lane));
  }
  if (text.size() > max_printed) text += "kautopsy: the rest of this launch's output is left out\n";
}

}  // namespace kautopsy::simulator
