// The instructions of tensor cores. Loads and stores become ordinary ones, so that they are checked.
#include "instrument/cuda/operation.h"

namespace kautopsy::instrument::cuda {
namespace {

using threads::Element;
using threads::MatrixShape;
using threads::warp_size;

MatrixShape dimensions_of(const Operation& op) {
  for (StringRef text : op.modifiers) {
    MatrixShape shape{};
    if (text.consume_front("m") && !text.consumeInteger(10, shape.m) && text.consume_front("n") &&
        !text.consumeInteger(10, shape.n) && text.consume_front("k") && !text.consumeInteger(10, shape.k))
      return shape;
  }
  op.refuse();
}

llvm::SmallVector<Element> elements_of(const Operation& op) {
  constexpr auto names = std::to_array<StringRef>({"f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s32"});
  if (op.which({"s4", "u4", "b1", "e4m3", "e5m2", "sp", "sp::ordered_metadata"})) op.refuse();
  llvm::SmallVector<Element> elements;
  for (const StringRef modifier : op.modifiers) {
    if (const auto* found = llvm::find(names, modifier); found != names.end())
      elements.push_back(static_cast<Element>(found - names.begin()));
  }
  if (elements.empty()) op.refuse();
  return elements;
}

size_t register_size(Element element) { return std::max(4U, size_of(element)); }

size_t registers_for(size_t elements, Element element) {
  return elements / warp_size * size_of(element) / register_size(element);
}

// Fragments of wmma's a and b in f16 always have eight registers, of which the rest repeat the first.
size_t given_registers(const MatrixShape& shape, size_t elements, Element element) {
  return shape.is_opaque && element == Element::f16 ? 8 : registers_for(elements, element);
}

Values multiplied(Emitter& emit, const Operation& op, const MatrixShape& shape) {
  llvm::AllocaInst* buffer =
      emit.variable(llvm::ArrayType::get(emit.getInt64Ty(), 3 * threads::fragment_stride / 8));
  buffer->setMetadata(own_memory_tag, llvm::MDNode::get(emit.getContext(), {}));
  const std::array<size_t, 3> sizes{size_t{shape.m} * shape.k, size_t{shape.k} * shape.n,
                                    size_t{shape.m} * shape.n};
  const std::array elements{shape.a, shape.b, shape.c};
  const auto place = [&](size_t role, size_t index, Element element) {
    return emit.CreatePtrAdd(
        buffer, emit.getInt64((role * threads::fragment_stride) + (index * register_size(element))));
  };
  const auto register_type = [&](Element element) {
    return emit.getIntNTy(static_cast<unsigned>(8 * register_size(element)));
  };
  size_t next = 0;
  for (size_t role = 0; role < sizes.size(); ++role) {
    const Element element = elements.at(role);
    const size_t count = registers_for(sizes.at(role), element);
    if (count == 0 || sizes.at(role) > 512 || count * register_size(element) > threads::fragment_stride)
      op.refuse();
    for (size_t index = 0; index < count; ++index)
      emit.CreateStore(emit.as(register_type(element), op.input(next + index)), place(role, index, element));
    next += role < 2 ? given_registers(shape, sizes.at(role), element) : count;
  }
  emit.ask("product", emit.getVoidTy(),
           {emit.no_site(), emit.getInt64(std::bit_cast<uint64_t>(shape)), buffer});
  Values results;
  for (size_t index = 0; index < registers_for(sizes[2], shape.d); ++index)
    results.push_back(emit.CreateLoad(register_type(shape.d), place(2, index, shape.d)));
  return results;
}

// The intrinsics name the types that tell them apart: those of d and c for f16, else that of a and b.
Values wmma_product(Emitter& emit, const Operation& op) {
  MatrixShape shape = dimensions_of(op);
  const auto elements = elements_of(op);
  shape.is_opaque = true;
  shape.a = shape.b = elements.size() == 2 ? Element::f16 : elements.front();
  Element sum = shape.a == Element::f64 ? Element::f64 : Element::f32;
  if (shape.a == Element::s8 || shape.a == Element::u8) sum = Element::s32;
  shape.d = elements.size() == 2 ? elements[0] : sum;
  shape.c = elements.size() == 2 ? elements[1] : sum;
  if (elements.size() > 2 || op.has("satfinite")) op.refuse();
  return multiplied(emit, op, shape);
}

// Its first input is the address, and its last is the stride.
Values wmma_access(Emitter& emit, const Operation& op) {
  MatrixShape shape = dimensions_of(op);
  shape.is_opaque = true;
  const Element element = elements_of(op).front();
  const unsigned rows = op.has("b") ? shape.k : shape.m;
  const unsigned columns = op.has("a") ? shape.k : shape.n;
  const unsigned count = rows * columns / warp_size;
  const auto packed = static_cast<unsigned>(register_size(element) / size_of(element));
  Type* part = emit.getIntNTy(8 * size_of(element));
  if (!op.has("stride")) op.refuse();
  const auto address_of = [&](unsigned index) {
    Value* place = emit.CreateAdd(emit.CreateMul(emit.lane(), emit.number(count)), emit.number(index));
    Value* major = emit.wide(emit.CreateUDiv(place, emit.number(columns)));
    Value* minor = emit.wide(emit.CreateURem(place, emit.number(columns)));
    if (op.has("col")) std::swap(major, minor);
    return emit.CreateGEP(part, op.input(0),
                          emit.CreateAdd(emit.CreateMul(major, emit.wide(op.inputs.back())), minor));
  };
  // A matrix is read and written by the warp as one.
  const auto meet = [&] { emit.warp(threads::WarpOp::sync, emit.number(UINT32_MAX), nullptr); };
  meet();
  Values results;
  for (unsigned first = 0; first < count; first += packed) {
    Values parts = op.has("load") ? Values() : emit.split(op.input(1 + (first / packed)), part, packed);
    for (unsigned index = 0; index < packed; ++index) {
      // Each row must start at a multiple of 16 bytes.
      const unsigned run = first + index == 0 && op.has("row") ? std::min(count, columns) : 1;
      const llvm::Align alignment(std::min(run * size_of(element), 16U));
      if (op.has("load")) parts.push_back(emit.CreateAlignedLoad(part, address_of(first + index), alignment));
      if (!op.has("load")) emit.CreateAlignedStore(parts[index], address_of(first + index), alignment);
    }
    results.push_back(emit.join(parts, part));
  }
  meet();
  for (size_t index = 0; results.size() < op.result_count; ++index) results.push_back(results[index]);
  return results;
}

// Lane 8 * matrix + row gives the address of that row.
Values loaded_rows(Emitter& emit, const Operation& op) {
  const auto power = op.which({"x1", "x2", "x4"});
  if (!power || !op.has("m8n8") || !op.has("b16")) op.refuse();
  Value* all = emit.number(UINT32_MAX);
  Value* group = emit.CreateLShr(emit.lane(), 2);
  Value* member = emit.CreateAnd(emit.lane(), 3);
  const auto load = [&](Type* type, unsigned matrix, Value* row, Value* column) {
    Value* start = emit.warp(threads::WarpOp::shuffle_index, all, emit.word(op.input(0)),
                             emit.CreateAdd(row, emit.number(8 * matrix)), emit.number(warp_size - 1));
    return emit.CreateLoad(type, emit.CreateGEP(type, emit.pointer(start, true), column));
  };
  emit.warp(threads::WarpOp::sync, all, nullptr);
  Values results;
  for (unsigned matrix = 0; matrix < (1U << *power); ++matrix) {
    if (op.has("trans")) {
      Value* row = emit.CreateShl(member, 1);
      Value* low = load(emit.getInt16Ty(), matrix, row, group);
      results.push_back(
          emit.join({low, load(emit.getInt16Ty(), matrix, emit.CreateOr(row, 1), group)}, emit.getInt16Ty()));
    } else {
      results.push_back(load(emit.getInt32Ty(), matrix, group, member));
    }
  }
  emit.warp(threads::WarpOp::sync, all, nullptr);
  return results;
}

}  // namespace

std::optional<Values> lower_on_matrices(Emitter& emit, const Operation& op) {
  if (op.name == "ldmatrix") return loaded_rows(emit, op);
  if (op.name == "wmma") {
    if (op.has("sync")) op.refuse();
    return op.has("mma") ? wmma_product(emit, op) : wmma_access(emit, op);
  }
  if (op.name != "mma") return std::nullopt;
  MatrixShape shape = dimensions_of(op);
  const auto elements = elements_of(op);
  if (elements.size() != 4 || shape.n != 8 || !op.whole.contains(".row.col")) op.refuse();
  shape.d = elements[0];
  shape.a = elements[1];
  shape.b = elements[2];
  shape.c = elements[3];
  return multiplied(emit, op, shape);
}

}  // namespace kautopsy::instrument::cuda
