#include "torch/device/portable_driver.h"

#include <cstring>

#include "torch/device/glances.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

template <class Real>
void set_moments(const abi::Moments<Real>& moments, Statistics& statistics) {
  const double scale = moments.scale;
  std::tie(statistics.min, statistics.max, statistics.mean, statistics.l2) =
      std::tuple(moments.min, moments.max, moments.scaled_mean * scale, moments.scaled_l2 * scale);
}

// Torch's operators need up to 44 bytes for each element of a piece.
constexpr uint64_t usual_piece_size = uint64_t{1} << 22;
constexpr uint64_t max_pieces = ResultPool::block_size / sizeof(abi::Reduced);

Statistics statistics_of(const abi::Reduced& reduced, bool has_moments) {
  Statistics statistics{reduced.count};
  std::tie(statistics.nan, statistics.posinf, statistics.neginf) =
      std::tie(reduced.counts[0], reduced.counts[1], reduced.counts[2]);
  if (!has_moments) statistics.count = statistics.nonfinite();
  if (statistics.finite() > 0)
    reduced.is_wide ? set_moments(reduced.wide, statistics) : set_moments(reduced.narrow, statistics);
  return statistics;
}

void collect(const Ticket& ticket, Readout& readout) {
  numeric::Accumulator whole;
  const auto* piece = static_cast<const abi::Reduced*>(ticket.result.get());
  for (uint64_t start = 0; start < ticket.count; start += piece->count, ++piece) {
    whole.add(statistics_of(*piece, ticket.depth.moments));
    for (size_t value = 0; value < readout.firsts.size(); ++value) {
      if (piece->counts[value] > 0 && !readout.firsts.at(value))
        readout.firsts.at(value) = start + piece->firsts[value];
    }
  }
  readout.contents.emplace().statistics = whole.result();
}

}  // namespace

bool PortableDriver::is_capturing() const { return services().is_capturing(stream_); }

ResultPool::Room PortableDriver::take_room(size_t size) {
  // So that no glance lies in two lines of the cache, which could arrive apart.
  constexpr size_t line = sizeof(abi::Glance);
  return results_.take((size + line - 1) / line * line, [&](size_t block_size) {
    const abi::HostBlock pinned = services().host_block(stream_.device, block_size, true);
    can_pin_ = pinned.data != nullptr;
    return can_pin_ ? pinned : services().host_block(stream_.device, block_size, false);
  });
}

bool PortableDriver::send_glances(std::span<const Scan> scans, probe::Depth depth,
                                  std::optional<uint32_t> mark) {
  const size_t count = std::max<size_t>(scans.size(), 1);
  const ResultPool::Room room = take_room(count * sizeof(abi::Glance));
  // A copy to other memory would make the host wait, which a mark alone is not worth.
  if (!room.block || (scans.empty() && !can_pin_)) return false;
  std::memset(room.data(), 0, count * sizeof(abi::Glance));
  std::vector<void*> tensors;
  std::ranges::transform(scans, std::back_inserter(tensors),
                         [](const Scan& scan) { return scan.tensor->impl; });
  if (services().send_glances(stream_, tensors.data(), tensors.size(), depth.hash, *room.block,
                              room.offset) != nullptr)
    return false;
  const bool is_whole = std::ranges::count(tensors, nullptr) == 0;
  for (size_t index = 0; index < scans.size(); ++index) {
    const ResultPool::Room own{room.block, room.offset + (index * sizeof(abi::Glance))};
    if (tensors[index] != nullptr)
      scans[index].readout->ticket = ticket_for_glance(*scans[index].tensor, depth, own);
  }
  const std::lock_guard lock(mutex_);
  on_their_way_.push_back({room, count, is_whole ? mark : std::nullopt});
  return is_whole;
}

bool PortableDriver::leave_mark(uint32_t mark) { return can_pin_ && send_glances({}, {}, mark); }

uint32_t PortableDriver::last_mark() const {
  const auto has_arrived = [](const Copy& copy) {
    const std::span glances(reinterpret_cast<const abi::Glance*>(copy.room.data()), copy.glances);
    return std::ranges::all_of(glances, [](const abi::Glance& one) {
      return __atomic_load_n(&one.last_byte, __ATOMIC_ACQUIRE) != 0;
    });
  };
  const std::lock_guard lock(mutex_);
  for (; !on_their_way_.empty() && has_arrived(on_their_way_.front()); on_their_way_.pop_front())
    last_mark_ = on_their_way_.front().mark.value_or(last_mark_);
  return last_mark_;
}

bool PortableDriver::scan_in_full(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) {
  for (const Scan& scan : scans) {
    if (scan.readout->ticket) continue;
    const uint64_t piece_size = std::max(usual_piece_size, (3 * scan.tensor->count / (max_pieces - 1)) + 1);
    const ResultPool::Room room =
        take_room(((3 * scan.tensor->count / piece_size) + 1) * sizeof(abi::Reduced));
    if (room.block &&
        services().reduce(scan.tensor->impl, depth.moments, piece_size, *room.block, room.offset) == nullptr)
      scan.readout->ticket = ticket_for(*scan.tensor, depth, {room.block, room.data()}, collect);
  }
  return leave_mark(mark);
}

bool PortableDriver::scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) {
  bool is_whole = glances_suffice();
  for (std::span rest = scans; is_whole && !rest.empty();) {
    const std::span batch = rest.first(std::min(rest.size(), abi::max_glances));
    rest = rest.subspan(batch.size());
    is_whole = send_glances(batch, depth, rest.empty() ? std::optional(mark) : std::nullopt);
  }
  return is_whole || scan_in_full(scans, depth, mark);
}

std::optional<Failure> PortableDriver::synchronize() const {
  const char* problem = services().synchronize(stream_);
  if (problem == nullptr) return std::nullopt;
  // The words of torch's base class for backends.
  return Failure{problem, 0, !std::string_view(problem).starts_with("Backend doesn't support")};
}

}  // namespace kautopsy::pytorch
