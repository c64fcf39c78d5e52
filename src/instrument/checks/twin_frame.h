// The twin's parameters, and the objects that its pointers can come from. See twin/twin.h.
#pragma once

#include <llvm/ADT/MapVector.h>

#include <span>

#include "instrument/checks/support_calls.h"
#include "store/twin_schema.h"
#include "twin/twin.h"

namespace kautopsy::instrument {

// What a pointer came from, as values that are computed beside it. All are i64.
struct PointerSource {
  llvm::Value* object = nullptr;  // as in a FaultSlot
  llvm::Value* offset = nullptr;
  llvm::Value* below = nullptr;
  llvm::Value* above = nullptr;
  llvm::Value* start = nullptr;   // the object's address; 0 for one whose alignment is the twin's own choice
  llvm::Value* rules = nullptr;   // its bans, and above those the number of its list of blocks, or 0
  llvm::Value* shadow = nullptr;  // how far behind a stored pointer its origin is noted, or 0

  static constexpr std::array parts{&PointerSource::object, &PointerSource::offset, &PointerSource::below,
                                    &PointerSource::above,  &PointerSource::start,  &PointerSource::rules,
                                    &PointerSource::shadow};
};

struct FrameObject {
  PointerSource origin;
  std::array<llvm::Value*, 3> extent{};  // of an image. Some drivers cannot tell a kernel that of every kind
  bool may_be_stored = false;            // so a pointer from memory or from an integer may belong to it
};

// In the order of twin/shadows.h.
enum class BufferParameter : uint8_t { undefined, undefined_at, cells_at, cells_reach, footprint_at };
enum class ShadowParameter : uint8_t { cells, generation, arena, arena_size };

class TwinFrame {
 public:
  // Moves the kernel's body to a new function with the twin's parameters, and describes those in `twin`.
  TwinFrame(llvm::Function& kernel, const store::TwinRequest& request, uint64_t largest_alignment,
            Twin& twin);

  llvm::Function& function() const { return *function_; }
  // All objects' origins are known from here on.
  llvm::Instruction* entry_point() const { return entry_point_; }
  llvm::Value* report() const { return function_->arg_end() - 1; }
  // The twin takes this parameter only if it is asked for.
  llvm::Value* ranges();
  llvm::Value* ranges_if_pooled();
  // Of a twin with shadows.
  llvm::Value* buffer_parameter(uint32_t object, BufferParameter which) const {
    return function_->getArg(buffer_parameters_.at(object) + static_cast<unsigned>(which));
  }
  llvm::Value* shadow_parameter(ShadowParameter which) const {
    return function_->getArg(shadow_parameters_ + static_cast<unsigned>(which));
  }

  const llvm::MapVector<llvm::Value*, FrameObject>& objects() const { return objects_; }

  // Whether an object is known, and all of it may be touched.
  bool is_whole(uint64_t object) const {
    return object != unknown_object && !llvm::is_contained(pools_, object);
  }

  // Drops the parameter for ranges unless it is needed. Returns the finished function.
  llvm::Function& finish();

 private:
  void add_parameter(Builder& builder, llvm::Argument& original, size_t number, uint64_t list);
  void add_images(Builder& builder, llvm::Function& kernel, size_t first);
  void add_shadow_types(Builder& builder, bool has_global_arena, std::vector<llvm::Type*>& types);
  void add_variable(Builder& builder, llvm::Value& variable, uint64_t alignment);
  FrameObject& add_object(Builder& builder, llvm::Value& original, llvm::Value& base);

  Twin* twin_;
  std::vector<uint64_t> pools_;              // objects
  std::vector<unsigned> buffer_parameters_;  // where each of Twin::bounded has its first
  unsigned shadow_parameters_ = 0;
  llvm::Function* function_ = nullptr;
  llvm::Instruction* entry_point_ = nullptr;
  llvm::MapVector<llvm::Value*, FrameObject> objects_;  // by base
};

}  // namespace kautopsy::instrument
