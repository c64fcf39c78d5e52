#include "base/json.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace kautopsy {
namespace {

constexpr size_t max_tree_depth = 16;
constexpr size_t max_streamed_depth = 64;
constexpr size_t max_member_mebibytes = 256;
constexpr size_t max_member_values = size_t{1} << 22;

constexpr JsonValue::Node absent_node{.kind = JsonValue::Kind::null, .extent = 1};

// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): RapidJSON's
class JsonCharacters {
 public:
  using Ch = char;

  // A zero byte follows `first`. `rest` is null if that is all.
  JsonCharacters(std::string_view first, TextInput* rest)
      : rest_(rest), piece_(first), at_(first.data()), counted_(at_) {}

  Ch Peek() const { return *at_; }
  Ch Take() {
    const Ch taken = *at_;
    if (++at_ >= piece_.data() + piece_.size()) refill();
    return taken;
  }
  size_t Tell() const { return passed_ + (at_ - piece_.data()); }
  // Only for parsing in place.
  Ch* PutBegin() { return nullptr; }
  void Put(Ch /*c*/) {}
  size_t PutEnd(Ch* /*begin*/) { return 0; }

  void start_member() { member_start_ = Tell(); }
  bool has_ended() const { return piece_.empty(); }
  uint64_t line() {
    const std::string_view added(std::exchange(counted_, at_), at_);
    for (size_t at = added.find('\n'); at != std::string_view::npos; at = added.find('\n', at + 1)) ++line_;
    return line_;
  }

 private:
  [[gnu::noinline]] void refill() {
    at_ = piece_.data() + piece_.size();
    line();
    passed_ += piece_.size();
    // If the next piece cannot be had, this is the end.
    start("");
    if (passed_ - member_start_ > max_member_mebibytes * mebibyte)
      throw InputError(fmt::format("an entry is larger than the limit of {}M", max_member_mebibytes));
    if (rest_ != nullptr) start(rest_->next());
  }
  void start(std::string_view piece) {
    piece_ = piece;
    counted_ = at_ = piece.data();
  }

  TextInput* rest_;
  std::string_view piece_;
  const char* at_;
  const char* counted_;  // the lines before it
  size_t passed_ = 0;
  size_t member_start_ = 0;
  uint64_t line_ = 1;
};

// With a visitor, each member of the outer object is a tree of its own, which is dropped after its visit.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  using Kind = JsonValue::Kind;

  explicit TreeBuilder(JsonCharacters input, JsonVisitor visit = {}, std::string_view nested = {},
                       JsonVisitor visit_nested = {})
      : input_(input), visit_(std::move(visit)), nested_(nested), visit_nested_(std::move(visit_nested)) {}

  bool Null() { return add_scalar(Kind::null, ""); }
  bool Bool(bool value) { return add_scalar(Kind::truth, value ? "true" : "false"); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add_scalar(Kind::number, {text, size});
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add_scalar(Kind::text, {text, size});
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    tree_.characters.append(text, size);
    return true;
  }
  bool StartObject() {
    const bool is_nested =
        level_ == 1 && open_.empty() && visit_nested_ && lower_case(tree_.characters) == nested_;
    if (!visit_ || (level_ != 0 && !is_nested)) return open(Kind::object);
    ++level_;
    tree_.characters.clear();
    return true;
  }
  bool EndObject(rapidjson::SizeType /*count*/) {
    if (!open_.empty()) return close();
    if (--level_ == 0) return true;
    tree_.characters = nested_;
    return add_scalar(Kind::object, "");
  }
  bool StartArray() { return open(Kind::list); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(); }
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

