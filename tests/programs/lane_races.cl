// Races among neighbouring work-items, which a driver may run as the lanes of one instruction.
// The marks are as in race_bugs.cl.
#define L get_local_id(0)
#define G get_global_id(0)
#define LOCAL barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL barrier(CLK_GLOBAL_MEM_FENCE)

kernel void overlapping_vectors(global int* a) {
  vstore4((int4)(L), 0, a + 3 * L);  // race
}

kernel void overlapping_vectors_downwards(global int* a) {
  vstore4((int4)(L), 0, a + 3 * (7 - L));  // race
}

kernel void overlapping_local_vectors(global int* a, local int* l) {
  if (L < 3) vstore3((int3)(L), 0, l + 2 * L);  // race
}

kernel void one_differs_from_the_rest(global int* a) {
  if (L == 0 || L == 7) a[0] = L == 0;  // race
}

kernel void overlapping_equal_vectors(global int* a, int n) {
  vstore4((int4)(n), 0, a + 3 * L);  // warning: race
}

kernel void first_reader_writes(global int* a, global int* b) {
  a[L] = b[0];  // race
  LOCAL;
  if (L == 0) b[0] = 1;  // race
}

kernel void last_reader_writes(global int* a, global int* b) {
  a[L] = b[0];  // race
  LOCAL;
  if (L == 7) b[0] = 1;  // race
}

kernel void first_local_reader_writes(global int* a, local int* l) {
  if (L == 0) l[0] = 1;
  LOCAL;
  a[L] = l[0];  // race
  GLOBAL;
  if (L == 0) l[0] = 2;  // race
}

kernel void groups_readers_meet_before_the_write(global int* a, global int* b) {
  a[G] = b[get_group_id(0)];
  GLOBAL;
  if (L == 0) b[get_group_id(0)] = 1;
}
