#include "store/segment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <system_error>

#include "store/checked_word.h"

namespace kautopsy::store {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::array<char, 8> magic = {'K', 'A', 'U', 'T', 'O', 'P', 'S', 'Y'};
constexpr size_t reserve_step = 64 * kibibyte;
constexpr size_t frame_alignment = 4;

struct SegmentHeader {
  std::array<char, 8> magic;
  uint64_t version;  // checked words, so that damage is not taken for a newer format
  uint64_t header_size;
  uint64_t end;
};
static_assert(sizeof(SegmentHeader) == segment_header_size);

struct FrameHeader {
  uint32_t size;
  RecordType type;
  uint16_t header_check;  // lets a reader find the next record after damage without hashing at each step
  uint32_t checksum;
};

constexpr size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

uint16_t header_check(uint32_t size, RecordType type) {
  return static_cast<uint16_t>(to_checked_word((uint64_t{type} << 32) | size) >> 48);
}

uint32_t checksum(RecordType type, std::string_view payload) {
  return static_cast<uint32_t>(XXH3_64bits(payload.data(), payload.size())) ^ type;
}

std::string header_for(size_t end) {
  const SegmentHeader header{magic, to_checked_word(format_version), to_checked_word(segment_header_size),
                             to_checked_word(end)};
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

}  // namespace

char* Batch::begin_frame(size_t most) {
  const size_t needed = size_ + sizeof(FrameHeader) + most + frame_alignment;
  if (needed > room_.size()) room_.resize(needed);
  return &room_[size_ + sizeof(FrameHeader)];
}

void Batch::end_frame(char* payload_end, RecordType type) {
  const std::string_view payload(&room_[size_ + sizeof(FrameHeader)], payload_end);
  const auto size = static_cast<uint32_t>(payload.size());
  const FrameHeader header{size, type, header_check(size, type), checksum(type, payload)};
  std::memcpy(&room_[size_], &header, sizeof header);
  std::memset(payload_end, 0, frame_alignment);
  size_ = round_up(payload_end - room_.data(), frame_alignment);
}

void Batch::add_raw(RecordType type, std::string_view payload) {
  end_frame(std::ranges::copy(payload, begin_frame(payload.size())).out, type);
}

void Batch::save(const Path& path) const {
  write_file(path, header_for(segment_header_size + size_).append(bytes()));
}

SegmentWriter::SegmentWriter(Path path, size_t capacity)
    : path_(std::move(path)), capacity_(capacity), reserved_(std::min(capacity, reserve_step)) {
  const Draft draft(path_.parent_path());
  File file(draft.path(), O_RDWR | O_CREAT | O_EXCL);
  file.append(header_for(end_));
  file.reserve(0, reserved_);
  mapping_ = std::make_unique<Mapping>(file, capacity_);
  draft.publish(path_);
}

void SegmentWriter::append(const Batch& batch) {
  const size_t end = end_ + batch.bytes().size();
  if (end > reserved_) {
    const size_t wanted = std::min(capacity_, round_up(end + (reserved_ / 2), reserve_step));
    File(path_, O_RDWR).reserve(reserved_, wanted - reserved_);
    reserved_ = wanted;
  }
  char* start = mapping_->bytes().data();
  std::memcpy(start + end_, batch.bytes().data(), batch.bytes().size());
  end_ = end;
  store_checked_word(start + offsetof(SegmentHeader, end), end_);
}

Segment::Segment(const Path& path) : path_(path) {
  try {
    bytes_ = read_file(path, max_segment_size);
  } catch (const std::system_error& error) {
    complain(fmt::format("cannot be read: {}", error.code().message()));
    return;
  }
  read_records(read_header());
}

void Segment::complain(std::string_view what) {
  if (problem_.empty()) problem_ = fmt::format("{} {}", path_.string(), what);
}

// Returns where the records end.
size_t Segment::read_header() {
  SegmentHeader header{};
  if (bytes_.size() < sizeof header) {
    complain(fmt::format("is truncated: {} bytes are too few for its header", bytes_.size()));
    return 0;
  }
  std::memcpy(&header, bytes_.data(), sizeof header);
  const auto version = from_checked_word(header.version);
  if (header.magic == magic && version > format_version) {
    problem_ = newer_format_message(path_, version.value_or(0));
    return 0;
  }
  const auto end = from_checked_word(header.end);
  if (header.magic != magic || version != format_version || !end ||
      from_checked_word(header.header_size) != segment_header_size) {
    complain("is damaged: its header is not valid");
    return bytes_.size();
  }
  if (*end > bytes_.size()) complain(fmt::format("is truncated: it has {} of {} bytes", bytes_.size(), *end));
  return std::min(*end, bytes_.size());
}

void Segment::read_records(size_t end) {
  // Bounds the hashing that a file full of plausible headers could cause.
  size_t wasted = 0;
  size_t at = segment_header_size;
  while (at + sizeof(FrameHeader) <= end && wasted <= 4 * end) {
    FrameHeader frame{};
    std::memcpy(&frame, &bytes_[at], sizeof frame);
    const size_t start = at + sizeof frame;
    if (frame.type != 0 && frame.size <= end - start &&
        frame.header_check == header_check(frame.size, frame.type)) {
      const std::string_view payload(&bytes_[start], frame.size);
      if (frame.checksum == checksum(frame.type, payload)) {
        records_.push_back({frame.type, payload});
        at = round_up(start + frame.size, frame_alignment);
        continue;
      }
      wasted += frame.size;
    }
    if (problem_.empty()) complain(fmt::format("is damaged at byte {}: a checksum does not match", at));
    at += frame_alignment;
  }
  if (at < end) complain(fmt::format("is damaged at byte {}: a record is cut short", at));
}

std::string newer_format_message(const Path& path, uint64_t version) {
  return fmt::format(
      "{} has the newer format version {}, and kautopsy {} reads up to version {}: upgrade kautopsy",
      path.string(), version, KAUTOPSY_VERSION, format_version);
}

}  // namespace kautopsy::store
