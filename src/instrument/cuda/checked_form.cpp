// Puts the simulator's checks around a function's accesses, branches and meetings.
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IntrinsicInst.h>

#include "instrument/cuda/forms.h"
#include "instrument/cuda/value_marks.h"

namespace kautopsy::instrument::cuda {
namespace {

using llvm::Instruction;
using threads::Site;

StringRef meeting_name(const llvm::CallInst& call) {
  const StringRef entry = simulator_entry(call);
  if (entry == "sync") return "__syncthreads";
  if (entry == "barrier") return "a barrier";
  if (entry == "warp")
    return llvm::cast<Constant>(call.getArgOperand(1))->isNullValue() ? "__syncwarp"
                                                                      : "an operation of the warp";
  return entry == "product" ? "mma" : entry;
}

// CUDA's guide starts a loop around atomicCAS() with a plain read, which the atomic then confirms or rejects.
void find_seeds(const llvm::AtomicCmpXchgInst& exchange, llvm::DenseMap<const Value*, uint64_t>& flags) {
  const Value* place = llvm::getUnderlyingObject(exchange.getPointerOperand(), 0);
  llvm::SmallSetVector<const Value*, 8> sources;
  sources.insert(exchange.getCompareOperand());
  for (size_t index = 0; index < sources.size(); ++index) {
    const auto* one = llvm::dyn_cast<Instruction>(sources[index]);
    if (one == nullptr) continue;
    if (llvm::isa<llvm::PHINode>(one) || one->isCast() || one->isShift() || one->isBitwiseLogicOp())
      sources.insert_range(one->operand_values());
    const auto* load = llvm::dyn_cast<llvm::LoadInst>(one);
    if (load != nullptr && llvm::getUnderlyingObject(load->getPointerOperand(), 0) == place)
      flags[load] = Site::is_atomic;
  }
}

// Whether the thread may wait for what it has read, or hand it to others that do.
bool may_read_flag(const llvm::LoadInst& load) {
  llvm::SmallSetVector<const Value*, 8> values;
  values.insert(&load);
  for (size_t index = 0; index < values.size(); ++index) {
    for (const llvm::User* user : values[index]->users()) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(user);
      if (llvm::isa<llvm::BranchInst, llvm::SwitchInst, llvm::ReturnInst, llvm::AtomicCmpXchgInst>(user) ||
          (call != nullptr && is_open_call(*call)))
        return true;
      const auto* store = llvm::dyn_cast<llvm::StoreInst>(user);
      if (store != nullptr && load.getType()->isIntegerTy() && !store->isVolatile() &&
          llvm::isa<llvm::AllocaInst, llvm::GlobalVariable>(
              llvm::getUnderlyingObject(store->getPointerOperand(), 0)))
        return true;
      values.insert(user);
    }
  }
  return false;
}

class Checks {
 public:
  Checks(llvm::Function& function, SourceFacts& facts, const CheckedForms& checked, bool is_entry)
      : function_(&function),
        facts_(&facts),
        checked_(&checked),
        marks_(facts),
        arguments_(is_entry ? function.getArg(0) : nullptr) {}

  void add();

 private:
  bool is_own(Value* pointer) const;
  Value* origin_of(Value* pointer, Instruction* place);
  Values place_of(Instruction& instruction, Value* pointer, SourceFacts::SiteFacts facts);
  void declare_variables();
  void note_lost_marks(Instruction& instruction, ArrayRef<Value*> values);
  void check_access(Instruction& instruction, const MemoryAccess& access);
  void check_sum(llvm::AtomicRMWInst& update, ArrayRef<Value*> place);
  void check_range(llvm::MemIntrinsic& call);
  void check_branch(Instruction& instruction, Value* condition);
  void check_entry(llvm::CallInst& call, StringRef entry);
  void check_call(llvm::CallInst& call);
  void check(Instruction& instruction);

