#include <fmt/format.h>
#include <gtest/gtest.h>

#include "instrument/signature/signatures.h"
#include "scratch.h"
#include "store/codec.h"
#include "store/files.h"

namespace kautopsy {
namespace {

store::CompilerTraits full_device() {
  return {.default_language = "CL1.2",
          .newest_language = "CL3.0",
          .extensions = {"cl_khr_fp64", "cl_khr_fp16", "cl_khr_global_int32_base_atomics", "cl_khr_subgroups",
                         "cl_intel_subgroups", "cl_vendor_thing", "__opencl_c_fp64", "__opencl_c_images",
                         "__opencl_c_generic_address_space", "__opencl_c_atomic_scope_device"},
          .macros = {"__OPENCL_VERSION__=300", "__IMAGE_SUPPORT__=1"}};
}

void add_word(std::string& text, bool applies, std::string_view word) {
  if (applies) text += (text.empty() ? "" : " ") + std::string(word);
}

// "pq": the parameters that are read; then those that are written.
std::string directions(const Signature& signature) {
  std::string read;
  std::string written;
  for (const ParameterUse& use : signature.parameters) {
    if (use.reads && use.name.size() == 1 && use.name != "n" && use.name != "x") read += use.name;
    if (use.writes) written += use.name;
  }
  return read + ">" + written;
}

// "16: pos@0 float32x3"
std::string layout(const Signature& signature) {
  const ParameterUse& use = signature.parameters.at(0);
  std::string text = fmt::format("{}:", use.element_size);
  for (const Field& field : use.fields) {
    add_word(text, !field.name.empty() || field.offset != 0, fmt::format("{}@{}", field.name, field.offset));
    add_word(text, true, name_of(field.dtype));
    if (field.lanes != 1) text += fmt::format("x{}", field.lanes);
  }
  add_word(text, use.stores.reinterpreted, "reinterpreted");
  return text;
}

std::string carried(const Signature& signature) {
  const Carried& stores = signature.parameters.at(0).stores;
  std::string text;
  add_word(text, stores.nan, "nan");
  add_word(text, stores.posinf, "posinf");
  add_word(text, stores.neginf, "neginf");
  add_word(text, stores.reinterpreted, "reinterpreted");
  add_word(text, stores.computed, "computed");
  for (const uint32_t index : stores.scalars) add_word(text, true, signature.parameters.at(index).name);
  for (const uint32_t index : stores.memories)
    add_word(text, true, "*" + signature.parameters.at(index).name);
  return text;
}

std::string coverage(const Signature& signature) {
  const std::optional<Coverage>& covered = signature.parameters.at(0).coverage;
  if (!covered) return "none";
  return covered->bound ? "below " + signature.parameters.at(*covered->bound).name : "all";
}

struct Row {
  std::string_view expected;
  std::string_view body;
  std::string_view parameters = "global float* p, global float* q, global int* r, float x, int n";
};

// All the rows are kernels of one program, whose description makes the trip that it makes to the probe.
void check(std::string (*describe)(const Signature&), std::string_view shared,
           std::initializer_list<Row> rows, const std::string& options = "") {
  std::string source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n#define i get_global_id(0)\n";
  source += shared;
  size_t count = 0;
  for (const Row& row : rows)
    source += fmt::format("\nkernel void k{}({}) {{ {} }}", count++, row.parameters, row.body);
  const std::string bytes = store::encode(instrument::find_signatures({{{source, options}}, full_device()}));
  const auto reply = store::decode<store::SignatureReply>(bytes).value_or(store::SignatureReply{});
  ASSERT_EQ(reply.problem, "");
  count = 0;
  for (const Row& row : rows) {
    const auto found = std::ranges::find(reply.signatures, fmt::format("k{}", count++), &Signature::kernel);
    ASSERT_NE(found, reply.signatures.end());
    EXPECT_EQ(describe(*found), row.expected) << row.parameters << "\n" << row.body;
  }
}

TEST(Signature, TellsWhatIsReadAndWritten) {
  check(directions, R"(
    __attribute__((noinline)) void put(global float* to, float v) { *to = v; }
    inline float get(global float* from) { return *from; }
    void maybe(global float* to, bool does) { if (does) *to = 1; }
    kernel void other(global float* to) { *to = 1; }
    int deep(global float* to, int n) { return n == 0 ? 0 : deep(to, n - 1); }
    typedef struct { global float* from; global float* to; float room[8]; } Job;
    void work(Job job) { *job.to = *job.from + job.room[i]; })",
        {{">", ""},
         {">", "if (p == q || ((size_t)r & 15) == 0) prefetch(p, 4);"},
         {"q>p", "p[i] = q[i];"},
         {"p>p", "p[i] += 1;"},
         {"q>p", "put(p, get(q));"},
         {">q", "maybe(p, false); maybe(q, true);"},
         {">q", "other(q);"},
         {">pq", "*(n ? p : q) = 1;"},
         {">pq", "global float* a = p; for (int k = 0; k < n; ++k) { *a++ = 1; if (k == 9) a = q; }"},
         {"r>p", "*(global int4*)p = *r;"},
         {">pq", "global float* all[2] = {p, q}; *all[n] = 1;"},
         {"q>p", "Job job = {q, p}; job.room[n] = 1; work(job);"},
         {"q>p", "Job jobs[4]; jobs[n].from = q; jobs[n].to = p; work(jobs[i]);"},
         {">p", "local ulong kept; kept = (ulong)p; barrier(1); *(global float*)kept = 1;"},
         {">p", "*(global float*)(((size_t)p + 15) & ~15) = 1;"},
         {">r", "global float* end = p + n; *r = end - p;"},
         {"q>qr", "*(global ulong*)r = (ulong)q;"},
         {"p>pr", "*r = deep(p, n);"},
         {"r>r", "atomic_inc(r);"},
         {"r>r", "atom_add(r, 1);"},
         {"pr>pr", "__sync_fetch_and_add(r, 1); __sync_val_compare_and_swap((global int*)p, 0, 1);"},
         {"q>p", "vstore3(vload3(i, q), i, p);"},
         {"q>p", "vstorea_half4_rtz(vloada_half4(i, (global half*)q), i, (global half*)p);"},
         {"q>p",
          "local float t[8]; event_t e = async_work_group_copy(t, q, 8, 0); wait_group_events(1, &e);"
          "async_work_group_strided_copy(p, t, 8, 2, 0);"},
         {">pqr", "sincos(x, p); modf(x, q); frexp(x, r);"},
         {"q>p", "p[i] = q[i];", "global Job* p, constant Job* q"},
         {">p", "p[i].x = 1; p[i].zw = 2;", "global float4* p"},
         {"p>p", "*p = (*p).yx;", "global float2* p"},
         {"a>b", "write_imagef(b, (int2)get_image_width(c), read_imagef(a, (int2)0));",
          "read_only image2d_t a, write_only image2d_t b, read_only image2d_t c, write_only image2d_t d"}});
}

TEST(Signature, FollowsTheGenericAddressSpace) {
  check(directions, "void put(float* to, const float* from) { *to = *from; }",
        {{"q>p", "put(p, q);"},
         {">p", "*to_global((float*)p) = 1;"},
         {"a>b", "atomic_store(b, atomic_load(a));", "global atomic_int* a, global atomic_int* b"},
         {"ab>ab", "atomic_compare_exchange_strong(a, b, 1);", "global atomic_int* a, global int* b"},
         {"a>b", "write_imagei(b, (int2)0, read_imagei(a, (int2)0));",
          "read_write image2d_t a, read_write image2d_t b"},
         {"a>ab", "int v; read_pipe(a, &v); *b = v;", "read_only pipe int a, global int* b"}},
        "-cl-std=CL2.0");
}

TEST(Signature, KnowsTheNumbersInAnElement) {
  check(layout, R"(
    typedef float real; typedef real Real;
    typedef struct { float x, y; } Point;
    typedef struct { char tag; Point pos; double mass; int near[3]; } Body;
    typedef struct { float3 a, b; } Padded;
    typedef struct { struct { int id; float w; } edges[2]; Point path[2]; } Node;
    typedef struct { float a, b, c, d, e, f, g, h, j, k, l, m, n, o, p, q, r; int id; } Many;
    typedef union { int whole; float part; } Either;
    typedef union { float s[4]; float4 v; } Same;
    typedef struct { enum { red } colour; global float* next; } Odd;)",
        {{"4: float32", "", "global const Real* restrict p"},
         {"16: float32x3", "", "global float3* p"},
         {"4: uint16x2", "", "constant ushort2* p"},
         {"16: float32x4", "", "global float (*p)[4]"},
         {"2: float16", "", "global half* p"},
         {"8: float64", "", "double x"},
         {"8: float32x2", "", "Point x"},
         {"40: pos.x@4 float32 pos.y@8 float32 mass@16 float64 tag@0 int8 near@24 int32x3", "",
          "global Body* p"},
         {"32: a@0 float32x3 b@16 float32x3", "", "global Padded* p"},
         {"32: edges[0].w@4 float32 edges[1].w@12 float32 path@16 float32x4 edges[0].id@0 int32 "
          "edges[1].id@8 int32",
          "", "global Node* p"},
         {"72: a..r@0 float32x17 id@68 int32", "", "global Many* p"},
         {"4: float32 reinterpreted", "p[i].whole = 1;", "global Either* p"},
         {"16: float32x4", "p[i].s[0] = 1;", "global Same* p"},
         {"16: int32", "", "global struct { int a; } __attribute__((aligned(16)))* p"},
         {"16: int32", "", "global Odd* p"},
         {"0:", "", "global void* p"},
         {"0:", "read_imagef(p, (int2)0);", "image2d_t p"},
         {"4: float32", "*(global float4*)(p + n) = *(global float*)p;", "global uchar* p, int n"},
         {"8: float64", "vload2(i, (global double*)p);", "global void* p"},
         {"4: float32", "local float t[4]; async_work_group_copy(t, (global float*)p, 4, 0);",
          "global char* p"},
         {"2: uint16", "*q = *(global ushort*)p;", "global uchar* p, global int* q"},
         {"1: uint8", "p[i] = p[0];", "global uchar* p"},
         {"2: float16", "vstore_half_rte(1.0f, i, (global half*)p);", "global ushort* p"},
         {"2: uint16", "vstore_half(1.0f, i, (global half*)p); p[0] = 9;", "global ushort* p"},
         {"4: int32", "p[i] = as_int(x);", "global int* p, float x"},
         {"4: float32 reinterpreted", "((global float*)p)[i] = *(global int*)p;", "global char* p"},
         {"4: float32 reinterpreted", "((global Body*)p)[i].pos.x = 1;", "global char* p"},
         {"1: int8", "*q = ((global float*)p)[*(global int*)p];", "global char* p, global float* q"}});
  const auto count = [](const Signature& signature) {
    const std::vector<Field>& fields = signature.parameters.at(0).fields;
    return fmt::format("{} to {}", fields.size(), fields.back().name);
  };
  check(count, "typedef struct { struct { int id; float w; } edges[4000]; } Wide;",
        {{"16 to edges[15].w", "", "global Wide* p"}});
}

