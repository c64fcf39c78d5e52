#include "instrument/emit/opencl_emitter.h"

#include <fmt/format.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>

#include "instrument/emit/barrier_shapes.h"
#include "instrument/emit/expressions.h"
#include "instrument/emit/types.h"
#include "instrument/ir/address_spaces.h"
#include "instrument/ir/unsupported.h"
#include "support_source.h"

namespace kautopsy::instrument {
namespace {

std::string extension_pragmas() {
  std::string text;
  for (const char* name :
       {"fp16", "fp64", "byte_addressable_store", "3d_image_writes", "depth_images", "gl_msaa_sharing",
        "mipmap_image", "mipmap_image_writes", "subgroups", "int64_base_atomics", "int64_extended_atomics",
        "global_int32_base_atomics", "global_int32_extended_atomics", "local_int32_base_atomics",
        "local_int32_extended_atomics"})
    text += fmt::format("#ifdef cl_khr_{0}\n#pragma OPENCL EXTENSION cl_khr_{0} : enable\n#endif\n", name);
  return text;
}

std::string attributes_of(const llvm::Function& kernel) {
  std::string text;
  for (const char* name : {"reqd_work_group_size", "work_group_size_hint", "intel_reqd_sub_group_size"}) {
    const llvm::MDNode* node = kernel.getMetadata(name);
    if (node == nullptr) continue;
    std::vector<uint64_t> numbers;
    for (const llvm::MDOperand& number : node->operands())
      numbers.push_back(llvm::mdconst::extract<llvm::ConstantInt>(number)->getZExtValue());
    text += fmt::format("__attribute__(({}({})))\n", name, fmt::join(numbers, ", "));
  }
  if (const llvm::MDNode* hint = kernel.getMetadata("vec_type_hint"))
    text += fmt::format("__attribute__((vec_type_hint({})))\n",
                        type_name(*llvm::mdconst::extract<llvm::Constant>(hint->getOperand(0))->getType()));
  return text;
}

std::string unroll_pragma(const llvm::MDNode* hints) {
  if (hints == nullptr) return "";
  for (const llvm::MDOperand& operand : llvm::drop_begin(hints->operands())) {
    const auto* hint = llvm::dyn_cast<llvm::MDNode>(operand);
    const auto* name = hint != nullptr && hint->getNumOperands() > 0
                           ? llvm::dyn_cast<llvm::MDString>(hint->getOperand(0))
                           : nullptr;
    const llvm::StringRef kind = name != nullptr ? name->getString() : "";
    if (kind == "llvm.loop.unroll.enable" || kind == "llvm.loop.unroll.full") return "#pragma unroll\n";
    if (kind == "llvm.loop.unroll.disable") return "#pragma unroll 1\n";
    if (kind == "llvm.loop.unroll.count")
      return fmt::format("#pragma unroll {}\n",
                         llvm::mdconst::extract<llvm::ConstantInt>(hint->getOperand(1))->getZExtValue());
  }
  return "";
}

// Blocks become labels, so the driver sees the same flow graph. Loops are written as such for their pragmas.
class KernelWriter {
 public:
  explicit KernelWriter(llvm::Function& kernel)
      : kernel_(&kernel),
        loops_(llvm::DominatorTree(kernel)),
        declarations_(kernel.getDataLayout()),
        expressions_(declarations_) {
    for (const llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<const llvm::Function*>(&kernel)) {
      numbers_.try_emplace(block, numbers_.size());
      const llvm::Loop* loop = loops_.getLoopFor(block);
      members_[loop].push_back(block);
      if (loops_.isLoopHeader(block)) members_[loop->getParentLoop()].push_back(block);
    }
  }

  std::string write() && {
    std::vector<std::string> parameters;
    for (const llvm::Argument& parameter : kernel_->args()) parameters.push_back(declare(parameter));
    write_blocks(nullptr);
    // Some compilers take a zero for an event only in an initialiser.
    if (body_.find(no_event) != std::string::npos)
      body_.insert(0, fmt::format("  event_t {} = 0;\n", no_event));
    return fmt::format("{}{}\n{}\n{}__kernel void {}({}) {{\n{}{}}}\n", extension_pragmas(), support_source,
                       declarations_.before_kernel(), attributes_of(*kernel_), emitted_kernel_name,
                       fmt::join(parameters, ", "), declarations_.inside_kernel(), body_);
  }

