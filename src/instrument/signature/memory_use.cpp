#include "instrument/signature/memory_use.h"

#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

namespace kautopsy::instrument {
namespace {

// As SPIR, NVPTX and AMDGPU all number them.
constexpr unsigned private_space = 0;
constexpr unsigned local_space = 3;

bool is_object(const llvm::Value& value) {
  if (llvm::isa<llvm::Argument>(value))
    return value.getType()->isPointerTy() || value.getType()->isTargetExtTy();
  return llvm::isa<llvm::AllocaInst, llvm::GlobalVariable>(value);
}

Place indexed(Place place, const llvm::Value& index, int64_t scale) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(&index);
  int64_t bytes = 0;
  if (constant == nullptr || llvm::MulOverflow(constant->getSExtValue(), scale, bytes) != 0)
    return place.stepping(scale);
  return place.moved(bytes);
}

// An index into an array of numbers is taken to stay inside it, unless it is an open end: `float rest[1]`.
Place stepped(Place place, const llvm::GEPOperator& step, const llvm::DataLayout& layout) {
  const llvm::ArrayType* array = nullptr;
  for (auto level = llvm::gep_type_begin(step); level != llvm::gep_type_end(step); ++level) {
    const llvm::Value& index = *level.getOperand();
    if (llvm::StructType* record = level.getStructTypeOrNull()) {
      const auto member = static_cast<unsigned>(llvm::cast<llvm::ConstantInt>(index).getZExtValue());
      place = place.moved(
          static_cast<int64_t>(layout.getStructLayout(record)->getElementOffset(member).getFixedValue()));
    } else {
      const auto size = static_cast<int64_t>(level.getSequentialElementStride(layout).getFixedValue());
      if (array != nullptr && array->getNumElements() > 1 && !llvm::isa<llvm::ConstantInt>(index) &&
          !array->getElementType()->isAggregateType()) {
        place.span += static_cast<int64_t>(array->getNumElements() - 1) * size;
      } else {
        place = indexed(place, index, size);
      }
    }
    array = llvm::dyn_cast<llvm::ArrayType>(level.getIndexedType());
  }
  return place;
}

// The distance between two pointers into one object leads to none.
bool is_distance(const llvm::User& operation, const Places& places) {
  return llvm::Operator::getOpcode(&operation) == llvm::Instruction::Sub && places.size() == 1 &&
         llvm::all_of(operation.operands(), llvm::IsaPred<llvm::PtrToIntOperator>);
}

}  // namespace

bool is_device_memory(const llvm::Value& object) {
  if (!object.getType()->isPointerTy()) return object.getType()->isTargetExtTy();
  const unsigned space = object.getType()->getPointerAddressSpace();
  return space != private_space && space != local_space;
}

MemoryUse::MemoryUse(const llvm::Function& kernel) : layout_(&kernel.getParent()->getDataLayout()) {
  std::vector<const llvm::Instruction*> unknown_calls;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (const std::optional<Accesses> accesses = accesses_of(instruction)) {
      llvm::append_range(accesses_, *accesses);
    } else {
      unknown_calls.push_back(&instruction);
    }
  }
  for (const Access& access : accesses_) {
    if (access.is_result) reads_[access.instruction] = &access;
  }
  follow_pointers(kernel);
  find_escapes(unknown_calls);
  for (const Access& access : accesses_) {
    for (const Place& place : places_of(access)) touches_[place.object].push_back({&access, place});
  }
}

std::span<const Handling> MemoryUse::touches_of(const llvm::Value& object) const {
  const auto found = touches_.find(&object);
  return found != touches_.end() ? found->second : std::span<const Handling>();
}

bool MemoryUse::follows_pointers() const {
  return llvm::any_of(accesses_, [&](const Access& access) {
    const llvm::Value& pointer = *access.address.pointer;
    return is_device_memory(pointer) && !llvm::isa<llvm::Constant>(pointer) && places_of(access).empty();
  });
}

Places MemoryUse::places_of(const llvm::Value& pointer) const {
  if (is_object(pointer)) return {{&pointer}};
  if (const auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(&pointer)) return derive(*expression);
  return pointers_.lookup(&pointer);
}

