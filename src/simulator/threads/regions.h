// The memory that kernels may use.
#pragma once

#include <bit>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "simulator/threads/fiber.h"
#include "simulator/threads/turn.h"
#include "twin/threads.h"

namespace kautopsy::threads {

inline uint64_t untagged(uint64_t pointer) { return pointer & ~device_tag; }
inline uint64_t untagged(const void* pointer) { return untagged(reinterpret_cast<uint64_t>(pointer)); }

template <class T = char>
T* at_address(uint64_t address) {
  return std::bit_cast<T*>(untagged(address));
}

constexpr uint64_t round_up(uint64_t number, uint64_t step) { return (number + step - 1) / step * step; }

// For free(). Throws std::bad_alloc.
void* allocate_zeros(size_t size);

// Zeros that are made at their first use.
template <class T>
class Shadow {
 public:
  T* of_size(size_t count) {
    if (!values_) values_.reset(static_cast<T*>(allocate_zeros(count * sizeof(T))));
    return values_.get();
  }
  T* if_made() const { return values_.get(); }
  void clear() { values_.reset(); }

 private:
  struct Free {
    void operator()(T* values) const { std::free(values); }
  };
  std::unique_ptr<T, Free> values_;
};

struct Cell;

enum class ByteState : uint8_t { undefined, defined };

// The last use by one stream.
struct Use {
  TurnRef turn;
  const Site* site = nullptr;  // of a launch
};

struct Transfer {
  TurnRef turn;
  uint64_t begin = 0;
  uint64_t end = 0;
  bool writes = false;
};

inline bool fits_in(uint64_t begin, uint64_t size, uint64_t address, uint64_t bytes) {
  return bytes <= size && address - begin <= size - bytes;
}

struct Region : std::enable_shared_from_this<Region> {
  uint64_t begin = 0;
  uint64_t size = 0;
  Space space = Space::global;
  const Variable* variable = nullptr;
  std::shared_ptr<void> owner;
  // The rest is for the thread that runs commands.
  bool is_freed = false;
  bool is_all_defined = false;
  Shadow<ByteState> states;
  Shadow<Cell> cells;
  uint64_t last_launch = 0;
  std::vector<Use> uses;
  std::vector<Transfer> transfers;  // that the host has not waited for

  bool holds(uint64_t address, uint64_t bytes) const { return fits_in(begin, size, address, bytes); }
  void define_all() {
    is_all_defined = true;
    states.clear();
  }
  // Pointers may point just past the end.
  bool is_origin_of(uint64_t pointer) const { return pointer - begin <= size; }
};
using RegionRef = std::shared_ptr<Region>;

// Thread-safe.
class Regions {
 public:
  static constexpr uint64_t capacity = uint64_t{16} << 30;

  // Null if there is no room. An address is for a replay, whose memory may hold pointers.
  RegionRef allocate(uint64_t size, Space space, uint64_t address = 0);
  // For memory that is not ours. Null if it overlaps a region.
  RegionRef adopt(uint64_t begin, uint64_t size, Space space, const Variable* variable = nullptr);
  // Its place is remembered, and not used again for a long time.
  void release(Region& region);
  // Not while a kernel runs.
  void forget_old_releases();

  // After an unchecked launch, which may have written anything.
  void define_all();

  // These may have been freed.
  RegionRef around(uint64_t pointer) const;
  std::vector<RegionRef> all() const;
  uint64_t bytes_in_use() const;

 private:
  uint64_t find_room(uint64_t size, uint64_t gap);
  bool is_ours(const Region& region) const;

  mutable std::mutex mutex_;
  Pages arena_;
  uint64_t next_ = 0;
  uint64_t in_use_ = 0;
  std::map<uint64_t, RegionRef> by_begin_;
  std::deque<RegionRef> released_;
  std::set<Region*> maybe_undefined_;
};

Regions& regions();

}  // namespace kautopsy::threads
