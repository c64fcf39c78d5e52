// Reading the files of a dump, which is never written to and never left.
// Here and in all readers, an InputError gives the cause, and the caller adds the file's name.
#pragma once

#include <cstring>
#include <functional>
#include <string_view>

#include "base/error.h"
#include "base/sizes.h"
#include "store/files.h"

namespace kautopsy::importers {

using store::Path;

// Both are without links.
bool lies_inside(const Path& path, const Path& folder);

// The real path. Throws InputError if there is none, or if a link leads out of `root`.
Path resolved_inside(const Path& path, const Path& root);

// A whole file, which may be larger than memory.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }

 private:
  void* start_ = nullptr;
  size_t size_ = 0;
};

constexpr size_t tensor_piece_size = 512 * kibibyte;

// For bytes of a MappedFile only. What has been visited no longer counts as our memory.
void for_each_mapped_piece(std::string_view bytes, const std::function<void(std::string_view)>& visit);

// Throws an InputError that says that `what` is cut short.
std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size, std::string_view what);

// Little-endian.
template <class Number>
Number number_at(std::string_view bytes, uint64_t offset, std::string_view what) {
  Number number{};
  slice(bytes, offset, sizeof number, what).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

}  // namespace kautopsy::importers
