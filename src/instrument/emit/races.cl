// Racecheck's cells. From the top, a cell has 20 bits of time, one that says whether other work-items did the
// same, 31 of the work-item, one that says whether a release may follow the access, and 11 of its detector. In global
// memory, the time's top 5 bits are the generation. Its low KAUTOPSY_SUB_GROUP_BITS count the sub-group's barriers
// since the group's last.
#ifdef KAUTOPSY_RACES

#define KAUTOPSY_WRITE 2
#define KAUTOPSY_RELEASES 0x800ul
#define KAUTOPSY_MOMENT (1ul << 44)
#define KAUTOPSY_INTERVAL (KAUTOPSY_MOMENT << KAUTOPSY_SUB_GROUP_BITS)
#define KAUTOPSY_ITEM_MASK 0x7fffffffu
#define KAUTOPSY_ITEM_OF(cell) ((uint)((cell) >> 12) & KAUTOPSY_ITEM_MASK)
#define KAUTOPSY_DISTANCE(cell, item) (((uint)((cell) >> 12) - (item)) & KAUTOPSY_ITEM_MASK)
#define KAUTOPSY_INTERVAL_OF(cell) ((cell) & -KAUTOPSY_INTERVAL)
#define KAUTOPSY_MOMENT_OF(cell) ((cell) & -KAUTOPSY_MOMENT)

#define KAUTOPSY_GENERATION_START(generation) ((generation) << 59)
#define KAUTOPSY_FIRST_TIME(start, item) ((start) + 2 * KAUTOPSY_INTERVAL + (((item) & KAUTOPSY_ITEM_MASK) << 12))
#define KAUTOPSY_EARLIER(cell) ((cell) - KAUTOPSY_INTERVAL)

#define KAUTOPSY_COMPANY (1ul << 43)
// No barrier orders another group's access, so it counts as later than all of them.
#define KAUTOPSY_FOREIGN_COMPANY (KAUTOPSY_COMPANY | KAUTOPSY_INTERVAL_OF(KAUTOPSY_GENERATION_START(1ul) - 1))
#define KAUTOPSY_UNNAMED (1ul << 63)

#define KAUTOPSY_OVERLAP(event, object, begin, size, other, other_begin, other_size)                       \
  ((event) != 0 && (size) != 0 && (object) == (other) && (long)(other_begin) < (long)((begin) + (size)) && \
   (long)(begin) < (long)((other_begin) + (other_size)))

#define kautopsy_store_half(number, lane, bytes) vstore_half(number, lane, (__private half*)(bytes))
#define kautopsy_store_half_rte(number, lane, bytes) vstore_half_rte(number, lane, (__private half*)(bytes))
#define kautopsy_store_half_rtz(number, lane, bytes) vstore_half_rtz(number, lane, (__private half*)(bytes))
#define kautopsy_store_half_rtp(number, lane, bytes) vstore_half_rtp(number, lane, (__private half*)(bytes))
#define kautopsy_store_half_rtn(number, lane, bytes) vstore_half_rtn(number, lane, (__private half*)(bytes))

// A clock stops in its last interval, or at the last moment of one. There, all counts as ordered.
KAUTOPSY_QUICK bool kautopsy_is_last_interval(ulong time, bool is_global) {
  const ulong last = KAUTOPSY_INTERVAL_OF(is_global ? KAUTOPSY_GENERATION_START(1ul) - 1 : ~0ul);
  return (time & last) == last;
}

KAUTOPSY_QUICK bool kautopsy_is_last_moment(ulong time) {
  return KAUTOPSY_INTERVAL_OF(time + KAUTOPSY_MOMENT) != KAUTOPSY_INTERVAL_OF(time);
}

KAUTOPSY_QUICK ulong kautopsy_tick(KAUTOPSY_SLOT_PARAMETERS, ulong time, bool is_global, bool of_sub_group) {
  if (of_sub_group) return kautopsy_is_last_moment(time) ? time : time + KAUTOPSY_MOMENT;
  if (kautopsy_is_last_interval(time, is_global)) return time;
  time = KAUTOPSY_INTERVAL_OF(time) + KAUTOPSY_INTERVAL + (time & (KAUTOPSY_MOMENT - 1));
  if (kautopsy_is_last_interval(time, is_global)) kautopsy_count(report, slot, item, shape, 0, 0, 0, 0, 0);
  return time;
}

KAUTOPSY_SLOW void kautopsy_leave_footprint(__global uchar* report, ulong at, long offset, ulong size, ulong grain, ulong touch) {
  KAUTOPSY_STAY_APART();
  const ulong first = at + (offset >> (63 - clz(grain)));
  for (ulong bit = first; bit < first + size / grain; ++bit) {
    volatile __global uint* word = (volatile __global uint*)report + 3 * (bit / 32) + touch;
    if ((*word & 1u << bit % 32) == 0) atomic_or(word, 1u << bit % 32);
  }
}

