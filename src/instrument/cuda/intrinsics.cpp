// LLVM's intrinsics for NVPTX, each as the PTX instruction that it stands for.
#include <llvm/Support/Regex.h>

#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

// The first pattern that matches a whole name gives its instruction. `order` picks that one's inputs.
struct Spelling {
  const char* pattern;
  const char* instruction;
  const char* order = nullptr;
};

constexpr auto spellings = std::to_array<Spelling>({
    {R"(barrier\.cta\.(sync|arrive|red\.[a-z]+)\..*)", R"(barrier.\1)"},
    {R"(bar\.warp\.sync|membar\..*|activemask|nanosleep|isspacep\..*|wmma\..*)", "\\0"},
    {R"(shfl\.sync\.([a-z]+)\..*)", R"(shfl.sync.\1.b32)", "1230"},
    {R"(vote\.([a-z]+)\.sync)", R"(vote.sync.\1)", "10"},
    {R"(match\.([a-z]+)\.sync\.i([0-9]+)p?)", R"(match.sync.\1.b\2)", "10"},
    {R"(redux\.sync\.u(min|max))", R"(redux.sync.\1.u32)"},
    {R"(redux\.sync\.([a-z]+))", R"(redux.sync.\1.s32)"},
    {R"(atomic\.([a-z]+)\.gen\.i\.([a-z]+)\.i([0-9]+).*)", R"(atom.\1.\2.s\3)"},
    {R"(atomic\.([a-z]+)\.gen\.f\.([a-z]+)\.(f[0-9]+).*)", R"(atom.\1.\2.\3)"},
    {R"(cp\.async\.(commit|wait)\.(group|all))", R"(cp.async.\1_\2)"},
    {R"(cp\.async\.mbarrier\..*)", "\\0"},
    {R"(cp\.async\.c[ag]\.shared\.global\..*)", "\\0"},
    {R"(mbarrier\.(arrive\.drop|test\.wait|pending\.count).*)", R"(mbarrier.\1)"},
    {R"(mbarrier\..*)", "\\0"},
    {"prmt|fns", "\\0.b32"},
    {R"(f2tf32\.(rna|rn|rz))", R"(cvt.\1.tf32.f32)"},
    {R"(ff2(b?f16x2)\.(.*))", R"(cvt.\2.\1.f32)"},
    {R"(f2(b?f16)\.(.*))", R"(cvt.\2.\1.f32)"},
    {R"((add|mul|div|fma|rcp|sqrt|rsqrt|ex2|lg2|sin|cos)\.(.*)\.f(32)?)", R"(\1.\2.f32)"},
    {R"((add|mul|div|fma|rcp|sqrt|rsqrt)\.(.*)\.d)", R"(\1.\2.f64)"},
});

Values results_of(Emitter& emit, llvm::CallInst& call, StringRef name) {
  if (name.consume_front("read.ptx.sreg.")) {
    if (Value* value = emit.special_register(name)) return {value};
  }
  if (name == "barrier.cta.sync.aligned.all" && call.getArgOperand(0) == emit.number(0))
    return {emit.ask("sync", emit.getVoidTy(), emit.no_site())};
  for (const Spelling& spelling : spellings) {
    const llvm::Regex pattern(std::string("^") + spelling.pattern + "$");
    llvm::SmallVector<StringRef> groups;
    if (!pattern.match(name, &groups) || groups.front() != name) continue;
    std::string text = pattern.sub(spelling.instruction, name);
    for (const StringRef joined : {"arrive.drop", "test.wait", "pending.count"}) {
      if (const size_t at = text.find(joined); at != std::string::npos) text[at + joined.find('.')] = '_';
    }
    Operation operation(call.getContext(), text);
    operation.inputs.assign(call.arg_begin(), call.arg_end());
    for (size_t index = 0; spelling.order != nullptr && index < call.arg_size(); ++index)
      operation.inputs[index] = call.getArgOperand(spelling.order[index] - '0');
    // The size of a copy is part of the name.
    if (unsigned size = 0; name.starts_with("cp.async.c") &&
                           !name.split("global.").second.split('.').first.getAsInteger(10, size))
      operation.inputs.insert(operation.inputs.begin() + 2, emit.number(size));
    operation.result_count = call.getType()->isStructTy() ? call.getType()->getStructNumElements() : 1;
    return lower(emit, operation);
  }
  throw Refusal("the intrinsic " + callee_name(call));
}

}  // namespace

void lower_intrinsic(llvm::CallInst& call) {
  Emitter emit(&call);
  const Values results = results_of(emit, call, callee_name(call).drop_front(StringRef("llvm.nvvm.").size()));
  Type* type = call.getType();
  Value* result = nullptr;
  if (type->isStructTy()) {
    result = llvm::PoisonValue::get(type);
    for (unsigned index = 0; index < type->getStructNumElements(); ++index)
      result =
          emit.CreateInsertValue(result, emit.as(type->getStructElementType(index), results[index]), index);
  } else if (!type->isVoidTy()) {
    result = emit.as(type, results.front());
  }
  replace(call, result);
}

}  // namespace kautopsy::instrument::cuda
