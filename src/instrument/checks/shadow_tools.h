// Racecheck, initcheck, synccheck and fpcheck, in the order that they need around memcheck's guards. Their
// code runs only where a guard lets the access pass, so that it too stays within its bounds.
#pragma once

#include <llvm/Analysis/LoopInfo.h>

#include "instrument/checks/race_rules.h"
#include "instrument/checks/traffic.h"
#include "instrument/checks/uniformity.h"

namespace kautopsy::instrument {

class ShadowTools {
 public:
  // Looks at the kernel before any check is in it.
  ShadowTools(llvm::Function& kernel, const Sites& sites, const llvm::LoopInfo& loops,
              const store::TwinRequest& request);

  // Before the guards.
  void learn_traffic(PointerSources& origins) { traffic_ = traffic_of(*sites_, origins, std::move(own_)); }
  // After them. Returns definitions for the support code.
  std::string add(TwinFrame& frame, Twin& twin);

 private:
  bool has(ToolSet tool) const { return (request_->tools & tool) != 0; }

  const Sites* sites_;
  const store::TwinRequest* request_;
  Instructions own_;
  RaceRules race_rules_;
  Instructions doubtful_arithmetic_;
  Disagreements disagreements_;
  Traffic traffic_;
};

}  // namespace kautopsy::instrument
