// The names that C and its dialects for kernels give to numbers and vectors.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

// Sets the element type and lanes from a built-in type's name, such as "uint4*".
void decode_type_name(Parameter& parameter);

// What a program's typedefs and macros may stand for. Conditions are not evaluated, so a name can have
// several meanings, and the size of a value has to tell them apart.
class TypeAliases {
 public:
  void add_source(std::string_view text);
  void add_options(std::string_view options);

  // As decode_type_name(), for a value of `size` bytes. It changes nothing unless just one meaning fits.
  void decode(Parameter& parameter, size_t size) const;

 private:
  void add_typedef(std::string_view rest);
  bool collect(const std::string& name, int depth, std::vector<Parameter>& meanings) const;

  std::multimap<std::string, std::string> targets_;
};

}  // namespace kautopsy