  llvm::Function* function_;
  SourceFacts* facts_;
  const CheckedForms* checked_;
  ValueMarks marks_;
  Value* arguments_;
  llvm::DenseMap<Value*, Value*> origins_;
  std::vector<Instruction*> replaced_;
  std::vector<llvm::CallInst*> barriers_;
  llvm::DenseMap<const Value*, uint64_t> more_flags_;  // of sites
};

bool Checks::is_own(Value* pointer) const {
  const Value* origin = llvm::getUnderlyingObject(pointer, 0);
  const auto* variable = llvm::dyn_cast<llvm::AllocaInst>(origin);
  return origin == arguments_ || (variable != nullptr && variable->hasMetadata(own_memory_tag));
}

// As a word, which is there before `place`.
Value* Checks::origin_of(Value* pointer, Instruction* place) {
  Value* origin = only_origin(pointer);
  if (origin != nullptr) return Emitter(place).wide(origin);
  origin = llvm::getUnderlyingObject(pointer, 0);
  if (Value* known = origins_.lookup(origin)) return known;
  if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(origin)) {
    Value* yes = origin_of(choice->getTrueValue(), choice);
    Value* no = origin_of(choice->getFalseValue(), choice);
    return origins_[origin] = Emitter(choice).CreateSelect(choice->getCondition(), yes, no);
  }
  auto* phi = llvm::dyn_cast<llvm::PHINode>(origin);
  if (phi == nullptr) return Emitter(place).wide(origin);
  llvm::PHINode* joined =
      Emitter(phi).CreatePHI(Type::getInt64Ty(phi->getContext()), phi->getNumIncomingValues());
  origins_[origin] = joined;
  for (const auto [value, block] : llvm::zip(phi->incoming_values(), phi->blocks())) {
    const int earlier = joined->getBasicBlockIndex(block);
    joined->addIncoming(
        earlier >= 0 ? joined->getIncomingValue(earlier) : origin_of(value, block->getTerminator()), block);
  }
  return joined;
}

// The site, the pointer, its origin and its mark.
Values Checks::place_of(Instruction& instruction, Value* pointer, SourceFacts::SiteFacts facts) {
  if (Value* origin = only_origin(pointer)) {
    facts.subject = variable_of(origin);
    if (llvm::isa<llvm::AllocaInst, llvm::GlobalVariable>(origin)) facts.flags |= Site::has_variable;
  }
  return {facts_->site(instruction, facts), Emitter(&instruction).wide(pointer),
          origin_of(pointer, &instruction), marks_.of(pointer)};
}

void Checks::declare_variables() {
  uint64_t count = 0;
  llvm::BasicBlock& entry = function_->getEntryBlock();
  Emitter emit(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
  for (llvm::AllocaInst* memory : instructions_of<llvm::AllocaInst>(*function_)) {
    if (!memory->isStaticAlloca() || is_own(memory)) continue;
    memory->moveBefore(entry.begin());
    const uint64_t size =
        memory->getAllocationSize(function_->getDataLayout()).value_or(llvm::TypeSize::getZero());
    emit.ask("declare", emit.getVoidTy(),
             {facts_->variable(memory, threads::Space::local, size, 1, facts_->word(0)), memory});
    // So that a pointer just past its end points into no other.
    memory->setAllocatedType(llvm::ArrayType::get(emit.getInt8Ty(), size + 1));
    memory->setOperand(0, emit.number(1));
    ++count;
  }
  if (count == 0 || arguments_ != nullptr) return;
  for (auto* exit : instructions_of<llvm::ReturnInst>(*function_))
    Emitter(exit).ask("leave", emit.getVoidTy(), emit.getInt64(count));
}

void Checks::note_lost_marks(Instruction& instruction, ArrayRef<Value*> values) {
  Emitter emit(&instruction);
  if (Value* mark = marks_.of_all(emit, values); !is_clean(mark))
    ask_if(emit, emit.CreateIsNotNull(mark), "lose_mark", emit.getVoidTy(), {});
}

void Checks::check_access(Instruction& instruction, const MemoryAccess& access) {
  if (is_own(*access.pointer)) {
    if (access.written != nullptr) note_lost_marks(instruction, access.written);
    return;
  }
  const bool reads = (access.flags & Site::reads) != 0;
  StringRef operation = reads ? "load" : "store";
  if ((access.flags & Site::is_atomic) != 0) operation = "an atomic";
  Values arguments = place_of(instruction, *access.pointer,
                              {.operation = operation,
                               .size = function_->getDataLayout().getTypeStoreSize(access.type),
                               .alignment = std::min<uint64_t>(access.alignment.value(), 16),
                               .flags = access.flags | more_flags_.lookup(&instruction)});
  Emitter emit(&instruction);
  if (access.written != nullptr) arguments.push_back(marks_.of(access.written));
  if (!instruction.isAtomic()) llvm::setLoadStoreAlignment(&instruction, llvm::Align(1));
  if (!reads) {
    const bool has_bits = access.type->isSingleValueType() && !access.type->isPtrOrPtrVectorTy();
    arguments.push_back(has_bits || access.type->isPointerTy() ? emit.wide(access.written)
                                                               : emit.getInt64(UINT64_MAX));
    access.pointer->set(emit.ask("store", emit.getPtrTy(), arguments));
    return;
  }
  if (access.written != nullptr) {
    const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
    arguments.push_back(
        emit.number(update == nullptr || update->getOperation() != llvm::AtomicRMWInst::Xchg));
  }
  Value* loaded = emit.ask(access.written != nullptr ? "update" : "load",
                           llvm::StructType::get(emit.getPtrTy(), emit.getInt64Ty()), arguments);
  access.pointer->set(emit.CreateExtractValue(loaded, 0));
  if (can_be_marked(instruction.getType()))
    marks_.set(&instruction, emit.word(emit.CreateExtractValue(loaded, 1)));
  if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction);
      update != nullptr && update->getOperation() == llvm::AtomicRMWInst::FAdd &&
      can_be_marked(update->getType()))
    check_sum(*update, ArrayRef(arguments).take_front(3));
}

