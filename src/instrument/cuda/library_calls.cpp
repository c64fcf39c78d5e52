#include "instrument/cuda/library_calls.h"

#include <llvm/ADT/StringSwitch.h>

#include "instrument/cuda/operation.h"
#include "simulator/lanes/mathematics.h"

namespace kautopsy::instrument::cuda {
namespace {

namespace intrinsic = llvm::Intrinsic;

// Without the letter of its type, and without "fast_".
StringRef stem_of(StringRef name, const llvm::CallInst& call) {
  name.consume_front("fast_");
  const bool is_single = call.arg_size() > 0 && call.getArgOperand(0)->getType()->isFloatTy();
  if (is_single && name != "modf") name.consume_back("f");
  return name;
}

Value* as_instruction(Emitter& emit, const llvm::CallInst& call, StringRef name, ArrayRef<Value*> x) {
  const StringRef text = llvm::StringSwitch<StringRef>(name)
                             .Cases({"min", "llmin"}, "min.s")
                             .Cases({"max", "llmax"}, "max.s")
                             .Cases({"umin", "ullmin"}, "min.u")
                             .Cases({"umax", "ullmax"}, "max.u")
                             .Cases({"abs", "llabs"}, "abs.s")
                             .Cases({"popc", "popcll"}, "popc.b")
                             .Cases({"clz", "clzll"}, "clz.b")
                             .Cases({"brev", "brevll"}, "brev.b")
                             .Cases({"mulhi", "mul64hi"}, "mul.hi.s")
                             .Cases({"umulhi", "umul64hi"}, "mul.hi.u")
                             .Case("mul24", "mul24.lo.s")
                             .Case("umul24", "mul24.lo.u")
                             .Cases({"fadd_rn", "dadd_rn"}, "add.f")
                             .Cases({"fsub_rn", "dsub_rn"}, "sub.f")
                             .Cases({"fmul_rn", "dmul_rn"}, "mul.f")
                             .Cases({"fdiv_rn", "ddiv_rn", "fdivide"}, "div.f")
                             .Cases({"frcp_rn", "drcp_rn"}, "rcp.f")
                             .Cases({"fma", "fma_rn", "fmaf_rn", "fmaf_ieee_rn"}, "fma.f")
                             .Case("fmin", "min.f")
                             .Case("fmax", "max.f")
                             .Case("fabs", "abs.f")
                             .Default("");
  if (text.empty()) return nullptr;
  const std::string whole = (text + llvm::Twine(x.front()->getType()->getScalarSizeInBits())).str();
  Operation operation(emit.getContext(), whole);
  operation.inputs.assign(x.begin(), x.end());
  return emit.as(call.getType(), lower(emit, operation).front());
}

Value* without_pointers(Emitter& emit, const llvm::CallInst& call, StringRef name, ArrayRef<Value*> x) {
  Type* type = x.front()->getType();
  const auto library = [&](const llvm::Twine& function, ArrayRef<Value*> operands) {
    return emit.pure_call("__nv_" + function + (type->isFloatTy() ? "f" : ""), type, operands);
  };
  if (name.consume_front("sincos")) {
    emit.CreateStore(library("sin" + name, x[0]), x[1]);
    return emit.CreateStore(library("cos" + name, x[0]), x[2]);
  }
  if (name == "nan" || name == "nanf") return llvm::ConstantFP::getNaN(call.getType());
  if (name == "frexp" || name == "modf") {
    Value* pair = name == "modf" ? emit.CreateIntrinsic(intrinsic::modf, {type}, {x[0]})
                                 : emit.CreateIntrinsic(intrinsic::frexp, {type, emit.getInt32Ty()}, {x[0]});
    emit.CreateStore(emit.CreateExtractValue(pair, 1), x[1]);
    return emit.CreateExtractValue(pair, 0);
  }
  return nullptr;
}

Value* simplified_mathematics(Emitter& emit, const llvm::CallInst& call, StringRef name, ArrayRef<Value*> x) {
  if (name.contains("_as_") || name == "double2loint") return emit.as(call.getType(), x[0]);
  if (name == "double2hiint") return emit.split(x[0], emit.getInt32Ty(), 2)[1];
  if (name == "hiloint2double") return emit.as(call.getType(), emit.join({x[1], x[0]}, emit.getInt32Ty()));
  if (name == "half2float") return emit.CreateFPExt(emit.as(emit.getHalfTy(), x[0]), call.getType());
  if (name == "float2half_rn") return emit.as(call.getType(), emit.CreateFPTrunc(x[0], emit.getHalfTy()));
  if (name == "ffs" || name == "ffsll") {
    Value* zeros = emit.word(emit.CreateBinaryIntrinsic(intrinsic::cttz, x[0], emit.getFalse()));
    return emit.CreateSelect(emit.CreateIsNull(x[0]), emit.number(0), emit.CreateAdd(zeros, emit.number(1)));
  }
  if (Value* value = as_instruction(emit, call, name, x)) return value;
  return without_pointers(emit, call, name, x);
}

// LLVM knows these, and leaves to the C library what the processor cannot do.
intrinsic::ID intrinsic_named(StringRef name) {
  return llvm::StringSwitch<intrinsic::ID>(name)
      .Cases({"sqrt", "fsqrt_rn", "dsqrt_rn"}, intrinsic::sqrt)
      .Cases({"rint", "nearbyint"}, intrinsic::roundeven)
      .Case("floor", intrinsic::floor)
      .Case("ceil", intrinsic::ceil)
      .Case("trunc", intrinsic::trunc)
      .Case("round", intrinsic::round)
      .Case("copysign", intrinsic::copysign)
      .Case("exp", intrinsic::exp)
      .Case("exp2", intrinsic::exp2)
      .Case("log", intrinsic::log)
      .Case("log2", intrinsic::log2)
      .Case("sin", intrinsic::sin)
      .Case("cos", intrinsic::cos)
      .Case("tanh", intrinsic::tanh)
      .Case("pow", intrinsic::pow)
      .Default(intrinsic::not_intrinsic);
}

Value* through_simulator(Emitter& emit, llvm::CallInst& call) {
  using simulator::Lane;
  std::string types;
  const auto note = [&](const Type* type) {
    const size_t index = (type->isFloatingPointTy() ? 2 : 0) + (type->getScalarSizeInBits() == 64 ? 1 : 0);
    types += StringRef("ilfd")[index];
    return std::array{Lane::i32, Lane::i64, Lane::f32, Lane::f64}.at(index);
  };
  const StringRef name = callee_name(call);
  simulator::FunctionCall wanted{.result = note(call.getType())};
  Values arguments{nullptr};
  for (Value* argument : call.args()) {
    wanted.operands.push_back(note(argument->getType()));
    arguments.push_back(emit.wide(argument));
  }
  const bool has_pointer =
      llvm::any_of(call.args(), [](const Value* one) { return one->getType()->isPointerTy(); });
  if (has_pointer || !simulator::libdevice_detail(name, wanted))
    throw Refusal("the function " + name.drop_front(simulator::libdevice_prefix.size()));
  const std::string label = ("kautopsy.call." + name).str();
  arguments.front() = emit.module().getNamedGlobal(label);
  if (arguments.front() == nullptr) {
    llvm::Constant* facts = llvm::ConstantStruct::getAnon(
        {emit.CreateGlobalString(name), emit.CreateGlobalString(types), emit.getInt64(0)});
    arguments.front() = new llvm::GlobalVariable(emit.module(), facts->getType(), false,
                                                 llvm::GlobalValue::PrivateLinkage, facts, label);
  }
  arguments.resize(5, emit.getInt64(0));
  return emit.as(call.getType(), emit.pure_call(simulator_prefix + "library", emit.getInt64Ty(), arguments));
}

}  // namespace

bool simplify_library_call(llvm::CallInst& call) {
  Emitter emit(&call);
  const Values x(call.args());
  StringRef name = callee_name(call);
  Value* result = nullptr;
  if (name == "vprintf") {
    result = emit.ask("printf", call.getType(), x);
  } else if (name == "malloc") {
    result = emit.ask("malloc", call.getType(), x);
  } else if (name == "free") {
    result = emit.ask("free", call.getType(), {emit.no_site(), x[0]});
  } else if (name == "__assertfail") {
    result = emit.ask("assert", call.getType(), {emit.no_site(), x[0], x[1], x[2], x[3]});
  } else if (name.ends_with("3nanPKc") || name.ends_with("4nanfPKc")) {
    // Clang's headers only declare these.
    result = llvm::ConstantFP::getNaN(call.getType());
  } else if (name == "llvm.trap" || name == "llvm.debugtrap") {
    result = emit.ask("fail", call.getType(), emit.number(threads::Failure::trap));
  } else if (name.consume_front(simulator::libdevice_prefix) && !x.empty()) {
    result = simplified_mathematics(emit, call, stem_of(name, call), x);
    if (result == nullptr) call.setDoesNotAccessMemory();
  }
  if (result != nullptr) replace(call, result);
  return result != nullptr;
}

void lower_library_call(llvm::CallInst& call) {
  Emitter emit(&call);
  const StringRef name = stem_of(callee_name(call).drop_front(simulator::libdevice_prefix.size()), call);
  const Values x(call.args());
  if (const intrinsic::ID id = intrinsic_named(name); id != intrinsic::not_intrinsic) {
    replace(call, emit.CreateIntrinsic(id, {call.getType()}, x));
  } else if (name == "rsqrt") {
    replace(call, emit.CreateFDiv(llvm::ConstantFP::get(call.getType(), 1),
                                  emit.CreateUnaryIntrinsic(intrinsic::sqrt, x[0])));
  } else if (name == "isnan" || name == "isnand") {
    replace(call, emit.word(emit.CreateFCmpUNO(x[0], x[0])));
  } else {
    replace(call, through_simulator(emit, call));
  }
}

}  // namespace kautopsy::instrument::cuda
