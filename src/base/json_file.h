// A small JSON file as people save it: in any UTF, with comments and trailing commas.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kautopsy {

struct JsonNode {
  enum class Kind : uint8_t { null, scalar, list, object };

  Kind kind = Kind::null;
  uint32_t line = 0;
  std::string key;   // if it is in an object
  std::string text;  // of a string, a number or a truth value alike
  std::vector<JsonNode> children;
};

// Throws an InputError that names the file, and the line if there is one.
JsonNode read_json_file(const std::string& path);

// Any other small text in the same encodings, as UTF-8 with \n at the end of each line.
std::string read_text_file(const std::string& path);

}  // namespace kautopsy
