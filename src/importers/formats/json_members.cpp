#include "importers/formats/json_members.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>

#include "config/values.h"
#include "importers/formats/bounds.h"

namespace kautopsy::importers {
namespace {

constexpr JsonValue::Node absent_node{JsonValue::Kind::null, 1, 0, 0, 0};

// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): RapidJSON's
class JsonCharacters {
 public:
  using Ch = char;

  explicit JsonCharacters(TextInput& input) : input_(input), piece_(input.next()), at_(piece_.data()) {}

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
  uint64_t line() const { return lines_passed_ + std::count(piece_.begin(), at_, '\n') + 1; }

 private:
  [[gnu::noinline]] void refill() {
    passed_ += piece_.size();
    for (size_t at = piece_.find('\n'); at != std::string_view::npos; at = piece_.find('\n', at + 1))
      ++lines_passed_;
    piece_ = "";
    at_ = piece_.data();
    if (passed_ - member_start_ > max_json_member_size)
      throw InputError("an entry is larger than the limit of " + size_option_text(max_json_member_size));
    piece_ = input_.next();
    at_ = piece_.data();
  }

  TextInput& input_;
  std::string_view piece_;
  const char* at_;
  size_t passed_ = 0;
  size_t member_start_ = 0;
  uint64_t lines_passed_ = 0;
};

class MemberCollector : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, MemberCollector> {
 public:
  using Kind = JsonValue::Kind;

  MemberCollector(JsonCharacters& input, const JsonVisitor& visit, std::string_view nested,
                  const JsonVisitor& visit_nested)
      : input_(input), visit_(visit), nested_(nested), visit_nested_(visit_nested) {}

  bool Null() { return add_scalar(Kind::null, ""); }
  bool Bool(bool value) { return add_scalar(Kind::truth, value ? "true" : "false"); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add_scalar(Kind::number, {text, size});
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add_scalar(Kind::text, {text, size});
  }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    characters_.append(text, size);
    return true;
  }
  bool StartObject() {
    const bool is_nested =
        level_ == 1 && open_.empty() && visit_nested_ && lower_case(characters_) == nested_;
    if (level_ != 0 && !is_nested) return open(Kind::object);
    ++level_;
    characters_.clear();
    return true;
  }
  bool EndObject(rapidjson::SizeType /*count*/) {
    if (!open_.empty()) return close();
    if (--level_ == 0) return true;
    characters_ = nested_;
    return add_scalar(Kind::object, "");
  }
  bool StartArray() { return open(Kind::list); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(); }
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

 private:
  void add(Kind kind, std::string_view text) {
    if (level_ == 0) throw InputError("it is no JSON object");
    if (nodes_.size() == max_json_member_values)
      throw InputError(fmt::format("an entry has more values than the limit of {}", max_json_member_values));
    const uint32_t key_start = nodes_.empty() ? 0 : nodes_.back().text_end;
    const auto text_start = static_cast<uint32_t>(characters_.size());
    characters_.append(text);
    nodes_.push_back({kind, 1, key_start, text_start, static_cast<uint32_t>(characters_.size())});
  }
  bool add_scalar(Kind kind, std::string_view text) {
    add(kind, text);
    return deliver_if_whole();
  }
  bool open(Kind kind) {
    if (level_ + open_.size() >= max_json_nesting)
      throw InputError(fmt::format("it is nested deeper than the limit of {} levels", max_json_nesting));
    open_.push_back(nodes_.size());
    add(kind, "");
    return true;
  }
  bool close() {
    nodes_[open_.back()].extent = static_cast<uint32_t>(nodes_.size() - open_.back());
    open_.pop_back();
    return deliver_if_whole();
  }
  bool deliver_if_whole() {
    if (!open_.empty()) return true;
    (level_ == 1 ? visit_ : visit_nested_)({nodes_.data(), characters_.data()});
    nodes_.clear();
    characters_.clear();
    input_.start_member();
    return true;
  }

  JsonCharacters& input_;
  const JsonVisitor& visit_;
  std::string_view nested_;
  const JsonVisitor& visit_nested_;
  size_t level_ = 0;  // of the objects whose members are visited
  std::vector<JsonValue::Node> nodes_;
  std::string characters_;
  std::vector<size_t> open_;
};

std::string syntax_problem(rapidjson::ParseErrorCode code, bool has_ended) {
  if (code == rapidjson::kParseErrorDocumentEmpty && has_ended) return "it is empty";
  if (has_ended) return "it is truncated: the JSON ends too early";
  return "it is not valid JSON: " + lower_case(rapidjson::GetParseError_En(code));
}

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

void read_json_members(TextInput& input, const JsonVisitor& visit, std::string_view nested,
                       const JsonVisitor& visit_nested) {
  constexpr unsigned flags = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                             rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag;
  JsonCharacters characters(input);
  MemberCollector collector(characters, visit, nested, visit_nested);
  try {
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(characters, collector);
    if (result.IsError()) throw InputError(syntax_problem(result.Code(), characters.has_ended()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("line {}: {}", characters.line(), error.what()));
  }
}

}  // namespace kautopsy::importers
