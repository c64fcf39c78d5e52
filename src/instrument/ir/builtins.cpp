#include "instrument/ir/builtins.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/Function.h>

namespace kautopsy::instrument {

llvm::StringRef builtin_name(const llvm::Value& value) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&value);
  const llvm::Function* function = call != nullptr ? call->getCalledFunction() : nullptr;
  if (function == nullptr || !function->isDeclaration()) return "";
  llvm::StringRef name = function->getName();
  if (name.consume_front("llvm.")) return name.split('.').first;
  size_t length = 0;
  return name.consume_front("_Z") && !name.consumeInteger(10, length) ? name.take_front(length) : name;
}

// The demangled name reads "name(unsigned char vector[4] AS3*, ...".
Pointee first_pointee(const llvm::CallBase& call) {
  const std::string declaration = llvm::demangle(call.getCalledFunction()->getName());
  llvm::StringRef type = llvm::StringRef(declaration).split('(').second.split('*').first;
  type.consume_front("unsigned ");
  Pointee pointee{llvm::StringSwitch<DType>(type.split(' ').first)
                      .Case("char", DType::int8)
                      .Case("short", DType::int16)
                      .Case("int", DType::int32)
                      .Case("long", DType::int64)
                      .Case("half", DType::float16)
                      .Case("float", DType::float32)
                      .Case("double", DType::float64)
                      .Default(DType::unknown)};
  type.split('[').second.consumeInteger(10, pointee.lanes);
  return pointee;
}

DType number_type(const llvm::Type& type) {
  const uint64_t size = type.getScalarSizeInBits() / 8;
  if (type.isFPOrFPVectorTy()) return floating_type(size);
  return type.isIntOrIntVectorTy() ? integer_type(size, true) : DType::unknown;
}

DType integer_type(uint64_t size, bool is_signed) {
  switch (size) {
    case 1: return is_signed ? DType::int8 : DType::uint8;
    case 2: return is_signed ? DType::int16 : DType::uint16;
    case 4: return is_signed ? DType::int32 : DType::uint32;
    case 8: return is_signed ? DType::int64 : DType::uint64;
    default: return DType::unknown;
  }
}

DType floating_type(uint64_t size) {
  switch (size) {
    case 2: return DType::float16;
    case 4: return DType::float32;
    case 8: return DType::float64;
    default: return DType::unknown;
  }
}

int64_t lane_count(const llvm::Type& type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(&type);
  return vector != nullptr ? vector->getNumElements() : 1;
}

}  // namespace kautopsy::instrument
