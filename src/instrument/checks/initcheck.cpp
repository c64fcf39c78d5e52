#include "instrument/checks/initcheck.h"

#include <fmt/core.h>

#include "instrument/checks/building.h"
#include "instrument/front/source_names.h"

namespace kautopsy::instrument {
namespace {

// Lane k of the result depends on all lanes.
bool mixes_lanes(llvm::StringRef name) { return name.ends_with("normalize") || name == "cross"; }

class UndefinedBytes : public Marks {
 public:
  UndefinedBytes(ToolContext& tool_context, const Traffic& traffic, const Steps& steps)
      : Marks(tool_context, traffic) {
    std::set<std::string> reads;
    for (const auto& [instruction, memory_accesses] : traffic.memory_accesses) {
      if (!memory_accesses.front().description.reads) continue;
      for (const uint32_t object : memory_accesses.front().place.objects)
        reads.insert(fmt::format("{} {}", object, key_of(memory_accesses.front().description.places)));
    }
    const size_t variables =
        llvm::count_if(steps, [](const llvm::Instruction* step) { return is_unset_variable(*step); });
    names_reads_ = reads.size() + variables <= most_undefined_sources;
  }

 private:
  bool starts_marked(uint32_t object) const override {
    const TwinObject& known = tool_context().object(object);
    return tool_context().outlives_kernel(object) || known.space == MemorySpace::local ||
           known.space == MemorySpace::private_memory;
  }

  std::optional<Mirror> mirror_of(uint32_t object) override {
    if (!tool_context().outlives_kernel(object)) return new_mirror(object, untouched_mark);
    const TwinFrame& frame = tool_context().frame();
    Builder builder(tool_context().prologue());
    llvm::Value* base = frame.buffer_parameter(object, BufferParameter::undefined);
    return Mirror{builder.CreatePtrAdd(base, frame.buffer_parameter(object, BufferParameter::undefined_at)),
                  builder.CreateIsNotNull(base)};
  }

  bool makes_marks(const llvm::Instruction& instruction) const override {
    return is_unset_variable(instruction);
  }

  bool passes_marks(const llvm::Instruction& instruction) const override {
    return is_computed_from_operands(instruction);
  }

  // Beyond the last that has a number, sources are not known.
  uint64_t mark_for(const std::string& key, UndefinedSource source) {
    std::vector<UndefinedSource>& sources = tool_context().twin().shadows.undefined_sources;
    const auto [entry, is_new] = numbers_.try_emplace(key, sources.size());
    if (is_new && sources.size() < most_undefined_sources) sources.push_back(std::move(source));
    return undefined_mark(entry->second);
  }

  llvm::Value* as_loaded(Builder& builder, const MemoryAccess& memory_access, uint32_t object,
                         llvm::Value* marks) override {
    const bool is_buffer = tool_context().outlives_kernel(object);
    const bool is_read = memory_access.description.reads;
    if (!is_read && !is_buffer) return marks;
    UndefinedSource source{tool_context().object(object)};
    if (names_reads_ && is_read) source.read_at = memory_access.description.places;
    const uint64_t mark = mark_for(fmt::format("{} {}", object, key_of(source.read_at)), source);
    llvm::Type* type = marks->getType();
    if (is_buffer) return builder.CreateMul(marks, llvm::ConstantInt::get(type, mark));
    llvm::Value* untouched = builder.CreateAnd(marks, repeated(type, untouched_mark));
    return builder.CreateAdd(marks, builder.CreateMul(untouched, llvm::ConstantInt::get(type, mark - 1)));
  }

  // Bit 7 of each byte says whether it has a mark.
  static llvm::Value* marked_bytes(Builder& builder, llvm::Value* marks) {
    llvm::Constant* low = repeated(marks->getType(), computed_mark - 1);
    return builder.CreateAnd(builder.CreateOr(builder.CreateAdd(builder.CreateAnd(marks, low), low), marks),
                             repeated(marks->getType(), computed_mark));
  }

