#include <fmt/format.h>

#include "twins.h"

namespace kautopsy {
namespace {

Twin twin_with_body(std::string_view body) {
  return twin_of(
      fmt::format("typedef struct {{ global int* to; int at; }} Cursor;\n"
                  "constant int table[4] = {{3, 9, 1, 4}};\n"
                  "void put(Cursor c) {{ c.to[c.at] = 1; }}\n"
                  "kernel void k(global int* p, int n, int m) {{\n"
                  "int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0);\n{}\n}}",
                  body));
}

TEST(Proofs, HoldForExactlyTheElementsThatAreTouched) {
  // 64 work-items in groups of 16, with n = 50 and m = 7.
  const std::initializer_list<std::pair<const char*, uint64_t>> cases{
      {"p[i] = 1;", 64},
      {"if (i < n) p[i] = 1;", 50},
      {"if (i >= n || l > 99) return; p[i] = 1;", 50},
      {"int at = i * m + l; if (i < n && l < m) p[at] = 1;", 350},
      {"if (2 * i + 1 < n) p[2 * i] = 1;", 49},
      {"if ((uint)(i - 3) < (uint)n) p[i - 3] = 1;", 50},
      {"if (get_global_id(0) < n) p[i] = 1;", 50},
      {"for (int j = i; j < 9 * n; j += get_global_size(0)) p[j] = 1;", 450},
      {"for (int j = 0; j < 64; j += 16) for (int t = 0; t < 16; t++) p[j + t] = 1;", 64},
      {"for (int j = 0; j < n; j++) for (int t = j; t < n; t++) p[t * n + j] = 1;", 2500},
      {"for (uint j = n; j-- > 0;) p[j] = 1;", 50},
      {"for (int j = 0; j != n; j++) p[j] = 1;", 50},
      {"int j = 0; do p[j] = 1; while (++j < n);", 50},
      {"for (int j = 0; j < n; j++, p += m) *p = 1;", 344},
      {"for (global int* end = p + n; p < end; p++) *p = 1;", 50},
      {"for (int s = get_local_size(0) / 2; s > 0; s >>= 1) if (l < s) p[l + s] = 1;", 16},
      {"p[clamp(i - 1, 0, n - 1)] = 1;", 50},
      {"p[i < n ? i : 0] = 1;", 50},
      {"p[mad24(g, m, min(l, m - 1))] = 1;", 28},
      {"p[i / m * 8 + i % m] = 1;", 79},
      {"p[i - i / m * m] = 1;", 7},
      {"p[p[0] & 31] = 1;", 32},
      {"p[(uchar)p[0]] = 1;", 256},
      {"uint at = p[0]; if (at < n) p[at] = 1;", 50},
      {"int at = p[0]; bool is_in = (-1 < at) & (at < n); p[is_in ? at : 0] = 1;", 50},
      {"volatile int at = i; p[at] = 1;", 64},
      {"int at = 4 * i * m; for (int y = 4 * i, end = min(n, y + 4); y < end; y++, at += m) p[at] = 1;", 344},
      {"int y = 2 * i, at = y * m; for (int j = 0; j < 1; j++) if (y < n) { p[at] = 1; y++; at += m; }", 337},
      {"for (int d = -m; d <= m; d++) if (i + d >= 0 && i + d < n) p[i * m + d * m] = 1;", 344},
      {"int x = g * 16 + l; p[x - g * 16] = 1;", 16},
      {"p[table[i & 3]] = 1;", 10},
      {"int2 at = (int2)(i, l) * 2; if (at.x < n) p[at.x + at.y] = 1;", 79},
      {"Cursor c = {p, i}; put(c);", 64},
      {"p[0] = 1; if (m == 0) p[99] = 1;", 1},
      {"switch (l) { case 3: p[l] = 1; break; case 5: p[2 * l] = 2; }", 11},
      {"vstore3((int3)(1), i, p);", 192},
      {"((global int3*)p)[i] = 1;", 256},
      {"local int t[16]; event_t e = async_work_group_strided_copy(t, p, 16, m, 0); wait_group_events(1, "
       "&e);",
       106},
  };
  for (const auto& [body, elements] : cases) {
    const Twin twin = twin_with_body(body);
    EXPECT_TRUE(SmallLaunch().sites_left(twin, {.above = 4 * elements}).empty()) << body;
    EXPECT_FALSE(SmallLaunch().sites_left(twin, {.above = (4 * elements) - 1}).empty()) << body;
  }
}

TEST(Proofs, FailWhereTheLaunchDoesNotSettleIt) {
  for (const char* body :
       {"p[p[0]] = 1;", "int at = p[0]; if (at < n) p[at] = 1;", "p[i - 1] = 1;", "p[i * 0x4000000] = 1;",
        "int at; if (l) at = 0; p[at] = 1;", "(l ? p : 0)[0] = 1;", "((global int4*)(p + l))[0] = 1;",
        "int t[4]; t[m] = 1;", "local int t[8]; t[l] = 1;", "p[0] = table[m];",
        "for (char j = 1; j != 0; j++) p[j] = 1;", "(*(global int* global*)p)[0] = 1;",
        "if (l) goto in; while (n--) { m++; in: p[m - 99] = 1; }"}) {
    EXPECT_FALSE(SmallLaunch().sites_left(twin_with_body(body), {.above = uint64_t{1} << 40}).empty())
        << body;
  }
}

TEST(Proofs, TakeAllThatIsKnownOfAPointerIntoAccount) {
  const Twin twin = twin_with_body("((global int4*)p)[-1] = 1;");
  EXPECT_TRUE(SmallLaunch().sites_left(twin, {.below = 16}).empty());
  EXPECT_FALSE(SmallLaunch().sites_left(twin, {.below = 15}).empty());
  EXPECT_FALSE(SmallLaunch().sites_left(twin, {.below = 16, .alignment = 8}).empty());
  EXPECT_FALSE(SmallLaunch().sites_left(twin, {.below = 16, .read_only = true}).empty());
}

TEST(Twins, ListNoAccessThatIsAlwaysSafe) {
  EXPECT_TRUE(twin_with_body("int t[8]; for (int j = 0; j < 8; j++) t[j] = table[j / 2]; t[i & 7] = t[3];")
                  .sites.empty());
}

TEST(Twins, NameSitesAndObjectsAsTheSourceDoes) {
  store::TwinRequest request =
      twin_request("void fill(global float4* to);\nkernel void k(global float4* out) {\n  fill(out);\n}");
  request.units.push_back({.text = "#include \"set.h\"\nvoid fill(global float4* to) { set(to); }",
                           .headers = {{"set.h", "\n\nvoid set(global float4* at) { at->y = 1; }"}}});
  const Twin twin = twin_reply(request).twin;
  ASSERT_EQ(twin.sites.size(), 1);
  std::string text = fmt::format("{} {}", twin.sites[0].operation, twin.sites[0].size);
  for (const SourcePlace& place : twin.sites[0].places)
    text += fmt::format(", {} {}:{} {}", place.unit, place.file, place.line, place.function);
  EXPECT_EQ(text, "store 16, 1 set.h:3 set, 1 :2 fill, 0 :3 k");
  const TwinObject& object = twin.objects.at(0);
  EXPECT_EQ(fmt::format("{} {} {} {}", object.element_type, object.name, object.element_size, object.line),
            "float4 out 16 2");
}

TEST(Twins, SayWhatStandsInTheirWay) {
  const auto reply = [](const char* source) { return twin_reply(twin_request(source, "-cl-std=CL2.0")); };
  EXPECT_EQ(reply("kernel void k() { __asm__ volatile(\"nop\"); }").problem, "it has inline assembly");
  EXPECT_EQ(reply("int f(int n) { return n ? f(n - 1) : 0; } kernel void k(int n) { f(n); }").problem,
            "it is recursive");
  EXPECT_EQ(reply("kernel void other() {}").problem, "Clang finds no kernel of this name in its source");
  EXPECT_EQ(reply("void f(global int*); kernel void k(global int* p) { f(p); }").twin.unchecked,
            std::vector<std::string>{"what f does with its pointers is not known"});

  const Twin counting =
      reply("kernel void k(global int* p, int n, int m) { static global int count; p[m] = count++; }").twin;
  EXPECT_NE(counting.obstacle.find("program-scope variable 'k.count'"), std::string::npos);
  EXPECT_TRUE(SmallLaunch().sites_left(counting, {.above = 32}).empty());

  const Twin sharing = reply("global int count, unused; kernel void k(global int* p) { *p = count++; }").twin;
  EXPECT_EQ(sharing.obstacle, "");
  EXPECT_EQ(sharing.variables, std::vector<std::string>{"count"});
}

TEST(Twins, RefuseAKernelThatInliningBlowsUp) {
  std::string source = "void f0(global int* p) { *p += 1; }\n";
  for (int i = 1; i < 4; ++i)
    source += fmt::format("void f{}(global int* p) {{ {} }}\n", i,
                          fmt::join(std::vector(50, fmt::format("f{}(p);", i - 1)), ""));
  EXPECT_EQ(twin_reply(twin_request(source + "kernel void k(global int* p) { f3(p); f3(p); }")).problem,
            "it has more than 200000 operations");
}

TEST(Twins, AskForTheMacrosThatOnlyTheDriverKnows) {
  store::TwinRequest request = twin_request(
      "#ifndef GUARD\n#define GUARD\n#endif\n#define OWN (VENDOR > 2)\n"
      "kernel void k(global int* p) {\n#if defined(__x86_64__) && OWN && GIVEN\n*p = 1;\n#endif\n"
      "#ifdef cl_khr_fp64\n#endif\n}",
      "-DGIVEN=1");
  std::string assumed;
  for (const store::DriverMacro& macro : twin_reply(request).assumed)
    assumed += fmt::format("{}={} ", macro.name, macro.is_defined ? macro.value : "no");
  EXPECT_EQ(assumed, "VENDOR=no __x86_64__=no cl_khr_fp64=1 ");
  EXPECT_TRUE(twin_reply(request).twin.sites.empty());

  request.macros = {{"VENDOR", true, "3"}, {"__x86_64__", true, "1"}, {"cl_khr_fp64", true, "1"}};
  EXPECT_TRUE(twin_reply(request).assumed.empty());
  EXPECT_EQ(twin_reply(request).twin.sites.size(), 1);
}

TEST(Twins, AreBuiltWithTheOptionsThatChangeArithmetic) {
  const char* options = "-DA=1 -I x -cl-mad-enable -cl-std=CL2.0 -cl-single-precision-constant -Werror";
  EXPECT_EQ(twin_reply(twin_request("kernel void k() {}", options)).twin.options,
            "-w -cl-std=CL2.0 -cl-mad-enable");
}

}  // namespace
}  // namespace kautopsy
