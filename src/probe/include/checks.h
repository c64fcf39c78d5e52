// What an adapter tells the checks about memory and transfers, and the misuse that it sees itself.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/tools.h"
#include "model/incident.h"
#include "model/violation.h"
#include "probe/memory.h"
#include "probe/readouts.h"
#include "twin/shadows.h"

namespace kautopsy::probe {

// A violation, with the definitions that it names.
struct Offence {
  Cause cause = Cause::unknown;
  Violation facts;
  TaskRef launch;  // or else
  std::string_view api;
  std::string call;  // that the program is making
  Ref<Allocation> allocation;
  Ref<Stack> since;
  TaskRef other_task;
};

// The same for offences that are one finding.
std::string place_of(const Offence& offence);

// By its kernel's lines. Those of the host need symbols, so the analysis has the last word.
bool is_suppressed(const Offence& offence);

using CaptureMaker = std::function<void(Evidence&)>;

// `make_capture` is called for the first error that has one and is not suppressed.
void report_offence(const Offence& offence, const CaptureMaker& make_capture = {});

// For a runtime that checks its launches itself, while nothing else writes to their memory.
void capture_for_offence(const Flight& flight, Evidence& evidence);

// For an incident that is no offence, such as a hang. Call it before the incident is kept.
void keep_violation(Id incident, Violation facts);

void count_checked_launch(ToolSet tools);
// Those that are open when the process dies are listed as unchecked.
void count_open_checks(int change);

struct Grave {
  Ref<Allocation> allocation;
  Ref<Stack> released_at;
  Id time = 0;

  // Null unless tasks or views still hold it.
  std::shared_ptr<Memory> memory() const;
};

// The newest few thousand releases are kept, by handle or, for shared memory, by address.
// While shared memory is reserved, nothing else can have its addresses.
void bury(uint64_t key, const Memory& memory, bool is_reserved = false);
void end_reservation(uint64_t address);
// The key has come to mean something else.
void forget_grave(uint64_t key);

bool has_graves();
std::optional<Grave> grave_of(uint64_t key);
std::optional<Grave> grave_of(const Allocation& allocation);
// Only of shared memory whose addresses are reserved.
std::optional<Grave> grave_around(uint64_t address);

// For shared memory, whose release does not wait: blames the launches that have it and have not ended.
void judge_free_in_flight(const Memory& memory);
// From now on, memory can be used through calls that the adapter does not follow.
void lose_sight_of_uses();

// In bytes from some pointer.
struct Zone {
  enum class State : uint8_t { open, freed, mapped };

  int64_t begin = 0;
  int64_t end = 0;
  State state = State::open;
  Ref<Allocation> allocation;
  int64_t allocation_begin = 0;
  Ref<Stack> since;  // where it was freed or mapped

  bool is_open() const { return state == State::open; }
};

// In the flags of a block.
constexpr uint64_t read_only_block = 1;

inline bool is_read_only_block(const Allocation& allocation) {
  return allocation.kind == AllocationKind::block && (allocation.flags & read_only_block) != 0;
}

// Sorted and disjoint.
using Zones = std::vector<Zone>;

// Gives an access that left the open zones its cause, and its object's allocation and bounds.
void explain(std::span<const Zone> zones, int64_t offset, uint64_t size, Offence& offence);

// The blocks in one address range. The newest freed ones are remembered until their place is taken. Not
// thread-safe.
class Blocks {
 public:
  // The live block that a new one there would overlap.
  std::optional<Zone> in_the_way(int64_t begin, int64_t end) const;
  void add(int64_t begin, const Ref<Allocation>& block);
  // Returns the offence, if no live block starts there.
  std::optional<Offence> free(int64_t begin, Ref<Stack> stack);

  const AddressMap<Zone, int64_t>& zones() const { return zones_; }

 private:
  void remember_freed(const Zone& zone);

