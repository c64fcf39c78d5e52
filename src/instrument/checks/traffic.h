// All that a kernel does to memory, by object and offset.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "instrument/checks/pointer_sources.h"
#include "instrument/checks/sites.h"

namespace kautopsy::instrument {

struct Whereabouts {
  llvm::Value* object = nullptr;  // these two as in an PointerSource
  llvm::Value* offset = nullptr;
  llvm::SmallVector<uint32_t, 1> objects;  // that it may be, but for unknown ones

  Whereabouts plus(Builder& builder, llvm::Value* bytes) const {
    return {object, builder.CreateAdd(offset, bytes), objects};
  }
};

// One access. It holds no value that a guard may replace.
struct MemoryAccess {
  llvm::Instruction* instruction = nullptr;
  Whereabouts place;
  llvm::Value* size = nullptr;  // of an element, in an asynchronous copy
  TwinSite description;
  uint64_t grain = 1;  // divides the offset, the size and the lanes
  std::optional<unsigned> value_operand;
  bool is_result = false;
  bool is_atomic = false;
  bool replaces = false;  // what it writes does not depend on what it reads
  // Clang moves a whole vector to read or write some of its lanes. These are the bytes that the source means.
  struct Part {
    uint64_t offset;
    uint64_t size;
  };
  llvm::SmallVector<Part, 1> parts;    // empty if it means all
  llvm::LoadInst* put_back = nullptr;  // brings the lanes that a store leaves as they are

  llvm::Value* value() const { return value_operand ? instruction->getOperand(*value_operand) : nullptr; }
  std::optional<uint64_t> fixed_size() const;
};

// A copy has its source first.
using MemoryAccesses = llvm::SmallVector<MemoryAccess, 1>;

struct Traffic {
  llvm::MapVector<llvm::Instruction*, MemoryAccesses> memory_accesses;
  // For each instruction with sites, a place that is reached even if its guard skips it.
  llvm::DenseMap<llvm::Instruction*, llvm::Instruction*> before_guard;
  // The kernel's own instructions, without those of any check.
  llvm::DenseSet<const llvm::Instruction*> own;
  std::vector<uint32_t> out_of_sight;  // objects
};

// Call it before the guards are added. `origins` must be finished, and know all the sites' pointers.
Traffic traffic_of(const Sites& sites, PointerSources& origins, llvm::DenseSet<const llvm::Instruction*> own);

bool is_async_copy(const llvm::Instruction& instruction);

// The tools do an asynchronous copy's work on their shadows at once, and all work-items share in it. This
// adds the barriers that they need for that, which order nothing of the program's.
void add_barriers_to_async_copies(llvm::Function& kernel);
llvm::Instruction& barrier_after(llvm::Instruction& copy);

// Calls `body` for this work-item's share of the elements, behind the copy's barrier.
void for_own_elements(
    const MemoryAccesses& copy,
    llvm::function_ref<void(Builder&, const Whereabouts& from, const Whereabouts& to)> body);
// The same for the targets of a copy that is skipped because its source is bad. They become zero.
void for_own_zeroed_elements(const MemoryAccesses& copy,
                             llvm::function_ref<void(Builder&, const Whereabouts& to)> body);

// Makes it move nothing unless it is good. The whole group must still make the call, and wait for its event.
void guard_async_copy(llvm::Instruction& copy, llvm::Value* is_good, llvm::Value* may_write);

// PoCL's compiler gets its own asynchronous copies wrong among the twin's barriers, so the work-items do the
// copying, and those barriers stand in for the calls. Returns what the user would call them, by their places.
using ReplacedCopies = llvm::DenseMap<const llvm::DILocation*, TwinSite>;
ReplacedCopies copy_by_hand(llvm::Function& kernel, const Traffic& traffic);

}  // namespace kautopsy::instrument
