#include "instrument/checks/pointer_sources.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

#include "instrument/ir/address_spaces.h"
#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

// No object lies this close to null.
constexpr uint64_t null_page = 4096;

PointerSource without_object(Builder& builder, llvm::Value* object, llvm::Value* address) {
  PointerSource origin;
  for (const auto part : PointerSource::parts) origin.*part = builder.getInt64(0);
  origin.object = object;
  origin.offset = address;
  return origin;
}

PointerSource chosen(Builder& builder, llvm::Value* condition, const PointerSource& first,
                     const PointerSource& second) {
  PointerSource origin = first;
  for (const auto part : PointerSource::parts) {
    if (first.*part != second.*part)
      origin.*part = builder.CreateSelect(condition, first.*part, second.*part);
  }
  return origin;
}

llvm::Value* address_of(Builder& builder, llvm::Value* pointer) {
  return builder.CreatePtrToInt(pointer, builder.getInt64Ty());
}

// A note in the shadow is the stored address with this mixed in. So it counts only while that address is
// there, and whatever else overwrites the pointer need not erase it.
llvm::Value* mark_of(Builder& builder, llvm::Value* object) {
  return builder.CreateShl(builder.CreateAdd(object, builder.getInt64(1)), 48);
}

// The pointer that an integer is an offset from: one side of a sum, or the left of a difference.
llvm::Value* pointer_behind(llvm::Value* integer, unsigned depth = 0) {
  auto* operation = llvm::dyn_cast<llvm::Operator>(integer);
  if (operation == nullptr || depth > 8) return nullptr;
  const auto side = [&](unsigned index) { return pointer_behind(operation->getOperand(index), depth + 1); };
  switch (operation->getOpcode()) {
    case llvm::Instruction::PtrToInt: return operation->getOperand(0);
    case llvm::Instruction::Sub: return side(1) == nullptr ? side(0) : nullptr;
    case llvm::Instruction::And: {  // a mask that rounds, not one that takes the low bits
      const auto* mask = llvm::dyn_cast<llvm::ConstantInt>(operation->getOperand(1));
      return mask != nullptr && mask->isNegative() ? side(0) : nullptr;
    }
    case llvm::Instruction::Add:
    case llvm::Instruction::Or: {
      llvm::Value* left = side(0);
      llvm::Value* right = side(1);
      if (left != nullptr && right != nullptr) return nullptr;
      return left != nullptr ? left : right;
    }
    default: return nullptr;
  }
}

}  // namespace

PointerSource PointerSources::of(llvm::Value* pointer) {
  if (const auto known = known_.find(pointer); known != known_.end()) return known->second;
  const PointerSource origin = derive(pointer);
  return known_[pointer] = origin;
}

PointerSource PointerSources::derive(llvm::Value* pointer) {
  if (const auto* object = frame_->objects().find(pointer); object != frame_->objects().end())
    return object->second.origin;
  if (auto* merge = llvm::dyn_cast<llvm::PHINode>(pointer)) return at_merge(*merge);
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(pointer);
  Builder builder(instruction != nullptr ? instruction->getNextNode() : frame_->entry_point());
  // A struct that is passed by value is only read once, into a variable.
  if (llvm::isa<llvm::ConstantData, llvm::FreezeInst, llvm::Argument>(pointer))
    return without_object(builder, builder.getInt64(null_object), builder.getInt64(0));
  if (auto* address = llvm::dyn_cast<llvm::GEPOperator>(pointer)) return after_offset(builder, *address);
  if (auto* cast = llvm::dyn_cast<llvm::AddrSpaceCastOperator>(pointer)) return of(cast->getPointerOperand());
  if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(pointer))
    return chosen(builder, choice->getCondition(), of(choice->getTrueValue()), of(choice->getFalseValue()));
  if (auto* load = llvm::dyn_cast<llvm::LoadInst>(pointer)) return from_memory(builder, *load);
  if (llvm::Operator::getOpcode(pointer) == llvm::Instruction::IntToPtr)
    return from_integer(builder, *llvm::cast<llvm::Operator>(pointer));
  if (builtin_name(*pointer).starts_with("__to_")) {
    const PointerSource null = without_object(builder, builder.getInt64(null_object), builder.getInt64(0));
    return chosen(builder, builder.CreateIsNull(pointer), null, of(instruction->getOperand(0)));
  }
  return by_address(builder, pointer, nullptr);
}

