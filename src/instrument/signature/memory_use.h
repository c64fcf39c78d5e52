// Which objects each access of a flattened kernel may touch, whatever the order of its instructions.
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/Function.h>

#include <map>
#include <span>
#include <vector>

#include "instrument/ir/accesses.h"
#include "instrument/signature/place.h"

namespace kautopsy::instrument {

// An access, as it concerns one object.
struct Handling {
  const Access* access;
  Place place;
};

class MemoryUse {
 public:
  explicit MemoryUse(const llvm::Function& kernel);
  MemoryUse(const MemoryUse&) = delete;
  MemoryUse& operator=(const MemoryUse&) = delete;

  std::span<const Handling> touches_of(const llvm::Value& object) const;
  // Its address has gone where it cannot be followed.
  bool has_escaped(const llvm::Value& object) const { return escaped_.contains(&object); }
  // Whether an access goes through a pointer that belongs to no object in sight.
  bool follows_pointers() const;
  // The access that reads this value; null if there is none.
  const Access* read_of(const llvm::Value& result) const { return reads_.lookup(&result); }

  Places places_of(const Access& access) const { return places_at(access.address, access); }
  Places sources_of(const Access& copy) const { return places_at(copy.source, copy); }

 private:
  // For each object, the pointers that are stored in it, and where.
  using Kept = std::map<const llvm::Value*, std::map<const llvm::Value*, Place>>;

  Places places_of(const llvm::Value& pointer) const;
  Places places_at(const Address& address, const Access& access) const;
  Places derive(const llvm::User& operation) const;
  Places pointers_read_by(const Access& access) const;
  bool keep(const llvm::Value* pointer, const Place& place);
  bool keep_pointers_written_by(const Access& access);
  void follow_pointers(const llvm::Function& kernel);
  void escape(const llvm::Value& pointer);
  void find_escapes(std::span<const llvm::Instruction* const> unknown_calls);

  const llvm::DataLayout* layout_;
  std::vector<Access> accesses_;
  llvm::DenseMap<const llvm::Value*, const Access*> reads_;
  llvm::DenseMap<const llvm::Value*, Places> pointers_;  // and the integers made from them
  Kept kept_;
  llvm::DenseSet<const llvm::Value*> escaped_;
  std::map<const llvm::Value*, std::vector<Handling>> touches_;
};

// Whether the host can see what the kernel writes there.
bool is_device_memory(const llvm::Value& object);

}  // namespace kautopsy::instrument
