// An operator as the checks of --audit see it.
#pragma once

#include "probe/audit.h"
#include "torch/calls.h"
#include "torch/captures.h"

namespace kautopsy::pytorch {

// One for each thread, which stands for that thread's outermost operator.
class AuditedCall : public probe::audit::Call {
 public:
  // `is_selected` is false for one that only counts towards the health of its step.
  void begin(const abi::Call& call, const Task& task, const Context& context, bool is_selected);
  // `snapshot` may be null.
  void end(const abi::Call& call, const Task& task, const KnownCall& known, const SavedCall* snapshot);

  std::string name_of(size_t tensor) const override;
  std::string label_of(size_t tensor) const override;
  probe::MemoryRef memory_of(size_t tensor) const override;
  bool is_alive(const probe::MemoryRef& memory) const override;
  void keep_arguments(probe::audit::Portion portion) override;
  probe::audit::Values before(size_t tensor, probe::audit::Portion portion) const override;
  probe::audit::Values after(size_t tensor, probe::audit::Portion portion) const override;
  std::vector<probe::audit::Values> repeat(const probe::audit::Repetition& how) const override;
  void watch_backward(bool has_wide_form) const override;
  probe::audit::Conduct conduct() const override;
  probe::TaskRef launch() const override;
  void capture(Evidence& evidence) const override;

 private:
  void describe(const Task& task, const Context& context);
  void describe_tensors();
  // The values of those of `tensors` that `is_wanted`.
  std::vector<probe::audit::Values> run(const abi::Repetition& how,
                                        const std::function<bool(size_t)>& is_wanted) const;

  const abi::Call* call_ = nullptr;
  const Task* task_ = nullptr;
  const KnownCall* known_ = nullptr;
  const SavedCall* snapshot_ = nullptr;
  probe::audit::Interest interest_ = 0;
  bool has_kept_ = false;
  std::optional<uint64_t> generators_;  // before an operator that is not torch's
};

// The function gives a hash of the states of the program's generators of random numbers.
void watch_generators(uint64_t (*state)());

// For abi::Adapter.
void judge_slopes(void* ticket, uint16_t slot, const abi::Slope* slopes, size_t count, const char* problem);

}  // namespace kautopsy::pytorch
