// Where two runs part, as data. Side 0 is the reference, A; side 1 is the run under test, B.
#pragma once

#include <array>
#include <functional>

#include "analysis/views.h"
#include "config/watch.h"
#include "numeric/distance.h"
#include "store/run_directory.h"

namespace kautopsy::analysis {

template <class T>
using Both = std::array<T, 2>;

// Of a pair of launches, from the best to the worst.
enum class Agreement : uint8_t {
  identical,  // the outputs have the same bits
  close,      // within rounding, and the error that was in the inputs
  harmless,   // they differ, but later operators make up for it or never use it
  drifted,    // rounding errors have grown so large that a mistake would not show
  undecided,
  inherited,  // from an earlier divergence
  diverged,
};

// What a judgement rests on.
enum class Basis : uint8_t { nothing, hashes, statistics, elements };

// An operator at one place in the program, which all of its launches share.
struct Site {
  std::string op;
  std::optional<std::string> module;
  std::optional<Location> line;
  Phase phase = Phase::forward;
};

struct LaunchRef {
  uint32_t site = 0;  // in ComparedRun::sites
  uint64_t launch = 0;
};

// Errors are relative to the size of the tensor: 0.01 is 1%. They are infinite where shapes differ, or where
// only one side has NaN. From statistics they are lower bounds.
struct MatchedPair {
  Both<LaunchRef> launches;
  std::optional<uint64_t> step;
  uint32_t process = 0;  // in Comparison::processes
  Agreement agreement = Agreement::identical;
  Basis basis = Basis::nothing;
  bool is_saved = false;             // both runs have the elements of its outputs
  float input_error = 0;             // of the worst input
  float error = 0;                   // of the worst output
  float tolerance = 0;               // what rounding and the inputs' errors explain of that
  uint32_t tensor = 0;               // that output's name, in Comparison::tensor_names
  std::optional<uint32_t> distance;  // its elements' figures, in Comparison::distances

  // Whether recording it again could show more. Masks and other sizes are left to statistics in any case.
  bool lacks_tensors() const { return basis != Basis::elements && basis != Basis::hashes && !is_saved; }
};

struct UnmatchedLaunch {
  uint8_t side = 0;
  LaunchRef launch;
  std::optional<uint64_t> step;
  std::optional<uint32_t> rank;
  size_t next_pair = 0;  // it ran before this one of Comparison::pairs
};

// Why two launches part.
enum class Reason : uint8_t {
  computation,  // the same operator, arguments and inputs
  argument,     // a scalar one
  operand,      // a tensor that only one of them has
  other_operator,
  unmatched,  // an operator that only one run has
  weight,
  input,
  view,  // an input has the same values in another order
  seed,
  dtype,
  shape,
  received,  // from another rank
};

struct TensorComparison {
  Both<std::optional<Tensor>> tensors;  // an input's contents are `before`, an output's `after`
  bool is_output = false;
  Basis basis = Basis::nothing;
  double error = 0;
  bool is_reordered = false;                  // its statistics show the same values in another order
  bool is_cropped = false;                    // only the part that both runs have is compared
  std::optional<numeric::Distance> distance;  // its indices are those of B's tensor
};

// An argument's position in each launch's `arguments`.
using ArgumentPair = Both<std::optional<size_t>>;

struct Divergence {
  Reason reason = Reason::computation;
  size_t pair = 0;                         // where it shows first, in Comparison::pairs
  Both<std::optional<TaskView>> launches;  // only one, for an unmatched operator
  std::string tensor;                      // the one that the reason is about
  std::vector<ArgumentPair> arguments;     // that differ
  std::vector<TensorComparison> tensors;   // of `pair`
  // Where a weight, an input or a view got its difference, or where random numbers were first used.
  std::optional<TaskView> related;
  uint8_t related_side = 1;
  // False if the runs do differ here, but too little was recorded to rule out the inputs as the cause.
  bool is_certain = true;
  bool may_be_unmapped = false;  // the runs may only lay out the tensor otherwise
  bool ends_span = false;        // A's launch is the last of those that B's stands for
  uint64_t inherited_by = 0;     // pairs
  Both<store::ProcessFolder> folders;

  // B's, if it has one.
  const TaskView& launch() const;
};

// A difference that is no divergence by itself. Repeats are counted.
struct Remark {
  Reason reason = Reason::dtype;
  size_t pair = 0;  // the first
  uint64_t count = 1;
  Divergence first;  // without tensors
  bool is_made_up_for = false;
  bool is_unused = false;
  bool combines_rows = false;  // of which only one run has all
};

// Why the inputs of a model have other shapes in the two runs.
enum class ShapeCause : uint8_t { rows, padding, cache };

// An axis of a model's input, of which one run has only a part.
struct ShapeNote {
  ShapeCause cause = ShapeCause::rows;
  LaunchRef layer;  // B's first launch that is given that input
  Both<std::vector<uint64_t>> shapes;
  uint8_t longer_side = 1;
  uint64_t first = 0;  // these three say which indices of the longer axis the other run has
  uint64_t last = 0;
  uint64_t count = 0;
  std::optional<uint32_t> rank;
};

// Such as a version, a seed or a numeric switch.
struct SettingDifference {
  std::string name;
  Both<std::optional<std::string>> values;
};

struct ComparedRun {
  std::filesystem::path folder;
  std::vector<Site> sites;
  uint64_t launch_count = 0;         // of those that were inspected
  std::vector<std::string> command;  // empty unless `kautopsy run` started it
  bool is_simulated = false;
};

// For each side, the launches whose tensors would settle what is open.
struct Rerecording {
  Both<std::vector<NumberRange>> launches;  // none if all are needed
  Both<std::optional<uint32_t>> rank;
};

enum class Outcome : uint8_t { identical, agree, undecided, diverged };

struct Comparison {
  Both<ComparedRun> runs;
  bool is_exact = false;
  std::vector<Both<std::shared_ptr<const Process>>> processes;
  std::vector<MatchedPair> pairs;  // process by process, in A's order
  std::vector<UnmatchedLaunch> unmatched;
  std::vector<std::string> tensor_names{""};
  std::vector<numeric::Distance> distances;

  std::vector<Divergence> divergences;  // the first few, in their order
  uint64_t divergence_count = 0;
  std::vector<Divergence> doubts;  // the first few pairs that are undecided
  std::vector<Remark> remarks;
  std::vector<ShapeNote> shape_notes;
  std::vector<SettingDifference> settings;
  std::vector<Unchecked> unchecked;
  std::vector<std::string> unused_names;  // of the mapping
  uint8_t mapped_side = 0;                // the run whose names those are
  std::optional<Rerecording> rerecording;

  uint64_t count(Agreement agreement) const;
  Outcome outcome() const;
};

struct CompareOptions {
  bool exact = false;
  double tolerance = 0;                     // each operator may add this error without blame
  std::string mapping;                      // a file
  Both<std::filesystem::path> shown_paths;  // for messages, where a folder stands in for what the user named
  std::function<void()> checkpoint;         // is called often, and may throw
};

// Throws InputError if a folder is no run, has no statistics, or has nothing in common with the other.
Comparison compare_runs(const Both<std::filesystem::path>& folders, const CompareOptions& options);

}  // namespace kautopsy::analysis
