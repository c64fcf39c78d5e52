// What a check found, beside its incident. Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

// A line of a kernel. The text is kept, since the source may never have been a file.
struct SourceLine {
  std::string file;
  uint32_t line = 0;
  uint32_t column = 0;
  std::string function;
  std::string text;
};

// What keeps the lanes of an access to a whole block from memory.
enum class Masking : uint8_t { none, mask, no_boundary_check, boundary_check, descriptor };

struct BadAccess {
  std::string operation;  // "load", "store", "copy", "fill", or a built-in's name
  bool reads = false;
  bool writes = false;
  uint64_t size = 0;
  uint32_t alignment = 0;         // that it needs
  std::optional<int64_t> offset;  // in bytes from the object's pointer
  std::optional<uint64_t> address;
  std::vector<int64_t> coordinates;  // in an image
  std::vector<uint64_t> work_item;
  std::vector<uint64_t> group;
  uint64_t hits = 0;              // in its launch; for a loop that spins, its rounds
  std::vector<SourceLine> lines;  // innermost first, then the calls that lead there
  std::optional<uint64_t> code_offset;
  // The rest is for a kernel that works on whole blocks. `group` is then the program.
  bool is_blockwise = false;
  std::vector<uint64_t> lane;  // empty for a scalar, or if it is not known
  Masking masking = Masking::none;
  bool is_of_thread = false;  // as CUDA has them, so that `work_item` counts within its block
};

// The elements of a storage that a tensor has.
struct TensorView {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t storage_begin = 0;  // these two in bytes from its pointer
  int64_t storage_end = 0;
};

// What the pointer came from.
struct AccessedObject {
  std::string name;
  std::string space;
  std::string element_type;
  uint64_t element_size = 0;
  int64_t begin = 0;  // these two in bytes from its pointer
  int64_t end = 0;
  bool is_null = false;
  bool is_known = true;
  std::optional<SourceLine> declaration;  // of a variable
  std::optional<TensorView> view;
};

// How a value was used, or what lies between the two sides of a race.
enum class Circumstance : uint8_t {
  none,
  branch,
  address,
  result,
  same_group,
  other_group,
  other_task,
  pending_copy,  // an asynchronous one
  unawaited_copy,
  unequal_arguments,  // of a call that a group makes together
  pending_upload,
  readback,
  other_lane,  // of the same access
  same_warp,
  narrow_scope,
};

struct Attendance {
  uint64_t arrived = 0;
  uint64_t expected = 0;
  std::optional<uint32_t> mask;  // of an operation of a warp
};

struct Arithmetic {
  std::vector<double> operands;
  double result = 0;
  uint32_t result_size = 0;
};

// The first value that is not finite in an argument of a launch that hangs.
struct NonfiniteInput {
  std::string name;  // "weights[3].x"
  double value = 0;
  uint64_t count = 0;  // of such values in that argument
};

struct Violation {
  Id incident = 0;
  std::optional<BadAccess> access;  // unless the host alone could tell
  AccessedObject object;
  Id allocation = 0;
  Id since = 0;  // the stack at which the allocation was released or mapped
  std::string other_argument;
  std::optional<uint64_t> freed_address;  // which starts no allocation
  Circumstance circumstance = Circumstance::none;
  // The other side of a race, the read of an undefined value, another barrier, or the store of a NaN.
  std::optional<BadAccess> other;
  Id other_task = 0;  // the other side of a race, or the last that may have written what is undefined
  std::optional<Attendance> attendance;
  std::optional<Arithmetic> arithmetic;
  std::optional<AccessedObject> member;  // the array in a struct that the access leaves, placed in `object`
  std::vector<NonfiniteInput> nonfinite_inputs;
  std::string message;  // of an assertion
};

// Those of the access, and then those of the other.
inline std::vector<SourceLine> lines_of(const Violation& facts) {
  std::vector<SourceLine> lines;
  for (const auto* access : {&facts.access, &facts.other}) {
    if (*access) lines.insert(lines.end(), (*access)->lines.begin(), (*access)->lines.end());
  }
  return lines;
}

// Whether its launch does it again when it runs alone, on buffers that are all defined.
inline bool shows_in_replay(const Violation& facts) {
  const bool is_use = facts.circumstance == Circumstance::branch ||
                      facts.circumstance == Circumstance::address ||
                      facts.circumstance == Circumstance::result;
  return facts.access && facts.circumstance != Circumstance::other_task && (!is_use || facts.allocation == 0);
}

}  // namespace kautopsy
