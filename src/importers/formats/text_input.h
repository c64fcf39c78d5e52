// A text file of any size in UTF-8, UTF-16 or UTF-32, read as UTF-8.
#pragma once

#include <fstream>
#include <memory>
#include <string>
#include <string_view>

#include "base/progress_line.h"
#include "importers/formats/dump_files.h"

namespace kautopsy::importers {

class TextInput {
 public:
  // The progress advances by the file's bytes.
  TextInput(const Path& path, ProgressLine& progress);

  // The next piece, which a zero byte follows. Empty at the end.
  std::string_view next();

 private:
  void read_more();
  void convert();

  std::ifstream file_;
  ProgressLine& progress_;
  std::shared_ptr<void> converter_;  // null for UTF-8
  std::string raw_;
  std::string text_;
};

}  // namespace kautopsy::importers