  // Each byte that is not zero becomes all ones.
  static llvm::Value* whole_bytes(Builder& builder, llvm::Value* bits) {
    return builder.CreateMul(builder.CreateLShr(marked_bytes(builder, bits), 7),
                             llvm::ConstantInt::get(bits->getType(), 0xff));
  }

  // One undefined byte spoils all of a lane that is computed from it.
  llvm::Value* computed_from(Builder& builder, llvm::ArrayRef<llvm::Value*> all, llvm::Type* type,
                             bool is_mixed = false) {
    llvm::Value* fresh = llvm::Constant::getNullValue(type);
    llvm::Value* spoiled = fresh;
    for (llvm::Value* marks : all) {
      if (is_zero(marks)) continue;
      if (marks->getType() == type && !is_mixed && computed_.contains(marks)) {
        spoiled = larger(builder, spoiled, marks);
        continue;
      }
      if (is_mixed || lane_count(*marks->getType()) != lane_count(*type)) {
        marks = largest_lane(builder, marks);
        if (type->isVectorTy())
          marks = builder.CreateVectorSplat(static_cast<unsigned>(lane_count(*type)), marks);
      }
      fresh = larger(builder, fresh, resized(builder, marks, type));
    }
    if (!is_zero(fresh)) {
      llvm::Value* is_marked = builder.CreateSExt(builder.CreateIsNotNull(fresh), type);
      fresh = builder.CreateOr(fresh, builder.CreateAnd(is_marked, repeated(type, computed_mark)));
    }
    llvm::Value* result = larger(builder, spoiled, fresh);
    computed_.insert(result);
    return result;
  }

  llvm::Value* of_bitwise(Builder& builder, llvm::Instruction& operation) {
    llvm::Value* marks = larger(builder, of(operation.getOperand(0)), of(operation.getOperand(1)));
    const bool is_and = operation.getOpcode() == llvm::Instruction::And;
    const bool is_xor = operation.getOpcode() == llvm::Instruction::Xor;
    for (llvm::Value* operand : operation.operand_values()) {
      if (is_xor || may_have_marks(operand) || operand->getType() != marks->getType()) continue;
      if (llvm::Value* field = is_and ? of_bit_field(builder, operation, operand) : nullptr) marks = field;
      marks = builder.CreateAnd(marks, whole_bytes(builder, is_and ? operand : builder.CreateNot(operand)));
    }
    marks = builder.CreateOr(marks, marked_bytes(builder, marks));
    const bool is_masked = llvm::any_of(operation.operand_values(), [&](const llvm::Value* one) {
      return !may_have_marks(one) && one->getType() == marks->getType();
    });
    return is_xor || is_masked ? marks : unless_settled(builder, operation, marks);
  }

  // `(word >> shift) & mask` needs only the bytes that hold those bits. Null for any other form.
  llvm::Value* of_bit_field(Builder& builder, llvm::Instruction& operation, llvm::Value* mask) {
    auto* shift =
        llvm::dyn_cast<llvm::Instruction>(operation.getOperand(operation.getOperand(0) == mask ? 1 : 0));
    if (shift == nullptr || !shift->isShift() || shift->getOpcode() == llvm::Instruction::Shl) return nullptr;
    llvm::Value* marks = of(shift->getOperand(0));
    if (is_zero(marks) || computed_.contains(marks)) return nullptr;
    llvm::Value* needed = whole_bytes(builder, builder.CreateShl(mask, shift->getOperand(1)));
    return of_shift(builder, *shift, builder.CreateAnd(marks, needed));
  }

  // `marks` are those of the shifted value. A constant shift by whole bytes is a copy.
  llvm::Value* of_shift(Builder& builder, llvm::Instruction& shift, llvm::Value* marks) {
    llvm::Type* type = marks->getType();
    llvm::Value* amount = shift.getOperand(1);
    const auto move = [&](llvm::Value* bits, llvm::Value* by) {
      return shift.getOpcode() == llvm::Instruction::Shl ? builder.CreateShl(bits, by)
                                                         : builder.CreateLShr(bits, by);
    };
    llvm::Value* odd_bits = builder.CreateAnd(amount, llvm::ConstantInt::get(type, 7));
    if (is_zero(odd_bits)) return move(marks, amount);
    if (is_zero(marks) || computed_.contains(marks) || type->getScalarSizeInBits() == 8)
      return computed_from(builder, {marks, of(amount)}, type);
    marks = move(marks, builder.CreateSub(amount, odd_bits));
    llvm::Value* spilled = builder.CreateSelect(builder.CreateIsNull(odd_bits), marks,
                                                move(marks, llvm::ConstantInt::get(type, 8)));
    marks =
        builder.CreateOr(marks, builder.CreateAnd(spilled, builder.CreateNot(whole_bytes(builder, marks))));
    return of_choice(builder, amount, builder.CreateOr(marks, marked_bytes(builder, marks)));
  }

