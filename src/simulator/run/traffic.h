// How a launch's code can use each of its storages.
#pragma once

#include "simulator/launch.h"

namespace kautopsy::simulator {

struct Traffic {
  bool is_read = false;
  bool is_written = false;
  bool has_plain_access = false;
  bool is_read_in_open_loop = false;
  uint64_t size = 0;
  uint32_t grain = 8;  // in bytes: the width of the narrowest access

  bool may_race() const { return is_written && has_plain_access; }
  uint64_t grains() const { return (size / grain) + 1; }
};

inline std::vector<Traffic> traffic_of(const Launch& launch) {
  std::vector<Traffic> all(launch.storages.size());
  for (const MemoryAccess& access : launch.executable->kernel.accesses) {
    const auto note = [&](uint32_t storage) {
      Traffic& traffic = all[storage];
      traffic.is_read = traffic.is_read || access.reads;
      traffic.is_written = traffic.is_written || access.writes;
      traffic.has_plain_access = traffic.has_plain_access || !access.is_atomic;
      traffic.is_read_in_open_loop = traffic.is_read_in_open_loop || (access.reads && access.is_in_open_loop);
      traffic.size = launch.storages[storage].size;
      traffic.grain = std::min(traffic.grain, access.width);
    };
    for (const uint32_t parameter : access.parameters)
      note(launch.objects[launch.arguments[parameter]].storage);
    for (uint32_t storage = 0; access.may_go_anywhere && storage < all.size(); ++storage) note(storage);
  }
  return all;
}

}  // namespace kautopsy::simulator
