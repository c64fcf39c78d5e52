#include "instrument/checks/sites.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "instrument/checks/support_calls.h"
#include "instrument/front/source_names.h"
#include "instrument/ir/address_spaces.h"
#include "instrument/ir/builtins.h"
#include "instrument/ir/members.h"

namespace kautopsy::instrument {
namespace {

// The analyses only look, and so hand out constant values.
llvm::Value* to_change(const llvm::Value* value) { return const_cast<llvm::Value*>(value); }

llvm::Value* at_most(Builder& builder, llvm::Value* value, unsigned bits) {
  llvm::Value* wide = builder.CreateZExt(value, builder.getInt64Ty());
  llvm::Value* limit = builder.getInt64(uint64_t{1} << bits);
  return builder.CreateSelect(builder.CreateICmpULT(wide, limit), wide, limit);
}

// Counts are cut where they are beyond any device, so that nothing overflows.
llvm::Value* async_copy_size(Builder& builder, const llvm::CallBase& call, const Access& access) {
  llvm::Value* count = at_most(builder, call.getArgOperand(2), 33);
  const bool is_global = access.address.pointer->getType()->getPointerAddressSpace() == spir::global_space;
  if (is_global && builtin_name(call).contains("strided")) {
    llvm::Value* one = builder.getInt64(1);
    llvm::Value* last =
        builder.CreateMul(builder.CreateSub(count, one), at_most(builder, call.getArgOperand(3), 30));
    count = builder.CreateSelect(builder.CreateIsNull(count), count,
                                 builder.CreateAdd(at_most(builder, last, 50), one));
  }
  return builder.CreateMul(count, builder.getInt64(access.size));
}

llvm::Value* size_of_access(Builder& builder, const llvm::Instruction& instruction, const Access& access) {
  if (const auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction))
    return at_most(builder, block->getLength(), 60);
  const llvm::StringRef name = builtin_name(instruction);
  if (name.starts_with("async_"))
    return async_copy_size(builder, llvm::cast<llvm::CallBase>(instruction), access);
  if (name.starts_with("intel_sub_group_block_")) {
    llvm::Value* members = call_builtin(builder, "get_sub_group_size", builder.getInt32Ty(), {});
    return builder.CreateMul(builder.CreateZExt(members, builder.getInt64Ty()),
                             builder.getInt64(access.size));
  }
  if (!llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction)) return builder.getInt64(access.size);
  // A vector of three takes the room of four.
  llvm::Type* type = access.value != nullptr ? access.value->getType() : instruction.getType();
  return builder.getInt64(instruction.getDataLayout().getTypeAllocSize(type));
}

uint64_t alignment_of(const llvm::Instruction& instruction, const Access& access) {
  if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) return load->getAlign().value();
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) return store->getAlign().value();
  if (const auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction))
    return block->getParamAlign(access.reads ? 1 : 0).valueOrOne().value();
  const llvm::StringRef name = builtin_name(instruction);
  if (name.contains("a_half")) return access.address.scale;
  if (name.starts_with("vload") || name.starts_with("vstore")) return bytes_in(access.number);
  if (name.starts_with("intel_sub_group_block_")) return 4;
  return llvm::PowerOf2Ceil(access.size);
}

// The store that puts the loaded vector back with some lanes changed, all in one operation of the source.
llvm::StoreInst* store_of_changed_lanes(llvm::LoadInst& load) {
  if (!load.getType()->isVectorTy()) return nullptr;
  llvm::Instruction* last = &load;
  while (last->hasOneUse() && last->getNextNode()->getDebugLoc() == load.getDebugLoc()) {
    last = last->getNextNode();
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(last))
      return store->getPointerOperand() == load.getPointerOperand() &&
                     accesses_of(load).value_or(Accesses{}).empty()
                 ? store
                 : nullptr;
    if (!llvm::isa<llvm::InsertElementInst, llvm::ShuffleVectorInst>(last)) break;
  }
  return nullptr;
}

// With the layer, if it is an array. The parameters are those of SPIR-V's OpTypeImage.
unsigned coordinate_count(const llvm::TargetExtType& image) {
  constexpr unsigned buffer_shape = 5;
  const unsigned shape = image.getIntParameter(0);
  return (shape == buffer_shape ? 1 : shape + 1) + image.getIntParameter(2);
}

// The whole-number coordinates of a read that has no sampler, or one with CLK_ADDRESS_NONE. Null for all
// else.
llvm::Value* unclamped_read_at(const llvm::CallBase& call) {
  if (!builtin_name(call).starts_with("read_image") || !llvm::isa<llvm::Argument>(call.getArgOperand(0)))
    return nullptr;
  llvm::Value* place = call.getArgOperand(call.arg_size() - 1);
  if (!place->getType()->isIntOrIntVectorTy() || call.arg_size() > 3) return nullptr;
  if (call.arg_size() == 2) return place;
  const auto* sampler = llvm::dyn_cast<llvm::CallBase>(call.getArgOperand(1));
  if (sampler == nullptr || builtin_name(*sampler) != "__translate_sampler_initializer") return nullptr;
  constexpr uint64_t normalising_or_addressing = 0xf;
  const auto* bits = llvm::dyn_cast<llvm::ConstantInt>(sampler->getArgOperand(0));
  return bits != nullptr && (bits->getZExtValue() & normalising_or_addressing) == 0 ? place : nullptr;
}

