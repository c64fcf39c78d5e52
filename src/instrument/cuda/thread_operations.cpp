// PTX's barriers, and its operations between the lanes of a warp.
#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::BarrierKind;
using threads::WarpOp;

// The choices are in the order of the enumerators, from `first` on.
template <class Enum>
Enum chosen(const Operation& op, Enum first, std::initializer_list<StringRef> choices) {
  const auto found = op.which(choices);
  if (!found) op.refuse();
  return static_cast<Enum>(static_cast<size_t>(first) + *found);
}

Values at_barrier(Emitter& emit, const Operation& op) {
  if (op.has("warp")) return {emit.warp(WarpOp::sync, op.input(0), nullptr)};
  if (op.has("red")) {
    return {emit.barrier(chosen(op, BarrierKind::count, {"popc", "and", "or"}), op.input(0),
                         op.inputs.size() > 2 ? op.input(1) : nullptr, op.inputs.back())};
  }
  return {emit.barrier(chosen(op, BarrierKind::anywhere, {"sync", "arrive"}), op.input(0), op.input_if_any(1),
                       nullptr)};
}

Value* in_warp(Emitter& emit, const Operation& op) {
  if (op.name == "activemask") return emit.warp(WarpOp::converge, nullptr, nullptr);
  if (!op.has("sync")) op.refuse();
  if (op.name == "shfl") {
    return emit.warp(chosen(op, WarpOp::shuffle_index, {"idx", "up", "down", "bfly"}), op.input(3),
                     emit.word(op.input(0)), op.input(1), op.input(2));
  }
  if (op.name == "vote")
    return emit.warp(chosen(op, WarpOp::ballot, {"ballot", "all", "any", "uni"}), op.input(1),
                     emit.as(emit.getInt1Ty(), op.input(0)));
  Value* value = emit.as(op.type().part, op.input(0));
  if (op.name == "match") return emit.warp(chosen(op, WarpOp::match_any, {"any", "all"}), op.input(1), value);
  if (op.type().is_real()) op.refuse();
  if (op.which({"and", "or", "xor"}))
    return emit.warp(chosen(op, WarpOp::bit_and, {"and", "or", "xor"}), op.input(1), value);
  if (op.has("add")) return emit.warp(WarpOp::add, op.input(1), value);
  return emit.warp(chosen(op, op.type().is_signed ? WarpOp::min : WarpOp::unsigned_min, {"min", "max"}),
                   op.input(1), value);
}

}  // namespace

std::optional<Values> lower_between_threads(Emitter& emit, const Operation& op) {
  if (op.name == "bar" || op.name == "barrier") return at_barrier(emit, op);
  if (llvm::is_contained({"activemask", "shfl", "vote", "match", "redux"}, op.name))
    return emit.split(in_warp(emit, op), emit.getInt32Ty(), 2);
  if (op.name == "nanosleep" || op.name == "exit") {
    emit.ask(op.name == "exit" ? "exit" : "sleep", emit.getVoidTy());
  } else if (op.name == "trap" || op.name == "brkpt") {
    emit.fail(threads::Failure::trap);
  } else {
    return std::nullopt;
  }
  return Values{};
}

}  // namespace kautopsy::instrument::cuda
