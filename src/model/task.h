// Work that the program hands to a device. Enumerators are stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

enum class ArgumentKind : uint8_t {
  unset,
  value,   // bytes
  memory,  // allocation, offset and, for a transfer, size
  null,
  scratch,  // size bytes that the device provides to each group
  sampler,  // bytes, in the runtime's own terms; its handle in offset
  address,  // a pointer into no known allocation, in offset
  text,     // bytes
};

struct Argument {
  ArgumentKind kind = ArgumentKind::unset;
  std::string bytes;
  Id allocation = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

enum class TaskKind : uint8_t {
  launch,
  transfer,  // arguments: the destination, then the source
  marker,    // only orders other tasks
  gate,      // completed by the host, such as a user event
  host_function,
};

// A task's place in the order that all members of a group must follow.
struct Collective {
  std::string group;
  uint64_t sequence = 0;
  uint32_t member = 0;
  uint32_t size = 0;
  std::string payload;  // what the members must agree on besides the operator
};

// Bytes of an argument that point into an allocation, where a runtime passes its arguments without types.
struct Pointer {
  uint32_t argument = 0;
  uint32_t at = 0;  // in the argument's bytes
  Id allocation = 0;
  uint64_t offset = 0;
  // The tensor that has that part of the allocation, where a framework has said so.
  std::string tensor;
  uint64_t tensor_offset = 0;
  uint64_t tensor_size = 0;
};

// Of a replay of a graph, or of one node in it.
struct GraphPlace {
  uint64_t graph = 0;
  uint64_t replay = 0;
  std::optional<uint64_t> node;
  Id replay_stack = 0;  // of a node, whose own stack is where it was captured
};

struct Task {
  Id id = 0;
  TaskKind kind = TaskKind::launch;
  std::optional<uint64_t> launch;
  Id kernel = 0;
  std::string name;  // of a task that has no kernel
  Id stream = 0;
  uint32_t thread = 0;
  Id stack = 0;
  uint64_t time_ns = 0;  // since the process attached
  std::vector<uint64_t> global_size;
  std::vector<uint64_t> local_size;
  std::vector<uint64_t> global_offset;
  std::vector<Argument> arguments;
  std::vector<Id> waits_for;
  std::vector<Id> indirect_allocations;  // reached through pointers in memory
  std::optional<uint64_t> step;
  std::string range;  // the named ranges that it was launched in, outermost first, with slashes between
  Id earlier_operator_id = 0;  // where the first release stored that of a device's operator
  uint32_t checked_by = 0;     // a ToolSet
  bool has_lines = false;      // its checks can name lines of its source
  Id operator_id = 0;
  std::optional<Collective> collective;
  std::string parent;         // the operator that launched it
  uint64_t scratch_size = 0;  // that the launch asks for each group, apart from its arguments
  std::vector<Pointer> pointers;
  std::optional<GraphPlace> graph;
};

// Repeats a task that has a Collective, so that a reader can find those quickly.
struct JoinedCollective {
  Task task;
};

// Where a process is that has not called a collective for a while.
struct Whereabouts {
  uint64_t time_ns = 0;  // since the epoch
  Id stack = 0;
  std::vector<Id> last_collectives;  // one task for each group
};

enum class Progress : uint8_t { unknown, queued, submitted, running, complete, failed };

constexpr bool has_ended(Progress progress) {
  return progress == Progress::complete || progress == Progress::failed;
}

// Repeats a task that is taking long, so that it outlasts the ageing of its own record.
struct StillInFlight {
  Task task;
  Progress progress = Progress::unknown;
};

// What one poll of the driver showed.
struct ProgressReport {
  std::vector<Id> running;
  std::vector<Id> complete;
  std::vector<Id> failed;
};

// Is stored as a ProgressReport of one task, and takes no memory to make.
struct SingleProgress {
  Id running = 0;
  Id complete = 0;
  Id failed = 0;
};

}  // namespace kautopsy
