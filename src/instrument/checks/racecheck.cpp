#include "instrument/checks/racecheck.h"

#include <fmt/core.h>
#include <llvm/IR/InstIterator.h>

#include "instrument/checks/building.h"
#include "instrument/ir/unsupported.h"

namespace kautopsy::instrument {
namespace {

// Of a cell.
constexpr uint64_t release_bit = 1 << 11;
constexpr uint64_t item_shift = 12;
constexpr uint32_t detectors_per_race = 4;
constexpr uint64_t sub_group_time_bits = 5;

constexpr uint64_t largest_compared_copy = 256;

Touch touch_of(const MemoryAccess& memory_access) {
  if (memory_access.is_atomic) return Touch::atomic;
  return memory_access.description.writes ? Touch::write : Touch::read;
}

// `rounding` is the suffix of a vstore_half, or empty.
void store_halves(Builder& builder, llvm::Value* value, llvm::Value* bytes, llvm::StringRef rounding) {
  for (const int64_t lane : llvm::seq(lane_count(*value->getType()))) {
    llvm::Value* number = value->getType()->isVectorTy() ? builder.CreateExtractElement(value, lane) : value;
    call_builtin(builder, "kautopsy_store_half" + rounding.str(), builder.getVoidTy(),
                 {number, builder.getInt64(lane), bytes});
  }
}

// What a work-item knows of an asynchronous copy that it has not waited for. All are variables.
struct PendingSide {
  const MemoryAccess* memory_access;
  llvm::Value* object;
  llvm::Value* begin;
  llvm::Value* size;
  llvm::Value* event;  // 0 once it is over
};

// The bytes that one check is about.
struct Stretch {
  const MemoryAccess* memory_access;
  uint32_t object;
  llvm::Value* offset;
  llvm::Value* size;
  uint64_t skipped = 0;  // of the access's own bytes, before these
};

class RaceChecker {
 public:
  RaceChecker(ToolContext& tool_context, const Traffic& traffic, const RaceRules& rules, CopyEvents& events)
      : tool_context_(&tool_context), traffic_(&traffic), rules_(&rules), events_(&events) {
    for (llvm::Instruction& instruction : llvm::instructions(tool_context.frame().function())) {
      if (is_barrier(instruction)) barriers_.push_back(&instruction);
    }
    has_sub_groups_ = llvm::any_of(
        barriers_, [](const llvm::Instruction* barrier) { return scope_of(*barrier) == sub_group_scope; });
  }

  std::string add_all() {
    find_contested();
    for (const auto& [instruction, memory_accesses] : traffic_->memory_accesses) {
      for (const MemoryAccess& memory_access : memory_accesses) note_use(memory_access);
    }
    prepare();
    for (const auto& [instruction, memory_accesses] : traffic_->memory_accesses) {
      if (is_async_copy(*instruction)) {
        check_async_copy(memory_accesses);
      } else {
        for (const MemoryAccess& memory_access : memory_accesses) check(memory_access);
      }
    }
    for (llvm::Instruction* barrier : barriers_) advance_clocks(*barrier);
    for (const PendingSide& side : pending_) events_->clear_at_waits(side.event);
    events_->check_all_are_awaited();
    return fmt::format("#define KAUTOPSY_RACES\n#define KAUTOPSY_SUB_GROUP_BITS {}\n",
                       has_sub_groups_ ? sub_group_time_bits : 0);
  }

 private:
  bool is_local(uint32_t object) const { return tool_context_->object(object).space == MemorySpace::local; }
  bool is_shared(uint32_t object) const { return is_local(object) || tool_context_->keeps_results(object); }

  // It cannot change anything, so it races only with a plain write.
  bool only_peeks(const MemoryAccess& memory_access) const {
    return (memory_access.is_atomic && !memory_access.description.writes) ||
           rules_->guesses.contains(memory_access.instruction);
  }

