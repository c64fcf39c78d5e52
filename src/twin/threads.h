// The contract between a kernel that is compiled for the host and the simulator that runs its threads.
// Built programs hold these structs, so every member is one word, and a change needs a new version.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace kautopsy::threads {

constexpr uint64_t contract_version = 1;

// Set in pointers to device memory, so that the host faults on them. Kernels clear it.
constexpr uint64_t device_tag = uint64_t{1} << 52;

constexpr uint32_t warp_size = 32;

template <class T>
struct List {
  T* first;
  uint64_t count;

  std::span<T> all() const { return {first, count}; }
};

struct Line {
  const char* file;
  const char* function;
  const char* text;
  const Line* caller;
  uint64_t line;
  uint64_t column;
};

// What the source calls a pointer or a variable.
struct Object {
  const char* name;
  const char* element_type;
  uint64_t element_size;
  const Line* declaration;
};

// NOLINTNEXTLINE(performance-enum-size): it is a word
enum class Space : uint64_t { global, constant, managed, pinned, heap, shared, dynamic_shared, local };

struct Variable {
  const Object* object;
  Space space;
  uint64_t size;
  uint64_t alignment;
  uint64_t address;  // in shared memory, an offset that each launch sets
};

enum class Scope : uint8_t { none, block, device };

// A place at which something is checked.
struct Site {
  static constexpr uint64_t reads = 1;
  static constexpr uint64_t writes = 2;
  static constexpr uint64_t is_atomic = 4;
  static constexpr uint64_t is_volatile = 8;
  static constexpr uint64_t has_block_scope = 16;
  static constexpr uint64_t acquires = 32;
  static constexpr uint64_t releases = 64;
  static constexpr uint64_t observes = 128;      // it is atomic or volatile, and what it reads is used
  static constexpr uint64_t in_library = 256;    // such as CUB, which computes with garbage on purpose
  static constexpr uint64_t has_variable = 512;  // its pointer certainly comes from one
  static constexpr uint64_t reads_data = 1024;   // it is volatile, and certainly not the read of a flag

  const Line* line;
  const char* operation;
  const Object* object;
  uint64_t size;
  uint64_t alignment;
  uint64_t flags;
  // The rest is the simulator's, and starts as zeros.
  uint64_t number;
  uint64_t launch;
  uint64_t hint;

  bool has(uint64_t any) const { return (flags & any) != 0; }
  Scope scope() const { return has(has_block_scope) ? Scope::block : Scope::device; }
};

// Goes with each value in a checked kernel. It is 0 unless the value is undefined or was made not finite.
using Mark = uint32_t;
constexpr Mark marked_bytes = 0xff;  // a bit for each byte that it is about
constexpr Mark computed_mark = 0x100;
constexpr uint32_t mark_number_shift = 9;  // of the record that tells where it comes from
constexpr Mark undefined_mark = Mark{1} << 31;

struct ParameterCode {
  static constexpr uint64_t is_pointer = 1;
  static constexpr uint64_t reads = 2;
  static constexpr uint64_t writes = 4;

  const Object* object;
  const char* type;
  uint64_t offset;
  uint64_t size;
  uint64_t flags;
  uint64_t dtype;  // these two of the value, or of what it points to
  uint64_t lanes;
};

using Entry = void (*)(const char* arguments);

struct KernelCode {
  // Its threads wait only for their whole block, so the plain entry runs a whole block.
  static constexpr uint64_t is_straight = 1;
  static constexpr uint64_t calls_unknown = 2;
  static constexpr uint64_t follows_pointers = 4;
  static constexpr uint64_t has_nan = 8;  // these three as constants
  static constexpr uint64_t has_posinf = 16;
  static constexpr uint64_t has_neginf = 32;
  static constexpr uint64_t uses_variables = 64;  // that the program can change

  const void* stub;  // by which the host names it
  const char* symbol;
  Entry plain;
  Entry checked;
  uint64_t flags;
  List<const ParameterCode> parameters;
  List<Variable* const> shared;
  uint64_t local_size;
  uint64_t max_threads;  // or 0
};

// Pointers to functions are those of the plain forms.
struct FunctionForms {
  const void* plain;
  const void* checked;
};

struct UnitCode {
  uint64_t version;
  List<const KernelCode> kernels;
  List<const Variable* const> variables;
  List<Variable* const> loose_shared;  // which a call that could not be followed may reach
  List<const FunctionForms> functions;
};

// What a kernel reads of the running thread.
struct ThreadView {
  using Triple = std::array<uint32_t, 3>;

  Triple thread{};
  Triple block{};
  Triple block_size{};
  Triple grid_size{};
  char* stack_limit = nullptr;
  uint64_t grid_workspace = 0;
  char* shared = nullptr;
  uint32_t dynamic_shared_size = 0;
  uint32_t index = 0;  // in its block
};

// `together` is __syncthreads(), which all threads must reach at the same place.
enum class BarrierKind : uint8_t { together, anywhere, arrive, count, all, any };

enum class WarpOp : uint8_t {
  sync,
  converge,  // its value is its place in the kernel
  shuffle_index,
  shuffle_up,
  shuffle_down,
  shuffle_xor,
  ballot,
  all,
  any,
  uniform,
  match_any,
  match_all,
  add,
  min,
  max,
  unsigned_min,
  unsigned_max,
  bit_and,
  bit_or,
  bit_xor,
};

enum class CopyOp : uint8_t { commit, wait, wait_all };
enum class MemoryBarrierOp : uint8_t { init, arrive, arrive_and_drop, expect, test, test_parity };
enum class Failure : uint8_t { none, illegal_address, assertion, trap, stack_overflow };

enum class Element : uint8_t { f16, bf16, tf32, f32, f64, s8, u8, s32 };

// A product of matrices that a warp holds between its lanes.
struct MatrixShape {
  uint8_t m;
  uint8_t n;
  uint8_t k;
  Element a;
  Element b;
  Element c;
  Element d;
  // Otherwise its layout is the one that PTX documents for `mma`. Here, lanes hold the rows in order.
  bool is_opaque;
};

constexpr uint32_t size_of(Element element) {
  constexpr std::array<uint32_t, 8> sizes{2, 2, 4, 4, 8, 1, 1, 4};
  return sizes.at(static_cast<size_t>(element));
}

// Where each operand starts in the bytes that a lane gives to a product.
constexpr uint32_t fragment_stride = 64;

// A call of the mathematical library, which the simulator looks up at its first use.
struct LibraryCall {
  const char* name;
  const char* types;  // of the result and the operands: i, l, f or d
  uint64_t detail;
};

}  // namespace kautopsy::threads
