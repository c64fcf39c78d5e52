#include "simulator/threads/ordering.h"

#include <ranges>

#include "simulator/threads/block.h"

namespace kautopsy::threads {
namespace {

constexpr size_t most_imports = 256;
constexpr size_t most_releases = size_t{1} << 22;

bool covers(const Snapshot& snapshot, const PastAccess& access) {
  return access.tick <= snapshot.barrier ||
         (access.thread == snapshot.thread && access.tick <= snapshot.own) ||
         (access.thread / warp_size == snapshot.thread / warp_size &&
          access.tick <= snapshot.lanes[access.thread % warp_size]);
}

// Newest first.
auto between(const std::vector<Release>& releases, Tick first, Tick last) {
  return std::ranges::subrange(std::ranges::lower_bound(releases, first, {}, &Release::at),
                               std::ranges::upper_bound(releases, last, {}, &Release::at)) |
         std::views::reverse;
}

class Search {
 public:
  Search(const PastAccess& access, Leniency leniency) : access_(access), leniency_(leniency) {}

  bool through(const std::vector<Import>& imports) {
    return std::ranges::any_of(imports | std::views::reverse,
                               [this](const Import& one) { return tells(one); });
  }

  bool through_relays() {
    while (!pending_.empty()) {
      const Import import = pending_.back();
      pending_.pop_back();
      Tick& searched =
          searched_[{import.channel, scope_of(import) == Scope::device ? UINT64_MAX : import.block}];
      if (searched >= import.until) continue;
      for (const Release& release :
           between(import.channel->relaying, std::max(access_.tick, searched), import.until)) {
        if (reaches(release, import) && through(release.what->imports)) return true;
      }
      searched = import.until;
    }
    return false;
  }

 private:
  Scope scope_of(const Import& import) const {
    return leniency_ == Leniency::none ? import.acquired : import.read;
  }

  bool reaches(const Release& release, const Import& import) const {
    return leniency_ == Leniency::narrow_scopes || release.what->block == import.block ||
           std::min(release.scope, scope_of(import)) == Scope::device;
  }

  bool tells(const Import& import) {
    if (import.until < access_.tick || scope_of(import) == Scope::none) return false;
    const Channel& channel = *import.channel;
    if (const auto found = channel.by_block.find(access_.block); found != channel.by_block.end()) {
      for (const Release& release : between(found->second, access_.tick, import.until)) {
        if (reaches(release, import) && covers(*release.what, access_)) return true;
      }
    }
    if (!channel.relaying.empty()) pending_.push_back(import);
    return false;
  }

