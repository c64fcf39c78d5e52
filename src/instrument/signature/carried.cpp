#include "instrument/signature/carried.h"

#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>

#include <algorithm>
#include <set>

#include "instrument/ir/builtins.h"
#include "instrument/signature/route.h"

namespace kautopsy::instrument {
namespace {

constexpr size_t max_numbers_told_apart = 64;

// The bytes of a value, from `offset` on, that end up stored as a `dtype`.
struct Number {
  const llvm::Value* value;
  int64_t offset;
  DType dtype;
  Route route;

  int64_t lane() const { return offset / std::max<int64_t>(value->getType()->getScalarSizeInBits() / 8, 1); }
  auto operator<=>(const Number&) const = default;
};

struct Cell {
  Place place;
  DType dtype;
  Route route;

  auto operator<=>(const Cell&) const = default;
};

llvm::Type* type_for(DType dtype, llvm::LLVMContext& context) {
  if (dtype == DType::float16) return llvm::Type::getHalfTy(context);
  return dtype == DType::float32 ? llvm::Type::getFloatTy(context) : llvm::Type::getDoubleTy(context);
}

const llvm::Value* operand_of(const Number& number, unsigned index) {
  return llvm::cast<llvm::User>(number.value)->getOperand(index);
}

// Of `fmax`, `max`, `work_group_reduce_max`, llvm.maxnum and so on.
bool is_extreme(llvm::StringRef name, llvm::StringRef kind) {
  if (name.contains("_group_")) return name.ends_with(kind);
  name.consume_front("f");
  return name.consume_front(kind) && (name.empty() || name == "num" || name == "imum" || name == "mag");
}

// Each of its lanes has all bits set, or none.
bool is_lane_mask(const llvm::Value& value) {
  if (const auto* widened = llvm::dyn_cast<llvm::SExtInst>(&value))
    return widened->getSrcTy()->isIntOrIntVectorTy(1);
  if (llvm::Operator::getOpcode(&value) != llvm::Instruction::Xor) return false;
  const auto& inverse = llvm::cast<llvm::User>(value);
  const auto* ones = llvm::dyn_cast<llvm::Constant>(inverse.getOperand(1));
  return ones != nullptr && ones->isAllOnesValue() && is_lane_mask(*inverse.getOperand(0));
}

// Clang writes `c ? a : b` on vectors as `(a & mask) | (b & ~mask)`.
bool is_masked(const llvm::Value* value) {
  return llvm::Operator::getOpcode(value) == llvm::Instruction::And &&
         is_lane_mask(*llvm::cast<llvm::User>(value)->getOperand(1));
}

class Tracer {
 public:
  Tracer(const llvm::Module& module, std::span<const Element> elements, const MemoryUse& memory,
         const llvm::DominatorTree& dominators)
      : layout_(&module.getDataLayout()), elements_(elements), memory_(&memory), dominators_(&dominators) {}

  Carried trace(std::span<const Cell> cells) {
    for (const Cell& cell : cells) follow_writes(cell);
    while (!pending_.empty()) follow(pending_.pop_back_val());
    carried_.scalars.assign(scalars_.begin(), scalars_.end());
    carried_.memories.assign(memories_.begin(), memories_.end());
    return carried_;
  }

 private:
  int64_t size_of_value(const llvm::Value& value) const {
    return static_cast<int64_t>(layout_->getTypeStoreSize(value.getType()).getFixedValue());
  }

  // Null unless it is a constant number.
  const llvm::ConstantFP* constant_of(const Number& number) const {
    const auto* constant = llvm::dyn_cast<llvm::Constant>(number.value);
    if (constant == nullptr) return nullptr;
    return llvm::dyn_cast_or_null<llvm::ConstantFP>(llvm::ConstantFoldLoadFromConst(
        const_cast<llvm::Constant*>(constant), type_for(number.dtype, constant->getContext()),
        llvm::APInt(64, number.offset), *layout_));
  }

  // The same lane of an operand, which may be a scalar beside vectors.
  Number in_operand(const Number& number, unsigned index, Route route) const {
    const llvm::Value* operand = operand_of(number, index);
    return {operand, number.offset % size_of_value(*operand), number.dtype, route};
  }

