#include "instrument/checks/marks.h"

#include <fmt/core.h>
#include <llvm/ADT/PostOrderIterator.h>

#include "instrument/checks/building.h"

namespace kautopsy::instrument {
namespace {

// Each work-item has its own, and they come out of a driver's stack.
constexpr uint64_t largest_mirrored_variable = uint64_t{64} * 1024;
constexpr uint64_t most_unrolled_pieces = 32;

bool only_moves(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return name == "shuffle" || name == "shuffle2" || name == "select" || name == "bitselect" ||
         name == "expect" ||
         llvm::isa<llvm::PHINode, llvm::SelectInst, llvm::ShuffleVectorInst, llvm::InsertElementInst,
                   llvm::ExtractElementInst, llvm::BitCastInst, llvm::AddrSpaceCastInst>(instruction);
}

bool is_copy(const llvm::Instruction& instruction) {
  return llvm::isa<llvm::MemTransferInst>(instruction) || is_async_copy(instruction);
}

// In memory, where vload_half's floats are halves.
llvm::Type* stored_type(const MemoryAccess& memory_access, llvm::Type* marks) {
  return builtin_name(*memory_access.instruction).contains("_half") ? marks->getWithNewBitWidth(16) : marks;
}

// The result is another work-item's value, of which nothing is known.
bool comes_from_others(llvm::StringRef name) {
  return name.contains("group_") && !name.starts_with("get_") && !name.contains("_reduce") &&
         !name.contains("_inclusive") && !name.ends_with("_any") && !name.ends_with("_all");
}

llvm::SmallVector<llvm::Value*> address_parts(llvm::Instruction& instruction) {
  if (llvm::Value* pointer = llvm::getLoadStorePointerOperand(&instruction)) return {pointer};
  const auto& call = llvm::cast<llvm::CallBase>(instruction);
  const llvm::StringRef name = builtin_name(call);
  if (name.starts_with("write_image")) return {call.getArgOperand(1)};
  if (name.starts_with("read_image"))
    return {call.getArgOperand(call.getArgOperand(1)->getType()->isTargetExtTy() ? 2 : 1)};
  llvm::SmallVector<llvm::Value*> parts;
  if (name.starts_with("vload") || name.starts_with("vstore"))
    parts.push_back(call.getArgOperand(call.arg_size() - 2));
  for (llvm::Value* argument : call.args()) {
    if (argument->getType()->isPointerTy()) parts.push_back(argument);
  }
  return parts;
}

}  // namespace

Steps steps_of(llvm::Function& kernel, const Traffic& traffic) {
  Steps steps;
  for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel)) {
    for (llvm::Instruction& instruction : *block) {
      if (llvm::isa<llvm::PHINode>(instruction) || traffic.own.contains(&instruction))
        steps.push_back(&instruction);
    }
  }
  return steps;
}

llvm::Type* Marks::type_for(const llvm::Value* value) const {
  return bits_type(value->getType(), tool_context_->frame().function().getDataLayout());
}

llvm::Value* Marks::of(llvm::Value* value) const {
  llvm::Value* marks = marks_.lookup(value);
  return marks != nullptr ? marks : llvm::Constant::getNullValue(type_for(value));
}

llvm::Value* Marks::resized(Builder& builder, llvm::Value* marks, llvm::Type* type) {
  if (is_zero(marks)) return llvm::Constant::getNullValue(type);
  for (unsigned bits = marks->getType()->getScalarSizeInBits(); bits > type->getScalarSizeInBits();) {
    bits /= 2;
    llvm::Type* half = type->getWithNewBitWidth(bits);
    marks = larger(builder, builder.CreateTrunc(marks, half),
                   builder.CreateTrunc(builder.CreateLShr(marks, bits), half));
  }
  return builder.CreateZExt(marks, type);
}

std::optional<Marks::Mirror> Marks::new_mirror(uint32_t object, uint8_t byte) {
  const TwinObject& variable = tool_context_->object(object);
  Builder builder(tool_context_->prologue());
  if (variable.space == MemorySpace::local)
    return Mirror{tool_context_->reserve(object, largest_grain, byte), builder.getTrue()};
  if (variable.space != MemorySpace::private_memory) return std::nullopt;
  if (variable.size > largest_mirrored_variable) {
    tool_context_->twin().unchecked.push_back(
        fmt::format("values are not followed through {}, which takes more than 64K", variable.name));
    return std::nullopt;
  }
  llvm::Value* base = tool_context_->new_variable(variable.size);
  builder.CreateMemSet(base, builder.getInt8(byte), variable.size, llvm::Align(sizeof(uint64_t)));
  return Mirror{base, builder.getTrue()};
}

