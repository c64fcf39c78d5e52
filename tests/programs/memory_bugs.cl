// Each line with a bug names its kind and space. All other lines are innocent, however they look.
// Eight work-items run each kernel. a and b have 64 ints, fixed too but is read-only, c and l have 8,
// none is null, and n is 64.
#define PARAMETERS \
  global int *a, global int *b, global int *fixed, constant int *c, local int *l, global int *none, int n

typedef struct {
  int x, y, z;
} Triple;

typedef struct {
  global int* to;
  int count;
} Span;

constant short table[5] = {1, 2, 3, 4, 5};
constant char* constant words[2] = {"no", "yes"};

int at(global const int* from, int index) {
  return from[index];  // out-of-bounds global
}

int inside(global const int* from, int index) { return from[index]; }

int last_entry(void) {
  return table[5];  // out-of-bounds constant
}

void fill(Span span, int value) {
  span.to[span.count] = value;  // out-of-bounds global
  span.to[span.count - 1] = value;
}

kernel void in_each_space(PARAMETERS) {
  const int i = get_global_id(0);
  local int tile[4];
  int own[4] = {1, 2, 3, 4};
  a[n - 8 + i] = 1;
  a[n - 7 + i] = 1;      // out-of-bounds global
  a[i - 1] = 1;          // out-of-bounds global
  a[i * 0x1000000L] = 1;  // out-of-bounds global
  a[(b - a) + i] = 1;    // out-of-bounds global
  b[i] = c[i];
  b[i] = c[i + 1];      // out-of-bounds constant
  b[i] = table[i];      // out-of-bounds constant
  b[i] = words[i & 1][2];
  b[i] = words[0][3 + n];  // out-of-bounds constant
  l[i] = 1;
  l[2 * i] = 1;  // out-of-bounds local
  tile[i / 2] = 1;
  tile[i] = 1;  // out-of-bounds local
  b[i] = own[i & 3];
  own[i] = 1;     // out-of-bounds private
  b[i] = own[4];  // out-of-bounds private
  b[i] = at(a, n) + inside(a, n - 1) + last_entry();
  int unused = a[n];  // out-of-bounds global
  none[i] = 1;        // out-of-bounds global
  if (none) none[i] = 1;
  b[i] = i < 0 ? a[n] : 0;
  b[i] = fixed[i];
  fixed[i] = 1;  // read-only-write global
}

kernel void of_each_kind(PARAMETERS) {
  const int i = get_global_id(0);
  global float* f = (global float*)a;
  global Triple* triples = (global Triple*)a;
  atomic_inc(&a[n - 1]);
  atomic_inc(&a[n]);     // out-of-bounds global
  atomic_add(&l[8], 1);  // out-of-bounds local
  while (atomic_cmpxchg(fixed, 7, 8) != 7) {  // read-only-write global
  }
  vstore3(vload3(20, a), 0, b + 61);
  b[i] = vload3(21, a).x;        // out-of-bounds global
  vstore4((int4)(1), 15, b + 1);  // out-of-bounds global
  f[i] = vload_half(127, (global half*)a);
  f[i] = vload_half(128, (global half*)a);                 // out-of-bounds global
  f[i] = vloada_half4(0, (global half*)a + 2).x;           // misaligned global
  f[i] = vload_half4(0, (global half*)a + 2).x;
  f[i] = fract(f[i], f + 63);
  f[i] = fract(f[i], f + n);  // out-of-bounds global
  f[i] = frexp(f[i], l + 8);  // out-of-bounds local
  triples[20] = triples[0];
  triples[21] = triples[0];  // out-of-bounds global
  triples[21].x = 1;
  Triple copy = triples[21];  // out-of-bounds global
  a[copy.x + copy.y + copy.z] = 1;
  ((global int4*)a)[16].x = 1;  // out-of-bounds global
  *(global int4*)(a + 4) = 1;
  *(global int4*)(a + 2) = 1;              // misaligned global
  *(global int*)((global char*)a + i) = 1;  // misaligned global
  *(local long*)(l + 1) = 1;               // misaligned local

  event_t done[2];
  done[0] = async_work_group_copy(l, a + 56, 8, 0);
  done[1] = async_work_group_copy(l, a + 57, 8, 0);  // out-of-bounds global
  wait_group_events(2, done);
  done[0] = async_work_group_strided_copy(b, l, 8, 9, 0);
  done[1] = async_work_group_strided_copy(b + 1, l, 8, 9, 0);  // out-of-bounds global
  wait_group_events(2, done);
  done[0] = async_work_group_copy(l + 8, a + n, n - 64, 0);
  done[1] = async_work_group_copy(l, a, n, 0);  // out-of-bounds local
  wait_group_events(2, done);
}