class SiteFinder {
 public:
  void visit(llvm::Instruction& instruction) {
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      if (llvm::StoreInst* store = store_of_changed_lanes(*load)) {
        starts_[store] = load;
      } else {
        add_access(instruction, {.address = {load->getPointerOperand()}, .reads = true, .is_result = true});
      }
      return;
    }
    auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call != nullptr && visit_special(*call)) return;
    const std::optional<Accesses> accesses = accesses_of(instruction);
    const auto is_pointer = [](const llvm::Value* value) { return value->getType()->isPointerTy(); };
    for (const Access& access : accesses.value_or(Accesses{})) {
      if (is_pointer(access.address.pointer)) add_access(instruction, access);
    }
    if (accesses || call == nullptr) return;
    for (llvm::Value* pointer : llvm::make_filter_range(call->args(), is_pointer)) {
      found.unchecked.insert("what " + operation_of(instruction) + " does with its pointers is not known");
      found.given_away.emplace_back(pointer);
    }
  }

  Sites found;

 private:
  bool visit_special(llvm::CallBase& call) {
    const llvm::StringRef name = builtin_name(call);
    Builder builder(&call);
    if (name.starts_with("write_image")) {
      add_image_write(builder, call);
    } else if (llvm::Value* place = unclamped_read_at(call)) {
      add_pixel(builder, call, place, {.reads = true});
    } else if (name == "wait_group_events") {
      const uint64_t each = call.getDataLayout().getPointerSize();
      llvm::Value* size =
          builder.CreateMul(at_most(builder, call.getArgOperand(0), 32), builder.getInt64(each));
      add(call, call.getArgOperand(1), size, {.reads = true});
    } else if (name.starts_with("__read_pipe_") || name.starts_with("__write_pipe_")) {
      const bool fills = name.starts_with("__read");
      llvm::Value* size = at_most(builder, call.getArgOperand(call.arg_size() - 2), 32);
      add(call, call.getArgOperand(call.arg_size() - 3), size, {.reads = !fills, .writes = fills});
    } else {
      if (name == "printf") note_strings(call);
      if (name.starts_with("intel_sub_group_block_write") &&
          call.getArgOperand(0)->getType()->isTargetExtTy())
        found.unchecked.insert("its block writes to images are not checked");
      return false;
    }
    return true;
  }

  void note_strings(const llvm::CallBase& call) {
    llvm::StringRef format;
    if (llvm::getConstantStringInfo(call.getArgOperand(0), format) && !format.contains("%s")) return;
    for (const llvm::Value* argument : call.args()) {
      llvm::SmallVector<const llvm::Value*> objects;
      if (argument->getType()->isPointerTy()) llvm::getUnderlyingObjects(argument, objects);
      if (llvm::any_of(objects, llvm::IsaPred<llvm::Argument, llvm::AllocaInst>))
        found.unchecked.insert("the strings that it gives printf are not checked");
    }
  }

  void add_image_write(Builder& builder, llvm::CallBase& call) {
    if (call.arg_size() != 3 || !llvm::isa<llvm::Argument>(call.getArgOperand(0))) {
      found.unchecked.insert("its writes to mipmapped images, or to one that it chooses, are not checked");
      return;
    }
    add_pixel(builder, call, call.getArgOperand(1), {.writes = true});
  }

  void add_pixel(Builder& builder, llvm::CallBase& call, llvm::Value* place, TwinSite description) {
    Site site{.instruction = &call, .first = &call, .pointer = call.getArgOperand(0)};
    const auto& image = *llvm::cast<llvm::TargetExtType>(site.pointer->getType());
    // Any sampler clamps the layer.
    const unsigned clamped = place != call.getArgOperand(1) ? image.getIntParameter(2) : 0;
    for (const unsigned axis : llvm::seq(coordinate_count(image) - clamped)) {
      llvm::Value* coordinate =
          place->getType()->isVectorTy() ? builder.CreateExtractElement(place, axis) : place;
      site.coordinates.push_back(builder.CreateSExt(coordinate, builder.getInt64Ty()));
    }
    description.operation = operation_of(call);
    description.places = places_of(call);
    site.description = std::move(description);
    found.list.push_back(std::move(site));
  }

  void add_access(llvm::Instruction& instruction, const Access& access) {
    Builder builder(&instruction);
    llvm::Value* pointer = to_change(access.address.pointer);
    if (access.address.index != nullptr) {
      llvm::Value* index = to_change(access.address.index);
      pointer = builder.CreatePtrAdd(
          pointer, builder.CreateMul(index, llvm::ConstantInt::get(index->getType(), access.address.scale)));
    }
    add(instruction, pointer, size_of_access(builder, instruction, access),
        {.alignment = static_cast<uint32_t>(std::max<uint64_t>(alignment_of(instruction, access), 1)),
         .reads = access.reads,
         .writes = access.writes()});
    Site& site = found.list.back();
    site.access = access;
    const auto* const value = llvm::find(instruction.operands(), access.value);
    if (value != instruction.op_end()) site.value_operand = value->getOperandNo();
    for (const uint64_t lane : llvm::seq<uint64_t>(
             llvm::isa<llvm::StoreInst>(instruction) ? lane_count(*access.value->getType()) : 0))
      site.lanes_put_back |= (is_put_back(access, static_cast<int64_t>(lane)) ? 1U : 0U) << lane;
  }

  void add(llvm::Instruction& instruction, llvm::Value* pointer, llvm::Value* size, TwinSite description) {
    found.largest_alignment = std::max<uint64_t>(found.largest_alignment, description.alignment);
    const bool is_plain =
        is_plainly_inside(*pointer, *size, description.alignment, instruction.getDataLayout());
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(size)) description.size = known->getZExtValue();
    description.operation = operation_of(instruction);
    description.places = places_of(instruction);
    llvm::Instruction* start = starts_.lookup(&instruction);
    found.list.push_back({.instruction = &instruction,
                          .first = start != nullptr ? start : &instruction,
                          .pointer = pointer,
                          .size = size,
                          .description = std::move(description),
                          .is_plain = is_plain});
  }

  llvm::DenseMap<llvm::Instruction*, llvm::Instruction*> starts_;
};

}  // namespace