  llvm::Value* of_result(Builder& builder, llvm::Instruction& instruction) override {
    llvm::Type* type = type_for(&instruction);
    if (is_unset_variable(instruction)) {
      const TwinObject variable = describe_unset_variable(instruction);
      return repeated(
          type, mark_for(fmt::format("{} {}:{}", variable.name, variable.file, variable.line), {variable}));
    }
    if (llvm::isa<llvm::ZExtInst, llvm::SExtInst, llvm::TruncInst, llvm::PtrToIntInst, llvm::IntToPtrInst>(
            instruction))
      return builder.CreateZExtOrTrunc(of(instruction.getOperand(0)), type);
    if (instruction.isBitwiseLogicOp()) return of_bitwise(builder, instruction);
    if (instruction.isShift()) return of_shift(builder, instruction, of(instruction.getOperand(0)));
    const llvm::StringRef name = builtin_name(instruction);
    llvm::SmallVector<llvm::Value*> all;
    for (llvm::Value* operand : instruction.operand_values()) {
      if (!may_have_marks(operand)) continue;
      all.push_back(name == "cross" ? builder.CreateShuffleVector(of(operand), {0, 1, 2}) : of(operand));
    }
    llvm::Value* marks = computed_from(builder, all, type, mixes_lanes(name));
    return instruction.getOpcode() == llvm::Instruction::Mul ? unless_settled(builder, instruction, marks)
                                                             : marks;
  }

  llvm::Value* of_choice(Builder& builder, llvm::Value* condition, llvm::Value* marks) override {
    return larger(builder, marks, computed_from(builder, {of(condition)}, marks->getType()));
  }

  llvm::Value* of_update(Builder& builder, llvm::Value* old, llvm::Value* given) override {
    return computed_from(builder, {old, given}, old->getType());
  }

  void report(Builder& builder, DetectorKind kind, const TwinSite& site, llvm::Value* is_bad,
              llvm::Value* marks) {
    only_if(builder, is_bad, [&] {
      tool_context().record(builder, tool_context().detector_at(kind, site), {largest_lane(builder, marks)});
    });
  }

  // What has been reported counts as defined, so that one cause is one finding.
  llvm::Value* at_exit(Builder& builder, const TwinSite& site, llvm::Value* marks) override {
    llvm::Type* type = marks->getType();
    llvm::Value* results = builder.CreateAnd(marks, repeated(type, computed_mark));
    report(builder, DetectorKind::undefined_result, site, has_any(builder, results), marks);
    if (computed_.contains(marks)) return llvm::Constant::getNullValue(type);
    return builder.CreateLShr(builder.CreateXor(marked_bytes(builder, marks), results), 7);
  }

  void inspect(llvm::Instruction& instruction) override {
    for_each_decision(
        instruction, [&](Builder& builder, bool is_branch, const TwinSite& site, llvm::Value* marks) {
          report(builder, is_branch ? DetectorKind::undefined_branch : DetectorKind::undefined_address, site,
                 has_any(builder, marks), marks);
        });
  }

  llvm::DenseSet<const llvm::Value*> computed_;  // marks whose lanes are all or nothing, and say so
  std::map<std::string, size_t> numbers_;
  bool names_reads_;
};

}  // namespace

void add_initialisation_checks(ToolContext& tool_context, const Traffic& traffic, const Steps& steps) {
  UndefinedBytes(tool_context, traffic, steps).add(steps);
}

}  // namespace kautopsy::instrument
