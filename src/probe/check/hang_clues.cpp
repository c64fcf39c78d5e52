#include "probe/check/hang_clues.h"

#include <fmt/core.h>

#include <cmath>
#include <thread>

#include "numeric/widen.h"
#include "probe/check/open_check.h"
#include "probe/process.h"
#include "probe/record/recorder.h"
#include "store/violation_schema.h"

namespace kautopsy::probe {
namespace {

constexpr uint64_t most_scanned_bytes = 256 * mebibyte;
constexpr std::chrono::seconds watching_time{1};

void place_work_item(uint64_t linear_id, const LiveTask& launch, BadAccess& loop) {
  for (size_t axis = 0; axis < launch.global_size.size(); ++axis) {
    const uint64_t place = linear_id % launch.global_size[axis];
    linear_id /= launch.global_size[axis];
    loop.work_item.push_back(place + (axis < launch.global_offset.size() ? launch.global_offset[axis] : 0));
    if (axis < launch.local_size.size())
      loop.group.push_back(place / std::max<uint64_t>(launch.local_size[axis], 1));
  }
}

// `first` is the index of the first of these elements, unless they are one value.
void count_nonfinite(std::string_view elements, std::optional<uint64_t> first, const ParameterUse& use,
                     NonfiniteInput& found) {
  std::vector<double> lanes;
  for (uint64_t index = 0; index < elements.size() / use.element_size; ++index) {
    for (const Field& field : use.fields) {
      if (!is_floating(field.dtype)) continue;
      lanes.resize(field.lanes);
      numeric::widen(field.dtype, elements.data() + (index * use.element_size) + field.offset, lanes);
      for (const double number : lanes) {
        if (std::isfinite(number) || found.count++ != 0) continue;
        found.name = fmt::format("{}{}{}{}", use.name, first ? fmt::format("[{}]", *first + index) : "",
                                 field.name.empty() ? "" : ".", field.name);
        found.value = number;
      }
    }
  }
}

// Only memory that the host can see in place, since the device is busy.
NonfiniteInput nonfinite_in(const Flight& flight, const Argument& argument, const ParameterUse& use) {
  NonfiniteInput found;
  if (use.element_size == 0 || std::ranges::none_of(use.fields, is_floating, &Field::dtype)) return found;
  if (argument.kind == ArgumentKind::value) count_nonfinite(argument.bytes, std::nullopt, use, found);
  const auto memory =
      argument.kind == ArgumentKind::memory && use.reads ? flight.memory(argument.allocation) : nullptr;
  const std::optional<HostView> view = memory ? memory->host_view() : std::nullopt;
  if (!view) return found;
  const uint64_t size = std::min(memory->allocation()->size - argument.offset, most_scanned_bytes);
  std::string piece(std::max<uint64_t>(mebibyte / use.element_size, 1) * use.element_size, 0);
  for (uint64_t done = 0; done < size; done += piece.size()) {
    const size_t got = copy_memory(view->address + argument.offset + done, piece.data(),
                                   std::min<uint64_t>(piece.size(), size - done));
    count_nonfinite({piece.data(), got}, done / use.element_size, use, found);
    recorder().show_progress();
  }
  return found;
}

}  // namespace

std::optional<BadAccess> spinning_loop_in(std::span<const char> report, KnownTwin& known,
                                          const LiveTask& launch) {
  const std::vector<TwinSite>& loops = known.twin().loops;
  if (loops.empty()) return std::nullopt;
  // What is there may be of an earlier launch, or of a loop that has ended.
  auto& head = *reinterpret_cast<volatile ReportHead*>(const_cast<char*>(report.data()));
  head.spin = 0;
  std::this_thread::sleep_for(watching_time);
  const ReportHead longest{.spin = head.spin, .spinner = head.spinner};
  const uint64_t index = longest.spin % most_watched_loops;
  if (longest.spin == 0 || index >= loops.size()) return std::nullopt;
  BadAccess loop{.operation = loops[index].operation,
                 .hits = longest.spin / most_watched_loops,
                 .lines = known.lines_of(loops[index].places)};
  place_work_item(longest.spinner, launch, loop);
  return loop;
}

void explain_hang(const Flight& flight, Id incident) {
  const LiveTask& launch = *flight.task;
  if (launch.checked_by == 0) return;
  Violation facts{.incident = incident,
                  .access = flight.check ? flight.check->spinning_loop(flight) : std::nullopt};
  std::string problem;
  const auto signature = launch.on_stream->runtime->signature_of(
      launch.needed<Defined<Kernel>>(launch.kernel), *launch.on_stream->on_device, problem);
  for (size_t index = 0; signature && index < launch.arguments.size(); ++index) {
    NonfiniteInput input = nonfinite_in(flight, launch.arguments[index], signature->parameters.at(index));
    if (input.count != 0) facts.nonfinite_inputs.push_back(std::move(input));
  }
  if (facts.access || !facts.nonfinite_inputs.empty()) recorder().log.keep(facts);
}

}  // namespace kautopsy::probe
