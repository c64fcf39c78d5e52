#include "store/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/environment.h"

namespace kautopsy::store {
namespace {

constexpr std::string_view draft_prefix = ".draft-";

[[noreturn]] void fail(const Path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), path.string());
}

}  // namespace

// Without O_NONBLOCK, a FIFO in a file's place would block the open.
File::File(const Path& path, int flags)
    : path_(path), descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR)) {
  if (descriptor_ < 0) fail(path_);
}

File::~File() { close(descriptor_); }

void File::check_size_limit(uint64_t size) const {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) fail(path_, EFBIG);
}

void File::append(std::string_view bytes) {
  check_size_limit(appended_ += bytes.size());
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) fail(path_);
    bytes.remove_prefix(written);
  }
}

void File::reserve(uint64_t offset, uint64_t size) {
  check_size_limit(offset + size);
  int error = EINTR;
  while (error == EINTR)
    error = posix_fallocate(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size));
  if (error != 0) fail(path_, error);
}

Mapping::Mapping(const File& file, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) fail("mmap");
  madvise(start, size, MADV_DONTFORK);
  bytes_ = {static_cast<char*>(start), size};
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

Draft::Draft(const Path& folder) {
  static std::atomic<uint64_t> serial;
  path_ = folder / fmt::format("{}{}-{}-{}", draft_prefix, getpid(), wall_clock_ns(), serial++);
}

Draft::~Draft() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

bool Draft::is_draft(const Path& path) { return path.filename().native().starts_with(draft_prefix); }

void Draft::publish(const Path& target) const {
  if (rename(path_.c_str(), target.c_str()) != 0) fail(target);
}

bool Draft::publish_unless_taken(const Path& target) const {
  if (rename(path_.c_str(), target.c_str()) == 0) return true;
  if (errno != ENOTEMPTY && errno != EEXIST) fail(target);
  return false;
}

void create_private_folders(const Path& folder) {
  Path partial;
  for (const Path& part : folder) {
    partial /= part;
    std::error_code ignored;
    if (std::filesystem::is_directory(partial, ignored) || mkdir(partial.c_str(), S_IRWXU) == 0) continue;
    if (errno != EEXIST) fail(partial);
    if (!std::filesystem::is_directory(partial, ignored)) fail(partial, ENOTDIR);
  }
}

void write_file(const Path& path, std::string_view bytes) {
  const Draft draft(path.parent_path());
  try {
    File(draft.path(), O_WRONLY | O_CREAT | O_EXCL).append(bytes);
  } catch (const std::system_error& error) {
    fail(path, error.code().value());
  }
  draft.publish(path);
}

std::string read_file(const Path& path, uint64_t max_size) {
  const File file(path, O_RDONLY);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail(path);
  if (!S_ISREG(status.st_mode)) fail(path, S_ISDIR(status.st_mode) ? EISDIR : EINVAL);
  if (static_cast<uint64_t>(status.st_size) > max_size) fail(path, EFBIG);
  std::string bytes(status.st_size, '\0');
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.descriptor(), &bytes[filled], bytes.size() - filled));
    if (count < 0) fail(path);
    if (count == 0) break;
    filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace kautopsy::store
