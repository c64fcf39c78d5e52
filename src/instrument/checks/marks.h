// Carries a tool's marks beside a kernel's values: a byte of marks for each byte, through every operation
// that only moves bytes, and through memory. The tool says what the other operations do.
#pragma once

#include "instrument/checks/tool_context.h"

namespace kautopsy::instrument {

// The kernel's own instructions, with the merges that guards have added. Each follows those that it uses,
// but for merges.
using Steps = std::vector<llvm::Instruction*>;
Steps steps_of(llvm::Function& kernel, const Traffic& traffic);

class Marks {
 public:
  Marks(ToolContext& tool_context, const Traffic& traffic)
      : tool_context_(&tool_context), traffic_(&traffic) {}
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;
  virtual ~Marks() = default;

  void add(const Steps& steps);

 protected:
  // Where an object's marks are.
  struct Mirror {
    llvm::Value* base = nullptr;
    llvm::Value* exists = nullptr;
  };

  // The objects that have marks from the start. Others get a mirror if one may be stored in them.
  virtual bool starts_marked(uint32_t object) const = 0;
  virtual std::optional<Mirror> mirror_of(uint32_t object) = 0;
  virtual bool makes_marks(const llvm::Instruction& instruction) const = 0;
  // Whether it may pass on those of its operands, though it does more than move bytes.
  virtual bool passes_marks(const llvm::Instruction& instruction) const = 0;

  // These may add blocks. The builder is behind the instruction, and null stands for no marks.
  virtual llvm::Value* of_result(Builder& builder, llvm::Instruction& instruction) = 0;
  virtual llvm::Value* of_choice(Builder& /*builder*/, llvm::Value* /*condition*/, llvm::Value* marks) {
    return marks;
  }
  virtual llvm::Value* of_update(Builder& builder, llvm::Value* old, llvm::Value* given) = 0;
  // Of the value that it writes, in the lanes that it writes.
  virtual llvm::Value* of_written(Builder& builder, const MemoryAccess& memory_access, llvm::Type* type);
  virtual llvm::Value* as_loaded(Builder& /*builder*/, const MemoryAccess& /*memory_access*/,
                                 uint32_t /*object*/, llvm::Value* marks) {
    return marks;
  }
  // They are about to reach memory that outlives the kernel. Returns those that its mirror gets.
  virtual llvm::Value* at_exit(Builder& builder, const TwinSite& site, llvm::Value* marks) = 0;
  // For any instruction, before its result has marks.
  virtual void inspect(llvm::Instruction& /*instruction*/) {}

  ToolContext& tool_context() const { return *tool_context_; }
  const Traffic& traffic() const { return *traffic_; }
  bool may_have_marks(const llvm::Value* value) const { return marked_.contains(value); }
  llvm::Type* type_for(const llvm::Value* value) const;
  llvm::Value* of(llvm::Value* value) const;
  // For a variable, or an argument in local memory.
  std::optional<Mirror> new_mirror(uint32_t object, uint8_t byte);
  // To lanes of another size, keeping whether each has any.
  static llvm::Value* resized(Builder& builder, llvm::Value* marks, llvm::Type* type);
  static bool is_computed_from_operands(const llvm::Instruction& instruction);
  // A zero without marks in `x & 0` or `x * 0`, or all ones in `x | -1`, settles the result.
  llvm::Value* unless_settled(Builder& builder, llvm::Instruction& operation, llvm::Value* marks) const;
  // For its condition, or each part of its address, that may have marks.
  using DecisionVisitor =
      llvm::function_ref<void(Builder&, bool is_branch, const TwinSite&, llvm::Value* marks)>;
  void for_each_decision(llvm::Instruction& instruction, DecisionVisitor body) const;

 private:
  bool spread_through(llvm::Instruction& instruction);
  bool is_marked(const Whereabouts& place) const;
  void visit(llvm::Instruction& instruction);
  llvm::Value* moved(Builder& builder, llvm::Instruction& instruction);
  void follow(const MemoryAccess& memory_access);
  void follow_copy(Builder& builder, const MemoryAccess* source, const Whereabouts& from,
                   const MemoryAccess& target, const Whereabouts& to);
  llvm::Value* load(Builder& builder, const MemoryAccess& memory_access, const Whereabouts& place,
                    llvm::Type* type);
  void store(Builder& builder, const MemoryAccess& memory_access, const Whereabouts& place,
             llvm::Value* marks);

  ToolContext* tool_context_;
  const Traffic* traffic_;
  llvm::DenseSet<const llvm::Value*> marked_;
  llvm::DenseSet<uint32_t> marked_objects_;
  llvm::DenseMap<const llvm::Instruction*, const MemoryAccess*> put_backs_;
  llvm::DenseMap<uint32_t, Mirror> mirrors_;
  llvm::DenseMap<const llvm::Value*, llvm::Value*> marks_;
};

}  // namespace kautopsy::instrument
