// Judges the accesses that a runtime submits for one launch. Thread-safe.
#pragma once

#include <kautopsy/kautopsy.h>

#include <set>

#include "model/operator.h"
#include "probe/checks.h"

namespace kautopsy::probe::api {

class AccessJudge {
 public:
  AccessJudge(TaskRef launch, Ref<Operator> description);

  void add(const kautopsy_accesses* given);
  void close();

 private:
  Offence offence_of(const kautopsy_access& access, Cause cause, const Zones& zones) const;

  const TaskRef launch_;
  const Ref<Operator> description_;
  std::atomic<bool> is_open_ = true;
  std::mutex mutex_;
  std::set<std::string> told_;
};

}  // namespace kautopsy::probe::api