TEST(Signature, FollowsConstantsToTheStore) {
  for (const char* options : {"", "-cl-fast-relaxed-math -cl-finite-math-only -cl-opt-disable"}) {
    check(carried, R"(
      constant float table[] = {1, INFINITY};
      constant struct { float plain, special; } pairs[] = {{1, NAN}, {2, NAN}};
      float ratio(float a, float b) { return a / b; }
      float pick(int kind) { return kind == 0 ? 0 : NAN; })",
          {{"", "p[i] = 1;"},
           {"posinf", "p[i] = INFINITY;"},
           {"nan posinf", "p[i] = n ? 1.0f / 0.0f : nan(0u);"},
           {"neginf", "int bits = 0xff800000; p[i] = as_float(bits);"},
           {"posinf", "((global int*)p)[i] = 0x7f800000;"},
           {"nan", "__builtin_memset(p, 255, n);"},
           {"computed", "p[i] = ratio(1, 0);"},
           {"", "p[i] = pick(0);"},
           {"posinf", "p[i] = table[n];"},
           {"", "p[i] = pairs[n].plain;"},
           {"nan", "p[i] = pairs[n].special;"},
           {"nan", "float own[3] = {0, 1, NAN}; p[i] = own[n];"},
           {"neginf *q", "local float t[8]; t[i] = n ? q[i] : -INFINITY; barrier(1); p[i] = t[n];"},
           {"posinf *q", "q[i] = INFINITY; p[i] = q[n];"},
           {"x", "float4 v = (float4)(NAN, x, INFINITY, 0); p[i] = v.wzyx.z;"},
           {"nan x", "float2 v = (float2)(NAN, x); p[i] = v[n];"},
           {"nan posinf", "vstore2(select((float2)NAN, (float2)INFINITY, (int2)n), i, p);"},
           {"posinf *q", "float d = INFINITY; for (int k = 0; k < n; ++k) d = fmin(d, q[k]); p[i] = d;"},
           {"", "p[i] = fmax(n ? -INFINITY : NAN, 0.0f);"},
           {"", "p[i] = clamp(n ? -INFINITY : INFINITY, 0.0f, 1.0f);"},
           {"posinf", "float m = -INFINITY; p[i] = n ? -m : fabs(m);"},
           {"posinf neginf", "p[i] = copysign(INFINITY, x);"},
           {"nan", "double d = NAN; p[i] = d;"},
           {"posinf", "vstore_half(INFINITY, i, p);", "global half* p"},
           {"neginf computed", "p[i] = (q[i] + (n ? 0 : -INFINITY)) * x;"},
           {"neginf computed", "p[i] = q[i] * x - (n ? 0 : INFINITY);"},
           {"posinf computed", "p[i] = (n ? x : -INFINITY) * -2;"},
           {"posinf neginf computed", "p[i] = x * INFINITY;"},
           {"computed", "p[i] = x / (n ? 1 : INFINITY);"},
           {"computed", "float top = -INFINITY; top = fmax(top, x); p[i] = exp(q[i] - top) / q[0];"},
           {"computed",
            "float top = -INFINITY; for (int k = 0; k < n; ++k) top = q[k] > top ? q[k] : top;"
            "p[i] = q[i] - top - log(x);"},
           {"nan", "write_imagef(p, (int2)0, (float4)(0, 0, 0, NAN));", "write_only image2d_t p"}},
          options);
  }
}

