#include "instrument/checks/async_copies.h"

#include <llvm/IR/InstIterator.h>

#include "instrument/checks/building.h"
#include "instrument/ir/address_spaces.h"

namespace kautopsy::instrument {
namespace {

// The target, the source, the count and the stride.
constexpr uint64_t most_copy_arguments = 4;

bool is_event_type(const llvm::Type& type) {
  return type.isTargetExtTy() && type.getTargetExtName() == "spirv.Event";
}

llvm::Type* with_numbers_for_events(llvm::Type* type, llvm::Type* number) {
  if (!type->isArrayTy()) return is_event_type(*type) ? number : type;
  return llvm::ArrayType::get(with_numbers_for_events(type->getArrayElementType(), number),
                              type->getArrayNumElements());
}

}  // namespace

CopyEvents::CopyEvents(ToolContext& tool_context)
    : tool_context_(&tool_context),
      number_type_(tool_context.frame().function().getDataLayout().getIntPtrType(
          tool_context.prologue()->getContext())) {
  std::vector<llvm::CallBase*> waits;
  for (llvm::Instruction& instruction : llvm::instructions(tool_context.frame().function())) {
    if (auto* variable = llvm::dyn_cast<llvm::AllocaInst>(&instruction))
      variable->setAllocatedType(with_numbers_for_events(variable->getAllocatedType(), number_type_));
    auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
    if (store != nullptr && is_event_type(*store->getValueOperand()->getType())) stores_.push_back(store);
    if (is_async_copy(instruction)) copies_.push_back(&instruction);
    if (builtin_name(instruction) == "wait_group_events")
      waits.push_back(llvm::cast<llvm::CallBase>(&instruction));
  }
  if (!copies_.empty()) count_ = new_variable();
  for (llvm::Instruction* copy : copies_) number_of(copy);
  for (llvm::StoreInst* store : stores_) {
    llvm::Value* number = number_of(store->getValueOperand());
    Builder(store).CreateAlignedStore(number, store->getPointerOperand(), store->getAlign());
  }
  for (llvm::CallBase* wait : waits) waits_.emplace_back(wait, awaited_by(*wait));
}

llvm::Value* CopyEvents::new_variable() const {
  llvm::Value* variable = tool_context_->new_variable(sizeof(uint64_t));
  Builder(tool_context_->prologue()).CreateStore(llvm::ConstantInt::get(number_type_, 0), variable);
  return variable;
}

// A copy that is given an event shares it.
llvm::Value* CopyEvents::new_event(llvm::Instruction& copy) {
  Builder builder(&copy);
  llvm::Constant* one = llvm::ConstantInt::get(number_type_, 1);
  llvm::Value* count = builder.CreateAdd(builder.CreateLoad(number_type_, count_), one);
  builder.CreateStore(count, count_);
  llvm::Value* fresh = builder.CreateShl(one, builder.CreateAnd(count, number_type_->getBitWidth() - 1));
  // What it is given may come round from the copy itself.
  auto* event = builder.Insert(llvm::SelectInst::Create(builder.getTrue(), fresh, fresh));
  numbers_[&copy] = event;
  llvm::Value* given = number_of(copy.getOperand(llvm::cast<llvm::CallBase>(copy).arg_size() - 1));
  event->setCondition(Builder(event).CreateIsNull(given));
  event->setFalseValue(given);
  return event;
}

llvm::Value* CopyEvents::number_of(llvm::Value* event) {
  if (llvm::Value* known = numbers_.lookup(event)) return known;
  auto* instruction = llvm::dyn_cast<llvm::Instruction>(event);
  llvm::Value* number = llvm::ConstantInt::get(number_type_, 0);
  if (instruction == nullptr) return number;
  if (is_async_copy(*instruction)) return new_event(*instruction);
  Builder builder(instruction);
  if (auto* merge = llvm::dyn_cast<llvm::PHINode>(instruction)) {
    llvm::PHINode* own = builder.CreatePHI(number_type_, merge->getNumIncomingValues());
    number = numbers_[event] = own;
    for (const llvm::Use& incoming : merge->incoming_values())
      own->addIncoming(number_of(incoming), merge->getIncomingBlock(incoming));
  } else if (auto* load = llvm::dyn_cast<llvm::LoadInst>(instruction)) {
    number = builder.CreateAlignedLoad(number_type_, load->getPointerOperand(), load->getAlign());
  } else if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(instruction)) {
    llvm::Value* first = number_of(choice->getTrueValue());
    number = builder.CreateSelect(choice->getCondition(), first, number_of(choice->getFalseValue()));
  }
  return numbers_[event] = number;
}

