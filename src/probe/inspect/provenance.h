// Where the values that are not finite in a piece of memory came from.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "model/nonfinite.h"
#include "probe/task.h"

namespace kautopsy::probe {

inline constexpr std::array<Special, 3> specials{Special::nan, Special::posinf, Special::neginf};

struct ValueOrigin {
  Source source = Source::unknown;
  TaskRef task;
  Ref<Allocation> allocation;
  Id error = 0;      // the incident that has reported it as one
  TaskRef rewriter;  // the first launch that may have computed the same value over it
  mutable bool was_noted = false;
};
using ValueOriginRef = std::shared_ptr<const ValueOrigin>;

// Of bytes.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
};

// For each byte and value: whom to ask if that value is found there. Not thread-safe.
class Provenance {
 public:
  // `rest` answers for what nobody has written.
  explicit Provenance(ValueOriginRef rest) : rest_(std::move(rest)) {}

  void assign(Range range, Special value, const ValueOriginRef& origin);
  void assign(Range range, const ValueOriginRef& origin);
  void copy(const Provenance& from, Range range, uint64_t destination);

  // Covers the range, in rising order.
  void for_each(Range range, Special value,
                const std::function<void(Range, const ValueOriginRef&)>& visit) const;

 private:
  struct Piece {
    uint64_t end;
    ValueOriginRef origin;
  };

  ValueOriginRef rest_;
  std::array<std::map<uint64_t, Piece>, 3> pieces_;
};

}  // namespace kautopsy::probe
