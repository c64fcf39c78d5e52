// PTX's instructions on integers, bits and predicates.
#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

namespace intrinsic = llvm::Intrinsic;

class OnIntegers {
 public:
  OnIntegers(Emitter& emit, const Operation& operation)
      : emit_(emit), op_(operation), type_(operation.type().part), is_signed_(operation.type().is_signed) {}

  // Each gives null for another's instruction.
  Value* arithmetic();
  Value* logic();
  Value* bit_fields();

 private:
  Value* in(size_t index) { return emit_.as(type_, op_.input(index)); }
  unsigned width() const { return op_.type().width(); }
  Value* constant(uint64_t value) { return llvm::ConstantInt::get(type_, value); }
  Value* widened(Value* value) {
    return emit_.CreateIntCast(value, emit_.getIntNTy(2 * width()), is_signed_);
  }
  // As PTX shifts: by the width or more, nothing is left.
  Value* shifted(llvm::Instruction::BinaryOps how, Value* value, Value* amount);
  Value* low_bits(Value* count) {
    return emit_.CreateNot(shifted(llvm::Instruction::Shl, llvm::Constant::getAllOnesValue(type_), count));
  }
  Value* byte_of(size_t index) { return emit_.CreateAnd(emit_.word(op_.input(index)), 0xff); }
  Value* sum(Value* one, Value* other, bool subtracts, bool takes_carry);
  Value* product();
  Value* dot_product();
  Value* truth_table();
  Value* permuted();
  Value* field();

  Emitter& emit_;
  const Operation& op_;
  Type* type_;
  bool is_signed_;
};

Value* OnIntegers::shifted(llvm::Instruction::BinaryOps how, Value* value, Value* amount) {
  Value* fits = emit_.CreateICmpULT(emit_.word(amount), emit_.number(width()));
  Value* rest = how == llvm::Instruction::AShr ? emit_.CreateAShr(value, width() - 1) : constant(0);
  return emit_.CreateSelect(fits, emit_.CreateBinOp(how, value, emit_.as(type_, amount)), rest);
}

Value* OnIntegers::sum(Value* one, Value* other, bool subtracts, bool takes_carry) {
  if (op_.has("sat"))
    return emit_.CreateBinaryIntrinsic(subtracts ? intrinsic::ssub_sat : intrinsic::sadd_sat, one, other);
  const auto how = subtracts ? llvm::Instruction::Sub : llvm::Instruction::Add;
  if (!takes_carry && !op_.has("cc")) return emit_.CreateBinOp(how, one, other);
  if (op_.carry == nullptr || (takes_carry && *op_.carry == nullptr))
    throw Refusal("a carry that passes from one statement of inline PTX to another");
  Type* wide = emit_.getIntNTy(2 * width());
  Value* total = emit_.CreateBinOp(how, emit_.as(wide, one), emit_.as(wide, other));
  if (takes_carry) total = emit_.CreateBinOp(how, total, emit_.as(wide, *op_.carry));
  if (op_.has("cc")) *op_.carry = emit_.CreateIsNotNull(emit_.CreateLShr(total, width()));
  return emit_.as(type_, total);
}

Value* OnIntegers::product() {
  const bool is_short = op_.name.ends_with("24");
  const auto factor = [&](size_t index) {
    return widened(is_short ? emit_.as(emit_.getIntNTy(24), in(index)) : in(index));
  };
  Value* whole = emit_.CreateMul(factor(0), factor(1));
  if (op_.has("hi")) whole = emit_.CreateLShr(whole, is_short ? 16 : width());
  Value* result = op_.has("wide") ? whole : emit_.as(type_, whole);
  if (op_.name.starts_with("mul")) return result;
  return sum(result, emit_.as(result->getType(), op_.input(2)), false, op_.name == "madc");
}

Value* OnIntegers::dot_product() {
  const bool has_halves = op_.name == "dp2a";
  const Values left = emit_.split(op_.input(0), emit_.getIntNTy(has_halves ? 16 : 8), has_halves ? 2 : 4);
  const Values right = emit_.split(op_.input(1), emit_.getInt8Ty(), 4);
  Value* total = in(2);
  for (size_t index = 0; index < left.size(); ++index) {
    Value* other = emit_.CreateIntCast(right[index + (op_.has("hi") ? 2 : 0)], type_, op_.type(1).is_signed);
    total =
        emit_.CreateAdd(total, emit_.CreateMul(emit_.CreateIntCast(left[index], type_, is_signed_), other));
  }
  return total;
}

Value* OnIntegers::arithmetic() {
  const StringRef name = op_.name;
  if (llvm::is_contained({"add", "addc", "sub", "subc"}, name))
    return sum(in(0), in(1), name[0] == 's', name.size() == 4);
  if (llvm::is_contained({"mul", "mul24", "mad", "mad24", "madc"}, name)) return product();
  if (name == "dp2a" || name == "dp4a") return dot_product();
  if (name == "div") return is_signed_ ? emit_.CreateSDiv(in(0), in(1)) : emit_.CreateUDiv(in(0), in(1));
  if (name == "rem") return is_signed_ ? emit_.CreateSRem(in(0), in(1)) : emit_.CreateURem(in(0), in(1));
  if (name == "neg") return emit_.CreateNeg(in(0));
  if (name == "abs") return emit_.CreateBinaryIntrinsic(intrinsic::abs, in(0), emit_.getFalse());
  const auto least = [&] {
    return emit_.CreateBinaryIntrinsic(is_signed_ ? intrinsic::smin : intrinsic::umin, in(0), in(1));
  };
  const auto most = [&] {
    return emit_.CreateBinaryIntrinsic(is_signed_ ? intrinsic::smax : intrinsic::umax, in(0), in(1));
  };
  if (name == "min") return least();
  if (name == "max") return most();
  return name == "sad" ? emit_.CreateAdd(emit_.CreateSub(most(), least()), in(2)) : nullptr;
}

