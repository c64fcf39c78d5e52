// What reports need to know of a runtime. They ask these traits, and never compare its name.
#pragma once

#include <cstdint>
#include <string_view>

namespace kautopsy {

enum class Captures : uint8_t {
  never,       // and no option changes how its launches run
  on_request,  // its memory is lost with a fault
  at_findings,
};

struct RuntimeTraits {
  std::string_view api;
  std::string_view stream_word = "stream";
  bool counts_in_blocks = false;  // it gives a launch's sizes as a grid of blocks
  Captures captures = Captures::never;
  bool has_twins = false;      // so that `check` can name a line of its kernels
  bool has_reference = false;  // a capture can be computed again in float64
  // Kernels run between a framework's operators that only a runtime below it can see.
  bool is_framework = false;
  bool is_below_frameworks = false;
  // Its makers' tool for finding a faulting line. A kernel's symbol follows the prefix, as one word.
  std::string_view line_finder;
  std::string_view line_finder_prefix;
  std::string_view line_finder_needs;
};

// Runs store only the name, so that earlier ones gain from what is added here.
const RuntimeTraits& runtime_named(std::string_view api);

}  // namespace kautopsy
