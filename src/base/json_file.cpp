#include "base/json_file.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace kautopsy {
namespace {

constexpr size_t max_json_size = mebibyte;
constexpr size_t max_json_depth = 16;

// It may be a pipe, which has no size.
std::string bytes_of_json(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string bytes(max_json_size + 1, '\0');
  if (file) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0)
    throw InputError(fmt::format("{} cannot be read: {}", path, std::generic_category().message(errno)));
  if (bytes.size() > max_json_size)
    throw InputError(fmt::format("{} is larger than the limit of {}", path,
                                 std::to_string(max_json_size / mebibyte) + "M"));
  return bytes;
}

// NOLINTBEGIN(readability-identifier-naming): RapidJSON calls these by name
class CountedLines : public rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> {
 public:
  using AutoUTFInputStream::AutoUTFInputStream;

  Ch Take() {
    const Ch taken = AutoUTFInputStream::Take();
    const bool ends_line = taken == '\n' || (taken == '\r' && Peek() != '\n');
    line += ends_line ? 1 : 0;
    return ends_line ? '\n' : taken;
  }

  uint32_t line = 1;
};

// RapidJSON's own tree keeps no lines.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  explicit TreeBuilder(const CountedLines& input) : input_(input), open_(1) {}

  bool Null() { return add(node(JsonNode::Kind::null)); }
  bool Bool(bool value) { return add(node(JsonNode::Kind::scalar, value ? "true" : "false")); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add(node(JsonNode::Kind::scalar, {text, size}));
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key_.assign(text, size);
    return true;
  }
  bool StartObject() { return open(JsonNode::Kind::object); }
  bool StartArray() { return open(JsonNode::Kind::list); }
  bool EndObject(rapidjson::SizeType /*count*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(); }
  // NOLINTEND(readability-identifier-naming)

  JsonNode& root() { return open_.front().children.front(); }

 private:
  JsonNode node(JsonNode::Kind kind, std::string text = {}) {
    return {kind, input_.line, std::exchange(key_, {}), std::move(text)};
  }
  bool add(JsonNode child) {
    open_.back().children.push_back(std::move(child));
    return true;
  }
  bool open(JsonNode::Kind kind) {
    open_.push_back(node(kind));
    return open_.size() <= max_json_depth + 1;
  }
  bool close() {
    JsonNode finished = std::move(open_.back());
    open_.pop_back();
    return add(std::move(finished));
  }

  const CountedLines& input_;
  std::vector<JsonNode> open_;
  std::string key_;
};

std::string json_problem(rapidjson::ParseErrorCode code, unsigned next) {
  if (code == rapidjson::kParseErrorTermination)
    return fmt::format("it is nested deeper than the limit of {} levels", max_json_depth);
  if (code == rapidjson::kParseErrorDocumentEmpty) return "it is empty";
  if (code == rapidjson::kParseErrorStringInvalidEncoding) return "this is not UTF-8; save the file as UTF-8";
  if (code == rapidjson::kParseErrorStringEscapeInvalid)
    return R"(a string has a line break, a tab or a single backslash: write \n, \t or \\)";
  if (next == 0) return "it is not valid JSON: it ends too early";
  if (code == rapidjson::kParseErrorValueInvalid)
    return "it is not valid JSON: expected text in double quotes, a number, true, false, null, [ or {";
  return "it is not valid JSON: " + lower_case(rapidjson::GetParseError_En(code));
}

}  // namespace

std::string read_text_file(const std::string& path) {
  const std::string bytes = bytes_of_json(path);
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  CountedLines input(memory);
  rapidjson::StringBuffer text;
  bool is_text = true;
  while (is_text && input.Peek() != 0) {
    const uint32_t line = input.line;
    is_text = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Validate(input, text);
    if (!is_text) input.line = line;
  }
  if (!is_text || memory.Tell() < bytes.size())
    throw InputError(fmt::format("line {}: this is not UTF-8; save the file as UTF-8", input.line));
  std::string lines(text.GetString(), text.GetSize());
  std::erase(lines, '\r');
  return lines;
}

JsonNode read_json_file(const std::string& path) {
  const std::string bytes = bytes_of_json(path);
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  CountedLines input(memory);
  TreeBuilder tree(input);
  constexpr unsigned flags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                             rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseValidateEncodingFlag |
                             rapidjson::kParseNanAndInfFlag;
  const rapidjson::ParseResult result =
      rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>().Parse<flags>(input, tree);
  if (result.IsError())
    throw InputError(fmt::format("{}:{}: {}", path, input.line, json_problem(result.Code(), input.Peek())));
  return std::move(tree.root());
}

}  // namespace kautopsy
