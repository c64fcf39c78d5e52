#include "importers/formats/text_input.h"

#include <iconv.h>

#include <cerrno>
#include <system_error>

#include "base/sizes.h"

namespace kautopsy::importers {
namespace {

using namespace std::string_view_literals;

constexpr size_t text_piece_size = 256 * kibibyte;

struct TextEncoding {
  const char* name;  // null for UTF-8
  size_t mark_size;
};

// Without a byte order mark, the zeros of a first character in ASCII tell.
TextEncoding text_encoding_of(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) return {nullptr, 3};
  if (start.starts_with("\xff\xfe\0\0"sv)) return {"UTF-32LE", 4};
  if (start.starts_with("\0\0\xfe\xff"sv)) return {"UTF-32BE", 4};
  if (start.starts_with("\xff\xfe")) return {"UTF-16LE", 2};
  if (start.starts_with("\xfe\xff")) return {"UTF-16BE", 2};
  if (start.size() >= 2 && (start[0] == 0) != (start[1] == 0))
    return {start[0] == 0 ? "UTF-16BE" : "UTF-16LE", 0};
  return {nullptr, 0};
}

}  // namespace

TextInput::TextInput(const Path& path, ProgressLine& progress)
    : file_(path, std::ios::binary), progress_(progress) {
  if (!file_) throw InputError("it cannot be read: " + std::generic_category().message(errno));
  read_more();
  const TextEncoding encoding = text_encoding_of(raw_);
  raw_.erase(0, encoding.mark_size);
  if (encoding.name == nullptr) return;
  iconv_t converter = iconv_open("UTF-8", encoding.name);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw InputError(std::string("this system cannot read ") + encoding.name);
  converter_.reset(converter, iconv_close);
}

void TextInput::read_more() {
  const size_t kept = raw_.size();
  raw_.resize(text_piece_size);
  file_.read(&raw_[kept], static_cast<std::streamsize>(raw_.size() - kept));
  if (file_.bad()) throw InputError("it cannot be read: " + std::generic_category().message(errno));
  raw_.resize(kept + file_.gcount());
  progress_.advance(file_.gcount());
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

std::string_view TextInput::next() {
  read_more();
  if (converter_) {
    convert();
  } else {
    text_.swap(raw_);
    raw_.clear();
  }
  return text_;
}

}  // namespace kautopsy::importers