TEST(Signature, TellsMovedFromComputedAndReinterpreted) {
  check(carried, R"(
    typedef struct { float w; int id; float v[3]; int near[3]; } Item;
    typedef union { uint bits; float value; } Pun;)",
        {{"x", "p[i] = x;"},
         {"neginf x", "vstore4(vload4(i, q) > 0 ? (float4)x : (float4)-INFINITY, i, p);"},
         {"x", "vstore2(vload2(i, q) > 0 ? (float2)x : (float2)0, i, p);"},
         {"x *q", "p[i] = max(x, q[i]);"},
         {"x", "p[i] = x;", "global double* p, float x"},
         {"computed x", "p[i] = x;", "global float* p, double x"},
         {"computed *q", "p[i] = -q[i];"},
         {"computed *q", "vstore_half(q[i], i, p);", "global half* p, global float* q"},
         {"*q", "p[i] = vload_half(i, q);", "global float* p, global half* q"},
         {"x", "p[i] = x.v[n];", "global float* p, Item x, int n"},
         {"computed", "p[i] = sqrt(x);"},
         {"computed", "p[i] = n;"},
         {"computed", "float c; sincos(x, &c); p[i] = c;"},
         {"computed", "p[i] = as_float(n >> 9 | 0x3f800000) - 1;"},
         {"reinterpreted", "p[i] = as_float(n);"},
         {"reinterpreted", "p[i] = as_float(r[i]);"},
         {"reinterpreted", "((global int*)p)[i] = n + 1;"},
         {"reinterpreted computed", "atomic_add((global int*)p, 1);"},
         {"reinterpreted", "Pun pun; pun.bits = n; p[i] = pun.value;"},
         {"reinterpreted", "union { int a[4]; float b[4]; } pun; pun.a[n] = n; p[i] = pun.b[i];"},
         {"reinterpreted", "*(global double*)p = x; p[2] = 0;"},
         {"*q", "((global ulong2*)p)[i] = ((global ulong2*)q)[i]; p[0] = 0;"},
         {"*q", "((global uchar*)p)[i] = ((global uchar*)q)[i];"},
         {"x", "atomic_xchg((global int*)p, as_int(x));"},
         {"computed",
          "Pun was, now; do { was.value = *p; now.value = was.value + x; }"
          "while (atomic_cmpxchg((global uint*)p, was.bits, now.bits) != was.bits);"},
         {"*q", "local float t[8]; async_work_group_copy(t, q, 8, 0); async_work_group_copy(p, t, 8, 0);"},
         {"x", "local int* at = (local int*)(t + n); t[i] = x; at[i] = n; p[i] = t[n];",
          "global float* p, local float* t, float x, int n"},
         {"*q", "p[i] = q[i];", "global Item* p, global Item* q"},
         {"x *q", "Item t = q[i]; t.w = x; t.id = n; t.near[n] = n; p[i] = t;",
          "global Item* p, global Item* q, float x, int n"},
         {"x", "p[i].id = n; p[i].near[n] = n; global int* a = p[i].near; a[n] = n; p[i].v[n] = x;",
          "global Item* p, float x, int n"},
         {"*p", "p[i].y = 0;", "global float2* p"},
         {"", "p[i] = n;", "global int* p, int n"}});
}

