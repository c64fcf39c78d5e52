// As in race_bugs.cl. Both the operation and its use are marked.
#define L get_local_id(0)

int as_index(float place) {
  return place;  // warning: undefined-arithmetic
}

kernel void conversions(global int* a, global float* in, local int* l) {
  const float large = 3e9f + fabs(in[L]);
  a[L] = large;  // warning: undefined-arithmetic
  a[8 + L] = a[48 + (as_index(-large) & 1)];  // warning: undefined-arithmetic
  const uchar4 bytes = convert_uchar4_rte((float4)(255.5f + a[48], 1, 2, 3));  // warning: undefined-arithmetic
  if (bytes.x > 3) a[16 + L] = 1;  // warning: undefined-arithmetic
  l[L] = INFINITY;  // warning: undefined-arithmetic
  barrier(CLK_LOCAL_MEM_FENCE);
  a[24 + L] = min(l[7 - L], 5);  // warning: undefined-arithmetic
}

kernel void integers(global int* a, global int* b, int n) {
  const int zero = b[L];
  a[L] = n / zero;  // warning: undefined-arithmetic
  a[8 + L] = b[L % (n - 64) & 7];  // warning: undefined-arithmetic
  const int area = (n << 10) * (n << 10);  // warning: undefined-arithmetic
  if (area < 5) a[16 + L] = 1;  // warning: undefined-arithmetic
  a[24 + L] = (zero | INT_MAX) + n;  // warning: undefined-arithmetic
  a[32 + L] = (zero | INT_MIN) - n;  // warning: undefined-arithmetic
  a[40 + L] = (zero + 0x100000000l) * 0x80000000l >> 32;  // warning: undefined-arithmetic
}

int hashed(int key) {
  key = (key | 0x40000000) * 1103515245;  // warning: undefined-arithmetic
  key = (key ^ key >> 15) * 668265261;
  return (key ^ key >> 13) * 374761393;
}

kernel void signed_hash(global int* a, global int* b) {
  a[L] = hashed(b[L]);  // warning: undefined-arithmetic
}

kernel void defined_or_dropped(global int* a, global int* b, global float* in, local int* l, int n) {
  const float large = 3e9f + fabs(in[L]);
  const int zero = b[L];
  a[L] = convert_int_sat(large) ^ (uint)large ^ (uint)(zero - 0.9f) ^ (int)(zero - 2147483648.0f);
  a[8 + L] = convert_uchar(255.9f + zero) ^ (uint)(zero | INT_MAX) * 2654435761u ^ (zero | INT_MAX) + (long)n;
  a[16 + L] = (zero != 0 ? n / zero : 0) + select(0, (int)large, large < 1e9f);
  const int2 divisors = (int2)(zero, 2);
  vstore2(divisors != 0 ? n / divisors : 0, 12 + L, a);
  int2 kept[2] = {(int2)(large, 1), 2};
  l[L] = large;
  l[L] = kept[zero].y;
  a[40 + L] = l[L] + (zero - 0x100000000l) * 0x80000000l % 7 + (zero | INT_MIN) / (n - 63);
}
