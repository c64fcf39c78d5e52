// Misuse of asynchronous copies, other than the races that their bytes are in.
#pragma once

#include "instrument/checks/tool_context.h"

namespace kautopsy::instrument {

// A twin copies by hand, so it has no real events. In their place it has numbers, with another bit for each
// event that the work-item makes. The bits come round again, which can only hide a fault.
class CopyEvents {
 public:
  explicit CopyEvents(ToolContext& tool_context);

  llvm::Value* event_of(llvm::Instruction& copy) { return number_of(&copy); }
  // Makes each wait take its events out of a variable that holds some.
  void clear_at_waits(llvm::Value* variable) const;
  llvm::Value* new_variable() const;

  // Reports the copies that are still under way at the kernel's end.
  void check_all_are_awaited();
  // Once nothing refers to the kernel's own instructions.
  void drop_real_events();

 private:
  llvm::Value* number_of(llvm::Value* event);
  llvm::Value* new_event(llvm::Instruction& copy);
  llvm::Value* awaited_by(llvm::CallBase& wait) const;

  ToolContext* tool_context_;
  llvm::IntegerType* number_type_;
  llvm::Value* count_ = nullptr;
  std::vector<llvm::Instruction*> copies_;
  std::vector<llvm::StoreInst*> stores_;
  std::vector<std::pair<llvm::Instruction*, llvm::Value*>> waits_;  // with their events
  llvm::DenseMap<llvm::Value*, llvm::Value*> numbers_;
};

// For each copy, a bit for each argument that may differ between work-items.
using DoubtfulArguments = llvm::MapVector<llvm::Instruction*, uint32_t>;

void compare_copy_arguments(ToolContext& tool_context, const DoubtfulArguments& copies);

}  // namespace kautopsy::instrument