  bool is_finite_operand(const Number& number, unsigned index) const {
    const llvm::ConstantFP* constant = constant_of(in_operand(number, index, {}));
    return constant != nullptr && constant->getValue().isFinite();
  }

  void add(const Number& number) {
    if (!number.route.is_dead_end() && seen_numbers_.insert(number).second) pending_.push_back(number);
  }

  void add_operand(const Number& number, unsigned index, Route route) {
    add(in_operand(number, index, route));
  }

  // The number was made from a lane of another floating-point type.
  void add_converted(const llvm::Value& from, int64_t lane, DType to, Route route) {
    const DType type = number_type(*from.getType());
    add({&from, lane * bytes_in(type), type, size_of(type) > size_of(to) ? route.changed() : route});
  }

  void note_special(uint8_t stored_as) {
    if ((stored_as & Route::as_nan) != 0) carried_.nan = true;
    if ((stored_as & Route::as_posinf) != 0) carried_.posinf = true;
    if ((stored_as & Route::as_neginf) != 0) carried_.neginf = true;
  }

  void note_reinterpreted(Route route) {
    carried_.reinterpreted = carried_.reinterpreted || !route.is_arithmetic;
  }

  // It was made as a `type`.
  void note_made(DType type, DType dtype, Route route) {
    if (type == dtype) {
      carried_.computed = true;
    } else {
      note_reinterpreted(route);
    }
  }

  void note_input(const llvm::Argument& parameter, Route route) {
    if (route.is_arithmetic) return;
    if (route.is_changed) carried_.computed = true;
    if (elements_[parameter.getArgNo()].is_mixed) carried_.reinterpreted = true;
    (is_device_memory(parameter) ? memories_ : scalars_).insert(parameter.getArgNo());
  }

  void follow(const Number& number) {
    const llvm::Value& value = *number.value;
    if (llvm::isa<llvm::Constant>(value)) {
      follow_constant(number);
    } else if (const Access* read = memory_->read_of(value)) {
      follow_read(number, *read);
    } else if (!follow_move(number) && !follow_sign_bit(number) && !follow_selection(number)) {
      follow_operation(number);
    }
  }

  void follow_constant(const Number& number) {
    const auto& whole = llvm::cast<llvm::Constant>(*number.value);
    if (whole.isNullValue() || llvm::isa<llvm::UndefValue>(whole)) return;
    if (size_of_value(whole) < bytes_in(number.dtype)) note_reinterpreted(number.route);
    const llvm::ConstantFP* constant = constant_of(number);
    if (constant == nullptr) return;
    if (constant->isNaN()) {
      note_special(number.route.nan);
    } else if (constant->isInfinity()) {
      note_special(constant->isNegative() ? number.route.neginf : number.route.posinf);
    } else if (number.route.is_changed) {
      carried_.computed = true;
    }
  }

  // Instructions that pass bits on, whatever their type. False for any other.
  bool follow_move(const Number& number) {
    switch (llvm::Operator::getOpcode(number.value)) {
      case llvm::Instruction::BitCast:
      case llvm::Instruction::Freeze: add_operand(number, 0, number.route); return true;
      case llvm::Instruction::Select:
        add_operand(number, 1, number.route);
        add_operand(number, 2, number.route);
        return true;
      case llvm::Instruction::And:
        if (!is_masked(number.value)) return false;
        add_operand(number, 0, number.route);
        return true;
      case llvm::Instruction::Or:
        if (!is_masked(operand_of(number, 0)) || !is_masked(operand_of(number, 1))) return false;
        add_operand(number, 0, number.route);
        add_operand(number, 1, number.route);
        return true;
      case llvm::Instruction::PHI: follow_phi(number, llvm::cast<llvm::PHINode>(*number.value)); return true;
      case llvm::Instruction::ExtractElement:
      case llvm::Instruction::InsertElement:
      case llvm::Instruction::ShuffleVector: follow_lane(number); return true;
      case llvm::Instruction::ExtractValue:
        if (!llvm::isa<llvm::AtomicCmpXchgInst>(operand_of(number, 0))) return false;
        add_operand(number, 0, number.route);
        return true;
      default: return false;
    }
  }

