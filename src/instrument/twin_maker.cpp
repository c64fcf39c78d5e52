#include "instrument/twin_maker.h"

#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Verifier.h>

#include "instrument/checks/loop_versions.h"
#include "instrument/checks/memcheck.h"
#include "instrument/checks/shadow_tools.h"
#include "instrument/checks/spinning.h"
#include "instrument/checks/synccheck.h"
#include "instrument/emit/opencl_emitter.h"
#include "instrument/front/opencl_front_end.h"
#include "instrument/front/source_names.h"
#include "instrument/ir/isolate.h"
#include "instrument/ir/unsupported.h"
#include "instrument/prove/prover.h"

namespace kautopsy::instrument {
namespace {

// These keep a reply within what the codec reads, and the first a report within 4 MB.
constexpr size_t most_sites = 10'000;
constexpr size_t most_places = 60'000;
constexpr size_t most_steps = 40'000;

void describe_parameters(const llvm::Function& kernel, Twin& twin) {
  twin.parameter_count = static_cast<uint32_t>(kernel.arg_size());
  for (const llvm::Argument& parameter : kernel.args()) {
    if (parameter.getType()->isPointerTy() && !parameter.hasByValAttr())
      twin.bounded.push_back(parameter.getArgNo());
    if (parameter.getType()->isTargetExtTy() &&
        llvm::any_of(llvm::make_pointee_range(parameter.users()), needs_extent))
      twin.images.push_back(parameter.getArgNo());
  }
}

void share_variables(llvm::Module& module, Twin& twin) {
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!is_program_variable(variable)) continue;
    twin.variables.push_back(variable.getName().str());
    variable.setMetadata(shared_variable_note, llvm::MDNode::get(module.getContext(), {}));
  }
}

// Lists those that some launch may make go wrong, with the proof that tells which launches.
std::vector<Site> doubtful_sites(const llvm::Function& kernel, std::vector<Site> all,
                                 const store::TwinRequest& request, Twin& twin) {
  Twin draft{.proof = proof_for(kernel, all, request.pooled)};
  for (const Site& site : all) draft.sites.push_back(site.description);
  const std::vector<uint32_t> doubtful = sites_to_check_in_any_launch(draft);
  if (doubtful.size() > most_sites)
    throw Unsupported("it has more than " + std::to_string(most_sites) + " accesses");
  twin.proof = restricted(draft.proof, doubtful);
  if (twin.proof.steps.size() + twin.proof.claims.size() > most_steps) twin.proof = {};
  std::vector<Site> sites;
  size_t places = 0;
  for (const uint32_t number : doubtful) {
    places += all[number].description.places.size();
    if (places > most_places) throw Unsupported("its accesses lie too deep in calls");
    twin.sites.push_back(all[number].description);
    sites.push_back(std::move(all[number]));
  }
  return sites;
}

void simplify(llvm::Function& checked, bool has_shadows) {
  llvm::Module& module = *checked.getParent();
  llvm::StripDebugInfo(module);
  if (llvm::verifyFunction(checked, &llvm::errs())) throw Unsupported("kautopsy failed to add its checks");
  run_pipeline(module, "function(instsimplify)");
  // Beside shadows, a second copy of a loop would cost the driver's compiler more than it saves.
  if (!has_shadows) add_unchecked_loop_versions(checked);
  // The first round drops the checks of the new versions, and the second their ways around the accesses.
  for (int round = 0; round < 2; ++round) {
    run_pipeline(module, "function(instsimplify,adce)");
    fold_branches(checked);
  }
}

// `guarded` are those of `all` that need their bounds checked.
void add_body(llvm::Function& kernel, const Sites& all, std::span<const Site> guarded,
              const store::TwinRequest& request, Twin& twin) {
  std::optional<ShadowTools> tools;
  const llvm::LoopInfo loops{llvm::DominatorTree(kernel)};
  if (twin.shadows.exist) tools.emplace(kernel, all, loops, request);
  const std::vector<llvm::BasicBlock*> open_loops = find_open_loops(loops, twin);
  TwinFrame frame(kernel, request, all.largest_alignment, twin);
  PointerSources origins(frame);
  for (const Site& site : tools ? all.list : guarded) origins.of(site.pointer);
  for (llvm::Value* pointer : all.given_away) origins.of(pointer);
  origins.finish();
  if (tools) tools->learn_traffic(origins);
  add_memory_checks(frame, guarded, origins);
  const std::string definitions = tools ? tools->add(frame, twin) : "";
  count_rounds(frame, open_loops);
  llvm::Function& checked = frame.finish();
  simplify(checked, twin.shadows.exist);
  if (twin.shadows.votes) add_votes(checked);
  twin.body = definitions + emit_opencl(checked);
  twin.entry = emitted_kernel_name;
}

Twin twin_of(llvm::Function& kernel, const store::TwinRequest& request) {
  Twin twin{.options = twin_options(request.units, request.link_options)};
  if ((request.tools & fpcheck_tool) != 0) twin.options = without_finite_math(twin.options);
  twin.shadows.exist = (request.tools & ~memcheck_tool) != 0;
  isolate(kernel);
  share_variables(*kernel.getParent(), twin);
  if (twin.shadows.exist) add_barriers_to_async_copies(kernel);
  describe_parameters(kernel, twin);
  const Sites all = request.tools != 0 ? find_sites(kernel) : Sites{};
  twin.unchecked.assign(all.unchecked.begin(), all.unchecked.end());
  std::vector<Site> unclear;
  llvm::copy_if(all.list, std::back_inserter(unclear), [](const Site& site) { return !site.is_plain; });
  if ((request.tools & memcheck_tool) != 0) llvm::append_range(unclear, find_member_sites(all.list));
  const std::vector<Site> guarded = doubtful_sites(kernel, std::move(unclear), request, twin);
  try {
    add_body(kernel, all, guarded, request, twin);
  } catch (const Unsupported& obstacle) {
    twin.obstacle = obstacle.what();
  }
  return twin;
}

}  // namespace

store::TwinReply make_twin(const store::TwinRequest& request) {
  llvm::LLVMContext context;
  Compiled compiled = compile_opencl(context, request.units, request.traits, request.macros);
  store::TwinReply reply{.assumed = std::move(compiled.assumed),
                         .read_other_files = compiled.read_other_files};
  try {
    if (!compiled.module) throw Unsupported("Clang cannot compile its source: " + compiled.error);
    llvm::Function* kernel = compiled.module->getFunction(request.kernel);
    if (kernel == nullptr || kernel->isDeclaration() ||
        kernel->getCallingConv() != llvm::CallingConv::SPIR_KERNEL)
      throw Unsupported("Clang finds no kernel of this name in its source");
    for (const llvm::Argument& parameter : kernel->args())
      reply.parameter_names.push_back(parameter_name(parameter));
    reply.twin = twin_of(*kernel, request);
  } catch (const Unsupported& problem) {
    reply.problem = problem.what();
  }
  return reply;
}

}  // namespace kautopsy::instrument