// In local memory all cells are of one group, and `members` is 0.
#define KAUTOPSY_CELL_PARAMETERS(SPACE)                                                                        \
  long offset, ulong size, uint touch, uint rivals, ulong me, SPACE uchar* base, ulong grain, uint kinds, ulong oldest, \
      uint first_item, uint members

#define KAUTOPSY_IS_STRANGER(cell) (members != 0 && (cell) >= oldest && KAUTOPSY_DISTANCE(cell, first_item) >= members)
#define KAUTOPSY_IS_RIVAL(cell) \
  (((cell) >= KAUTOPSY_INTERVAL_OF(me) && (uint)(((cell) ^ me) >> 12) != 0) || KAUTOPSY_IS_STRANGER(cell))

#define KAUTOPSY_COUNT_OF(kinds) (((kinds) & 1) + ((kinds) >> 1 & 1) + ((kinds) >> 2))
#define KAUTOPSY_LOG(grain) (((grain) > 1) + ((grain) > 2) + ((grain) > 4) + ((grain) > 8) + ((grain) > 16) + ((grain) > 32))
#define KAUTOPSY_CELL(SPACE, index, kind) \
  ((SPACE ulong*)base)[((offset >> KAUTOPSY_LOG(grain)) + (index)) * KAUTOPSY_COUNT_OF(kinds) + KAUTOPSY_COUNT_OF(kinds & ((kind) - 1))]
#define KAUTOPSY_EACH_GRAIN for (long index = 0; index < (long)(size >> KAUTOPSY_LOG(grain)); ++index)