bool Marks::is_computed_from_operands(const llvm::Instruction& instruction) {
  const llvm::StringRef name = builtin_name(instruction);
  return !comes_from_others(name) && !name.starts_with("read_image") && name != "printf";
}

llvm::Value* Marks::unless_settled(Builder& builder, llvm::Instruction& operation, llvm::Value* marks) const {
  llvm::Type* type = operation.getType();
  llvm::Constant* settling = operation.getOpcode() == llvm::Instruction::Or
                                 ? llvm::Constant::getAllOnesValue(type)
                                 : llvm::Constant::getNullValue(type);
  for (const unsigned side : {0U, 1U}) {
    llvm::Value* operand = operation.getOperand(side);
    if (llvm::isa<llvm::Constant>(operand) || is_zero(of(operation.getOperand(1 - side)))) continue;
    llvm::Value* settles =
        builder.CreateAnd(builder.CreateICmpEQ(operand, settling), builder.CreateIsNull(of(operand)));
    marks = builder.CreateSelect(settles, llvm::Constant::getNullValue(marks->getType()), marks);
  }
  return marks;
}

void Marks::for_each_decision(llvm::Instruction& instruction, DecisionVisitor body) const {
  if (llvm::isa<llvm::BranchInst, llvm::SwitchInst>(instruction)) {
    llvm::Value* condition = instruction.getOperand(0);
    if (!may_have_marks(condition)) return;
    // A branch has the place of its whole statement.
    const auto* test = llvm::dyn_cast<llvm::CmpInst>(condition);
    const bool is_own = test != nullptr && test->getParent() == instruction.getParent();
    Builder builder(&instruction);
    body(builder, true, is_own ? site_of(*test) : site_of(instruction), of(condition));
    return;
  }
  llvm::Instruction* before = traffic_->before_guard.lookup(&instruction);
  const llvm::StringRef name = builtin_name(instruction);
  const bool is_image = name.starts_with("read_image") || name.starts_with("write_image");
  if (before == nullptr && !is_image) return;
  Builder builder(before != nullptr ? before : &instruction);
  for (llvm::Value* part : address_parts(instruction)) {
    if (!may_have_marks(part)) continue;
    llvm::Value* marks = of(part);
    // The fourth lane of a coordinate is not used.
    if (lane_count(*marks->getType()) == 4) marks = builder.CreateShuffleVector(marks, {0, 1, 2});
    body(builder, false, site_of(instruction), marks);
  }
}

bool Marks::is_marked(const Whereabouts& place) const {
  return llvm::any_of(place.objects, [&](uint32_t object) { return marked_objects_.contains(object); });
}

// Returns whether more is now known to have marks.
bool Marks::spread_through(llvm::Instruction& instruction) {
  const size_t known = marked_.size() + marked_objects_.size();
  const bool gets_marks =
      llvm::any_of(instruction.operand_values(), [&](const llvm::Value* one) { return may_have_marks(one); });
  bool gives_marks = makes_marks(instruction);
  const auto* const found = traffic_->memory_accesses.find(&instruction);
  if (const MemoryAccess* store = put_backs_.lookup(&instruction)) {
    gives_marks = is_marked(store->place);
  } else if (found == traffic_->memory_accesses.end()) {
    gives_marks = gives_marks || (gets_marks && (only_moves(instruction) || passes_marks(instruction)));
  } else {
    const MemoryAccesses& memory_accesses = found->second;
    const bool reads_marks =
        memory_accesses.front().description.reads && is_marked(memory_accesses.front().place);
    for (const MemoryAccess& memory_access : memory_accesses) {
      if (!memory_access.description.writes ||
          !(gives_marks || reads_marks || may_have_marks(memory_access.value())))
        continue;
      for (const uint32_t object : memory_access.place.objects) {
        if (!tool_context_->keeps_results(object)) marked_objects_.insert(object);
      }
    }
    gives_marks = gives_marks || (reads_marks && memory_accesses.front().is_result) ||
                  (gets_marks && !memory_accesses.front().description.reads && passes_marks(instruction));
  }
  if (gives_marks && type_for(&instruction) != nullptr) marked_.insert(&instruction);
  return marked_.size() + marked_objects_.size() > known;
}

