// An operator's backward pass against differences of its forward pass.
#include <algorithm>
#include <cmath>

#include "probe/audit/check.h"
#include "probe/probe.h"

namespace kautopsy::probe::audit {
namespace {

constexpr double share_allowed = 0.02;
// A wrong derivative is as wrong with either step. Curvature and kinks are not.
constexpr double room_for_curvature = 4;

}  // namespace

void judge_slopes(const TaskRef& forward, const std::string& input, DType dtype,
                  std::span<const Slope> slopes) {
  const auto typical = [&](auto value_of) {
    double squares = 0;
    for (const Slope& slope : slopes) squares += value_of(slope) * value_of(slope);
    return std::sqrt(squares / static_cast<double>(slopes.size()));
  };
  const auto error_of = [](const Slope& slope, size_t step = 0) {
    return slope.by_backward.at(step) - slope.by_forward.at(step);
  };
  const double size = typical([](const Slope& slope) { return slope.by_forward[0]; });
  const double error = typical(error_of);
  const double doubt = typical([](const Slope& slope) { return slope.noise; }) +
                       (room_for_curvature *
                        typical([&](const Slope& slope) { return error_of(slope) - error_of(slope, 1); }));
  const double allowed = (share_allowed * size) + doubt;
  // A function that is flat has a stand-in for its derivative.
  if (error != 0 && (size == 0 || !std::isfinite(error + doubt) || (error <= allowed && doubt > size / 2))) {
    unchecked(forward->name,
              "its backward pass was not compared with its forward pass, since that is flat or rough");
    return;
  }
  count(&AuditTotals::backward_passes);
  if (error <= allowed) return;
  const Slope& worst =
      *std::ranges::max_element(slopes, {}, [&](const Slope& one) { return std::abs(error_of(one)); });
  report(forward,
         {.flaw = Flaw::wrong_backward,
          .tensor = input,
          .dtype = dtype,
          .found = worst.by_backward[0],
          .expected = worst.by_forward[0],
          .allowed = allowed,
          .relative_error = error / size,
          .repetitions = slopes.size()},
         forward->name);
}

}  // namespace kautopsy::probe::audit
