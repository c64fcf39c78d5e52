#include "simulator/threads/transfers.h"

#include <cstring>

#include "simulator/threads/history.h"

namespace kautopsy::threads {
namespace {

// Shorter gaps may be padding.
constexpr int64_t shortest_undefined_run = 16;
constexpr size_t most_transfers = 4096;

ByteState* states_at(Region* region, uint64_t address) {
  if (region == nullptr || region->is_all_defined) return nullptr;
  return region->states.of_size(region->size) + (address - region->begin);
}

}  // namespace

void TransferCheck::touch(Region& region, uint64_t begin, uint64_t size, bool writes) {
  if ((tools_ & racecheck_tool) == 0) return;
  const uint64_t end = begin + size;
  std::vector<Transfer>& transfers = region.transfers;
  if (transfers.empty() || transfers.back().turn != turn_) {
    std::erase_if(transfers, [&](const Transfer& old) {
      return old.turn->is_in(turn_->host) || (old.turn->is_in(turn_->past) && begin <= old.begin &&
                                              old.end <= end && (writes || !old.writes));
    });
  }
  if (transfers.size() < most_transfers) {
    transfers.push_back({turn_, begin, end, writes});
  } else {
    findings_->add_unchecked("so many transfers use one allocation that races with some were not sought");
  }

  const Tick settled = history().settled_for(*turn_);
  if (settled == history().now || region.cells.if_made() == nullptr) return;
  const Cell* cell = region.cells.if_made() + cell_index(region, begin);
  for (uint64_t word = begin / word_size * word_size; word < end; word += word_size, ++cell) {
    for (const Visit old : cell->visits) {
      if (old.tick <= settled || (old.bytes & bytes_in_word(word, begin, end)) == 0 ||
          (old.touch & Visit::strong) != 0 || (!writes && old.touch == 0))
        continue;
      const TurnRef launch = history().rival_at(old.tick, *turn_);
      if (!launch) continue;
      const Site& site = history().site(old);
      findings_->add(Cause::race, &site, nullptr, [&](Found& found) {
        BadAccess access = access_at(site);
        describe_object(found, access, nullptr,
                        {region.begin, region.size, region.space, region.variable, &region}, region.begin,
                        word);
        found.facts.access = std::move(access);
        found.facts.other = {.reads = !writes, .writes = writes};
        found.facts.circumstance = Circumstance::other_task;
        found.turn = launch;
        found.other = turn_;
      });
    }
  }
}

void TransferCheck::judge_readback(Region& region, const ByteState* states, uint64_t source, uint64_t size) {
  const ByteState* end = states + size;
  const ByteState* run = std::search_n(
      states, end, std::min(shortest_undefined_run, static_cast<int64_t>(size)), ByteState::undefined);
  if (run == end) return;
  findings_->add(Cause::undefined_readback, &region, nullptr, [&](Found& found) {
    found.facts.access = {.reads = true,
                          .size = static_cast<uint64_t>(std::count(run, end, ByteState::undefined)),
                          .offset = static_cast<int64_t>(source - region.begin) + (run - states)};
    found.facts.circumstance = Circumstance::readback;
    found.region = region.shared_from_this();
    found.turn = turn_;
    found.other = region.uses.empty() ? nullptr : region.uses.back().turn;
  });
}

void TransferCheck::copy(Region* to, uint64_t target, Region* from, uint64_t source, uint64_t size) {
  if (tools_ == 0) {
    // Tools may be switched on later.
    if (to != nullptr) to->define_all();
    return;
  }
  if (from != nullptr) touch(*from, source, size, false);
  if (to != nullptr) touch(*to, target, size, true);
  const ByteState* read = states_at(from, source);
  ByteState* written = states_at(to, target);
  if (written != nullptr && read != nullptr) std::memmove(written, read, size);
  if (written != nullptr && read == nullptr) std::fill_n(written, size, ByteState::defined);
  const bool reaches_host = to == nullptr || to->space == Space::pinned;
  if (read != nullptr && reaches_host && (tools_ & initcheck_tool) != 0)
    judge_readback(*from, read, source, size);
}

void TransferCheck::fill(Region& region, uint64_t target, uint64_t size) {
  copy(&region, target, nullptr, 0, size);
}

void TransferCheck::release(Region& region) {
  if ((tools_ & memcheck_tool) == 0) return;
  for (const Use& use : region.uses) {
    if (use.turn->is_in(turn_->past)) continue;
    findings_->add(Cause::use_after_free, use.site, nullptr, [&](Found& found) {
      found.facts.access = access_at(*use.site);
      found.facts.object.name = use.site->object != nullptr ? use.site->object->name : "";
      found.facts.circumstance = Circumstance::other_task;
      found.region = region.shared_from_this();
      found.turn = use.turn;
    });
  }
}

}  // namespace kautopsy::threads
