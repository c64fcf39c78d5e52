// Where the values that are not finite in a piece of memory came from.
#pragma once

#include <map>
#include <mutex>

#include "probe/nonfinite.h"

namespace kautopsy::probe {

// The mutable members need provenance_mutex().
struct ValueOrigin {
  Source source = Source::unknown;
  TaskRef task;
  Ref<Allocation> allocation;
  mutable nonfinite::Standing standing = nonfinite::Standing::innocent;
  mutable Id error = 0;  // the incident that has accused it
  mutable bool was_noted = false;
  TaskRef rewriter;  // the first launch that may have computed the same value over it
};
using ValueOriginRef = std::shared_ptr<const ValueOrigin>;

// For each byte and value: whom to ask if that value is found there. It needs provenance_mutex().
class Provenance {
 public:
  // `rest` answers for what nobody has written. It may be null, as may any origin.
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

std::mutex& provenance_mutex();

}  // namespace kautopsy::probe
