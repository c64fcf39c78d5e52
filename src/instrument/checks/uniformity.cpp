#include "instrument/checks/uniformity.h"

#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/KnownBits.h>

#include "instrument/checks/support_calls.h"

namespace kautopsy::instrument {
namespace {

bool differs_by_itself(llvm::StringRef name) {
  return name.starts_with("get_local_id") || name == "get_global_id" || name.ends_with("_linear_id") ||
         name.starts_with("atom") || name.contains("_scan_") || name.contains("pipe") || name == "printf" ||
         (name.contains("sub_group") && name != "get_max_sub_group_size" &&
          !name.ends_with("num_sub_groups"));
}

// Finds the values that may differ between the work-items of a group.
class Variation {
 public:
  Variation(llvm::Function& kernel, const Sites& sites, uint32_t flat_axes)
      : kernel_(&kernel), exits_(kernel), flat_axes_(flat_axes) {
    for (const Site& site : sites.list) sites_[site.instruction].push_back(&site);
    is_all_memory_varying_ = !sites.given_away.empty();
    for (bool grew = true; std::exchange(grew, false);) {
      const size_t known = varying_.size() + objects_.size() + (is_all_memory_varying_ ? 1 : 0);
      for (const llvm::Instruction& instruction : llvm::instructions(kernel)) visit(instruction);
      grew = varying_.size() + objects_.size() + (is_all_memory_varying_ ? 1 : 0) > known;
    }
  }

  bool has_doubtful_meeting() const {
    return llvm::any_of(llvm::instructions(*kernel_), [&](const llvm::Instruction& instruction) {
      return meeting_at(instruction) != Meeting::none && parted_.contains(instruction.getParent());
    });
  }

  // Its last argument is an event, which is each work-item's own.
  uint32_t varying_arguments(const llvm::CallBase& copy) const {
    uint32_t arguments = 0;
    for (const llvm::Use& argument : llvm::drop_end(copy.args()))
      arguments |= (varying_.contains(argument) ? 1U : 0U) << argument.getOperandNo();
    return arguments;
  }

 private:
  static llvm::SmallVector<const llvm::Value*> objects_of(const Site& site) {
    llvm::SmallVector<const llvm::Value*> objects;
    llvm::getUnderlyingObjects(site.pointer, objects, nullptr, 0);
    return objects;
  }

  static bool is_known_object(const llvm::Value* object) {
    return llvm::isa<llvm::AllocaInst, llvm::Argument, llvm::GlobalVariable>(object);
  }

  bool reads_varying(const Site& site) const {
    return site.description.reads && llvm::any_of(objects_of(site), [&](const llvm::Value* object) {
             return is_all_memory_varying_ || !is_known_object(object) || objects_.contains(object);
           });
  }

  // A number that all agree on, whose lowest `zeros` bits are 0, plus one from 0 to `most`.
  struct Spread {
    unsigned zeros = 0;
    uint64_t most = 0;

    bool stays_in_tile() const { return llvm::bit_width(most) <= static_cast<int>(std::min(zeros, 30U)); }
  };

  std::optional<Spread> spread_of_local_id(const llvm::CallBase& call) const {
    const llvm::MDNode* sizes = kernel_->getMetadata("reqd_work_group_size");
    const auto* axis = llvm::dyn_cast<llvm::ConstantInt>(call.getArgOperand(0));
    if (sizes == nullptr || axis == nullptr || axis->getZExtValue() >= sizes->getNumOperands())
      return std::nullopt;
    const auto& size = sizes->getOperand(static_cast<unsigned>(axis->getZExtValue()));
    return Spread{64, llvm::mdconst::extract<llvm::ConstantInt>(size)->getZExtValue() - 1};
  }

  std::optional<Spread> spread_of(const llvm::Value* value, unsigned depth = 0) const {
    if (depth > 8 || !(value->getType()->isIntegerTy(32) || value->getType()->isIntegerTy(64)))
      return std::nullopt;
    if (!varying_.contains(value))
      return Spread{llvm::computeKnownBits(value, kernel_->getDataLayout()).countMinTrailingZeros()};
    const auto& step = *llvm::cast<llvm::Instruction>(value);
    if (builtin_name(step) == "get_local_id") return spread_of_local_id(llvm::cast<llvm::CallBase>(step));
    if (!llvm::isa<llvm::BinaryOperator, llvm::CastInst>(step)) return std::nullopt;
    const std::optional<Spread> first = spread_of(step.getOperand(0), depth + 1);
    if (!first || !first->stays_in_tile()) return std::nullopt;
    if (llvm::isa<llvm::CastInst>(step)) return first;
    const std::optional<Spread> second = spread_of(step.getOperand(1), depth + 1);
    if (second && step.getOpcode() == llvm::Instruction::Add)
      return Spread{std::min(first->zeros, second->zeros), first->most + second->most};
    const auto* factor = llvm::dyn_cast<llvm::ConstantInt>(step.getOperand(1));
    if (step.getOpcode() != llvm::Instruction::Mul || factor == nullptr || !factor->getValue().isIntN(30))
      return std::nullopt;
    return Spread{first->zeros + factor->getValue().countr_zero(), first->most * factor->getZExtValue()};
  }