TEST(Signature, TellsWhichNumbersAreReinterpreted) {
  const auto words = [](const Signature& signature) {
    return fmt::format("{:b}", signature.parameters.at(0).stores.reinterpreted_words);
  };
  check(words, "typedef struct { float mass; int id; float tag; } Body;",
        {{"1000", "p[i] = (float4)(x, x, x * x, as_float(n));", "global float4* p, float x, int n"},
         {"100", "p[i].mass = x * x; p[i].tag = as_float(n);", "global Body* p, float x, int n"},
         {"0", "p[i] = as_float(as_uint(q[i]) & 0x7fffffff);"},
         {"1", "p[i] = as_float(r[i] & 0x7fffffff);"}});
}

TEST(Signature, AdmitsWhatItCannotSee) {
  const auto blind_spot = [](const Signature& signature) -> std::string {
    if (signature.follows_pointers) return "pointers";
    return signature.parameters.at(0).fields.empty() ? "type" : "";
  };
  check(blind_spot, "typedef struct { int count; float rest[]; } List;",
        {{"", "global float* all[2] = {p, q}; *all[n] = 1;"},
         {"pointers", "*(global float*)p[i] = 1;", "global ulong* p"},
         {"type", "p->rest[i] = p->count;", "global List* p"}});
}

TEST(Signature, ClaimsCoverageOnlyWhereItIsCertain) {
  check(
      coverage, "typedef struct { float a; char b; } Pair; int own(void) { return i; }",
      {{"all", "p[i] = 1;"},
       {"all", "uint id = own(); global float* at = p + id; for (int k = 0; k < n; ++k) x += q[k]; *at = x;"},
       {"all", "if (x > 0) p[i] = 1; else p[i] = 2;"},
       {"all", "vstore_half(1.0f, i, p);", "global half* p"},
       {"all", "p[i] = 1;", "global float3* p"},
       {"all", "p[i].x = 1; p[i].y = 2;", "global float2* p"},
       {"all", "p[i].a = 1; p[i].b = 2;", "global Pair* p"},
       {"all", "p[i] = q[0];", "global Pair* p, global Pair* q"},
       {"below n", "if (i < n) p[i] = 1;"},
       {"below n", "int id = i; if (id >= n) return; float v = x; p[id] = v;"},
       {"below n", "bool in = n > i; if (!in) return; p[i] = 1;"},
       {"below n", "int out = !(i < n); if (out) return; p[i] = 1;"},
       {"below m", "if (i < m) p[i] = n;", "global float* p, int n, ulong m"},
       {"none", "p[i].x = 1;", "global float2* p"},
       {"none", "p[i].a = 1;", "global Pair* p"},
       {"none", "*(global short*)(p + i) = 1;"},
       {"none", "p[i + 1] = 1;"},
       {"none", "p[2 * i] = 1;"},
       {"none", "(p + n)[i] = 1;"},
       {"none", "p[(uchar)i] = 1;"},
       {"none", "p[get_global_id(1)] = 1;"},
       {"none", "vstore4((float4)1, i, p);"},
       {"none", "(n ? p : q)[i] = 1;"},
       {"none", "if (x > 0) p[i] = 1;"},
       {"none", "if (i <= n) p[i] = 1;"},
       {"none", "if (i >= n) p[i] = 1;"},
       {"none", "if (i < n - 1) p[i] = 1;"},
       {"none", "if (i < n && x > 0) p[i] = 1;"},
       {"none", "for (int k = 0; k < n; ++k) p[i] = 1;"},
       {"none", "atomic_cmpxchg(p + i, 0, 1);", "global int* p"}});
}

