// The inspected launches of one process, small enough to hold millions.
#pragma once

#include <atomic>
#include <span>
#include <unordered_set>

#include "analysis/recording.h"
#include "analysis/symbols.h"
#include "compare/comparison.h"
#include "compare/name_map.h"
#include "compare/part.h"
#include "model/operator_traits.h"

namespace kautopsy::analysis::comparing {

using Kind = ErrorGrowth;

using Index = uint32_t;
constexpr Index none = UINT32_MAX;
constexpr uint64_t no_step = UINT64_MAX;

// A hash of all that was added, in that order.
class Key {
 public:
  Key& add(uint64_t word) {
    const __uint128_t product = static_cast<__uint128_t>(value_ ^ word) * 0x9e3779b97f4a7c15;
    value_ = (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) + 0x13198a2e03707344;
    return *this;
  }
  Key& add(std::string_view text) { return add(std::hash<std::string_view>()(text)); }
  template <class T>
  Key& add(const std::vector<T>& items) {
    for (const T& item : items) add(item);
    return add(items.size());
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0x243f6a8885a308d3;
};

// The contents of a tensor. Equal contents are one value, which is how they are followed from launch to
// launch.
struct Value {
  uint64_t key = 0;        // of the hash, or else of the statistics
  Both<uint64_t> hash{};   // its halves, if it is saved
  uint64_t hash_kind = 0;  // 0 without a hash
  uint64_t count = 0;      // of numbers
  double min = 0;          // each moment may be unknown
  double max = 0;
  double mean = 0;
  double l2 = 0;
  std::array<float, 3> specials{};  // counts, by Special
  Index family = none;              // shared by the values that have the same numbers in another order
  Index whole = none;               // the value of which it is a part
  Index part = none;                // in LaunchTable::parts
  DType dtype = DType::unknown;
  bool has_statistics = false;
  bool is_rounded = false;  // its statistics are another tool's
  bool is_saved = false;
  bool is_garbage = false;
  bool is_shared = false;  // the other run has it too

  bool is_constant() const { return has_statistics && min == max && specials == decltype(specials){}; }
  double peak() const;
  double rms() const;
};

inline bool has_contents(const Tensor& tensor) { return tensor.before || tensor.after; }

// It has no family yet, and is not saved.
Value value_with(const Contents& contents, DType dtype, uint64_t count, bool is_imported);
// The same for values that may have the same numbers in another order.
uint64_t family_key(const Value& value);

// A tensor at one moment. One that is changed in place has two.
struct Slot {
  std::string name;
  Index tensor = 0;   // in the launch
  Index item = none;  // in a list, whose items the operator treats apart
  bool is_output = false;
  bool is_weight = false;
  bool is_updated = false;
  DType dtype = DType::unknown;
  std::vector<uint64_t> shape;
  uint64_t count = 1;

  uint64_t size_key() const { return Key().add(static_cast<uint64_t>(dtype)).add(count).value(); }
};

// What stays the same when a launch is repeated.
struct LaunchPattern {
  std::string own_name;  // plain
  std::vector<std::string> originals;
  Kind kind = Kind::general;
  Phase phase = Phase::forward;
  std::vector<Slot> slots;
  std::vector<std::pair<Index, Parameter>> scalars;  // with their places among the arguments
  bool is_kernel = false;  // only its arguments are known, and not what it does with them
  bool is_call = false;    // of a framework, whose scalars are constants or come from small tensors
  bool is_imported = false;
  bool is_container = false;  // a module, after its parts
  bool is_region = false;     // compiled or captured, in the place of many operators
  bool has_hidden_inputs = false;
  bool is_in_module = false;
  bool is_outermost = false;  // a container that no other encloses
  double quantum = 0;         // the step of a quantised operator, as a share of a tensor's range
  // The rest are hashes. `name` and `module` are hashed as the other run would spell them.
  uint64_t name = 0;
  uint64_t module = 0;
  uint64_t place = 0;  // 0 without a line
  uint64_t code = 0;   // the innermost line, which may be a library's
  uint64_t input_shapes = 0;
  uint64_t output_shapes = 0;
  uint64_t api = 0;
  uint64_t device = 0;
  uint64_t program = 0;
};

inline bool only_moves(const LaunchPattern& pattern) {
  return pattern.kind == Kind::moves || pattern.kind == Kind::adopts;
}

struct Entry {
  Id task = 0;
  uint64_t launch = 0;
  uint64_t step = no_step;
  uint64_t scalars_key = 0;
  uint64_t scalars_at = 0;
  uint64_t work_items = 0;
  uint64_t values_at = 0;
  Index pattern = 0;
  Index site = 0;
  uint32_t stream = 0;
  // Passes are shown as steps, but all lie in step 0: the other run may count them otherwise, or not at all.
  uint32_t pass = 0;
  bool is_set_aside = false;  // it cannot be compared across the runs' shapes
};

struct Scalar {
  Index position = 0;
  std::string_view name;
  std::string_view bytes;
  std::vector<double> numbers;  // none for a text or a struct
  bool is_whole = false;
};

struct LaunchTable {
  store::ProcessFolder folder;
  std::shared_ptr<const Process> process;
  std::vector<Entry> entries;
  std::vector<LaunchPattern> patterns;
  std::vector<Value> values;
  std::vector<Part> parts;
  Index family_count = 0;
  std::vector<Index> slot_values;  // `none` where nothing is known
  std::string scalar_bytes;
  // The size keys of tensors that were allocated and not filled. No address is recorded to know them by.
  std::unordered_set<uint64_t> allocated_sizes;
  bool is_selective = false;    // it leaves out launches that were not chosen
  bool is_a_block = false;      // the program chose where it begins, and nothing is left out from there on
  double largest_gradient = 0;  // in the launches that were set aside

  const LaunchPattern& pattern(Index entry) const { return patterns[entries[entry].pattern]; }
  Index value(Index entry, Index slot) const { return slot_values[entries[entry].values_at + slot]; }
  void set_value(Index entry, Index slot, Index value) {
    slot_values[entries[entry].values_at + slot] = value;
  }
  std::vector<Scalar> scalars(Index entry) const;
  // The value of the last output that has contents.
  Index result(Index entry) const;
  // Whether no module was running before it, so that its inputs come from outside.
  bool follows_outside(Index entry) const {
    return entry == 0 || !pattern(entry - 1).is_in_module || pattern(entry - 1).is_outermost;
  }
};

using Tables = Both<LaunchTable*>;

struct Loading {
  Symbols& symbols;
  NameMap& names;
  ComparedRun& run;  // gets the sites
  std::vector<Unchecked>& unchecked;
  std::function<void()> on_launch;
};

ModuleClasses modules_of(const store::RunDirectory& run, const std::function<void()>& on_launch);
LaunchTable load_launches(const store::ProcessFolder& folder, Loading& loading);

}  // namespace kautopsy::analysis::comparing
