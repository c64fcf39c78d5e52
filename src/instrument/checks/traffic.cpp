#include "instrument/checks/traffic.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/checks/building.h"
#include "instrument/checks/choices.h"
#include "instrument/checks/tool_context.h"
#include "instrument/ir/address_spaces.h"

namespace kautopsy::instrument {
namespace {

constexpr llvm::StringLiteral own_barrier = "KAUTOPSY_BARRIER";

llvm::SmallVector<uint32_t, 1> objects_among(const llvm::Value& choice) {
  llvm::SmallVector<uint32_t, 1> objects;
  SeenValues seen;
  all_choices(choice, seen, [&](const llvm::Value& object) {
    const uint64_t number = llvm::cast<llvm::ConstantInt>(object).getZExtValue();
    if (number < shared_object) objects.push_back(static_cast<uint32_t>(number));
    return true;
  });
  return objects;
}

// Bit k is for lane k.
uint32_t lanes_read(const llvm::Value& vector) {
  const auto width = static_cast<int>(lane_count(*vector.getType()));
  uint32_t lanes = 0;
  for (const llvm::Use& use : vector.uses()) {
    const auto* one = llvm::dyn_cast<llvm::ExtractElementInst>(use.getUser());
    const auto* index = one != nullptr ? llvm::dyn_cast<llvm::ConstantInt>(one->getIndexOperand()) : nullptr;
    const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(use.getUser());
    if (index != nullptr && index->getValue().ult(width)) {
      lanes |= 1U << index->getZExtValue();
    } else if (shuffle != nullptr) {
      const uint32_t kept = lanes_read(*shuffle);
      for (const auto [lane, chosen] : llvm::enumerate(shuffle->getShuffleMask())) {
        if (((kept >> lane) & 1U) != 0 && chosen >= 0 &&
            chosen / width == static_cast<int>(use.getOperandNo()))
          lanes |= 1U << (chosen % width);
      }
    } else {
      return (1U << width) - 1;
    }
  }
  return lanes;
}

void find_parts(const Site& site, MemoryAccess& memory_access) {
  if (!llvm::isa<llvm::LoadInst, llvm::StoreInst>(site.instruction)) return;
  const llvm::Type& type = *llvm::getLoadStoreType(site.instruction);
  if (!type.isVectorTy()) return;
  const uint64_t width = type.getScalarSizeInBits() / 8;
  const uint32_t meant = site.description.reads ? lanes_read(*site.instruction) : ~site.lanes_put_back;
  for (const uint64_t lane : llvm::seq<uint64_t>(lane_count(type))) {
    if (((meant >> lane) & 1U) == 0) continue;
    MemoryAccess::Part* last = memory_access.parts.empty() ? nullptr : &memory_access.parts.back();
    if (last != nullptr && last->offset + last->size == lane * width) {
      last->size += width;
    } else {
      memory_access.parts.push_back({lane * width, width});
    }
  }
  if (site.first != site.instruction) memory_access.put_back = llvm::cast<llvm::LoadInst>(site.first);
}

uint64_t grain_of(const MemoryAccess& memory_access) {
  uint64_t grain = largest_grain;
  const auto fit = [&](uint64_t bytes) { grain = llvm::MinAlign(grain, bytes); };
  fit(memory_access.fixed_size().value_or(1));
  for (const auto [offset, size] : memory_access.parts) fit(offset | size);
  for (; grain > memory_access.description.alignment; grain /= 2) {
    SeenValues seen;
    if (is_multiple(*memory_access.place.offset, grain, seen)) break;
  }
  return grain;
}

MemoryAccess memory_access_of(const Site& site, PointerSources& origins) {
  llvm::Instruction& instruction = *site.instruction;
  const PointerSource origin = origins.of(site.pointer);
  const llvm::StringRef name = builtin_name(instruction);
  MemoryAccess memory_access{
      .instruction = &instruction,
      .place = {origin.object, origin.offset, objects_among(*origin.object)},
      .size = site.size,
      .description = site.description,
      .is_result = site.access.is_result,
      .is_atomic = name.starts_with("atom") && name != "atomic_init" && site.access.written != Written::copy,
      .replaces = !site.description.reads || name.contains("_xchg") || name.starts_with("atomic_exchange")};
  if (is_async_copy(instruction)) memory_access.size = Builder(&instruction).getInt64(site.access.size);
  if (site.access.written != Written::fill) memory_access.value_operand = site.value_operand;
  // Of those that take a second operand only to compute with it.
  if (memory_access.is_atomic && !memory_access.value_operand && site.access.value != nullptr &&
      llvm::cast<llvm::CallBase>(instruction).arg_size() > 1)
    memory_access.value_operand = 1;
  find_parts(site, memory_access);
  memory_access.grain = grain_of(memory_access);
  return memory_access;
}

void for_own_indices(Builder& builder, llvm::CallBase& call, llvm::Value* elements,
                     llvm::function_ref<void(llvm::Value*, llvm::Value*)> body) {
  const auto number = [&](llvm::StringRef name) {
    return call_builtin(builder, name, builder.getInt64Ty(), {});
  };
  const auto wide = [&](unsigned index) {
    return builder.CreateZExt(call.getArgOperand(index), builder.getInt64Ty());
  };
  const auto in_side = [&](unsigned pointer, llvm::Value* index) {
    const unsigned space = call.getArgOperand(pointer)->getType()->getPointerAddressSpace();
    const bool has_gaps = space == spir::global_space && builtin_name(call).contains("strided");
    return has_gaps ? builder.CreateMul(index, wide(3)) : index;
  };
  llvm::Value* rank = number("KAUTOPSY_RANK");
  llvm::Value* count = builder.CreateZExt(elements, builder.getInt64Ty());
  // PoCL 3.1 crashes in a loop that starts at the work-item's rank and ends at 1, so all go round together.
  count_up(builder, builder.getInt64(0), count, number("KAUTOPSY_MEMBERS"), [&](llvm::Value* first) {
    llvm::Value* index = builder.CreateAdd(first, rank);
    only_if(builder, builder.CreateICmpULT(index, count), [&] {
      llvm::Value* source = in_side(1, index);
      body(source, in_side(0, index));
    });
  });
}

constexpr const char* guard_key = "kautopsy.guard";

// The count of a copy whose target is good and whose source is not, and otherwise 0. Null without a guard.
llvm::Value* zeroed_count(Builder& builder, llvm::CallBase& copy) {
  auto* guard = llvm::dyn_cast<llvm::SelectInst>(copy.getArgOperand(2));
  if (guard == nullptr || !guard->hasMetadata(guard_key)) return nullptr;
  return builder.CreateSub(guard->getTrueValue(), guard);
}

bool moves_only_handles(const llvm::Instruction& instruction) {
  if (builtin_name(instruction) == "wait_group_events") return true;
  return llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction) &&
         llvm::getLoadStoreType(const_cast<llvm::Instruction*>(&instruction))->isTargetExtTy();
}

}  // namespace