  // `as_uint(x) ^ 0x80000000` and the like, which are negation and fabs. False for anything else.
  bool follow_sign_bit(const Number& number) {
    const auto* operation = llvm::dyn_cast<llvm::BinaryOperator>(number.value);
    if (operation == nullptr || !operation->isBitwiseLogicOp()) return false;
    for (const unsigned side : {0U, 1U}) {
      const llvm::ConstantFP* mask = constant_of(in_operand(number, 1 - side, {}));
      if (mask == nullptr) continue;
      const llvm::APInt bits = mask->getValue().bitcastToAPInt();
      const unsigned opcode = operation->getOpcode();
      if (opcode == llvm::Instruction::And ? !bits.isMaxSignedValue() : !bits.isSignMask()) return false;
      const Route route = opcode == llvm::Instruction::And ? number.route : number.route.negated();
      add_operand(number, side, opcode == llvm::Instruction::Xor ? route : route.absolute());
      return true;
    }
    return false;
  }

  void follow_phi(const Number& number, const llvm::PHINode& phi) {
    const bool is_in_loop = llvm::any_of(phi.blocks(), [&](const llvm::BasicBlock* from) {
      return dominators_->dominates(phi.getParent(), from);
    });
    for (unsigned i = 0; i < phi.getNumIncomingValues(); ++i)
      add_operand(number, i, is_in_loop ? number.route.from_reduction() : number.route);
  }

  void add_lane(const Number& number, unsigned operand, int64_t lane) {
    const int64_t lane_size = std::max<int64_t>(number.value->getType()->getScalarSizeInBits() / 8, 1);
    add({operand_of(number, operand), (lane * lane_size) + (number.offset % lane_size), number.dtype,
         number.route});
  }

  void add_all_lanes(const Number& number, unsigned operand) {
    for (int64_t lane = 0; lane < lane_count(*operand_of(number, operand)->getType()); ++lane)
      add_lane(number, operand, lane);
  }

  void follow_lane(const Number& number) {
    if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(number.value)) {
      if (number.lane() >= lane_count(*shuffle->getType())) return;
      const int64_t lanes = lane_count(*shuffle->getOperand(0)->getType());
      const int64_t from = shuffle->getMaskValue(static_cast<unsigned>(number.lane()));
      if (from >= 0) add_lane(number, from < lanes ? 0 : 1, from % lanes);
    } else if (llvm::isa<llvm::InsertElementInst>(number.value)) {
      const auto* index = llvm::dyn_cast<llvm::ConstantInt>(operand_of(number, 2));
      if (index == nullptr || index->equalsInt(number.lane())) add_lane(number, 1, 0);
      if (index == nullptr || !index->equalsInt(number.lane())) add_lane(number, 0, number.lane());
    } else if (const auto* index = llvm::dyn_cast<llvm::ConstantInt>(operand_of(number, 1))) {
      add_lane(number, 0, static_cast<uint8_t>(index->getZExtValue()));
    } else {
      add_all_lanes(number, 0);
    }
  }

  // Built-ins that give one of their arguments. False for anything else.
  bool follow_selection(const Number& number) {
    const llvm::StringRef name = builtin_name(*number.value);
    if (name == "select" || name == "bitselect") {
      add_operand(number, 0, number.route);
      add_operand(number, 1, number.route);
    } else if (name == "shuffle" || name == "shuffle2") {
      add_all_lanes(number, 0);
      if (name == "shuffle2") add_all_lanes(number, 1);
    } else if (name.contains("_group_broadcast") || name.contains("_group_shuffle")) {
      add_operand(number, 0, number.route);
    } else if (name == "clamp") {
      follow_clamp(number);
    } else if (is_extreme(name, "max") || is_extreme(name, "min")) {
      follow_extreme(number, name);
    } else {
      return false;
    }
    return true;
  }

