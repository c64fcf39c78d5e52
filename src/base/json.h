// The one reader of JSON. It takes comments, trailing commas, and a bare NaN or Infinity.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text_file.h"

namespace kautopsy {

// A view of one value in a JsonTree. What is not there reads as null.
class JsonValue {
 public:
  enum class Kind : uint8_t { null, truth, number, text, list, object };

  // A value's node is followed by the nodes of all that is in it.
  struct Node {
    Kind kind;
    uint32_t line;
    uint32_t extent;  // in nodes, with this one
    uint32_t key_start;
    uint32_t text_start;
    uint32_t text_end;
  };

  JsonValue(const Node* node, const char* characters) : node_(node), characters_(characters) {}

  Kind kind() const { return node_->kind; }
  bool is(Kind wanted) const { return kind() == wanted; }
  bool is_scalar() const { return is(Kind::truth) || is(Kind::number) || is(Kind::text); }
  bool has_items() const { return node_->extent > 1; }
  // 0 for the members that read_json_members gives.
  uint32_t line() const { return node_->line; }
  std::string_view key() const { return {characters_ + node_->key_start, characters_ + node_->text_start}; }
  // Of a string, a number or a truth value.
  std::string_view text() const { return {characters_ + node_->text_start, characters_ + node_->text_end}; }

  JsonValue operator[](std::string_view wanted) const;
  JsonValue at(size_t index) const;

  // A value is its own iterator, over the items of a list or an object.
  JsonValue begin() const { return {node_ + 1, characters_}; }
  JsonValue end() const { return {node_ + node_->extent, characters_}; }
  JsonValue operator*() const { return *this; }
  void operator++() { node_ += node_->extent; }
  bool operator==(const JsonValue&) const = default;

 private:
  const Node* node_;
  const char* characters_;
};

struct JsonTree {
  std::vector<JsonValue::Node> nodes;
  std::string characters;

  JsonValue root() const { return {nodes.data(), characters.data()}; }
};

// Both throw an InputError that starts with "NAME:LINE: ", or with "NAME: " if the file cannot be read.
JsonTree parse_json(const std::string& text, std::string_view name);
JsonTree read_json_file(const std::string& path);

// The value lasts until the visitor returns.
using JsonVisitor = std::function<void(JsonValue)>;

// Reads an object of any size, and holds only one member at a time. The members of the one named `nested` go
// to `visit_nested`, and it is then visited as if it were empty. Damage throws an InputError with its line,
// after all that came before it has been visited.
void read_json_members(TextInput& input, const JsonVisitor& visit, std::string_view nested = {},
                       const JsonVisitor& visit_nested = {});

std::string json_list(std::span<const std::string> strings);

}  // namespace kautopsy
