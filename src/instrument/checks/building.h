// Small shapes of code that all the tools need.
#pragma once

#include "instrument/checks/support_calls.h"

namespace kautopsy::instrument {

// Runs `body` only under the condition, and gives what that gives, or zero. `body` may give null for nothing.
// Like all of these, it leaves the builder where it was in the code, though in a new block.
llvm::Value* when(Builder& builder, llvm::Value* condition, llvm::function_ref<llvm::Value*()> body);
void only_if(Builder& builder, llvm::Value* condition, llvm::function_ref<void()> body);

// for (i = first; i < end; i += step), in i64.
void count_up(Builder& builder, llvm::Value* first, llvm::Value* end, llvm::Value* step,
              llvm::function_ref<void(llvm::Value*)> body);

// Integers of the same sizes and lanes; a byte for a truth value. Null for an image or the like.
llvm::Type* bits_type(llvm::Type* type, const llvm::DataLayout& layout);

// Every byte of it is `byte`.
llvm::Constant* repeated(llvm::Type* type, uint64_t byte);

// These take integers, or vectors of them.
llvm::Value* has_any(Builder& builder, llvm::Value* bits);
llvm::Value* larger(Builder& builder, llvm::Value* first, llvm::Value* second);
llvm::Value* largest_lane(Builder& builder, llvm::Value* bits);

// They touch nothing behind the third of three lanes, and need no more than the alignment of a lane.
llvm::Value* load_lanes(Builder& builder, llvm::Type* type, llvm::Value* pointer, uint64_t alignment);
void store_lanes(Builder& builder, llvm::Value* value, llvm::Value* pointer, uint64_t alignment);

bool is_zero(const llvm::Value* value);

}  // namespace kautopsy::instrument
