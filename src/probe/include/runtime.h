// What the probe asks of an adapter. The probe holds none of its locks during these calls,
// except the one that admits a single poller at a time.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/signature.h"
#include "store/definition.h"

namespace kautopsy::probe {

using store::Defined;
using store::Ref;

struct Status {
  Progress progress = Progress::unknown;
  int32_t code = 0;               // the runtime's error, or 0
  bool is_fault = false;          // the error can be a device fault, unlike a failure to allocate
  bool may_be_inherited = false;  // drivers also give this error to what depends on a failed task
};

struct LiveTask;

// A task as the driver knows it. Destroying this lets go of the driver's handle.
class Work {
 public:
  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  // Must not block.
  virtual Status status() = 0;
  // Makes sure that the task gets to the device without another call from the program.
  virtual void flush() = 0;
  // For a task that has ended: waits for it or for all of its stream, to fetch an error that the driver
  // keeps for the next wait.
  virtual Status wait(bool whole_stream) = 0;
  // For a graph: the nodes that may be running, which are then accused in its place.
  virtual std::vector<std::shared_ptr<LiveTask>> running_parts(const LiveTask& /*whole*/) { return {}; }
};

struct HostView {
  uint64_t address = 0;
  uint64_t row_pitch = 0;  // of an image
  uint64_t slice_pitch = 0;
};

struct MemoryTraits {
  bool starts_with_data = false;
  bool changes_unseen = false;  // the host or another API can write to it without a task
  bool is_read_only = false;    // these two to kernels
  bool is_write_only = false;
  DType image_dtype = DType::uint8;
  uint64_t alignment = 1;  // a power of two that certainly divides its address on the device
  std::string_view api;
};

// What the checks know of an allocation's life. The adapter keeps it up whether or not they are on.
struct MemoryLife {
  std::atomic<bool> is_released = false;  // the program may no longer use it
  // The rest is kept for memory that is no view.
  std::atomic<bool> is_used = false;
  std::atomic<bool> has_zones = false;
  std::atomic<uint64_t> writers = 0;  // changes with each task that may write to it
};

class MemoryHistory;
struct Definedness;
struct MemoryZones;
struct Visits;

// An allocation that is still in the driver. Tasks hold it until they end.
class Memory {
 public:
  Memory(Ref<Allocation> allocation, std::shared_ptr<Memory> parent)
      : allocation_(std::move(allocation)), parent_(std::move(parent)) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory();

  const Ref<Allocation>& allocation() const { return allocation_; }
  const std::shared_ptr<Memory>& parent() const { return parent_; }
  // The memory that owns its storage.
  Memory& root() {
    Memory* owner = this;
    while (owner->parent_) owner = owner->parent_.get();
    return *owner;
  }

  uint64_t offset_in_root() const {
    uint64_t offset = 0;
    for (const Memory* view = this; view != nullptr; view = view->parent_.get())
      offset += view->allocation_->offset;
    return offset;
  }

  void note_use(bool may_write) {
    MemoryLife& own = root().life;
    own.is_used.store(true, std::memory_order_relaxed);
    if (may_write)
      own.writers.store(own.writers.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  // At exit: whether the program has cleaned up around it, and still holds it. Must not call the driver.
  virtual bool is_leaked() const { return false; }

  // Where kernels that run on the host find it. Must work while all of the driver's threads are stuck.
  virtual std::optional<HostView> host_view() = 0;
  // Starts to copy all of it, apart from the program's streams. Null if the driver refuses.
  virtual std::shared_ptr<Work> start_read(char* destination) = 0;

  MemoryTraits traits;  // the adapter sets them before watch()
  // These two are the inspector's.
  uint64_t born_in_period = 0;
  std::shared_ptr<MemoryHistory> history;
  MemoryLife life;
  std::shared_ptr<MemoryZones> zones;        // see check/zones.h
  std::shared_ptr<Definedness> definedness;  // see check/definedness.h
  std::shared_ptr<Visits> visits;            // see check/task_races.h

 private:
  Ref<Allocation> allocation_;
  std::shared_ptr<Memory> parent_;
};

enum class CodeRole : uint8_t {
  other,
  entry,  // the adapter, or a loader between it and the program
  driver,
  kernel,
};

struct CodeIdentity {
  CodeRole role = CodeRole::other;
  std::string kernel;
  bool has_arguments_on_stack = false;  // a thread that runs it has its launch's buffer addresses there
};

class IncidentDraft;

// One for each API in a process. It must never be destroyed.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  virtual std::string_view api() const = 0;
  virtual std::string error_name(int32_t code) const = 0;
  // Whose code a loaded library holds; `symbol` is the nearest exported one, or empty.
  virtual CodeIdentity identify(std::string_view module_path, std::string_view symbol) const = 0;
  // For an allocator's declarations. Null unless the program holds it.
  virtual std::shared_ptr<Memory> memory_with_handle(void* /*handle*/) const { return nullptr; }
  virtual std::shared_ptr<Memory> shared_memory_at(uint64_t /*address*/) const { return nullptr; }
  // May be slow. If there is none, `problem` tells the user why.
  virtual std::optional<Signature> signature_of(const Ref<Kernel>& /*kernel*/, const Device& /*device*/,
                                                std::string& problem) const {
    problem = "its runtime does not tell its source";
    return std::nullopt;
  }

  // The rest is for a runtime that keeps its own launches in flight.
  // Blames the launch, if any, that the draft's thread was running when the signal stopped it.
  virtual void explain_signal(std::span<const uint64_t> /*stack*/, IncidentDraft& /*draft*/) const {}
  // Several times a second, on a thread of the probe's. `elapsed` leaves out the time spent suspended.
  virtual void tick(std::chrono::nanoseconds /*elapsed*/) const {}
  // False if the launch is not of that sort.
  virtual bool capture(const LiveTask& /*launch*/, CaptureReason /*reason*/, Evidence& /*evidence*/) const {
    return false;
  }
};

}  // namespace kautopsy::probe
