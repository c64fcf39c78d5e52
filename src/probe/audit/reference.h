// A call's results in float64, and how far rounding may take a right kernel from them.
#pragma once

#include "probe/audit.h"

namespace kautopsy::probe::audit {

class Reference {
 public:
  // Throws an Obstacle if the call has no form in float64.
  Reference(const Call& call, Portion portion);

  const Call& call() const { return call_; }
  Portion portion() const { return portion_; }
  // The largest relative error of one rounding anywhere in the call.
  double unit() const { return unit_; }
  const Values& of(size_t tensor) const { return results_.at(tensor); }
  // How far each element moves when the inputs are off by one unit. It is large where terms cancel, where
  // the problem is ill-conditioned, and at ties. The first use runs the call again several times.
  const Values& sensitivity_of(size_t tensor);
  // Tries more patterns, since a jump may take several inputs that move together. For before an accusation.
  void refine();

 private:
  void measure_sensitivities(uint32_t patterns);

  const Call& call_;
  Portion portion_;
  double unit_;
  uint32_t patterns_tried_ = 0;
  std::vector<Values> results_;
  std::vector<Values> sensitivities_;
};

}  // namespace kautopsy::probe::audit
