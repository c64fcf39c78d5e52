#include "simulator/run/meetings.h"

#include <bit>

namespace kautopsy::simulator {
namespace {

// Gives each word that has some of the touch's bits, with those bits.
template <class Visit>
void for_each_word(const Touch& touch, uint32_t grain_shift, const Visit& visit) {
  const uint64_t first = touch.begin >> grain_shift;
  const uint64_t last = (touch.end - 1) >> grain_shift;
  for (uint64_t word = first / 64; word <= last / 64; ++word) {
    uint64_t bits = UINT64_MAX;
    if (word == first / 64) bits &= UINT64_MAX << (first % 64);
    if (word == last / 64) bits &= UINT64_MAX >> (63 - (last % 64));
    visit(word, bits);
  }
}

}  // namespace

Meetings::Meetings(const std::vector<Traffic>& traffic) {
  for (const Traffic& one : traffic) {
    const std::vector<uint64_t> clear(one.may_race() ? (one.grains() / 64) + 1 : 0);
    maps_.push_back({static_cast<uint32_t>(std::countr_zero(one.grain)), clear, clear});
  }
}

bool Meetings::add_program(const std::vector<Touch>& touches) {
  const std::lock_guard lock(mutex_);
  uint64_t shared = 0;
  for (const Touch& touch : touches) {
    const Maps& maps = maps_[touch.storage];
    const std::vector<uint64_t>& rivals = touch.is_write ? maps.touched : maps.written;
    for_each_word(touch, maps.grain_shift,
                  [&](uint64_t word, uint64_t bits) { shared |= rivals[word] & bits; });
  }
  for (const Touch& touch : touches) {
    Maps& maps = maps_[touch.storage];
    for_each_word(touch, maps.grain_shift, [&](uint64_t word, uint64_t bits) {
      maps.touched[word] |= bits;
      if (touch.is_write) maps.written[word] |= bits;
    });
  }
  return shared != 0;
}

}  // namespace kautopsy::simulator
