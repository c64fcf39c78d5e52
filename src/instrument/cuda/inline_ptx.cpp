// Reads a statement of inline assembly, and makes a function of it.
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/IR/InlineAsm.h>

#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

bool is_name_letter(char letter) { return llvm::isAlnum(letter) || StringRef("_$%.").contains(letter); }

// At the commas that lie in no brackets.
llvm::SmallVector<StringRef> split_operands(StringRef text) {
  llvm::SmallVector<StringRef> operands;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char letter = at < text.size() ? text[at] : ',';
    depth += (StringRef("{[(").contains(letter) ? 1 : 0) - (StringRef("}])").contains(letter) ? 1 : 0);
    if (letter != ',' || depth != 0) continue;
    if (const StringRef operand = text.slice(start, at).trim(); !operand.empty()) operands.push_back(operand);
    start = at + 1;
  }
  return operands;
}

// Of "{a, b}" or "a|p".
llvm::SmallVector<StringRef> parts_of(StringRef operand) {
  if (operand.consume_front("{") && operand.consume_back("}")) return split_operands(operand);
  llvm::SmallVector<StringRef> parts;
  operand.split(parts, '|');
  for (StringRef& part : parts) part = part.trim();
  return parts;
}

bool has_result(const Operation& operation, ArrayRef<StringRef> operands) {
  if (operands.empty() || operands.front().starts_with("[")) return false;
  if (operation.name == "bar" || operation.name == "barrier") return operation.has("red");
  return !llvm::is_contained({"cp", "nanosleep"}, operation.name);
}

class Assembler {
 public:
  explicit Assembler(llvm::Function& function)
      : function_(&function), emit_(llvm::BasicBlock::Create(function.getContext(), "", &function)) {}

  // Returns the text, with constants in the place of their operands.
  std::string bind(const llvm::CallInst& call);
  void assemble(StringRef text);
  void finish();

 private:
  struct Scope {
    llvm::StringMap<llvm::AllocaInst*> registers;
    llvm::StringMap<llvm::BasicBlock*> labels;
  };

  llvm::AllocaInst* declare(StringRef name, Type* type);
  void declare_all(StringRef declaration);
  void open_scope(StringRef rest);
  llvm::AllocaInst* find(StringRef name) const;
  llvm::BasicBlock* label(StringRef name) const;
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(function_->getContext(), "", function_); }
  Value* read(StringRef operand, const Operation& operation);
  Value* literal(StringRef text, const Operation& operation);
  void statement(StringRef text);
  void instruction(StringRef text);

  llvm::Function* function_;
  Emitter emit_;
  std::vector<Scope> scopes_{1};
  llvm::SmallVector<llvm::AllocaInst*> outputs_;
  Value* carry_ = nullptr;
};

llvm::AllocaInst* Assembler::declare(StringRef name, Type* type) {
  llvm::AllocaInst* place = scopes_.back().registers[name] = emit_.variable(type);
  emit_.CreateStore(llvm::Constant::getNullValue(type), place);
  return place;
}

std::string Assembler::bind(const llvm::CallInst& call) {
  const auto& code = llvm::cast<llvm::InlineAsm>(*call.getCalledOperand());
  std::vector<std::string> spellings;
  unsigned next_input = 0;
  for (const llvm::InlineAsm::ConstraintInfo& constraint : code.ParseConstraints()) {
    if (constraint.Type == llvm::InlineAsm::isClobber) continue;
    if (constraint.isIndirect) throw Refusal("inline PTX with an operand in memory");
    const std::string name = spellings.emplace_back("%" + std::to_string(spellings.size()));
    if (constraint.Type == llvm::InlineAsm::isOutput) {
      Type* all = call.getType();
      outputs_.push_back(declare(
          name, all->isStructTy() ? all->getStructElementType(static_cast<unsigned>(outputs_.size())) : all));
      continue;
    }
    const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(call.getArgOperand(next_input));
    Value* input = function_->getArg(next_input++);
    const StringRef kind = constraint.Codes.front();
    if (unsigned tied = 0; !kind.getAsInteger(10, tied)) {
      emit_.CreateStore(emit_.as(outputs_[tied]->getAllocatedType(), input), outputs_[tied]);
    } else if (constant != nullptr && (kind == "n" || kind == "i")) {
      spellings.back() =
          std::to_string(constant->getBitWidth() > 1 ? constant->getSExtValue() : constant->getZExtValue());
    } else {
      emit_.CreateStore(input, declare(name, input->getType()));
    }
  }
  std::string text;
  for (StringRef rest = code.getAsmString(); !rest.empty();) {
    size_t number = 0;
    if (rest.consume_front("//")) {
      rest = rest.drop_until([](char letter) { return letter == '\n'; });
    } else if (rest.consume_front("/*")) {
      rest = rest.split("*/").second;
    } else if (rest.consume_front("${:uid}")) {
      text += "0";
    } else if (rest.consume_front("$$")) {
      text += "$";
    } else if (rest.consume_front("$")) {
      const bool has_braces = rest.consume_front("{");
      if (rest.consumeInteger(10, number) || number >= spellings.size())
        throw Refusal("the inline PTX `" + code.getAsmString() + "`");
      text += spellings[number];
      if (has_braces) rest = rest.split('}').second;
    } else {
      text += rest.front();
      rest = rest.drop_front();
    }
  }
  return text;
}

