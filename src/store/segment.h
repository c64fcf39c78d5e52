// The one container of a run: a header, then checksummed records. docs/internals/format.md has the layout.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "store/codec.h"
#include "store/files.h"

namespace kautopsy::store {

constexpr size_t segment_header_size = 32;
constexpr size_t max_segment_size = 64 * mebibyte;

// Framed records, ready to go into a segment.
class Batch {
 public:
  template <class T>
  void add(const T& record) {
    end_frame(codec::write_members(begin_frame(codec::size_bound(record)), record), Schema<T>::type);
  }
  void add_raw(RecordType type, std::string_view payload);

  std::string_view bytes() const { return {room_.data(), size_}; }
  void clear() { size_ = 0; }
  // Writes a segment that holds just these records.
  void save(const Path& path) const;

 private:
  // Returns where the payload goes.
  char* begin_frame(size_t most);
  void end_frame(char* payload_end, RecordType type);

  std::string room_;
  size_t size_ = 0;
};

// Appends through a shared mapping, so what was appended survives SIGKILL.
class SegmentWriter {
 public:
  SegmentWriter(Path path, size_t capacity);

  size_t used() const { return end_; }
  bool fits(const Batch& batch) const { return end_ + batch.bytes().size() <= capacity_; }
  void append(const Batch& batch);

 private:
  Path path_;
  size_t capacity_;
  size_t reserved_;
  size_t end_ = segment_header_size;
  std::unique_ptr<Mapping> mapping_;
};

struct Record {
  RecordType type;
  std::string_view payload;

  template <class T>
  bool is() const {
    return type == Schema<T>::type;
  }
};

// The intact records of a segment, and what is wrong with the rest.
class Segment {
 public:
  // A file that cannot be read gives no records and a problem.
  explicit Segment(const Path& path);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  const std::vector<Record>& records() const { return records_; }
  // Names the file and the cause; empty if all is well.
  const std::string& problem() const { return problem_; }

  // Nothing, and a problem, if the record is not what its type says.
  template <class T>
  std::optional<T> decoded(const Record& record) {
    auto value = decode<T>(record.payload);
    if (!value) complain("is damaged: a record cannot be decoded");
    return value;
  }

  template <class T>
  std::vector<T> all() {
    std::vector<T> values;
    for (const Record& record : records_) {
      if (!record.is<T>()) continue;
      if (auto value = decoded<T>(record)) values.push_back(std::move(*value));
    }
    return values;
  }

 private:
  size_t read_header();
  void read_records(size_t end);
  void complain(std::string_view what);

  Path path_;
  std::string bytes_;
  std::vector<Record> records_;
  std::string problem_;
};

std::string newer_format_message(const Path& path, uint64_t version);

}  // namespace kautopsy::store
