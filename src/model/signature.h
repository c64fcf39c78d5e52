// What a kernel's source says about its parameters. Each claim errs on the side that its comment gives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

// A run of numbers inside an element.
struct Field {
  std::string name;  // "pos.x"; empty if the element has no other
  uint64_t offset = 0;
  DType dtype = DType::unknown;
  uint32_t lanes = 1;
};

// What the stores to a parameter's floating-point fields may carry.
struct Carried {
  bool nan = false;  // these three as constants
  bool posinf = false;
  bool neginf = false;
  bool reinterpreted = false;  // bits that were not floating-point numbers of this type
  bool computed = false;       // the result of arithmetic, a built-in, or a narrowing conversion
  // Where in an element those may go: bit k is for its bytes 4k to 4k + 3, and the last bit for all beyond.
  uint64_t reinterpreted_words = 0;
  std::vector<uint32_t> scalars;   // parameters passed by value, unchanged
  std::vector<uint32_t> memories;  // values loaded through these parameters, unchanged
};

// Every work-item certainly writes all of the element with its global id in dimension 0.
struct Coverage {
  std::optional<uint32_t> bound;  // only if that id is less than this integer parameter
};

struct ParameterUse {
  std::string name;
  bool reads = false;  // may
  bool writes = false;
  // Of the value, or of what is pointed to. No fields if the type is unknown, as for an image.
  uint64_t element_size = 0;
  std::vector<Field> fields;
  Carried stores;
  std::optional<Coverage> coverage;
};

struct Signature {
  std::string kernel;
  std::vector<ParameterUse> parameters;
  bool follows_pointers = false;  // may, of those that it finds in memory or is given as numbers
};

}  // namespace kautopsy
