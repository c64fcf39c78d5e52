#include "simulator/threads/windows.h"

#include "simulator/threads/checker.h"

namespace kautopsy::threads {

constinit Windows windows;

void Checker::close_windows(const Block& block) {
  ++windows.turn;
  windows.now = &history_->now;
  windows.global = global_horizon(block.order);
}

void Checker::open_window(const Thread& thread, const Target& target) {
  Site& site = *target.site;
  const Extent& extent = target.extent;
  Region* region = extent.region;
  const auto is_over = [this](const Transfer& transfer) { return transfer.turn->is_in(launch_->turn->past); };
  if ((target.size != word_size && target.size != 2 * word_size) ||
      site.has(Site::is_atomic | Site::is_volatile) || extent.begin % word_size != 0 ||
      extent.space == Space::local || extent.space == Space::heap ||
      target.origin - extent.begin > extent.size ||
      (region != nullptr && !std::ranges::all_of(region->transfers, is_over)) ||
      history_->number_of(site) == 0)
    return;
  const Visit visit = visit_of(0, site.has(Site::writes) ? Visit::writing : 0, 0, whole_word, site.number);
  Window& window = windows.by_site.at(site.number) = {.turn = windows.turn,
                                                      .begin = extent.begin,
                                                      .size = extent.size,
                                                      .visit = std::bit_cast<uint64_t>(visit),
                                                      .misalignment = (site.alignment - 1) | (word_size - 1)};
  if (target.marks != nullptr) window.marks = target.marks - (target.address - extent.begin);
  if (region != nullptr && !region->is_all_defined) window.states = region->states.of_size(region->size);
  if (has(racecheck_tool)) window.cells = cell_at(thread, extent, extent.begin);
}

}  // namespace kautopsy::threads