  AddressMap<Zone, int64_t> zones_;
  std::deque<std::pair<int64_t, Id>> freed_;  // oldest first
};

// Runs `action` under a lock, with the blocks of the memory's root and the memory's offset in that.
void with_blocks(Memory& memory, const std::function<void(Blocks&, int64_t offset)>& action);

// The host may write there until the pointer is unmapped. A size of 0 stands for an unknown part.
void note_mapping(Memory& memory, uint64_t offset, uint64_t size, const void* pointer, const TaskRef& task);
void note_unmapping(Memory& memory, const void* pointer);

// Rows of bytes, in slices.
struct Area {
  uint64_t offset = 0;
  uint64_t width = 0;
  uint64_t rows = 1;
  uint64_t slices = 1;
  uint64_t row_pitch = 0;
  uint64_t slice_pitch = 0;

  bool is_flat() const { return rows == 1 && slices == 1; }
  uint64_t size() const { return width * rows * slices; }
  // Just after its last byte.
  uint64_t end() const { return offset + width + ((rows - 1) * row_pitch) + ((slices - 1) * slice_pitch); }
  // False if it is empty, too.
  bool lies_within(uint64_t size) const;
  // Stops at the first for which `visit` says true, and says whether there was one.
  bool any_row(const std::function<bool(uint64_t begin, uint64_t end)>& visit) const;
};

// The adapter's subclass holds what the driver made. Commands that use it keep that alive by themselves.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  virtual ~DeviceBuffer() = default;
};
using BufferRef = std::shared_ptr<DeviceBuffer>;

struct DeviceLimits {
  uint64_t largest_buffer = 0;
  uint64_t local_memory = 0;
  uint64_t largest_group = 0;
};

// Its commands come after all that the task waits for, and before the task. They say whether the driver took
// them.
class ShadowDevice {
 public:
  ShadowDevice() = default;
  ShadowDevice(const ShadowDevice&) = delete;
  ShadowDevice& operator=(const ShadowDevice&) = delete;
  virtual ~ShadowDevice() = default;

  virtual DeviceLimits limits() = 0;
  // Null if there is no room. `contents` may be null.
  virtual BufferRef create(uint64_t size, char* contents) = 0;
  virtual bool zero(DeviceBuffer& buffer, const Area& region) = 0;
  virtual bool copy(DeviceBuffer& from, const Area& source, DeviceBuffer& to, const Area& target) = 0;
  // Leaves no space between the rows. Null if the driver refuses.
  virtual std::shared_ptr<Work> read(DeviceBuffer& buffer, const Area& region, char* destination) = 0;
};

// Whether initcheck follows any memory.
bool follows_definedness();

// These tell initcheck what transfers write. Regions are in that memory.
void define_bytes(const TaskRef& writer, Memory& memory, const Area& region, ShadowDevice& device);
void copy_definedness(const TaskRef& writer, Memory& from, const Area& source, Memory& to, const Area& target,
                      ShadowDevice& device);
// For a task that may write anywhere in it.
void define_all(const TaskRef& writer, Memory& memory, ShadowDevice& device);
void define_all(const Flight& flight, ShadowDevice& device);

enum class HostAccess : uint8_t { copy, map_to_read, map_to_update };
// For a transfer that shows the region to the host, before the driver has it.
void watch_readback(const TaskRef& transfer, Memory& memory, Area region, HostAccess access,
                    ShadowDevice& device);

void add_transfer_visit(const TaskRef& transfer, Memory& memory, std::optional<Area> region, Touch touch);

// The rest finds host memory that changes under a pending upload. Offsets are the host's addresses.

constexpr Range all_host_memory{0, UINT64_MAX};

// For a transfer that the driver has taken, and that may read its source at any time until it ends.
void watch_upload(const TaskRef& upload, const Area& source);
// A task may rightly change that memory, or tell the host through it how far the device is. Call these while
// follows_order(), before the driver has the task. The last leaves out transfers.
void expect_host_write(const TaskRef& writer, Range range);
void expect_host_write(const TaskRef& writer, const Memory& memory);
void expect_host_writes(const Flight& flight);
// Call one of these whenever the program is about to learn that tasks have ended: the first after
// host_knows() or Wait::finished(), and the second if it is unclear which tasks those are.
void judge_awaited_uploads();
void judge_all_uploads();

}  // namespace kautopsy::probe
