// Reads the launches of a candidate again, in full.
#pragma once

#include <map>

#include "analysis/inspections.h"
#include "compare/candidates.h"
#include "compare/gaps.h"

namespace kautopsy::analysis::comparing {

class Explainer {
 public:
  Explainer(const Tables& tables, Both<Symbols*> symbols, GapMeter& meter)
      : tables_(tables), symbols_(symbols), meter_(meter) {}

  Divergence explain(const Candidate& candidate);
  // Its tensors are left out.
  Divergence outline(const Candidate& candidate);
  // Views are not inspected, so the one that only one run takes is looked for in the journals.
  void find_view(const Candidate& candidate, Divergence& divergence);

 private:
  struct Reader {
    Reader(const store::ProcessFolder& folder, Symbols& symbols)
        : recording(folder), inspections(recording, symbols) {}

    Recording recording;
    Inspections inspections;
  };

  Reader& reader(size_t side);
  std::optional<TaskView> launch(size_t side, Index entry);

  Tables tables_;
  Both<Symbols*> symbols_;
  GapMeter& meter_;
  Both<std::unique_ptr<Reader>> readers_;
};

}  // namespace kautopsy::analysis::comparing