// In integers of its own, since the compiler may assume that a pointer stays inside its object.
PointerSource PointerSources::after_offset(Builder& builder, llvm::GEPOperator& address) {
  PointerSource origin = of(address.getPointerOperand());
  const llvm::DataLayout& layout = frame_->function().getDataLayout();
  const unsigned bits = layout.getIndexTypeSizeInBits(address.getType());
  llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> terms;
  llvm::APInt fixed(bits, 0);
  address.collectOffset(layout, bits, terms, fixed);
  const auto advance = [&](llvm::Value* bytes) {
    origin.offset = origin.offset == builder.getInt64(0) ? bytes : builder.CreateAdd(origin.offset, bytes);
  };
  for (const auto& [index, scale] : terms)
    advance(builder.CreateMul(builder.CreateSExtOrTrunc(index, builder.getInt64Ty()),
                              builder.getInt64(scale.getSExtValue())));
  if (!fixed.isZero()) advance(builder.getInt64(fixed.getSExtValue()));
  return origin;
}

PointerSource PointerSources::at_merge(llvm::PHINode& merge) {
  Builder builder(&merge);
  PointerSource origin;
  for (const auto part : PointerSource::parts)
    origin.*part = builder.CreatePHI(builder.getInt64Ty(), merge.getNumIncomingValues());
  merges_.push_back(&merge);
  return origin;
}

PointerSource PointerSources::from_integer(Builder& builder, llvm::Operator& cast) {
  llvm::Value* source = pointer_behind(cast.getOperand(0));
  if (source == nullptr) return by_address(builder, &cast, nullptr);
  PointerSource origin = of(source);
  origin.offset = builder.CreateAdd(
      origin.offset, builder.CreateSub(address_of(builder, &cast), address_of(builder, source)));
  return origin;
}

PointerSource PointerSources::from_memory(Builder& builder, llvm::LoadInst& load) {
  if (!may_be_shadowed(load.getPointerOperand())) return by_address(builder, &load, nullptr);
  reads_notes_ = true;
  llvm::Value* place = note_place(builder, load.getPointerOperand());
  llvm::Value* note = builder.CreateAlignedLoad(builder.getInt64Ty(), place, load.getAlign());
  ends_[&load] = llvm::cast<llvm::Instruction>(note);
  return by_address(builder, &load, builder.CreateXor(note, address_of(builder, &load)));
}

// A note outranks lying inside an object, and that outranks lying just behind one.
PointerSource PointerSources::by_address(Builder& builder, llvm::Value* pointer, llvm::Value* note) {
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  llvm::Value* address = address_of(builder, pointer);
  llvm::SmallVector<PointerSource> candidates;
  for (const auto& [base, object] : frame_->objects()) {
    if (!object.may_be_stored) continue;
    const unsigned own = base->getType()->getPointerAddressSpace();
    if (own != space && (space != spir::generic_space || own == spir::constant_space)) continue;
    llvm::Value* start = address_of(builder, builder.CreateAddrSpaceCast(base, pointer->getType()));
    candidates.emplace_back(object.origin).offset = builder.CreateSub(address, start);
  }
  PointerSource origin = outside_of_objects(builder, pointer);
  const auto prefer = [&](const auto& matches) {
    for (const PointerSource& candidate : candidates)
      origin = chosen(builder, matches(candidate), candidate, origin);
  };
  llvm::Value* is_unknown = builder.CreateICmpEQ(origin.object, builder.getInt64(unknown_object));
  prefer([&](const PointerSource& at) {
    return builder.CreateAnd(builder.CreateICmpEQ(at.offset, at.above), is_unknown);
  });
  prefer([&](const PointerSource& at) {
    return builder.CreateICmpULT(builder.CreateAdd(at.offset, at.below),
                                 builder.CreateAdd(at.above, at.below));
  });
  if (note != nullptr)
    prefer([&](const PointerSource& at) { return builder.CreateICmpEQ(note, mark_of(builder, at.object)); });
  return origin;
}