  void follow_clamp(const Number& number) {
    Route route = number.route;
    if (is_finite_operand(number, 1)) route = route.bounded_below();
    if (is_finite_operand(number, 2)) route = route.bounded_above();
    for (const unsigned operand : {0, 1, 2}) add_operand(number, operand, route);
  }

  void follow_extreme(const Number& number, llvm::StringRef name) {
    Route route = number.route.from_reduction();
    if (name.contains("_group_")) {
      const bool is_max = name.ends_with("max");
      if (name.contains("exclusive")) note_special(is_max ? route.neginf : route.posinf);  // the first item's
      add_operand(number, 0, route);
      return;
    }
    if (!name.ends_with("mag") && (is_finite_operand(number, 0) || is_finite_operand(number, 1)))
      route = name.contains("max") ? route.bounded_below() : route.bounded_above();
    add_operand(number, 0, route);
    add_operand(number, 1, route);
  }

  void follow_operation(const Number& number) {
    const llvm::Value& value = *number.value;
    const llvm::StringRef name = builtin_name(value);
    const bool is_conversion =
        llvm::isa<llvm::FPExtInst, llvm::FPTruncInst>(value) || name.starts_with("convert_");
    if (number_type(*value.getType()) != number.dtype) {
      note_reinterpreted(number.route);
    } else if (const auto* parameter = llvm::dyn_cast<llvm::Argument>(&value)) {
      note_input(*parameter, number.route);
    } else if (is_conversion && operand_of(number, 0)->getType()->isFPOrFPVectorTy()) {
      add_converted(*operand_of(number, 0), number.lane(), number.dtype, number.route);
    } else if (name == "nan") {
      note_special(number.route.nan);
    } else if (llvm::Operator::getOpcode(&value) == llvm::Instruction::FNeg) {
      add_operand(number, 0, number.route.negated());
    } else if (name == "fabs") {
      add_operand(number, 0, number.route.absolute());
    } else if (name == "copysign") {
      follow_copysign(number);
    } else {
      carried_.computed = true;
      follow_arithmetic(number, name);
    }
  }

  void follow_copysign(const Number& number) {
    const llvm::ConstantFP* sign = constant_of(in_operand(number, 1, {}));
    Route route = number.route.with_any_sign();
    if (sign != nullptr) route = (sign->isNegative() ? number.route.negated() : number.route).absolute();
    add_operand(number, 0, route);
  }

  // Masks are added and scaled.
  void follow_arithmetic(const Number& number, llvm::StringRef name) {
    const Route route = number.route.in_arithmetic();
    const unsigned opcode = llvm::Operator::getOpcode(number.value);
    const bool is_fused = name == "fmuladd" || name == "fma" || name == "mad";
    if (opcode == llvm::Instruction::FAdd || opcode == llvm::Instruction::FSub) {
      add_operand(number, 0, route);
      add_operand(number, 1, opcode == llvm::Instruction::FSub ? route.negated() : route);
    }
    if (is_fused) add_operand(number, 2, route);
    if (is_fused || opcode == llvm::Instruction::FMul || opcode == llvm::Instruction::FDiv)
      add_factor(number, 0, route);
    if (is_fused || opcode == llvm::Instruction::FMul) add_factor(number, 1, route);
  }

  // An unknown scale is taken to be positive, except in `sign * INFINITY`.
  void add_factor(const Number& product, unsigned index, Route route) {
    const llvm::ConstantFP* scale = constant_of(in_operand(product, 1 - index, {}));
    if (scale == nullptr && llvm::isa<llvm::Constant>(operand_of(product, index)))
      route = route.with_any_sign();
    if (scale != nullptr && scale->isNegative()) route = route.negated();
    if (scale == nullptr || !scale->isZero()) add_operand(product, index, route);
  }

  void follow_read(const Number& number, const Access& read) {
    const DType type = number_type(*number.value->getType());
    Cell cell{{}, number.dtype, number.route};
    int64_t offset = number.offset;
    if (is_floating(type) && is_floating(read.number) && type != read.number) {
      if (type != number.dtype) note_reinterpreted(number.route);
      cell.dtype = read.number;
      offset = number.lane() * bytes_in(read.number);
    }
    if (is_interpolated(read)) cell.route = cell.route.changed();
    cell.route = cell.route.from_reduction();
    const Places places = memory_->places_of(read);
    if (places.empty()) note_made(type, number.dtype, number.route);
    for (const Place& place : places) {
      cell.place = place.moved(offset);
      follow_contents(cell);
    }
  }

