// What the checks have seen in a launch, once for each place in the kernel.
#pragma once

#include <map>
#include <tuple>

#include "simulator/launch.h"

namespace kautopsy::simulator {

constexpr uint32_t no_object = UINT32_MAX;
constexpr uint32_t no_lane = UINT32_MAX;

struct Spot {
  uint32_t instruction = 0;
  uint32_t lane = no_lane;
  uint64_t program = 0;
};

struct Note {
  Cause cause = Cause::unknown;
  Circumstance circumstance = Circumstance::none;
  Spot spot;
  std::optional<Spot> other;
  uint32_t object = no_object;
  std::optional<int64_t> offset;  // from the object's pointer; without an object, the address
  std::array<double, 3> operands{};
  uint32_t operand_count = 0;
  std::optional<double> result;
  uint64_t hits = 1;
};

class Notes {
 public:
  // Of those that are alike, it keeps the first of the lowest program, so the order of programs is of no
  // account.
  void add(const Note& note);
  void add_all(const Notes& others);
  bool is_empty() const { return notes_.empty(); }
  std::vector<Finding> findings(const Launch& launch) const;

 private:
  using Key = std::tuple<int, uint32_t, Cause, uint32_t, uint32_t>;

  std::map<Key, Note> notes_;
};

// The program's number on each axis.
std::array<uint64_t, 3> place_in_grid(const Launch& launch, uint64_t program);

std::vector<uint64_t> place_in_block(const Shape& shape, uint64_t lane);

BadAccess access_at(const Launch& launch, const Spot& spot);

}  // namespace kautopsy::simulator
