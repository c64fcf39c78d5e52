// PTX's instructions on reals, and those that take any type: moves, comparisons and conversions.
#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

namespace intrinsic = llvm::Intrinsic;
using Predicate = llvm::CmpInst::Predicate;

Value* real_constant(const Value* like, double value) {
  return llvm::ConstantFP::get(like->getType(), value);
}

Value* clamped(Emitter& emit, const Operation& op, Value* value) {
  Value* zero = real_constant(value, 0);
  if (op.has("relu")) value = emit.CreateSelect(emit.CreateFCmpOLT(value, zero), zero, value);
  return op.has("sat") ? emit.CreateMinNum(emit.CreateMaxNum(value, zero), real_constant(value, 1)) : value;
}

// It takes and gives float32 or float64.
Value* library(Emitter& emit, const llvm::Twine& name, StringRef ending, ArrayRef<Value*> operands) {
  Type* type = operands.front()->getType();
  Type* wide = type->isDoubleTy() ? type : emit.getFloatTy();
  Values widened;
  for (Value* operand : operands) widened.push_back(emit.CreateFPCast(operand, wide));
  return emit.CreateFPCast(
      emit.pure_call("__nv_" + name + (type->isDoubleTy() ? "" : "f") + ending, wide, widened), type);
}

Value* computed(Emitter& emit, const Operation& op, ArrayRef<Value*> x) {
  const StringRef name = op.name == "mad" ? "fma" : op.name;
  if (const auto mode = op.which({"rz", "rm", "rp"}))
    return library(emit, name, std::array{"_rz", "_rd", "_ru"}.at(*mode), x);
  if (x.size() == 3 && name == "fma") return emit.CreateFMA(x[0], x[1], x[2]);
  if (x.size() == 2) {
    if (name == "add") return emit.CreateFAdd(x[0], x[1]);
    if (name == "sub") return emit.CreateFSub(x[0], x[1]);
    if (name == "mul") return emit.CreateFMul(x[0], x[1]);
    if (name == "div") return emit.CreateFDiv(x[0], x[1]);
    if (name == "copysign") return emit.CreateCopySign(x[1], x[0]);
    if (name == "min") return op.has("NaN") ? emit.CreateMinimum(x[0], x[1]) : emit.CreateMinNum(x[0], x[1]);
    if (name == "max") return op.has("NaN") ? emit.CreateMaximum(x[0], x[1]) : emit.CreateMaxNum(x[0], x[1]);
  }
  if (x.size() != 1) op.refuse();
  if (name == "neg") return emit.CreateFNeg(x[0]);
  if (name == "abs") return emit.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
  if (name == "rcp") return emit.CreateFDiv(real_constant(x[0], 1), x[0]);
  if (name == "ex2" || name == "lg2") return library(emit, name == "ex2" ? "exp2" : "log2", "", x);
  if (!llvm::is_contained({"sqrt", "rsqrt", "sin", "cos", "tanh"}, name)) op.refuse();
  return library(emit, name, "", x);
}

// For each of the numbers in a register, with that number of each of the first inputs.
template <class Apply>
Values for_each_part(Emitter& emit, const Operation& op, const PtxType& type, size_t inputs,
                     const Apply& apply) {
  Values results;
  for (size_t part = 0; part < type.count; ++part) {
    Values operands;
    for (size_t index = 0; index < inputs; ++index)
      operands.push_back(emit.split(op.input(index), type.part, type.count)[part]);
    results.push_back(apply(operands));
  }
  return results;
}