  // In local memory, an access can race only with those between the same two barriers.
  void find_contested() {
    llvm::DenseMap<uint32_t, Touches> by_copies;
    const auto gather = [&](const MemoryAccesses& memory_accesses,
                            llvm::DenseMap<uint32_t, Touches>& touches) {
      for (const MemoryAccess& memory_access : memory_accesses) {
        for (const uint32_t object : memory_access.place.objects)
          touches[object] |= bit_of(touch_of(memory_access));
      }
    };
    for (const auto& [instruction, memory_accesses] : traffic_->memory_accesses) {
      if (is_async_copy(*instruction)) gather(memory_accesses, by_copies);
    }
    for (const std::vector<llvm::Instruction*>& phase : local_phases(tool_context_->frame().function())) {
      llvm::DenseMap<uint32_t, Touches> touches = by_copies;
      for (llvm::Instruction* instruction : phase) {
        if (!rules_->has_lone_items) gather(traffic_->memory_accesses.lookup(instruction), touches);
      }
      for (llvm::Instruction* instruction : phase) {
        for (const MemoryAccess& memory_access : traffic_->memory_accesses.lookup(instruction)) {
          for (const uint32_t object : memory_access.place.objects) {
            if (is_async_copy(*instruction) ||
                (rivals_of(bit_of(touch_of(memory_access))) & touches[object]) != 0)
              contested_.insert({instruction, object});
          }
        }
      }
    }
  }

  bool may_race(const MemoryAccess& memory_access, uint32_t object) const {
    return is_local(object) ? contested_.contains({memory_access.instruction, object}) : is_shared(object);
  }

  bool is_checked(const MemoryAccess& memory_access) const {
    return llvm::any_of(memory_access.place.objects,
                        [&](uint32_t object) { return may_race(memory_access, object); }) &&
           !rules_->own_reads.contains(memory_access.instruction) &&
           !llvm::StringRef(memory_access.description.operation).starts_with("intel_sub_group_block");
  }

  uint32_t detector_of(const MemoryAccess& memory_access) {
    const uint32_t detector = tool_context_->detector_at(
        DetectorKind::race, memory_access.description,
        {DetectorKind::equal_writes, DetectorKind::handover, DetectorKind::unnamed_race});
    if (detector / detectors_per_race >= release_bit)
      throw Unsupported(fmt::format("it shares memory in more than {} places", release_bit));
    return detector;
  }

  void note_use(const MemoryAccess& memory_access) {
    if (llvm::StringRef(memory_access.description.operation).starts_with("intel_sub_group_block") &&
        !std::exchange(has_blocks_, true))
      tool_context_->twin().unchecked.emplace_back(
          "its sub-groups' block reads and writes are not checked for races");
    if (!is_checked(memory_access)) return;
    detector_of(memory_access);
    const Touch touch = only_peeks(memory_access) ? Touch::atomic : touch_of(memory_access);
    for (const uint32_t object : memory_access.place.objects) {
      if (!may_race(memory_access, object)) continue;
      ObjectUse& use = tool_context_->use(object);
      use.by_touch.resize(touch_count);
      TwinSite& sole = use.by_touch[static_cast<size_t>(touch)];
      if ((use.touches & bit_of(touch)) == 0) sole = memory_access.description;
      if (key_of(sole.places) != key_of(memory_access.description.places)) sole = {};
      use.touches |= bit_of(touch);
      use.grain = std::min(use.grain, memory_access.grain);
    }
  }

