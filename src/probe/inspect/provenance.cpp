#include "probe/inspect/provenance.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "probe/readouts.h"

namespace kautopsy::probe {
namespace {

// A piece keeps its task in memory.
constexpr size_t max_pieces = 1 << 14;

struct ProvenanceLock {
  std::mutex mutex;
};

}  // namespace

std::mutex& provenance_mutex() { return PerProcess<ProvenanceLock>::get().mutex; }

void Provenance::assign(Range range, Special value, const ValueOriginRef& origin) {
  if (range.begin >= range.end) return;
  auto& pieces = pieces_.at(static_cast<size_t>(value));
  const auto split_at = [&pieces](uint64_t byte) {
    const auto after = pieces.lower_bound(byte);
    if (after == pieces.begin() || std::prev(after)->second.end <= byte) return after;
    Piece& piece = std::prev(after)->second;
    return pieces.emplace_hint(after, byte, Piece{std::exchange(piece.end, byte), piece.origin});
  };
  const auto end = split_at(range.end);
  const auto begin = split_at(range.begin);
  if (begin != end && begin->first == range.begin) {
    begin->second = {range.end, origin};
    pieces.erase(std::next(begin), end);
  } else {
    pieces.emplace_hint(pieces.erase(begin, end), range.begin, Piece{range.end, origin});
  }
  if (pieces.size() <= max_pieces) return;
  // Neighbours are joined in pairs. An error is the origin to keep, or it would be reported again.
  for (auto piece = pieces.begin(); piece != pieces.end() && std::next(piece) != pieces.end(); ++piece) {
    const Piece second = std::move(pieces.extract(std::next(piece)).mapped());
    piece->second.end = second.end;
    ValueOriginRef& kept = piece->second.origin;
    if (!kept || (second.origin && !nonfinite::is_charged(kept->standing))) kept = second.origin;
  }
}

void Provenance::assign(Range range, const ValueOriginRef& origin) {
  for (const Special value : specials) assign(range, value, origin);
}

void Provenance::copy(const Provenance& from, Range range, uint64_t destination) {
  for (const Special value : specials) {
    // Collected first, since `from` may be this.
    std::vector<std::pair<Range, ValueOriginRef>> copied;
    from.for_each(range, value, [&](Range piece, const ValueOriginRef& origin) {
      copied.emplace_back(
          Range{piece.begin - range.begin + destination, piece.end - range.begin + destination}, origin);
    });
    for (const auto& [piece, origin] : copied) assign(piece, value, origin);
  }
}

void Provenance::for_each(Range range, Special value,
                          const std::function<void(Range, const ValueOriginRef&)>& visit) const {
  const auto& pieces = pieces_.at(static_cast<size_t>(value));
  auto piece = pieces.upper_bound(range.begin);
  if (piece != pieces.begin() && std::prev(piece)->second.end > range.begin) --piece;
  uint64_t done = range.begin;
  for (; piece != pieces.end() && piece->first < range.end; ++piece) {
    if (piece->first > done) visit({done, piece->first}, rest_);
    const uint64_t begin = std::max(done, piece->first);
    done = std::min(piece->second.end, range.end);
    visit({begin, done}, piece->second.origin);
  }
  if (done < range.end) visit({done, range.end}, rest_);
}

}  // namespace kautopsy::probe
