// What the adapter needs of one stream of a device. A mark is a number that the device writes to the host's
// memory when it gets there, so it tells how far the device has come even after a fault.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "torch/readouts.h"

namespace kautopsy::pytorch {

struct Failure {
  std::string text;
  int32_t code = 0;
  bool is_fault = true;             // else the backend only lacks the call
  std::string_view kernels_option;  // that records this backend's kernels, if there is one
};

struct Scan {
  const abi::Tensor* tensor;
  Readout* readout;
  bool is_conditional = false;  // it matters only if one of the others is not finite
};

// Marks are below this.
constexpr uint32_t mark_period = 4096;

// One thread at a time calls leave_mark() and scan(). Any thread may call the rest.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  // Whether work for the stream would go into a graph.
  virtual bool is_capturing() const = 0;

  // False if the device has no marks, or has failed.
  virtual bool leave_mark(uint32_t mark) = 0;
  virtual uint32_t last_mark() const = 0;

  // Gives a ticket to each readout that it can serve. Returns whether the mark follows them.
  virtual bool scan(std::span<const Scan> scans, probe::Depth depth, uint32_t mark) = 0;

  virtual std::optional<Failure> synchronize() const = 0;
  // Whether poll() can find a fault. It never waits.
  virtual bool can_poll() const { return false; }
  virtual std::optional<Failure> poll() const { return std::nullopt; }
};

}  // namespace kautopsy::pytorch