  void prepare() {
    Builder builder(tool_context_->prologue());
    llvm::Type* word = builder.getInt64Ty();
    local_clock_ = tool_context_->new_variable(sizeof(uint64_t));
    global_clock_ = tool_context_->new_variable(sizeof(uint64_t));
    llvm::Value* generation = tool_context_->frame().shadow_parameter(ShadowParameter::generation);
    oldest_ = call_builtin(builder, "KAUTOPSY_GENERATION_START", word, {generation});
    first_item_ = call_builtin(builder, "KAUTOPSY_FIRST_ITEM", word, {});
    whole_group_ = call_builtin(builder, "KAUTOPSY_WHOLE_GROUP", word, {});
    for (const auto& [clock, start] :
         {std::pair(global_clock_, oldest_), {local_clock_, builder.getInt64(0)}})
      builder.CreateStore(call_builtin(builder, "KAUTOPSY_FIRST_TIME", word, {start, tool_context_->item()}),
                          clock);

    for (const auto [number, use] : llvm::enumerate(tool_context_->twin().shadows.uses)) {
      const auto object = static_cast<uint32_t>(number);
      const uint64_t cells = llvm::popcount(cells_for(use.touches));
      if (cells == 0) continue;
      if (is_local(object)) {
        own_cells_[object] =
            tool_context_->reserve(object, cells * sizeof(uint64_t) * largest_grain / use.grain, 0);
      } else if (tool_context_->is_global_variable(object)) {
        uint64_t& taken = tool_context_->twin().shadows.variable_cells;
        own_cells_[object] = builder.CreatePtrAdd(
            tool_context_->frame().shadow_parameter(ShadowParameter::cells), builder.getInt64(taken));
        taken += cells * sizeof(uint64_t) * llvm::divideCeil(tool_context_->object(object).size, use.grain);
      }
    }
    for (const auto& [instruction, memory_accesses] : traffic_->memory_accesses) {
      if (!is_async_copy(*instruction)) continue;
      for (const MemoryAccess& side : memory_accesses) {
        const auto variable = [&] {
          llvm::Value* made = tool_context_->new_variable(sizeof(uint64_t));
          Builder(tool_context_->prologue()).CreateStore(llvm::Constant::getNullValue(word), made);
          return made;
        };
        if (is_checked(side)) pending_.push_back({&side, variable(), variable(), variable(), variable()});
      }
    }
  }

  static llvm::Value* constant_of_build(Builder& builder, llvm::StringRef name, uint32_t object) {
    return call_builtin(builder, fmt::format("KAUTOPSY_{}_{}", name.str(), object), builder.getInt64Ty(), {});
  }

  llvm::Value* own_cell(Builder& builder, const Stretch& stretch) {
    const bool local = is_local(stretch.object);
    const bool releases =
        (local ? rules_->release_local : rules_->release_global).contains(stretch.memory_access->instruction);
    return builder.CreateOr(
        builder.CreateLoad(builder.getInt64Ty(), local ? local_clock_ : global_clock_),
        (detector_of(*stretch.memory_access) / detectors_per_race) | (releases ? release_bit : 0));
  }

  // KAUTOPSY_CELL_PARAMETERS.
  llvm::SmallVector<llvm::Value*> cell_arguments(Builder& builder, const Stretch& stretch, llvm::Value* me) {
    const uint32_t object = stretch.object;
    const Touch touch = touch_of(*stretch.memory_access);
    const Touches rivals =
        only_peeks(*stretch.memory_access) ? bit_of(Touch::write) : rivals_of(bit_of(touch));
    llvm::SmallVector<llvm::Value*> all{stretch.offset, stretch.size, builder.getInt64(bit_of(touch)),
                                        builder.getInt64(rivals), me};
    if (tool_context_->outlives_kernel(object)) {
      const TwinFrame& frame = tool_context_->frame();
      all.append({builder.CreatePtrAdd(frame.shadow_parameter(ShadowParameter::cells),
                                       frame.buffer_parameter(object, BufferParameter::cells_at)),
                  constant_of_build(builder, "GRAIN", object), constant_of_build(builder, "CELLS", object)});
    } else {
      const ObjectUse& use = tool_context_->use(object);
      all.append({own_cells_[object], builder.getInt64(use.grain), builder.getInt64(cells_for(use.touches))});
    }
    if (is_local(object)) {
      all.append(3, builder.getInt64(0));
    } else {
      all.append({oldest_, first_item_, whole_group_});
    }
    return all;
  }

  std::string function_for(llvm::StringRef action, const Stretch& stretch) const {
    return fmt::format("kautopsy_{}_{}", action.str(), is_local(stretch.object) ? "local" : "global");
  }

  llvm::Value* call_on_cells(Builder& builder, llvm::StringRef action, const Stretch& stretch,
                             llvm::Value* me) {
    return call_builtin(builder, function_for(action, stretch), builder.getInt1Ty(),
                        cell_arguments(builder, stretch, me));
  }

