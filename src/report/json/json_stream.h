// Writing a large JSON object, one member after the other.
#pragma once

#include <cmath>
#include <ostream>
#include <utility>

#include "report/json/json_parts.h"

namespace kautopsy::report {

constexpr int json_schema = 1;

// All in ASCII, so that no control character of any kind reaches a terminal.
inline std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

inline Json real_json(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

inline Json unchecked_json(const Unchecked& entry) {
  return {{"op", or_null(entry.op)}, {"reason", entry.reason}};
}

// Writes one list of the open object, an item to a line.
class ListWriter {
 public:
  ListWriter(std::ostream& out, std::string_view name) : out_(out) { out_ << ",\n\"" << name << "\":["; }
  ListWriter(const ListWriter&) = delete;
  ListWriter& operator=(const ListWriter&) = delete;
  ~ListWriter() { out_ << "]"; }

  void add(const Json& item) { out_ << (std::exchange(is_first_, false) ? "\n" : ",\n") << dump(item); }

 private:
  std::ostream& out_;
  bool is_first_ = true;
};

template <class Range, class Convert>
void write_list(std::ostream& out, std::string_view name, const Range& items, const Convert& convert) {
  ListWriter list(out, name);
  for (const auto& item : items) list.add(convert(item));
}

}  // namespace kautopsy::report
