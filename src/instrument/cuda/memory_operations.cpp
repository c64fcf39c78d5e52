// PTX's loads, stores, atomics, fences and asynchronous copies.
#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

using llvm::AtomicOrdering;
using threads::CopyOp;
using threads::MemoryBarrierOp;

Value* address_of(Emitter& emit, const Operation& op) { return emit.pointer(op.input(0), op.has("shared")); }

llvm::SyncScope::ID scope_of(Emitter& emit, const Operation& op) {
  return emit.scope(op.has("cta") ? threads::Scope::block : threads::Scope::device);
}

AtomicOrdering ordering_of(const Operation& op) {
  constexpr std::array orderings{AtomicOrdering::Acquire, AtomicOrdering::Release,
                                 AtomicOrdering::AcquireRelease};
  const auto found = op.which({"acquire", "release", "acq_rel"});
  return found ? orderings.at(*found) : AtomicOrdering::Monotonic;
}

// A load or a store, of which a strong one is a single access.
Values accessed(Emitter& emit, const Operation& op) {
  const bool loads = op.name != "st";
  const size_t count = size_t{1} << op.which({"v1", "v2", "v4", "v8"}).value_or(0);
  Type* part = emit.getIntNTy(static_cast<unsigned>(op.type().width() * op.type().count));
  const uint64_t size = part->getIntegerBitWidth() / 8;
  if (!loads && op.inputs.size() <= count) op.refuse();
  Value* address = address_of(emit, op);
  if (op.which({"relaxed", "acquire", "release", "volatile", "cv"})) {
    const llvm::Align alignment(size * count);
    Type* whole = emit.getIntNTy(static_cast<unsigned>(8 * size * count));
    const auto strengthen = [&](auto* access) {
      op.which({"volatile", "cv"}) ? access->setVolatile(true)
                                   : access->setAtomic(ordering_of(op), scope_of(emit, op));
      if (access->isVolatile() && size * count > 8) access->setAtomic(AtomicOrdering::Monotonic);
      return access;
    };
    if (loads) return emit.split(strengthen(emit.CreateAlignedLoad(whole, address, alignment)), part, count);
    strengthen(
        emit.CreateAlignedStore(emit.join(ArrayRef(op.inputs).slice(1, count), part), address, alignment));
    return {};
  }
  Values results;
  for (size_t index = 0; index < count; ++index) {
    Value* place = emit.CreatePtrAdd(address, emit.getInt64(index * size));
    const llvm::Align alignment(index == 0 ? size * count : size);
    if (loads) results.push_back(emit.CreateAlignedLoad(part, place, alignment));
    if (!loads) emit.CreateAlignedStore(emit.as(part, op.input(index + 1)), place, alignment);
  }
  return results;
}

llvm::AtomicRMWInst::BinOp update_of(const Operation& op) {
  using R = llvm::AtomicRMWInst;
  const auto found = op.which({"add", "min", "max", "and", "or", "xor", "exch", "inc", "dec"});
  if (!found || (op.type().is_real() && *found > 2 && !op.has("exch"))) op.refuse();
  constexpr std::array updates{R::Add, R::UMin, R::UMax,     R::And,     R::Or,
                               R::Xor, R::Xchg, R::UIncWrap, R::UDecWrap};
  if (*found <= 2 && op.type().is_real()) return std::array{R::FAdd, R::FMin, R::FMax}.at(*found);
  return *found <= 2 && op.type().is_signed ? std::array{R::Add, R::Min, R::Max}.at(*found)
                                            : updates.at(*found);
}

Value* updated(Emitter& emit, const Operation& op) {
  const PtxType& type = op.type();
  Value* address = address_of(emit, op);
  const AtomicOrdering ordering = ordering_of(op);
  if (op.has("cas")) {
    Value* pair = emit.CreateAtomicCmpXchg(
        address, emit.as(type.part, op.input(1)), emit.as(type.part, op.input(2)), {}, ordering,
        llvm::AtomicCmpXchgInst::getStrongestFailureOrdering(ordering), scope_of(emit, op));
    return emit.CreateExtractValue(pair, 0);
  }
  if (op.which({"v2", "v4", "v8"})) op.refuse();
  Values old;
  for (Value* part : emit.split(op.input(1), type.part, type.count)) {
    Value* place = emit.CreatePtrAdd(address, emit.getInt64(old.size() * type.width() / 8));
    old.push_back(emit.CreateAtomicRMW(update_of(op), place, part, {}, ordering, scope_of(emit, op)));
  }
  return emit.join(old, type.part);
}

