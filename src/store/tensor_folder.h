// Tensors' contents, known by the hash of the plain bytes. Small ones share a pack, and each of the others is
// a file that is compressed with zstd.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "store/blobs.h"

struct ZSTD_CCtx_s;

namespace kautopsy::store {

class PackWriter;

class TensorFolder {
 public:
  explicit TensorFolder(Path folder);

  // For a writer. Of the small tensors, it knows only those that it has written itself.
  bool has(std::string_view hash) const;
  // Gives the plain bytes in pieces. Throws InputError if the file is missing, damaged or longer than
  // `max_size`, perhaps after some pieces.
  void read(std::string_view hash, uint64_t max_size,
            const std::function<void(std::string_view)>& visit) const;

  // In constant memory. Nothing is left behind unless it is published.
  class Writer {
   public:
    // `reserve` is told the size of each write beforehand, and may throw.
    Writer(const TensorFolder& tensors, std::function<void(uint64_t)> reserve);
    void append(std::string_view bytes);
    void publish(std::string_view hash);

   private:
    void open_file();
    void compress(std::string_view bytes, bool is_last);

    Path folder_;
    std::shared_ptr<PackWriter> pack_;
    std::function<void(uint64_t)> reserve_;
    std::string start_;  // all of it, while it is small
    Draft draft_;
    std::unique_ptr<File> file_;
    std::shared_ptr<ZSTD_CCtx_s> compressor_;
    std::string output_;
  };

 private:
  Path folder_;
  std::shared_ptr<PackWriter> pack_;
};

}  // namespace kautopsy::store
