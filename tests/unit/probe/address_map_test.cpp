#include <gtest/gtest.h>

#include <random>

#include "probe/memory.h"

namespace kautopsy::testing {
namespace {

TEST(AddressMap, ARangeTakesThePlaceOfAllThatItOverlaps) {
  probe::AddressMap<char, int64_t> map;
  map.assign(-20, -10, 'a');
  map.assign(-10, 5, 'b');
  map.assign(5, 9, 'c');
  EXPECT_EQ(map.assign(-11, 5, 'd'), (std::vector{'a', 'b'}));
  EXPECT_EQ(map.at(-12), nullptr);
  EXPECT_EQ(map.around(4), (std::vector{'d', 'c'}));
  EXPECT_EQ(map.overlapping(5, 100), std::vector{'c'});
  EXPECT_EQ(map.starting_at(6), nullptr);
}

TEST(AddressMap, AgreesWithAnOwnerForEachByte) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): repeatable
  probe::AddressMap<int> map;
  std::vector<int> owners(256);
  for (int owner = 1; owner < 500; ++owner) {
    const uint64_t begin = random() % 240;
    const uint64_t end = begin + 1 + (random() % 16);
    for (const int displaced : map.assign(begin, end, owner)) std::ranges::replace(owners, displaced, 0);
    for (int& byte : std::span(owners).subspan(begin, end - begin)) ASSERT_EQ(std::exchange(byte, owner), 0);
    for (uint64_t address = 0; address < owners.size(); ++address)
      ASSERT_EQ(map.at(address) != nullptr ? *map.at(address) : 0, owners[address]);
  }
}

}  // namespace
}  // namespace kautopsy::testing