Value* memory_barrier(Emitter& emit, MemoryBarrierOp what, Value* address, Value* operand) {
  return emit.ask("memory_barrier", emit.getInt64Ty(),
                  {emit.no_site(), emit.number(what), emit.wide(address),
                   operand != nullptr ? emit.wide(operand) : emit.getInt64(1)});
}

void copy_asynchronously(Emitter& emit, const Operation& op) {
  const auto on_groups = [&](CopyOp what, Value* left) {
    emit.ask("copy_group", emit.getVoidTy(), {emit.number(what), left});
  };
  if (const auto found = op.which({"commit_group", "wait_group", "wait_all"})) {
    on_groups(static_cast<CopyOp>(*found), op.has("wait_group") ? emit.word(op.input(0)) : emit.number(0));
    return;
  }
  if (op.has("mbarrier")) {
    on_groups(CopyOp::wait_all, emit.number(0));
    if (!op.has("noinc")) memory_barrier(emit, MemoryBarrierOp::expect, address_of(emit, op), nullptr);
    memory_barrier(emit, MemoryBarrierOp::arrive, address_of(emit, op), nullptr);
    return;
  }
  Value* size = emit.word(op.input(2));
  Value* source_size = op.inputs.size() > (op.has("L2::cache_hint") ? 4 : 3) ? op.input(3) : size;
  if (source_size->getType()->isIntegerTy(1))
    source_size = emit.CreateSelect(source_size, emit.number(0), size);
  Value* source = emit.pointer(op.input(1), false);
  emit.ask("copy_async", emit.getVoidTy(),
           {emit.no_site(), address_of(emit, op), emit.no_site(), source, emit.getInt64(0), size,
            emit.word(source_size)});
}

Values on_memory_barrier(Emitter& emit, const Operation& op) {
  if (op.has("inval")) return {};
  if (op.has("pending_count")) return {emit.word(op.input(0))};
  const auto found = op.which({"init", "arrive", "arrive_drop", "expect", "test_wait"});
  if (!found || op.has("expect_tx")) op.refuse();
  const auto what = op.has("parity") ? MemoryBarrierOp::test_parity : static_cast<MemoryBarrierOp>(*found);
  return {memory_barrier(emit, what, address_of(emit, op), op.input_if_any(1))};
}

Value* is_in_space(Emitter& emit, const Operation& op) {
  using threads::Space;
  const auto found = op.which({"global", "shared", "local", "const"});
  if (!found) op.refuse();
  const Space space = std::array{Space::global, Space::shared, Space::local, Space::constant}.at(*found);
  return emit.CreateICmpEQ(
      emit.pure_call(simulator_prefix + "space", emit.getInt32Ty(), emit.wide(op.input(0))),
      emit.number(space));
}

}  // namespace

std::optional<Values> lower_on_memory(Emitter& emit, const Operation& op) {
  const StringRef name = op.name;
  if (name == "ld" || name == "ldu" || name == "st") return accessed(emit, op);
  if (name == "atom" || name == "red") return Values{updated(emit, op)};
  if (name == "mbarrier") return on_memory_barrier(emit, op);
  if (name == "isspacep") return Values{is_in_space(emit, op)};
  if (name == "cvta") return Values{op.has("to") ? op.input(0) : address_of(emit, op)};
  // These only steer caches.
  if (llvm::is_contained({"prefetch", "prefetchu", "applypriority", "createpolicy"}, name))
    return Values{emit.getInt64(0)};
  if (name == "cp" && op.has("async")) {
    copy_asynchronously(emit, op);
  } else if ((name == "membar" || name == "fence") && !op.has("proxy")) {
    emit.CreateFence(AtomicOrdering::SequentiallyConsistent, scope_of(emit, op));
  } else {
    return std::nullopt;
  }
  return Values{};
}

}  // namespace kautopsy::instrument::cuda
