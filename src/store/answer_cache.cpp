#include "store/answer_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/environment.h"
#include "store/blobs.h"

namespace kautopsy::store {
namespace {

// An entry is this hash, then the answer.
std::string seal_of(std::string_view name, std::string_view answer) {
  Hasher hasher;
  hasher.append(name);
  hasher.append(answer);
  return hasher.hash();
}

}  // namespace

Path cache_folder() {
  if (const auto home = environment_variable("XDG_CACHE_HOME"))
    return std::filesystem::absolute(*home) / "kautopsy";
  if (const auto home = environment_variable("HOME"))
    return std::filesystem::absolute(*home) / ".cache/kautopsy";
  throw std::system_error(ENOENT, std::generic_category());
}

AnswerCache::AnswerCache(uint64_t most_bytes) : size_limit_(most_bytes) {
  try {
    folder_ = cache_folder() / "answers";
  } catch (const std::system_error&) {
    folder_.clear();
  }
}

void AnswerCache::make_room(uint64_t size) const {
  std::vector<std::tuple<std::filesystem::file_time_type, uint64_t, Path>> entries;
  std::error_code gone;  // other processes remove entries too
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const uint64_t bytes = entry.file_size(gone);
    if (gone) continue;
    entries.emplace_back(entry.last_write_time(gone), bytes, entry.path());
    size += bytes;
  }
  std::ranges::sort(entries);
  for (const auto& [used_at, bytes, path] : entries) {
    if (size <= size_limit_) return;
    std::filesystem::remove(path, gone);
    size -= bytes;
  }
}

void AnswerCache::remember(std::string_view key, std::string_view answer) const {
  const std::string name = content_hash(key);
  const std::string entry = seal_of(name, answer).append(answer);
  if (folder_.empty() || entry.size() > size_limit_) return;
  try {
    create_private_folders(folder_);
    make_room(entry.size());
    write_file(folder_ / name, entry);
  } catch (const std::system_error&) {
    return;
  }
}

std::optional<std::string> AnswerCache::recall(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = content_hash(key);
  try {
    const std::string entry = read_file(folder_ / name, size_limit_);
    std::string answer = entry.substr(std::min(entry.size(), name.size()));
    if (!entry.starts_with(seal_of(name, answer))) return std::nullopt;
    utimensat(AT_FDCWD, (folder_ / name).c_str(), nullptr, 0);
    return answer;
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

}  // namespace kautopsy::store
