// Shuffles, votes, matches and reductions, as the PTX manual defines them.
#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

// Beside a 32-bit result.
constexpr uint64_t predicate_bit = uint64_t{1} << 32;

void synchronise(Block& block, Warp& warp, Lanes lanes) {
  if (Checker* checker = block.worker().checker) checker->ordering.pass_warp_barrier(warp, lanes);
}

std::optional<uint32_t> source_lane(const Request& request, uint32_t own) {
  const auto lane = static_cast<int32_t>(own);
  const auto given = static_cast<int32_t>(request.lane % warp_size);
  const auto segment = static_cast<int32_t>((request.clamp >> 8) % warp_size);
  const int32_t limit = (lane & segment) | (static_cast<int32_t>(request.clamp % warp_size) & ~segment);
  int32_t source = (lane & segment) | (given & ~segment);
  if (request.op == WarpOp::shuffle_up) source = lane - given;
  if (request.op == WarpOp::shuffle_down) source = lane + given;
  if (request.op == WarpOp::shuffle_xor) source = lane ^ given;
  if (request.op == WarpOp::shuffle_up ? source < limit : source > limit) return std::nullopt;
  return source;
}

void shuffle(Block& block, Warp& warp, Lanes lanes) {
  for_each_lane(lanes, [&](uint32_t lane) {
    Request& request = *warp.requests[lane];
    const std::optional<uint32_t> source = source_lane(request, lane);
    const uint32_t giver = source.value_or(lane);
    request.result = source ? predicate_bit : 0;
    if ((lanes & lane_bit(giver)) != 0) {
      request.result |= static_cast<uint32_t>(warp.requests[giver]->value);
      request.result_mark = warp.requests[giver]->mark;
    } else if (Checker* checker = block.worker().checker) {
      request.result_mark = checker->undefined_at(*warp.threads[lane].waits_at);
    }
  });
}

uint32_t combined(WarpOp op, uint32_t one, uint32_t other) {
  const bool is_less = static_cast<int32_t>(one) < static_cast<int32_t>(other);
  switch (op) {
    case WarpOp::add: return one + other;
    case WarpOp::min: return is_less ? one : other;
    case WarpOp::max: return is_less ? other : one;
    case WarpOp::unsigned_min: return std::min(one, other);
    case WarpOp::unsigned_max: return std::max(one, other);
    case WarpOp::bit_and: return one & other;
    case WarpOp::bit_or: return one | other;
    default: return one ^ other;
  }
}

void reduce(Block& /*block*/, Warp& warp, Lanes lanes) {
  const Request& first = *warp.requests[std::countr_zero(lanes)];
  auto total = static_cast<uint32_t>(first.value);
  Mark mark = first.mark;
  for_each_lane(lanes & (lanes - 1), [&](uint32_t lane) {
    total = combined(first.op, total, static_cast<uint32_t>(warp.requests[lane]->value));
    mark = std::max(mark, warp.requests[lane]->mark);
  });
  for_each_lane(lanes, [&](uint32_t lane) {
    warp.requests[lane]->result = total;
    warp.requests[lane]->result_mark = (mark & undefined_mark) != 0 ? mark | computed_mark | marked_bytes : 0;
  });
}

Lanes lanes_with(const Warp& warp, Lanes lanes, uint64_t value) {
  Lanes found = 0;
  for_each_lane(lanes,
                [&](uint32_t lane) { found |= warp.requests[lane]->value == value ? lane_bit(lane) : 0; });
  return found;
}

// A lane answers only for its own vote: those of the others are often masked off afterwards.
void vote(Block& /*block*/, Warp& warp, Lanes lanes) {
  const Lanes ayes = lanes & ~lanes_with(warp, lanes, 0);
  for_each_lane(lanes, [&](uint32_t lane) {
    Request& request = *warp.requests[lane];
    switch (request.op) {
      case WarpOp::ballot: request.result = ayes; break;
      case WarpOp::all: request.result = ayes == lanes ? 1 : 0; break;
      case WarpOp::any: request.result = ayes != 0 ? 1 : 0; break;
      case WarpOp::uniform: request.result = ayes == 0 || ayes == lanes ? 1 : 0; break;
      case WarpOp::match_any: request.result = lanes_with(warp, lanes, request.value); break;
      default:
        request.result = lanes_with(warp, lanes, request.value) == lanes ? request.mask | predicate_bit : 0;
    }
    request.result_mark =
        (request.mark & undefined_mark) != 0 ? request.mark | computed_mark | marked_bytes : 0;
  });
}

Collective collective_for(WarpOp op) {
  if (op == WarpOp::sync) return synchronise;
  if (op <= WarpOp::shuffle_xor) return shuffle;
  return op <= WarpOp::match_all ? vote : reduce;
}

}  // namespace

extern "C" {

struct WarpResult {
  uint64_t value;
  uint64_t mark;
};

WarpResult kautopsy_sim_warp(Site* site, uint32_t number, Lanes mask, uint64_t value, uint32_t lane,
                             uint32_t clamp, Mark mark) {
  Thread& thread = *kautopsy_sim_thread;
  const auto op = static_cast<WarpOp>(number);
  Request request{collective_for(op), op, mask, value, lane, clamp, mark};
  thread.waits_at = site;
  op == WarpOp::converge ? thread.owner->converge(thread, request) : thread.owner->meet(thread, request);
  return {request.result, request.result_mark};
}
}

}  // namespace kautopsy::threads