Places MemoryUse::places_at(const Address& address, const Access& access) const {
  Places places = places_of(*address.pointer);
  for (Place& place : places) {
    if (address.index != nullptr) place = indexed(place, *address.index, address.scale);
    if (access.repeats) place = place.stepping(access.size);
  }
  return places;
}

Places MemoryUse::derive(const llvm::User& operation) const {
  if (const Access* read = read_of(operation)) return pointers_read_by(*read);
  if (const auto* step = llvm::dyn_cast<llvm::GEPOperator>(&operation)) {
    Places places = places_of(*step->getPointerOperand());
    for (Place& place : places) place = stepped(place, *step, *layout_);
    return places;
  }
  const llvm::Type& type = *operation.getType();
  if (type.isVoidTy() || type.isFPOrFPVectorTy() || llvm::isa<llvm::CmpInst>(operation)) return {};
  const bool is_call = llvm::isa<llvm::CallBase>(operation);
  Places places;
  for (const llvm::Value* operand : operation.operands()) {
    // An image's width is no address.
    if (!is_call || type.isPointerTy() || operand->getType()->isIntOrIntVectorTy())
      merge(places, places_of(*operand));
  }
  if (is_distance(operation, places)) return {};
  if (is_call || llvm::Instruction::isBinaryOp(llvm::Operator::getOpcode(&operation))) {
    for (Place& place : places) place = place.stepping(1);
  }
  return places;
}

Places MemoryUse::pointers_read_by(const Access& access) const {
  Places pointers;
  if (is_floating(access.number)) return pointers;
  for (const Place& place : places_of(access)) {
    const auto kept = kept_.find(place.object);
    if (kept == kept_.end()) continue;
    for (const auto& [pointer, where] : kept->second) {
      if (may_overlap(place, access.size, where, layout_->getPointerSize()))
        merge(pointers, places_of(*pointer));
    }
  }
  return pointers;
}

bool MemoryUse::keep(const llvm::Value* pointer, const Place& place) {
  const auto [entry, is_new] = kept_[place.object].emplace(pointer, place);
  return is_new || widen(entry->second, place);
}

bool MemoryUse::keep_pointers_written_by(const Access& access) {
  bool grew = false;
  if (access.written == Written::value && !places_of(*access.value).empty()) {
    const bool is_single = access.size <= layout_->getPointerSize();
    for (const Place& place : places_of(access))
      grew = keep(access.value, is_single ? place : place.stepping(1)) || grew;
  }
  if (access.written != Written::copy) return grew;
  for (const Place& source : sources_of(access)) {
    const auto kept = kept_[source.object];  // a copy, since the source may be the destination too
    for (const auto& [pointer, where] : kept) {
      if (!may_overlap(source, access.size, where, layout_->getPointerSize())) continue;
      for (const Place& place : places_of(access))
        grew = keep(pointer, translated(where, source, place)) || grew;
    }
  }
  return grew;
}

void MemoryUse::follow_pointers(const llvm::Function& kernel) {
  for (bool grew = true; grew;) {
    grew = false;
    for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
      const Places places = derive(instruction);
      if (!places.empty()) grew = merge(pointers_[&instruction], places) || grew;
    }
    for (const Access& access : accesses_) grew = keep_pointers_written_by(access) || grew;
  }
}

void MemoryUse::escape(const llvm::Value& pointer) {
  for (const Place& place : places_of(pointer)) {
    if (!escaped_.insert(place.object).second) continue;
    for (const llvm::Value* inner : llvm::make_first_range(kept_[place.object])) escape(*inner);
  }
}

void MemoryUse::find_escapes(std::span<const llvm::Instruction* const> unknown_calls) {
  for (const llvm::Instruction* call : unknown_calls) {
    for (const llvm::Value* argument : call->operands()) escape(*argument);
  }
  for (const Access& access : accesses_) {
    if (!access.writes()) continue;
    const Places places = places_of(access);
    const auto is_outside = [](const Place& place) { return is_device_memory(*place.object); };
    if (!places.empty() && llvm::none_of(places, is_outside)) continue;
    if (access.value != nullptr) escape(*access.value);
    if (access.written != Written::copy) continue;
    for (const Place& source : sources_of(access)) {
      for (const llvm::Value* inner : llvm::make_first_range(kept_[source.object])) escape(*inner);
    }
  }
}

}  // namespace kautopsy::instrument
