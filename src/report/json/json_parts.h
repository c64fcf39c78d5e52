// The pieces of JSON that several files write.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "analysis/autopsy.h"

namespace kautopsy::report {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class Range, class Convert>
Json list_of(const Range& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json location_json(const analysis::Location& location);
Json memory_json(const analysis::AllocationView& memory);
Json task_json(const analysis::TaskView& view);
Json finding_json(const analysis::Finding& finding, const analysis::Autopsy& autopsy);
Json tensor_json(const Tensor& tensor);
// Adds the fields of a finding about values that are not finite, or their empty forms.
void add_nonfinite(Json& json, const analysis::Finding& finding);
// The same for what came through the C API. They replace some fields that are there.
void add_description(Json& json, const analysis::TaskView& view);
void add_report(Json& json, const analysis::Finding& finding);
// The same for what a check found.
void add_violation(Json& json, const analysis::Finding& finding);
Json checks_json(const analysis::Autopsy& autopsy);
// The same for a framework's operator, once the origin is there, and for collectives.
void add_call(Json& json, const analysis::TaskView& view);
void add_mismatch(Json& json, const analysis::Finding& finding);

}  // namespace kautopsy::report
