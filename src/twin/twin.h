// A kernel's checked twin, as the instrumenter makes it and an adapter launches it.
//
// Before a launch, sites_to_check() tries to prove each access safe from the launch's own sizes and
// arguments. If no site is left, the original kernel runs, and the launch is checked all the same. Otherwise
// a twin runs that checks at least the sites that are left: see twin_source(). A twin with shadows always
// runs.
//
// The twin has the original's parameters, unchanged, and then these:
//   for each of Twin::bounded, in order   uint64 below, uint64 above     as in ArgumentFacts
//   for each 32 of Twin::bounded          uint64 bans                    two bits each: see bans_of()
//   for each of Twin::images              uint64 x, uint64 y, uint64 z   ArgumentFacts::extent
//   if Twin::shadows exist                those in shadows.h
//   if Twin::takes_ranges                 global const uint64* ranges    see below
//   always                                global uint64* report          report_size() bytes, zeroed
//
// `ranges` holds lists. Word k is the index of the word where list k starts. A list is a count, then that
// many pairs [begin, end), sorted and disjoint. List 0 has the addresses of shared memory, and bounds the
// pointers that a kernel finds in global memory. List 1 + i has the blocks that an allocator declared in the
// request's pooled[i], as signed offsets from that argument. An access through it must lie within one block.
//
// The report starts with a ReportHead. Slots follow it: see slot_offset() and detector_offset(). Footprints
// may follow those.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "twin/proof.h"
#include "twin/shadows.h"

namespace kautopsy {

struct Twin {
  std::string body;     // for twin_source()
  std::string entry;    // the kernel's name in it
  std::string options;  // to build it with
  // Why there is no body. Launches that need none are still checked; the others are not.
  std::string obstacle;
  uint32_t parameter_count = 0;   // of the original
  std::vector<uint32_t> bounded;  // the parameters that are pointers, in any space
  std::vector<uint32_t> images;   // those that are images, unless a sampler keeps all accesses inside
  bool takes_ranges = false;
  std::vector<TwinSite> sites;  // the accesses that are not safe in every launch
  std::vector<TwinObject> objects;
  std::vector<std::string> unchecked;  // what stays unchecked in every launch, as sentences for the user
  Proof proof;
  Shadows shadows;
  std::vector<TwinSite> loops;  // those that may never end
  // The program-scope variables that it shares with the original. The body needs their addresses in the
  // running program, each as a macro whose name is address_macro_prefix and the variable's.
  std::vector<std::string> variables;
};

constexpr std::string_view address_macro_prefix = "KAUTOPSY_ADDRESS_OF_";

struct ReportHead {
  uint64_t has_slots = 0;  // stays 0 unless a slot was written
  // A work-item that stays in one of Twin::loops says so now and then. These two need not start as 0.
  uint64_t spin = 0;     // its rounds times most_watched_loops, plus the loop's index
  uint64_t spinner = 0;  // its linear global id
};

constexpr uint64_t most_watched_loops = 1024;

// A bad access is recorded and skipped, and a bad load gives zero. But `unjudged` is no fault: the pointer
// came from memory and lies in nothing known, so the access was made unchecked. A read of write-only memory
// and an overrun of a member are made too, since they stay inside their objects.
enum class FaultKind : uint8_t { out_of_bounds, misaligned, read_only_write, unjudged, write_only_read };
constexpr size_t fault_kinds = 5;

// In FaultSlot::object, besides indices into Twin::objects. With all of these `offset` is the address.
constexpr uint32_t null_object = 0xffffffff;
constexpr uint32_t unknown_object = 0xfffffffe;
constexpr uint32_t shared_object = 0xfffffffd;  // the range of list 0 that starts at FaultSlot::detail[0]

// All but `hits` are of the first hit.
struct FaultSlot {
  uint32_t hits = 0;
  uint32_t object = 0;
  int64_t offset = 0;  // in bytes from the argument's pointer or the variable's start; x in an image
  uint64_t size = 0;
  // y and z in an image. Otherwise [1] is the offset in the site's member, or else the address.
  std::array<int64_t, 2> detail{};
  std::array<uint64_t, 3> work_item{};  // the global id
  std::array<uint64_t, 3> group{};
};

constexpr size_t slot_offset(size_t site, FaultKind kind) {
  return sizeof(ReportHead) + (((site * fault_kinds) + static_cast<size_t>(kind)) * sizeof(FaultSlot));
}

inline size_t detector_offset(const Twin& twin, size_t detector) {
  return slot_offset(twin.sites.size(), FaultKind{}) + (detector * sizeof(DetectorSlot));
}

inline size_t report_size(const Twin& twin) { return detector_offset(twin, twin.shadows.detectors.size()); }

struct ArgumentFacts {
  std::string_view value;  // the bytes of what is passed by value
  // The bytes that may be touched below a pointer, and from it upwards. Both are 0 for null. Where they are
  // not known, as for the host's own memory, both are `unlimited`.
  uint64_t below = 0;
  uint64_t above = 0;
  uint64_t alignment = 128;  // a power of two that certainly divides the pointer
  bool read_only = false;
  bool write_only = false;
  std::array<uint64_t, 3> extent{};  // of an image, by coordinate: a 1D array has {width, layers}

  static constexpr uint64_t unlimited = uint64_t{1} << 61;
};

constexpr uint64_t ban_on_writes = 1;
constexpr uint64_t ban_on_reads = 2;
constexpr unsigned ban_bits = 2;
constexpr size_t bans_per_word = 64 / ban_bits;

constexpr uint64_t bans_of(const ArgumentFacts& argument) {
  return (argument.read_only ? ban_on_writes : 0) | (argument.write_only ? ban_on_reads : 0);
}

struct LaunchFacts {
  uint32_t dimensions = 1;
  std::array<uint64_t, 3> global_offset{};
  std::array<uint64_t, 3> global_size{1, 1, 1};
  std::array<uint64_t, 3> local_size{};  // all 0 if the driver chooses
  std::vector<ArgumentFacts> arguments;  // one for each of the original's parameters
};

// The sites that may go wrong in this launch, in rising order. It takes microseconds, not nanoseconds, so
// keep the answer while the facts stay the same.
std::vector<uint32_t> sites_to_check(const Twin& twin, const LaunchFacts& facts);
std::vector<uint32_t> sites_to_check_in_any_launch(const Twin& twin);

// The source of a twin that checks just these sites. All such twins have the same parameters and report.
// `layouts` are for the first of Twin::objects, which are the parameters.
std::string twin_source(const Twin& twin, std::span<const uint32_t> sites,
                        std::span<const CellLayout> layouts = {});

}  // namespace kautopsy
