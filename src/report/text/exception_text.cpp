#include "report/text/exception_text.h"

#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

std::string indexed_text(const BadValue& bad) {
  switch (bad.indexed) {
    case Indexed::rows: return counted(bad.limit, "row");
    case Indexed::classes: return counted(bad.limit, "class", "classes");
    case Indexed::elements: return counted(bad.limit, "element");
    default: return fmt::format("dimension {} of size {}", bad.axis, bad.limit);
  }
}

std::string last_writer_text(const LastWriter& writer) {
  const std::string who = fmt::format("launch {} ({})", writer.launch, writer.op);
  if (writer.source == Source::upload) return "its values came from outside, and entered through " + who;
  if (writer.source == Source::unwritten) return "no operator had written it since " + who;
  return "its values were last written by " + who;
}

}  // namespace

const BadValue* bad_value_of(const analysis::Finding& finding) {
  if (!finding.exception) return nullptr;
  const std::optional<BadValue>& bad = finding.exception->facts.bad_value;
  return bad ? &*bad : nullptr;
}

std::string bad_value_text(const BadValue& bad) {
  return bad.special ? fmt::format("{} in {}", name_of(*bad.special), bad.tensor)
                     : fmt::format("index {} in {}", bad.index, indexed_text(bad));
}

std::string exception_message(const analysis::Finding& finding, const std::string& subject) {
  const BadValue* bad = bad_value_of(finding);
  return fmt::format("{} failed{}: {}", subject, bad != nullptr ? " on " + bad_value_text(*bad) : "",
                     finding.incident.error_name);
}

void write_exception(Lines& out, const analysis::Finding& finding) {
  if (!finding.exception) return;
  if (!finding.incident.log.empty()) {
    out.add("  exception");
    out.add_block("    ", finding.incident.log);
  }
  const BadValue* bad = bad_value_of(finding);
  if (bad == nullptr) return;
  const std::string value = bad->special ? std::string(name_of(*bad->special)) : std::to_string(bad->index);
  out.add_field(
      "input", joined({fmt::format("{} held {}{}", bad->tensor, value, labelled(" at index ", bad->position)),
                       bad->writer ? last_writer_text(*bad->writer) : ""},
                      "; "));
  write_place(out, "made", *finding.exception->written);
}

}  // namespace kautopsy::report
