// The slow paths of a twin's checks. The report and the ranges are as twin/twin.h describes them.

enum { KAUTOPSY_OUT_OF_BOUNDS, KAUTOPSY_MISALIGNED, KAUTOPSY_READ_ONLY_WRITE, KAUTOPSY_UNJUDGED, KAUTOPSY_WRITE_ONLY_READ };
enum { KAUTOPSY_BAN_ON_WRITES = 1, KAUTOPSY_BAN_ON_READS };

#define KAUTOPSY_UNKNOWN_OBJECT 0xfffffffeul
#define KAUTOPSY_SHARED_OBJECT 0xfffffffdul

#if defined(POCL_DEVICE_ADDRESS_BITS) && (defined(__x86_64__) || defined(__aarch64__))
#define KAUTOPSY_POCL_CPU
#endif

// So that the driver compiles only the functions that a twin calls.
#if __OPENCL_C_VERSION__ >= 120
#define KAUTOPSY_STATIC static
#else
#define KAUTOPSY_STATIC
#endif

// A function that takes a pointer to local memory must not be static. LLVM could then put a kernel's local variable in
// the parameter's place, and PoCL 3 gives each group its own variable only in the kernel's body.
#define KAUTOPSY_SLOW_ON_LOCAL __attribute__((noinline, cold))
#define KAUTOPSY_SLOW KAUTOPSY_STATIC KAUTOPSY_SLOW_ON_LOCAL

// Begins a slow path. PoCL 7 ignores `noinline`, and then takes over ten times as long on a large twin. LLVM does not
// inline a function whose frame has an unknown size.
#if defined(KAUTOPSY_POCL_CPU) && KAUTOPSY_DRIVER_RELEASE >= 7
#define KAUTOPSY_STAY_APART()   \
  ulong no_bytes = 0;           \
  __asm__("" : "+r"(no_bytes)); \
  __asm__ volatile("" : : "r"(__builtin_alloca(no_bytes)))
#else
#define KAUTOPSY_STAY_APART()
#endif

// See barrier_shapes.h. Any other statement could be moved out of its block, or merged with another of its kind.
#ifdef KAUTOPSY_POCL_CPU
#define KAUTOPSY_ANCHOR(number) __asm__ volatile("/* " #number " */")
#else
#define KAUTOPSY_ANCHOR(number)
#endif

// A loop with barriers and two ways out. It never runs, since a report begins with 0 or 1.
#if defined(POCL_DEVICE_ADDRESS_BITS) && KAUTOPSY_DRIVER_RELEASE >= 7
#define KAUTOPSY_DECOY(report)                              \
  while (*(volatile __global ulong*)(report) == 2) {        \
    barrier(CLK_LOCAL_MEM_FENCE);                           \
    if (*(volatile __global ulong*)(report) == 3) break;    \
    barrier(CLK_LOCAL_MEM_FENCE);                           \
  }
#else
#define KAUTOPSY_DECOY(report)
#endif

// Some drivers inline every function that asks for these, so its callers do.
#define KAUTOPSY_IDS \
  get_global_id(0), get_global_id(1), get_global_id(2), get_group_id(0), get_group_id(1), get_group_id(2)
#define KAUTOPSY_ID_PARAMETERS ulong item_x, ulong item_y, ulong item_z, ulong group_x, ulong group_y, ulong group_z
#define KAUTOPSY_ID_ARGUMENTS item_x, item_y, item_z, group_x, group_y, group_z

typedef struct {
  uint hits;
  uint object;
  ulong offset;
  ulong size;
  ulong detail[2];
  ulong work_item[3];
  ulong group[3];
} kautopsy_slot;

KAUTOPSY_SLOW bool kautopsy_record(__global uchar* report, ulong slots, uint kind, ulong object, ulong offset,
                                   ulong size, ulong first, ulong second, KAUTOPSY_ID_PARAMETERS) {
  KAUTOPSY_STAY_APART();
  volatile __global kautopsy_slot* slot = (volatile __global kautopsy_slot*)(report + slots) + kind;
  // A working kernel may hit the last two kinds all the time, so they are not counted. The others stop short of overflow.
  if (slot->hits > (kind >= KAUTOPSY_UNJUDGED ? 0 : 0xff000000u) || atomic_inc(&slot->hits) != 0) return false;
  slot->object = (uint)object;
  slot->offset = offset;
  slot->detail[0] = first;
  slot->detail[1] = second;
  slot->work_item[0] = item_x;
  slot->work_item[1] = item_y;
  slot->work_item[2] = item_z;
  slot->group[0] = group_x;
  slot->group[1] = group_y;
  slot->group[2] = group_z;
  slot->size = size;
  *(volatile __global ulong*)report = 1;
  return false;
}

