// The accesses of an isolated kernel, as the extents that they need.
#pragma once

#include <llvm/IR/Function.h>
#include <llvm/IR/ValueHandle.h>

#include <set>
#include <span>
#include <vector>

#include "instrument/ir/accesses.h"
#include "twin/twin.h"

namespace kautopsy::instrument {

struct Site {
  llvm::Instruction* instruction = nullptr;
  // Where the operation starts. To change one lane of a vector, Clang loads it, inserts and stores.
  llvm::Instruction* first = nullptr;
  llvm::WeakTrackingVH pointer;                    // or the image
  llvm::Value* size = nullptr;                     // in bytes, as an i64; null for an image or a member
  llvm::SmallVector<llvm::Value*, 3> coordinates;  // in an image, as i64
  TwinSite description;
  Access access;
  // The values in that are gone once the twin has its own parameters, so these two are noted beforehand.
  std::optional<unsigned> value_operand;
  uint32_t lanes_put_back = 0;
  bool is_plain = false;                  // it is plainly inside a variable
  llvm::WeakTrackingVH offset_in_member;  // as an i64, if its description has a member
};

struct Sites {
  std::vector<Site> list;  // those of one instruction are neighbours
  std::set<std::string> unchecked;
  std::vector<llvm::WeakTrackingVH> given_away;  // to built-ins that may do anything with them
  uint64_t largest_alignment = 1;
};

// Adds the instructions that compute addresses and sizes.
Sites find_sites(llvm::Function& kernel);

// A site for each subscript of a struct's array that these are written with, unless it is a constant that
// fits. Adds the instructions that compute their offsets.
std::vector<Site> find_member_sites(std::span<const Site> sites);

// Whether it is an access to an image that must lie inside.
bool needs_extent(const llvm::User& user);

// "load", "copy", or a built-in's name.
std::string operation_of(const llvm::Instruction& instruction);

// Of a private, local or program-scope variable, or a struct passed by value.
std::optional<uint64_t> size_of_variable(const llvm::Value& object, const llvm::DataLayout& layout);

bool is_plainly_inside(const llvm::Value& pointer, const llvm::Value& size, uint64_t alignment,
                       const llvm::DataLayout& layout);

}  // namespace kautopsy::instrument
