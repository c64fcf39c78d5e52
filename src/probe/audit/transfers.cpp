// Copies between devices. A bad link loses data only now and then, so an excerpt of each one is compared.
#include <algorithm>
#include <cmath>

#include "probe/audit/check.h"
#include "probe/threads.h"

namespace kautopsy::probe::audit {
namespace {

class TransferCheck : public Check {
 public:
  bool wants(Call& call) override { return call.facts.is_cast; }

  void judge(const Call& call) override {
    const auto source = std::ranges::find(call.tensors, Role::input, &CallTensor::role);
    const auto copy = std::ranges::find_if(call.tensors, &CallTensor::is_made);
    if (source == call.tensors.end() || copy == call.tensors.end() || source->device == copy->device ||
        source->dtype != copy->dtype || !std::ranges::equal(source->shape, copy->shape))
      return;
    const size_t index = copy - call.tensors.begin();
    const Values found = call.after(index, Portion::excerpt);
    const Values sent = call.after(source - call.tensors.begin(), Portion::excerpt);
    AuditFacts facts{
        .flaw = Flaw::wrong_copy, .dtype = copy->dtype, .examined = found.size(), .count = copy->count};
    for (size_t at = 0; at < std::min(found.size(), sent.size()); ++at) {
      // A device without float64 may store those as float32.
      if (static_cast<float>(found[at]) == static_cast<float>(sent[at]) || std::isnan(sent[at]) ||
          facts.affected++ != 0)
        continue;
      facts.found = found[at];
      facts.expected = sent[at];
    }
    if (facts.affected == 0) return;
    facts.tensor = call.name_of(index);
    report(call, facts, call.facts.op);
  }

  std::string_view omission() const override { return "its copy was not compared with the original"; }
};

}  // namespace

Check& transfer_check() { return PerProcess<TransferCheck>::get(); }

}  // namespace kautopsy::probe::audit