std::string operation_of(const llvm::Instruction& instruction) {
  if (llvm::isa<llvm::MemIntrinsic>(instruction))
    return llvm::isa<llvm::MemSetInst>(instruction) ? "fill" : "copy";
  return llvm::isa<llvm::CallBase>(instruction) ? builtin_name(instruction).ltrim('_').str()
                                                : instruction.getOpcodeName();
}

bool needs_extent(const llvm::User& user) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&user);
  return call != nullptr &&
         (builtin_name(user).starts_with("write_image") || unclamped_read_at(*call) != nullptr);
}

Sites find_sites(llvm::Function& kernel) {
  SiteFinder finder;
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) finder.visit(instruction);
  return std::move(finder.found);
}

std::vector<Site> find_member_sites(std::span<const Site> sites) {
  std::vector<Site> found;
  for (const Site& site : sites) {
    if (site.description.size == 0) continue;
    const llvm::DataLayout& layout = site.instruction->getDataLayout();
    Builder builder(site.first);
    for (const auto& [member, steps] : member_subscripts_in(*site.pointer, site.description.size, layout)) {
      llvm::Value* offset = nullptr;
      for (const llvm::GEPOperator* step : steps) {
        llvm::Value* bytes =
            builder.CreateMul(builder.CreateSExtOrTrunc(step->getOperand(2), builder.getInt64Ty()),
                              builder.getInt64(layout.getTypeAllocSize(step->getResultElementType())));
        offset = offset != nullptr ? builder.CreateAdd(offset, bytes) : bytes;
      }
      const auto* fixed = llvm::dyn_cast<llvm::ConstantInt>(offset);
      if (fixed != nullptr && fixed->getZExtValue() < member.size) continue;
      Site& own = found.emplace_back(Site{.instruction = site.instruction,
                                          .first = site.first,
                                          .pointer = site.pointer,
                                          .description = site.description,
                                          .offset_in_member = offset});
      own.description.alignment = 1;
      own.description.member = member;
    }
  }
  return found;
}

std::optional<uint64_t> size_of_variable(const llvm::Value& object, const llvm::DataLayout& layout) {
  llvm::Type* type = nullptr;
  if (const auto* local = llvm::dyn_cast<llvm::AllocaInst>(&object);
      local != nullptr && !local->isArrayAllocation())
    type = local->getAllocatedType();
  if (const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(&object);
      global != nullptr && !global->isDeclaration())
    type = global->getValueType();
  if (const auto* parameter = llvm::dyn_cast<llvm::Argument>(&object)) type = parameter->getParamByValType();
  return type != nullptr ? std::optional(layout.getTypeAllocSize(type).getFixedValue()) : std::nullopt;
}

bool is_plainly_inside(const llvm::Value& pointer, const llvm::Value& size, uint64_t alignment,
                       const llvm::DataLayout& layout) {
  const auto* bytes = llvm::dyn_cast<llvm::ConstantInt>(&size);
  llvm::APInt offset(layout.getIndexTypeSizeInBits(pointer.getType()), 0);
  const std::optional<uint64_t> room =
      size_of_variable(*pointer.stripAndAccumulateConstantOffsets(layout, offset, true), layout);
  return bytes != nullptr && room && offset.ule(*room) &&
         bytes->getZExtValue() <= *room - offset.getZExtValue() && offset.getZExtValue() % alignment == 0;
}

}  // namespace kautopsy::instrument
