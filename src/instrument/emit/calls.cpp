#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/IntrinsicInst.h>

#include "instrument/checks/support_calls.h"
#include "instrument/emit/expressions.h"
#include "instrument/emit/types.h"
#include "instrument/ir/builtins.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

// From the demangler's "unsigned int vector[4] const AS1*" or "int _Atomic volatile AS4*" to "uint4" or
// "atomic_int". The address space is the argument's own, and a qualifier can always be added.
std::string spelt_in_opencl(llvm::StringRef type) {
  const bool is_unsigned = type.consume_front("unsigned ");
  type.consume_front("signed ");
  std::string name =
      (is_unsigned ? "u" : "") + type.take_until([](char c) { return c == ' ' || c == '*'; }).str();
  if (name == "ocl_event") name = "event_t";
  if (name == "_Float16") name = "half";
  name += type.split('[').second.split(']').first;
  return type.contains("_Atomic") ? "atomic_" + name : name;
}

// Those of Clang's own built-ins that mean the same as one of OpenCL's.
bool has_namesake(llvm::StringRef intrinsic) {
  return llvm::is_contained({"fabs", "sqrt", "fma", "floor", "ceil", "trunc", "rint", "round", "copysign",
                             "sin", "cos", "exp", "exp2", "log", "log2", "log10", "pow"},
                            intrinsic);
}

}  // namespace

// Overloads are chosen by exact types.
std::string Expressions::typed_argument(const llvm::Value& value, llvm::StringRef type) {
  const llvm::Type& own = *value.getType();
  if (own.isTargetExtTy() || own.isFPOrFPVectorTy()) return name_of(value);
  const std::string name = spelt_in_opencl(type);
  if (own.isVectorTy()) return fmt::format("as_{}({})", name, name_of(value));
  if (!own.isPointerTy()) return fmt::format("({}){}", name, name_of(value));
  // Clang passes events through the generic space even where the language has none.
  if (name == "event_t") return fmt::format("(event_t*){}", name_of(*value.stripPointerCasts()));
  return fmt::format("({} {}*){}", space_name(own.getPointerAddressSpace()), name, name_of(value));
}

std::string Expressions::builtin_call(const llvm::CallBase& call) {
  const std::string declaration = llvm::demangle(call.getCalledFunction()->getName());
  llvm::SmallVector<llvm::StringRef> types;
  llvm::StringRef(declaration).split('(').second.rtrim(')').split(types, ", ", -1, false);
  const llvm::StringRef name = builtin_name(call);
  if (!call.getCalledFunction()->getName().starts_with("_Z") || types.size() != call.arg_size() ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    throw Unsupported("it calls " + name.str() + ", which is neither defined nor a built-in of OpenCL C");
  std::vector<std::string> arguments;
  for (const auto [value, type] : llvm::zip(call.args(), types))
    arguments.push_back(typed_argument(*value, type));
  return as_type(*call.getType(), fmt::format("{}({})", name.str(), fmt::join(arguments, ", ")));
}

std::string Expressions::plain_call(const llvm::CallBase& call, llvm::StringRef name) {
  std::vector<std::string> arguments;
  for (const llvm::Value* value : call.args()) {
    // printf takes only literals for strings.
    llvm::StringRef text;
    const bool is_literal =
        name == "printf" && value->getType()->isPointerTy() && llvm::getConstantStringInfo(value, text);
    arguments.push_back(is_literal ? string_literal(text) : name_of(*value));
    if (name == "printf" && arguments.size() == 1 && !is_literal)
      arguments[0].insert(0, "(__constant char*)");
  }
  return as_type(*call.getType(), fmt::format("{}({})", name.str(), fmt::join(arguments, ", ")));
}

std::string Expressions::block_operation(const llvm::CallBase& call) {
  const auto& block = llvm::cast<llvm::MemIntrinsic>(call);
  const auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&block);
  const auto* size = llvm::dyn_cast<llvm::ConstantInt>(block.getLength());
  const auto* filler = llvm::dyn_cast<llvm::ConstantInt>(block.getArgOperand(1));
  if (size == nullptr || size->isZero() || (copy == nullptr && (filler == nullptr || !filler->isZero())))
    return fmt::format("__builtin_{}({}, {}, {})", builtin_name(call).str(), operand(call, 0),
                       operand(call, 1), operand(call, 2));
  llvm::Align alignment = block.getDestAlign().valueOrOne();
  if (copy != nullptr) alignment = std::min(alignment, copy->getSourceAlign().valueOrOne());
  const std::string type = declarations_->block_type(size->getZExtValue(), alignment);
  return fmt::format(
      "{} = {}", place(*block.getRawDest(), type, block.isVolatile()),
      copy != nullptr ? place(*copy->getRawSource(), type, block.isVolatile()) : "(" + type + "){{0}}");
}

std::string Expressions::intrinsic_call(const llvm::CallBase& call) {
  const llvm::StringRef name = builtin_name(call);
  const llvm::Type& type = *call.getType();
  const auto unary = [&](const char* function) { return fmt::format("{}({})", function, operand(call, 0)); };
  const auto of_two = [&](const char* function) {
    return fmt::format("{}({}, {})", function, operand(call, 0), operand(call, 1));
  };
  if (llvm::isa<llvm::MemIntrinsic>(call)) return block_operation(call);
  if (has_namesake(name)) return plain_call(call, name);
  switch (call.getIntrinsicID()) {
    case llvm::Intrinsic::fmuladd:
      return fmt::format("{} * {} + {}", operand(call, 0), operand(call, 1), operand(call, 2));
    case llvm::Intrinsic::expect: return operand(call, 0);
    case llvm::Intrinsic::minnum: return of_two("fmin");
    case llvm::Intrinsic::maxnum: return of_two("fmax");
    case llvm::Intrinsic::umax: return of_two("max");
    case llvm::Intrinsic::ctpop: return unary("popcount");
    case llvm::Intrinsic::ctlz: return unary("clz");
    case llvm::Intrinsic::cttz:
      return fmt::format("popcount(({0})(({1} - 1) & ~{1}))", type_name(type), operand(call, 0));
    case llvm::Intrinsic::abs: return fmt::format("abs({})", as_signed(*call.getArgOperand(0)));
    case llvm::Intrinsic::bswap:
      return fmt::format("__builtin_bswap{}({})", type.getScalarSizeInBits(), operand(call, 0));
    case llvm::Intrinsic::trap: return "__builtin_trap()";
    default:
      throw Unsupported("it uses the compiler's own built-in " + call.getCalledFunction()->getName().str());
  }
}

std::string Expressions::call(const llvm::CallBase& call) {
  llvm::StringRef name = call.getCalledFunction()->getName();
  if (name.consume_front(plain_call_prefix)) {
    if (name != checks_function) return plain_call(call, name.rtrim('\''));
    return fmt::format("KAUTOPSY_CHECKS_{}",
                       llvm::cast<llvm::ConstantInt>(call.getArgOperand(0))->getZExtValue());
  }
  if (name == "printf") return plain_call(call, name);
  if (name == "__to_global" || name == "__to_local" || name == "__to_private")
    return plain_call(call, name.drop_front(2));
  return call.getCalledFunction()->isIntrinsic() ? intrinsic_call(call) : builtin_call(call);
}

}  // namespace kautopsy::instrument
