#include <gtest/gtest.h>

#include <random>
#include <set>

#include "simulator/run/races.h"
#include "simulator/run/views.h"
#include "simulator/triton.h"

namespace kautopsy::simulator {
namespace {

constexpr size_t racing_programs = 4;
constexpr size_t racing_places = 3;

// The textbook's way: a vector clock for each program and place, and every access kept.
class VectorClocks {
 public:
  // Returns the programs that it races with.
  std::set<uint64_t> visit(size_t program, size_t place, const MemoryAccess& access) {
    Clock& own = of_programs_.at(program);
    ++own.at(program);
    std::set<uint64_t> rivals;
    for (const Earlier& one : earlier_.at(place)) {
      const bool conflicts =
          (one.access.writes || access.writes) && !(one.access.is_atomic && access.is_atomic);
      if (conflicts && one.time > own.at(one.program)) rivals.insert(one.program);
    }
    earlier_.at(place).push_back({program, own.at(program), access});
    Clock& released = of_places_.at(place);
    if (access.acquires) join(own, released);
    if (access.writes && !access.reads) released = {};
    if (access.releases) join(released, own);
    return rivals;
  }

 private:
  using Clock = std::array<int, racing_programs>;

  struct Earlier {
    size_t program;
    int time;
    MemoryAccess access;
  };

  static void join(Clock& target, const Clock& other) {
    std::ranges::transform(target, other, target.begin(), [](int a, int b) { return std::max(a, b); });
  }

  std::array<Clock, racing_programs> of_programs_{};
  std::array<Clock, racing_places> of_places_{};
  std::array<std::vector<Earlier>, racing_places> earlier_;
};

// Mostly atomics, or nearly every history would have a race at once.
MemoryAccess random_access(std::mt19937& random, size_t place) {
  const auto one_in = [&](uint32_t count) { return random() % count == 0; };
  MemoryAccess access{.is_atomic = place != 0 && !one_in(12), .width = 4};
  access.reads = !one_in(3);
  access.writes = !access.reads || (access.is_atomic && !one_in(4));
  access.acquires = access.is_atomic && access.reads && !one_in(6);
  access.releases = access.is_atomic && access.writes && !one_in(6);
  return access;
}

TEST(Simulator, FindsTheFirstRaceThatVectorClocksDo) {
  size_t ordered_plain_accesses = 0;
  for (uint32_t seed = 0; seed < 20'000; ++seed) {
    std::mt19937 random(seed);
    const std::vector<Traffic> traffic{{.size = 4 * racing_places, .grain = 4}};
    Races races(traffic);
    VectorClocks oracle;
    std::array<Knowledge, racing_programs> knowledge{{{0}, {1}, {2}, {3}}};
    for (uint32_t step = 0; step < 60; ++step) {
      const size_t program = random() % racing_programs;
      const size_t place = random() % 10 == 0 ? 0 : 1 + (random() % (racing_places - 1));
      const MemoryAccess access = random_access(random, place);
      races.begin(knowledge.at(program), step, access);
      const std::optional<Races::Rival> rival = races.visit(0, 4 * place);
      if (access.is_atomic) races.synchronise(0, 4 * place, access.writes);
      const std::set<uint64_t> rivals = oracle.visit(program, place, access);
      ASSERT_EQ(rival.has_value(), !rivals.empty()) << "seed " << seed << ", step " << step;
      if (rival) {
        ASSERT_TRUE(rivals.contains(rival->spot.program));
        break;
      }
      ordered_plain_accesses += !access.is_atomic && step > 20 ? 1 : 0;
    }
  }
  EXPECT_GT(ordered_plain_accesses, 1000U);
}

TEST(Simulator, KnowsTheElementsOfAnySlice) {
  constexpr int64_t side = 6;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    Object object{.dtype = DType::float32};
    for (const int64_t stride : {side, int64_t{1}, side * side}) {
      const auto step = static_cast<int64_t>(1 + (random() % 2));
      object.shape.push_back(static_cast<int64_t>(1 + (random() % (side / step))));
      object.strides.push_back(stride * step);
    }
    std::set<int64_t> elements;
    for_each_stretch(object.shape, object.strides, [&](int64_t first, int64_t count) {
      for (int64_t index = 0; index < count; ++index) elements.insert(first + index);
    });
    ASSERT_EQ(std::ssize(elements), count_of(object.shape));
    const View view(object, {nullptr, 4 * side * side * side});
    for (int64_t element = -1; element <= side * side * side; ++element)
      ASSERT_EQ(view.has(4 * element, 4), elements.contains(element))
          << "seed " << seed << ", element " << element;
  }
}

std::string problem_with(const std::string& ir) {
  try {
    kernel_from_triton(ir);
    return "";
  } catch (const Unsupported& problem) {
    return problem.what();
  }
}

TEST(Simulator, NamesAnUnknownOperationAndRefusesCutText) {
  const std::string ir = R"ir("builtin.module"() ({
  "tt.func"() <{function_type = (i32) -> (), sym_name = "k", sym_visibility = "public"}> ({
  ^bb0(%n: i32 loc("n"(#loc))):
    %0 = "tt.novelty"(%n) <{kind = 1 : i32}> : (i32) -> i32 loc(#loc1)
    "tt.return"() : () -> () loc(#loc)
  }) {noinline = false} : () -> () loc(#loc)
}) : () -> () loc(#loc)
#loc = loc("caf\C3\A9.py":1:0)
#loc1 = loc("caf\C3\A9.py":2:4)
#source = "caf\C3\A9.py":2 "tl.novelty(n)")ir";
  EXPECT_EQ(problem_with(ir), "the operation tt.novelty at café.py:2");
  for (size_t length = 0; length < ir.size(); ++length) EXPECT_NE(problem_with(ir.substr(0, length)), "");
}

}  // namespace
}  // namespace kautopsy::simulator