#define KAUTOPSY_CELL_FUNCTIONS(NAME, SPACE, DATA, SLOW)                                                                         \
  KAUTOPSY_QUICK bool kautopsy_has_rival_##NAME(KAUTOPSY_CELL_PARAMETERS(SPACE)) {                                               \
    bool found = false;                                                                                                          \
    KAUTOPSY_EACH_GRAIN {                                                                                                        \
      if (rivals & kinds & 1) found |= KAUTOPSY_IS_RIVAL(KAUTOPSY_CELL(SPACE, index, 1));                                        \
      if (rivals & kinds & 2) found |= KAUTOPSY_IS_RIVAL(KAUTOPSY_CELL(SPACE, index, 2));                                        \
      if (rivals & kinds & 4) found |= KAUTOPSY_IS_RIVAL(KAUTOPSY_CELL(SPACE, index, 4));                                        \
    }                                                                                                                            \
    return found;                                                                                                                \
  }                                                                                                                              \
                                                                                                                                 \
  /* A read or an atomic leaves an earlier one in the cell, unless that is ordered before it. Which of */                        \
  /* several comes first is the driver's choice, so the others note that it has company. */                                      \
  KAUTOPSY_QUICK bool kautopsy_visit_##NAME(KAUTOPSY_CELL_PARAMETERS(SPACE)) {                                                   \
    if ((kinds & touch) == 0) return false;                                                                                      \
    KAUTOPSY_EACH_GRAIN {                                                                                                        \
      ulong cell = KAUTOPSY_CELL(SPACE, index, touch);                                                                           \
      if (cell < KAUTOPSY_MOMENT_OF(me) && !KAUTOPSY_IS_STRANGER(cell)) KAUTOPSY_CELL(SPACE, index, touch) = me;                 \
      cell = KAUTOPSY_CELL(volatile SPACE, index, touch);                                                                        \
      if (cell == me || ((cell ^ me) & KAUTOPSY_RELEASES) != 0) continue;                                                        \
      const bool is_beside = KAUTOPSY_MOMENT_OF(cell ^ me) == 0 && KAUTOPSY_ITEM_OF(cell ^ me) != 0;                             \
      const ulong note = KAUTOPSY_IS_STRANGER(cell) ? KAUTOPSY_FOREIGN_COMPANY : is_beside ? KAUTOPSY_COMPANY : 0;               \
      if ((cell & note) != note) KAUTOPSY_CELL(SPACE, index, touch) = cell | note;                                               \
    }                                                                                                                            \
    return false;                                                                                                                \
  }                                                                                                                              \
                                                                                                                                 \
  KAUTOPSY_QUICK bool kautopsy_take_##NAME(KAUTOPSY_CELL_PARAMETERS(SPACE)) {                                                    \
    KAUTOPSY_EACH_GRAIN KAUTOPSY_CELL(SPACE, index, KAUTOPSY_WRITE) = me;                                                        \
    return false;                                                                                                                \
  }                                                                                                                              \
                                                                                                                                 \
  /* Whether another took a cell at the same instant, as lanes in lock-step do. */                                               \
  KAUTOPSY_QUICK bool kautopsy_has_lost_##NAME(KAUTOPSY_CELL_PARAMETERS(SPACE)) {                                                \
    bool found = false;                                                                                                          \
    KAUTOPSY_EACH_GRAIN found |= KAUTOPSY_CELL(volatile SPACE, index, KAUTOPSY_WRITE) != me;                                     \
    return found;                                                                                                                \
  }                                                                                                                              \
                                                                                                                                 \
  KAUTOPSY_QUICK bool kautopsy_holds_##NAME(DATA uchar* data, __private uchar* value, long index, ulong grain) {                 \
    bool is_equal = value != 0;                                                                                                  \
    for (long byte = index * grain; is_equal && byte < (index + 1) * grain; ++byte)                                              \
      is_equal = ((volatile DATA uchar*)data)[byte] == value[byte];                                                              \
    return is_equal;                                                                                                             \
  }                                                                                                                              \
                                                                                                                                 \
  /* One lane's value may have prevailed and another's cell. This gives the cell to one whose value did. */                      \
  SLOW void kautopsy_reclaim_##NAME(KAUTOPSY_CELL_PARAMETERS(SPACE), DATA uchar* data, __private uchar* value) {                 \
    KAUTOPSY_STAY_APART();                                                                                                       \
    KAUTOPSY_EACH_GRAIN {                                                                                                        \
      if (kautopsy_holds_##NAME(data + offset, value, index, grain)) KAUTOPSY_CELL(volatile SPACE, index, KAUTOPSY_WRITE) = me;  \
    }                                                                                                                            \
  }                                                                                                                              \
                                                                                                                                 \
  SLOW void kautopsy_judge_##NAME(KAUTOPSY_SLOT_PARAMETERS, KAUTOPSY_CELL_PARAMETERS(SPACE), ulong object,                       \
                                  DATA uchar* data, __private uchar* value, bool acquires, bool has_written, uint lane,          \
                                  uint lanes) {                                                                                  \
    KAUTOPSY_STAY_APART();                                                                                                       \
    KAUTOPSY_EACH_GRAIN {                                                                                                        \
      /* The write comes first: if it was of this value, earlier reads have been judged against it. */                           \
      for (uint turn = 0; turn < (has_written ? 1 : 3); ++turn) {                                                                \
        const uint kind = turn == 0 ? KAUTOPSY_WRITE : turn * turn;                                                              \
        const ulong cell = (rivals & kinds & kind) != 0 ? KAUTOPSY_CELL(volatile SPACE, index, kind) : me;                       \
        if (!KAUTOPSY_IS_RIVAL(cell)) continue;                                                                                  \
        const bool is_in_sub_group = KAUTOPSY_DISTANCE(cell, KAUTOPSY_ITEM_OF(me) - lane) < lanes;                               \
        ulong rival = KAUTOPSY_ITEM_OF(cell);                                                                                    \
        if (!KAUTOPSY_IS_STRANGER(cell)) {                                                                                       \
          if (kautopsy_is_last_interval(me, members != 0) ||                                                                     \
              (is_in_sub_group && (cell < KAUTOPSY_MOMENT_OF(me) || kautopsy_is_last_moment(me))))                               \
            continue;                                                                                                            \
          const bool is_foreign = members != 0 && (cell & KAUTOPSY_FOREIGN_COMPANY) == KAUTOPSY_FOREIGN_COMPANY;                 \
          if (is_foreign || rival == KAUTOPSY_ITEM_OF(me)) rival = KAUTOPSY_UNNAMED | kind / 2 << 1 | is_foreign;                \
        }                                                                                                                        \
        const bool is_equal = kind == KAUTOPSY_WRITE && kautopsy_holds_##NAME(data + offset, value, index, grain);               \
        const ulong lesser = is_equal ? 1 : acquires && (cell & KAUTOPSY_RELEASES) != 0 ? 2 : rival >= KAUTOPSY_UNNAMED ? 3 : 0; \
        const ulong other = 4 * (cell & (KAUTOPSY_RELEASES - 1));                                                                \
        if (lesser == 0) {                                                                                                       \
          kautopsy_count(report, slot, item, shape, object, offset, size, other, rival);                                         \
          return;                                                                                                                \
        }                                                                                                                        \
        KAUTOPSY_ONCE(slot + lesser * sizeof(kautopsy_detector), object, offset, size, other, rival);                                \
        if (is_equal) break;                                                                                                     \
      }                                                                                                                          \
    }                                                                                                                            \
  }

KAUTOPSY_CELL_FUNCTIONS(local, KAUTOPSY_ARENA, __local, KAUTOPSY_SLOW_ON_LOCAL)
KAUTOPSY_CELL_FUNCTIONS(global, __global, __global, KAUTOPSY_SLOW)

#endif
