// Tells cheaply whether two programs that ran side by side have met: one wrote what the other touched.
// If none have, their order made no difference, and they have no race.
#pragma once

#include <mutex>

#include "simulator/run/traffic.h"

namespace kautopsy::simulator {

struct Touch {
  uint32_t storage = 0;
  bool is_write = false;
  uint64_t begin = 0;
  uint64_t end = 0;
};

class Meetings {
 public:
  explicit Meetings(const std::vector<Traffic>& traffic);

  // Takes all that one program has touched, and says whether it met an earlier one. Thread-safe.
  bool add_program(const std::vector<Touch>& touches);

 private:
  // A bit for each grain.
  struct Maps {
    uint32_t grain_shift = 0;
    std::vector<uint64_t> touched;
    std::vector<uint64_t> written;
  };

  std::mutex mutex_;
  std::vector<Maps> maps_;
};

}  // namespace kautopsy::simulator