std::optional<uint64_t> MemoryAccess::fixed_size() const {
  const auto* bytes = llvm::dyn_cast<llvm::ConstantInt>(size);
  return bytes != nullptr ? std::optional(bytes->getZExtValue()) : std::nullopt;
}

Traffic traffic_of(const Sites& sites, PointerSources& origins,
                   llvm::DenseSet<const llvm::Instruction*> own) {
  Traffic traffic;
  traffic.own = std::move(own);
  for (const Site& site : sites.list) {
    if (moves_only_handles(*site.instruction)) continue;
    llvm::Instruction*& marker = traffic.before_guard[site.instruction];
    if (marker == nullptr) {
      Builder builder(site.first);
      marker = builder.Insert(new llvm::FreezeInst(builder.getInt64(0)));
    }
    if (site.size != nullptr)
      traffic.memory_accesses[site.instruction].push_back(memory_access_of(site, origins));
  }
  for (llvm::Value* pointer : sites.given_away)
    llvm::append_range(traffic.out_of_sight, objects_among(*origins.of(pointer).object));
  return traffic;
}

bool is_async_copy(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name == "async_work_group_copy" || name == "async_work_group_strided_copy";
}

void add_barriers_to_async_copies(llvm::Function& kernel) {
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (!is_async_copy(instruction) && builtin_name(instruction) != "wait_group_events") continue;
    Builder builder(instruction.getNextNode());
    builder.SetCurrentDebugLocation(instruction.getDebugLoc());
    call_builtin(builder, own_barrier, builder.getVoidTy(), {});
  }
}

