// The exact search for races, among programs that run one at a time. Each grain of memory has the number of
// its history. The lanes of a block mostly share one, so a history is judged once for all of them.
#pragma once

#include "simulator/run/notes.h"
#include "simulator/run/ordering.h"
#include "simulator/run/traffic.h"

namespace kautopsy::simulator {

class Races {
 public:
  struct Rival {
    Spot spot;
    bool is_plain_write = false;
  };

  explicit Races(const std::vector<Traffic>& traffic);

  // Call these in this order for each access. All of its visits come before its synchronisation.
  void begin(Knowledge& knowledge, uint32_t instruction, const MemoryAccess& access);
  // An earlier access to one of these bytes that nothing orders with this one.
  std::optional<Rival> visit(uint32_t storage, uint64_t offset);
  // For an atomic access. A compare-and-swap that fails has not written.
  void synchronise(uint32_t storage, uint64_t offset, bool has_written);

  // It has run out of room, and finds nothing more.
  bool has_given_up() const;

 private:
  // A number for each grain, in pages that are made when they are first used.
  class Cells {
   public:
    uint32_t& operator[](uint64_t grain);
    bool is_used() const { return !pages_.empty(); }

   private:
    static constexpr uint64_t page_size = 4096;
    std::vector<std::vector<uint32_t>> pages_;
  };

  struct Visit {
    uint64_t program = 0;
    uint32_t instruction = 0;
    Moment time = no_moment;
  };

  // Lists share their tails. 0 is the empty one.
  struct Link {
    uint32_t visit = 0;
    uint32_t rest = 0;
  };

  enum Kind : uint8_t { plain_read, atomic_read, atomic_write, plain_write };
  // A list for each kind, back to the last plain write.
  using History = std::array<uint32_t, 4>;

  struct Step {
    uint32_t from = UINT32_MAX;
    uint32_t to = 0;
    std::optional<Rival> rival;
  };

  Step step_from(uint32_t history);
  std::optional<Rival> rival_in(const History& history);

  const std::vector<Traffic>* traffic_;
  std::vector<Cells> histories_of_;  // these two by storage
  std::vector<Cells> releases_in_;
  Ordering ordering_;
  std::vector<Visit> visits_;
  std::vector<Link> links_{1};
  std::vector<History> histories_{1};

  // Of the access that is under way.
  Knowledge* knowledge_ = nullptr;
  Moment known_before_ = no_moment;
  const MemoryAccess* access_ = nullptr;
  Kind kind_ = plain_read;
  Step last_step_;
  std::unordered_map<uint32_t, Step> steps_;
  std::optional<std::pair<Moment, Moment>> last_release_;
};

}  // namespace kautopsy::simulator
