#include "instrument/checks/twin_frame.h"

#include <llvm/IR/InstIterator.h>

#include "instrument/checks/sites.h"
#include "instrument/front/source_names.h"
#include "instrument/ir/address_spaces.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

bool holds_pointers(const llvm::Type& type) {
  return type.isPointerTy() ||
         llvm::any_of(type.subtypes(), [](const llvm::Type* part) { return holds_pointers(*part); });
}

// A variable that holds pointers is followed by a shadow of its own size, for their origins.
bool needs_shadow(const llvm::Value& variable, const llvm::DataLayout& layout) {
  if (layout.getPointerSize() != sizeof(uint64_t)) return false;
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&variable))
    return holds_pointers(*local->getAllocatedType());
  const auto& global = llvm::cast<llvm::GlobalVariable>(variable);
  return global.getAddressSpace() == spir::local_space && holds_pointers(*global.getValueType());
}

void add_shadow(Builder& builder, llvm::AllocaInst& variable, uint64_t size) {
  variable.setAllocatedType(llvm::ArrayType::get(variable.getAllocatedType(), 2));
  builder.CreateMemSet(builder.CreatePtrAdd(&variable, builder.getInt64(size)), builder.getInt8(0), size,
                       llvm::Align(1));
}

llvm::GlobalVariable& twice_as_large(llvm::GlobalVariable& variable) {
  llvm::Type* type = llvm::ArrayType::get(variable.getValueType(), 2);
  auto* larger = new llvm::GlobalVariable(*variable.getParent(), type, false, variable.getLinkage(),
                                          llvm::UndefValue::get(type), "", nullptr,
                                          variable.getThreadLocalMode(), spir::local_space);
  larger->setAlignment(variable.getAlign());
  return *larger;
}

// Built-ins do not keep their pointers, though their declarations do not say so.
bool may_be_stored(const llvm::Value& pointer, llvm::SmallPtrSetImpl<const llvm::Value*>& seen) {
  if (!seen.insert(&pointer).second) return false;
  return llvm::any_of(pointer.users(), [&](const llvm::User* user) {
    if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(user))
      return store->getValueOperand() == &pointer;
    if (llvm::isa<llvm::PtrToIntOperator, llvm::ConstantAggregate, llvm::GlobalVariable>(user)) return true;
    return !llvm::isa<llvm::LoadInst>(user) && user->getType()->isPointerTy() && may_be_stored(*user, seen);
  });
}

llvm::Function& with_parameters(llvm::Function& old, llvm::ArrayRef<llvm::Type*> types) {
  auto* type = llvm::FunctionType::get(old.getReturnType(), types, false);
  llvm::Function* function = llvm::Function::Create(type, old.getLinkage(), "", old.getParent());
  function->copyAttributesFrom(&old);
  function->copyMetadata(&old, 0);
  return *function;
}

void move_body(llvm::Function& from, llvm::Function& to) {
  to.splice(to.begin(), &from);
  for (auto [old, now] : llvm::zip(from.args(), to.args())) old.replaceAllUsesWith(&now);
}

std::vector<llvm::Value*> variables_of(llvm::Function& kernel) {
  std::vector<llvm::Value*> variables;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (llvm::isa<llvm::AllocaInst>(instruction)) variables.push_back(&instruction);
  }
  for (llvm::GlobalVariable& variable : kernel.getParent()->globals()) variables.push_back(&variable);
  return variables;
}

}  // namespace

