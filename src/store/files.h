// File handling that is safe inside the watched process: what is created is private to the owner,
// no descriptor stays open, and a full disk or a file size limit is an exception, never a signal.
// Failures throw std::system_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace kautopsy::store {

using Path = std::filesystem::path;

class File {
 public:
  File(const Path& path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  void append(std::string_view bytes);
  // Claims disk space now, so that writing through a mapping cannot raise SIGBUS later.
  void reserve(uint64_t offset, uint64_t size);

 private:
  void check_size_limit(uint64_t size) const;

  Path path_;
  int descriptor_;
  uint64_t appended_ = 0;
};

// A shared mapping that a forked child does not inherit.
class Mapping {
 public:
  Mapping(const File& file, size_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::span<char> bytes() const { return bytes_; }

 private:
  std::span<char> bytes_;
};

// A file or folder under a temporary name, which readers ignore. It is removed unless published.
class Draft {
 public:
  explicit Draft(const Path& folder);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  static bool is_draft(const Path& path);

  const Path& path() const { return path_; }
  void publish(const Path& target) const;
  // For a folder. False if the target is a folder with something in it.
  bool publish_unless_taken(const Path& target) const;

 private:
  Path path_;
};

void create_private_folders(const Path& folder);

// Readers see the old contents or the new, never a part.
void write_file(const Path& path, std::string_view bytes);

// Refuses what is not a regular file or is larger than `max_size`.
std::string read_file(const Path& path, uint64_t max_size);

}  // namespace kautopsy::store
