#include "instrument/ir/accesses.h"

#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include "instrument/ir/builtins.h"

namespace kautopsy::instrument {
namespace {

int64_t stored_size(const llvm::Instruction& instruction, llvm::Type* type) {
  return static_cast<int64_t>(
      instruction.getModule()->getDataLayout().getTypeStoreSize(type).getFixedValue());
}

Access load_of(const llvm::Instruction& instruction, const llvm::Value* pointer) {
  return {.instruction = &instruction,
          .address = {pointer},
          .size = stored_size(instruction, instruction.getType()),
          .number = number_type(*instruction.getType()),
          .reads = true,
          .is_result = true};
}

Access store_of(const llvm::Instruction& instruction, const llvm::Value* pointer, const llvm::Value* value) {
  return {.instruction = &instruction,
          .address = {pointer},
          .size = stored_size(instruction, value->getType()),
          .number = number_type(*value->getType()),
          .written = Written::value,
          .value = value,
          .is_certain = true};
}

Access update_of(const llvm::Instruction& instruction, const llvm::Value* pointer, const llvm::Value* value,
                 Written written) {
  Access access = store_of(instruction, pointer, value);
  access.reads = access.is_result = true;
  access.written = written;
  access.is_certain = false;
  return access;
}

// Floats are swapped as integers, for want of another way.
Access swap_of(const llvm::Instruction& instruction, const llvm::Value* pointer, const llvm::Value* value) {
  Access access = update_of(instruction, pointer, value, Written::value);
  const auto* cast = llvm::dyn_cast<llvm::BitCastInst>(value);
  if (cast != nullptr && cast->getSrcTy()->isFPOrFPVectorTy()) access.number = number_type(*cast->getSrcTy());
  return access;
}

Accesses copy_of(Access access, const llvm::Value* source) {
  Access read = access;
  read.address = {source};
  read.reads = true;
  access.written = Written::copy;
  access.source = {source};
  return {read, access};
}

Accesses block_accesses(const llvm::MemIntrinsic& call) {
  const auto* length = llvm::dyn_cast<llvm::ConstantInt>(call.getLength());
  const bool is_known = length != nullptr && length->getValue().isIntN(32);
  Access access{.instruction = &call,
                .address = {call.getRawDest()},
                .size = is_known ? length->getSExtValue() : 1,
                .repeats = !is_known,
                .is_certain = is_known};
  if (llvm::isa<llvm::MemTransferInst>(call)) return copy_of(access, call.getArgOperand(1));
  access.written = Written::fill;
  access.value = call.getArgOperand(1);
  return {access};
}

// vload4(index, p), vstore_half_rte(value, index, p) and their kin.
Access vector_access(const llvm::CallBase& call, llvm::StringRef name) {
  const unsigned last = call.arg_size() - 1;
  const bool is_load = name.starts_with("vload");
  const llvm::Value* pointer = call.getArgOperand(last);
  Access access = is_load ? load_of(call, pointer) : store_of(call, pointer, call.getArgOperand(0));
  const int64_t lanes = lane_count(*(is_load ? call.getType() : access.value->getType()));
  if (name.contains("_half")) access.number = DType::float16;
  access.size = lanes * bytes_in(access.number);
  access.address.index = call.getArgOperand(last - 1);
  access.address.scale = lanes == 3 && name.contains("a_half") ? 4 * bytes_in(access.number) : access.size;
  return access;
}

// `operation` is the name without "atomic_", "atom_" or "atomic_fetch_".
Accesses atomic_accesses(const llvm::CallBase& call, llvm::StringRef operation) {
  const llvm::Value* pointer = call.getArgOperand(0);
  operation.consume_back("_explicit");
  if (operation == "load") return {load_of(call, pointer)};
  if (operation == "store" || operation == "init") return {store_of(call, pointer, call.getArgOperand(1))};
  if (operation == "cmpxchg") return {swap_of(call, pointer, call.getArgOperand(2))};
  if (operation.starts_with("compare_exchange")) {
    Access swap = swap_of(call, pointer, call.getArgOperand(2));
    swap.is_result = false;
    const Access expected{.instruction = &call,
                          .address = {call.getArgOperand(1)},
                          .size = swap.size,
                          .number = swap.number,
                          .reads = true,
                          .written = Written::copy,
                          .source = {pointer}};
    return {swap, expected};
  }
  if (operation == "xchg" || operation == "exchange" || operation == "min" || operation == "max")
    return {update_of(call, pointer, call.getArgOperand(1), Written::value)};
  if (operation == "add") return {update_of(call, pointer, call.getArgOperand(1), Written::sum)};
  if (!operation.starts_with("flag_")) return {update_of(call, pointer, &call, Written::computed)};
  return {{.instruction = &call,
           .address = {pointer},
           .size = 4,
           .number = DType::int32,
           .reads = operation != "flag_clear",
           .written = Written::computed}};
}

Accesses async_copy_accesses(const llvm::CallBase& call) {
  const auto [number, lanes] = first_pointee(call);
  const int64_t size = std::max<int64_t>(bytes_in(number), 1) * (lanes == 3 ? 4 : lanes);
  return copy_of({.instruction = &call,
                  .address = {call.getArgOperand(0)},
                  .size = size,
                  .number = number,
                  .repeats = true},
                 call.getArgOperand(1));
}

// sincos(x, &cosine), frexp(x, &exponent) and their kin.
Access second_result(const llvm::CallBase& call, bool is_integer) {
  const DType number = is_integer ? DType::int32 : number_type(*call.getType());
  return {.instruction = &call,
          .address = {call.getArgOperand(call.arg_size() - 1)},
          .size = lane_count(*call.getType()) * bytes_in(number),
          .number = number,
          .written = Written::computed,
          .is_certain = true};
}

// Pixels count as float32, whatever the image's format is.
Access image_access(const llvm::CallBase& call, bool is_read) {
  const llvm::Value* image = call.getArgOperand(0);
  Access access =
      is_read ? load_of(call, image) : store_of(call, image, call.getArgOperand(call.arg_size() - 1));
  if (access.number == DType::float16) {
    access.number = DType::float32;
    access.size *= 2;
  }
  access.is_certain = false;
  return access;
}

// Each work-item moves its share of a block, as unsigned integers whatever they stand for.
Access sub_group_access(const llvm::CallBase& call, bool is_read) {
  Access access = image_access(call, is_read);
  access.number = DType::unknown;
  access.repeats = true;
  return access;
}

bool leaves_memory_alone(llvm::StringRef name) {
  return name.starts_with("get_image_") || name.starts_with("__get_pipe_") ||
         llvm::is_contained({"prefetch", "printf", "wait_group_events", "get_fence", "__to_global",
                             "__to_local", "__to_private", "lifetime", "assume", "annotation", "var", "ptr"},
                            name);
}

// Built-ins only compute with an integer that was a pointer.
bool takes_pointer(const llvm::CallBase& call) {
  return llvm::any_of(call.args(), [](const llvm::Use& argument) {
    return argument->getType()->isPointerTy() || argument->getType()->isTargetExtTy();
  });
}

std::optional<Accesses> call_accesses(const llvm::CallBase& call) {
  if (const auto* block = llvm::dyn_cast<llvm::MemIntrinsic>(&call)) return block_accesses(*block);
  llvm::StringRef name = builtin_name(call);
  if (name.empty()) return std::nullopt;
  if (!takes_pointer(call) || leaves_memory_alone(name)) return Accesses{};
  if (name.starts_with("vload") || name.starts_with("vstore")) return {{vector_access(call, name)}};
  if (name.starts_with("read_image") || name.starts_with("write_image"))
    return {{image_access(call, name.starts_with("read"))}};
  if (name.starts_with("async_work_group_")) return async_copy_accesses(call);
  if (name == "sincos" || name == "modf" || name == "fract") return {{second_result(call, false)}};
  if (name == "frexp" || name == "lgamma_r" || name == "remquo") return {{second_result(call, true)}};
  if (name.consume_front("intel_sub_group_block_"))
    return {{sub_group_access(call, name.starts_with("read"))}};
  if (name.consume_front("atomic_fetch_") || name.consume_front("atomic_") || name.consume_front("atom_"))
    return atomic_accesses(call, name);
  return std::nullopt;
}

// The load from `pointer` whose lane this is, if nothing but other lanes has changed since.
const llvm::LoadInst* unchanged_lane_of(const llvm::Value* value, int64_t lane, const llvm::Value* pointer) {
  if (const auto* insert = llvm::dyn_cast<llvm::InsertElementInst>(value)) {
    const auto* index = llvm::dyn_cast<llvm::ConstantInt>(insert->getOperand(2));
    const bool is_replaced = index != nullptr && index->equalsInt(lane);
    return is_replaced ? nullptr : unchanged_lane_of(insert->getOperand(0), lane, pointer);
  }
  if (const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(value)) {
    const bool stays = shuffle->getMaskValue(static_cast<unsigned>(lane)) == lane &&
                       lane < lane_count(*shuffle->getOperand(0)->getType());
    return stays ? unchanged_lane_of(shuffle->getOperand(0), lane, pointer) : nullptr;
  }
  const auto* load = llvm::dyn_cast<llvm::LoadInst>(value);
  return load != nullptr && load->getPointerOperand() == pointer ? load : nullptr;
}

bool keeps_lanes_in_place(const llvm::User& user, const llvm::Value& vector) {
  if (user.getOperand(0) != &vector) return false;
  const auto* shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(&user);
  if (shuffle == nullptr) return llvm::isa<llvm::InsertElementInst>(user);
  return llvm::all_of(llvm::enumerate(shuffle->getShuffleMask()), [&](const auto& lane) {
    return lane.value() < 0 || lane.value() >= lane_count(*vector.getType()) ||
           static_cast<size_t>(lane.value()) == lane.index();
  });
}

bool is_only_put_back(const llvm::LoadInst& load) {
  const llvm::Value* vector = &load;
  while (vector->hasOneUse() && keeps_lanes_in_place(*vector->user_back(), *vector))
    vector = vector->user_back();
  const auto* store = vector->hasOneUse() ? llvm::dyn_cast<llvm::StoreInst>(vector->user_back()) : nullptr;
  return vector != &load && store != nullptr && store->getPointerOperand() == load.getPointerOperand();
}

Written written_by(const llvm::AtomicRMWInst& update) {
  if (update.getOperation() == llvm::AtomicRMWInst::Xchg) return Written::value;
  return update.getOperation() == llvm::AtomicRMWInst::FAdd ? Written::sum : Written::computed;
}

}  // namespace

std::optional<Accesses> accesses_of(const llvm::Instruction& instruction) {
  if (const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction))
    return is_only_put_back(*load) ? Accesses{} : Accesses{load_of(*load, load->getPointerOperand())};
  if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction))
    return {{store_of(*store, store->getPointerOperand(), store->getValueOperand())}};
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction))
    return {{update_of(*update, update->getPointerOperand(), update->getValOperand(), written_by(*update))}};
  if (const auto* swap = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction))
    return {{swap_of(*swap, swap->getPointerOperand(), swap->getNewValOperand())}};
  if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) return call_accesses(*call);
  return Accesses{};
}

bool is_put_back(const Access& access, int64_t lane) {
  if (!llvm::isa<llvm::StoreInst>(access.instruction) || !access.value->getType()->isVectorTy()) return false;
  const llvm::LoadInst* load = unchanged_lane_of(access.value, lane, access.address.pointer);
  return load != nullptr && is_only_put_back(*load);
}

}  // namespace kautopsy::instrument
