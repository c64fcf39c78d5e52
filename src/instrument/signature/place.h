// Where in an object a pointer may point.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Value.h>

#include <compare>
#include <cstdint>

namespace kautopsy::instrument {

// The bytes `offset + k * stride + j`, for any k, and any j from 0 to `span`.
// That tells the members of a struct apart in `p[i].weights[j]`.
struct Place {
  const llvm::Value* object = nullptr;  // a parameter, a variable or a table
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t span = 0;

  Place moved(int64_t bytes) const;
  Place stepping(int64_t step) const;
  auto operator<=>(const Place&) const = default;
};

// One for each object. None if the pointer comes from outside the kernel's sight.
using Places = llvm::SmallVector<Place, 1>;

bool may_overlap(const Place& a, int64_t a_size, const Place& b, int64_t b_size);

// Each returns whether its first argument grew, which it can only do a few times.
bool widen(Place& place, const Place& other);
bool merge(Places& places, const Places& others);

// The place that is to `to` as `place` is to `from`, for following a copy.
Place translated(const Place& place, const Place& from, const Place& to);

}  // namespace kautopsy::instrument
