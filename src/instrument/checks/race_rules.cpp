#include "instrument/checks/race_rules.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/checks/choices.h"
#include "instrument/checks/traffic.h"
#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

using InstructionTest = llvm::function_ref<bool(const llvm::Instruction&)>;

// Whether both are computed in the same way from the same values.
bool is_same_value(const llvm::Value* first, const llvm::Value* second, unsigned depth = 0) {
  first = first->stripPointerCasts();
  second = second->stripPointerCasts();
  if (first == second) return true;
  const auto* one = llvm::dyn_cast<llvm::Instruction>(first);
  const auto* other = llvm::dyn_cast<llvm::Instruction>(second);
  if (one == nullptr || other == nullptr || depth > 8 || !one->isSameOperationAs(other) ||
      llvm::isa<llvm::PHINode, llvm::AllocaInst>(one) || one->mayReadOrWriteMemory())
    return false;
  return llvm::all_of(llvm::zip(one->operands(), other->operands()), [&](const auto& pair) {
    return is_same_value(std::get<0>(pair), std::get<1>(pair), depth + 1);
  });
}

llvm::SmallVector<const llvm::Instruction*, 2> neighbours(const llvm::Instruction& at, bool looks_back) {
  if (const llvm::Instruction* next = looks_back ? at.getPrevNode() : at.getNextNode()) return {next};
  llvm::SmallVector<const llvm::Instruction*, 2> all;
  if (looks_back) {
    for (const llvm::BasicBlock* block : llvm::predecessors(at.getParent())) all.push_back(&block->back());
  } else {
    for (const llvm::BasicBlock* block : llvm::successors(at.getParent())) all.push_back(&block->front());
  }
  return all;
}

// All that can run before, or after, one that passes the test.
Instructions reachable(const llvm::Function& kernel, bool looks_back, InstructionTest starts) {
  std::vector<const llvm::Instruction*> open;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (starts(instruction)) open.push_back(&instruction);
  }
  Instructions found;
  while (!open.empty()) {
    const llvm::Instruction* at = open.back();
    open.pop_back();
    for (const llvm::Instruction* next : neighbours(*at, looks_back)) {
      if (found.insert(next).second) open.push_back(next);
    }
  }
  return found;
}

// On every way to it, and with no barrier between.
bool follows_own_write(const llvm::LoadInst& load) {
  constexpr size_t longest_way = 200;
  Instructions seen;
  std::vector<const llvm::Instruction*> open{&load};
  while (!open.empty()) {
    const auto earlier = neighbours(*open.back(), true);
    open.pop_back();
    if (earlier.empty() || seen.size() > longest_way) return false;
    for (const llvm::Instruction* at : earlier) {
      if (at == &load || waits_for_others(*at) || llvm::isa<llvm::PHINode>(at)) return false;
      const auto* store = llvm::dyn_cast<llvm::StoreInst>(at);
      const bool covers = store != nullptr && store->getValueOperand()->getType() == load.getType() &&
                          !load.getType()->isVectorTy() &&
                          is_same_value(store->getPointerOperand(), load.getPointerOperand());
      if (!covers && seen.insert(at).second) open.push_back(at);
    }
  }
  return true;
}

bool is_atomic_call(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name.starts_with("atom") && name != "atomic_init" && name != "atomic_work_item_fence";
}

bool is_atomic_write(const llvm::Instruction& instruction) {
  return is_atomic_call(instruction) && !builtin_name(instruction).starts_with("atomic_load");
}

// The atomics of OpenCL 2.0 are fences too, unless they are relaxed.
bool orders_by_itself(const llvm::Instruction& instruction) {
  if (!is_atomic_write(instruction)) return false;
  const auto& call = llvm::cast<llvm::CallBase>(instruction);
  const llvm::StringRef mangled = call.getCalledFunction()->getName();
  const llvm::StringRef name = builtin_name(call);
  if (!mangled.contains("_Atomic")) return false;
  if (!name.ends_with("_explicit")) return true;
  unsigned operand = name.starts_with("atomic_flag") ? 1 : 2;
  if (name.contains("compare_exchange")) operand = 3;
  const auto* order = llvm::dyn_cast<llvm::ConstantInt>(call.getArgOperand(operand));
  constexpr uint64_t release = 3;
  return order == nullptr || order->getZExtValue() >= release;
}

