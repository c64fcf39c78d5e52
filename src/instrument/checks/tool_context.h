// What the tools share in a twin: its detectors, the arena, and scratch memory. See twin/shadows.h.
#pragma once

#include <map>

#include "instrument/checks/traffic.h"
#include "instrument/checks/twin_frame.h"

namespace kautopsy::instrument {

class ToolContext {
 public:
  ToolContext(TwinFrame& frame, Twin& twin);

  TwinFrame& frame() const { return *frame_; }
  Twin& twin() const { return *twin_; }
  const TwinObject& object(uint32_t number) const { return twin_->objects.at(number); }
  ObjectUse& use(uint32_t number) const { return twin_->shadows.uses.at(number); }
  llvm::Value* base_of(uint32_t object) const { return frame_->objects().begin()[object].first; }
  // A buffer in global or constant memory.
  bool outlives_kernel(uint32_t number) const {
    return object(number).kind == ObjectKind::buffer && object(number).space != MemorySpace::local;
  }

  bool is_global_variable(uint32_t number) const {
    return object(number).kind == ObjectKind::variable && object(number).space == MemorySpace::global;
  }
  bool keeps_results(uint32_t number) const { return outlives_kernel(number) || is_global_variable(number); }

  // What is built before this runs before all else, and the group's arena is ready after it.
  llvm::Instruction* prologue() const { return frame_->entry_point(); }
  llvm::Value* item() const { return item_; }

  llvm::AllocaInst* new_variable(uint64_t size) const;
  // One for all that is needed only for a moment.
  llvm::Value* scratch(uint64_t size);
  // A room for an object in local memory, full of `byte`. `share` is as in ObjectUse.
  llvm::Value* reserve(uint32_t object, uint64_t share, uint8_t byte);
  llvm::Value* end_of_rooms() const { return free_room_; }

  uint32_t add_detector(DetectorKind kind, TwinSite site);
  // The same detector for the same place. `followers` are made behind a new one.
  uint32_t detector_at(DetectorKind kind, const TwinSite& site, llvm::ArrayRef<DetectorKind> followers = {});
  // Calls a function of the support code that takes KAUTOPSY_SLOT_PARAMETERS before these.
  llvm::CallInst* call_with_slot(Builder& builder, llvm::StringRef name, llvm::Type* result,
                                 uint32_t detector, llvm::ArrayRef<llvm::Value*> arguments) const;
  void record(Builder& builder, uint32_t detector, llvm::ArrayRef<llvm::Value*> details) const;

  // Calls `body` for each object that the place may be in, on the condition that it is.
  static void for_each_object(Builder& builder, const Whereabouts& place,
                              llvm::function_ref<bool(uint32_t)> matters,
                              llvm::function_ref<void(uint32_t)> body);
  static llvm::Value* is_in(Builder& builder, const Whereabouts& place, uint32_t object);

  // Ends the prologue.
  void finish() const;

 private:
  TwinFrame* frame_;
  Twin* twin_;
  llvm::Value* item_;
  llvm::Value* shape_;
  llvm::Value* free_room_;
  bool has_rooms_ = false;
  llvm::AllocaInst* scratch_ = nullptr;
  std::map<std::string, uint32_t> detectors_;
};

// As the user would call it.
TwinSite site_of(const llvm::Instruction& instruction);

// The same for the same lines and calls.
std::string key_of(std::span<const SourcePlace> places);

}  // namespace kautopsy::instrument
