#include "instrument/emit/types.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>

#include "instrument/ir/address_spaces.h"
#include "instrument/ir/builtins.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

[[noreturn]] void reject_type(const llvm::Type& type) {
  if (type.isIntegerTy(128))
    throw Unsupported("it computes with 128 bits, as literals with LL or ULL make it do; write L or UL");
  std::string name;
  llvm::raw_string_ostream out(name);
  type.print(out);
  throw Unsupported("it has values of the type " + name + ", which OpenCL C lacks");
}

std::string lanes_suffix(const llvm::Type& type) {
  if (!type.isVectorTy()) return "";
  if (!llvm::is_contained({2, 3, 4, 8, 16}, lane_count(type))) reject_type(type);
  return std::to_string(lane_count(type));
}

// The parameters are those of SPIR-V's OpTypeImage.
std::string image_type_name(const llvm::TargetExtType& image) {
  constexpr std::array shapes{"1d", "2d", "3d", "", "", "1d_buffer"};
  constexpr std::array access{"__read_only", "__write_only", "__read_write"};
  const auto part = [&](unsigned index, const char* text) {
    return image.getIntParameter(index) != 0 ? text : "";
  };
  return fmt::format("{} image{}{}{}{}_t", access.at(image.getIntParameter(6)),
                     shapes.at(image.getIntParameter(0)), part(2, "_array"), part(3, "_msaa"),
                     part(1, "_depth"));
}

std::string opaque_type_name(const llvm::TargetExtType& type) {
  if (type.getName() == "spirv.Image") return image_type_name(type);
  if (type.getName() == "spirv.Sampler") return "sampler_t";
  if (type.getName() == "spirv.Event") return "event_t";
  throw Unsupported(type.getName() == "spirv.Pipe" ? "it uses a pipe"
                                                   : "it uses the type " + type.getName().str());
}

std::string floating_literal(const llvm::ConstantFP& number) {
  const llvm::Type& type = *number.getType();
  const uint64_t bits = number.getValue().bitcastToAPInt().getZExtValue();
  return fmt::format("as_{}((u{}){:#x}ul)", type_name(type), signed_type_name(type), bits);
}

}  // namespace

std::string signed_type_name(const llvm::Type& type) {
  switch (type.getScalarSizeInBits()) {
    case 1:
    case 8: return "char" + lanes_suffix(type);
    case 16: return "short" + lanes_suffix(type);
    case 32: return "int" + lanes_suffix(type);
    case 64: return "long" + lanes_suffix(type);
    default: reject_type(type);
  }
}

std::string type_name(const llvm::Type& type) {
  if (const auto* opaque = llvm::dyn_cast<llvm::TargetExtType>(&type)) return opaque_type_name(*opaque);
  if (type.isPointerTy()) return space_name(type.getPointerAddressSpace()) + " uchar*";
  const llvm::Type& lane = *type.getScalarType();
  if (lane.isIntegerTy(1)) return type.isVectorTy() ? signed_type_name(type) : "bool";
  if (lane.isIntegerTy()) return "u" + signed_type_name(type);
  if (lane.isHalfTy()) return "half" + lanes_suffix(type);
  if (lane.isFloatTy()) return "float" + lanes_suffix(type);
  if (lane.isDoubleTy()) return "double" + lanes_suffix(type);
  reject_type(type);
}

std::string space_name(unsigned address_space) {
  constexpr std::array names{"__private", "__global", "__constant", "__local", "__generic"};
  if (address_space >= names.size()) throw Unsupported("it uses an address space that OpenCL C lacks");
  return names.at(address_space);
}

std::string unit_type_name(uint64_t alignment) {
  constexpr std::array names{"uchar", "ushort", "uint", "uint2", "uint4", "uint8", "uint16", "ulong16"};
  return names.at(llvm::Log2_64(std::min(alignment, largest_unit)));
}

std::string literal(const llvm::Constant& value) {
  const llvm::Type& type = *value.getType();
  if (type.isTargetExtTy()) return type.getTargetExtName() == "spirv.Event" ? no_event : "0";
  if (type.isVectorTy()) {
    std::vector<std::string> lanes;
    for (unsigned lane = 0; lane < lane_count(type); ++lane) {
      const llvm::Constant* element = value.getAggregateElement(lane);
      if (element == nullptr) throw Unsupported("it has a vector that is computed from addresses");
      lanes.push_back(type.isIntOrIntVectorTy(1) ? fmt::format("(char){}", element->isOneValue() ? -1 : 0)
                                                 : literal(*element));
    }
    return fmt::format("(({})({}))", type_name(type), fmt::join(lanes, ", "));
  }
  if (const auto* number = llvm::dyn_cast<llvm::ConstantFP>(&value)) return floating_literal(*number);
  if (!llvm::isa<llvm::ConstantData>(value))
    throw Unsupported("it has a constant that is computed from addresses");
  const std::string name = type_name(type);
  const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(&value);
  if (integer == nullptr) return fmt::format("(({})0)", name);
  if (type.isIntegerTy(32) || type.isIntegerTy(64))
    return fmt::format("{}u{}", integer->getZExtValue(), type.isIntegerTy(64) ? "l" : "");
  return fmt::format("(({}){})", name, integer->getZExtValue());
}

// Whatever could end the string, or form a trigraph, is escaped.
std::string string_literal(llvm::StringRef text) {
  std::string result = "\"";
  for (const char c : text) {
    const bool is_plain = llvm::isPrint(c) && c != '"' && c != '\\' && c != '?';
    result += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return result + '"';
}

// The bits are those of Clang's header, and another compiler's may differ.
std::string sampler_literal(uint64_t bits) {
  constexpr std::array modes{"NONE", "CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT"};
  const uint64_t mode = (bits >> 1) & 7;
  const uint64_t filter = bits >> 4;
  if (mode >= modes.size() || filter < 1 || filter > 2) return std::to_string(bits);
  return fmt::format("CLK_NORMALIZED_COORDS_{} | CLK_ADDRESS_{} | CLK_FILTER_{}",
                     (bits & 1) != 0 ? "TRUE" : "FALSE", modes.at(mode), filter == 1 ? "NEAREST" : "LINEAR");
}

}  // namespace kautopsy::instrument
