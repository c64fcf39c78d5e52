#include "store/counters.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "store/checked_word.h"

namespace kautopsy::store {
namespace {

constexpr size_t file_size = counter_count * sizeof(uint64_t);

}  // namespace

CounterWriter::CounterWriter(const Path& path) {
  File file(path, O_RDWR | O_CREAT | O_EXCL);
  file.reserve(0, file_size);
  const bool has_lock = flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0;
  mapping_ = std::make_unique<Mapping>(file, file_size);
  for (uint32_t index = 0; index < counter_count; ++index) set(static_cast<Counter>(index), 0);
  set(Counter::has_no_lock, has_lock ? 0 : 1);
}

void CounterWriter::set(Counter counter, uint64_t value) {
  store_checked_word(&mapping_->bytes()[static_cast<size_t>(counter) * sizeof(uint64_t)], value);
}

Counters::Counters(const Path& path) {
  try {
    // Life first: the numbers of a process seen dead are final.
    is_locked_ = flock(File(path, O_RDONLY).descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const std::string bytes = read_file(path, file_size);
    std::memcpy(words_.data(), bytes.data(), bytes.size());
    if (bytes.size() < file_size) {
      problem_ =
          fmt::format("{} is truncated: it has {} of {} bytes", path.string(), bytes.size(), file_size);
    } else if (!std::ranges::all_of(words_,
                                    [](uint64_t word) { return from_checked_word(word).has_value(); })) {
      problem_ = fmt::format("{} is damaged: a checksum does not match", path.string());
    }
  } catch (const std::system_error& error) {
    problem_ = fmt::format("{} cannot be read: {}", path.string(), error.code().message());
  }
}

std::optional<uint64_t> Counters::get(Counter counter) const {
  const auto index = static_cast<size_t>(counter);
  return index < words_.size() ? from_checked_word(words_.at(index)) : std::nullopt;
}

}  // namespace kautopsy::store
