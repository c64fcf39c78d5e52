// The short way through all checks, for the accesses that most kernels spend their time on.
#include <cstring>

#include "simulator/threads/checker.h"

namespace kautopsy::threads {

void Checker::open_window(const Thread& thread, const Target& target) {
  Site& site = *target.site;
  const Extent& extent = target.extent;
  Region* region = extent.region;
  const auto is_over = [this](const Transfer& transfer) { return transfer.turn->is_in(launch_->turn->past); };
  if (target.size != word_size || site.has(Site::is_atomic | Site::is_volatile) ||
      extent.begin % word_size != 0 || extent.space == Space::local || extent.space == Space::heap ||
      target.origin - extent.begin > extent.size ||
      (region != nullptr && !std::ranges::all_of(region->transfers, is_over)) ||
      history_->number_of(site) == 0)
    return;
  if (site.number >= windows_.size()) windows_.resize(site.number + 1);
  Window& window = windows_[site.number] = {block_turn_, extent.begin, extent.size};
  if (target.marks != nullptr) window.marks = target.marks - (target.address - extent.begin);
  if (region != nullptr && !region->is_all_defined) window.states = region->states.of_size(region->size);
  if (has(racecheck_tool)) window.cells = cell_at(thread, extent, extent.begin);
}

bool Checker::passes_through_window(const Thread& thread, const Site& site, uint64_t address, uint64_t origin,
                                    bool writes) {
  static constexpr std::array defined{ByteState::defined, ByteState::defined, ByteState::defined,
                                      ByteState::defined};
  if (site.number >= windows_.size()) return false;
  const Window& window = windows_[site.number];
  const uint64_t offset = address - window.begin;
  if (window.turn != block_turn_ || origin - window.begin > window.size || offset > window.size - word_size ||
      (address & ((site.alignment - 1) | (word_size - 1))) != 0 || history_->now > last_tick)
    return false;
  // The next threads mostly touch the next words, and their cells are eight times as large.
  if (window.marks == nullptr && window.cells != nullptr)
    __builtin_prefetch(window.cells + (offset / word_size) + 16, 1);
  Mark* marks = window.marks != nullptr ? window.marks + offset : nullptr;
  if (!writes && marks != nullptr && (marks[0] | marks[1] | marks[2] | marks[3]) != 0) return false;
  if (!writes && window.states != nullptr &&
      std::memcmp(window.states + offset, defined.data(), word_size) != 0)
    return false;
  if (window.cells != nullptr && !visit_plainly(window.cells[offset / word_size],
                                                visit_of(history_->now, writes ? Visit::writing : 0,
                                                         thread.index, whole_word, site.number),
                                                horizon_of(thread, marks != nullptr)))
    return false;
  if (writes && marks != nullptr) std::fill_n(marks, word_size, 0);
  if (writes && window.states != nullptr) std::memcpy(window.states + offset, defined.data(), word_size);
  return true;
}

}  // namespace kautopsy::threads
