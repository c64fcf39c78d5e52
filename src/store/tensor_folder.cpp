#include "store/tensor_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <zstd.h>

#include "base/error.h"
#include "store/tensor_pack.h"
#include "store/tensor_reader.h"

namespace kautopsy::store {
namespace {

// Numbers compress little, so more effort would only cost time.
constexpr int compression_level = 1;

Path tensor_file(const Path& folder, std::string_view hash) {
  if (!is_hash(hash)) throw InputError(fmt::format("a record names a damaged hash in {}", folder.string()));
  return folder / fmt::format("{}.zst", hash);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace

TensorFolder::TensorFolder(Path folder) : folder_(std::move(folder)), pack_(std::make_shared<PackWriter>()) {}

bool TensorFolder::has(std::string_view hash) const {
  return pack_->has(hash) || is_file(tensor_file(folder_, hash));
}

void TensorFolder::read(std::string_view hash, uint64_t max_size,
                        const std::function<void(std::string_view)>& visit) const {
  TensorReader reader;
  reader.open(folder_, hash);
  std::string plain(ZSTD_DStreamOutSize(), '\0');
  for (uint64_t size = 0;;) {
    const size_t got = reader.read(plain);
    if (got == 0) return;
    size += got;
    if (size > max_size) reader.fail();
    visit({plain.data(), got});
  }
}

TensorReader::TensorReader()
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), packed_(ZSTD_DStreamInSize(), '\0') {
  if (!context_) throw std::bad_alloc();
}

void TensorReader::open(const Path& folder, std::string_view hash) {
  path_ = tensor_file(folder, hash);
  small_.reset();
  if (!is_file(path_)) {
    small_ = packed_tensor(folder, hash);
    if (!small_) throw InputError(fmt::format("{} is missing", path_.string()));
    unread_ = *small_;
    return;
  }
  file_ = std::ifstream(path_, std::ios::binary);
  ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
  hasher_ = {};
  unread_ = {};
}

size_t TensorReader::read(std::span<char> room) {
  if (small_) {
    const size_t size = unread_.copy(room.data(), room.size());
    unread_.remove_prefix(size);
    return size;
  }
  ZSTD_outBuffer out{room.data(), room.size(), 0};
  // zstd keeps a frame's last byte unread until it has given all of its output.
  while (out.pos < out.size) {
    if (unread_.empty())
      unread_ = {packed_.data(),
                 static_cast<size_t>(file_.read(packed_.data(), std::ssize(packed_)).gcount())};
    if (unread_.empty()) break;
    ZSTD_inBuffer in{unread_.data(), unread_.size(), 0};
    if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &out, &in)) != 0) fail();
    unread_.remove_prefix(in.pos);
  }
  hasher_.append({room.data(), out.pos});
  if (out.pos < out.size && hasher_.hash() != path_.stem()) fail();
  return out.pos;
}

void TensorReader::fail() const {
  throw InputError(fmt::format("{} is truncated or damaged", path_.string()));
}

TensorFolder::Writer::Writer(const TensorFolder& tensors, std::function<void(uint64_t)> reserve)
    : folder_(tensors.folder_), pack_(tensors.pack_), reserve_(std::move(reserve)), draft_(folder_) {}

void TensorFolder::Writer::open_file() {
  create_private_folders(folder_);
  file_ = std::make_unique<File>(draft_.path(), O_WRONLY | O_CREAT | O_EXCL);
  compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
  output_.resize(ZSTD_CStreamOutSize());
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, compression_level);
  compress(start_, false);
}

void TensorFolder::Writer::compress(std::string_view bytes, bool is_last) {
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  for (bool done = false; !done;) {
    ZSTD_outBuffer out{output_.data(), output_.size(), 0};
    const size_t left =
        ZSTD_compressStream2(compressor_.get(), &out, &in, is_last ? ZSTD_e_end : ZSTD_e_continue);
    if (ZSTD_isError(left) != 0) throw std::runtime_error(ZSTD_getErrorName(left));
    if (out.pos > 0) {
      reserve_(std::max(out.pos, disk_block_size));
      file_->append({output_.data(), out.pos});
    }
    done = is_last ? left == 0 : in.pos == in.size;
  }
}

void TensorFolder::Writer::append(std::string_view bytes) {
  if (!file_ && start_.size() + bytes.size() < disk_block_size) {
    start_ += bytes;
    return;
  }
  if (!file_) open_file();
  compress(bytes, false);
}

void TensorFolder::Writer::publish(std::string_view hash) {
  if (!file_) {
    pack_->add(folder_, hash, start_, reserve_);
    return;
  }
  compress({}, true);
  draft_.publish(tensor_file(folder_, hash));
}

}  // namespace kautopsy::store
