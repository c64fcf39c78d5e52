#include "instrument/checks/shadow_tools.h"

#include <fmt/core.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/checks/doubtful_arithmetic.h"
#include "instrument/checks/fpcheck.h"
#include "instrument/checks/initcheck.h"
#include "instrument/checks/racecheck.h"
#include "instrument/checks/support_calls.h"
#include "instrument/checks/synccheck.h"
#include "instrument/checks/undefined_arithmetic.h"

namespace kautopsy::instrument {

// In instructions.
constexpr unsigned large_twin = 300;

ShadowTools::ShadowTools(llvm::Function& kernel, const Sites& sites, const llvm::LoopInfo& loops,
                         const store::TwinRequest& request)
    : sites_(&sites), request_(&request) {
  if (has(synccheck_tool)) disagreements_ = possible_disagreements(kernel, sites, request.flat_axes);
  if (has(initcheck_tool)) doubtful_arithmetic_ = doubtful_arithmetic(kernel, sites, loops);
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) own_.insert(&instruction);
  if (has(racecheck_tool)) race_rules_ = race_rules_of(kernel, sites);
  race_rules_.has_lone_items = llvm::popcount(request.flat_axes) == 3;
}

std::string ShadowTools::add(TwinFrame& frame, Twin& twin) {
  const Steps steps = steps_of(frame.function(), traffic_);
  ToolContext tool_context(frame, twin);
  for (const uint32_t object : traffic_.out_of_sight) tool_context.use(object).is_out_of_sight = true;
  for (const auto& [instruction, memory_accesses] : traffic_.memory_accesses) {
    for (const uint32_t object : memory_accesses.back().place.objects)
      tool_context.use(object).is_written |= memory_accesses.back().description.writes;
  }
  std::string definitions =
      fmt::format("#define KAUTOPSY_ARENA {}\n", request_->has_global_arena ? "__global" : "__local");
  std::optional<CopyEvents> events;
  if (has(racecheck_tool))
    definitions += add_race_checks(tool_context, traffic_, race_rules_, events.emplace(tool_context));
  if (has(fpcheck_tool)) {
    add_nonfinite_checks(tool_context, traffic_, steps);
    definitions += "#define KAUTOPSY_NONFINITE\n";
  }
  if (has(initcheck_tool)) add_initialisation_checks(tool_context, traffic_, steps);
  add_arithmetic_checks(tool_context, traffic_, steps, doubtful_arithmetic_);
  compare_copy_arguments(tool_context, disagreements_.in_copies);
  tool_context.finish();
  const ReplacedCopies copies = copy_by_hand(frame.function(), traffic_);
  if (disagreements_.in_meetings) definitions += prepare_votes(tool_context, traffic_, copies);
  if (events) events->drop_real_events();
  if (frame.function().getInstructionCount() > large_twin) {
    Builder builder(&*frame.function().getEntryBlock().getFirstInsertionPt());
    call_builtin(builder, "KAUTOPSY_KEEP_KERNEL_APART", builder.getVoidTy(), {frame.report()});
  }
  return definitions;
}

}  // namespace kautopsy::instrument