llvm::Value* Marks::load(Builder& builder, const MemoryAccess& memory_access, const Whereabouts& place,
                         llvm::Type* type) {
  llvm::Value* all = llvm::Constant::getNullValue(type);
  for (const uint32_t object : place.objects) {
    const Mirror mirror = mirrors_.lookup(object);
    if (mirror.base == nullptr) continue;
    llvm::Value* applies = builder.CreateAnd(mirror.exists, ToolContext::is_in(builder, place, object));
    all = larger(builder, all, when(builder, applies, [&] {
                   llvm::Value* at = builder.CreatePtrAdd(mirror.base, place.offset);
                   return as_loaded(builder, memory_access, object,
                                    load_lanes(builder, type, at, memory_access.description.alignment));
                 }));
  }
  return all;
}

void Marks::store(Builder& builder, const MemoryAccess& memory_access, const Whereabouts& place,
                  llvm::Value* marks) {
  ToolContext::for_each_object(
      builder, place,
      [&](uint32_t object) { return mirrors_.contains(object) || tool_context_->keeps_results(object); },
      [&](uint32_t object) {
        llvm::Value* kept = marks;
        if (tool_context_->keeps_results(object) && !is_zero(marks)) {
          kept = at_exit(builder, memory_access.description, marks);
          if (!is_zero(kept)) tool_context_->use(object).may_get_undefined = true;
        }
        const Mirror mirror = mirrors_.lookup(object);
        if (mirror.base == nullptr) return;
        only_if(builder, mirror.exists, [&] {
          store_lanes(builder, kept, builder.CreatePtrAdd(mirror.base, place.offset),
                      memory_access.description.alignment);
        });
      });
}

// Without a source, the target loses its marks.
void Marks::follow_copy(Builder& builder, const MemoryAccess* source, const Whereabouts& from,
                        const MemoryAccess& target, const Whereabouts& to) {
  if (!is_marked(to) && (source == nullptr || !is_marked(from))) return;
  const std::optional<uint64_t> size = target.fixed_size();
  const uint64_t piece = llvm::MinAlign(size.value_or(1), sizeof(uint64_t));
  llvm::Type* type = builder.getIntNTy(static_cast<unsigned>(8 * piece));
  const auto move = [&](llvm::Value* offset) {
    llvm::Value* marks = source != nullptr ? load(builder, *source, from.plus(builder, offset), type)
                                           : llvm::Constant::getNullValue(type);
    store(builder, target, to.plus(builder, offset), marks);
  };
  if (!size || *size > most_unrolled_pieces * piece) {
    count_up(builder, builder.getInt64(0), target.size, builder.getInt64(piece), move);
    return;
  }
  for (uint64_t offset = 0; offset < *size; offset += piece) move(builder.getInt64(offset));
}

llvm::Value* Marks::of_written(Builder& builder, const MemoryAccess& memory_access, llvm::Type* type) {
  return resized(builder, of(memory_access.value()), type);
}

void Marks::follow(const MemoryAccess& memory_access) {
  llvm::Instruction& instruction = *memory_access.instruction;
  Builder builder(instruction.getNextNode());
  llvm::Value* value = memory_access.is_result ? &instruction : memory_access.value();
  if (value == nullptr || !memory_access.fixed_size()) {
    if (memory_access.description.writes)
      follow_copy(builder, nullptr, {}, memory_access, memory_access.place);
    return;
  }
  llvm::Type* type = stored_type(memory_access, type_for(value));
  llvm::Value* none = llvm::Constant::getNullValue(type);
  llvm::Value* old =
      memory_access.description.reads ? load(builder, memory_access, memory_access.place, type) : none;
  if (memory_access.is_result) marks_[&instruction] = resized(builder, old, type_for(value));
  if (!memory_access.description.writes) return;
  llvm::Value* given = memory_access.value() != nullptr ? of_written(builder, memory_access, type) : none;
  store(builder, memory_access, memory_access.place,
        memory_access.replaces ? given : of_update(builder, old, given));
}

