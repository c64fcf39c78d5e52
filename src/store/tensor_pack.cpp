#include "store/tensor_pack.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "base/error.h"

namespace kautopsy::store {
namespace {

constexpr size_t most_hashes_remembered = 1 << 18;
constexpr int long_size_mark = 0x80;

Path pack_in(const Path& folder) { return folder / "pack"; }

std::string record_of(std::string_view bytes) {
  std::string record;
  if (bytes.size() >= long_size_mark) record += static_cast<char>(long_size_mark | (bytes.size() >> 8));
  return (record += static_cast<char>(bytes.size())).append(bytes);
}

// Returns the size of the record, or 0 if it is cut short.
size_t read_record(std::istream& pack, std::string& bytes) {
  const int first = pack.get();
  const bool is_long = first >= long_size_mark;
  const int size = is_long ? ((first - long_size_mark) << 8) + pack.get() : first;
  if (!pack) return 0;
  bytes.resize(size);
  return pack.read(bytes.data(), size) ? bytes.size() + (is_long ? 2 : 1) : 0;
}

struct PackIndex {
  uint64_t length = 0;
  bool is_cut_short = false;
  std::vector<std::pair<size_t, uint64_t>> offsets;  // by a short form of the hash
};

size_t short_form(std::string_view hash) { return std::hash<std::string_view>()(hash); }

PackIndex index_of(const Path& path, uint64_t length) {
  PackIndex index{length};
  std::ifstream pack(path, std::ios::binary);
  std::string bytes;
  for (uint64_t offset = 0; offset < length && !index.is_cut_short;) {
    const size_t size = read_record(pack, bytes);
    index.is_cut_short = size == 0;
    if (size != 0) index.offsets.emplace_back(short_form(content_hash(bytes)), offset);
    offset += size;
  }
  std::ranges::sort(index.offsets);
  return index;
}

std::optional<std::string> look_up(const Path& path, const PackIndex& index, std::string_view hash) {
  const auto places =
      std::ranges::equal_range(index.offsets, short_form(hash), {}, &std::pair<size_t, uint64_t>::first);
  for (const auto& [key, offset] : places) {
    std::ifstream pack(path, std::ios::binary);
    std::string bytes;
    if (read_record(pack.seekg(static_cast<std::streamoff>(offset)), bytes) != 0 &&
        content_hash(bytes) == hash)
      return bytes;
  }
  return std::nullopt;
}

}  // namespace

bool PackWriter::has(std::string_view hash) {
  const std::lock_guard lock(mutex_);
  return hashes_.contains(std::string(hash));
}

void PackWriter::add(const Path& folder, std::string_view hash, std::string_view bytes,
                     const std::function<void(uint64_t)>& reserve) {
  const std::string record = record_of(bytes);
  reserve(record.size());
  const std::lock_guard lock(mutex_);
  if (hashes_.empty()) create_private_folders(folder);
  File pack(pack_in(folder), O_WRONLY | O_CREAT);
  // Half a record would hide all later ones.
  pack.reserve(lseek(pack.descriptor(), 0, SEEK_END), record.size());
  pack.append(record);
  if (hashes_.size() == most_hashes_remembered) hashes_.clear();
  hashes_.emplace(hash);
}

std::optional<std::string> packed_tensor(const Path& folder, std::string_view hash) {
  static std::mutex mutex;
  static std::map<Path, PackIndex> indices;
  const Path path = pack_in(folder);
  std::error_code error;
  const uint64_t length = std::filesystem::file_size(path, error);
  if (error) return std::nullopt;
  const std::lock_guard lock(mutex);
  PackIndex& index = indices[path];
  if (auto bytes = look_up(path, index, hash)) return bytes;
  // Its process may still be adding to it.
  if (index.length != length) index = index_of(path, length);
  auto bytes = look_up(path, index, hash);
  if (!bytes && index.is_cut_short)
    throw InputError(fmt::format("{} is truncated or damaged", path.string()));
  return bytes;
}

}  // namespace kautopsy::store
