// Who has touched each word of memory, in this launch and in those that may have run beside it.
#pragma once

#include <bit>
#include <deque>
#include <utility>

#include "simulator/threads/ordering.h"
#include "simulator/threads/regions.h"

namespace kautopsy::threads {

constexpr uint64_t word_size = 4;

struct Visit {
  static constexpr uint32_t writing = 1;
  static constexpr uint32_t strong = 2;  // atomic or volatile

  uint64_t tick : 30;  // 0 if there is none
  uint64_t touch : 2;
  uint64_t thread : 10;
  uint64_t bytes : 4;
  uint64_t site : 18;
};

// Room for a thread at each byte.
struct Cell {
  std::array<Visit, word_size> visits;
};

constexpr size_t most_sites = size_t{1} << 18;
constexpr Tick last_tick = (Tick{1} << 30) - (Tick{1} << 20);

// Of a region's cell that has the address.
inline uint64_t cell_index(const Region& region, uint64_t address) {
  return (address / word_size) - (region.begin / word_size);
}

// A bit for each byte of the word that lies in the range.
inline uint32_t bytes_in_word(uint64_t word, uint64_t begin, uint64_t end) {
  const uint64_t first = std::max(begin, word) - word;
  const uint64_t last = std::min(end, word + word_size) - word;
  return (1U << last) - (1U << first);
}

inline Visit visit_of(Tick tick, uint64_t touch, uint64_t thread, uint64_t bytes, uint64_t site) {
  return std::bit_cast<Visit>(tick | (touch << 30) | (thread << 32) | (bytes << 42) | (site << 46));
}

inline bool writes(Visit visit) { return (visit.touch & Visit::writing) != 0; }

// What the ticks in a cell mean to the running thread.
struct Horizon {
  Tick settled;      // and all before it are ordered before the thread
  Tick block_began;  // and all after it are its block's
};

inline Horizon shared_horizon(const BlockOrder& order) {
  return {std::max(order.began, order.barrier), order.began};
}

constexpr uint64_t whole_word = 0xf;

// For a plain access to a whole word. False if it may meet another. Of the readers, the last of another
// block, of another warp, of another lane, and the very last are kept.
inline bool visit_plainly(Cell& cell, Visit own, bool is_write, Horizon horizon) {
  for (const Visit& old : cell.visits) {
    if (old.tick <= horizon.settled) continue;
    if (is_write ? old.thread != own.thread || old.tick < horizon.block_began : writes(old)) return false;
  }
  if (is_write) {
    cell.visits = {own};
    return true;
  }
  const Visit last = std::exchange(cell.visits.back(), own);
  if (last.tick <= horizon.settled) return true;
  const bool is_same_warp = last.thread / warp_size == own.thread / warp_size;
  if (last.tick < horizon.block_began) {
    cell.visits[0] = last;
  } else if (last.thread != own.thread) {
    cell.visits[is_same_warp ? 2 : 1] = last;
  }
  return true;
}

// For the thread that runs commands.
class History {
 public:
  Tick now = 1;

  // Returns the last tick before which everything is ordered before the command.
  Tick settled_for(const Turn& turn);
  void begin_launch(const TurnRef& turn);
  // The earlier launch that has the tick, unless it is ordered before the command.
  TurnRef rival_at(Tick tick, const Turn& turn) const;
  // Whether launches have been forgotten that are not ordered before it.
  bool has_forgotten_rival_of(const Turn& turn) const { return forgotten_ && !forgotten_->is_in(turn.past); }

  uint32_t number_of(Site& site);
  // One without lines if there were too many.
  const Site& site(const Visit& visit) const { return *sites_[visit.site]; }

 private:
  struct PastLaunch {
    Tick first;
    TurnRef turn;
  };

  static constexpr Site unknown_site{.operation = "", .flags = Site::reads | Site::writes};

  std::deque<PastLaunch> launches_;
  TurnRef forgotten_;
  std::vector<const Site*> sites_{&unknown_site};
};

History& history();

}  // namespace kautopsy::threads