kernel void by_each_route(PARAMETERS) {
  const int i = get_global_id(0);
  const long gap = b - a;
  global int* far = a + 1000;
  far[-1000] = 1;
  (i & 1 ? a : fixed)[i & 1 ? n - 1 : 0] += 0;  // read-only-write global
  (i & 1 ? a : b)[n - 1] = 1;
  (i & 1 ? a : b)[i & 1 ? gap : 0] = 1;  // out-of-bounds global

  global int *from = a, *to = b;
  for (int round = 0; round < n - 61; round++) {
    to[n - 1] = from[0];
    to[n - 2 + round] = 1;  // out-of-bounds global
    global int* old = from;
    from = to;
    to = old;
  }
  for (global int* p = a + n; p != a;) *--p = 1;
  for (global int* p = a; p <= a + n; p++) *p = 1;  // out-of-bounds global
  for (int j = 0; b[j] != 12345; j += i == 0) {     // out-of-bounds global
    if (i != 0) break;
  }
}

kernel void through_memory(PARAMETERS) {
  const int i = get_global_id(0);
  const long gap = b - a;
  global int* both[2] = {a - 100, b};
  both[i & 1][i & 1 ? 63 : 100] = 1;
  both[i & 1][i & 1 ? 0 : gap + 100] = 1;  // out-of-bounds global
  Span spans[2] = {{a, n}, {b, n}};
  fill(spans[i & 1], 1);

  global int* local shared[8];
  shared[i] = a + gap + i;
  barrier(CLK_LOCAL_MEM_FENCE);
  shared[7 - i][-gap] = 1;
  *shared[7 - i] = 1;  // out-of-bounds global

  *(global int*)(((ulong)a + 15) & ~15ul) = 1;
  *(global int*)((ulong)a + 4 * gap) = 1;  // out-of-bounds global
  union {
    global int* pointer;
    ulong bits;
  } mixed = {a};
  mixed.bits = (ulong)b;
  mixed.pointer[63] = 1;
  mixed.pointer[64] = 1;  // out-of-bounds global
}

kernel void into_image(PARAMETERS, write_only image2d_t image, write_only image1d_buffer_t row) {
  const int i = get_global_id(0);
  write_imagef(image, (int2)(i, 3), (float4)(1));
  write_imagef(image, (int2)(i + 1, 0), (float4)(1));  // out-of-bounds global
  write_imagef(row, i + 8, (float4)(1));
  write_imagef(row, i + 9, (float4)(1));  // out-of-bounds global
  write_imagef(image, (int2)(0, i), (float4)(1));      // out-of-bounds global
}

// Nothing sets the index, and `| 4` only makes sure that it is bad. What may be undefined is never proven safe.
kernel void index_that_was_never_set(PARAMETERS) {
  int table[4] = {1, 2, 3, 4}, unset[2];
  unset[0] = 0;
  a[0] = table[unset[1] | 4];  // out-of-bounds private
}

kernel void from_image(PARAMETERS, read_only image2d_t image) {
  const sampler_t bare = CLK_ADDRESS_NONE | CLK_FILTER_NEAREST, edged = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
  const int i = get_global_id(0);
  float sum = read_imagef(image, (int2)(i, 3)).x + read_imagef(image, edged, (int2)(i + 1, -1)).x;
  sum += read_imagef(image, (int2)(i + 1, 3)).x;    // out-of-bounds global
  sum += read_imagef(image, bare, (int2)(i, 3)).x;
  sum += read_imagef(image, bare, (int2)(i, 4)).x;  // out-of-bounds global
  a[i] = sum;
}

#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
void set(int* anywhere, int index) {
  anywhere[index] = 1;  // generic: out-of-bounds local
}

kernel void in_any_space(PARAMETERS) {
  const int i = get_global_id(0);
  int own[9];
  int* places[3] = {a, own, l};
  set(places[i % 3], 8);
}
#endif
