// A finding as the watched process records it: raw facts, with no symbols and no prose.
// Enumerators are stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/nonfinite.h"

namespace kautopsy {

// NOLINTNEXTLINE(cert-int09-c,readability-enum-initial-value): those of --audit have a range of their own
enum class Cause : uint8_t {
  unknown,
  kernel_signal,    // a signal in kernel code
  host_signal,      // a signal in host code, which may be the driver's
  unplaced_signal,  // a signal in code that could not be told to be either
  task_status,      // the driver marked a task as failed
  later_call,       // a wait failed in the way that follows a device fault
  timeout,
  open_gate,
  failed_call,
  failed_build,
  requested_capture,
  nonfinite_error,
  nonfinite_warning,
  nonfinite_note,
  reported_fault,  // by a runtime, through the C API or in its log
  out_of_bounds,   // from here to unused_memory, each comes with a Violation
  misaligned,
  read_only_write,
  use_after_free,
  invalid_free,
  mapped_access,
  image_aliasing,
  leak,
  unused_memory,
  stuck_collective,
  mismatched_collective,  // found by comparing the processes
  race,                   // from here to inherited_nonfinite, each comes with a Violation
  equal_writes,
  handover,
  uninitialized,
  barrier_divergence,
  made_nonfinite,
  inherited_nonfinite,  // from an infinity, after an earlier error
  write_only_read,      // from here to undefined_readback, each comes with a Violation
  undefined_arithmetic,
  undefined_readback,  // undefined bytes have reached the host
  failed_operator,     // its exception has ended the program
  outside_view,        // from here to volatile_race, each comes with a Violation
  masked_lane,         // an undefined value that is zero on NVIDIA's GPUs
  failed_assertion,
  endless_loop,
  skipped_barrier,  // by threads that have exited meanwhile
  volatile_race,    // defined, but its outcome depends on timing
  inaccurate = 64,  // from here to spike, each comes with AuditFacts
  precision_loss,
  recompute_mismatch,
  spike,
  replica_drift,  // found by comparing the processes
};

enum class Access : uint8_t { unknown, read, write, execute };

struct TaskState {
  Id task = 0;
  Progress progress = Progress::unknown;
};

struct Placement {
  Id allocation = 0;
  uint64_t address = 0;
  bool was_freed = false;
};

// From an address to the nearest byte of a range; 0 inside it.
constexpr uint64_t distance_to(uint64_t address, uint64_t start, uint64_t size) {
  if (address < start) return start - address;
  return address - start < size ? 0 : address - start - size + 1;
}

struct Incident {
  Id id = 0;
  Cause cause = Cause::unknown;
  uint64_t time_ns = 0;  // since the epoch
  std::string api;
  uint32_t thread = 0;
  Id stack = 0;

  Id culprit = 0;
  std::vector<TaskState> suspects;
  uint64_t suspect_count = 0;  // may be more than are listed
  std::vector<TaskState> before;
  std::vector<TaskState> bystanders;  // running at the time, and not to blame

  int32_t signal = 0;
  std::optional<uint64_t> address;
  Access access = Access::unknown;

  std::string call;
  std::string op;  // the kernel that a failed call was about
  int32_t error_code = 0;
  std::string error_name;
  std::string log;
  Id program = 0;

  uint64_t timeout_ms = 0;
  Id gate = 0;

  std::optional<uint32_t> counter;  // where repeats are counted
  std::optional<Nonfinite> nonfinite;
  std::optional<uint32_t> consequence_counter;
  std::string parameter;       // of `op`, where a failed call was about one
  std::string kernels_option;  // would also record the kernels that the device's operators launch
};

// Gathered after the incident is safely written, since it takes calls into a driver that may be dying.
struct Evidence {
  Id incident = 0;
  std::vector<Placement> placements;
  std::string capture;  // folder name
  std::string capture_problem;
  bool capture_has_original_inputs = false;
  bool is_final = false;  // else a fuller record may follow
};

// The program lived through the signal, so it was no fault.
struct Survival {
  Id incident = 0;
};

struct Unchecked {
  std::string op;
  std::string reason;
};

}  // namespace kautopsy