  // An error's message is `prefix`, the line, and the cause.
  JsonTree parse(std::string_view prefix) {
    constexpr unsigned flags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                               rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag;
    try {
      const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(input_, *this);
      if (result.IsError()) throw InputError(syntax_problem(result.Code()));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}{}: {}", prefix, input_.line(), error.what()));
    }
    return std::move(tree_);
  }

 private:
  std::string syntax_problem(rapidjson::ParseErrorCode code) const {
    if (input_.has_ended())
      return code == rapidjson::kParseErrorDocumentEmpty ? "it is empty"
                                                         : "it is truncated: the JSON ends too early";
    if (code == rapidjson::kParseErrorStringEscapeInvalid)
      return R"(a string has a line break, a tab or a single backslash: write \n, \t or \\)";
    if (code == rapidjson::kParseErrorValueInvalid)
      return "it is not valid JSON: expected text in double quotes, a number, true, false, null, [ or {";
    return "it is not valid JSON: " + lower_case(rapidjson::GetParseError_En(code));
  }

  void add(Kind kind, std::string_view text) {
    if (visit_ && level_ == 0) throw InputError("it is no JSON object");
    if (tree_.nodes.size() == max_member_values)
      throw InputError(fmt::format("an entry has more values than the limit of {}", max_member_values));
    const auto line = static_cast<uint32_t>(visit_ ? 0 : input_.line());
    const uint32_t key_start = tree_.nodes.empty() ? 0 : tree_.nodes.back().text_end;
    const auto text_start = static_cast<uint32_t>(tree_.characters.size());
    tree_.characters.append(text);
    tree_.nodes.push_back(
        {kind, line, 1, key_start, text_start, static_cast<uint32_t>(tree_.characters.size())});
  }
  bool add_scalar(Kind kind, std::string_view text) {
    add(kind, text);
    return deliver_if_whole();
  }
  bool open(Kind kind) {
    const size_t most = visit_ ? max_streamed_depth : max_tree_depth;
    if (level_ + open_.size() >= most)
      throw InputError(fmt::format("it is nested deeper than the limit of {} levels", most));
    open_.push_back(tree_.nodes.size());
    add(kind, "");
    return true;
  }
  bool close() {
    tree_.nodes[open_.back()].extent = static_cast<uint32_t>(tree_.nodes.size() - open_.back());
    open_.pop_back();
    return deliver_if_whole();
  }
  bool deliver_if_whole() {
    if (!open_.empty() || !visit_) return true;
    (level_ == 1 ? visit_ : visit_nested_)(tree_.root());
    tree_.nodes.clear();
    tree_.characters.clear();
    input_.start_member();
    return true;
  }

  JsonCharacters input_;
  JsonVisitor visit_;
  std::string_view nested_;
  JsonVisitor visit_nested_;
  size_t level_ = 0;  // of the objects whose members are visited
  JsonTree tree_;
  std::vector<size_t> open_;
};

}  // namespace

JsonValue JsonValue::operator[](std::string_view wanted) const {
  for (const JsonValue item : *this) {
    if (item.key() == wanted) return item;
  }
  return {&absent_node, characters_};
}

JsonValue JsonValue::at(size_t index) const {
  for (const JsonValue item : *this) {
    if (index-- == 0) return item;
  }
  return {&absent_node, characters_};
}

JsonTree parse_json(const std::string& text, std::string_view name) {
  return TreeBuilder({text, nullptr}).parse(fmt::format("{}:", name));
}

JsonTree read_json_file(const std::string& path) {
  std::string text;
  try {
    text = read_small_file(path);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, error.what()));
  }
  JsonTree tree = parse_json(text, path);
  // A comment may be in any code page, but a name in the wrong one would silently match nothing.
  const size_t valid = utf8_length(tree.characters);
  for (const JsonValue::Node& node : tree.nodes) {
    if (node.text_end > valid) throw InputError(fmt::format("{}:{}: {}", path, node.line, not_utf8_problem));
  }
  return tree;
}

void read_json_members(TextInput& input, const JsonVisitor& visit, std::string_view nested,
                       const JsonVisitor& visit_nested) {
  TreeBuilder({input.next(), &input}, visit, nested, visit_nested).parse("line ");
}

std::string json_list(std::span<const std::string> strings) {
  rapidjson::StringBuffer text;
  rapidjson::Writer<rapidjson::StringBuffer> writer(text);
  writer.StartArray();
  for (const std::string& one : strings)
    writer.String(one.data(), static_cast<rapidjson::SizeType>(one.size()));
  writer.EndArray();
  return text.GetString();
}

}  // namespace kautopsy
