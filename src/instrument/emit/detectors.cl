// What all the tools with shadows need. Slots and the arena are as twin/shadows.h describes them.
#ifdef KAUTOPSY_ARENA

#define KAUTOPSY_QUICK KAUTOPSY_STATIC __attribute__((always_inline))

// Begins a large twin. Before release 7, PoCL inlines a kernel into two launchers, and so compiles it three times. LLVM
// does not inline what calls a function that returns twice. It also makes slower code for such a caller, so the call is
// in an assumption, which is dropped before code is made.
#if defined(KAUTOPSY_POCL_CPU) && KAUTOPSY_DRIVER_RELEASE < 7
__attribute__((const, noinline, returns_twice)) bool kautopsy_is_set(ulong address) { return address != 0; }
#define KAUTOPSY_KEEP_KERNEL_APART(report) __builtin_assume(kautopsy_is_set((ulong)(report)))
#else
#define KAUTOPSY_KEEP_KERNEL_APART(report)
#endif

// The last group may be smaller than the others.
#if __OPENCL_C_VERSION__ >= 200
#define KAUTOPSY_WHOLE(axis) ((ulong)get_enqueued_local_size(axis))
#else
#define KAUTOPSY_WHOLE(axis) ((ulong)get_local_size(axis))
#endif

#define KAUTOPSY_LINEAR(id, size) (id(0) + (ulong)size(0) * (id(1) + (ulong)size(1) * id(2)))
#define KAUTOPSY_GROUP() KAUTOPSY_LINEAR(get_group_id, get_num_groups)
#define KAUTOPSY_WHOLE_GROUP() (KAUTOPSY_WHOLE(0) * KAUTOPSY_WHOLE(1) * KAUTOPSY_WHOLE(2))
#define KAUTOPSY_FIRST_ITEM() (KAUTOPSY_GROUP() * KAUTOPSY_WHOLE_GROUP())
#define KAUTOPSY_ITEM() (KAUTOPSY_FIRST_ITEM() + KAUTOPSY_LINEAR(get_local_id, KAUTOPSY_WHOLE))
#define KAUTOPSY_SHAPE() (KAUTOPSY_WHOLE(0) | KAUTOPSY_WHOLE(1) << 20 | KAUTOPSY_WHOLE(2) << 40)
#define KAUTOPSY_RANK() KAUTOPSY_LINEAR(get_local_id, get_local_size)
#define KAUTOPSY_MEMBERS() (get_local_size(0) * get_local_size(1) * get_local_size(2))

#define KAUTOPSY_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define KAUTOPSY_FILL(room, size, word) kautopsy_fill((KAUTOPSY_ARENA ulong*)(room), (size) / 8, word, KAUTOPSY_RANK(), KAUTOPSY_MEMBERS())

// In runs, which suits a CPU's vectors and costs a GPU little.
KAUTOPSY_QUICK void kautopsy_fill(KAUTOPSY_ARENA ulong* words, ulong count, ulong word, ulong rank, ulong members) {
  const ulong share = (count + members - 1) / members;
  const ulong end = min((rank + 1) * share, count);
  for (ulong index = rank * share; index < end; ++index) words[index] = word;
}

typedef struct {
  uint hits;
  uint is_written;
  ulong item;
  ulong shape;
  ulong detail[5];
} kautopsy_detector;

#define KAUTOPSY_SLOT_PARAMETERS __global uchar* report, ulong slot, ulong item, ulong shape

KAUTOPSY_SLOW void kautopsy_count(KAUTOPSY_SLOT_PARAMETERS, ulong a, ulong b, ulong c, ulong d, ulong e) {
  KAUTOPSY_STAY_APART();
  volatile __global kautopsy_detector* detector = (volatile __global kautopsy_detector*)(report + slot);
  if (detector->hits > 0xff000000u || atomic_inc(&detector->hits) != 0) return;
  detector->item = item;
  detector->shape = shape;
  detector->detail[0] = a;
  detector->detail[1] = b;
  detector->detail[2] = c;
  detector->detail[3] = d;
  detector->detail[4] = e;
  detector->is_written = 1;
  *(volatile __global ulong*)report = 1;
}

// For what a correct kernel may do all the time.
#define KAUTOPSY_ONCE(slot, a, b, c, d, e) \
  if (((volatile __global kautopsy_detector*)(report + (slot)))->hits == 0) kautopsy_count(report, slot, item, shape, a, b, c, d, e)

#define KAUTOPSY_HIGH_INT(a, b) ((long)(int)(a) * (int)(b) >> 32)
#define KAUTOPSY_HIGH_LONG(a, b) mul_hi((long)(a), (long)(b))

// A use of undefined arithmetic. A hash may have one in every work-item, so they are not counted.
KAUTOPSY_SLOW void kautopsy_note_use(KAUTOPSY_SLOT_PARAMETERS, ulong marks, ulong detector_plus_mark) {
  KAUTOPSY_STAY_APART();
  while ((marks & 0xff) == 0) marks >>= 8;
  KAUTOPSY_ONCE(slot, detector_plus_mark - (marks & 0xff), 0, 0, 0, 0);
}

#endif