llvm::Value* CopyEvents::awaited_by(llvm::CallBase& wait) const {
  Builder builder(&wait);
  // Clang passes the list through the generic space even where the language has none.
  llvm::Value* list = wait.getArgOperand(1)->stripPointerCasts();
  const auto event_at = [&](llvm::Value* index) {
    return builder.CreateLoad(number_type_, builder.CreateGEP(number_type_, list, index));
  };
  constexpr uint64_t most_unrolled_events = 16;
  llvm::Value* all = llvm::ConstantInt::get(number_type_, 0);
  const auto* count = llvm::dyn_cast<llvm::ConstantInt>(wait.getArgOperand(0));
  if (count != nullptr && count->getZExtValue() <= most_unrolled_events) {
    for (const uint64_t index : llvm::seq(count->getZExtValue()))
      all = builder.CreateOr(event_at(builder.getInt64(index)), all);
    return all;
  }
  llvm::Value* sum = tool_context_->new_variable(sizeof(uint64_t));
  builder.CreateStore(all, sum);
  count_up(builder, builder.getInt64(0), builder.CreateZExt(wait.getArgOperand(0), builder.getInt64Ty()),
           builder.getInt64(1), [&](llvm::Value* index) {
             llvm::Value* event = event_at(index);
             builder.CreateStore(builder.CreateOr(builder.CreateLoad(number_type_, sum), event), sum);
           });
  return builder.CreateLoad(number_type_, sum);
}

void CopyEvents::clear_at_waits(llvm::Value* variable) const {
  for (const auto& [wait, events] : waits_) {
    Builder builder(wait);
    llvm::Value* others = builder.CreateNot(events);
    builder.CreateStore(builder.CreateAnd(builder.CreateLoad(number_type_, variable), others), variable);
  }
}

void CopyEvents::check_all_are_awaited() {
  std::vector<llvm::Instruction*> ends;
  for (llvm::BasicBlock& block : tool_context_->frame().function()) {
    if (llvm::isa<llvm::ReturnInst>(block.getTerminator())) ends.push_back(block.getTerminator());
  }
  for (llvm::Instruction* copy : copies_) {
    llvm::Value* open = new_variable();
    Builder builder(copy);
    builder.CreateStore(builder.CreateOr(builder.CreateLoad(number_type_, open), number_of(copy)), open);
    clear_at_waits(open);
    const uint32_t detector = tool_context_->detector_at(DetectorKind::unawaited_copy, site_of(*copy));
    for (llvm::Instruction* end : ends) {
      builder.SetInsertPoint(end);
      only_if(builder, builder.CreateIsNotNull(builder.CreateLoad(number_type_, open)),
              [&] { tool_context_->record(builder, detector, {}); });
    }
  }
}

void CopyEvents::drop_real_events() {
  for (llvm::StoreInst* store : std::exchange(stores_, {})) store->eraseFromParent();
}

// All write their arguments to one place before the copy's barrier, and look behind it whose have stayed. Two
// places take turns, since one work-item may reach the next copy before another has looked.
void compare_copy_arguments(ToolContext& tool_context, const DoubtfulArguments& copies) {
  if (copies.empty()) return;
  Builder builder(tool_context.prologue());
  llvm::Type* word = builder.getInt64Ty();
  llvm::Type* type = llvm::ArrayType::get(word, 2 * most_copy_arguments);
  auto* places = new llvm::GlobalVariable(*builder.GetInsertBlock()->getModule(), type, false,
                                          llvm::GlobalValue::InternalLinkage, llvm::UndefValue::get(type), "",
                                          nullptr, llvm::GlobalValue::NotThreadLocal, spir::local_space);
  places->setAlignment(llvm::Align(sizeof(uint64_t)));
  llvm::Value* turn = tool_context.new_variable(sizeof(uint64_t));
  builder.CreateStore(builder.getInt64(0), turn);

  for (const auto& [copy, arguments] : copies) {
    builder.SetInsertPoint(copy);
    Builder behind(barrier_after(*copy).getNextNode());
    llvm::Value* first = builder.CreateXor(builder.CreateLoad(word, turn), most_copy_arguments);
    builder.CreateStore(first, turn);
    llvm::Value* unequal = builder.getInt64(0);
    for (const unsigned index : llvm::seq<unsigned>(most_copy_arguments)) {
      if (((arguments >> index) & 1U) == 0) continue;
      llvm::Value* own = copy->getOperand(index);
      own = own->getType()->isPointerTy() ? builder.CreatePtrToInt(own, word) : builder.CreateZExt(own, word);
      llvm::Value* place = builder.CreateGEP(word, places, builder.CreateAdd(first, builder.getInt64(index)));
      builder.CreateStore(own, place, true);
      llvm::Value* differs =
          behind.CreateZExt(behind.CreateICmpNE(behind.CreateLoad(word, place, true), own), word);
      unequal = behind.CreateOr(behind.CreateShl(differs, index), unequal);
    }
    const uint32_t detector = tool_context.detector_at(DetectorKind::unequal_arguments, site_of(*copy));
    only_if(behind, behind.CreateIsNotNull(unequal),
            [&] { tool_context.record(behind, detector, {unequal}); });
  }
}

}  // namespace kautopsy::instrument
