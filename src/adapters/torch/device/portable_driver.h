// Serves any device, by torch's own operators and copies to pinned memory.
#pragma once

#include "torch/device/driver.h"
#include "torch/device/result_pool.h"

namespace kautopsy::pytorch {

class PortableDriver : public Driver {
 public:
  explicit PortableDriver(abi::Stream stream) : stream_(stream) {}

  bool is_capturing() const override;
  bool leave_mark(uint32_t mark) override;
  uint32_t last_mark() const override;
  bool scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) override;
  std::optional<Failure> synchronize() const override;

 private:
  abi::Stream stream_;
  std::optional<abi::HostBlock> mark_block_;
  std::atomic<const volatile uint32_t*> mark_place_ = nullptr;
  ResultPool results_;
};

}  // namespace kautopsy::pytorch
