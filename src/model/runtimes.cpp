#include "model/runtimes.h"

#include <algorithm>
#include <array>

namespace kautopsy {

const RuntimeTraits& runtime_named(std::string_view api) {
  // The C API and imported dumps need no row. The first row is for a finding that names no runtime.
  static constexpr auto known = std::to_array<RuntimeTraits>({
      {.api = "", .captures = Captures::at_findings},
      {.api = "opencl", .stream_word = "queue", .captures = Captures::at_findings, .has_twins = true},
      {.api = "torch", .captures = Captures::at_findings, .has_reference = true, .is_framework = true},
      {.api = "triton", .captures = Captures::at_findings, .has_twins = true, .is_framework = true},
      {.api = "cuda",
       .counts_in_blocks = true,
       .captures = Captures::on_request,
       .is_below_frameworks = true,
       .line_finder = "compute-sanitizer --kernel-name",
       .line_finder_prefix = "kne=",
       .line_finder_needs = "a build with -lineinfo"},
      {.api = "cuda-simulator",
       .counts_in_blocks = true,
       .captures = Captures::at_findings,
       .has_twins = true},
  });
  static constexpr RuntimeTraits plain;
  const auto* const found = std::ranges::find(known, api, &RuntimeTraits::api);
  return found != known.end() ? *found : plain;
}

}  // namespace kautopsy
