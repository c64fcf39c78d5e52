#include "simulator/threads/regions.h"

#include <sys/mman.h>

#include <ranges>
#include <utility>

namespace kautopsy::threads {
namespace {

constexpr uint64_t page = 4096;
constexpr uint64_t huge_page = uint64_t{2} << 20;
constexpr uint64_t arena_size = 16 * Regions::capacity;
// Far from all that Linux places by itself, so that every run of a program has the same addresses.
constexpr uint64_t arena_address = uint64_t{0x3000} << 32;
constexpr size_t remembered_releases = 4096;

// A pointer that is moved off its allocation should not land in another.
uint64_t gap_around(uint64_t size, Space space) {
  return space == Space::heap ? 64 : round_up(std::clamp<uint64_t>(size, 16 * page, 512 * huge_page), page);
}

}  // namespace

void* allocate_zeros(size_t size) {
  void* zeros = std::calloc(size, 1);
  if (zeros == nullptr) throw std::bad_alloc();
  // In a larger one, a few scattered accesses would take too much memory.
  if (size >= 2 * huge_page && size <= 512 * huge_page) {
    const uint64_t begin = round_up(untagged(zeros), huge_page);
    madvise(at_address(begin), (untagged(zeros) + size - begin) / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return zeros;
}

bool Regions::is_ours(const Region& region) const {
  return region.begin - reinterpret_cast<uint64_t>(arena_.data()) < arena_.size();
}

uint64_t Regions::find_room(uint64_t size, uint64_t gap) {
  const auto start = reinterpret_cast<uint64_t>(arena_.data());
  const uint64_t alignment = size >= huge_page ? huge_page : std::min(gap, page);
  for (int rounds = 0; rounds < 2;) {
    const uint64_t begin = round_up(start + next_ + gap, alignment);
    const uint64_t end = begin + size + gap;
    if (end > start + arena_size) {
      next_ = 0;
      ++rounds;
      continue;
    }
    const auto after = by_begin_.lower_bound(end);
    const Region* last = after != by_begin_.begin() ? std::prev(after)->second.get() : nullptr;
    const bool is_taken = last != nullptr && last->begin + last->size > begin - gap;
    next_ = (is_taken ? last->begin + last->size : end) - start;
    if (!is_taken) return begin;
  }
  return 0;
}

RegionRef Regions::allocate(uint64_t size, Space space, uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (size > capacity - in_use_) return nullptr;
  if (arena_.data() == nullptr) {
    arena_ = Pages(arena_size, at_address(arena_address));
    madvise(arena_.data(), arena_size, MADV_NOHUGEPAGE);
    madvise(arena_.data(), arena_size, MADV_DONTDUMP);
  }
  const uint64_t offset = address - reinterpret_cast<uint64_t>(arena_.data());
  // What has no place of its own then goes where the program's allocations have probably not been.
  if (address != 0) next_ = std::max(next_, arena_size / 2);
  const uint64_t begin = offset < arena_size - size && !by_begin_.contains(address)
                             ? address
                             : find_room(size, gap_around(size, space));
  if (begin == 0) return nullptr;
  if (size >= huge_page) madvise(at_address(begin), size / huge_page * huge_page, MADV_HUGEPAGE);
  in_use_ += size;
  auto region = std::make_shared<Region>();
  region->begin = begin;
  region->size = size;
  region->space = space;
  region->is_all_defined = space == Space::managed || space == Space::pinned;
  maybe_undefined_.insert(region.get());
  return by_begin_[begin] = region;
}

RegionRef Regions::adopt(uint64_t begin, uint64_t size, Space space, const Variable* variable) {
  const std::lock_guard lock(mutex_);
  if (const auto after = by_begin_.lower_bound(begin + size); after != by_begin_.begin()) {
    const Region& last = *std::prev(after)->second;
    if (last.begin + last.size > begin) return nullptr;
  }
  auto region = std::make_shared<Region>();
  region->begin = begin;
  region->size = size;
  region->space = space;
  region->variable = variable;
  region->is_all_defined = true;
  return by_begin_[begin] = region;
}

void Regions::release(Region& region) {
  const std::lock_guard lock(mutex_);
  region.is_freed = true;
  maybe_undefined_.erase(&region);
  region.states.clear();
  region.cells.clear();
  region.uses.clear();
  region.transfers.clear();
  released_.push_back(region.shared_from_this());
  if (!is_ours(region)) {
    by_begin_.erase(region.begin);
    return;
  }
  in_use_ -= region.size;
  if (region.space == Space::heap) return;
  if (region.size >= huge_page) madvise(at_address(region.begin), region.size, MADV_NOHUGEPAGE);
  madvise(at_address(region.begin), round_up(region.size, page), MADV_DONTNEED);
}

void Regions::forget_old_releases() {
  const std::lock_guard lock(mutex_);
  for (; released_.size() > remembered_releases; released_.pop_front()) {
    if (is_ours(*released_.front())) by_begin_.erase(released_.front()->begin);
  }
}

void Regions::define_all() {
  const std::lock_guard lock(mutex_);
  for (Region* region : std::exchange(maybe_undefined_, {})) region->define_all();
}

RegionRef Regions::around(uint64_t pointer) const {
  const std::lock_guard lock(mutex_);
  const auto after = by_begin_.upper_bound(pointer);
  if (after == by_begin_.begin()) return nullptr;
  const RegionRef& region = std::prev(after)->second;
  return region->is_origin_of(pointer) ? region : nullptr;
}

std::vector<RegionRef> Regions::all() const {
  const std::lock_guard lock(mutex_);
  const auto values = std::views::values(by_begin_);
  return {values.begin(), values.end()};
}

uint64_t Regions::bytes_in_use() const {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

Regions& regions() {
  static auto* const all = new Regions;
  return *all;
}

}  // namespace kautopsy::threads