  PastAccess access_;
  Leniency leniency_;
  std::vector<Import> pending_;
  std::map<std::pair<const Channel*, uint64_t>, Tick> searched_;
};

}  // namespace

void Ordering::begin(Block& block) {
  const bool has_knowledge = std::exchange(block.order, {.began = ++*now_}).has_knowledge;
  for (Warp& warp : block.warps()) warp.order = {};
  if (!has_knowledge) return;
  for (const Thread& thread : block.threads()) {
    thread.extras->knowledge.imports.clear();
    thread.extras->knowledge.fences = {};
  }
}

void Ordering::resume(Block& block) {
  if (!turns_.empty() && turns_.back().second == block.number()) return;
  block.order.resumed = ++*now_;
  turns_.emplace_back(*now_, block.number());
}

uint64_t Ordering::block_at(Tick tick) const {
  return std::prev(std::ranges::upper_bound(turns_, tick, {}, &std::pair<Tick, uint64_t>::first))->second;
}

void Ordering::add(std::vector<Import>& imports, const Import& import) {
  const auto includes = [](const Import& one, const Import& other) {
    return one.channel == other.channel && one.until >= other.until && one.read >= other.read &&
           one.acquired >= other.acquired;
  };
  if (std::ranges::any_of(imports, [&](const Import& old) { return includes(old, import); })) return;
  std::erase_if(imports, [&](const Import& old) { return includes(import, old); });
  imports.push_back(import);
  if (imports.size() <= most_imports) return;
  forgotten_ = std::max(forgotten_, imports.front().until);
  imports.erase(imports.begin());
}

SnapshotRef Ordering::snapshot(const Thread& thread) {
  const BlockOrder& block = thread.owner->order;
  const WarpOrder& warp = thread.warp->order;
  auto known =
      std::make_shared<Snapshot>(Snapshot{thread.owner->number(), thread.index, (*now_)++, block.barrier});
  if (!warp.lanes.empty()) known->lanes = warp.lanes[thread.lane()];
  for (Tick& tick : known->lanes) tick = std::max(tick, warp.synced);
  known->imports = block.knowledge.imports;
  for (const Import& import : thread.extras->knowledge.imports) add(known->imports, import);
  return known;
}

// CUDA's guide lets threads fence, meet, and then one of them set the flag for all.
void Ordering::spread_fence(Scope& fenced, Fences& fences, const Thread& thread) {
  if (fenced == Scope::none) return;
  fences.any = snapshot(thread);
  if (std::exchange(fenced, Scope::none) == Scope::device) fences.wide = fences.any;
}

void Ordering::pass_barrier(Block& block) {
  BlockOrder& order = block.order;
  order.barrier = (*now_)++;
  if (std::exchange(order.has_thread_imports, false)) {
    for (const Thread& thread : block.threads()) {
      std::vector<Import>& imports = thread.extras->knowledge.imports;
      for (const Import& import : imports) add(order.knowledge.imports, import);
      imports.clear();
    }
  }
  spread_fence(order.fenced, order.knowledge.fences, block.threads().front());
}

void Ordering::pass_warp_barrier(Warp& warp, uint32_t lanes) {
  WarpOrder& order = warp.order;
  const Thread& first = warp.threads[std::countr_zero(lanes)];
  if (lanes == warp.live) {
    order.synced = *now_;
  } else {
    order.lanes.resize(warp_size);
    LaneTicks joined{};
    for_each_lane(lanes, [&](uint32_t lane) {
      std::ranges::transform(joined, order.lanes[lane], joined.begin(), std::ranges::max);
    });
    for_each_lane(lanes, [&](uint32_t lane) { joined[lane] = *now_; });
    for_each_lane(lanes, [&](uint32_t lane) { order.lanes[lane] = joined; });
  }
  ++*now_;
  if (first.owner->order.has_thread_imports) {
    std::vector<Import> joined;
    for_each_lane(lanes, [&](uint32_t lane) {
      for (const Import& import : warp.threads[lane].extras->knowledge.imports) add(joined, import);
    });
    for_each_lane(lanes, [&](uint32_t lane) { warp.threads[lane].extras->knowledge.imports = joined; });
  }
  spread_fence(order.fenced, order.fences, first);
}

void Ordering::fence(Thread& thread, Scope scope) {
  BlockOrder& block = thread.owner->order;
  Knowledge& own = thread.extras->knowledge;
  for (const std::vector<Import>& imports : {block.knowledge.imports, own.imports}) {
    for (Import import : imports) {
      if (import.acquired >= std::min(import.read, scope)) continue;
      import.acquired = std::min(import.read, scope);
      add(own.imports, import);
      block.has_thread_imports = true;
    }
  }
  block.has_knowledge = true;
  own.fences.any = snapshot(thread);
  if (scope == Scope::device) own.fences.wide = own.fences.any;
  block.fenced = std::max(block.fenced, scope);
  thread.warp->order.fenced = std::max(thread.warp->order.fenced, scope);
}

void Ordering::release(Thread& thread, uint64_t address, Scope scope, bool is_ordered) {
  const auto publish = [&](const SnapshotRef& what, Scope reach) {
    if (++releases_ > most_releases) {
      forgotten_ = *now_;
      return;
    }
    Channel& channel = channels_[address];
    std::vector<Release>& releases = channel.by_block[what->block];
    if (!releases.empty() && releases.back().what == what && releases.back().scope >= reach) return;
    releases.push_back({++*now_, reach, what});
    channel.has_narrow = channel.has_narrow || reach != Scope::device;
    const bool widens = channel.has_narrow && reach == Scope::device;
    if (std::ranges::any_of(what->imports,
                            [&](const Import& one) { return widens || one.channel != &channel; }))
      channel.relaying.push_back(releases.back());
  };
  if (is_ordered) {
    publish(snapshot(thread), scope);
    return;
  }
  for (const Fences* fences : {&thread.owner->order.knowledge.fences, &thread.warp->order.fences,
                               &thread.extras->knowledge.fences}) {
    if (fences->wide) publish(fences->wide, scope);
    if (fences->any != fences->wide) publish(fences->any, Scope::block);
  }
}

void Ordering::observe(Thread& thread, uint64_t address, Scope scope, bool is_ordered) {
  const auto found = channels_.find(address);
  if (found == channels_.end()) return;
  add(thread.extras->knowledge.imports,
      {&found->second, thread.owner->number(), *now_, scope, is_ordered ? scope : Scope::none});
  thread.owner->order.has_thread_imports = thread.owner->order.has_knowledge = true;
}

bool Ordering::knows(const Thread& thread, const PastAccess& access, Leniency leniency) {
  Search search(access, leniency);
  return search.through(thread.extras->knowledge.imports) ||
         search.through(thread.owner->order.knowledge.imports) || search.through_relays();
}

}  // namespace kautopsy::threads
