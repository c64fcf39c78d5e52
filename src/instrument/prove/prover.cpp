#include "instrument/prove/prover.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/CFG.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "instrument/checks/support_calls.h"
#include "instrument/ir/isolate.h"
#include "instrument/prove/range_builder.h"

namespace kautopsy::instrument {
namespace {

// Nobody else can change a private variable. Kernels say so only to steer the driver's optimiser.
void drop_volatile_if_private(llvm::Instruction& instruction) {
  const llvm::Value* pointer = llvm::getLoadStorePointerOperand(&instruction);
  if (pointer == nullptr || !llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(pointer))) return;
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) load->setVolatile(false);
  if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) store->setVolatile(false);
}

// Sites are marked by calls that no optimiser drops or moves: mark(site, pointer, size), mark(site, offset in
// a member) or mark(site, image, coordinates...). They also keep variables whole until their accesses are
// known to fit.
class MarkedCopy {
 public:
  MarkedCopy(const llvm::Function& kernel, std::span<const Site> sites) : sites_(sites) {
    llvm::ValueToValueMapTy copies;
    module_ = llvm::CloneModule(*kernel.getParent(), copies);
    kernel_ = llvm::cast<llvm::Function>(copies[&kernel]);
    mark_ = llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(kernel.getContext()), true),
                                   llvm::GlobalValue::ExternalLinkage, "kautopsy.mark", *module_);
    mark_->setOnlyAccessesInaccessibleMemory();
    mark_->setDoesNotThrow();
    for (const auto& [number, site] : llvm::enumerate(sites)) {
      Builder builder(llvm::cast<llvm::Instruction>(copies[site.first]));
      llvm::SmallVector<llvm::Value*> operands{
          builder.getInt64(number),
          llvm::MapValue(site.description.member ? site.offset_in_member : site.pointer, copies)};
      if (site.size != nullptr) operands.push_back(llvm::MapValue(site.size, copies));
      for (const llvm::Value* coordinate : site.coordinates)
        operands.push_back(llvm::MapValue(coordinate, copies));
      builder.CreateCall(mark_, operands)->addFnAttr(llvm::Attribute::NoMerge);
    }
    llvm::StripDebugInfo(*module_);
    simplify();
  }

  llvm::Function& kernel() const { return *kernel_; }

  std::vector<llvm::CallBase*> marks() const {
    std::vector<llvm::CallBase*> calls;
    for (llvm::User* user : mark_->users()) calls.push_back(llvm::cast<llvm::CallBase>(user));
    return calls;
  }

  static uint32_t site_of(const llvm::CallBase& mark) {
    return static_cast<uint32_t>(llvm::cast<llvm::ConstantInt>(mark.getArgOperand(0))->getZExtValue());
  }

 private:
  // A twin goes on after a bad access, so the optimiser must not conclude that it cannot happen.
  void drop_assumptions() {
    kernel_->addFnAttr(llvm::Attribute::NullPointerIsValid);
    kernel_->removeFnAttr(llvm::Attribute::OptimizeNone);
    for (llvm::Function& function : *module_) function.setNotConvergent();
    for (llvm::Instruction& instruction : llvm::instructions(*kernel_)) {
      instruction.dropPoisonGeneratingFlags();
      instruction.setMetadata(llvm::LLVMContext::MD_loop, nullptr);
      drop_volatile_if_private(instruction);
      if (auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
        // Other work-items' values come through these, so two calls are not one.
        if (call->getCalledFunction()->getName().contains("sub_group"))
          call->setMemoryEffects(llvm::MemoryEffects::unknown());
        call->removeFnAttr(llvm::Attribute::Convergent);
      }
    }
    for (llvm::GlobalVariable& variable : module_->globals()) variable.setExternallyInitialized(true);
  }

  // The optimiser would take a value that was never set for whichever suits it, such as an index that fits.
  void fill_variables() {
    llvm::BasicBlock& entry = kernel_->getEntryBlock();
    llvm::IRBuilder<> builder(kernel_->getContext());
    const llvm::FunctionCallee garbage = module_->getOrInsertFunction("kautopsy.garbage", builder.getPtrTy());
    for (llvm::Instruction& instruction : entry) {
      auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
      const auto size =
          variable != nullptr ? size_of_variable(*variable, module_->getDataLayout()) : std::nullopt;
      if (!size) continue;
      builder.SetInsertPoint(variable->getNextNode());
      builder.CreateMemCpy(variable, variable->getAlign(), builder.CreateCall(garbage), variable->getAlign(),
                           *size);
    }
  }

  bool drop_plain_marks() {
    bool any = false;
    for (llvm::CallBase* mark : marks()) {
      const Site& site = sites_[site_of(*mark)];
      if (site.size == nullptr || !is_plainly_inside(*mark->getArgOperand(1), *mark->getArgOperand(2),
                                                     site.description.alignment, module_->getDataLayout()))
        continue;
      mark->eraseFromParent();
      any = true;
    }
    return any;
  }

  void split_variables() {
    do {
      run_pipeline(*module_, "function(sroa<preserve-cfg>,instsimplify)");
    } while (drop_plain_marks());
  }

  void simplify() {
    drop_assumptions();
    fill_variables();
    split_variables();
    // Short loops often move their indices only under a condition.
    run_pipeline(*module_,
                 "function(early-cse,simplifycfg,loop-unroll<O3;no-partial;no-runtime;no-peeling;no-"
                 "upperbound;full-unroll-max=5>)");
    drop_plain_marks();
    split_variables();
    run_pipeline(*module_, "function(simplifycfg,loop-simplify)");
    hoist_invariants();
    run_pipeline(*module_, "function(early-cse)");
  }

  // Only what cannot fail moves, unlike in LLVM's own pass.
  void hoist_invariants() {
    const llvm::DominatorTree dominators(*kernel_);
    const llvm::LoopInfo loops(dominators);
    for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(kernel_)) {
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(*block)) {
        if (instruction.mayReadOrWriteMemory() || instruction.isTerminator() ||
            llvm::isa<llvm::PHINode>(instruction) || instruction.isIntDivRem())
          continue;
        for (const llvm::Loop* loop = loops.getLoopFor(block);
             loop != nullptr && loop->getLoopPreheader() != nullptr &&
             loop->hasLoopInvariantOperands(&instruction);
             loop = loop->getParentLoop())
          instruction.moveBefore(loop->getLoopPreheader()->getTerminator()->getIterator());
      }
    }
  }

  std::span<const Site> sites_;
  std::unique_ptr<llvm::Module> module_;
  llvm::Function* kernel_ = nullptr;
  llvm::Function* mark_ = nullptr;
};