  // An image that is sampled between its pixels.
  static bool is_interpolated(const Access& read) {
    return builtin_name(*read.instruction).starts_with("read_image") &&
           llvm::any_of(read.instruction->operands(),
                        [](const llvm::Use& use) { return use->getType()->isFPOrFPVectorTy(); });
  }

  void follow_contents(const Cell& cell) {
    if (cell.route.is_dead_end() || !seen_cells_.insert(cell).second) return;
    const auto* parameter = llvm::dyn_cast<llvm::Argument>(cell.place.object);
    if (parameter != nullptr && (is_device_memory(*parameter) || parameter->hasByValAttr())) {
      const auto is_same_type = [&](const Field& field) { return field.dtype == cell.dtype; };
      if (may_touch_field(cell.place, 1, is_same_type)) {
        note_input(*parameter, cell.route);
      } else {
        note_reinterpreted(cell.route);
      }
    }
    if (const auto* table = llvm::dyn_cast<llvm::GlobalVariable>(cell.place.object))
      follow_table(cell, *table);
    follow_writes(cell);
  }

  template <class Predicate>
  bool may_touch_field(const Place& place, int64_t size, const Predicate& is_wanted) const {
    const Element& element = elements_[llvm::cast<llvm::Argument>(place.object)->getArgNo()];
    return std::ranges::any_of(element.fields, [&](const Field& field) {
      return is_wanted(field) &&
             may_overlap(place, size, place_of(field, element, *place.object), bytes_in(field.dtype));
    });
  }

  void follow_table(const Cell& cell, const llvm::GlobalVariable& table) {
    // Other kernels write to the variables of a program.
    if (!table.isConstant() && is_device_memory(table)) carried_.computed = true;
    if (!table.hasInitializer() || llvm::isa<llvm::UndefValue>(table.getInitializer())) return;
    const llvm::Constant* contents = table.getInitializer();
    if (contents->isNullValue()) return;
    for (int64_t offset = 0; offset < size_of_value(*contents); offset += bytes_in(cell.dtype)) {
      if (may_overlap(cell.place, 1, {&table, offset}, 1))
        follow_constant({contents, offset, cell.dtype, cell.route});
    }
  }

  // Where a pointer has moved by an unknown amount, its type is the best guide to what it points at:
  // a scratch buffer of floats and then indices, or a struct's array that has decayed to a pointer.
  bool is_meant_for_other_bytes(const Handling& write, const Cell& cell, bool has_own_writes) const {
    const DType number = write.access->number;
    if (number == cell.dtype || number == DType::unknown || write.place.stride == 0) return false;
    if (!is_device_memory(*cell.place.object) || !llvm::isa<llvm::Argument>(cell.place.object))
      return has_own_writes;
    return may_touch_field(write.place, 1,
                           [&](const Field& field) {
                             return size_of(field.dtype) == size_of(number) &&
                                    is_floating(field.dtype) == is_floating(number);
                           }) &&
           write.place.stride < cell.place.stride;
  }

  void follow_writes(const Cell& cell) {
    if (memory_->has_escaped(*cell.place.object)) carried_.computed = true;
    llvm::SmallVector<Handling> writes;
    for (const Handling& touch : memory_->touches_of(*cell.place.object)) {
      if (touch.access->writes() &&
          may_overlap(touch.place, touch.access->size, cell.place, bytes_in(cell.dtype)))
        writes.push_back(touch);
    }
    const bool has_own_writes =
        llvm::any_of(writes, [&](const Handling& write) { return write.access->number == cell.dtype; });
    for (const Handling& write : writes) {
      if (!is_meant_for_other_bytes(write, cell, has_own_writes)) follow_write(write, cell);
    }
  }

