#include "instrument/tools/traffic.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/address_spaces.h"
#include "instrument/check/choices.h"
#include "instrument/tools/building.h"
#include "instrument/tools/workshop.h"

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

void find_parts(const Site& site, Passage& passage) {
  if (!llvm::isa<llvm::LoadInst, llvm::StoreInst>(site.instruction)) return;
  const llvm::Type& type = *llvm::getLoadStoreType(site.instruction);
  if (!type.isVectorTy()) return;
  const uint64_t width = type.getScalarSizeInBits() / 8;
  const uint32_t meant = site.description.reads ? lanes_read(*site.instruction) : ~site.lanes_put_back;
  for (const uint64_t lane : llvm::seq<uint64_t>(lane_count(type))) {
    if (((meant >> lane) & 1U) == 0) continue;
    Passage::Part* last = passage.parts.empty() ? nullptr : &passage.parts.back();
    if (last != nullptr && last->offset + last->size == lane * width) {
      last->size += width;
    } else {
      passage.parts.push_back({lane * width, width});
    }
  }
  if (site.first != site.instruction) passage.put_back = llvm::cast<llvm::LoadInst>(site.first);
}

uint64_t grain_of(const Passage& passage) {
  uint64_t grain = largest_grain;
  const auto fit = [&](uint64_t bytes) { grain = llvm::MinAlign(grain, bytes); };
  fit(passage.fixed_size().value_or(1));
  for (const auto [offset, size] : passage.parts) fit(offset | size);
  for (; grain > passage.description.alignment; grain /= 2) {
    SeenValues seen;
    if (is_multiple(*passage.place.offset, grain, seen)) break;
  }
  return grain;
}

Passage passage_of(const Site& site, Origins& origins) {
  llvm::Instruction& instruction = *site.instruction;
  const Origin origin = origins.of(site.pointer);
  const llvm::StringRef name = builtin_name(instruction);
  Passage passage{
      .instruction = &instruction,
      .place = {origin.object, origin.offset, objects_among(*origin.object)},
      .size = site.size,
      .description = site.description,
      .is_result = site.access.is_result,
      .is_atomic = name.starts_with("atom") && name != "atomic_init" && site.access.written != Written::copy,
      .replaces = !site.description.reads || name.contains("_xchg") || name.starts_with("atomic_exchange")};
  if (is_async_copy(instruction)) passage.size = Builder(&instruction).getInt64(site.access.size);
  if (site.access.written != Written::fill) passage.value_operand = site.value_operand;
  // Of those that take a second operand only to compute with it.
  if (passage.is_atomic && !passage.value_operand && site.access.value != nullptr &&
      llvm::cast<llvm::CallBase>(instruction).arg_size() > 1)
    passage.value_operand = 1;
  find_parts(site, passage);
  passage.grain = grain_of(passage);
  return passage;
}

bool moves_only_handles(const llvm::Instruction& instruction) {
  if (builtin_name(instruction) == "wait_group_events") return true;
  return llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction) &&
         llvm::getLoadStoreType(const_cast<llvm::Instruction*>(&instruction))->isTargetExtTy();
}

}  // namespace

std::optional<uint64_t> Passage::fixed_size() const {
  const auto* bytes = llvm::dyn_cast<llvm::ConstantInt>(size);
  return bytes != nullptr ? std::optional(bytes->getZExtValue()) : std::nullopt;
}

Traffic traffic_of(const Sites& sites, Origins& origins, llvm::DenseSet<const llvm::Instruction*> own) {
  Traffic traffic;
  traffic.own = std::move(own);
  for (const Site& site : sites.list) {
    if (moves_only_handles(*site.instruction)) continue;
    llvm::Instruction*& marker = traffic.before_guard[site.instruction];
    if (marker == nullptr) {
      Builder builder(site.first);
      marker = builder.Insert(new llvm::FreezeInst(builder.getInt64(0)));
    }
    if (site.size != nullptr) traffic.passages[site.instruction].push_back(passage_of(site, origins));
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
      llvm::Value* size = traffic.passages.find(call)->second.front().size;
      Builder builder(call);
      for_own_indices(builder, *call, [&](llvm::Value* source, llvm::Value* target) {
        llvm::Value* to = builder.CreatePtrAdd(call->getArgOperand(0), builder.CreateMul(target, size));
        llvm::Value* from = builder.CreatePtrAdd(call->getArgOperand(1), builder.CreateMul(source, size));
        builder.CreateMemCpy(to, llvm::Align(1), from, llvm::Align(1), size);
      });
      call->replaceAllUsesWith(llvm::Constant::getNullValue(call->getType()));
    }
  }
  for (llvm::CallBase* call : calls) call->eraseFromParent();
  return sites;
}

void for_own_elements(const Passages& copy,
                      llvm::function_ref<void(Builder&, const Whereabouts&, const Whereabouts&)> body) {
  auto& call = llvm::cast<llvm::CallBase>(*copy.front().instruction);
  llvm::Instruction* barrier = call.getNextNode();
  while (!waits_for_others(*barrier)) barrier = barrier->getNextNode();
  Builder builder(barrier->getNextNode());
  for_own_indices(builder, call, [&](llvm::Value* source, llvm::Value* target) {
    const auto element = [&](const Passage& side, llvm::Value* index) {
      return side.place.plus(builder, builder.CreateMul(index, side.size));
    };
    const Whereabouts from = element(copy.front(), source);
    body(builder, from, element(copy.back(), target));
  });
}

void for_own_indices(Builder& builder, llvm::CallBase& call,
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
  llvm::Value* count = wide(2);
  // PoCL 3.1 crashes in a loop that starts at the work-item's rank and ends at 1, so all go round together.
  count_up(builder, builder.getInt64(0), count, number("KAUTOPSY_MEMBERS"), [&](llvm::Value* first) {
    llvm::Value* index = builder.CreateAdd(first, rank);
    only_if(builder, builder.CreateICmpULT(index, count), [&] {
      llvm::Value* source = in_side(1, index);
      body(source, in_side(0, index));
    });
  });
}

}  // namespace kautopsy::instrument