void set_limit(Claim& claim, const llvm::Value& object, std::span<const uint32_t> pooled,
               const llvm::DataLayout& layout) {
  const auto* parameter = llvm::dyn_cast<llvm::Argument>(&object);
  if (const std::optional<uint64_t> size = size_of_variable(object, layout)) {
    claim.limit_kind = LimitKind::size;
    claim.limit = *size;
  } else if (parameter != nullptr && !llvm::is_contained(pooled, parameter->getArgNo())) {
    claim.limit_kind = object.getType()->isPointerTy() ? LimitKind::argument : LimitKind::extent;
    claim.limit = parameter->getArgNo();
  }
}

void add_claims(std::vector<Claim>& claims, const llvm::CallBase& mark, const Site& site,
                RangeBuilder& ranges, StepGraph& graph, std::span<const uint32_t> pooled) {
  const Context* context = ranges.context_of(*mark.getParent());
  const auto operand = [&](unsigned index) {
    return ranges.range_of(term_of(mark.getArgOperand(index)), context);
  };
  const Claim common{.site = MarkedCopy::site_of(mark), .reached = context->reached};
  if (const auto& member = site.description.member) {
    Claim& claim = claims.emplace_back(common);
    claim.offset = operand(1);
    claim.size = graph.constant(1, 64);
    claim.limit_kind = LimitKind::size;
    claim.limit = member->size;
    return;
  }
  const llvm::Value* target = mark.getArgOperand(1);
  if (!target->getType()->isPointerTy()) {
    for (unsigned axis = 0; axis + 2 < mark.arg_size(); ++axis) {
      Claim& claim = claims.emplace_back(common);
      claim.offset = operand(axis + 2);
      claim.size = graph.constant(1, 64);
      claim.axis = axis;
      set_limit(claim, *target, pooled, mark.getDataLayout());
    }
    return;
  }
  llvm::SmallVector<const llvm::Value*> objects;
  llvm::getUnderlyingObjects(target, objects, nullptr, 0);
  for (const llvm::Value* object : objects) {
    Claim& claim = claims.emplace_back(common);
    claim.size = operand(2);
    set_limit(claim, *object, pooled, mark.getDataLayout());
    if (claim.limit_kind != LimitKind::none) claim.offset = operand(1);
  }
}

}  // namespace

Proof proof_for(const llvm::Function& kernel, std::span<const Site> sites, std::span<const uint32_t> pooled) {
  const MarkedCopy copy(kernel, sites);
  const llvm::DominatorTree dominators(copy.kernel());
  const llvm::LoopInfo loops(dominators);
  llvm::ReversePostOrderTraversal<const llvm::Function*> order(&copy.kernel());
  if (llvm::containsIrreducibleCFG<const llvm::BasicBlock*>(order, loops)) return {};

  StepGraph graph;
  RangeBuilder ranges(graph, dominators, loops);
  std::vector<Claim> claims;
  std::vector<bool> is_marked(sites.size());
  for (const llvm::CallBase* mark : copy.marks()) {
    if (!dominators.isReachableFromEntry(mark->getParent())) continue;
    is_marked[MarkedCopy::site_of(*mark)] = true;
    add_claims(claims, *mark, sites[MarkedCopy::site_of(*mark)], ranges, graph, pooled);
  }
  // The others were dropped as plainly safe, or as never reached. A claim of size 0 always holds.
  for (uint32_t site = 0; site < sites.size(); ++site) {
    if (!is_marked[site]) claims.push_back({.site = site});
  }
  ranges.close_loops();
  return in_solving_order(graph.steps(), std::move(claims));
}

Proof restricted(const Proof& proof, std::span<const uint32_t> sites) {
  std::vector<Claim> claims;
  for (const Claim& claim : proof.claims) {
    const auto found = std::ranges::lower_bound(sites, claim.site);
    if (found != sites.end() && *found == claim.site)
      claims.emplace_back(claim).site = static_cast<uint32_t>(found - sites.begin());
  }
  return in_solving_order(proof.steps, std::move(claims));
}

}  // namespace kautopsy::instrument
