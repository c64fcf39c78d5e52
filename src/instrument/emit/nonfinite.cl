// Fpcheck's slow paths. They look only at bits, so that no option can optimise them away. A mark is the detector that
// made a value, plus 1.
#ifdef KAUTOPSY_NONFINITE

enum { KAUTOPSY_BY_LANE, KAUTOPSY_MIXES, KAUTOPSY_CHOOSES };

#define KAUTOPSY_NEWEST 0xffff

// `size` is the logarithm of a lane's.
KAUTOPSY_QUICK ulong kautopsy_lane(__private uchar* lanes, uint size, uint lane) {
  ulong bits = 0;
  for (uint byte = 1u << size; byte-- > 0;) bits = bits << 8 | lanes[(lane << size) + byte];
  return bits;
}

KAUTOPSY_QUICK ulong kautopsy_infinity(uint size) {
  return size == 1 ? 0x7c00ul : size == 2 ? 0x7f800000ul : 0x7ff0000000000000ul;
}

KAUTOPSY_QUICK ulong kautopsy_magnitude(ulong bits, uint size) { return bits & ((1ul << ((8u << size) - 1)) - 1); }

// The row has the result, then each operand and its marks. `form` has a byte for the result and for each operand:
// the size in two bits, and the number of lanes. The result is replaced with its marks.
KAUTOPSY_SLOW void kautopsy_trace(KAUTOPSY_SLOT_PARAMETERS, ulong detector, uint role, uint form, __private uchar* row, ulong pitch,
                                  __private uchar* newest) {
  KAUTOPSY_STAY_APART();
  const uint size = form & 3;
  for (uint lane = 0; lane < (form >> 2 & 31); ++lane) {
    ulong shown[4] = {kautopsy_lane(row, size, lane), 0, 0, 0};
    const ulong magnitude = kautopsy_magnitude(shown[0], size);
    const bool is_nan = magnitude > kautopsy_infinity(size);
    bool is_new = role != KAUTOPSY_CHOOSES && (is_nan || shown[0] == kautopsy_infinity(size));
    ulong mark = 0;
    ulong sizes = size;
    for (uint operand = 1; magnitude >= kautopsy_infinity(size) && operand < 4 && form >> 8 * operand != 0; ++operand) {
      const uint own_size = form >> 8 * operand & 3;
      const uint lanes = form >> (8 * operand + 2) & 31;
      const uint first = role == KAUTOPSY_MIXES || lanes == 1 ? 0 : lane;
      sizes |= own_size << 2 * operand;
      for (uint other = first; other < (role == KAUTOPSY_MIXES ? lanes : first + 1); ++other) {
        const ulong bits = kautopsy_lane(row + (2 * operand - 1) * pitch, own_size, other);
        const ulong own = kautopsy_magnitude(bits, own_size);
        const bool has_nan = own > kautopsy_infinity(own_size);
        if (own >= kautopsy_magnitude(shown[operand], own_size)) shown[operand] = bits;
        if (is_nan ? has_nan : bits == kautopsy_infinity(own_size)) is_new = false;
        if (mark == 0 && (role != KAUTOPSY_CHOOSES || bits == shown[0] || (is_nan && has_nan)))
          mark = kautopsy_lane(row + 2 * operand * pitch, own_size, other) & 0xffff;
      }
    }
    if (mark == 0 && is_new) {
      mark = detector + 1;
      __private ulong* details = (__private ulong*)newest;
      details[0] = detector | sizes << 32;
      for (uint part = 0; part < 4; ++part) details[1 + part] = shown[part];
      KAUTOPSY_ONCE(slot, details[0], shown[0], shown[1], shown[2], shown[3]);
    }
    for (uint byte = 0; byte < 1u << size; ++byte) row[(lane << size) + byte] = mark >> 8 * byte;
  }
}

// A copy's marks may be of several numbers.
KAUTOPSY_SLOW void kautopsy_spoil(KAUTOPSY_SLOT_PARAMETERS, ulong mark, __private uchar* newest) {
  KAUTOPSY_STAY_APART();
  while ((mark & 0xffff) == 0) mark >>= 16;
  mark &= 0xffff;
  __private ulong* details = (__private ulong*)newest;
  if (details[0] != 0 && (mark == KAUTOPSY_NEWEST || mark == (uint)details[0] + 1)) {
    kautopsy_count(report, slot, item, shape, details[0], details[1], details[2], details[3], details[4]);
  } else if (mark != KAUTOPSY_NEWEST) {
    kautopsy_count(report, slot, item, shape, mark - 1, 0, 0, 0, 0);
  }
}

#endif
