#include "instrument/checks/doubtful_arithmetic.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/ir/builtins.h"
#include "instrument/ir/undefined.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t most_dependants = 256;
constexpr size_t most_added_tests = 8;
constexpr unsigned small_step_bits = 12;

using Dependants = llvm::SetVector<const llvm::Instruction*>;

bool is_address(const llvm::Instruction& instruction) { return instruction.getType()->isPointerTy(); }

bool is_index_arithmetic(const llvm::Instruction* step) {
  return is_address(*step) || llvm::isa<llvm::PHINode, llvm::SExtInst, llvm::ZExtInst>(step) ||
         builtin_name(*step).ends_with("24") ||
         llvm::is_contained({llvm::Instruction::Add, llvm::Instruction::Sub, llvm::Instruction::Mul},
                            step->getOpcode());
}

class ValueFlow {
 public:
  // A private variable only holds what the kernel puts there, so it is no data by itself.
  ValueFlow(const llvm::Function& kernel, const Sites& sites, const llvm::LoopInfo& loops) : loops_(&loops) {
    for (const Site& site : sites.list) {
      const llvm::Value* object = llvm::getUnderlyingObject(site.pointer, 0);
      const bool is_private = llvm::isa<llvm::AllocaInst>(object);
      if (is_private && site.description.reads) readers_[object].push_back(site.instruction);
      if (is_private && site.description.writes) targets_[site.instruction] = object;
      const auto* parameter = llvm::dyn_cast<llvm::Argument>(object);
      if (site.description.reads && !is_private && (parameter == nullptr || !parameter->hasByValAttr()))
        data_.insert(site.instruction);
    }
    for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
      if (builtin_name(instruction).starts_with("read_image")) data_.insert(&instruction);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
    for (size_t next = 0; next < data_.size(); ++next) add_users(*data_[next], data_);
  }

  bool is_worth_following(const llvm::Instruction& operation, Hazard hazard) const {
    if (hazard == Hazard::none || hazard == Hazard::constant) return hazard == Hazard::constant;
    if (hazard == Hazard::overflow && is_small_step(operation)) return false;
    const Dependants all = dependants_of(operation);
    if (all.size() > most_dependants) return data_.contains(&operation);
    // An index that has wrapped is all but certain to leave its object.
    if (hazard == Hazard::overflow && llvm::all_of(all, is_index_arithmetic)) return false;
    return data_.contains(&operation) || is_cheap_to_follow(all, hazard);
  }

 private:
  void add_users(const llvm::Instruction& value, Dependants& all) const {
    for (const llvm::User* user : value.users()) all.insert(llvm::cast<llvm::Instruction>(user));
    const auto readers = readers_.find(targets_.lookup(&value));
    if (readers != readers_.end()) all.insert(readers->second.begin(), readers->second.end());
  }

  // From the operation itself up to the addresses. It stops once there are too many.
  Dependants dependants_of(const llvm::Instruction& operation) const {
    Dependants all;
    all.insert(&operation);
    for (size_t next = 0; next < all.size() && all.size() <= most_dependants; ++next) {
      if (!is_address(*all[next])) add_users(*all[next], all);
    }
    return all;
  }

  // `++i` or `x - 1`, on a counter or a position.
  bool is_small_step(const llvm::Instruction& operation) const {
    const auto* step = llvm::dyn_cast<llvm::ConstantInt>(operation.getOperand(1));
    const auto* start = llvm::dyn_cast<llvm::Instruction>(operation.getOperand(0));
    if (operation.getOpcode() == llvm::Instruction::Mul || start == nullptr || step == nullptr ||
        !step->getValue().isSignedIntN(small_step_bits))
      return false;
    return !data_.contains(start) ||
           (llvm::isa<llvm::PHINode>(start) && loops_->isLoopHeader(start->getParent()));
  }

  bool is_cheap_to_follow(const Dependants& all, Hazard hazard) const {
    const unsigned own_depth = loops_->getLoopDepth(all.front()->getParent());
    size_t tests = 0;
    for (const llvm::Instruction* one : all) {
      const bool is_tested = is_address(*one) || one->isTerminator();
      if (loops_->getLoopDepth(one->getParent()) > (is_tested ? 0 : own_depth)) return false;
      if (is_address(*one) && hazard == Hazard::overflow) return false;
      tests += is_tested ? 1 : 0;
    }
    return tests <= most_added_tests;
  }

  const llvm::LoopInfo* loops_;
  llvm::DenseMap<const llvm::Value*, std::vector<const llvm::Instruction*>> readers_;  // of private variables
  llvm::DenseMap<const llvm::Instruction*, const llvm::Value*> targets_;               // among those
  Dependants data_;  // what depends on the contents of buffers, images or local memory
};

}  // namespace

llvm::DenseSet<const llvm::Instruction*> doubtful_arithmetic(const llvm::Function& kernel, const Sites& sites,
                                                             const llvm::LoopInfo& loops) {
  const ValueFlow flow(kernel, sites, loops);
  llvm::DenseSet<const llvm::Instruction*> doubtful;
  for (const llvm::Instruction& operation : llvm::instructions(kernel)) {
    if (flow.is_worth_following(operation, hazard_of(operation))) doubtful.insert(&operation);
  }
  return doubtful;
}

}  // namespace kautopsy::instrument
