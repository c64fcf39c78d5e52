#include "store/program_cache.h"

#include <fmt/core.h>

#include <system_error>

#include "base/environment.h"
#include "store/answer_cache.h"
#include "store/blobs.h"
#include "store/segment.h"

namespace kautopsy::store {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t size_limit = 512 * mebibyte;

}  // namespace

ProgramCache::ProgramCache() {
  try {
    folder_ = cache_folder() / fmt::format("programs-{}", format_version);
    create_private_folders(folder_);
    // A symbolic link is made with its contents in one step, so racing processes agree on one value.
    std::error_code exists;
    fs::create_symlink(content_hash(std::to_string(wall_clock_ns())).substr(0, 8), folder_ / "generation",
                       exists);
    generation_ = fs::read_symlink(folder_ / "generation");
  } catch (const std::system_error&) {
    generation_.clear();
  }
}

void ProgramCache::start_afresh_if_full() const {
  uint64_t size = 0;
  for (const auto& entry : fs::directory_iterator(folder_))
    size += entry.is_symlink() ? 0 : entry.file_size();
  if (size <= size_limit) return;
  fs::remove_all(folder_);
  create_private_folders(folder_);
}

void ProgramCache::remember(std::string_view binary, const CachedProgram& program) const {
  if (generation_.empty()) return;
  try {
    const std::string hash = content_hash(binary);
    // Measuring reads the whole folder, so only one new entry in sixteen does it.
    if (hash.front() == '0' && !fs::exists(folder_ / hash)) start_afresh_if_full();
    Batch batch;
    batch.add(program);
    batch.save(folder_ / hash);
  } catch (const std::system_error&) {
    return;
  }
}

std::optional<CachedProgram> ProgramCache::recall(std::string_view binary) const {
  if (generation_.empty()) return std::nullopt;
  std::vector<CachedProgram> found = Segment(folder_ / content_hash(binary)).all<CachedProgram>();
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

}  // namespace kautopsy::store
