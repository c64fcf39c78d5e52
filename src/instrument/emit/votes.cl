// Synccheck's votes. The ballots are the verdict, and then a word for each work-item: its sub-group in the high
// half, and its point in the low. A point is 0 at the kernel's end, or else a detector plus 1, and two bits for who
// must meet there.
#ifdef KAUTOPSY_VOTES

enum { KAUTOPSY_AT_BARRIER, KAUTOPSY_AT_GROUP_FUNCTION, KAUTOPSY_AT_SUB_GROUP_FUNCTION };
enum { KAUTOPSY_END, KAUTOPSY_ALL_GO_ON, KAUTOPSY_SUB_GROUPS_GO_ON };

#define KAUTOPSY_BALLOTS(room) ((volatile KAUTOPSY_ARENA uint*)(room))

#define KAUTOPSY_VOTE(room, point)                                                           \
  KAUTOPSY_BALLOTS(room)[1 + KAUTOPSY_RANK()] = (point) | (uint)KAUTOPSY_SUB_GROUP() << 16; \
  KAUTOPSY_BARRIER()

#define KAUTOPSY_COUNT_VOTES(report, slots, item, shape, room)                                                      \
  if (KAUTOPSY_RANK() == 0)                                                                                         \
    KAUTOPSY_BALLOTS(room)[0] = kautopsy_count_votes(report, slots, item, shape, KAUTOPSY_BALLOTS(room) + 1, KAUTOPSY_MEMBERS()); \
  KAUTOPSY_BARRIER()

#define KAUTOPSY_VERDICT(room) KAUTOPSY_BALLOTS(room)[0]

// The point if the work-item goes on from there, and otherwise 0.
#define KAUTOPSY_TURN(verdict, point) ((((verdict) == KAUTOPSY_ALL_GO_ON) | (((point) & 3) == KAUTOPSY_AT_SUB_GROUP_FUNCTION)) * (point))

// A report is aligned, which the compiler does not know.
#define KAUTOPSY_HIDDEN_ZERO(report) (((ulong)(report) & 4) << 5)

// Whether the ballots from `begin` to `end` are all for the point of the one at `first`. If not, it says so.
KAUTOPSY_QUICK bool kautopsy_is_unanimous(KAUTOPSY_SLOT_PARAMETERS, volatile KAUTOPSY_ARENA uint* ballots, uint begin, uint end,
                                          uint first) {
  const uint point = ballots[first] & 0xffff;
  uint arrived = 0;
  uint absent = end;
  for (uint rank = end; rank-- > begin;) {
    if ((ballots[rank] & 0xffff) == point) {
      ++arrived;
    } else {
      absent = rank;
    }
  }
  if (absent == end) return true;
  kautopsy_count(report, slot + (point / 4 - 1) * sizeof(kautopsy_detector), item + first, shape, arrived, end - begin,
                 (ballots[absent] & 0xffff) / 4, item + absent, 0);
  return false;
}

// A group goes on from different barriers, but ends rather than make a call that some of it misses.
KAUTOPSY_SLOW_ON_LOCAL uint kautopsy_count_votes(KAUTOPSY_SLOT_PARAMETERS, volatile KAUTOPSY_ARENA uint* ballots, uint members) {
  KAUTOPSY_STAY_APART();
  uint first = members;
  uint meetings = 0;
  for (uint rank = members; rank-- > 0;) {
    const uint point = ballots[rank] & 0xffff;
    if (point == 0) continue;
    first = rank;
    meetings |= 1 << (point & 3);
  }
  if (first == members) return KAUTOPSY_END;
  if ((meetings & 1 << KAUTOPSY_AT_SUB_GROUP_FUNCTION) == 0) {
    const bool is_agreed = kautopsy_is_unanimous(report, slot, item, shape, ballots, 0, members, first);
    return is_agreed || meetings == 1 << KAUTOPSY_AT_BARRIER ? KAUTOPSY_ALL_GO_ON : KAUTOPSY_END;
  }
  for (uint begin = 0, end = 0; begin < members; begin = end) {
    for (first = members; end < members && ballots[end] >> 16 == ballots[begin] >> 16; ++end) {
      if (first == members && (ballots[end] & 3) == KAUTOPSY_AT_SUB_GROUP_FUNCTION) first = end;
    }
    if (first != members && !kautopsy_is_unanimous(report, slot, item, shape, ballots, begin, end, first)) return KAUTOPSY_END;
  }
  return KAUTOPSY_SUB_GROUPS_GO_ON;
}

#endif