Value* OnIntegers::truth_table() {
  Value* result = constant(0);
  for (unsigned row = 0; row < 8; ++row) {
    Value* term = emit_.CreateNeg(emit_.CreateAnd(emit_.CreateLShr(in(3), row), 1));
    for (unsigned place = 0; place < 3; ++place)
      term = emit_.CreateAnd(term, ((row >> (2 - place)) & 1) != 0 ? in(place) : emit_.CreateNot(in(place)));
    result = emit_.CreateOr(result, term);
  }
  return result;
}

Value* OnIntegers::logic() {
  const StringRef name = op_.name;
  if (name == "and") return emit_.CreateAnd(in(0), in(1));
  if (name == "or") return emit_.CreateOr(in(0), in(1));
  if (name == "xor") return emit_.CreateXor(in(0), in(1));
  if (name == "not") return emit_.CreateNot(in(0));
  if (name == "cnot") return emit_.as(type_, emit_.CreateIsNull(in(0)));
  if (name == "lop3") return truth_table();
  if (name == "shl") return shifted(llvm::Instruction::Shl, in(0), op_.input(1));
  if (name == "shr")
    return shifted(is_signed_ ? llvm::Instruction::AShr : llvm::Instruction::LShr, in(0), op_.input(1));
  if (name != "shf") return nullptr;
  Value* amount = op_.has("wrap") ? emit_.CreateAnd(in(2), 31)
                                  : emit_.CreateBinaryIntrinsic(intrinsic::umin, in(2), constant(32));
  Value* both = emit_.join({in(0), in(1)}, type_);
  return op_.has("l") ? emit_.split(emit_.CreateShl(both, emit_.wide(amount)), type_, 2)[1]
                      : emit_.word(emit_.CreateLShr(both, emit_.wide(amount)));
}

Value* OnIntegers::permuted() {
  if (op_.modifiers.size() > 1) op_.refuse();
  Value* both = emit_.join({in(0), in(1)}, type_);
  Values bytes;
  for (Value* choice : emit_.split(in(2), emit_.getIntNTy(4), 4)) {
    Value* byte =
        emit_.as(emit_.getInt8Ty(),
                 emit_.CreateLShr(both, emit_.CreateShl(emit_.wide(emit_.CreateAnd(choice, 7)), 3)));
    bytes.push_back(emit_.CreateSelect(emit_.CreateIsNeg(choice), emit_.CreateAShr(byte, 7), byte));
  }
  return emit_.join(bytes, emit_.getInt8Ty());
}

Value* OnIntegers::field() {
  Value* mask = low_bits(byte_of(2));
  Value* moved = shifted(is_signed_ ? llvm::Instruction::AShr : llvm::Instruction::LShr, in(0), byte_of(1));
  Value* bits = emit_.CreateAnd(moved, mask);
  if (!is_signed_) return bits;
  Value* sign = emit_.CreateAnd(emit_.CreateXor(mask, emit_.CreateLShr(mask, 1)), bits);
  return emit_.CreateSelect(emit_.CreateIsNull(sign), bits, emit_.CreateOr(bits, emit_.CreateNot(mask)));
}

Value* OnIntegers::bit_fields() {
  const StringRef name = op_.name;
  const auto leading_zeros = [&](Value* value) {
    return emit_.word(emit_.CreateBinaryIntrinsic(intrinsic::ctlz, value, emit_.getFalse()));
  };
  if (name == "popc") return emit_.word(emit_.CreateUnaryIntrinsic(intrinsic::ctpop, in(0)));
  if (name == "clz") return leading_zeros(in(0));
  if (name == "brev") return emit_.CreateUnaryIntrinsic(intrinsic::bitreverse, in(0));
  if (name == "prmt") return permuted();
  if (name == "bfe") return field();
  if (name == "bfind") {
    Value* bits = is_signed_ ? emit_.CreateXor(in(0), emit_.CreateAShr(in(0), width() - 1)) : in(0);
    Value* place = op_.has("shiftamt") ? leading_zeros(bits)
                                       : emit_.CreateSub(emit_.number(width() - 1), leading_zeros(bits));
    return emit_.CreateSelect(emit_.CreateIsNull(bits), emit_.number(UINT32_MAX), place);
  }
  if (name == "bmsk") {
    const auto limited = [&](size_t index) {
      return op_.has("wrap") ? emit_.CreateAnd(in(index), 31) : in(index);
    };
    return shifted(llvm::Instruction::Shl, low_bits(limited(1)), limited(0));
  }
  if (name == "fns") return emit_.ask("nth_set_bit", type_, {in(0), in(1), in(2)});
  if (name != "bfi") return nullptr;
  Value* mask = shifted(llvm::Instruction::Shl, low_bits(byte_of(3)), byte_of(2));
  return emit_.CreateOr(emit_.CreateAnd(in(1), emit_.CreateNot(mask)),
                        emit_.CreateAnd(shifted(llvm::Instruction::Shl, in(0), byte_of(2)), mask));
}

}  // namespace

std::optional<Values> lower_on_integers(Emitter& emit, const Operation& operation) {
  if (operation.types.empty() || operation.type().is_real() || operation.type().count != 1)
    return std::nullopt;
  OnIntegers lowering(emit, operation);
  for (const auto attempt : {&OnIntegers::arithmetic, &OnIntegers::logic, &OnIntegers::bit_fields}) {
    if (Value* result = (lowering.*attempt)()) return Values{result};
  }
  return std::nullopt;
}

}  // namespace kautopsy::instrument::cuda