// ".reg .b32 a, b<3>", after its first word.
void Assembler::declare_all(StringRef declaration) {
  const StringRef type_name = declaration.ltrim().take_while(is_name_letter);
  const auto type = ptx_type(function_->getContext(), type_name.drop_front());
  if (!type) throw Refusal("a PTX register of the type " + type_name);
  Type* bits = emit_.getIntNTy(static_cast<unsigned>(type->width() * type->count));
  for (const StringRef name : split_operands(declaration.ltrim().drop_front(type_name.size()))) {
    const auto [stem, tail] = name.split('<');
    unsigned count = 0;
    if (tail.drop_back(tail.empty() ? 0 : 1).getAsInteger(10, count)) declare(name, bits);
    for (unsigned index = 0; index < count; ++index) declare(stem.str() + std::to_string(index), bits);
  }
}

// A branch may come before its label.
void Assembler::open_scope(StringRef rest) {
  Scope& scope = scopes_.emplace_back();
  int depth = 0;
  for (size_t at = 0; at < rest.size() && depth >= 0; ++at) {
    depth += (rest[at] == '{' ? 1 : 0) - (rest[at] == '}' ? 1 : 0);
    if (depth != 0 || rest[at] != ':' || rest.substr(at).starts_with("::") ||
        rest.take_front(at).ends_with(":"))
      continue;
    const StringRef before = rest.take_front(at).rtrim();
    scope.labels[before.substr(before.find_last_of(" \t\n;{}") + 1)] = new_block();
  }
}

llvm::AllocaInst* Assembler::find(StringRef name) const {
  for (const Scope& scope : llvm::reverse(scopes_)) {
    if (llvm::AllocaInst* place = scope.registers.lookup(name)) return place;
  }
  return nullptr;
}

llvm::BasicBlock* Assembler::label(StringRef name) const {
  for (const Scope& scope : llvm::reverse(scopes_)) {
    if (llvm::BasicBlock* block = scope.labels.lookup(name)) return block;
  }
  throw Refusal("a branch to " + name + ", which lies outside of its statement of inline PTX");
}

Value* Assembler::literal(StringRef text, const Operation& operation) {
  const bool is_negative = text.consume_front("-");
  const bool is_bits = text.consume_front_insensitive("0f") || text.consume_front_insensitive("0d");
  uint64_t bits = 0;
  if (!text.rtrim("U").getAsInteger(is_bits ? 16 : 0, bits)) {
    const uint64_t sign = uint64_t{is_negative ? 1U : 0U} << (text.size() > 8 ? 63 : 31);
    if (is_bits) return emit_.getInt64(bits ^ sign);
    return emit_.getInt64(is_negative ? 0 - bits : bits);
  }
  double real = 0;
  if (text.getAsDouble(real) || operation.types.empty() || !operation.types.back().is_real())
    throw Refusal("the operand " + text + " of the PTX instruction " + operation.whole);
  return llvm::ConstantFP::get(operation.types.back().part, is_negative ? -real : real);
}

Value* Assembler::read(StringRef operand, const Operation& operation) {
  operand = operand.trim();
  if (operand.consume_front("!")) return emit_.CreateNot(read(operand, operation));
  if (operand.consume_front("[") && operand.consume_back("]")) return read(operand, operation);
  if (operand.consume_front("(") && operand.consume_back(")")) return read(operand, operation);
  if (const auto [base, offset] = operand.rsplit('+'); !offset.empty()) {
    Value* start = read(base, operation);
    Value* step = read(offset, operation);
    return start->getType()->isPointerTy() ? emit_.CreatePtrAdd(start, emit_.wide(step))
                                           : emit_.CreateAdd(start, emit_.as(start->getType(), step));
  }
  if (llvm::AllocaInst* place = find(operand)) return emit_.CreateLoad(place->getAllocatedType(), place);
  if (operand == "WARP_SZ") return emit_.number(threads::warp_size);
  Value* special = operand.starts_with("%") ? emit_.special_register(operand.drop_front()) : nullptr;
  return special != nullptr ? special : literal(operand, operation);
}

