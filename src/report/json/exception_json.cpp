#include "report/json/json_parts.h"
#include "report/text/exception_text.h"
#include "report/text/number_text.h"

namespace kautopsy::report {

void add_exception(Json& json, const analysis::Finding& finding) {
  json["bad_value"] = nullptr;
  if (!finding.exception) return;
  json["tensors"] = list_of(finding.exception->facts.tensors, tensor_json);
  const BadValue* bad = bad_value_of(finding);
  if (bad == nullptr) return;
  Json writer;
  if (const auto& last = bad->writer) {
    writer = {{"op", last->op},
              {"launch", last->launch},
              {"source", name_of(last->source)},
              {"location", own_line_json(finding.exception->written)}};
  }
  json["bad_value"] = {{"tensor", bad->tensor},
                       {"first_index", or_null(bad->position)},
                       {"value", bad->special ? Json(name_of(*bad->special)) : Json(bad->index)},
                       {"limit", bad->special ? Json() : Json(bad->limit)},
                       {"text", bad_value_text(*bad)},
                       {"writer", std::move(writer)}};
  add_lines(json["locations"], *finding.exception->written);
}

}  // namespace kautopsy::report
