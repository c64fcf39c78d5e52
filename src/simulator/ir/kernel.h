// A kernel in the simulator's own terms, which are those of no language. Each of a launch's programs runs
// the code from its start. A register holds a block of lanes, and an instruction works on whole blocks.
#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "model/violation.h"

namespace kautopsy::simulator {

// The kernel has something that cannot be simulated. The message names it.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A truth value is an i8 of 0 or 1, and a pointer is an i64. A narrower float is the f32 of equal value.
enum class Lane : uint8_t { i8, i16, i32, i64, f32, f64 };

constexpr uint32_t width_of(Lane lane) {
  constexpr std::array<uint32_t, 6> widths{1, 2, 4, 8, 4, 8};
  return widths.at(static_cast<size_t>(lane));
}
constexpr bool is_real(Lane lane) { return lane >= Lane::f32; }

using Register = uint32_t;
constexpr Register no_register = 0;
using Shape = std::vector<int64_t>;

inline int64_t count_of(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

inline Shape packed_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

// `detail` is the instruction's, and a, b and c are its operands.
enum class Op : uint8_t {
  // Lane by lane, on integers. They wrap.
  add,
  subtract,
  multiply,
  high_product,  // of unsigned numbers
  divide,
  divide_unsigned,
  remainder,
  remainder_unsigned,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  shift_right_unsigned,
  least,
  greatest,
  least_unsigned,
  greatest_unsigned,
  magnitude,
  offset,  // the pointer a, plus b elements of `detail` bytes
  // On integers or reals, and giving a truth value.
  equal,
  less,
  at_most,
  less_unsigned,
  at_most_unsigned,
  // From here to `function`, one that gives a real may make a NaN or an infinity.
  real_add,
  real_subtract,
  real_multiply,
  real_divide,
  real_negate,
  real_magnitude,
  real_least,  // with a `detail` of 1 a NaN wins, and otherwise it loses
  real_greatest,
  multiply_add,
  square_root,
  exp,
  exp2,
  narrow,            // rounds to the DType in `detail`
  narrow_to_zero,    // the same towards zero
  convert,           // to the result's lanes
  convert_unsigned,  // the same, where the integers are unsigned
  function,          // see lanes/mathematics.h
  encode,            // the bits of a narrow float, whose DType is `detail`
  decode,
  select,  // b where a holds, and c elsewhere
  copy,    // the bits; the only one that may set a register twice, with `insert`
  // These move lanes.
  rearrange,    // as Kernel::rearrangements[detail] says
  concatenate,  // a, and then b
  gather,       // the lanes of a that b numbers
  insert,       // puts the one lane of a into the result's lane number b
  // These compute from many lanes.
  dot,        // c + a b, with the sizes in Kernel::products[detail]
  histogram,  // of a, where b holds
  // These know the launch.
  program_number,  // on the axis `detail`
  program_count,
  address_of,  // a pointer as the number that the host has for it
  pointer_at,
  // These have effects. An access is Kernel::accesses[detail], with the operands of AccessOperand.
  load,
  store,
  atomic,
  print,   // as Kernel::prints[detail] says
  insist,  // the launch fails, with Kernel::prints[detail] as its message, unless a holds
  assume,
  barrier,      // the program's threads may wait for each other here
  jump,         // to the instruction `detail`
  jump_unless,  // the same, unless a holds
  enter_loop,   // of Kernel::open_loops[detail]
  repeat,       // goes back to that loop's start
  end,
};

constexpr bool is_lanewise(Op op) { return op <= Op::copy; }
constexpr bool is_access(Op op) { return op >= Op::load && op <= Op::atomic; }
constexpr bool has_effect(Op op) { return op >= Op::load; }

// The value of a load is what a lane gets where the mask does not hold.
enum AccessOperand : uint8_t { pointer_operand, mask_operand, value_operand, expected_operand };

struct Instruction {
  Op op = Op::end;
  Register result = no_register;
  std::array<Register, 4> operands{};
  int64_t detail = 0;
  uint32_t site = 0;
  bool decides_addresses = false;  // or which accesses are made
};

struct RegisterFacts {
  Lane lane = Lane::i8;
  uint32_t count = 0;
  uint64_t offset = 0;      // in a program's frame, in bytes
  uint64_t first_lane = 0;  // among all of the frame's lanes

  size_t size() const { return size_t{count} * width_of(lane); }
};

// A register that keeps its value: lane i has `bits + i * step`.
struct Constant {
  Register target = no_register;
  uint64_t bits = 0;
  uint64_t step = 0;
};

// The result has this shape, and takes its lanes from the operand with these strides.
struct Rearrangement {
  Shape shape;
  Shape strides;
  int64_t first = 0;
};

struct Product {
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

enum class Update : uint8_t {
  none,
  add,
  real_add,
  bit_and,
  bit_or,
  bit_xor,
  least,
  greatest,
  least_unsigned,
  greatest_unsigned,
  real_least,
  real_greatest,
  exchange,
  compare_exchange,
};

struct MemoryAccess {
  bool reads = false;
  bool writes = false;
  bool is_atomic = false;  // among all programs
  bool acquires = false;
  bool releases = false;
  Update update = Update::none;
  DType dtype = DType::unknown;  // of the reals that it updates
  Masking masking = Masking::none;
  // The rest is found by finish().
  uint32_t width = 0;
  std::vector<uint32_t> parameters;  // from which its pointers may come
  bool may_go_anywhere = false;      // they may be made from numbers
  bool is_in_open_loop = false;
};

struct Printed {
  Register values = no_register;
  Shape shape;
  bool is_signed = false;
};

struct Print {
  std::string text;
  std::vector<Printed> blocks;
  bool is_hexadecimal = false;
};

// One that no counter ends.
struct OpenLoop {
  uint32_t start = 0;
  std::vector<Register> state;  // that it carries round; finish() drops what decides nothing in it
  bool polls = false;           // it has an atomic access
};

constexpr uint32_t no_place = UINT32_MAX;

struct Place {
  SourceLine line;
  uint32_t caller = no_place;
};

// What the source calls the instructions that came from one of its operations.
struct Site {
  uint32_t place = no_place;
  std::string operation;
  Shape shape;
};

struct KernelParameter {
  std::string name;
  Register value = no_register;
  bool is_pointer = false;
  bool is_read = false;  // these two by some access
  bool is_written = false;
  // What its stores can carry without arithmetic.
  std::vector<double> stored_constants;  // only those that are not finite
  std::set<uint32_t> copied_parameters;
};

struct Kernel {
  std::vector<KernelParameter> parameters;
  std::vector<RegisterFacts> registers{1};
  std::vector<Constant> constants;
  std::vector<Instruction> code;
  std::vector<Rearrangement> rearrangements;
  std::vector<Product> products;
  std::vector<MemoryAccess> accesses;
  std::vector<Print> prints;
  std::vector<OpenLoop> open_loops;
  std::vector<Place> places;
  std::vector<Site> sites;
  bool stops_at_assertions = true;

  // The rest is found by finish().
  uint64_t frame_size = 0;
  uint64_t frame_lanes = 0;
  uint32_t largest_block = 1;
  uint64_t effort = 0;  // roughly, in lanes, for one program
  bool has_atomics = false;
  bool makes_pointers = false;
  bool loads_decide_addresses = false;

  // Innermost first.
  std::vector<SourceLine> lines_at(uint32_t place) const {
    std::vector<SourceLine> lines;
    for (; place != no_place; place = places[place].caller) lines.push_back(places[place].line);
    return lines;
  }
};

// Drops the code that has no effect, works out the facts above, and gives each register its room.
void finish(Kernel& kernel);

}  // namespace kautopsy::simulator