bool is_fence_for(const llvm::Instruction& instruction, uint64_t flag) {
  const llvm::StringRef name = builtin_name(instruction);
  // Past a barrier, only other groups still need a handover.
  if (name != "mem_fence" && name != "write_mem_fence" && name != "atomic_work_item_fence" &&
      (flag == local_fence || !is_barrier(instruction)))
    return false;
  const auto* flags = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(0));
  return flags == nullptr || (flags->getZExtValue() & flag) != 0;
}

bool is_tested_for_equality(const llvm::Value& value, unsigned depth = 0) {
  return depth < 4 &&
         llvm::any_of(
             value.users(),
             [&](const llvm::User* user) {
               if (const auto* test = llvm::dyn_cast<llvm::ICmpInst>(user)) return test->isEquality();
               // A group shares its ticket through a variable.
               const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
               if (store != nullptr && llvm::isa<llvm::GlobalVariable>(store->getPointerOperand())) {
                 return llvm::any_of(store->getPointerOperand()->users(), [&](const llvm::User* load) {
                   return llvm::isa<llvm::LoadInst>(load) && is_tested_for_equality(*load, depth + 1);
                 });
               }
               return llvm::isa<llvm::CastInst, llvm::BinaryOperator, llvm::PHINode>(user) &&
                      is_tested_for_equality(*user, depth + 1);
             });
}

// Whether the value is what the swap expects to find, as it is or with another type.
bool is_expected_by(const llvm::Value& value, const llvm::Instruction& swap, SeenValues& seen) {
  if (!seen.insert(&value).second) return false;
  // The swaps of OpenCL 2.0 take it through a variable, and unions pass it through one.
  const llvm::Value* expected = swap.getOperand(1);
  if (&value == expected) return true;
  return llvm::any_of(value.users(), [&](const llvm::User* user) {
    if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(user)) {
      const llvm::Value* variable = llvm::getUnderlyingObject(store->getPointerOperand());
      return store->getValueOperand() == &value && llvm::isa<llvm::AllocaInst>(variable) &&
             is_expected_by(*variable, swap, seen);
    }
    return llvm::isa<llvm::CastInst, llvm::PHINode, llvm::GetElementPtrInst, llvm::LoadInst>(user) &&
           (value.getType()->isPointerTy() || llvm::isa<llvm::CastInst, llvm::PHINode>(user)) &&
           is_expected_by(*user, swap, seen);
  });
}

bool is_first_guess(const llvm::LoadInst& load, const llvm::Instruction& swap) {
  const llvm::Value* place = swap.getOperand(0);
  SeenValues seen;
  return is_same_value(place, load.getPointerOperand()) ||
         (llvm::getUnderlyingObject(place, 0) == llvm::getUnderlyingObject(load.getPointerOperand(), 0) &&
          is_expected_by(load, swap, seen));
}

Instructions releases(const llvm::Function& kernel, uint64_t flag) {
  const Instructions before_atomics = reachable(kernel, true, is_atomic_write);
  Instructions found = reachable(kernel, true, [&](const llvm::Instruction& instruction) {
    return orders_by_itself(instruction) ||
           (is_fence_for(instruction, flag) && before_atomics.contains(&instruction));
  });
  // So is the ticket itself, which the last to come resets.
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    const llvm::StringRef name = builtin_name(instruction);
    const bool keeps_extreme = name.contains("_min") || name.contains("_max");
    if (is_atomic_write(instruction) && !keeps_extreme && is_tested_for_equality(instruction))
      found.insert(&instruction);
  }
  return found;
}

bool draws_ticket(const llvm::Instruction& instruction) {
  return is_atomic_call(instruction) && !instruction.use_empty();
}

// All that runs only if a branch on an atomic's result goes one way.
Instructions chosen_by_tickets(const llvm::Function& kernel) {
  const llvm::DominatorTree dominators(const_cast<llvm::Function&>(kernel));
  llvm::SetVector<const llvm::Value*> derived;
  for (const llvm::Instruction& instruction :
       llvm::make_filter_range(llvm::instructions(kernel), draws_ticket))
    derived.insert(&instruction);
  Instructions found;
  for (size_t next = 0; next < derived.size(); ++next) {
    for (const llvm::User* user : derived[next]->users()) {
      const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
      // A group shares its ticket through local memory.
      derived.insert(store != nullptr ? llvm::getUnderlyingObject(store->getPointerOperand()) : user);
    }
    const auto* fork = llvm::dyn_cast<llvm::Instruction>(derived[next]);
    if (fork == nullptr || !fork->isTerminator()) continue;
    for (const llvm::BasicBlock* arm : llvm::successors(fork)) {
      llvm::SmallVector<llvm::BasicBlock*> blocks;
      if (arm->hasNPredecessors(1)) dominators.getDescendants(const_cast<llvm::BasicBlock*>(arm), blocks);
      for (const llvm::BasicBlock* block : blocks) {
        for (const llvm::Instruction& instruction : *block) found.insert(&instruction);
      }
    }
  }
  return found;
}

