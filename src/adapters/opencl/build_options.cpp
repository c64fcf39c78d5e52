#include "opencl/build_options.h"

namespace kautopsy::opencl {
namespace {

// Splits at white space that is not in double quotes, and keeps the quotes.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words(1);
  bool quoted = false;
  for (const char c : text) {
    quoted = quoted != (c == '"');
    if (quoted || std::string_view(" \t\r\n").find(c) == std::string_view::npos) {
      words.back() += c;
    } else {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

}  // namespace

BuildOptions::BuildOptions(std::string_view text) {
  const std::vector<std::string> words = words_of(text);
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("-I")) {
      others += (others.empty() ? "" : " ") + words[i];
      continue;
    }
    std::string folder = words[i] == "-I" && i + 1 < words.size() ? words[++i] : words[i].substr(2);
    std::erase(folder, '"');
    include_folders.emplace_back(folder);
  }
}

}  // namespace kautopsy::opencl
