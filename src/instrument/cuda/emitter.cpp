#include "instrument/cuda/emitter.h"

#include <llvm/ADT/StringSwitch.h>

namespace kautopsy::instrument::cuda {

using threads::ThreadView;

namespace {

// Cooperative groups keep what their warps exchange there.
llvm::GlobalVariable* reserved_shared_memory(llvm::Module& module) {
  constexpr StringRef name = "kautopsy.reserved";
  if (llvm::GlobalVariable* known = module.getNamedGlobal(name)) return known;
  Type* type = llvm::ArrayType::get(Type::getInt64Ty(module.getContext()), 128);
  return new llvm::GlobalVariable(module, type, false, llvm::GlobalValue::LinkOnceODRLinkage,
                                  llvm::UndefValue::get(type), name, nullptr,
                                  llvm::GlobalValue::NotThreadLocal, shared_address_space);
}

}  // namespace

StringRef callee_name(const llvm::CallBase& call) {
  const auto* callee = llvm::dyn_cast<llvm::Function>(call.getCalledOperand());
  return callee != nullptr ? callee->getName() : "";
}

StringRef simulator_entry(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  StringRef name = call != nullptr ? callee_name(*call) : "";
  return name.consume_front(simulator_prefix) ? name : "";
}

void replace(llvm::Instruction& old, Value* value) {
  if (!old.getType()->isVoidTy())
    old.replaceAllUsesWith(value != nullptr ? value : llvm::Constant::getNullValue(old.getType()));
  old.eraseFromParent();
}

llvm::AllocaInst* Emitter::variable(Type* type) {
  llvm::BasicBlock& entry = GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

Value* Emitter::as(Type* type, Value* value) {
  Type* from = value->getType();
  if (from == type) return value;
  if (from->isPointerTy() && type->isPointerTy()) return CreateAddrSpaceCast(value, type);
  const auto integer_like = [&](Type* other) {
    return getIntNTy(
        other->isPointerTy() ? 64 : static_cast<unsigned>(other->getPrimitiveSizeInBits().getFixedValue()));
  };
  Value* bits = CreateZExtOrTrunc(CreateBitOrPointerCast(value, integer_like(from)), integer_like(type));
  return CreateBitOrPointerCast(bits, type);
}

Values Emitter::split(Value* whole, Type* part, size_t count) {
  if (count == 1) return {as(part, whole)};
  const unsigned width = part->getScalarSizeInBits();
  Value* bits = as(getIntNTy(static_cast<unsigned>(width * count)), whole);
  Values parts;
  for (size_t index = 0; index < count; ++index) parts.push_back(as(part, CreateLShr(bits, index * width)));
  return parts;
}

Value* Emitter::join(ArrayRef<Value*> parts, Type* part) {
  if (parts.size() == 1) return as(part, parts.front());
  const unsigned width = part->getScalarSizeInBits();
  Type* whole = getIntNTy(static_cast<unsigned>(width * parts.size()));
  Value* bits = as(whole, as(part, parts.front()));
  for (size_t index = 1; index < parts.size(); ++index)
    bits = CreateOr(bits, CreateShl(as(whole, as(part, parts[index])), index * width));
  return bits;
}

llvm::CallInst* Emitter::call(const llvm::Twine& name, Type* result, ArrayRef<Value*> arguments) {
  llvm::SmallVector<Type*> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  llvm::CallInst* made = CreateCall(
      module().getOrInsertFunction(name.str(), llvm::FunctionType::get(result, types, false)), arguments);
  made->setDoesNotThrow();
  return made;
}

llvm::CallInst* Emitter::pure_call(const llvm::Twine& name, Type* result, ArrayRef<Value*> arguments) {
  llvm::CallInst* made = call(name, result, arguments);
  made->setDoesNotAccessMemory();
  made->addFnAttr(llvm::Attribute::WillReturn);
  return made;
}

llvm::CallInst* Emitter::ask(StringRef entry, Type* result, ArrayRef<Value*> arguments) {
  llvm::CallInst* made = call(simulator_prefix + entry, result, arguments);
  made->getCalledFunction()->addFnAttr(llvm::Attribute::NonLazyBind);
  return made;
}

Value* Emitter::special_register(StringRef name) {
  const auto [family, axis] = name.split('.');
  const size_t triple = llvm::StringSwitch<size_t>(family)
                            .Case("tid", offsetof(ThreadView, thread))
                            .Case("ctaid", offsetof(ThreadView, block))
                            .Case("ntid", offsetof(ThreadView, block_size))
                            .Case("nctaid", offsetof(ThreadView, grid_size))
                            .Default(SIZE_MAX);
  if (triple != SIZE_MAX && axis.size() == 1 && axis >= "x")
    return view(triple + (sizeof(uint32_t) * (axis[0] - 'x')));
  if (name == "laneid") return lane();
  if (name == "warpid") return CreateLShr(view(offsetof(ThreadView, index)), 5);
  if (name == "warpsize") return number(threads::warp_size);
  if (name == "nwarpid") return number(64);
  if (name == "nsmid") return number(1);
  if (name == "smid" || name == "gridid") return number(0);
  if (name == "dynamic_smem_size") return view(offsetof(ThreadView, dynamic_shared_size));
  if (name == "clock" || name == "clock64" || name == "globaltimer") return ask("clock", getInt64Ty());
  if (name == "envreg1" || name == "envreg2")
    return split(wide_view(offsetof(ThreadView, grid_workspace)), getInt32Ty(), 2)[name == "envreg1" ? 1 : 0];
  if (name == "reserved_smem_offset_1") return word(reserved_shared_memory(module()));
  if (!name.consume_front("lanemask")) return nullptr;
  name = name.drop_front();
  Value* own = CreateShl(number(1), lane());
  Value* lower = CreateSub(own, number(1));
  if (name == "eq") return own;
  if (name == "lt" || name == "ge") return name == "lt" ? lower : CreateNot(lower);
  return name == "le" ? CreateOr(lower, own) : CreateNot(CreateOr(lower, own));
}

Value* Emitter::pointer(Value* address, bool is_shared) {
  if (!is_shared || address->getType()->isPointerTy()) return as(getPtrTy(), address);
  Value* base = wide(wide_view(offsetof(ThreadView, shared)));
  return as(getPtrTy(), CreateAdd(base, CreateSExt(CreateSub(word(address), word(base)), getInt64Ty())));
}

llvm::SyncScope::ID Emitter::scope(threads::Scope reach) {
  return reach == threads::Scope::block ? getContext().getOrInsertSyncScopeID("block")
                                        : llvm::SyncScope::ID{llvm::SyncScope::System};
}

Value* Emitter::barrier(threads::BarrierKind kind, Value* id, Value* count, Value* holds) {
  const auto given = [&](Value* value) { return value != nullptr ? word(value) : number(0); };
  Value* result =
      ask("barrier", getInt32Ty(), {no_site(), number(kind), given(id), given(count), given(holds)});
  return kind > threads::BarrierKind::count ? CreateIsNotNull(result) : result;
}

Value* Emitter::warp(threads::WarpOp op, Value* mask, Value* value, Value* lane, Value* clamp) {
  const auto given = [&](Value* operand) { return operand != nullptr ? word(operand) : number(0); };
  return CreateExtractValue(
      ask("warp", llvm::StructType::get(getInt64Ty(), getInt64Ty()),
          {no_site(), number(op), given(mask), value != nullptr ? wide(value) : getInt64(0), given(lane),
           given(clamp), number(0)}),
      0);
}

}  // namespace kautopsy::instrument::cuda
