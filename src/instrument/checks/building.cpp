#include "instrument/checks/building.h"

#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace kautopsy::instrument {
namespace {

llvm::Align lane_alignment(const llvm::Type& type, uint64_t alignment) {
  return llvm::Align(std::clamp<uint64_t>(type.getScalarSizeInBits() / 8, 1, alignment));
}

}  // namespace

llvm::Value* when(Builder& builder, llvm::Value* condition, llvm::function_ref<llvm::Value*()> body) {
  if (condition == builder.getTrue()) return body();
  llvm::Instruction* next = &*builder.GetInsertPoint();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  builder.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(condition, next, false));
  llvm::Value* value = body();
  llvm::BasicBlock* taken = builder.GetInsertBlock();
  builder.SetInsertPoint(next);
  if (value == nullptr || is_zero(value)) return value;
  llvm::PHINode* result = builder.CreatePHI(value->getType(), 2);
  result->addIncoming(value, taken);
  result->addIncoming(llvm::Constant::getNullValue(value->getType()), before);
  return result;
}

void only_if(Builder& builder, llvm::Value* condition, llvm::function_ref<void()> body) {
  if (is_zero(condition)) return;
  when(builder, condition, [&] {
    body();
    return nullptr;
  });
}

void count_up(Builder& builder, llvm::Value* first, llvm::Value* end, llvm::Value* step,
              llvm::function_ref<void(llvm::Value*)> body) {
  llvm::Instruction* next = &*builder.GetInsertPoint();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* test = before->splitBasicBlock(next);
  llvm::BasicBlock* round = test->splitBasicBlock(next);
  llvm::BasicBlock* after = round->splitBasicBlock(next);
  test->getTerminator()->eraseFromParent();
  builder.SetInsertPoint(test);
  llvm::PHINode* counter = builder.CreatePHI(builder.getInt64Ty(), 2);
  builder.CreateCondBr(builder.CreateICmpULT(counter, end), round, after);
  round->getTerminator()->setSuccessor(0, test);
  builder.SetInsertPoint(round->getTerminator());
  body(counter);
  counter->addIncoming(first, before);
  counter->addIncoming(builder.CreateAdd(counter, step), builder.GetInsertBlock());
  builder.SetInsertPoint(next);
}

llvm::Type* bits_type(llvm::Type* type, const llvm::DataLayout& layout) {
  if (type->isPointerTy()) return layout.getIntPtrType(type);
  if (!type->isIntOrIntVectorTy() && !type->isFPOrFPVectorTy()) return nullptr;
  return type->getWithNewType(
      llvm::IntegerType::get(type->getContext(), std::max(type->getScalarSizeInBits(), 8U)));
}

llvm::Constant* repeated(llvm::Type* type, uint64_t byte) {
  return llvm::ConstantInt::get(type,
                                llvm::APInt::getSplat(type->getScalarSizeInBits(), llvm::APInt(8, byte)));
}

llvm::Value* has_any(Builder& builder, llvm::Value* bits) {
  if (is_zero(bits)) return builder.getFalse();
  llvm::Type* type = bits->getType();
  if (!type->isVectorTy()) return builder.CreateIsNotNull(bits);
  if (type->isIntOrIntVectorTy(1)) return call_builtin(builder, "any", builder.getInt1Ty(), {bits});
  // In halves, which compilers know for a reduction.
  const auto lanes = static_cast<int>(lane_count(*type));
  if (lanes > 3) {
    const auto low = llvm::to_vector(llvm::seq(lanes / 2));
    const auto high = llvm::to_vector(llvm::seq(lanes / 2, lanes));
    return has_any(builder, builder.CreateOr(builder.CreateShuffleVector(bits, low),
                                             builder.CreateShuffleVector(bits, high)));
  }
  llvm::Value* all = builder.CreateExtractElement(bits, uint64_t{0});
  for (const int lane : llvm::seq(1, lanes))
    all = builder.CreateOr(all, builder.CreateExtractElement(bits, lane));
  return builder.CreateIsNotNull(all);
}

llvm::Value* larger(Builder& builder, llvm::Value* first, llvm::Value* second) {
  if (is_zero(first) || first == second) return second;
  if (is_zero(second)) return first;
  return builder.CreateBinaryIntrinsic(llvm::Intrinsic::umax, first, second);
}

llvm::Value* largest_lane(Builder& builder, llvm::Value* bits) {
  if (!bits->getType()->isVectorTy()) return bits;
  llvm::Value* largest = builder.CreateExtractElement(bits, uint64_t{0});
  for (const int64_t lane : llvm::seq<int64_t>(1, lane_count(*bits->getType())))
    largest = larger(builder, largest, builder.CreateExtractElement(bits, lane));
  return largest;
}

llvm::Value* load_lanes(Builder& builder, llvm::Type* type, llvm::Value* pointer, uint64_t alignment) {
  const llvm::Align align = lane_alignment(*type, alignment);
  if (lane_count(*type) != 3) return builder.CreateAlignedLoad(type, pointer, align);
  llvm::Value* value = llvm::Constant::getNullValue(type);
  for (const unsigned lane : llvm::seq(3U)) {
    llvm::Value* place = builder.CreateConstGEP1_64(type->getScalarType(), pointer, lane);
    value = builder.CreateInsertElement(value, builder.CreateAlignedLoad(type->getScalarType(), place, align),
                                        lane);
  }
  return value;
}

void store_lanes(Builder& builder, llvm::Value* value, llvm::Value* pointer, uint64_t alignment) {
  llvm::Type* type = value->getType();
  const llvm::Align align = lane_alignment(*type, alignment);
  if (lane_count(*type) != 3) {
    builder.CreateAlignedStore(value, pointer, align);
    return;
  }
  for (const unsigned lane : llvm::seq(3U)) {
    builder.CreateAlignedStore(builder.CreateExtractElement(value, lane),
                               builder.CreateConstGEP1_64(type->getScalarType(), pointer, lane), align);
  }
}

bool is_zero(const llvm::Value* value) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  return constant != nullptr && constant->isNullValue();
}

}  // namespace kautopsy::instrument
