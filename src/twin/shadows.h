// What racecheck, initcheck, synccheck and fpcheck add to a twin: memory beside the program's, and detectors
// to report from. See twin.h for the order of the parameters.
//
// For each of Twin::bounded that is not in local memory:
//   global uchar* undefined   a byte for each of its allocation's, 1 where undefined; null if none is
//   uint64 undefined_at       where the argument points in that
//   uint64 cells_at           where in `cells` the cells of the argument's byte 0 are
//   int64 cells_reach         the offset from the argument at which its cells end
//   uint64 footprint_at       in bits from the report's start to that of the argument's byte 0; 0 for none
// Then:
//   global uchar* cells       scratch memory, in which nothing is newer than the generation before
//   uint64 generation         from 1 to last_generation
//   local or global uchar* arena, and uint64 arena_size   scratch memory of arena_size() bytes for each group
//
// Racecheck divides an object into grains. Each has a 64-bit cell for each way of touching it that can be
// part of a race, which remembers one work-item that did so, and when. A footprint has a bit for each grain
// and way: three words for each 32 grains, in the order of Touch.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "twin/twin_parts.h"

namespace kautopsy {

enum class Touch : uint8_t { read, write, atomic };
constexpr size_t touch_count = 3;

using Touches = uint32_t;
constexpr Touches bit_of(Touch touch) { return Touches{1} << static_cast<unsigned>(touch); }

// Those that race with any of these.
constexpr Touches rivals_of(Touches touches) {
  constexpr Touches read = bit_of(Touch::read);
  constexpr Touches write = bit_of(Touch::write);
  constexpr Touches atomic = bit_of(Touch::atomic);
  return (touches != 0 ? write : 0) | ((touches & (write | atomic)) != 0 ? read : 0) |
         ((touches & (write | read)) != 0 ? atomic : 0);
}

// Those that need a cell, in an object that is touched in all these ways.
constexpr Touches cells_for(Touches touches) { return touches & rivals_of(touches); }

constexpr uint64_t largest_grain = 64;
constexpr uint64_t last_generation = 31;
constexpr uint64_t most_raced_items = uint64_t{1} << 31;

// The comments list a slot's details.
enum class DetectorKind : uint8_t {
  // The object, the offset, the size, the other access's detector, and its work-item. The four always follow
  // each other.
  race,
  equal_writes,
  handover,
  unnamed_race,  // counts only if `race` has no hit
  clock_limit,   // a group passed more barriers than a cell can count

  // The mark: see undefined_source().
  undefined_branch,
  undefined_address,
  undefined_result,

  // How many arrived; how many should have; one absentee's detector + 1, or 0 if it has ended; and its
  // work-item.
  divergence,

  // The detector that made the value, with the form in the high half; the result; and up to three operands.
  // The
  // form has two bits for each of those four: 0 if absent, else the logarithm of its size.
  nonfinite_made,
  nonfinite_stored,  // the form is 0 if the work-item no longer knows it

  // The first is at the operation, and has no hits. The others are at the uses, and have its detector.
  undefined_operation,
  arithmetic_branch,
  arithmetic_address,
  arithmetic_result,

  unawaited_copy,
  unequal_arguments,  // a bit for each argument that differs
};

// In place of a race's other work-item, if the cell names only the one that came upon it. Bit 0 then says
// whether the other is of another group, and the next two are its Touch.
constexpr uint64_t unnamed_rival = uint64_t{1} << 63;

struct Detector {
  DetectorKind kind = DetectorKind::race;
  TwinSite site;
};

// All but `hits` are of the first hit. The twin sets `is_written` last.
struct DetectorSlot {
  uint32_t hits = 0;
  uint32_t is_written = 0;
  uint64_t item = 0;   // the group's linear id times a whole group's size, plus the linear local id
  uint64_t shape = 0;  // that size in each dimension, in 20 bits each
  std::array<uint64_t, 5> detail{};
};

struct UndefinedSource {
  TwinObject object;
  std::vector<SourcePlace> read_at;  // empty if it is a plain variable, or if there were too many to tell
};

// Initcheck keeps a mark for each byte: 0 if it is defined, and 1 if nothing has written or read it.
// Otherwise bits 1 to 6 number its source from 1, and bit 7 says that it is the result of a computation.
constexpr uint64_t untouched_mark = 1;
constexpr uint64_t computed_mark = 0x80;
constexpr size_t most_undefined_sources = 62;
constexpr uint64_t undefined_mark(size_t source) { return 2 * (source + 1); }
constexpr size_t undefined_source(uint64_t mark) { return ((mark & ~computed_mark) / 2) - 1; }

// What the kernel does to one of Twin::objects.
struct ObjectUse {
  Touches touches = 0;
  uint64_t grain = largest_grain;  // divides the offset and size of every access
  uint64_t arena_share = 0;        // in bytes for each largest_grain of its own, if it is in local memory
  bool is_written = false;
  bool may_get_undefined = false;  // by a plain copy
  bool is_out_of_sight = false;    // a built-in may do anything to it
  std::vector<TwinSite> by_touch;  // without places if there are several
};

struct Shadows {
  bool exist = false;
  std::vector<ObjectUse> uses;
  std::vector<Detector> detectors;
  std::vector<UndefinedSource> undefined_sources;
  bool votes = false;           // its barriers may diverge, so its work-items compare where they are
  uint64_t variable_cells = 0;  // the bytes at the start of `cells` that are for program-scope variables
};

// How a launch divides one of Twin::objects, which is a constant of the twin's build.
struct CellLayout {
  uint64_t grain = 1;
  Touches cells = 0;

  auto operator<=>(const CellLayout&) const = default;
};

constexpr uint64_t arena_room(const ObjectUse& use, uint64_t size) {
  return (size + largest_grain - 1) / largest_grain * use.arena_share;
}

// It follows the objects' rooms.
constexpr uint64_t ballot_room(uint64_t group_size) { return sizeof(uint32_t) * (group_size + 2); }

}  // namespace kautopsy