llvm::Value* Marks::moved(Builder& builder, llvm::Instruction& instruction) {
  llvm::Type* type = type_for(&instruction);
  const auto operand = [&](unsigned index) { return instruction.getOperand(index); };
  const auto marks = [&](unsigned index) { return of(operand(index)); };
  switch (instruction.getOpcode()) {
    case llvm::Instruction::Select:
      return of_choice(builder, operand(0), builder.CreateSelect(operand(0), marks(1), marks(2)));
    case llvm::Instruction::InsertElement: return builder.CreateInsertElement(marks(0), marks(1), operand(2));
    case llvm::Instruction::ExtractElement: return builder.CreateExtractElement(marks(0), operand(1));
    case llvm::Instruction::ShuffleVector: {
      // A lane that nobody chose, like the fourth of three, has none.
      llvm::SmallVector<int> mask(llvm::cast<llvm::ShuffleVectorInst>(instruction).getShuffleMask());
      llvm::SmallVector<llvm::Constant*> kept;
      for (int& lane : mask) {
        kept.push_back(repeated(type->getScalarType(), lane < 0 ? 0 : 0xff));
        lane = std::max(lane, 0);
      }
      return builder.CreateAnd(builder.CreateShuffleVector(marks(0), marks(1), mask),
                               llvm::ConstantVector::get(kept));
    }
    case llvm::Instruction::Call: break;
    default: return builder.CreateBitCast(marks(0), type);
  }
  const llvm::StringRef name = builtin_name(instruction);
  if (name == "expect") return marks(0);
  const unsigned last = llvm::cast<llvm::CallBase>(instruction).arg_size() - 1;
  llvm::SmallVector<llvm::Value*> arguments;
  for (const unsigned index : llvm::seq(last)) arguments.push_back(marks(index));
  arguments.push_back(builder.CreateBitCast(operand(last), type_for(operand(last))));
  return of_choice(builder, operand(last), call_builtin(builder, name, type, arguments));
}

void Marks::visit(llvm::Instruction& instruction) {
  if (auto* merge = llvm::dyn_cast<llvm::PHINode>(&instruction)) {
    if (may_have_marks(merge)) marks_[merge] = Builder(merge).CreatePHI(type_for(merge), 2);
    return;
  }
  inspect(instruction);
  if (instruction.isTerminator()) return;
  Builder builder(instruction.getNextNode());
  if (const MemoryAccess* store = put_backs_.lookup(&instruction)) {
    marks_[&instruction] = load(builder, *store, store->place, type_for(&instruction));
    return;
  }
  const auto* const found = traffic_->memory_accesses.find(&instruction);
  if (found != traffic_->memory_accesses.end()) {
    const MemoryAccesses& all = found->second;
    const auto copy = [&](Builder& at, const Whereabouts& from, const Whereabouts& to) {
      follow_copy(at, &all.front(), from, all.back(), to);
    };
    if (is_async_copy(instruction)) {
      for_own_elements(all, copy);
      if (is_marked(all.back().place)) {
        for_own_zeroed_elements(
            all, [&](Builder& at, const Whereabouts& to) { follow_copy(at, nullptr, {}, all.back(), to); });
      }
    } else if (is_copy(instruction)) {
      copy(builder, all.front().place, all.back().place);
    } else {
      for (const MemoryAccess& memory_access : all) follow(memory_access);
    }
    if (all.front().description.reads) return;
    builder.SetInsertPoint(instruction.getNextNode());
  } else if (builtin_name(instruction).starts_with("write_image")) {
    const auto& call = llvm::cast<llvm::CallBase>(instruction);
    llvm::Value* marks = of(call.getArgOperand(call.arg_size() - 1));
    if (!is_zero(marks)) at_exit(builder, site_of(instruction), marks);
  }
  if (!may_have_marks(&instruction)) return;
  marks_[&instruction] =
      only_moves(instruction) ? moved(builder, instruction) : of_result(builder, instruction);
}

void Marks::add(const Steps& steps) {
  const auto objects = llvm::seq(static_cast<uint32_t>(tool_context_->twin().objects.size()));
  for (const auto& [instruction, memory_accesses] : traffic_->memory_accesses) {
    if (memory_accesses.front().put_back != nullptr)
      put_backs_[memory_accesses.front().put_back] = &memory_accesses.front();
    for (const MemoryAccess& memory_access : memory_accesses) {
      for (const uint32_t object : memory_access.place.objects) {
        if (starts_marked(object)) marked_objects_.insert(object);
      }
    }
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (llvm::Instruction* instruction : steps) grew = spread_through(*instruction) || grew;
  }
  for (const uint32_t object : objects) {
    if (!marked_objects_.contains(object) || tool_context_->use(object).is_out_of_sight) continue;
    if (const std::optional<Mirror> mirror = mirror_of(object)) mirrors_[object] = *mirror;
  }
  for (llvm::Instruction* instruction : steps) visit(*instruction);
  for (llvm::Instruction* instruction : steps) {
    auto* merge = llvm::dyn_cast<llvm::PHINode>(instruction);
    if (merge == nullptr || !may_have_marks(merge)) continue;
    for (const llvm::Use& incoming : merge->incoming_values())
      llvm::cast<llvm::PHINode>(marks_[merge])->addIncoming(of(incoming), merge->getIncomingBlock(incoming));
  }
}

}  // namespace kautopsy::instrument