  // Such as `tile * group + item < tile * whole_tiles`, which parts groups and not their work-items.
  bool compares_whole_tiles(const llvm::Instruction& instruction) const {
    const auto* test = llvm::dyn_cast<llvm::ICmpInst>(&instruction);
    if (test == nullptr ||
        !(llvm::ICmpInst::isLT(test->getPredicate()) || llvm::ICmpInst::isGE(test->getPredicate())))
      return false;
    const std::optional<Spread> place = spread_of(test->getOperand(0));
    const std::optional<Spread> limit = spread_of(test->getOperand(1));
    return place && limit && limit->most == 0 &&
           Spread{std::min(place->zeros, limit->zeros), place->most}.stays_in_tile();
  }

  bool is_id_on_flat_axis(const llvm::Instruction& instruction) const {
    const llvm::StringRef name = builtin_name(instruction);
    if (name != "get_local_id" && name != "get_global_id") return false;
    const auto* axis = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(0));
    return axis != nullptr && axis->getZExtValue() < 3 && ((flat_axes_ >> axis->getZExtValue()) & 1U) != 0;
  }

  void visit(const llvm::Instruction& instruction) {
    if (is_id_on_flat_axis(instruction)) return;
    if (!parted_.contains(instruction.getParent()) && compares_whole_tiles(instruction)) return;
    const llvm::StringRef name = builtin_name(instruction);
    const bool is_agreed = name.starts_with("work_group_") && !name.contains("_scan_");
    const auto sites = sites_.lookup(&instruction);
    const bool varies =
        !is_agreed && (varying_.contains(&instruction) || parted_.contains(instruction.getParent()) ||
                       differs_by_itself(name) ||
                       llvm::any_of(instruction.operand_values(),
                                    [&](const llvm::Value* one) { return varying_.contains(one); }) ||
                       llvm::any_of(sites, [&](const Site* site) { return reads_varying(*site); }));
    for (const Site* site : sites) {
      if (!site->description.writes) continue;
      for (const llvm::Value* object : objects_of(*site)) {
        // What a work-item finds in shared memory that the kernel writes depends on a race, if there is one.
        if (varies || !llvm::isa<llvm::AllocaInst>(object)) objects_.insert(object);
        is_all_memory_varying_ = is_all_memory_varying_ || !is_known_object(object);
      }
    }
    if (!varies || !varying_.insert(&instruction).second) return;
    if (instruction.isTerminator() && instruction.getNumSuccessors() > 1) part_at(*instruction.getParent());
  }

  // The work-items are apart until the first block that all ways lead to.
  void part_at(const llvm::BasicBlock& fork) {
    const llvm::BasicBlock* join = exits_.getNode(&fork)->getIDom()->getBlock();
    llvm::DenseSet<const llvm::BasicBlock*> seen{join};
    llvm::SmallVector<const llvm::BasicBlock*> open(llvm::successors(&fork));
    while (!open.empty()) {
      const llvm::BasicBlock* block = open.pop_back_val();
      if (!seen.insert(block).second) continue;
      parted_.insert(block);
      llvm::append_range(open, llvm::successors(block));
    }
    if (join == nullptr) return;
    for (const llvm::PHINode& merge : join->phis()) {
      if (merge.hasConstantValue() == nullptr) varying_.insert(&merge);
    }
  }

  const llvm::Function* kernel_;
  llvm::PostDominatorTree exits_;
  uint32_t flat_axes_;
  llvm::DenseMap<const llvm::Instruction*, llvm::SmallVector<const Site*, 2>> sites_;
  llvm::DenseSet<const llvm::Value*> varying_;
  llvm::DenseSet<const llvm::Value*> objects_;  // whose contents vary
  llvm::DenseSet<const llvm::BasicBlock*> parted_;
  bool is_all_memory_varying_;
};

}  // namespace

// Shuffles, ballots and the non-uniform functions are for any part of a sub-group.
Meeting meeting_at(const llvm::Instruction& instruction) {
  llvm::StringRef name = builtin_name(instruction);
  if (name == "barrier" || name == "work_group_barrier" || name.ends_with("KAUTOPSY_BARRIER"))
    return Meeting::barrier;
  if (name.starts_with("work_group_") || name.starts_with("async_work_group_") || name == "wait_group_events")
    return Meeting::group_function;
  if (!name.consume_front("sub_group_")) return Meeting::none;
  const bool needs_all = name.starts_with("reduce_") || name.starts_with("scan_") ||
                         llvm::is_contained({"barrier", "broadcast", "any", "all"}, name);
  return needs_all ? Meeting::sub_group_function : Meeting::none;
}

Disagreements possible_disagreements(llvm::Function& kernel, const Sites& sites, uint32_t flat_axes) {
  const auto is_meeting = [](const llvm::Instruction& one) { return meeting_at(one) != Meeting::none; };
  if (llvm::none_of(llvm::instructions(kernel), is_meeting)) return {};
  const Variation variation(kernel, sites, flat_axes);
  Disagreements found{.in_meetings = variation.has_doubtful_meeting()};
  for (llvm::Instruction& copy : llvm::make_filter_range(llvm::instructions(kernel), is_async_copy)) {
    if (const uint32_t arguments = variation.varying_arguments(llvm::cast<llvm::CallBase>(copy));
        arguments != 0)
      found.in_copies[&copy] = arguments;
  }
  return found;
}

}  // namespace kautopsy::instrument