// The layout of the first parameter of the first kernel, or the problem.
std::string build(std::vector<store::SourceUnit> units, store::CompilerTraits traits = full_device()) {
  const store::SignatureReply reply = instrument::find_signatures({std::move(units), std::move(traits)});
  return reply.problem.empty() ? layout(reply.signatures.at(0)) : reply.problem;
}

const char* const typed_kernel = "kernel void k(global T* p) {}";

TEST(FrontEnd, TakesBuildOptionsAsDriversDo) {
  EXPECT_EQ(build({{typed_kernel, "-cl-nv-verbose -Werror -O3 -D T=U\n-DU=double -cl-mad-enable"}}),
            "8: float64");
  EXPECT_EQ(build({{typed_kernel, "-DT=\"unsigned short\""}}), "2: uint16");
  EXPECT_EQ(build({{"kernel void k(global int* p) { printf(S); }", "-DS=\"hello\""}}), "4: int32");
  EXPECT_EQ(build({{"#if __FAST_RELAXED_MATH__\nkernel void k(int n) {}\n#endif", "-cl-fast-relaxed-math"}}),
            "4: int32");
  EXPECT_EQ(build({{"template <class T> using Same = T;\nkernel void k(global Same<float>* p) {}",
                    "-cl-std=CLC++"}}),
            "4: float32");
  EXPECT_EQ(build({{std::string("\n") + typed_kernel, "-D"}}).substr(0, 33),
            "Clang cannot compile its source: ");
  EXPECT_EQ(build({{std::string("\n") + typed_kernel}}),
            "Clang cannot compile its source: source.cl:2: unknown type name 'T'");
}

