// What --audit finds and records. Stored in runs: append only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

// What `found`, `expected` and `allowed` of the AuditFacts are.
enum class Flaw : uint8_t {
  unknown,
  wrong_result,         // the worst element, its value in float64, and what rounding explains there
  wrong_backward,       // a slope by the backward pass, by the forward pass, and the error that is allowed
  merged_integers,      // the first two integers that became one number, and that number
  lost_updates,         // the updates' size relative to the elements, -, and the least that always registers
  underflow,            // -, the largest value that was lost, and the type's smallest number
  other_recomputation,  // the worst element, its value in the forward pass, and the relative error allowed
  jump,                 // the largest magnitude, the largest before, and the factor of the inputs' change
  wrong_copy,           // the first element that differs, and its original
};

// Belongs to an incident.
struct AuditFacts {
  Id incident = 0;
  Flaw flaw = Flaw::unknown;
  std::string tensor;
  DType dtype = DType::unknown;
  DType sufficient_dtype = DType::unknown;
  uint64_t affected = 0;  // elements, of those examined, of all
  uint64_t examined = 0;
  uint64_t count = 0;
  std::optional<uint64_t> index;
  double found = 0;
  double expected = 0;
  double allowed = 0;
  double relative_error = 0;            // of all that was examined
  uint64_t repetitions = 0;             // the updates that were lost, or the calls before a jump
  std::vector<std::string> parameters;  // the first few
  uint64_t parameter_count = 0;
};

// How much a process has audited. The last such record holds.
struct AuditTotals {
  uint64_t references = 0;
  uint64_t backward_passes = 0;
  uint64_t recomputations = 0;
  uint64_t steps = 0;
};

struct TrainedParameter {
  uint32_t number = 0;
  std::string name;
  DType dtype = DType::unknown;
  uint64_t count = 0;  // of this process's part
};

// One process's copy of a parameter that several should keep alike.
struct Replica {
  uint32_t number = 0;
  std::string group;  // these two are the same in all of those processes
  std::string name;
  std::string keeper;  // such as "DistributedDataParallel"
  uint32_t rank = 0;
  uint32_t group_size = 0;
  Id stack = 0;  // of its optimizer's first step
};

struct ParameterNorms {
  uint32_t parameter = 0;
  double weight = 0;  // before the update
  std::optional<double> gradient;
  double update = 0;
};

// As an optimizer's step begins.
struct ReplicaSample {
  uint32_t replica = 0;
  uint64_t updates = 0;  // that it has had
  uint64_t weight_hash = 0;
  std::optional<uint64_t> gradient_hash;
  double weight_norm = 0;
};

struct StepHealth {
  uint64_t step = 0;
  uint64_t time_ns = 0;  // since the epoch
  std::optional<double> loss;
  std::optional<double> loss_scale;
  bool is_skipped = false;
  uint64_t skipped_so_far = 0;  // with this one
  uint64_t reductions = 0;      // collectives that add up tensors
  std::vector<ParameterNorms> norms;
  std::vector<ReplicaSample> replicas;
};

}  // namespace kautopsy