// The atomic does not give its sum, so that is computed again.
void Checks::check_sum(llvm::AtomicRMWInst& update, ArrayRef<Value*> place) {
  Instruction* next = update.getNextNode();
  Emitter emit(next);
  emit.SetCurrentDebugLocation(update.getDebugLoc());
  auto* sum = llvm::cast<Instruction>(emit.CreateFAdd(&update, update.getValOperand()));
  marks_.follow(*sum);
  emit.SetInsertPoint(next);
  Value* mark = marks_.of(sum);
  ask_if(emit, emit.CreateICmpSGT(mark, emit.number(0)), "mark_sum", emit.getVoidTy(),
         {place[0], place[1], place[2], mark});
}

void Checks::check_range(llvm::MemIntrinsic& call) {
  auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(&call);
  if (copy != nullptr && is_own(copy->getRawSource())) return;
  const auto alignment = [](llvm::MaybeAlign given) {
    return std::min<uint64_t>(given.valueOrOne().value(), 16);
  };
  const uint64_t strength = call.isVolatile() ? Site::is_volatile : 0;
  Values arguments = place_of(call, call.getRawDest(),
                              {.operation = copy != nullptr ? "copy" : "fill",
                               .alignment = alignment(call.getDestAlign()),
                               .flags = Site::writes | strength});
  Emitter emit(&call);
  if (copy != nullptr) {
    arguments.append(place_of(call, copy->getRawSource(),
                              {.operation = "copy",
                               .alignment = alignment(copy->getSourceAlign()),
                               .flags = Site::reads | strength}));
  } else {
    arguments.append({emit.word(call.getArgOperand(1)), marks_.of(call.getArgOperand(1))});
  }
  arguments.push_back(emit.wide(call.getLength()));
  emit.ask(copy != nullptr ? "copy" : "fill", emit.getVoidTy(), arguments);
  replaced_.push_back(&call);
}

void Checks::check_branch(Instruction& instruction, Value* condition) {
  Value* mark = marks_.of(condition);
  if (is_clean(mark)) return;
  Emitter emit(&instruction);
  ask_if(emit, emit.CreateIsNeg(mark), "branch", emit.getVoidTy(),
         {facts_->site(instruction, {"branch"}), mark});
}

