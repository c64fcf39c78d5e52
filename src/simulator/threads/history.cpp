#include "simulator/threads/history.h"

namespace kautopsy::threads {
namespace {

constexpr size_t most_launches = 1024;

}  // namespace

Tick History::settled_for(const Turn& turn) {
  while (!launches_.empty() && launches_.front().turn->is_in(turn.host)) launches_.pop_front();
  const auto rival =
      std::ranges::find_if(launches_, [&](const PastLaunch& one) { return !one.turn->is_in(turn.past); });
  return rival != launches_.end() ? rival->first - 1 : now;
}

void History::begin_launch(const TurnRef& turn) {
  const bool starts_again = now > last_tick / 2;
  for (; launches_.size() > (starts_again ? 0 : most_launches); launches_.pop_front())
    forgotten_ = launches_.front().turn;
  if (starts_again) {
    for (const RegionRef& region : regions().all()) region->cells.clear();
    now = 1;
  }
  launches_.push_back({++now, turn});
}

TurnRef History::rival_at(Tick tick, const Turn& turn) const {
  const auto after = std::ranges::upper_bound(launches_, tick, {}, &PastLaunch::first);
  if (after == launches_.begin()) return nullptr;
  const TurnRef& earlier = std::prev(after)->turn;
  return earlier->is_in(turn.past) ? nullptr : earlier;
}

uint32_t History::number_of(Site& site) {
  if (site.number == 0 && sites_.size() < most_sites) {
    site.number = sites_.size();
    sites_.push_back(&site);
  }
  return static_cast<uint32_t>(site.number);
}

History& history() {
  static auto* const one = new History;
  return *one;
}

}  // namespace kautopsy::threads