  llvm::Value* has_cells(Builder& builder, const Stretch& stretch) const {
    if (!tool_context_->outlives_kernel(stretch.object))
      return builder.getInt1(own_cells_.contains(stretch.object));
    llvm::Value* reach =
        tool_context_->frame().buffer_parameter(stretch.object, BufferParameter::cells_reach);
    return builder.CreateAnd(builder.CreateIsNotNull(constant_of_build(builder, "CELLS", stretch.object)),
                             builder.CreateICmpSLE(builder.CreateAdd(stretch.offset, stretch.size), reach));
  }

  // In private memory, for a comparison with what is there. Null if that cannot be had.
  llvm::Value* written_bytes(Builder& builder, const Stretch& stretch) {
    const MemoryAccess& memory_access = *stretch.memory_access;
    const uint64_t size = memory_access.fixed_size().value_or(0);
    llvm::Value* value = memory_access.value();
    auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(memory_access.instruction);
    if (touch_of(memory_access) != Touch::write || size == 0 || size > largest_compared_copy ||
        (value == nullptr && block == nullptr))
      return llvm::Constant::getNullValue(builder.getPtrTy());
    llvm::Value* bytes = tool_context_->scratch(size);
    if (const llvm::StringRef name = builtin_name(*memory_access.instruction); name.contains("_half")) {
      store_halves(builder, value, bytes, name.substr(name.find("_rt")));
    } else if (block == nullptr) {
      store_lanes(builder, value, bytes, sizeof(uint64_t));
    } else if (llvm::isa<llvm::MemSetInst>(block)) {
      builder.CreateMemSet(bytes, block->getArgOperand(1), size, llvm::Align(1));
    } else {
      builder.CreateMemCpy(bytes, llvm::Align(1), block->getArgOperand(1), llvm::Align(1), size);
    }
    return builder.CreatePtrAdd(bytes, builder.getInt64(stretch.skipped));
  }

  llvm::Value* data_of(const Stretch& stretch) const {
    const bool has_data = tool_context_->object(stretch.object).space != MemorySpace::constant;
    return has_data ? tool_context_->base_of(stretch.object) : tool_context_->frame().report();
  }

  void judge(Builder& builder, const Stretch& stretch, llvm::Value* me, bool has_written) {
    const MemoryAccess& memory_access = *stretch.memory_access;
    llvm::SmallVector<llvm::Value*> all = cell_arguments(builder, stretch, me);
    const auto of_sub_group = [&](llvm::StringRef name) -> llvm::Value* {
      if (!has_sub_groups_) return builder.getInt32(0);
      return call_builtin(builder, name, builder.getInt32Ty(), {});
    };
    all.append({builder.getInt64(stretch.object), data_of(stretch), written_bytes(builder, stretch),
                builder.getInt1(rules_->acquire.contains(memory_access.instruction)),
                builder.getInt1(has_written), of_sub_group("get_sub_group_local_id"),
                of_sub_group("get_sub_group_size")});
    tool_context_->call_with_slot(builder, function_for("judge", stretch), builder.getVoidTy(),
                                  detector_of(memory_access), all);
  }

  void reclaim(Builder& builder, const Stretch& stretch, llvm::Value* me) {
    llvm::SmallVector<llvm::Value*> all = cell_arguments(builder, stretch, me);
    all.append({data_of(stretch), written_bytes(builder, stretch)});
    call_builtin(builder, function_for("reclaim", stretch), builder.getVoidTy(), all);
  }

  void look_for_rivals(Builder& builder, const Stretch& stretch, llvm::Value* me) {
    only_if(builder, call_on_cells(builder, "has_rival", stretch, me),
            [&] { judge(builder, stretch, me, false); });
  }

