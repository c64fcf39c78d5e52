#include "compare/part.h"

#include <algorithm>

namespace kautopsy::analysis::comparing {

uint64_t Part::count() const {
  uint64_t count = 1;
  for (const Cut& cut : cuts) count *= cut.size;
  return count;
}

bool Part::is_whole() const {
  return std::ranges::all_of(cuts, [](const Cut& cut) { return cut.size == cut.length; });
}

uint64_t Part::run_length() const {
  uint64_t length = 1;
  for (size_t axis = cuts.size(); axis-- > 0;) {
    length *= cuts[axis].size;
    if (cuts[axis].size != cuts[axis].length) break;
  }
  return length;
}

uint64_t Part::index_in_whole(uint64_t index) const {
  uint64_t place = 0;
  uint64_t stride = 1;
  for (size_t axis = cuts.size(); axis-- > 0;) {
    const Cut& cut = cuts[axis];
    place += (cut.offset + (index % cut.size)) * stride;
    index /= cut.size;
    stride *= cut.length;
  }
  return place;
}

}  // namespace kautopsy::analysis::comparing
