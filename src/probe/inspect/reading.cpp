#include <fmt/core.h>

#include <system_error>
#include <utility>

#include "nonfinite/specials.h"
#include "probe/readouts.h"
#include "probe/record/recorder.h"

namespace kautopsy::probe {
namespace {

struct OverBudget : std::runtime_error {
  OverBudget() : std::runtime_error("it was not saved: --disk-budget is used up") {}
};

store::Path tensors_path() {
  const auto& folder = recorder().log.folder();
  if (!folder) throw std::system_error(ENOENT, std::generic_category(), "the process's folder");
  return folder->tensors();
}

const store::TensorFolder& tensor_folder() {
  struct Own {
    store::TensorFolder folder{tensors_path()};
  };
  return PerProcess<Own>::get().folder;
}

std::unique_ptr<store::TensorFolder::Writer> new_tensor_writer() {
  return std::make_unique<store::TensorFolder::Writer>(tensor_folder(), [](uint64_t size) {
    if (!spend_disk(size)) throw OverBudget();
  });
}

template <class Action>
bool try_to_save(Contents& contents, const Action& action) {
  try {
    action();
    return true;
  } catch (const OverBudget& error) {
    contents.problem = error.what();
  } catch (const std::system_error& error) {
    contents.problem = "it was not saved: " + error.code().message();
    recorder().log.lose(error);
  }
  return false;
}

uint64_t size_of_view(const numeric::View& view) {
  uint64_t size = size_of(view.dtype);
  for (const uint64_t length : view.shape) size *= length;
  return size;
}

// A result is mostly some later launch's input, and hashing is several times faster than scanning.
struct RecentScans {
  struct Entry {
    std::string hash;
    DType dtype = DType::unknown;
    Statistics statistics;
  };

  Mutex mutex;
  std::array<Entry, 4096> entries;
};

Statistics statistics_of(const numeric::View& view, const std::string& hash) {
  if (hash.empty() || size_of_view(view) < 16 * kibibyte) return numeric::scan(view);
  auto& recent = PerProcess<RecentScans>::get();
  RecentScans::Entry& entry = recent.entries.at(std::hash<std::string>()(hash) % recent.entries.size());
  std::unique_lock lock(recent.mutex);
  if (entry.hash == hash && entry.dtype == view.dtype) return entry.statistics;
  lock.unlock();
  const Statistics statistics = numeric::scan(view);
  lock.lock();
  entry = {hash, view.dtype, statistics};
  return statistics;
}

std::string hash_of(const numeric::View& view) {
  if (view.byte_strides.empty())
    return store::content_hash({static_cast<const char*>(view.data), size_of_view(view)});
  store::Hasher hasher;
  numeric::for_each_packed(view, [&](std::string_view piece) { hasher.append(piece); });
  return hasher.hash();
}

}  // namespace

uint64_t Reading::count(Special value) const {
  return firsts ? count_of(value, contents.statistics) : marks.count(value);
}

std::optional<uint64_t> Reading::first(Special value) const {
  return firsts ? firsts->at(static_cast<size_t>(value)) : marks.first(value);
}

uint64_t Extent::index_from(uint64_t byte) const {
  if (byte <= offset || row_stride == 0) return 0;
  const uint64_t size = size_of(dtype);
  const uint64_t lane = std::min((((byte - offset) % row_stride) + size - 1) / size, lanes);
  return ((byte - offset) / row_stride * lanes) + lane;
}

Reading read_tensor(const numeric::View& view, Depth depth) {
  Reading reading;
  if (depth.hash) reading.contents.hash = hash_of(view);
  const Statistics& statistics = reading.contents.statistics.emplace(
      depth.moments ? statistics_of(view, reading.contents.hash) : numeric::count_nonfinite(view));
  if (depth.marks && statistics.nonfinite() > 0) numeric::find_marks(view, 0, reading.marks);
  if (!depth.save || (recorder().log.folder() && tensor_folder().has(reading.contents.hash))) {
    reading.contents.is_saved = depth.save;
    return reading;
  }
  // From one copy, so that the file matches its name even if the memory is changing.
  ReadingInPieces saved(DType::unknown, {.hash = true, .save = true});
  std::string copy;
  numeric::for_each_packed(view, [&](std::string_view bytes) {
    for (size_t start = 0; start < bytes.size(); start += mebibyte)
      saved.append(copy.assign(bytes.substr(start, mebibyte)));
  });
  Contents contents = saved.finish().contents;
  contents.statistics = statistics;
  reading.contents = std::move(contents);
  return reading;
}

std::string device_hash_text(uint64_t hash) { return fmt::format("device-{:016x}", hash); }

ReadingInPieces::ReadingInPieces(DType dtype, Depth depth) : dtype_(dtype), depth_(depth) {
  if (depth.save) try_to_save(reading_.contents, [this] { writer_ = new_tensor_writer(); });
}

void ReadingInPieces::scan_whole_elements(std::string_view bytes) {
  const uint64_t count = bytes.size() / size_of(dtype_);
  const numeric::View view{std::span(bytes).data(), dtype_, {&count, 1}, {}};
  const Statistics part = numeric::scan(view);
  accumulator_.add(part);
  if (depth_.marks && part.nonfinite() > 0) numeric::find_marks(view, numbers_seen_, reading_.marks);
  numbers_seen_ += part.count;
}

void ReadingInPieces::append(std::string_view bytes) {
  if (depth_.hash) hasher_.append(bytes);
  if (writer_ && !try_to_save(reading_.contents, [&] { writer_->append(bytes); })) writer_.reset();
  const size_t size = size_of(dtype_);
  if (size == 0) return;
  if (!partial_element_.empty()) {
    const std::string_view rest = bytes.substr(0, size - partial_element_.size());
    bytes.remove_prefix(rest.size());
    if (partial_element_.append(rest).size() < size) return;
    scan_whole_elements(partial_element_);
  }
  const size_t whole = bytes.size() / size * size;
  scan_whole_elements(bytes.substr(0, whole));
  partial_element_ = bytes.substr(whole);
}

Reading ReadingInPieces::finish() {
  Contents& contents = reading_.contents;
  if (size_of(dtype_) != 0) contents.statistics = accumulator_.result();
  if (depth_.hash) contents.hash = hasher_.hash();
  if (const auto writer = std::exchange(writer_, nullptr)) {
    contents.is_saved = try_to_save(contents, [&] {
      if (!tensor_folder().has(contents.hash)) writer->publish(contents.hash);
    });
  }
  return std::move(reading_);
}

}  // namespace kautopsy::probe