  void leave_footprint(Builder& builder, const Stretch& stretch) {
    if (!tool_context_->outlives_kernel(stretch.object)) return;
    const TwinFrame& frame = tool_context_->frame();
    llvm::Value* at = frame.buffer_parameter(stretch.object, BufferParameter::footprint_at);
    const Touch touch = only_peeks(*stretch.memory_access) ? Touch::atomic : touch_of(*stretch.memory_access);
    only_if(builder, builder.CreateIsNotNull(at), [&] {
      call_builtin(builder, "kautopsy_leave_footprint", builder.getVoidTy(),
                   {frame.report(), at, stretch.offset, stretch.size,
                    constant_of_build(builder, "GRAIN", stretch.object),
                    builder.getInt64(static_cast<uint64_t>(touch))});
    });
  }

  void look_at_pending_copies(Builder& builder, const Stretch& stretch) {
    const MemoryAccess& memory_access = *stretch.memory_access;
    for (const PendingSide& side : pending_) {
      if (!llvm::is_contained(side.memory_access->place.objects, stretch.object) ||
          (!side.memory_access->description.writes && !memory_access.description.writes))
        continue;
      const auto known = [&](llvm::Value* variable) {
        return builder.CreateLoad(builder.getInt64Ty(), variable);
      };
      llvm::Value* object = builder.getInt64(stretch.object);
      llvm::Value* meets = call_builtin(builder, "KAUTOPSY_OVERLAP", builder.getInt1Ty(),
                                        {known(side.event), known(side.object), known(side.begin),
                                         known(side.size), object, stretch.offset, stretch.size});
      only_if(builder, meets, [&] {
        tool_context_->record(builder, detector_of(memory_access),
                              {object, stretch.offset, stretch.size,
                               builder.getInt64(detector_of(*side.memory_access)), tool_context_->item()});
      });
    }
  }

  void for_each_stretch(Builder& builder, const MemoryAccess& memory_access,
                        llvm::function_ref<void(const Stretch&)> body) {
    ToolContext::for_each_object(
        builder, memory_access.place, [&](uint32_t object) { return may_race(memory_access, object); },
        [&](uint32_t object) {
          if (memory_access.parts.empty())
            body({&memory_access, object, memory_access.place.offset, memory_access.size});
          for (const auto [offset, size] : memory_access.parts) {
            body({&memory_access, object,
                  builder.CreateAdd(memory_access.place.offset, builder.getInt64(offset)),
                  builder.getInt64(size), offset});
          }
        });
  }

  // A write takes its cell once its value is there, so that another can tell whether theirs are equal.
  void check(const MemoryAccess& memory_access) {
    if (!is_checked(memory_access)) return;
    const bool is_write = touch_of(memory_access) == Touch::write;
    Builder builder(memory_access.instruction);
    for_each_stretch(builder, memory_access, [&](const Stretch& stretch) {
      leave_footprint(builder, stretch);
      look_at_pending_copies(builder, stretch);
      only_if(builder, has_cells(builder, stretch), [&] {
        llvm::Value* me = own_cell(builder, stretch);
        // Of two that come at once, at least one finds the other, since each leaves its trace first.
        if (!is_write && !only_peeks(memory_access)) call_on_cells(builder, "visit", stretch, me);
        look_for_rivals(builder, stretch, me);
      });
    });
    if (!is_write) return;
    builder.SetInsertPoint(memory_access.instruction->getNextNode());
    for_each_stretch(builder, memory_access, [&](const Stretch& stretch) {
      only_if(builder, has_cells(builder, stretch), [&] {
        llvm::Value* me = own_cell(builder, stretch);
        call_on_cells(builder, "take", stretch, me);
        only_if(builder, call_on_cells(builder, "has_lost", stretch, me),
                [&] { reclaim(builder, stretch, me); });
        only_if(builder, call_on_cells(builder, "has_lost", stretch, me),
                [&] { judge(builder, stretch, me, true); });
      });
    });
  }

  void check_element(Builder& builder, const Stretch& stretch) {
    leave_footprint(builder, stretch);
    only_if(builder, has_cells(builder, stretch), [&] {
      llvm::Value* me = own_cell(builder, stretch);
      // The copy is no work-item's, so it also races with the one that checks this element.
      look_for_rivals(builder, stretch, me);
      look_for_rivals(builder, stretch, builder.CreateXor(me, uint64_t{1} << item_shift));
      if (is_local(stretch.object)) return;
      // Other groups find it in the cells. For its own, it is over with the wait.
      llvm::Value* earlier = call_builtin(builder, "KAUTOPSY_EARLIER", builder.getInt64Ty(), {me});
      call_on_cells(builder, stretch.memory_access->description.writes ? "take" : "visit", stretch, earlier);
    });
  }

