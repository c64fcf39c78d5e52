// Reading tensors. The probe plans the readouts of a launch's memory; the adapter orders them around the
// launch, so that they wait for nothing that the launch does not wait for, and all that follows the launch
// follows them too.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "numeric/scan.h"
#include "probe/memory.h"
#include "probe/switches.h"
#include "store/tensor_folder.h"

namespace kautopsy::probe {

struct Reading {
  Contents contents;
  numeric::Marks marks;
  // By Special, in place of the marks if the values were only counted.
  std::optional<std::array<std::optional<uint64_t>, 3>> firsts;

  uint64_t nonfinite() const { return contents.statistics ? contents.statistics->nonfinite() : 0; }
  uint64_t count(Special value) const;
  std::optional<uint64_t> first(Special value) const;
};

// How much to learn of a tensor.
struct Depth {
  bool marks = false;
  bool hash = false;
  bool save = false;    // needs `hash`
  bool moments = true;  // else the statistics may have only their counts

  bool covers(const Depth& other) const {
    return (marks || !other.marks) && (hash || !other.hash) && (save || !other.save) &&
           (moments || !other.moments);
  }
};

Reading read_tensor(const numeric::View& view, Depth depth);

// Devices hash in a way of their own, which needs no order among their threads.
std::string device_hash_text(uint64_t hash);

// For packed data that comes in pieces, which may end inside an element. It keeps no piece in memory.
class ReadingInPieces {
 public:
  ReadingInPieces(DType dtype, Depth depth);

  void append(std::string_view bytes);
  Reading finish();

 private:
  void scan_whole_elements(std::string_view bytes);

  DType dtype_;
  Depth depth_;
  numeric::Accumulator accumulator_;
  store::Hasher hasher_;
  std::unique_ptr<store::TensorFolder::Writer> writer_;
  std::string partial_element_;
  uint64_t numbers_seen_ = 0;
  Reading reading_;
};

// Of bytes.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
  bool overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
};

// Where a tensor's numbers lie in their memory: rows of adjacent numbers. A complex number is two.
struct Extent {
  DType dtype = DType::unknown;
  uint64_t offset = 0;
  uint64_t rows = 0;
  uint64_t lanes = 1;
  uint64_t row_stride = 0;  // in bytes

  static Extent packed(DType dtype, uint64_t offset, uint64_t count) {
    const DType part = part_of(dtype);
    return {part, offset, part == dtype ? count : 2 * count, 1, size_of(part)};
  }
  bool is_packed() const { return row_stride == lanes * size_of(dtype); }
  uint64_t byte_of(uint64_t index) const {
    return offset + (index / lanes * row_stride) + (index % lanes * size_of(dtype));
  }
  // The first number that starts at the byte or after it.
  uint64_t index_from(uint64_t byte) const;
  Range range() const { return {offset, rows == 0 ? offset : byte_of((rows * lanes) - 1) + size_of(dtype)}; }
  bool operator==(const Extent&) const = default;
};

// An argument in memory.
struct Region {
  size_t argument = 0;
  std::shared_ptr<Memory> memory;
  Memory* root = nullptr;
  uint64_t start = 0;  // of `memory` in the root
  Range range;         // in the root
  // Where the launch's next pointer into the same memory starts. What lies beyond is probably that one's.
  uint64_t next_argument = UINT64_MAX;
};

// A reading that is planned when a launch is submitted, and filled in when its turn has come.
struct PlannedReading : Reading {
  Depth depth;
  std::atomic<bool> is_done = false;
};
using PlannedRef = std::shared_ptr<PlannedReading>;

// A reading that a device makes by itself.
class DeviceReading {
 public:
  DeviceReading() = default;
  DeviceReading(const DeviceReading&) = delete;
  DeviceReading& operator=(const DeviceReading&) = delete;
  virtual ~DeviceReading() = default;

  // Once its commands have completed. It may wait for the device, for a bounded time.
  virtual Reading result() = 0;
};

struct Readout {
  const Region* region;
  Extent extent;
  PlannedRef reading;
  bool can_be_remembered = false;

  // The adapter sets one of these, or else a problem.
  const char* address = nullptr;  // of the region's memory, while the readout is taken in place
  std::shared_ptr<Staging> copy;  // of all of that memory
  std::unique_ptr<DeviceReading> on_device;
  std::string problem;
};

class LaunchInspection {
 public:
  enum class Moment : uint8_t { before, after };

  LaunchInspection() = default;
  LaunchInspection(const LaunchInspection&) = delete;
  LaunchInspection& operator=(const LaunchInspection&) = delete;
  virtual ~LaunchInspection() = default;

  std::vector<Readout>& readouts(Moment moment) { return moment == Moment::before ? before_ : after_; }

  // Takes the moment's readouts; after the launch it then concludes. On a device that runs on the host, the
  // adapter calls this from a command of its own. Otherwise the probe does, once the commands have ended.
  virtual void take(Moment moment) noexcept = 0;

  // For the adapter to fill in before the Submission ends.
  std::vector<std::shared_ptr<Work>> commands;
  bool is_taken_in_place = false;
  uint64_t bytes_held = 0;  // by copies and by the device, until it is concluded

 protected:
  std::vector<Readout> before_;
  std::vector<Readout> after_;
};

}  // namespace kautopsy::probe
