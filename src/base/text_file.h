// The one way from bytes to text. A file may be UTF-8, UTF-16 or UTF-32 with any line endings, and comes out
// as UTF-8 with \n. An InputError gives the cause, and the caller adds the file's name.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/progress_line.h"

namespace kautopsy {

// A file of any size, or a pipe.
class TextInput {
 public:
  // `progress` advances by the file's bytes.
  explicit TextInput(const std::string& path, ProgressLine* progress = nullptr);

  // The next piece, which a zero byte follows. Empty at the end.
  std::string_view next();

 private:
  void read_more();
  void convert();
  void unify_line_endings();

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  ProgressLine* progress_;
  std::shared_ptr<void> converter_;  // null for UTF-8
  std::string raw_;
  std::string text_;
  bool ended_in_return_ = false;
};

// The whole of a file that a person has written, up to 1 MiB. Bytes that are not UTF-8 stay as they are.
std::string read_small_file(const std::string& path);
// Likewise, but such bytes are an error.
std::string read_text_file(const std::string& path);

// How many of the first bytes are valid UTF-8.
size_t utf8_length(std::string_view bytes);
constexpr std::string_view not_utf8_problem = "this is not UTF-8; save the file as UTF-8";

}  // namespace kautopsy
