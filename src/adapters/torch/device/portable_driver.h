// Serves any device, by torch's own operators and copies to pinned memory.
#pragma once

#include <deque>

#include "probe/threads.h"
#include "torch/device/driver.h"
#include "torch/device/result_pool.h"

namespace kautopsy::pytorch {

// A mark is the arrival of a copy. That of an operator's glances serves as one, so it costs no more.
class PortableDriver : public Driver {
 public:
  explicit PortableDriver(abi::Stream stream) : stream_(stream) {}

  bool is_capturing() const override;
  bool leave_mark(uint32_t mark) override;
  uint32_t last_mark() const override;
  bool scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) override;
  std::optional<Failure> synchronize() const override;

 protected:
  // As scan(), for those that have no ticket yet. It counts what is not finite, and takes many operators.
  bool scan_in_full(std::span<const Scan> scans, probe::Depth depth, uint32_t mark);

 private:
  struct Copy {
    ResultPool::Room room;
    size_t glances = 0;
    std::optional<uint32_t> mark;
  };

  ResultPool::Room take_room(size_t size);
  // Returns whether each has got a ticket. Only then does the copy carry the mark.
  bool send_glances(std::span<const Scan> scans, probe::Depth depth, std::optional<uint32_t> mark);

  abi::Stream stream_;
  ResultPool results_;
  bool can_pin_ = true;

  mutable probe::Mutex mutex_;
  mutable std::deque<Copy> on_their_way_;
  mutable uint32_t last_mark_ = 0;
};

}  // namespace kautopsy::pytorch