  void follow_write(const Handling& write, const Cell& cell) {
    const Access& access = *write.access;
    switch (access.written) {
      case Written::nothing: break;
      case Written::value: follow_stored(write, cell); break;
      case Written::copy: follow_copy(write, cell); break;
      case Written::fill: follow_fill(*access.value, cell); break;
      case Written::sum:
        follow_stored(write, {cell.place, cell.dtype, cell.route.in_arithmetic()});
        [[fallthrough]];
      case Written::computed: note_made(access.number, cell.dtype, cell.route); break;
    }
  }

  void follow_stored(const Handling& write, const Cell& cell) {
    const Access& access = *write.access;
    const DType type = number_type(*access.value->getType());
    const int64_t size = bytes_in(cell.dtype);
    for (int64_t offset = 0; offset < access.size; offset += size) {
      if (!may_overlap(write.place.moved(offset), 1, cell.place, size)) continue;
      const Number number{access.value, offset, cell.dtype, cell.route};
      if (!is_floating(type) || !is_floating(access.number) || type == access.number) {
        const auto* parameter = llvm::dyn_cast<llvm::Argument>(cell.place.object);
        if (!is_put_back(access, number.lane())) {
          add(number);
        } else if (parameter != nullptr && is_device_memory(*parameter) && !cell.route.is_changed) {
          memories_.insert(parameter->getArgNo());
        }
      } else if (access.number == cell.dtype) {
        add_converted(*access.value, offset / size, cell.dtype, cell.route);
      } else {
        note_reinterpreted(cell.route);
      }
    }
  }

  void follow_copy(const Handling& write, const Cell& cell) {
    const Places sources = memory_->sources_of(*write.access);
    if (sources.empty()) carried_.computed = true;
    for (const Place& source : sources)
      follow_contents({translated(cell.place, write.place, source), cell.dtype, cell.route});
  }

  void follow_fill(const llvm::Value& byte, const Cell& cell) {
    if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(&byte)) {
      const llvm::APInt bits = llvm::APInt::getSplat(64, constant->getValue());
      follow_constant({llvm::ConstantInt::get(byte.getContext(), bits), 0, cell.dtype, cell.route});
    } else {
      note_reinterpreted(cell.route);
    }
  }

  const llvm::DataLayout* layout_;
  std::span<const Element> elements_;
  const MemoryUse* memory_;
  const llvm::DominatorTree* dominators_;

  llvm::SmallVector<Number> pending_;
  std::set<Number> seen_numbers_;
  std::set<Cell> seen_cells_;
  std::set<uint32_t> scalars_;
  std::set<uint32_t> memories_;
  Carried carried_;
};

}  // namespace

Carried carried_to(const llvm::Argument& parameter, std::span<const Element> elements,
                   const MemoryUse& memory, const llvm::DominatorTree& dominators) {
  const auto trace = [&](std::span<const Cell> cells) {
    return Tracer(*parameter.getParent()->getParent(), elements, memory, dominators).trace(cells);
  };
  const Element& element = elements[parameter.getArgNo()];
  std::vector<Cell> fields;
  std::vector<Cell> numbers;
  for (const Field& field : element.fields) {
    if (!is_floating(field.dtype)) continue;
    const Place place = place_of(field, element, parameter);
    fields.push_back({place, field.dtype, {}});
    for (int64_t lane = 0; lane < field.lanes && numbers.size() <= max_numbers_told_apart; ++lane)
      numbers.push_back(
          {{&parameter, place.offset + (lane * bytes_in(field.dtype)), place.stride}, field.dtype, {}});
  }
  Carried carried = trace(fields);
  if (element.is_mixed || (carried.reinterpreted && numbers.size() > max_numbers_told_apart)) {
    carried.reinterpreted = true;
    carried.reinterpreted_words = UINT64_MAX;
  } else if (carried.reinterpreted) {
    for (const Cell& number : numbers) {
      if (trace({&number, 1}).reinterpreted)
        carried.reinterpreted_words |= uint64_t{1} << std::min<int64_t>(number.place.offset / 4, 63);
    }
  }
  return carried;
}

}  // namespace kautopsy::instrument
