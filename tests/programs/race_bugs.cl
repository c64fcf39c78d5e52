// Each line with a bug names its kind. All other lines are innocent, however they look.
// A group has 8 work-items. Kernels whose names begin with groups_ run as four groups, and the others as one.
#define L get_local_id(0)
#define G get_global_id(0)
#define LOCAL barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL barrier(CLK_GLOBAL_MEM_FENCE)

kernel void read_after_write(global int* a, local int* l) {
  l[L] = L;                       // race
  a[L] = L > 0 ? l[L - 1] : 0;    // race
}

kernel void write_after_read(global int* a, local int* l) {
  l[L] = L;
  LOCAL;
  int next = l[(L + 1) % 8];  // race
  l[L] = next;                // race
  a[L] = next;
}

kernel void staged(global int* a, local int* l) {
  for (int round = 0; round < 40; ++round) {
    l[L] = a[L] + round;
    LOCAL;
    a[L] = l[7 - L];
    LOCAL;
  }
}

kernel void second_barrier_missing(global int* a, local int* l) {
  for (int round = 0; round < 3; ++round) {
    l[L] = a[L] + L + round;  // race
    LOCAL;
    a[L] = l[7 - L];  // race
  }
}

kernel void wrong_fence_for_global(global int* a, global int* b) {
  b[L] = L;  // race
  LOCAL;
  a[L] = b[7 - L];  // race
}

kernel void wrong_fence_for_local(global int* a, local int* l) {
  l[L] = L;  // race
  GLOBAL;
  a[L] = l[7 - L];  // race
}

kernel void right_fence_for_global(global int* a, global int* b) {
  b[L] = L;
  GLOBAL;
  a[L] = b[7 - L];
}

kernel void fence_is_no_barrier(global int* a, global int* b) {
  b[L] = L;  // race
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  a[L] = b[7 - L];  // race
}

kernel void groups_barrier_does_not_reach(global int* a, global int* b) {
  b[G] = G;  // race
  GLOBAL;
  a[G] = b[31 - G];  // race
}

kernel void groups_each_in_its_part(global int* a, global int* b) {
  b[G] = G;
  GLOBAL;
  a[G] = b[G ^ 7];
}

kernel void groups_sum_without_atomics(global int* a) {
  if (L == 0) a[0] += 1;  // race
}

kernel void groups_sum_with_atomics(global int* a) { atomic_add(a + G % 2, 1); }

kernel void groups_plain_read_of_a_counter(global int* a, global int* b) {
  atomic_inc(b);  // race
  a[G] = b[0];    // race
}

kernel void groups_histogram(global int* a, local int* l) {
  l[L] = 0;
  LOCAL;
  atomic_inc(l + G % 3);
  LOCAL;
  atomic_add(a + L, l[L]);
}

kernel void histogram_cleared_too_late(global int* a, local int* l) {
  l[L] = 0;               // race
  atomic_inc(l + L / 4);  // race
  LOCAL;
  a[L] = l[L];
}

kernel void groups_neighbouring_bytes(global int* a) { ((global char*)a)[G] = G; }

kernel void neighbouring_local_bytes(global int* a, local int* l) {
  ((local char*)l)[L] = L;
  LOCAL;
  a[L] = l[L / 4];
}

kernel void byte_against_word(global int* a) {
  if (L == 0) a[1] = 7;                  // race
  if (L == 1) ((global char*)a)[6] = 9;  // race
}

kernel void lanes_of_one_vector(global int* a) {
  global int4* whole = (global int4*)a;
  if (L == 0) whole->x = 1;
  if (L == 1) whole->y = 2;
  if (L == 2) whole->zw = (int2)(3, 4);
}

kernel void counter_read_beside_its_tickets(global int* a, global int* b) {
  if (atomic_inc(b) == 0) a[0] = 1;  // race
  if (L == 7) a[1] = *b;             // race
}

kernel void first_guess_through_a_table(global int* a, global int* b) {
  int before, found = a[b[L]];
  do {
    before = found;
    found = atomic_cmpxchg(a + b[L], before, before + 1);
  } while (found != before);
}

kernel void chained_copies_without_a_barrier(global int* a, global int* b, local int* l) {
  event_t copied = 0;
  for (int half_way = 0; half_way < 2; ++half_way)
    copied = async_work_group_copy(l + 4 * half_way, b + 8 * half_way, 4, copied);
  wait_group_events(1, &copied);
  l[L] += 1;        // race
  a[L] = l[7 - L];  // race
}

kernel void packed_triples(global int* a) { vstore3((int3)(L), L, a); }

