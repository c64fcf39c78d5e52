// A JSON object of any size, one member at a time. Bare NaN and Infinity, comments and trailing commas parse.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/formats/text_input.h"

namespace kautopsy::importers {

// It lasts for one visit. What is not there reads as null.
class JsonValue {
 public:
  enum class Kind : uint8_t { null, truth, number, text, list, object };

  // A value is followed by all that is in it.
  struct Node {
    Kind kind;
    uint32_t extent;  // in nodes, with this one
    uint32_t key_start;
    uint32_t text_start;
    uint32_t text_end;
  };

  JsonValue(const Node* node, const char* characters) : node_(node), characters_(characters) {}

  Kind kind() const { return node_->kind; }
  bool is(Kind wanted) const { return kind() == wanted; }
  bool has_items() const { return node_->extent > 1; }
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

using JsonVisitor = std::function<void(JsonValue)>;

// The members of the one named `nested` go to `visit_nested`, and it is then visited as if it were empty.
// Throws an InputError with the line of the damage, after all that came before it.
void read_json_members(TextInput& input, const JsonVisitor& visit, std::string_view nested = {},
                       const JsonVisitor& visit_nested = {});

}  // namespace kautopsy::importers
