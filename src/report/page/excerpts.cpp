#include "report/page/excerpts.h"

#include "analysis/resolver.h"
#include "base/error.h"
#include "report/page/document.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr uint64_t max_excerpted_size = 16 * mebibyte;
constexpr size_t max_opening_lines = 12;

using analysis::split_lines;
using analysis::TextLines;
using analysis::without_margins;

std::vector<std::string> shown_lines(std::span<const std::string_view> lines) {
  constexpr size_t tab_width = 4;
  std::vector<std::string> shown;
  size_t indent = std::string::npos;
  for (const std::string_view line : lines) {
    std::string& expanded = shown.emplace_back();
    for (const char c : line.substr(0, kibibyte))
      expanded += c == '\t' ? std::string(tab_width - (expanded.size() % tab_width), ' ') : std::string(1, c);
    indent = std::min(indent, expanded.find_first_not_of(' '));
  }
  for (std::string& line : shown) line = label_of(line.erase(0, indent));
  return shown;
}

// `lines[at]` is the location's line, whatever its number.
Json excerpt_json(analysis::Location location, const TextLines& lines, size_t at, uint32_t radius) {
  // A directive changes the numbers.
  const auto is_in_step = [&](size_t index) { return !without_margins(lines[index]).starts_with("#line"); };
  size_t first = at;
  size_t end = std::min(at + 1, lines.size());
  while (first > 0 && at - first < std::min(radius, location.line - 1) && is_in_step(first - 1)) --first;
  while (end < lines.size() && end - at <= radius && is_in_step(end)) ++end;
  while (first < at && without_margins(lines[first]).empty()) ++first;
  while (end > at + 1 && without_margins(lines[end - 1]).empty()) --end;
  const std::string function = std::exchange(location.function, "");
  return {{"place", label_of(location_text(location))},
          {"function", label_of(function)},
          {"first", location.line - (at - first)},
          {"marked", location.line},
          {"lines", shown_lines(std::span(lines).subspan(first, end - first))}};
}

Json quoted_excerpt(const analysis::Location& location, const std::string& text, std::string_view problem) {
  Json json = excerpt_json(location, text.empty() ? TextLines() : TextLines{text}, 0, 0);
  json["problem"] = problem;
  return json;
}

bool declares_kernel(const TextLines& lines, size_t index, const std::string& kernel) {
  const std::string_view line = lines[index];
  const size_t name = line.find("void " + kernel);
  if (name == std::string_view::npos || without_margins(line).ends_with(';')) return false;
  return without_margins(line.substr(name + kernel.size() + 5)).starts_with('(');
}

}  // namespace

Json host_excerpt(const analysis::Location& location, const Process& process,
                  std::span<const analysis::CallSiteRef> origins, uint32_t radius) {
  try {
    const std::string text = analysis::is_source_unchanged(location.file, process.start_ns)
                                 ? store::read_file(location.file, max_excerpted_size)
                                 : "";
    const TextLines lines = split_lines(text);
    if (location.line - 1 < lines.size()) return excerpt_json(location, lines, location.line - 1, radius);
  } catch (const std::system_error&) {
    return quoted_excerpt(location, "", "The file cannot be read.");
  }
  std::string quoted;
  for (const analysis::CallSiteRef& origin : origins) {
    const auto line = origin ? origin->own_line : std::nullopt;
    if (line && line->file == location.file && line->line == location.line) quoted = origin->source_text;
  }
  return quoted_excerpt(location, quoted, "The file has changed since the run, or is not on this machine.");
}

Json binary_excerpt(const analysis::Location& location) {
  return {{"place", label_of(location_text(location))},
          {"lines", Json::array()},
          {"problem", "No line is known for this place."}};
}

Json kernel_excerpt(const analysis::TaskView& launch, const analysis::Location& location,
                    const std::string& text, uint32_t radius) {
  const auto found = launch.source ? launch.source->find_line(location.line, text) : std::nullopt;
  // Only the beginning of a long line would be shown, which is not the part that was quoted.
  if (!found || without_margins(found->lines[found->index]) != text)
    return quoted_excerpt(location, text, "The run does not have this line's text.");
  return excerpt_json(location, found->lines, found->index, radius);
}

Json kernel_opening(const analysis::TaskView& launch) {
  if (!launch.source) return nullptr;
  const std::string& kernel = launch.op;
  std::vector<Json> found;
  for (const std::string& source : launch.source->texts()) {
    const TextLines lines = split_lines(source);
    for (size_t index = 0; index < lines.size(); ++index) {
      if (!declares_kernel(lines, index, kernel)) continue;
      size_t count = 0;
      for (int64_t depth = 0; index + count < lines.size() && count < max_opening_lines;) {
        const std::string_view line = lines[index + count++];
        depth += std::ranges::count(line, '{') - std::ranges::count(line, '}');
        if (depth <= 0 && line.find('}') != std::string_view::npos) break;
      }
      found.push_back({{"place", label_of("kernel " + kernel)},
                       {"first", index + 1},
                       {"lines", shown_lines(std::span(lines).subspan(index, count))}});
    }
  }
  return found.size() == 1 ? found.front() : Json();
}

}  // namespace kautopsy::report