kernel void in_place_stencil(global int* a) {
  a[L + 1] = a[L] + a[L + 2] + L;  // race
}

kernel void lock_step(global int* a, local int* l) {
  volatile local int* sums = l;
  sums[L] = L;
  LOCAL;
  if (L < 4) sums[L] += sums[L + 4];  // race
  if (L < 2) sums[L] += sums[L + 2];  // race
  LOCAL;
  a[L] = sums[0];
}

kernel void tree(global int* a, local int* l) {
  l[L] = L;
  for (int step = 4; step > 0; step /= 2) {
    LOCAL;
    if (L < step) l[L] += l[L + step];
  }
  if (L == 0) a[0] = l[0];
}

kernel void groups_all_raise_one_flag(global int* a) {
  a[0] = 1;  // warning: race
}

kernel void all_store_one_argument(global int* a, int n) {
  a[0] = n;  // warning: race
}

kernel void last_writer_wins(global int* a) {
  a[0] = L + 1;  // race
}

kernel void neighbours_share_a_half(global half* out) {
  vstore_half((float)L, L / 2, out);  // race
}

kernel void all_store_the_same_halves(global half* out, int n) {
  vstore_half3_rtz((float3)(n, 0.3f, 0.7f), 0, out);  // warning: race
}

kernel void a_minimum_is_no_ticket(global int* a, global int* b) {
  if (atomic_min(b, -1 - (int)L) != 0) a[L] = b[0];  // race
}

kernel void all_raise_one_flag(global int* a) {
  local int found;
  if (L == 0) found = 0;
  LOCAL;
  if (L % 2 == 1) found = 1;  // warning: race
  LOCAL;
  a[L] = found;
}

kernel void groups_add_by_exchange(global int* a) {
  int seen;
  do {
    seen = a[0];
  } while (atomic_cmpxchg(a, seen, seen + 1) != seen);
}

kernel void groups_last_one_sums(global int* a, global int* b) {
  if (L != 0) return;
  b[1 + get_group_id(0)] = G;  // warning: race
  mem_fence(CLK_GLOBAL_MEM_FENCE);
  if (atomic_inc(b) != 3) return;
  for (int group = 0; group < 4; ++group) a[0] += b[1 + group];  // warning: race
}

kernel void groups_last_one_resets(global int* a) {
  if (L == 0 && atomic_inc(a) == 3) a[0] = 0;  // warning: race
}

kernel void groups_first_one_resets(global int* a, global int* b) {
  b[G] = atomic_inc(a);  // race
  if (G == 0) a[0] = 0;  // race
}

kernel void groups_ticket_without_a_fence(global int* a, global int* b) {
  if (L != 0) return;
  b[1 + get_group_id(0)] = G;  // race
  if (atomic_inc(b) != 3) return;
  for (int group = 0; group < 4; ++group) a[0] += b[1 + group];  // race
}

kernel void copy_not_awaited(global int* a, global int* b, local int* l) {
  event_t copied = async_work_group_copy(l, b, 8, 0);  // race
  a[L] = l[L];                                         // race
  wait_group_events(1, &copied);
}

kernel void groups_copy_awaited(global int* a, global int* b, local int* l) {
  event_t copied = async_work_group_copy(l, b, 8, 0);
  wait_group_events(1, &copied);
  int mirrored = l[7 - L];
  LOCAL;
  l[L] = mirrored + 1;
  LOCAL;
  copied = async_work_group_copy(a + 8 * get_group_id(0), l, 8, 0);
  wait_group_events(1, &copied);
}

kernel void copy_before_the_barrier(global int* a, local int* l) {
  l[L] = L;                                            // race
  event_t copied = async_work_group_copy(a, l, 8, 0);  // race
  wait_group_events(1, &copied);
}

typedef struct {
  int key, value;
} Entry;

kernel void members_of_one_struct(global int* a) {
  global Entry* entries = (global Entry*)a;
  if (L % 2 == 0) entries[L / 2].key = L;
  if (L % 2 == 1) entries[L / 2].value = L;
}

void put(global int* to, int value) {
  *to = value;  // race
}

kernel void through_a_call(global int* a, global int* b) { put(L < 4 ? a + L : b, L); }

#if defined(cl_khr_subgroups) && __OPENCL_C_VERSION__ >= 200
kernel void within_a_sub_group(global int* a, local int* l) {
  l[L] = L;
  sub_group_barrier(CLK_LOCAL_MEM_FENCE);
  a[L] = l[L - get_sub_group_local_id()];
}
#endif