Predicate predicate_of(const Operation& op, const PtxType& type) {
  using C = llvm::CmpInst;
  constexpr std::array reals{C::FCMP_OEQ, C::FCMP_ONE, C::FCMP_OLT, C::FCMP_OLE, C::FCMP_OGT,
                             C::FCMP_OGE, C::FCMP_UEQ, C::FCMP_UNE, C::FCMP_ULT, C::FCMP_ULE,
                             C::FCMP_UGT, C::FCMP_UGE, C::FCMP_ORD, C::FCMP_UNO};
  constexpr std::array integers{C::ICMP_EQ,  C::ICMP_NE,  C::ICMP_ULT, C::ICMP_ULE, C::ICMP_UGT,
                                C::ICMP_UGE, C::ICMP_ULT, C::ICMP_ULE, C::ICMP_UGT, C::ICMP_UGE};
  const auto found = type.is_real() ? op.which({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu",
                                                "leu", "gtu", "geu", "num", "nan"})
                                    : op.which({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"});
  if (!found) op.refuse();
  if (type.is_real()) return reals.at(*found);
  return type.is_signed ? llvm::ICmpInst::getSignedPredicate(integers.at(*found)) : integers.at(*found);
}

Values compared(Emitter& emit, const Operation& op) {
  const PtxType& type = op.type(op.name == "set" ? 1 : 0);
  Values truths = for_each_part(emit, op, type, 2, [&](ArrayRef<Value*> x) {
    return emit.CreateCmp(predicate_of(op, type), x[0], x[1]);
  });
  if (op.name == "setp" && type.count == 1) truths.push_back(emit.CreateNot(truths.front()));
  if (const auto how = op.which({"and", "or", "xor"})) {
    constexpr std::array combinations{llvm::Instruction::And, llvm::Instruction::Or, llvm::Instruction::Xor};
    for (Value*& truth : truths)
      truth = emit.CreateBinOp(combinations.at(*how), truth, emit.as(emit.getInt1Ty(), op.input(2)));
  }
  if (op.name == "setp") return truths;
  const PtxType& result = op.type();
  Type* part =
      result.is_real() ? result.part : emit.getIntNTy(static_cast<unsigned>(result.width() / type.count));
  for (Value*& truth : truths)
    truth = result.is_real() ? emit.CreateUIToFP(truth, part) : emit.CreateSExt(truth, part);
  return {emit.join(truths, part)};
}

// Rounds to the nearest, and then steps to the neighbour that the mode asks for.
Value* narrowed(Emitter& emit, const Operation& op, Value* exact, Type* type) {
  Value* nearest = emit.CreateFPCast(exact, type);
  if (!op.which({"rz", "rm", "rp"})) return nearest;
  Value* size = emit.CreateUnaryIntrinsic(intrinsic::fabs, exact);
  Value* back = emit.CreateUnaryIntrinsic(intrinsic::fabs, emit.CreateFPCast(nearest, exact->getType()));
  Value* goes_out = op.has("rz")
                        ? emit.getFalse()
                        : emit.CreateFCmp(op.has("rm") ? llvm::CmpInst::FCMP_OLT : llvm::CmpInst::FCMP_OGT,
                                          exact, real_constant(exact, 0));
  Type* bits = emit.getIntNTy(type->getScalarSizeInBits());
  Value* step = emit.CreateSelect(goes_out, emit.CreateZExt(emit.CreateFCmpOLT(back, size), bits),
                                  emit.CreateSExt(emit.CreateFCmpOGT(back, size), bits));
  return emit.as(type, emit.CreateAdd(emit.as(bits, nearest), step));
}

Value* saturated(Emitter& emit, Value* value, const PtxType& from, const PtxType& to) {
  Value* wide = emit.CreateIntCast(value, emit.getInt128Ty(), from.is_signed);
  const llvm::APInt least =
      to.is_signed ? llvm::APInt::getSignedMinValue(to.width()).sext(128) : llvm::APInt(128, 0);
  const llvm::APInt most = llvm::APInt::getLowBitsSet(128, to.width() - (to.is_signed ? 1 : 0));
  wide = emit.CreateBinaryIntrinsic(intrinsic::smax, wide, emit.getInt(least));
  return emit.as(to.part, emit.CreateBinaryIntrinsic(intrinsic::smin, wide, emit.getInt(most)));
}

Value* converted(Emitter& emit, const Operation& op, Value* input) {
  const PtxType& to = op.type();
  const PtxType& from = op.type(1);
  Value* value = emit.as(from.part, input);
  if (!from.is_real() && !to.is_real())
    return op.has("sat") ? saturated(emit, value, from, to)
                         : emit.CreateIntCast(value, to.part, from.is_signed);
  if (!from.is_real()) {
    Type* type = op.has("rn") && to.width() >= 32 ? to.part : emit.getDoubleTy();
    value = from.is_signed ? emit.CreateSIToFP(value, type) : emit.CreateUIToFP(value, type);
  } else if (from.width() < 32) {
    value = emit.CreateFPExt(value, emit.getFloatTy());
  }
  if (const auto mode = op.which({"rni", "rzi", "rmi", "rpi"})) {
    constexpr std::array roundings{intrinsic::roundeven, intrinsic::trunc, intrinsic::floor, intrinsic::ceil};
    value = emit.CreateUnaryIntrinsic(roundings.at(*mode), value);
  }
  if (!to.is_real())
    return to.is_signed ? emit.CreateFPToSI(value, to.part) : emit.CreateFPToUI(value, to.part);
  if (op.has("tf32")) {
    Value* rounded =
        emit.CreateAnd(emit.CreateAdd(emit.word(value), emit.number(op.has("rz") ? 0 : 0x1000)), 0xffffe000);
    return emit.CreateSelect(emit.CreateFCmpUNO(value, value), emit.word(value), rounded);
  }
  if (op.has("satfinite")) op.refuse();
  return clamped(emit, op, narrowed(emit, op, value, to.part));
}

Values moved(Emitter& emit, const Operation& op) {
  const size_t width = op.type().width() * op.type().count;
  const size_t parts = std::max(op.result_count, op.inputs.size());
  if (parts == 1 && op.input(0)->getType()->isPointerTy()) return {op.input(0)};
  Type* part = emit.getIntNTy(static_cast<unsigned>(width / parts));
  return op.inputs.size() > 1 ? Values{emit.join(op.inputs, part)} : emit.split(op.input(0), part, parts);
}

}  // namespace

std::optional<Values> lower_on_reals(Emitter& emit, const Operation& op) {
  if (op.types.empty()) return std::nullopt;
  const PtxType& type = op.type();
  if (op.name == "mov") return moved(emit, op);
  if (op.name == "set" || op.name == "setp") return compared(emit, op);
  if (op.name == "selp" || op.name == "slct") {
    Value* test = emit.as(op.name == "selp" ? emit.getInt1Ty() : op.type(1).part, op.input(2));
    if (op.name == "slct")
      test =
          op.type(1).is_real() ? emit.CreateFCmpOGE(test, real_constant(test, 0)) : emit.CreateIsNotNeg(test);
    return Values{emit.CreateSelect(test, emit.as(type.part, op.input(0)), emit.as(type.part, op.input(1)))};
  }
  if (op.name == "cvt") {
    if (op.types.size() != 2 || op.type(1).count != 1 || op.inputs.size() != type.count) op.refuse();
    Values parts;
    for (Value* input : llvm::reverse(op.inputs)) parts.push_back(converted(emit, op, input));
    return Values{emit.join(parts, type.part)};
  }
  if (!type.is_real() || op.has("xorsign")) return std::nullopt;
  return Values{
      emit.join(for_each_part(emit, op, type, op.inputs.size(),
                              [&](ArrayRef<Value*> x) { return clamped(emit, op, computed(emit, op, x)); }),
                type.part)};
}

}  // namespace kautopsy::instrument::cuda