void Assembler::instruction(StringRef text) {
  const StringRef opcode =
      text.take_while([](char letter) { return (is_name_letter(letter) && letter != '%') || letter == ':'; });
  const llvm::SmallVector<StringRef> operands = split_operands(text.drop_front(opcode.size()));
  Operation operation(function_->getContext(), opcode);
  if (operation.name == "bra" && operands.size() == 1) {
    emit_.CreateBr(label(operands.front()));
    emit_.SetInsertPoint(new_block());
    return;
  }
  const auto results =
      has_result(operation, operands) ? parts_of(operands.front()) : llvm::SmallVector<StringRef>();
  for (const StringRef operand : ArrayRef(operands).drop_front(results.empty() ? 0 : 1)) {
    for (const StringRef part : parts_of(operand)) operation.inputs.push_back(read(part, operation));
  }
  operation.result_count = results.size();
  operation.carry = &carry_;
  const Values values = lower(emit_, operation);
  if (values.size() < results.size()) operation.refuse();
  for (const auto [name, value] : llvm::zip(results, values)) {
    if (name == "_") continue;
    llvm::AllocaInst* place = find(name);
    if (place == nullptr)
      throw Refusal("the PTX register " + name + ", which its statement does not declare");
    Type* type = place->getAllocatedType();
    const bool extends_sign = type->isIntegerTy() && value->getType()->isIntegerTy() &&
                              (operation.name == "ld" || operation.name == "cvt") &&
                              operation.type().is_signed;
    emit_.CreateStore(extends_sign ? emit_.CreateSExtOrTrunc(value, type) : emit_.as(type, value), place);
  }
}

void Assembler::statement(StringRef text) {
  if (text.empty() || text.starts_with(".pragma")) return;
  if (text.consume_front(".reg")) {
    declare_all(text);
  } else if (text.starts_with(".")) {
    throw Refusal("the PTX directive " + text.take_while(is_name_letter));
  } else if (text.consume_front("@")) {
    const auto [guard, rest] = llvm::getToken(text);
    llvm::BasicBlock* taken = new_block();
    llvm::BasicBlock* after = new_block();
    emit_.CreateCondBr(emit_.as(emit_.getInt1Ty(), read(guard, Operation(function_->getContext(), "@"))),
                       taken, after);
    emit_.SetInsertPoint(taken);
    instruction(rest.ltrim());
    emit_.CreateBr(after);
    emit_.SetInsertPoint(after);
    carry_ = nullptr;
  } else {
    instruction(text);
  }
}

void Assembler::assemble(StringRef text) {
  open_scope(text);
  for (text = text.ltrim(); !text.empty(); text = text.ltrim()) {
    const StringRef word = text.take_while(is_name_letter);
    if (text.consume_front("{")) {
      open_scope(text);
    } else if (text.consume_front("}")) {
      if (scopes_.size() <= 2)
        throw Refusal("a block of PTX that spans several statements of inline assembly");
      scopes_.pop_back();
    } else if (scopes_.back().labels.contains(word) &&
               text.drop_front(word.size()).ltrim().starts_with(":")) {
      emit_.CreateBr(label(word));
      emit_.SetInsertPoint(label(word));
      carry_ = nullptr;
      text = text.split(':').second;
    } else {
      const auto [first, rest] = text.split(';');
      statement(first.trim());
      text = rest;
    }
  }
}

void Assembler::finish() {
  Values values;
  for (llvm::AllocaInst* place : outputs_)
    values.push_back(emit_.CreateLoad(place->getAllocatedType(), place));
  if (values.size() > 1) {
    Value* all = llvm::PoisonValue::get(function_->getReturnType());
    for (unsigned index = 0; index < values.size(); ++index)
      all = emit_.CreateInsertValue(all, values[index], index);
    values = {all};
  }
  values.empty() ? emit_.CreateRetVoid() : emit_.CreateRet(values.front());
  for (const llvm::BasicBlock& block : *function_) {
    if (block.empty()) throw Refusal("a label in inline PTX that could not be read");
  }
}

}  // namespace

void lower_inline_ptx(llvm::CallInst& call) {
  llvm::Function* function = llvm::Function::Create(call.getFunctionType(), llvm::Function::InternalLinkage,
                                                    "inline_ptx", call.getModule());
  try {
    Assembler assembler(*function);
    assembler.assemble(assembler.bind(call));
    assembler.finish();
  } catch (const Refusal&) {
    function->eraseFromParent();
    throw;
  }
  replace(call, Emitter(&call).CreateCall(function, Values(call.args())));
}

}  // namespace kautopsy::instrument::cuda