void Checks::check_entry(llvm::CallInst& call, StringRef entry) {
  if (entry == "copy_async") {
    const auto* size = llvm::dyn_cast<llvm::ConstantInt>(call.getArgOperand(5));
    const uint64_t alignment = size != nullptr ? size->getZExtValue() : 4;
    const Values source = place_of(call, call.getArgOperand(3),
                                   {.operation = "cp.async", .alignment = alignment, .flags = Site::reads});
    call.setArgOperand(
        0, facts_->site(call, {.operation = "cp.async", .alignment = alignment, .flags = Site::writes}));
    call.setArgOperand(2, source[0]);
    call.setArgOperand(4, source[2]);
  } else if (llvm::is_contained({"sync", "barrier", "warp", "product", "memory_barrier", "free"}, entry)) {
    call.setArgOperand(0, facts_->site(call, {meeting_name(call)}));
  }
  if (entry == "sync") barriers_.push_back(&call);
  if (entry != "warp") return;
  call.setArgOperand(6, marks_.of(call.getArgOperand(3)));
  const Values results(call.users());
  Emitter emit(call.getNextNode());
  Value* mark = emit.word(emit.CreateExtractValue(&call, 1));
  // The predicate above the result is always defined.
  mark = emit.CreateAnd(mark, ~uint32_t{0xf0});
  for (Value* result : results) marks_.set(result, mark);
}

void Checks::check_call(llvm::CallInst& call) {
  const StringRef name = callee_name(call);
  Emitter emit(&call);
  if (name.starts_with(undefined_prefix)) {
    const auto* variable = llvm::cast<llvm::DIVariable>(call.getMetadata(subject_tag));
    marks_.set(&call, emit.ask("undefined", emit.getInt32Ty(), facts_->site(call, {.subject = variable})));
    replaced_.push_back(&call);
  } else if (const StringRef entry = simulator_entry(call); !entry.empty()) {
    check_entry(call, entry);
  } else if (is_open_call(call)) {
    llvm::Function* known = checked_->lookup(llvm::dyn_cast<llvm::Function>(call.getCalledOperand()));
    call.setCalledOperand(known != nullptr
                              ? static_cast<Value*>(known)
                              : emit.ask("checked_form", emit.getPtrTy(), call.getCalledOperand()));
    note_lost_marks(call, Values(call.args()));
  } else {
    marks_.follow(call);
  }
}

void Checks::check(Instruction& instruction) {
  const auto* branch = llvm::dyn_cast<llvm::BranchInst>(&instruction);
  instruction.dropPoisonGeneratingAnnotations();
  instruction.setMetadata(llvm::LLVMContext::MD_loop, nullptr);
  if (const auto access = access_of(instruction)) {
    check_access(instruction, *access);
  } else if (auto* range = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
    check_range(*range);
  } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
    check_call(*call);
  } else if ((branch != nullptr && branch->isConditional()) || llvm::isa<llvm::SwitchInst>(instruction)) {
    check_branch(instruction, instruction.getOperand(0));
  } else if (const auto* fence = llvm::dyn_cast<llvm::FenceInst>(&instruction)) {
    Emitter emit(&instruction);
    const bool is_wide = fence->getSyncScopeID() == llvm::SyncScope::System;
    emit.ask("fence", emit.getVoidTy(),
             emit.number(is_wide ? threads::Scope::device : threads::Scope::block));
  } else if (llvm::isa<llvm::ReturnInst>(instruction)) {
    note_lost_marks(instruction, Values(instruction.operands()));
  } else if (!llvm::isa<llvm::ExtractValueInst, llvm::AllocaInst>(instruction)) {
    marks_.follow(instruction);
  }
}

void Checks::add() {
  std::vector<Instruction*> original;
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal(function_)) {
    for (Instruction& instruction : *block) original.push_back(&instruction);
  }
  // Its time goes into the checks, so unrolling would only slow the build.
  function_->addFnAttr(llvm::Attribute::OptimizeForSize);
  for (const auto* exchange : instructions_of<llvm::AtomicCmpXchgInst>(*function_))
    find_seeds(*exchange, more_flags_);
  for (const auto* load : instructions_of<llvm::LoadInst>(*function_)) {
    if (load->isVolatile() && !load->isAtomic() && !load->use_empty() && !may_read_flag(*load))
      more_flags_[load] = Site::reads_data;
  }
  declare_variables();
  for (Instruction* instruction : original) check(*instruction);
  marks_.finish();
  for (Instruction* instruction : replaced_) replace(*instruction, nullptr);
  note_bypasses(*function_, barriers_);
}

}  // namespace

void add_checks(llvm::Function& function, SourceFacts& facts, const CheckedForms& checked, bool is_entry) {
  Checks(function, facts, checked, is_entry).add();
}

}  // namespace kautopsy::instrument::cuda
