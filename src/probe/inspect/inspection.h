// Records and judges a launch whose tensors have been read, whichever way that was done.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "model/signature.h"
#include "probe/inspect/provenance.h"
#include "probe/inspect/reading.h"

namespace kautopsy::probe {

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

// What the stores to a tensor can carry besides computed values, with this launch's arguments.
struct Explanations {
  std::array<Source, 3> of_value{};  // by Special: constant, scalar, reinterpreted, or unknown for none
  bool computes = true;              // else it only moves values
  bool is_known = true;              // else there was no source to tell
  uint64_t moves_from = 0;           // a bit for each argument whose values it can store unchanged
  // Of each `lanes` numbers, those that reinterpreted bits can reach. The last bit is for all beyond.
  uint64_t reinterpreted_lanes = UINT64_MAX;
  uint32_t lanes = 1;
};

struct Operand {
  Tensor tensor;  // without its contents
  Extent extent;
  uint64_t argument_bit = 0;         // as in Explanations::moves_from
  Provenance* provenance = nullptr;  // of the memory that `extent` is in
  std::shared_ptr<const Reading> before;
  std::shared_ptr<const Reading> after;
  // The numbers that the launch has certainly written. Elsewhere, what `before` has too is not its work.
  uint64_t written_begin = 0;
  uint64_t written_end = 0;
  Explanations explanations;
  // From this number on, another argument may have written to the same memory.
  uint64_t shared_begin = UINT64_MAX;
  Explanations shared_explanations;
};

Tensor with_contents(const Operand& operand);

struct ScalarOperand {
  std::string name;
  Special value;
};

struct Inspected {
  TaskRef launch;  // recorded
  Wants wants;
  std::vector<Operand> operands;
  std::vector<ScalarOperand> scalars;  // those that are not finite
  std::string place;                   // tells an error from a repeat, where the launch's stack would not
  // Other tasks that may have written to the operand's memory meanwhile. They become suspects too.
  std::function<std::vector<TaskRef>(const Operand&)> rivals;
  // Fills in the capture's part of the evidence of an error.
  std::function<void(Evidence&)> capture;
};

// Guards every Provenance. Hold it to change one; conclude() takes it itself.
std::mutex& provenance_mutex();

// Call it in the order in which the launches ran, as far as they share memory.
void conclude(const Inspected& inspected);

}  // namespace kautopsy::probe