// The last pair of the list that begins at or before `place`; null if there is none.
KAUTOPSY_STATIC __global const long* kautopsy_pair_at(__global uchar* ranges, ulong list, long place) {
  __global const long* words = (__global const long*)ranges;
  __global const long* pairs = words + words[list] + 1;
  ulong low = 0;
  for (ulong high = pairs[-1]; low < high;) {
    const ulong middle = (low + high) / 2;
    if (pairs[2 * middle] <= place) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 ? 0 : pairs + 2 * (low - 1);
}

// The begin or the end of the shared memory that the address is in or just behind; 0 if there is none.
KAUTOPSY_STATIC ulong kautopsy_shared_range(__global uchar* ranges, ulong address, ulong end) {
  __global const long* pair = kautopsy_pair_at(ranges, 0, address);
  return pair != 0 && (long)address <= pair[1] ? pair[end] : 0;
}

// Whether the access may be made. `bans` are those that would apply to it.
KAUTOPSY_SLOW bool kautopsy_judge(__global uchar* report, __global uchar* ranges, ulong slots, ulong size,
                                  ulong alignment, ulong bans, ulong object, ulong offset, ulong below,
                                  ulong above, ulong start, ulong rules, KAUTOPSY_ID_PARAMETERS) {
  KAUTOPSY_STAY_APART();
  if (size == 0) return true;
  bool is_inside = size <= above + below && offset + below <= above + below - size;
  if (is_inside && rules >> 2 != 0) {
    __global const long* block = kautopsy_pair_at(ranges, rules >> 2, offset);
    is_inside = block != 0 && (long)(offset + size) <= block[1];
  }
  const ulong address = start + offset;
  uint kind = (bans & rules) == KAUTOPSY_BAN_ON_READS ? KAUTOPSY_WRITE_ONLY_READ : KAUTOPSY_READ_ONLY_WRITE;
  if (!is_inside) {
    kind = object == KAUTOPSY_UNKNOWN_OBJECT ? KAUTOPSY_UNJUDGED : KAUTOPSY_OUT_OF_BOUNDS;
  } else if ((address & (alignment - 1)) != 0) {
    kind = KAUTOPSY_MISALIGNED;
  } else if ((bans & rules) == 0) {
    return true;
  }
  const bool is_shared = object == KAUTOPSY_SHARED_OBJECT;
  kautopsy_record(report, slots, kind, object, is_shared ? address : offset, size, is_shared ? start : 0, address,
                  KAUTOPSY_ID_ARGUMENTS);
  return kind >= KAUTOPSY_UNJUDGED;
}

#define KAUTOPSY_JUDGE(report, ranges, slots, size, alignment, bans, object, offset, below, above, start, rules) \
  kautopsy_judge(report, ranges, slots, size, alignment, bans, object, offset, below, above, start, rules, KAUTOPSY_IDS)

#define KAUTOPSY_OUTSIDE_MEMBER(report, slots, object, offset, start, size, offset_in_member)                                   \
  kautopsy_record(report, slots, KAUTOPSY_OUT_OF_BOUNDS, object, (offset) + ((object) == KAUTOPSY_SHARED_OBJECT ? (start) : 0), \
                  size, start, offset_in_member, KAUTOPSY_IDS)

// The report's head keeps the loop with the most rounds, since those inside one that spins end now and then.
__attribute__((noinline, cold)) void kautopsy_note_spin(__global uchar* report, ulong spin, ulong spinner) {
  volatile __global ulong* head = (volatile __global ulong*)report;
  if (spin <= head[1]) return;
  head[2] = spinner;
  head[1] = spin;
}

#define KAUTOPSY_PLACE(axis) ((ulong)get_global_id(axis) - get_global_offset(axis))
#define KAUTOPSY_SPIN(report, spin) \
  kautopsy_note_spin(report, spin, KAUTOPSY_PLACE(0) + get_global_size(0) * (KAUTOPSY_PLACE(1) + get_global_size(1) * KAUTOPSY_PLACE(2)))

// A pixel counts as one unit.
#define KAUTOPSY_OUTSIDE_IMAGE(report, slots, object, x, y, z) \
  kautopsy_record(report, slots, KAUTOPSY_OUT_OF_BOUNDS, object, x, 1, y, z, KAUTOPSY_IDS)
