// How the bridge, which is compiled against the user's PyTorch, and the adapter, which knows no PyTorch type,
// call each other. They may have different C++ libraries, so these are plain structs. Nothing here throws.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace kautopsy::pytorch {

// The adapter's. They live for ever.
struct Facts;
struct Site;

namespace abi {

struct Parameter {
  const char* name;
  const char* type;
  bool is_written;
  bool is_out;
};

struct Schema {
  const char* name;
  const char* overload;
  const Parameter* parameters;
  size_t parameter_count;
  const char* const* results;
  size_t result_count;
  bool is_pointwise;
  bool only_changes_view;
  bool only_makes_view;
};

struct Frame {
  const char* file;
  const char* function;
  uint32_t line;
};

// What can be seen of a tensor's numbers. From `subclass` on, the operators that it calls stand for it.
enum class Sight : uint8_t { plain, sparse_values, empty, meta, nested, other_layout, subclass, transformed };

struct Device {
  int8_t type;  // 0 is the CPU
  int8_t index;

  auto operator<=>(const Device&) const = default;
};

struct Stream {
  Device device;
  int64_t id;  // 0 for the default one

  auto operator<=>(const Stream&) const = default;
};

constexpr int32_t no_item = -1;

struct Tensor {
  uint16_t slot;  // the number of a parameter, or of a result
  bool is_result;
  int32_t item;  // in a list
  Sight sight;
  int8_t dtype;  // an index into Services::dtype_names
  Device device;
  bool is_packed;  // in row-major order
  bool is_dense;   // packed in some order
  bool is_shared;  // with code that writes without an operator, such as NumPy
  uint32_t rank;
  const int64_t* sizes;
  const int64_t* strides;
  uint64_t count;
  uint64_t offset;  // of its first element in its storage, in elements
  uint64_t storage_size;
  void* storage;
  char* data;
  void* impl;
};

enum class ScalarKind : uint8_t { none, list, boolean, integer, real, complex, text, other };

struct Scalar {
  uint16_t slot;
  int32_t item;
  ScalarKind kind;
  int64_t integer;  // of a list, its length
  double real;
  double imaginary;
  const char* text;
};

struct Group {
  const char* name;  // null unless the operator has one
  uint32_t member;
  uint32_t size;
};

// An outermost operator. Its results are added when it has returned.
struct Call {
  const Facts* facts;
  const Site* site;  // null on a thread without Python
  const Tensor* tensors;
  size_t tensor_count;
  const Scalar* scalars;
  size_t scalar_count;
  bool has_grad;
  bool has_autocast;
  bool has_thrown;
  uint64_t autograd_thread;
  uint64_t first_node;  // the sequence numbers of the autograd nodes that it made
  uint64_t end_node;
  void* python_thread;
  Group group;
  void* work;  // a weak reference to a collective's, which the adapter releases
};

// One of a kernel's, from the Python side.
struct Argument {
  enum class Kind : uint8_t { tensor, integer, real, text };

