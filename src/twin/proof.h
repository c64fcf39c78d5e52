// The integer arithmetic behind a kernel's addresses. Run on ranges, with the sizes and arguments of one
// launch, it bounds every address that any work-item can form.
#pragma once

#include <cstdint>
#include <vector>

namespace kautopsy {

// Of operands a, b and c. An empty range stands for code that is never reached, and makes all results empty
// but those of `either` and `loop`.
enum class StepKind : uint8_t {
  constant,
  unknown,
  argument,  // the bytes at offset `detail` of the parameter `constant`
  query,     // the LaunchQuery `constant`, in dimension `detail`

  add,
  subtract,
  multiply,
  divide,
  remainder,
  shift_left,
  shift_right,
  bits_and,
  bits_or,
  bits_xor,
  minimum,
  maximum,
  resize,  // from `detail` bits

  // The values of a for which the comparison with b can hold.
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  equal,
  not_equal,

  // The values of a that can give the result c.
  addend,      // a + b
  minuend,     // a - b
  subtrahend,  // b - a
  factor,      // a * b
  dividend,    // a / b
  unresized,   // a, resized to `detail` bits

  gate,    // a, if b is not empty
  either,  // a or b
  loop,    // a on entry and b after each round. It is likely to stop at c
  steady,  // the step b of the counter a, or anything if that may overflow
  rounds,  // how often the step c was added to b to give a
};

enum class LaunchQuery : uint8_t {
  global_id,
  local_id,
  group_id,
  global_size,
  local_size,
  group_count,
  global_offset,
  enqueued_local_size,
};

struct Step {
  StepKind kind = StepKind::constant;
  uint8_t bits = 0;
  bool is_unsigned = false;  // how it reads its operands
  // Earlier steps, but for a loop's b. Step 0 is the constant 0, and fills those that are not needed.
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  int64_t constant = 0;
  uint32_t detail = 0;
  uint32_t cycle = 0;  // at the first of some steps that depend on each other, their number

  auto operator<=>(const Step&) const = default;
};

enum class LimitKind : uint8_t {
  none,      // the object is not known, so the claim holds only if it is never reached
  size,      // `limit` bytes
  argument,  // what the parameter `limit` points to
  extent,    // of the image parameter `limit`, along `axis`
};

// A site is safe if all of its claims hold: that `size` units from `offset` on lie within the limit.
struct Claim {
  uint32_t site = 0;
  uint32_t reached = 0;  // these three are steps
  uint32_t offset = 0;
  uint32_t size = 0;
  LimitKind limit_kind = LimitKind::none;
  uint64_t limit = 0;
  uint32_t axis = 0;
};

struct Proof {
  std::vector<Step> steps;
  std::vector<Claim> claims;
};

}  // namespace kautopsy