TwinFrame::TwinFrame(llvm::Function& kernel, const store::TwinRequest& request, uint64_t largest_alignment,
                     Twin& twin)
    : twin_(&twin) {
  Builder builder(&kernel.getEntryBlock(), kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  std::vector<llvm::Type*> types = kernel.getFunctionType()->params();
  types.resize(
      types.size() + (2 * twin.bounded.size()) + llvm::divideCeil(twin.bounded.size(), bans_per_word),
      builder.getInt64Ty());
  const size_t first_extent = types.size();
  types.resize(types.size() + (3 * twin.images.size()), builder.getInt64Ty());
  if (twin.shadows.exist) add_shadow_types(builder, request.has_global_arena, types);
  types.resize(types.size() + 2, builder.getPtrTy(spir::global_space));
  function_ = &with_parameters(kernel, types);
  if (twin.shadows.exist) {
    function_->addParamAttr(
        shadow_parameters_ + static_cast<unsigned>(ShadowParameter::arena),
        llvm::Attribute::getWithAlignment(builder.getContext(), llvm::Align(largest_grain)));
  }
  const std::vector<uint32_t>& pooled = request.pooled;
  twin.takes_ranges = !pooled.empty();

  for (const auto [number, index] : llvm::enumerate(twin.bounded)) {
    const auto pool = std::ranges::find(pooled, index);
    add_parameter(builder, *kernel.getArg(index), number,
                  pool == pooled.end() ? 0 : 1 + (pool - pooled.begin()));
    if (kernel.getArg(index)->getType()->getPointerAddressSpace() != spir::local_space) continue;
    function_->removeParamAttr(index, llvm::Attribute::Alignment);
    const uint64_t own = kernel.getParamAlign(index).valueOrOne().value();
    function_->addParamAttr(index, llvm::Attribute::getWithAlignment(
                                       builder.getContext(), llvm::Align(std::max(own, largest_alignment))));
  }
  add_images(builder, kernel, first_extent);
  for (llvm::Value* variable : variables_of(kernel)) add_variable(builder, *variable, largest_alignment);
  entry_point_ = builder.Insert(new llvm::FreezeInst(builder.getInt64(0)));
  move_body(kernel, *function_);
}

void TwinFrame::add_shadow_types(Builder& builder, bool has_global_arena, std::vector<llvm::Type*>& types) {
  llvm::Type* global = builder.getPtrTy(spir::global_space);
  llvm::Type* number = builder.getInt64Ty();
  for (const uint32_t index : twin_->bounded) {
    buffer_parameters_.push_back(static_cast<unsigned>(types.size()));
    if (types[index]->getPointerAddressSpace() != spir::local_space)
      types.insert(types.end(), {global, number, number, number, number});
  }
  shadow_parameters_ = static_cast<unsigned>(types.size());
  types.insert(types.end(),
               {global, number, has_global_arena ? global : builder.getPtrTy(spir::local_space), number});
}

FrameObject& TwinFrame::add_object(Builder& builder, llvm::Value& original, llvm::Value& base) {
  llvm::SmallPtrSet<const llvm::Value*, 16> seen;
  FrameObject& object = objects_[&base];
  object.may_be_stored = may_be_stored(original, seen);
  for (const auto part : PointerSource::parts) object.origin.*part = builder.getInt64(0);
  object.origin.object = builder.getInt64(twin_->objects.size());
  twin_->objects.push_back(describe_object(original));
  return object;
}

void TwinFrame::add_parameter(Builder& builder, llvm::Argument& original, size_t number, uint64_t list) {
  const auto extra = [&](size_t index) { return function_->arg_begin() + twin_->parameter_count + index; };
  if (list != 0) pools_.push_back(twin_->objects.size());
  llvm::Value* base = function_->getArg(original.getArgNo());
  PointerSource& origin = add_object(builder, original, *base).origin;
  origin.below = extra(2 * number);
  origin.above = extra((2 * number) + 1);
  if (base->getType()->getPointerAddressSpace() == spir::local_space) return;
  origin.start = builder.CreatePtrToInt(base, builder.getInt64Ty());
  llvm::Value* bans = builder.CreateLShr(extra((2 * twin_->bounded.size()) + (number / bans_per_word)),
                                         number % bans_per_word * ban_bits);
  origin.rules = builder.CreateOr(builder.CreateAnd(bans, ban_on_writes | ban_on_reads), list << ban_bits);
}

void TwinFrame::add_images(Builder& builder, llvm::Function& kernel, size_t first) {
  llvm::Argument* next = function_->arg_begin() + first;
  for (const uint32_t index : twin_->images) {
    for (llvm::Value*& pixels : add_object(builder, *kernel.getArg(index), *function_->getArg(index)).extent)
      pixels = next++;
  }
}

// Where a variable lies is the compiler's choice, so only offsets in it can be misaligned.
void TwinFrame::add_variable(Builder& builder, llvm::Value& variable, uint64_t alignment) {
  const std::optional<uint64_t> size = size_of_variable(variable, function_->getDataLayout());
  if (!size) throw Unsupported("it has a variable whose size is not known");
  const llvm::Align wanted(std::min(alignment, llvm::bit_floor(std::max<uint64_t>(*size, 1))));
  const bool is_shadowed = needs_shadow(variable, function_->getDataLayout());
  llvm::Value* base = &variable;
  if (auto* local = llvm::dyn_cast<llvm::AllocaInst>(base)) {
    local->setAlignment(std::max(local->getAlign(), wanted));
    if (is_shadowed) add_shadow(builder, *local, *size);
  } else {
    auto* global = llvm::cast<llvm::GlobalVariable>(base);
    global->setAlignment(std::max(global->getAlign().valueOrOne(), wanted));
    if (is_shadowed) base = &twice_as_large(*global);
  }
  PointerSource& origin = add_object(builder, variable, *base).origin;
  origin.above = builder.getInt64(*size);
  if (is_shadowed) origin.shadow = origin.above;
  twin_->objects.back().size = *size;
  if (base != &variable) variable.replaceAllUsesWith(base);
}

llvm::Value* TwinFrame::ranges() {
  twin_->takes_ranges = true;
  return function_->arg_end() - 2;
}

llvm::Value* TwinFrame::ranges_if_pooled() {
  return !pools_.empty() ? ranges() : llvm::Constant::getNullValue(report()->getType());
}

llvm::Function& TwinFrame::finish() {
  if (twin_->takes_ranges) return *function_;
  report()->replaceAllUsesWith(function_->arg_end() - 2);
  llvm::Function& shorter = with_parameters(*function_, function_->getFunctionType()->params().drop_back());
  move_body(*function_, shorter);
  return shorter;
}

}  // namespace kautopsy::instrument
