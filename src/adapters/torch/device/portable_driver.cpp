#include "torch/device/portable_driver.h"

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

bool PortableDriver::leave_mark(uint32_t mark) {
  if (!mark_block_) {
    mark_block_ = services().host_block(stream_.device, sizeof mark, true);
    mark_place_ = reinterpret_cast<const uint32_t*>(mark_block_->data);
  }
  return mark_block_->data != nullptr && services().leave_mark(stream_, mark, *mark_block_) == nullptr;
}

uint32_t PortableDriver::last_mark() const {
  const volatile uint32_t* place = mark_place_;
  return place != nullptr ? *place : 0;
}

bool PortableDriver::scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) {
  const auto allocate = [&](size_t size) {
    const abi::HostBlock pinned = services().host_block(stream_.device, size, true);
    return pinned.data != nullptr ? pinned : services().host_block(stream_.device, size, false);
  };
  for (const Scan& scan : scans) {
    const uint64_t piece_size = std::max(usual_piece_size, (3 * scan.tensor->count / (max_pieces - 1)) + 1);
    const ResultPool::Room room =
        results_.take(((3 * scan.tensor->count / piece_size) + 1) * sizeof(abi::Reduced), allocate);
    if (room.block &&
        services().reduce(scan.tensor->impl, depth.moments, piece_size, *room.block, room.offset) == nullptr)
      scan.readout->ticket = ticket_for(*scan.tensor, depth, {room.block, room.data()}, collect);
  }
  return leave_mark(mark);
}

std::optional<Failure> PortableDriver::synchronize() const {
  const char* problem = services().synchronize(stream_);
  if (problem == nullptr) return std::nullopt;
  // The words of torch's base class for backends.
  return Failure{problem, 0, !std::string_view(problem).starts_with("Backend doesn't support")};
}

}  // namespace kautopsy::pytorch