// Without a fence nothing is handed over, but for the ticket itself, to the one that it chooses.
Instructions acquires(const llvm::Function& kernel) {
  const bool has_fence = llvm::any_of(llvm::instructions(kernel), [](const llvm::Instruction& instruction) {
    return orders_by_itself(instruction) || is_fence_for(instruction, local_fence) ||
           is_fence_for(instruction, global_fence);
  });
  return has_fence ? reachable(kernel, false, draws_ticket) : chosen_by_tickets(kernel);
}

}  // namespace

bool is_barrier(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name == "barrier" || name == "work_group_barrier" || name == "sub_group_barrier";
}

std::optional<uint64_t> scope_of(const llvm::Instruction& barrier) {
  if (builtin_name(barrier) == "sub_group_barrier") return sub_group_scope;
  const auto& call = llvm::cast<llvm::CallBase>(barrier);
  const auto* scope =
      call.arg_size() > 1 ? llvm::dyn_cast<llvm::ConstantInt>(call.getArgOperand(1)) : nullptr;
  return scope != nullptr ? std::optional(scope->getZExtValue()) : std::nullopt;
}

std::vector<std::vector<llvm::Instruction*>> local_phases(llvm::Function& kernel) {
  const auto ends_phase = [](const llvm::Instruction& instruction) {
    if (!is_barrier(instruction)) return false;
    const auto* flags = llvm::dyn_cast<llvm::ConstantInt>(instruction.getOperand(0));
    const std::optional<uint64_t> scope = scope_of(instruction);
    return flags != nullptr && (flags->getZExtValue() & local_fence) != 0 && scope != work_item_scope &&
           scope != sub_group_scope;
  };
  std::vector<std::vector<llvm::Instruction*>> phases;
  for (llvm::Instruction& start : llvm::instructions(kernel)) {
    if (!phases.empty() && !ends_phase(start)) continue;
    std::vector<llvm::Instruction*>& phase = phases.emplace_back();
    llvm::DenseSet<const llvm::BasicBlock*> seen;
    for (std::vector open{ends_phase(start) ? start.getNextNode() : &start}; !open.empty();) {
      llvm::Instruction* at = open.back();
      open.pop_back();
      for (; !at->isTerminator() && !ends_phase(*at); at = at->getNextNode()) {
        if (at->mayReadOrWriteMemory() || llvm::isa<llvm::CallBase>(at)) phase.push_back(at);
      }
      if (!at->isTerminator()) continue;
      for (llvm::BasicBlock* block : llvm::successors(at)) {
        if (seen.insert(block).second) open.push_back(&block->front());
      }
    }
  }
  return phases;
}

RaceRules race_rules_of(const llvm::Function& kernel, const Sites& sites) {
  RaceRules rules;
  rules.release_local = releases(kernel, local_fence);
  rules.release_global = releases(kernel, global_fence);
  rules.acquire = acquires(kernel);
  std::vector<const llvm::Instruction*> swaps;
  for (const Site& site : sites.list) {
    const llvm::StringRef name = builtin_name(*site.instruction);
    if (name.ends_with("_cmpxchg") || name.contains("compare_exchange")) swaps.push_back(site.instruction);
  }
  for (const Site& site : sites.list) {
    const auto* load = llvm::dyn_cast<llvm::LoadInst>(site.instruction);
    if (load == nullptr || llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(site.pointer))) continue;
    if (follows_own_write(*load)) rules.own_reads.insert(load);
    if (llvm::any_of(swaps, [&](const llvm::Instruction* swap) { return is_first_guess(*load, *swap); }))
      rules.guesses.insert(load);
  }
  return rules;
}

}  // namespace kautopsy::instrument
