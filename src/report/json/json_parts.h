// The pieces of JSON that several files write.
#pragma once

#include <fmt/core.h>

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

inline Json unless_zero(uint64_t value) { return value != 0 ? Json(value) : Json(); }
// A string, since many readers keep only 53 bits of a number.
inline Json address_json(uint64_t address) { return fmt::format("{:#x}", address); }

template <class Range, class Convert>
Json list_of(const Range& items, const Convert& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json location_json(const analysis::Location& location);
Json own_line_json(const analysis::CallSiteRef& origin);
// Adds the user's line and then the library's, unless the list has them.
void add_lines(Json& locations, const analysis::CallSite& site);
void add_origin(Json& json, const analysis::CallSite& origin);
void add_process(Json& json, const Process& process);
Json key_json(const TaskKey& key);
Json block_json(const std::optional<Block>& block);
Json collective_json(const std::optional<Collective>& place);
// The tensor, with the address that `place` has.
Json placed_json(const Tensor& tensor, const Tensor& place);
Json memory_json(const analysis::AllocationView& memory);
Json task_json(const analysis::TaskView& view);
Json finding_json(const analysis::Finding& finding, const analysis::Autopsy& autopsy);
Json tensor_json(const Tensor& tensor);
// Adds the fields of a finding about values that are not finite, which are empty for any other.
void add_nonfinite(Json& json, const analysis::Finding& finding);
// The same for what a check found.
void add_violation(Json& json, const analysis::Finding& finding);
// The same for what a runtime's log or dump tells.
void add_logged_fault(Json& json, const analysis::Finding& finding);
// The same for an operator's exception.
void add_exception(Json& json, const analysis::Finding& finding);
// The same for what --audit found.
void add_audit(Json& json, const analysis::Finding& finding);
Json audit_totals_json(const analysis::Autopsy& autopsy);
Json checks_json(const analysis::Autopsy& autopsy);

}  // namespace kautopsy::report
