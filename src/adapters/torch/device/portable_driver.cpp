#include "torch/device/portable_driver.h"

#include <cstring>

#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

template <class Real>
void set_moments(const abi::Moments<Real>& moments, Statistics& statistics) {
  const double scale = moments.scale;
  std::tie(statistics.min, statistics.max, statistics.mean, statistics.l2) =
      std::tuple(moments.min, moments.max, moments.scaled_mean * scale, moments.scaled_l2 * scale);
}

void collect(const Ticket& ticket, Look& look) {
  const auto& reduced = *static_cast<const abi::Reduced*>(ticket.result.get());
  Statistics& statistics = look.contents.emplace().statistics.emplace(Statistics{ticket.count});
  const std::array counts{&statistics.nan, &statistics.posinf, &statistics.neginf};
  for (size_t value = 0; value < counts.size(); ++value) {
    *counts.at(value) = reduced.counts[value];
    if (reduced.counts[value] > 0) look.firsts.at(value) = reduced.firsts[value];
  }
  if (!ticket.depth.moments) statistics.count = statistics.nonfinite();
  if (statistics.finite() == 0) return;
  if (reduced.is_wide) {
    set_moments(reduced.wide, statistics);
  } else {
    set_moments(reduced.narrow, statistics);
  }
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
    const ResultPool::Room room = results_.take(sizeof(abi::Reduced), allocate);
    if (room.block &&
        services().reduce(scan.tensor->impl, depth.moments, *room.block, room.offset) == nullptr)
      scan.look->ticket = ticket_for(*scan.tensor, depth, {room.block, room.data()}, collect);
  }
  return leave_mark(mark);
}

std::optional<Failure> PortableDriver::synchronize() const {
  const char* problem = services().synchronize(stream_);
  return problem != nullptr ? std::optional(Failure{problem}) : std::nullopt;
}

}  // namespace kautopsy::pytorch
