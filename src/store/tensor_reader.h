// A saved tensor's plain bytes, at the pace of the caller. One reader serves many tensors in turn.
#pragma once

#include <fstream>
#include <optional>
#include <span>

#include "store/blobs.h"

struct ZSTD_DCtx_s;

namespace kautopsy::store {

// Failures throw InputError.
class TensorReader {
 public:
  TensorReader();

  // `folder` is that of a TensorFolder.
  void open(const Path& folder, std::string_view hash);
  // It gives less than fits only at the end, and checks the hash there.
  size_t read(std::span<char> room);
  [[noreturn]] void fail() const;

 private:
  std::shared_ptr<ZSTD_DCtx_s> context_;
  Path path_;
  std::ifstream file_;
  std::optional<std::string> small_;  // the whole of a tensor from the pack
  std::string packed_;
  std::string_view unread_;
  Hasher hasher_;
};

}  // namespace kautopsy::store