llvm::Instruction& barrier_after(llvm::Instruction& copy) {
  llvm::Instruction* barrier = copy.getNextNode();
  while (!waits_for_others(*barrier)) barrier = barrier->getNextNode();
  return *barrier;
}

ReplacedCopies copy_by_hand(llvm::Function& kernel, const Traffic& traffic) {
  std::vector<llvm::CallBase*> calls;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (is_async_copy(instruction) || builtin_name(instruction) == "wait_group_events")
      calls.push_back(llvm::cast<llvm::CallBase>(&instruction));
  }
  ReplacedCopies sites;
  for (llvm::CallBase* call : calls) {
    sites[call->getDebugLoc().get()] = site_of(*call);
    if (is_async_copy(*call)) {
      llvm::Value* size = traffic.memory_accesses.find(call)->second.front().size;
      Builder builder(call);
      for_own_indices(builder, *call, call->getArgOperand(2), [&](llvm::Value* source, llvm::Value* target) {
        llvm::Value* to = builder.CreatePtrAdd(call->getArgOperand(0), builder.CreateMul(target, size));
        llvm::Value* from = builder.CreatePtrAdd(call->getArgOperand(1), builder.CreateMul(source, size));
        builder.CreateMemCpy(to, llvm::Align(1), from, llvm::Align(1), size);
      });
      if (llvm::Value* count = zeroed_count(builder, *call)) {
        for_own_indices(builder, *call, count, [&](llvm::Value* /*source*/, llvm::Value* target) {
          builder.CreateMemSet(builder.CreatePtrAdd(call->getArgOperand(0), builder.CreateMul(target, size)),
                               builder.getInt8(0), size, llvm::Align(1));
        });
      }
      call->replaceAllUsesWith(llvm::Constant::getNullValue(call->getType()));
    }
  }
  for (llvm::CallBase* call : calls) call->eraseFromParent();
  return sites;
}

void guard_async_copy(llvm::Instruction& copy, llvm::Value* is_good, llvm::Value* may_write) {
  Builder builder(&copy);
  llvm::Value* none = llvm::Constant::getNullValue(copy.getOperand(2)->getType());
  llvm::Value* writable = builder.CreateSelect(may_write, copy.getOperand(2), none);
  llvm::Instruction* count = builder.Insert(llvm::SelectInst::Create(is_good, writable, none));
  count->setMetadata(guard_key, llvm::MDNode::get(copy.getContext(), {}));
  copy.setOperand(2, count);
}

void for_own_zeroed_elements(const MemoryAccesses& copy,
                             llvm::function_ref<void(Builder&, const Whereabouts&)> body) {
  auto& call = llvm::cast<llvm::CallBase>(*copy.front().instruction);
  Builder builder(barrier_after(call).getNextNode());
  llvm::Value* count = zeroed_count(builder, call);
  if (count == nullptr) return;
  for_own_indices(builder, call, count, [&](llvm::Value* /*source*/, llvm::Value* target) {
    body(builder, copy.back().place.plus(builder, builder.CreateMul(target, copy.back().size)));
  });
}

void for_own_elements(const MemoryAccesses& copy,
                      llvm::function_ref<void(Builder&, const Whereabouts&, const Whereabouts&)> body) {
  auto& call = llvm::cast<llvm::CallBase>(*copy.front().instruction);
  Builder builder(barrier_after(call).getNextNode());
  for_own_indices(builder, call, call.getArgOperand(2), [&](llvm::Value* source, llvm::Value* target) {
    const auto element = [&](const MemoryAccess& side, llvm::Value* index) {
      return side.place.plus(builder, builder.CreateMul(index, side.size));
    };
    const Whereabouts from = element(copy.front(), source);
    body(builder, from, element(copy.back(), target));
  });
}

}  // namespace kautopsy::instrument