PointerSource PointerSources::outside_of_objects(Builder& builder, llvm::Value* pointer) {
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  llvm::Value* address = address_of(builder, pointer);
  llvm::Value* is_null = builder.CreateICmpULT(address, builder.getInt64(null_page));
  const PointerSource unknown = without_object(
      builder, builder.CreateSelect(is_null, builder.getInt64(null_object), builder.getInt64(unknown_object)),
      address);
  if (space != spir::global_space && space != spir::generic_space) return unknown;

  const auto range = [&](uint64_t end) {
    return call_builtin(builder, "kautopsy_shared_range", builder.getInt64Ty(),
                        {frame_->ranges(), address, builder.getInt64(end)});
  };
  llvm::Value* begin = range(0);
  PointerSource shared =
      without_object(builder, builder.getInt64(shared_object), builder.CreateSub(address, begin));
  shared.start = begin;
  shared.above = builder.CreateSub(range(1), begin);
  return chosen(builder, builder.CreateIsNull(begin), unknown, shared);
}

bool PointerSources::may_be_shadowed(llvm::Value* pointer) const {
  const unsigned space = pointer->getType()->getPointerAddressSpace();
  if (space == spir::global_space || space == spir::constant_space) return false;
  const auto is_shadowed = [](const auto& entry) {
    return !llvm::cast<llvm::Constant>(entry.second.origin.shadow)->isNullValue();
  };
  const auto* object = frame_->objects().find(llvm::getUnderlyingObject(pointer, 0));
  return object != frame_->objects().end() ? is_shadowed(*object)
                                           : llvm::any_of(frame_->objects(), is_shadowed);
}

// In an object without a shadow this is the pointer's own place.
llvm::Value* PointerSources::note_place(Builder& builder, llvm::Value* pointer) {
  return builder.CreatePtrAdd(pointer, of(pointer).shadow);
}

// Without a shadow, the address is written once more as it is.
void PointerSources::note_store(llvm::StoreInst& store) {
  llvm::Value* target = store.getPointerOperand();
  if (!store.getValueOperand()->getType()->isPointerTy() || !may_be_shadowed(target)) return;
  const PointerSource stored = of(store.getValueOperand());
  Builder builder(store.getNextNode());
  llvm::Value* has_no_shadow = builder.CreateIsNull(of(target).shadow);
  llvm::Value* mark =
      builder.CreateSelect(has_no_shadow, builder.getInt64(0), mark_of(builder, stored.object));
  llvm::Value* note = builder.CreateXor(address_of(builder, store.getValueOperand()), mark);
  ends_[&store] = builder.CreateAlignedStore(note, note_place(builder, target), store.getAlign());
}

// Without a shadow at the target, the same bytes are copied again.
void PointerSources::note_copy(llvm::MemTransferInst& copy) {
  if (!llvm::isa<llvm::MemCpyInst>(copy) || !may_be_shadowed(copy.getRawDest()) ||
      !may_be_shadowed(copy.getRawSource()))
    return;
  llvm::Value* to = of(copy.getRawDest()).shadow;
  llvm::Value* from = of(copy.getRawSource()).shadow;
  Builder builder(copy.getNextNode());
  from = builder.CreateSelect(builder.CreateIsNull(to), to, from);
  ends_[&copy] =
      builder.CreateMemCpy(builder.CreatePtrAdd(copy.getRawDest(), to), llvm::Align(1),
                           builder.CreatePtrAdd(copy.getRawSource(), from), llvm::Align(1), copy.getLength());
}

void PointerSources::complete_merges() {
  for (; completed_merges_ < merges_.size(); ++completed_merges_) {
    llvm::PHINode* merge = merges_[completed_merges_];
    const PointerSource origin = of(merge);
    for (const llvm::Use& incoming : merge->incoming_values()) {
      const PointerSource source = of(incoming);
      for (const auto part : PointerSource::parts)
        llvm::cast<llvm::PHINode>(origin.*part)->addIncoming(source.*part, merge->getIncomingBlock(incoming));
    }
  }
}

void PointerSources::finish() {
  complete_merges();
  if (!reads_notes_) return;
  std::vector<llvm::Instruction*> writes;
  for (llvm::Instruction& instruction : llvm::instructions(frame_->function())) {
    if (llvm::isa<llvm::StoreInst, llvm::MemTransferInst>(instruction)) writes.push_back(&instruction);
  }
  for (llvm::Instruction* write : writes) {
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(write)) {
      note_store(*store);
    } else {
      note_copy(*llvm::cast<llvm::MemTransferInst>(write));
    }
  }
  complete_merges();
}

}  // namespace kautopsy::instrument
