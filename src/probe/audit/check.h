// What the checks of an audit have in common.
#pragma once

#include "probe/audit.h"

namespace kautopsy::probe::audit {

// Any thread may call one.
class Check {
 public:
  Check() = default;
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  virtual ~Check() = default;

  // Before the call runs. Returns whether judge() is to follow. Both may let an Obstacle pass.
  virtual bool wants(Call& call) = 0;
  virtual void judge(const Call& call) = 0;
  // At the end of a step, and of the program.
  virtual void settle() {}
  // As in "it was not compared with float64".
  virtual std::string_view omission() const = 0;
};

Check& accuracy_check();
Check& cast_check();
Check& transfer_check();
Check& update_check();
Check& recomputation_check();

// Findings with the same flaw and `subject` are repeats of the first. `capture` may be empty.
void report(const TaskRef& launch, AuditFacts facts, std::string_view subject, const Capturer& capture = {});
void report(const Call& call, AuditFacts facts, std::string_view subject);
void add_parameter_name(AuditFacts& facts, std::string name);

void count(uint64_t AuditTotals::* total);
void record_totals();

// Only then do the excerpts of its tensors line up.
bool has_one_shape(const Call& call);

// Of the finite values that are no masks.
double root_mean_square(const Values& values);
// A value that programs use for -Inf, such as the type's least number.
bool is_mask(double value, DType dtype = DType::float32);
inline bool is_narrow(DType dtype) { return is_floating(dtype) && size_of(part_of(dtype)) < 4; }
// Half of it rounds to zero.
double smallest_number(DType dtype);

}  // namespace kautopsy::probe::audit
