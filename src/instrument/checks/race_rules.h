// What the source alone says about an access's part in a race.
#pragma once

#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

using Instructions = llvm::DenseSet<const llvm::Instruction*>;

// The fence flags of the language.
constexpr uint64_t local_fence = 1;
constexpr uint64_t global_fence = 2;

struct RaceRules {
  // A group is one work-item, so in local memory only its asynchronous copies can race with it.
  bool has_lone_items = false;
  // They read what the work-item has itself written since the last barrier, so that write stands for them.
  Instructions own_reads;
  // They only make the first guess of a compare-and-swap.
  Instructions guesses;
  // A fence for that memory and then an atomic write may follow them.
  Instructions release_local;
  Instructions release_global;
  // They may follow an atomic operation whose result is used.
  Instructions acquire;
};

// Of an isolated kernel without checks.
RaceRules race_rules_of(const llvm::Function& kernel, const Sites& sites);

bool is_barrier(const llvm::Instruction& instruction);

// memory_scope, as Clang numbers it.
constexpr uint64_t work_item_scope = 0;
constexpr uint64_t sub_group_scope = 4;

// Of a barrier, if it has one.
std::optional<uint64_t> scope_of(const llvm::Instruction& barrier);

// For the kernel's start and each barrier that fences local memory: the accesses that can come before the
// next.
std::vector<std::vector<llvm::Instruction*>> local_phases(llvm::Function& kernel);

}  // namespace kautopsy::instrument
