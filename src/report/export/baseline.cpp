#include "report/export/baseline.h"

#include <algorithm>

#include "base/printable.h"
#include "model/kinds.h"
#include "report/export/project_paths.h"

namespace kautopsy::report {
namespace {

// Matches that name. A character that the file's syntax cannot hold becomes a wildcard.
std::string pattern_for(const std::string& name) {
  // The typographic dashes and quotes, which a rule must not have, start with these bytes.
  const bool is_readable = printable(name) == name && name.find("\xe2\x80") == std::string::npos;
  std::string pattern = name.starts_with("re:") ? "\\" : "";
  char previous = 0;
  for (const char c : name) {
    const auto is_in = [c](std::string_view set) { return set.find(c) != std::string_view::npos; };
    const auto byte = static_cast<unsigned char>(c);
    if (!is_readable && (byte < ' ' || byte > '~')) {
      pattern += '*';
    } else if (is_in("\"',;#")) {
      pattern += '?';
    } else {
      // Digits after a colon would be a line.
      if (is_in("*?[\\") || (previous == ':' && is_in("0123456789"))) pattern += '\\';
      pattern += c;
    }
    previous = c;
  }
  return pattern;
}

// A rule matches the end of the path as it was recorded.
std::string portable_end(const std::string& file) {
  std::string inside = path_in_project(file).value_or("");
  if (!inside.empty() && (file == inside || file.ends_with("/" + inside))) return inside;
  return file.substr(file.rfind('/') + 1);
}

// The most telling of the places that rules are matched against.
FileLine place_to_suppress(const analysis::Finding& finding) {
  const auto& violation = finding.violation;
  if (violation && !violation->lines().empty())
    return {violation->lines().front().file, violation->lines().front().line};
  for (const analysis::CallSiteRef& origin :
       {finding.culprit ? finding.culprit->origin : nullptr, finding.origin,
        violation && violation->memory ? violation->memory->origin : nullptr}) {
    const auto line = origin ? origin->own_line : std::nullopt;
    if (line) return line->file.empty() ? FileLine{line->binary} : FileLine{line->file, line->line};
  }
  return {};
}

}  // namespace

Baseline baseline_of(const analysis::Autopsy& autopsy) {
  Baseline baseline;
  for (const analysis::Finding& finding : autopsy.findings) {
    if (analysis::severity_of(finding.incident.cause) == analysis::Severity::note) continue;
    const FileLine place = place_to_suppress(finding);
    const Suppression rule{.kind = std::string(analysis::kind_of(finding.incident.cause)),
                           .kernel = pattern_for(finding.culprit ? finding.culprit->op : finding.incident.op),
                           .file = pattern_for(portable_end(place.file)),
                           .line = place.line};
    if (std::ranges::count(suppressible_kinds(), rule.kind) == 0) {
      ++baseline.unsuppressible;
    } else if (std::ranges::count(baseline.rules, rule) == 0) {
      baseline.rules.push_back(rule);
    }
  }
  return baseline;
}

}  // namespace kautopsy::report
