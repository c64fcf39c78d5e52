// Mathematical functions. Those of NVIDIA's libdevice are known by their documented names, and computed by
// ours.
#include <fmt/core.h>

#include <algorithm>

#include "simulator/lanes/mathematics.h"
#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
namespace {

bool drop_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view our_name_for(std::string_view name) {
  static const auto* const others =
      new std::map<std::string_view, std::string_view>{{"double2hiint", "high half"},
                                                       {"double2loint", "same bits"},
                                                       {"hiloint2double", "joined halves"},
                                                       {"fdivide", "div"},
                                                       {"finite", "isfinite"},
                                                       {"llabs", "abs"},
                                                       {"llrint", "rint"},
                                                       {"llround", "round"},
                                                       {"nearbyint", "rint"},
                                                       {"mul64hi", "mulhi"},
                                                       {"umul64hi", "umulhi"},
                                                       {"norm3d", "hypot"},
                                                       {"norm4d", "hypot"},
                                                       {"rnorm3d", "rhypot"},
                                                       {"rnorm4d", "rhypot"},
                                                       {"powi", "pow"},
                                                       {"scalbn", "ldexp"},
                                                       {"rcp64h", "rcp"},
                                                       {"remf", "fmod"}};
  const auto found = others->find(name);
  return found != others->end() ? found->second : name;
}

// A name may have a letter or two for its type, before or after it.
std::optional<int64_t> find_library_function(std::string_view name, FunctionCall& call) {
  constexpr auto endings = std::to_array<std::string_view>({"_rn", "_rd", "_ru", "_rz"});
  const auto* const ending =
      std::ranges::find_if(endings, [&](std::string_view one) { return name.ends_with(one); });
  const bool has_ending = ending != endings.end();
  if (has_ending) {
    call.rounding = static_cast<Rounding>(ending - endings.begin());
    name.remove_suffix(ending->size());
  }
  const auto detail_of = [&](std::string_view candidate) {
    call.name = our_name_for(candidate);
    return function_detail(call);
  };
  if (name.find("_as_") != std::string_view::npos) return detail_of("same bits");
  if (has_ending && name.find('2') != std::string_view::npos) {
    call.is_unsigned = name.starts_with('u') || name.find("2u") != std::string_view::npos;
    return detail_of("conversion");
  }
  if (const auto detail = detail_of(name)) return detail;
  for (const std::string_view letters : {"f", "d", "ll"}) {
    auto detail =
        name.ends_with(letters) ? detail_of(name.substr(0, name.size() - letters.size())) : std::nullopt;
    if (!detail && has_ending && name.starts_with(letters)) detail = detail_of(name.substr(letters.size()));
    if (detail) return detail;
  }
  return std::nullopt;
}

}  // namespace

bool lower_library_call(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("tt.elementwise_inline_asm")) {
    const std::string code = step.op->text("asm_string");
    // Triton 3.6 writes its own waits for earlier launches so. Here those have ended.
    if (code.starts_with("griddepcontrol.") && code.ends_with("; // dummy $0"))
      return step.give(builder.constant(Lane::i32, 0));
    const size_t start = std::min(code.find_first_not_of(" \t\n{"), code.size());
    throw Unsupported(
        fmt::format("inline assembly (`{}`)",
                    code.substr(start, std::min<size_t>(code.find_first_of(";\n", start) - start, 60))));
  }
  const bool is_external = step.is("tt.extern_elementwise");
  if (!is_external && !step.op->name.starts_with("math.") && !step.is("arith.remf")) return false;
  const std::string symbol = is_external ? step.op->text("symbol") : step.site.operation;
  std::string_view name = symbol;
  const bool is_known = !is_external || drop_prefix(name, "__nv_");
  drop_prefix(name, "fast_");
  FunctionCall call{.result = step.type().lane()};
  std::array<Register, 4> operands{};
  for (size_t index = 0; index < step.operands.size(); ++index) {
    operands.at(index) = step.operand(index);
    call.operands.push_back(step.operand_type(index).lane());
  }
  const std::optional<int64_t> detail = is_known ? find_library_function(name, call) : std::nullopt;
  if (!detail) throw Unsupported("the function " + symbol);
  lowering.name_site(step, std::string(call.name));
  return step.give(rounded(
      builder, builder.emit(Op::function, call.result, builder.count_in(step.operand(0)), operands, *detail),
      step.type()));
}

void assume_hint(Lowering& lowering, Step& step) {
  const std::string_view hint = step.op->attribute("tt.divisibility");
  if (hint.empty() || step.results.size() != 1 || step.type().form != Form::numbers ||
      !step.type().shape.empty() || is_real(step.type().lane()) || lowering.lanes_per_scalar() != 1)
    return;
  // The compiler uses only the power of two in it.
  const uint64_t divisor = mlir::leading_integer(hint.substr(hint.find('<') + 1));
  if (divisor == 0) return;
  Builder& builder = lowering.builder();
  const Lane lane = step.type().lane();
  lowering.name_site(step, "multiple_of");
  const Register rest = builder.lanewise(Op::bit_and, step.results[0].registers[0],
                                         builder.constant(lane, (divisor & (0 - divisor)) - 1));
  builder.effect(Op::assume, {builder.compare(Op::equal, rest, builder.constant(lane, 0))});
}

bool lower_message(Lowering& lowering, Step& step) {
  Builder& builder = lowering.builder();
  if (step.is("llvm.intr.assume")) {
    builder.effect(Op::assume, {step.operand(0)});
    return true;
  }
  if (!step.is("tt.assert") && !step.is("tt.print")) return false;
  std::vector<Print>& prints = builder.kernel().prints;
  if (step.is("tt.assert")) {
    prints.push_back({step.op->text("message")});
    builder.effect(Op::insist, {step.operand(0)}, std::ssize(prints) - 1);
    return true;
  }
  Print print{.text = step.op->text("prefix"), .is_hexadecimal = step.op->number("hex") != 0};
  const std::vector<int64_t> is_signed = step.op->numbers("isSigned");
  for (const Value& value : step.operands) {
    const bool shows_bits = print.is_hexadecimal || value.type.form == Form::pointers;
    print.blocks.push_back(
        {shows_bits ? to_bits(builder, value.registers[0], value.type) : value.registers[0], value.type.shape,
         is_signed.at(print.blocks.size()) != 0});
  }
  prints.push_back(std::move(print));
  builder.effect(Op::print, {}, std::ssize(prints) - 1);
  return true;
}

}  // namespace kautopsy::simulator::triton