  void check_async_copy(const MemoryAccesses& copy) {
    for_own_elements(copy, [&](Builder& builder, const Whereabouts& from, const Whereabouts& to) {
      for (const auto& side : {std::pair(&copy.front(), &from), {&copy.back(), &to}}) {
        ToolContext::for_each_object(
            builder, *side.second, [&](uint32_t object) { return is_shared(object); },
            [&](uint32_t object) {
              check_element(builder, {side.first, object, side.second->offset, side.first->size});
            });
      }
    });
    llvm::Instruction* call = copy.front().instruction;
    Builder builder(call);
    const auto has_gaps = [&](const MemoryAccess& side) {
      return builtin_name(*call).contains("strided") && !is_local(side.place.objects.front());
    };
    const auto whole_size = [&](const MemoryAccess& side) {
      return builder.CreateMul(builder.CreateZExt(call->getOperand(2), builder.getInt64Ty()), side.size);
    };
    for (const MemoryAccess& side : copy) {
      if (!is_checked(side) || has_gaps(side)) continue;
      ToolContext::for_each_object(
          builder, side.place, [&](uint32_t object) { return is_shared(object); },
          [&](uint32_t object) {
            look_at_pending_copies(builder, {&side, object, side.place.offset, whole_size(side)});
          });
    }
    for (const PendingSide& side : pending_) {
      const MemoryAccess& memory_access = *side.memory_access;
      if (memory_access.instruction != call || has_gaps(memory_access)) continue;
      builder.CreateStore(events_->event_of(*call), side.event);
      builder.CreateStore(memory_access.place.object, side.object);
      builder.CreateStore(memory_access.place.offset, side.begin);
      builder.CreateStore(whole_size(memory_access), side.size);
    }
  }

  void advance_clocks(llvm::Instruction& barrier) {
    const std::optional<uint64_t> scope = scope_of(barrier);
    if (scope == work_item_scope) return;
    Builder builder(&barrier);
    for (const auto& fenced : {std::pair(local_fence, local_clock_), {global_fence, global_clock_}}) {
      only_if(builder, builder.CreateIsNotNull(builder.CreateAnd(barrier.getOperand(0), fenced.first)), [&] {
        llvm::Value* time = builder.CreateLoad(builder.getInt64Ty(), fenced.second);
        time = tool_context_->call_with_slot(
            builder, "kautopsy_tick", builder.getInt64Ty(),
            tool_context_->detector_at(DetectorKind::clock_limit, {}),
            {time, builder.getInt1(fenced.first == global_fence), builder.getInt1(scope == sub_group_scope)});
        builder.CreateStore(time, fenced.second);
      });
    }
  }

  ToolContext* tool_context_;
  const Traffic* traffic_;
  const RaceRules* rules_;
  CopyEvents* events_;
  std::vector<llvm::Instruction*> barriers_;
  std::vector<PendingSide> pending_;
  llvm::DenseSet<std::pair<const llvm::Instruction*, uint32_t>> contested_;
  llvm::DenseMap<uint32_t, llvm::Value*> own_cells_;  // of the objects that the host does not lay out
  llvm::Value* local_clock_ = nullptr;  // these two hold the work-item's own cell, without a detector
  llvm::Value* global_clock_ = nullptr;
  llvm::Value* oldest_ = nullptr;
  llvm::Value* first_item_ = nullptr;
  llvm::Value* whole_group_ = nullptr;
  bool has_sub_groups_ = false;
  bool has_blocks_ = false;
};

}  // namespace

std::string add_race_checks(ToolContext& tool_context, const Traffic& traffic, const RaceRules& rules,
                            CopyEvents& events) {
  return RaceChecker(tool_context, traffic, rules, events).add_all();
}

}  // namespace kautopsy::instrument
