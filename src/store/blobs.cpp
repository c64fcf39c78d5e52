#include "store/blobs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <xxhash.h>

#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/sizes.h"
#include "store/wide_hash.h"

namespace kautopsy::store {
namespace {

constexpr size_t piece_size = mebibyte;

// For a small tensor, fmt takes longer than the hash itself.
std::string to_text(XXH128_hash_t hash) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text(32, '0');
  for (size_t index = 0; index < 16; ++index) {
    text[15 - index] = digits[(hash.high64 >> (4 * index)) & 15];
    text[31 - index] = digits[(hash.low64 >> (4 * index)) & 15];
  }
  return text;
}

[[noreturn]] void fail_as_changed(const Path& path) {
  throw InputError(
      fmt::format("{} is truncated or damaged: its contents do not match its hash", path.string()));
}

}  // namespace

std::string content_hash(std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    const auto [high, low] = hash_with_avx2(bytes.data(), bytes.size());
    return to_text({low, high});
  }
#endif
  return to_text(XXH3_128bits(bytes.data(), bytes.size()));
}

bool is_hash(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Hasher::Hasher() : state_(XXH3_createState(), XXH3_freeState) {
  if (XXH3_128bits_reset(state_.get()) != XXH_OK) throw std::bad_alloc();
}

void Hasher::append(std::string_view bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    update_with_avx2(state_.get(), bytes.data(), bytes.size());
    return;
  }
#endif
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Hasher::hash() const { return to_text(XXH3_128bits_digest(state_.get())); }

Path BlobFolder::path_of(std::string_view hash) const {
  if (!is_hash(hash)) {
    throw InputError(fmt::format("a record names a damaged blob hash in {}", folder_.string()));
  }
  return folder_ / hash;
}

const Path& BlobFolder::created() const {
  create_private_folders(folder_);
  return folder_;
}

void BlobFolder::write(const Blob& blob) const { write_file(created() / blob.hash, blob.bytes); }

std::string BlobFolder::read(std::string_view hash, uint64_t max_size) const {
  try {
    std::string bytes = read_file(path_of(hash), max_size);
    if (content_hash(bytes) != hash) fail_as_changed(path_of(hash));
    return bytes;
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("a blob is missing or damaged: {}", error.what()));
  }
}

void BlobFolder::verify(std::string_view hash) const {
  const Path path = path_of(hash);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    throw InputError(fmt::format("{} is missing", path.string()));
  Hasher hasher;
  std::ifstream file(path, std::ios::binary);
  std::string piece(piece_size, '\0');
  while (file.read(piece.data(), piece_size).gcount() > 0)
    hasher.append({piece.data(), static_cast<size_t>(file.gcount())});
  if (hasher.hash() != hash) fail_as_changed(path);
}

BlobFolder::Writer::Writer(const BlobFolder& blobs)
    : blobs_(blobs), draft_(blobs.created()), file_(draft_.path(), O_WRONLY | O_CREAT | O_EXCL) {}

void BlobFolder::Writer::append(std::string_view bytes) {
  hasher_.append(bytes);
  file_.append(bytes);
}

std::string BlobFolder::Writer::finish() {
  std::string hash = hasher_.hash();
  draft_.publish(blobs_.path_of(hash));
  return hash;
}

}  // namespace kautopsy::store
