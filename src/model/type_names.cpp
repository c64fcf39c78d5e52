#include "model/type_names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>
#include <tuple>

namespace kautopsy {
namespace {

constexpr size_t max_typedef_size = 4096;

constexpr auto element_types =
    std::to_array<std::pair<std::string_view, DType>>({{"char", DType::int8},
                                                       {"uchar", DType::uint8},
                                                       {"short", DType::int16},
                                                       {"ushort", DType::uint16},
                                                       {"int", DType::int32},
                                                       {"uint", DType::uint32},
                                                       {"long", DType::int64},
                                                       {"ulong", DType::uint64},
                                                       {"half", DType::float16},
                                                       {"float", DType::float32},
                                                       {"double", DType::float64}});

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

// "const unsigned long int" gives "unsigned long".
std::string plain_type(std::vector<std::string> words) {
  std::erase_if(words, [](const std::string& word) {
    return word == "const" || word == "volatile" || word == "signed";
  });
  if (words.size() > 1 && words.back() == "int") words.pop_back();
  if (words.size() == 1 && words.front() == "unsigned") return "uint";
  std::string type;
  for (const std::string& word : words) type += (type.empty() ? "" : " ") + word;
  return type;
}

std::string without_comments(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const size_t start = std::min(text.find('/'), text.size());
    kept += text.substr(0, start);
    text.remove_prefix(start);
    size_t length = 1;
    if (text.starts_with("//")) length = text.find('\n');
    if (text.starts_with("/*")) length = std::min(text.find("*/", 2), text.size()) + 2;
    kept += length == 1 ? '/' : ' ';
    text.remove_prefix(std::min(length, text.size()));
  }
  return kept;
}

}  // namespace

void decode_type_name(Parameter& parameter) {
  std::string name = parameter.type.substr(0, parameter.type.find('*'));
  if (name.starts_with("unsigned ")) name.replace(0, std::string_view("unsigned ").size(), "u");
  name.erase(name.find_last_not_of(' ') + 1);
  const size_t digits = std::min(name.find_first_of("0123456789"), name.size());
  uint32_t lanes = 1;
  const auto parsed = std::from_chars(name.data() + digits, name.data() + name.size(), lanes);
  const bool is_vector_width = lanes == 2 || lanes == 3 || lanes == 4 || lanes == 8 || lanes == 16;
  if (digits < name.size() && (*parsed.ptr != '\0' || !is_vector_width)) return;
  for (const auto& [known, dtype] : element_types) {
    if (known == std::string_view(name).substr(0, digits))
      std::tie(parameter.dtype, parameter.lanes) = std::pair(dtype, lanes);
  }
}

void TypeAliases::add_source(std::string_view text) {
  constexpr std::string_view keyword = "typedef";
  const std::string code = without_comments(text);
  for (size_t at = code.find(keyword); at != std::string::npos; at = code.find(keyword, at + 1))
    add_typedef(std::string_view(code).substr(at + keyword.size(), max_typedef_size));
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos || line[start] != '#') continue;
    const std::vector<std::string> words = words_of(std::string_view(line).substr(start + 1));
    if (words.size() > 2 && words[0] == "define")
      targets_.emplace(words[1], plain_type({words.begin() + 2, words.end()}));
  }
}

void TypeAliases::add_typedef(std::string_view rest) {
  size_t end = 0;
  for (int depth = 0; end < rest.size() && (rest[end] != ';' || depth > 0); ++end)
    depth += (rest[end] == '{' ? 1 : 0) - (rest[end] == '}' ? 1 : 0);
  std::string declaration(rest.substr(0, end));
  std::ranges::replace(declaration, '}', ' ');
  std::ranges::replace(declaration, '{', ' ');
  std::vector<std::string> words = words_of(declaration);
  if (words.size() < 2 || end == rest.size()) return;
  std::string name = std::move(words.back());
  words.pop_back();
  targets_.emplace(std::move(name), words.front() == "enum" ? "int" : plain_type(std::move(words)));
}

void TypeAliases::add_options(std::string_view options) {
  bool follows_flag = false;
  for (const std::string& word : words_of(options)) {
    const size_t start = word.starts_with("-D") ? 2 : 0;
    const size_t equals = word.find('=');
    if ((start != 0 || follows_flag) && equals != std::string::npos)
      targets_.emplace(word.substr(start, equals - start), word.substr(equals + 1));
    follows_flag = word == "-D";
  }
}

// False if it may be something other than numbers.
bool TypeAliases::collect(const std::string& name, int depth, std::vector<Parameter>& meanings) const {
  constexpr int max_depth = 8;
  constexpr size_t max_meanings = 64;
  if (name.find_first_of("*[") != std::string::npos || meanings.size() > max_meanings) return false;
  Parameter built_in{.type = name};
  decode_type_name(built_in);
  if (built_in.dtype != DType::unknown) {
    meanings.push_back(std::move(built_in));
    return true;
  }
  const auto [first, end] = targets_.equal_range(name);
  return first != end && depth < max_depth &&
         std::all_of(
             first, end, [&](const auto& entry) { return collect(entry.second, depth + 1, meanings); });
}

void TypeAliases::decode(Parameter& parameter, size_t size) const {
  std::vector<Parameter> meanings;
  if (!collect(parameter.type, 0, meanings)) return;
  // A vector of three takes the room of four.
  std::erase_if(meanings, [size](const Parameter& one) {
    return size_of(one.dtype) * (one.lanes == 3 ? 4 : one.lanes) != size;
  });
  const auto is_like_first = [&](const Parameter& one) {
    return one.dtype == meanings.front().dtype && one.lanes == meanings.front().lanes;
  };
  if (meanings.empty() || !std::ranges::all_of(meanings, is_like_first)) return;
  parameter.dtype = meanings.front().dtype;
  parameter.lanes = meanings.front().lanes;
}

}  // namespace kautopsy