  Kind kind;
  union {
    void* impl;
    int64_t integer;
    double real;
    const char* text;
  };
};

enum class Scope : uint8_t { optimizer_step, evaluation, node, function };

struct Event {
  Scope scope;
  const char* name;
  int64_t node;
  uint64_t autograd_thread;
  const Site* site;
};

struct HostBlock {
  void* handle;
  char* data;
};

// The sums are of scaled numbers, so that they cannot overflow.
template <class Real>
struct Moments {
  Real min, max, scaled_mean, scaled_l2, scale;
};

// What the reduction of one piece of a tensor gives. The three of each are for NaN, +Inf and -Inf.
struct Reduced {
  int64_t counts[3];  // NOLINT(modernize-avoid-c-arrays)
  int64_t firsts[3];  // NOLINT(modernize-avoid-c-arrays)
  Moments<double> wide;
  Moments<float> narrow;  // instead, since many devices have no float64
  bool is_wide;
  uint64_t count;  // of numbers
};

// NOLINTBEGIN(modernize-avoid-c-arrays)
struct Glance {
  char extremes[16];  // the least number and the greatest, in the tensor's type. A NaN takes both places
  char sum[8];        // these two are float32, except for a tensor of float64
  char norm[8];
  char unused[31];
  char last_byte;  // never 0, so that it shows the arrival
};
// NOLINTEND(modernize-avoid-c-arrays)
constexpr size_t max_glances = 512;

// These three are as in probe/include/audit.h.
struct Conduct {
  bool is_random;
  bool communicates;
  double coarsest_unit;
};

struct Repetition {
  bool is_excerpt;
  bool runs;  // else the arguments are only shown
  bool is_wide;
  bool needs_host_kernel;
  uint32_t seed;
  double nudge;
  double least_size;
};

struct Slope {
  double by_backward[2];  // NOLINT(modernize-avoid-c-arrays)
  double by_forward[2];   // NOLINT(modernize-avoid-c-arrays)
  double noise;
};

// It returns null, or what went wrong.
using TensorVisitor = const char* (*)(void* user, const Tensor* tensors, size_t count);
using NumberVisitor = void (*)(void* user, const double* numbers, size_t count);
using FrameVisitor = void (*)(void* user, const Frame* frames, size_t count);
using ParameterVisitor = void (*)(void* user, const char* name, const void* data, bool is_gradient);

// A function that returns a text returns null, or what went wrong. The text lasts until the next call.
struct Services {
  const char* const* dtype_names;
  size_t dtype_count;
  const char* (*device_name)(Device device);
  // A weak reference, so the numbers go when they would without us, while the address stays unique.
  void (*hold_storage)(void* storage);
  void (*release_storage)(void* storage);
  bool (*storage_is_alive)(void* storage);
  const char* (*copy_to_host)(void* impl, char* destination);
  const char* (*copy_storage_to_host)(void* impl, char* destination);
  void (*fill_with_nan)(void* impl);
  Stream (*current_stream)(Device device);
  bool (*is_capturing)(Stream stream);
  const char* (*synchronize)(Stream stream);
  // Filled with zeros, and never freed. It has no data if the device cannot have such memory.
  HostBlock (*host_block)(Device device, size_t size, bool is_pinned);
  // These two only queue work, which writes to the block. A tensor is reduced in row-major pieces of at most
  // `piece_size` elements, each with a Reduced of its own. No piece has less than a third of that, or of all.
  const char* (*reduce)(void* impl, bool with_moments, uint64_t piece_size, HostBlock block, size_t offset);
  // One copy has a Glance for each tensor, and at least one. A tensor that the device cannot serve is set to
  // null.
  const char* (*send_glances)(Stream stream, void** impls, size_t count, bool with_sums, HostBlock block,
                              size_t offset);
  bool (*work_is_done)(void* work);
  void (*release_work)(void* work);
  // Where a thread is. Unless that thread is stopped, this waits for Python's lock.
  void (*visit_python_stack)(void* python_thread, bool is_stopped, FrameVisitor visit, void* user);
  // Those of the models that have been called, and their gradients. This waits for Python's lock.
  void (*visit_parameters)(ParameterVisitor visit, void* user);

  // The rest is for --audit. `most` is the size of an excerpt, or 0 for whole tensors.
  const char* (*read_numbers)(void* impl, uint64_t most, NumberVisitor visit, void* user);
  // These are about the calling thread's outermost operator: the first in its begin(), the others in its
  // end().
  const char* (*keep_arguments)(uint64_t most);
  Conduct (*conduct)();
  const char* (*repeat)(const Repetition* how, TensorVisitor visit, void* user);
  const char* (*watch_backward)(bool is_wide, void* ticket, void (*release)(void* ticket));
  void (*forget_arguments)();
};

struct Adapter {
  // Null for an operator that is passed over, so that those which it calls are the outermost.
  const Facts* (*define_operator)(const Schema* schema);
  // Under Python's lock. Frames come innermost first, and `module` may be null.
  const Site* (*define_site)(const Frame* frames, size_t count, const char* module);
  // False if it is passed over this time. Else returned() and end() follow.
  bool (*begin)(const Call* call);
  // Until this returns, other threads may look at the call.
  void (*returned)();
  void (*end)(const Call* call);
  void (*pass_over)(const char* name, const char* problem);
  void (*enter)(const Event* event);
  void (*leave)(Scope scope);
  bool (*is_inspecting)();
  // Null unless fresh memory is to be poisoned. It is called inside operators too.
  void (*poison)(const Tensor* tensor);
  // For one input of an operator whose backward pass was watched. There are no slopes if there is a problem.
  void (*judge_slopes)(void* ticket, uint16_t slot, const Slope* slopes, size_t count, const char* problem);
};

}  // namespace abi
}  // namespace kautopsy::pytorch