TEST(FrontEnd, SeesTheDeviceAsItsDriverDoes) {
  const std::string source = R"(
    #if defined(cl_khr_fp64) && defined(cl_vendor_thing) && __IMAGE_SUPPORT__ && __OPENCL_VERSION__ == 300
    typedef double T;
    #elif !defined(cl_khr_fp64) && !defined(cl_khr_fp16) && !defined(__IMAGE_SUPPORT__)
    typedef struct { size_t size; } T;
    #endif
    kernel void k(global T* p) {})";
  EXPECT_EQ(build({{source}}), "8: float64");
  EXPECT_EQ(build({{source}}, {32, "CL1.1", "CL1.1"}), "4: uint32");
  EXPECT_EQ(build({{"void f(int* p) {} kernel void k(global int* p) { f(p); }"}}), "4: int32");
  EXPECT_EQ(build({{"kernel void k(global uint* p) { intel_sub_group_block_write(p, 1u); }"}}), "4: uint32");
}

TEST(FrontEnd, FindsHeadersAndLinksUnits) {
  const std::string source = std::string("#include \"a.h\"\n") + typed_kernel;
  EXPECT_EQ(build({{source,
                    "-I \"in c\"",
                    "/gone",
                    {{"/gone/in c/a.h", "#include \"../b.h\""}, {"/gone/b.h", "typedef char T;"}}}}),
            "1: int8");
  EXPECT_EQ(build({{source, "", "/gone", {{"/gone/a.h", "typedef char T;"}, {"a.h", "typedef long T;"}}}}),
            "8: int64");
  const store::SourceUnit user{"void fill(global void* p); kernel void k(global void* p) { fill(p); }"};
  const store::SourceUnit library{"void fill(global void* p) { *(global float*)p = 1; }"};
  EXPECT_EQ(build({library, user}), "4: float32");
  EXPECT_NE(build({library, library, user}).find("multiply defined"), std::string::npos);
}

TEST(FrontEnd, SaysWhenItReadAFileThatWasNotGiven) {
  const testing::Scratch scratch;
  store::write_file(scratch.path() / "a.h", "typedef float T;");
  store::SourceUnit unit{std::string("#include NAME\n") + typed_kernel,
                         "-DNAME=<a.h> -I" + scratch.path().string()};
  EXPECT_TRUE(instrument::find_signatures({{unit}, full_device()}).read_other_files);
  unit.headers.push_back({scratch.path() / "a.h", "typedef int T;"});
  EXPECT_FALSE(instrument::find_signatures({{unit}, full_device()}).read_other_files);
  EXPECT_EQ(build({unit}), "4: int32");
}

}  // namespace
}  // namespace kautopsy
