// As in race_bugs.cl.
#define L get_local_id(0)
#define LOCAL barrier(CLK_LOCAL_MEM_FENCE)

kernel void groups_early_return(global int* a) {
  if (get_global_id(0) >= 29) return;
  LOCAL;  // barrier-divergence
  a[get_global_id(0)] = 1;
}

kernel void groups_whole_group_returns(global int* a, local int* l) {
  if (get_global_id(0) >= 24) return;
  l[L] = L;
  LOCAL;
  a[get_global_id(0)] = l[7 - L];
}

#define TILED kernel __attribute__((reqd_work_group_size(8, 1, 1)))

TILED void groups_whole_tiles(global int* a, int n) {
  const int first = L * 2 + get_group_id(0) * 16;
  if (first < (n - 9) / 16 * 16) LOCAL;
  a[first] = 1;
}

TILED void groups_half_tiles(global int* a, int n) {
  const int first = L * 2 + get_group_id(0) * 16;
  if (first < (n - 1) / 8 * 8) LOCAL;  // barrier-divergence
  a[first] = 1;
}

kernel void in_a_branch(global int* a) {
  if (L < 4) {
    LOCAL;  // barrier-divergence
  }
  a[L] = 1;
}

kernel void one_in_each_branch(global int* a) {
  if (L % 2 == 0) {
    LOCAL;  // barrier-divergence
  } else {
    LOCAL;  // barrier-divergence
  }
  a[L] = 1;
}

kernel void uneven_loop(global int* a) {
  for (int i = L; i < 20; i += 8) {
    a[i] = i;
    LOCAL;  // barrier-divergence
  }
}

kernel void even_loop(global int* a, local int* l, int n) {
  for (int i = L; i < n; i += 8) {
    l[L] = i;
    LOCAL;
    a[i] = l[7 - L];
    LOCAL;
  }
}

kernel void nested_loops(global int* a, global int* b, local int* l) {
  int sum = 0;
  for (int outer = b[L]; outer < 3; ++outer) {
    for (int inner = 0; inner <= outer; ++inner) {
      l[L] = sum + L;
      LOCAL;
      sum += l[(L + inner) % 8];
      LOCAL;
      if (inner == 1) break;
    }
  }
  a[L] = sum;
}

kernel void until_all_agree(global int* a) {
  local int changed;
  int value = L;
  do {
    LOCAL;
    if (L == 0) changed = 0;
    LOCAL;
    if (value > 0) atomic_inc(&changed);
    value /= 2;
    LOCAL;
    ++a[L];
  } while (changed);
}

void meet(void) {
  LOCAL;  // barrier-divergence
}

kernel void in_a_call(global int* a) {
  if (L > 0) meet();
  a[L] = 1;
}

kernel void copy_by_one(global int* a, global int* b, local int* l) {
  if (L == 0) {
    event_t copied = async_work_group_copy(l, b, 8, 0);  // barrier-divergence
    wait_group_events(1, &copied);                       // barrier-divergence
  }
}

kernel void two_copies_with_one_wait(global int* a, local int* l) {
  event_t copied[2];
  copied[0] = async_work_group_copy(l, a, 1, 0);
  copied[1] = async_work_group_copy(l + 1, a + 1, 7, 0);
  wait_group_events(2, copied);
  a[7 - L] = l[L];
}

kernel void copy_by_all_under_a_condition(global int* a, global int* b, local int* l) {
  if (b[L] == 0) {
    event_t copied = async_work_group_copy(l, b, 8, 0);
    wait_group_events(1, &copied);
    a[L] = l[7 - L] + 1;
  }
}

#ifdef __opencl_c_work_group_collective_functions
kernel void reduction_by_some(global int* a) {
  if (L < 5) a[L] = work_group_reduce_add((int)L);  // generic: barrier-divergence
}

kernel void reduction_by_all(global int* a, global int* b) {
  if (b[L] == 0) a[L] = work_group_reduce_add((int)L);
}
#endif
