#include "compare/value_reader.h"

#include <fmt/core.h>

#include <algorithm>

namespace kautopsy::analysis::comparing {

void ValueReader::open(const LaunchTable& table, const Value& value) {
  if (value.whole != none) {
    open(table, table.values[value.whole], table.parts[value.part]);
  } else {
    open(table, value, {{{value.count, 0, value.count}}});
  }
}

void ValueReader::open(const LaunchTable& table, const Value& whole, Part part) {
  reader_.open(table.folder.tensors(), fmt::format("{:016x}{:016x}", whole.hash[0], whole.hash[1]));
  part_ = std::move(part);
  number_size_ = size_of(part_of(whole.dtype));
  whole_count_ = whole.count;
  given_ = passed_ = 0;
}

void ValueReader::read_exactly(std::span<char> room) {
  if (reader_.read(room) != room.size()) reader_.fail();
  passed_ += room.size() / number_size_;
}

void ValueReader::skip_to(uint64_t index) {
  constexpr uint64_t most_at_once = 1 << 16;
  while (passed_ < index) {
    skipped_.resize(std::min(index - passed_, most_at_once) * number_size_);
    read_exactly(skipped_);
  }
}

std::string_view ValueReader::read(uint64_t count) {
  const size_t size = count * number_size_;
  if (piece_.size() < size) piece_.resize(size);
  const uint64_t run = part_.run_length();
  for (uint64_t done = 0; done < count;) {
    const uint64_t length = std::min(count - done, run - (given_ % run));
    skip_to(part_.index_in_whole(given_));
    read_exactly(std::span(piece_).subspan(done * number_size_, length * number_size_));
    done += length;
    given_ += length;
  }
  if (given_ == part_.count()) {
    skip_to(whole_count_);
    // The reader checks the hash at the end, which it reaches only if asked for one byte more.
    if (std::array<char, 1> more{}; reader_.read(more) != 0) reader_.fail();
  }
  return {piece_.data(), size};
}

}  // namespace kautopsy::analysis::comparing
