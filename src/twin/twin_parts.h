// How a twin names the things in its kernel's source.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kautopsy {

enum class MemorySpace : uint8_t { global, local, constant, private_memory };

enum class ObjectKind : uint8_t { buffer, image, variable, value };  // `value`: a struct passed by value

// What a pointer can come from.
struct TwinObject {
  ObjectKind kind = ObjectKind::buffer;
  MemorySpace space = MemorySpace::global;
  std::string name;  // empty for a temporary or a literal
  std::optional<uint32_t> parameter;
  std::string element_type;   // as the source spells it: "float4"
  uint64_t element_size = 0;  // 0 if unknown
  uint64_t size = 0;          // of a variable or value
  std::string file;           // of the declaration, as in a SourcePlace
  uint32_t line = 0;
};

struct SourcePlace {
  uint32_t unit = 0;
  std::string file;  // empty for the unit's own text, else a header's path or the name in a #line
  uint32_t line = 0;
  uint32_t column = 0;
  std::string function;
};

// One operation in the source, by one chain of calls.
struct TwinSite {
  std::string operation;  // "load", "store", "copy", "fill", or a built-in's name
  uint64_t size = 0;      // 0 if it varies, and for an image
  uint32_t alignment = 1;
  bool reads = false;
  bool writes = false;
  std::vector<SourcePlace> places;  // innermost first
  // If there is one, the site only tests that a subscript stays in this array of a struct's.
  std::optional<TwinObject> member;
};

}  // namespace kautopsy
