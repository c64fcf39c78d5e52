// As in race_bugs.cl. `sink` is like `a`, but write-only.
#define L get_local_id(0)

typedef struct {
  int before, slots[4], count;
} Bucket;

typedef struct {
  int grid[2][2];
  struct Pair {
    short halves[2];
  } pairs[2];
  int tail[2];
} Nest;

typedef struct {
  int count, items[1];
} Open;

typedef struct {
  int count, items[4];
} Roomy;

typedef union {
  int few[2];
  int8 all;
} Overlay;

int first_of(global const Nest* nest, int row) {
  return nest->grid[row][0];  // out-of-bounds
}

kernel void overruns(global Bucket* a, global Nest* b, int n) {
  local Bucket shared[8];
  local Bucket one;
  Bucket own = {0};
  const int four = n / 16;
  for (int i = 0; i <= four; ++i) a[L].slots[i] = 7;  // out-of-bounds
  own.slots[four - 5] = 1;                            // out-of-bounds
  own.slots[4] = 2;                                   // out-of-bounds
  shared[L].slots[four] = own.before + own.count;     // out-of-bounds
  if (L == 0) one.slots[four] = 1;                    // out-of-bounds
  atomic_inc(&a[L].slots[four - 5]);                  // out-of-bounds
  int sum = first_of(b, four / 2);
  sum += b->pairs[four / 2].halves[0];  // out-of-bounds
  sum += b->pairs[0].halves[four / 2];  // out-of-bounds
  sum += b[L % 2].tail[four / 2];       // out-of-bounds
  a[L].slots[0] = sum + shared[L].count;
}

kernel void walks_on_purpose(global Bucket* a, global int* b, int n) {
  const int four = n / 16;
  global Bucket* own = a + L;
  global int* words = own->slots;
  for (int i = -1; i <= four; ++i) words[i] = i;
  for (global int* at = own->slots; at != &own->slots[four]; ++at) *at += 1;
  (&own->slots[four])[-1] += vload4(0, &own->slots[1]).w;
  __builtin_memset(&own->slots[four - 2], 0, 3 * sizeof(int));
  own->before = ((global Nest*)b)->grid[0][four - 1] + ((global Open*)b)->items[L] + ((global Roomy*)b)->items[L] +
                ((global Overlay*)b)->few[L];
}

kernel void reads_write_only(global int* sink) {
  sink[L] = 3;
  sink[L] += 2;              // write-only-read
  atomic_inc(sink + 8 + L);  // write-only-read
}

kernel void only_writes_write_only(global int4* sink, global int4* a, int n) {
  sink[L].y = 1;
  sink[L].zw = a[L].xy;
  sink[8 + L] = *(n < 0 ? sink : a);
}
