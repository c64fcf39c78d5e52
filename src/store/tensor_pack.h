// Small tensors in one file, since a file of their own would take a whole block for each. A tensor is its
// size in one or two bytes, and then its plain bytes. Their hash is not stored, since it may be longer than
// they are.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "store/blobs.h"

namespace kautopsy::store {

// Tensors below this size are packed.
constexpr size_t disk_block_size = 4096;

// Threads may share one.
class PackWriter {
 public:
  // Of the tensors that it has added itself. It may forget some.
  bool has(std::string_view hash);
  // `reserve` is told the size of the write beforehand, and may throw.
  void add(const Path& folder, std::string_view hash, std::string_view bytes,
           const std::function<void(uint64_t)>& reserve);

 private:
  std::mutex mutex_;
  std::unordered_set<std::string> hashes_;
};

// The first call for a folder reads its whole pack. Throws InputError if the pack is cut short and lacks it.
std::optional<std::string> packed_tensor(const Path& folder, std::string_view hash);

}  // namespace kautopsy::store
