#include "importers/formats/dump_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace kautopsy::importers {

bool lies_inside(const Path& path, const Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

Path resolved_inside(const Path& path, const Path& root) {
  std::error_code error;
  Path real = std::filesystem::canonical(path, error);
  if (error == std::errc::no_such_file_or_directory) throw InputError("it is missing");
  if (error) throw InputError("it cannot be read: " + error.message());
  if (!lies_inside(real, root))
    throw InputError("a link leads outside the dump's folder, and is not followed");
  return real;
}

MappedFile::MappedFile(const Path& path) {
  try {
    const store::File file(path, O_RDONLY);
    struct stat status{};
    if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode))
      throw InputError("it is no plain file");
    if (status.st_size == 0) throw InputError("it is empty");
    size_ = status.st_size;
    start_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    if (start_ == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  } catch (const std::system_error& error) {
    throw InputError("it cannot be read: " + error.code().message());
  }
}

MappedFile::~MappedFile() { munmap(start_, size_); }

void for_each_mapped_piece(std::string_view bytes, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kept_size = 32 * mebibyte;
  const auto page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (size_t at = 0; at < bytes.size(); at += tensor_piece_size) {
    const std::string_view piece = bytes.substr(at, tensor_piece_size);
    visit(piece);
    if (bytes.size() <= kept_size) continue;
    const size_t into_page = reinterpret_cast<uintptr_t>(piece.data()) % page_size;
    madvise(const_cast<char*>(piece.data()) - into_page, piece.size(), MADV_DONTNEED);
  }
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size, std::string_view what) {
  if (offset <= bytes.size() && size <= bytes.size() - offset) return bytes.substr(offset, size);
  throw InputError(fmt::format("it is truncated: {} takes {} bytes from byte {}, and there are {} in all",
                               what, size, offset, bytes.size()));
}

}  // namespace kautopsy::importers
