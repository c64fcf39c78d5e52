// As in race_bugs.cl.
#define L get_local_id(0)

kernel void own_source(global int* a, global int* b, local int* l) {
  event_t copied = async_work_group_copy(l, b + L % 2, 8, 0);  // barrier-divergence
  wait_group_events(1, &copied);
  a[L] = l[L];
}

kernel void own_stride(global int* a, global int* b, local int* l) {
  event_t copied = async_work_group_strided_copy(l, b, 8, 1 + L / 7, 0);  // barrier-divergence
  wait_group_events(1, &copied);
  a[L] = l[L];
}

kernel void never_waits(global int* a, local int* l) {
  l[L] = L;
  barrier(CLK_LOCAL_MEM_FENCE);
  async_work_group_copy(a, l, 8, 0);  // race
}

kernel void waits_for_some(global int* a, global int* b, local int* l, int n) {
  event_t two[2];
  two[0] = async_work_group_copy(l, b, 2, 0);
  two[1] = async_work_group_copy(l + 2, b, 2, 0);  // race
  wait_group_events(1, two);
  event_t last;
  for (int part = 2; part < n / 16; ++part) last = async_work_group_copy(l + 2 * part, b, 2, 0);  // race
  wait_group_events(1, &last);
  a[L] = l[0];
}

kernel void agrees_and_waits(global int* a, global int* b, local int* l, int n) {
  event_t all[2];
  all[0] = async_work_group_copy(l, b + L / 8, 2, 0);
  async_work_group_copy(l + 2, b, 2, all[0]);
  event_t chain = 0;
  for (int part = 2; part < 4; ++part) chain = async_work_group_copy(l + 2 * part, b + part + L / 8, 2, chain);
  all[1] = chain;
  wait_group_events(n / 32, all);
  a[L] = l[L] + 1;
}

kernel void double_buffers(global int* a, global int* b, local int* l) {
  event_t halves[2];
  halves[0] = async_work_group_copy(l, b, 4, 0);
  for (int round = 0; round < 4; ++round) {
    const int next = (round + 1) % 2;
    halves[next] = async_work_group_copy(l + 4 * next, b + 4 * round, 4, 0);
    wait_group_events(1, halves + round % 2);
    a[L] += l[round % 2 * 4 + L % 4] + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  wait_group_events(1, halves);
}

kernel void copies_on_without_waiting(global int* a, global int* b, local int* l) {
  event_t two[2];
  two[0] = async_work_group_copy(l, b, 8, 0);  // race
  two[1] = async_work_group_copy(a, l, 8, 0);  // race
  wait_group_events(2, two);
}

kernel void refills_while_it_is_copied_out(global int* a, global int* b, local int* l) {
  l[L] = L;
  barrier(CLK_LOCAL_MEM_FENCE);
  event_t both = async_work_group_copy(a, l, 8, 0);  // race
  async_work_group_copy(l + 7, b, 1, both);          // race
  wait_group_events(1, &both);
}

kernel void copies_out_twice(global int* a, global int* b, local int* l) {
  l[L] = L;
  barrier(CLK_LOCAL_MEM_FENCE);
  event_t both = async_work_group_copy(a, l, 8, 0);
  async_work_group_copy(a + 8, l, 8, both);
  wait_group_events(1, &both);
  both = async_work_group_copy(l, b, 8, 0);
  wait_group_events(1, &both);
}

kernel void source_is_short(global int* a, global int* c, local int* l) {
  event_t copied = async_work_group_copy(l, c + 1, 8, 0);  // out-of-bounds
  wait_group_events(1, &copied);
  a[L] = l[L] + 3;
}