 private:
  // A driver may align local memory by the type that is pointed to.
  std::string declare(const llvm::Argument& parameter) {
    const std::string name = fmt::format("p{}", parameter.getArgNo());
    const llvm::Type& type = *parameter.getType();
    const llvm::Align alignment = type.isPointerTy() ? parameter.getParamAlign().valueOrOne() : llvm::Align();
    if (parameter.hasByValAttr()) {
      const uint64_t size = kernel_->getDataLayout().getTypeAllocSize(parameter.getParamByValType());
      expressions_.set_name(parameter, fmt::format("((__private uchar*)&{})", name));
      return declarations_.block_type(size, alignment) + " " + name;
    }
    if (!type.isPointerTy()) {
      expressions_.set_name(parameter, name);
      return type_name(type) + " " + name;
    }
    const unsigned space = type.getPointerAddressSpace();
    expressions_.set_name(parameter, fmt::format("(({}){})", type_name(type), name));
    return fmt::format("{} {}* {}{}", space_name(space),
                       unit_type_name(space == spir::local_space ? alignment.value() : 1),
                       parameter.hasNoAliasAttr() ? "restrict " : "", name);
  }

  void write_blocks(const llvm::Loop* loop) {
    for (const llvm::BasicBlock* block : members_[loop]) {
      const llvm::Loop* own = loops_.getLoopFor(block);
      const size_t number = numbers_[block];
      if (loop == nullptr || block != loop->getHeader()) body_ += fmt::format("b{}:;\n", number);
      if (own == loop) {
        for (const llvm::Instruction& instruction : *block) write_statement(instruction);
      } else {
        body_ += unroll_pragma(own->getLoopID()) + "  for (;;) {\n";
        write_blocks(own);
        body_ += fmt::format("again{}:;\n  }}\n", number);
      }
    }
  }

  void write_statement(const llvm::Instruction& instruction) {
    if (llvm::isa<llvm::PHINode>(instruction) || Expressions::is_implicit(instruction)) return;
    if (instruction.isTerminator()) {
      write_terminator(instruction);
    } else if (instruction.getType()->isVoidTy()) {
      body_ += fmt::format("  {};\n", expressions_.expression(instruction));
    } else {
      body_ += fmt::format("  {} = {};\n", expressions_.name_of(instruction),
                           expressions_.expression(instruction));
    }
  }

  void write_terminator(const llvm::Instruction& end) {
    const llvm::BasicBlock& from = *end.getParent();
    if (const auto* branch = llvm::dyn_cast<llvm::BranchInst>(&end)) {
      if (branch->isConditional())
        body_ += fmt::format("  if ({}) {}", expressions_.name_of(*branch->getCondition()),
                             jump(from, *end.getSuccessor(0)));
      body_ += "  " + jump(from, *end.getSuccessor(end.getNumSuccessors() - 1));
    } else if (const auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&end)) {
      body_ += fmt::format("  switch ({}) {{\n", expressions_.name_of(*choice->getCondition()));
      for (const auto& option : choice->cases())
        body_ += fmt::format("    case {}: {}", literal(*option.getCaseValue()),
                             jump(from, *option.getCaseSuccessor()));
      body_ += fmt::format("    default: {}  }}\n", jump(from, *choice->getDefaultDest()));
    } else if (llvm::isa<llvm::ReturnInst, llvm::UnreachableInst>(end)) {
      body_ += "  return;\n";
    } else {
      throw Unsupported(std::string("it has the operation ") + end.getOpcodeName());
    }
  }

  // The variables of a merge change all at once, so one that another reads is copied first.
  std::string jump(const llvm::BasicBlock& from, const llvm::BasicBlock& to) {
    std::string copies;
    std::string moves;
    for (const llvm::PHINode& merge : to.phis()) {
      const llvm::Value* input = merge.getIncomingValueForBlock(&from);
      std::string value = expressions_.name_of(*input);
      if (const auto* other = llvm::dyn_cast<llvm::PHINode>(input->stripPointerCasts());
          other != nullptr && other->getParent() == &to) {
        const std::string copy = declarations_.new_variable(*merge.getType());
        copies += fmt::format("{} = {}; ", copy, std::exchange(value, copy));
      }
      moves += fmt::format("{} = {}; ", expressions_.name_of(merge), value);
    }
    const bool goes_back = loops_.isLoopHeader(&to) && loops_.getLoopFor(&to)->contains(&from);
    return fmt::format("{{ {}{}goto {}{}; }}\n", copies, moves, goes_back ? "again" : "b", numbers_[&to]);
  }

  const llvm::Function* kernel_;
  llvm::LoopInfo loops_;
  Declarations declarations_;
  Expressions expressions_;
  llvm::DenseMap<const llvm::BasicBlock*, size_t> numbers_;
  // A loop's own blocks, and the headers of those right inside it.
  std::map<const llvm::Loop*, std::vector<const llvm::BasicBlock*>> members_;
  std::string body_;
};

}  // namespace

std::string emit_opencl(llvm::Function& kernel) {
  shape_flow_around_barriers(kernel);
  return KernelWriter(kernel).write();
}

}  // namespace kautopsy::instrument
