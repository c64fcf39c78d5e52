// Calls of mathematical functions, hints and messages.
#include <fmt/core.h>

#include <algorithm>

#include "simulator/lanes/mathematics.h"
#include "simulator/triton/lowering.h"

namespace kautopsy::simulator::triton {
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
  const bool is_known = !is_external || symbol.starts_with(libdevice_prefix);
  FunctionCall call{.result = step.type().lane()};
  std::array<Register, 4> operands{};
  for (size_t index = 0; index < step.operands.size(); ++index) {
    operands.at(index) = step.operand(index);
    call.operands.push_back(step.operand_type(index).lane());
  }
  const std::optional<int64_t> detail = is_known ? libdevice_detail(symbol, call) : std::nullopt;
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
