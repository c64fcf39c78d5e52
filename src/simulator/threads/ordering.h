// Happens-before between the threads of a launch. Checked threads run one at a time, so one counter dates
// every access, and to know of an access is to know of a tick of its thread that is no earlier.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "twin/threads.h"

namespace kautopsy::threads {

class Block;
struct Channel;
struct Thread;
struct Warp;

using Tick = uint32_t;
using LaneTicks = std::array<Tick, warp_size>;

// All that had been released through an address when it was read.
struct Import {
  const Channel* channel;
  uint64_t block;  // of the reader
  Tick until;
  Scope read;
  Scope acquired;  // by the read itself, or by a fence after it
};

// What a thread knew at a fence.
struct Snapshot {
  uint64_t block = 0;
  uint32_t thread = 0;
  Tick own = 0;
  Tick barrier = 0;
  LaneTicks lanes{};
  std::vector<Import> imports;
};
using SnapshotRef = std::shared_ptr<const Snapshot>;

// The last fence of any scope, and the last for the whole device.
struct Fences {
  SnapshotRef any;
  SnapshotRef wide;
};

struct Knowledge {
  std::vector<Import> imports;
  Fences fences;
};

struct WarpOrder {
  Tick synced = 0;
  std::vector<LaneTicks> lanes;  // what each knows of the others, once only some have met
  Scope fenced = Scope::none;    // by a lane, since they last met
  Fences fences;
};

struct BlockOrder {
  Tick began = 0;
  Tick resumed = 0;
  Tick barrier = 0;
  Scope fenced = Scope::none;
  bool has_thread_imports = false;  // since the last barrier
  bool has_knowledge = false;       // some thread may have
  Knowledge knowledge;
};

struct Release {
  Tick at;
  Scope scope;
  SnapshotRef what;
};

struct Channel {
  std::unordered_map<uint64_t, std::vector<Release>> by_block;
  std::vector<Release> relaying;  // those that pass on what came through another channel, or a narrower scope
  bool has_narrow = false;
};

struct PastAccess {
  uint64_t block;
  uint32_t thread;
  Tick tick;
};

// What to overlook, to learn why two accesses are not ordered.
enum class Leniency : uint8_t { none, missing_acquire, narrow_scopes };

class Ordering {
 public:
  explicit Ordering(Tick& now) : now_(&now) {}

  void begin(Block& block);
  void resume(Block& block);
  void pass_barrier(Block& block);
  void pass_warp_barrier(Warp& warp, uint32_t lanes);
  void fence(Thread& thread, Scope scope);
  // For an atomic write and an atomic read. Without an order of their own, they rely on fences.
  void release(Thread& thread, uint64_t address, Scope scope, bool is_ordered);
  void observe(Thread& thread, uint64_t address, Scope scope, bool is_ordered);

  // For a tick of this launch.
  uint64_t block_at(Tick tick) const;
  // Through atomics. Barriers alone are for the caller to test.
  static bool knows(const Thread& thread, const PastAccess& access, Leniency leniency);
  // Up to here, there was too much to keep, so all counts as ordered.
  Tick forgotten() const { return forgotten_; }

 private:
  SnapshotRef snapshot(const Thread& thread);
  void add(std::vector<Import>& imports, const Import& import);
  void spread_fence(Scope& fenced, Fences& fences, const Thread& thread);

  Tick* now_;
  Tick forgotten_ = 0;
  size_t releases_ = 0;
  std::vector<std::pair<Tick, uint64_t>> turns_;
  std::unordered_map<uint64_t, Channel> channels_;
};

}  // namespace kautopsy::threads
