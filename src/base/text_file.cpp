#include "base/text_file.h"

#include <fmt/core.h>
#include <iconv.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"

namespace kautopsy {
namespace {

constexpr size_t text_piece_size = 256 * kibibyte;
// The name and the size of the byte order mark, in the order of rapidjson::UTFType.
constexpr auto text_encodings = std::to_array<std::pair<const char*, size_t>>(
    {{"UTF-8", 3}, {"UTF-16LE", 2}, {"UTF-16BE", 2}, {"UTF-32LE", 4}, {"UTF-32BE", 4}});

[[noreturn]] void fail_to_read() {
  throw InputError("it cannot be read: " + std::generic_category().message(errno));
}

}  // namespace

TextInput::TextInput(const std::string& path, ProgressLine* progress)
    : file_(std::fopen(path.c_str(), "rbe"), std::fclose), progress_(progress) {
  if (!file_) fail_to_read();
  read_more();
  rapidjson::MemoryStream start(raw_.data(), raw_.size());
  const rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> detected(start);
  const auto [encoding, mark_size] = text_encodings.at(detected.GetType());
  if (detected.HasBOM()) raw_.erase(0, mark_size);
  if (detected.GetType() == rapidjson::kUTF8) return;
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw InputError(fmt::format("this system cannot read {}", encoding));
  converter_.reset(converter, iconv_close);
}

void TextInput::read_more() {
  const size_t kept = raw_.size();
  raw_.resize(text_piece_size);
  const size_t added = std::fread(&raw_[kept], 1, raw_.size() - kept, file_.get());
  if (std::ferror(file_.get()) != 0) fail_to_read();
  raw_.resize(kept + added);
  if (progress_ != nullptr) progress_->advance(added);
}

void TextInput::convert() {
  text_.resize(2 * raw_.size());
  char* in = raw_.data();
  char* out = text_.data();
  size_t in_left = raw_.size();
  size_t out_left = text_.size();
  // It stops before a character that is bad or not whole, which is then the first of the next piece.
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  if (in_left != 0 && in_left == raw_.size())
    throw InputError("its UTF-16 or UTF-32 is truncated or damaged");
  text_.resize(text_.size() - out_left);
  raw_.erase(0, raw_.size() - in_left);
}

void TextInput::unify_line_endings() {
  if (!ended_in_return_ && text_.find('\r') == std::string::npos) return;
  size_t kept = 0;
  for (const char c : text_) {
    const bool follows_return = std::exchange(ended_in_return_, c == '\r');
    if (c != '\n' || !follows_return) text_[kept++] = c == '\r' ? '\n' : c;
  }
  text_.resize(kept);
}

std::string_view TextInput::next() {
  read_more();
  if (converter_) {
    convert();
  } else {
    text_.swap(raw_);
    raw_.clear();
  }
  unify_line_endings();
  return text_;
}

std::string read_small_file(const std::string& path) {
  TextInput input(path);
  std::string text;
  for (std::string_view piece = input.next(); !piece.empty(); piece = input.next()) {
    text += piece;
    if (text.size() > mebibyte) throw InputError("it is larger than the limit of 1M");
  }
  return text;
}

std::string read_text_file(const std::string& path) {
  std::string text = read_small_file(path);
  const std::string_view valid =
      std::string_view(text).substr(0, std::min(utf8_length(text), text.find('\0')));
  if (valid.size() < text.size())
    throw InputError(fmt::format("line {}: {}", std::ranges::count(valid, '\n') + 1, not_utf8_problem));
  return text;
}

size_t utf8_length(std::string_view bytes) {
  rapidjson::MemoryStream input(bytes.data(), bytes.size());
  size_t length = 0;
  for (unsigned letter = 0; length < bytes.size() && rapidjson::UTF8<>::Decode(input, &letter);)
    length = input.Tell();
  return length;
}

}  // namespace kautopsy
