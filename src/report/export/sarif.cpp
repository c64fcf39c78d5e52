// It is made from the JSON of the findings, so that the two cannot disagree.
#include "report/export/sarif.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "analysis/library_line.h"
#include "base/printable.h"
#include "report/export/project_paths.h"
#include "report/json/json_parts.h"
#include "report/text/phrases.h"
#include "store/blobs.h"

namespace kautopsy::report {
namespace {

constexpr const char* sarif_schema =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
constexpr const char* root_id = "SRCROOT";

constexpr auto kind_summaries = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"fault", "A launch or the host killed the program or the device"},
    {"hang", "A launch did not end in time"},
    {"failed-operator", "An operator's exception ended the program"},
    {"nonfinite", "A launch made or spread a NaN or an infinity"},
    {"out-of-bounds", "An access leaves the object that its pointer came from"},
    {"misaligned", "An access is not aligned as its type needs"},
    {"read-only-write", "A kernel writes to read-only memory"},
    {"write-only-read", "A kernel reads write-only memory"},
    {"use-after-free", "Memory is used after its release"},
    {"invalid-free", "Memory is released once too often, or was never allocated"},
    {"mapped-access", "A kernel uses memory that is mapped for writing"},
    {"image-aliasing", "One image is both read and written by a launch"},
    {"leak", "Memory is never released"},
    {"unused-memory", "Memory is never used"},
    {"race", "Two accesses, of which one writes, are unordered"},
    {"uninitialized", "A value is used before it is set"},
    {"undefined-arithmetic", "The result of an undefined operation is used"},
    {"barrier-divergence", "The work-items of a group do not all reach the same barrier"},
    {"collective-mismatch", "Ranks called different collectives"},
    {"api-error", "A call failed"},
    {"build-failure", "A program did not build"},
    {"capture", "A launch was captured on request"},
});

// Empty if it is null or absent.
std::string text_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

uint64_t number_field(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? found->get<uint64_t>() : 0;
}

// In a message, braces are placeholders and [text](target) is a link.
std::string literal(std::string_view text) {
  const bool resembles_link = text.find("](") != std::string_view::npos;
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '{' || c == '}') escaped += c;
    if (resembles_link && (c == '[' || c == ']' || c == '\\')) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

Json plain_message(std::string_view text) { return {{"text", literal(text)}}; }

std::string uri_path(std::string_view path) {
  std::string uri;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos;
    uri += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return uri;
}

Json artifact_of(const std::string& file) {
  if (const auto inside = path_in_project(file)) return {{"uri", uri_path(*inside)}, {"uriBaseId", root_id}};
  return {{"uri", (file.starts_with('/') ? "file://" : "") + uri_path(file)}};
}

Json sarif_location(const Json& place) {
  Json location = Json::object();
  if (const std::string file = text_field(place, "file"); !file.empty()) {
    Json physical{{"artifactLocation", artifact_of(file)}};
    if (const uint64_t line = number_field(place, "line"); line != 0) {
      Json whole_line{{"startLine", line}};
      if (const std::string text = text_field(place, "text"); !text.empty())
        whole_line["snippet"]["text"] = text;
      const uint64_t column = number_field(place, "column");
      physical["region"] = column != 0 ? Json{{"startLine", line}, {"startColumn", column}} : whole_line;
      if (column != 0) physical["contextRegion"] = whole_line;
    }
    location["physicalLocation"] = std::move(physical);
  } else if (const std::string binary = text_field(place, "binary"); !binary.empty()) {
    location["physicalLocation"] = {{"artifactLocation", artifact_of(binary)},
                                    {"address", {{"relativeAddress", number_field(place, "offset")}}}};
  }
  if (const std::string function = text_field(place, "function"); !function.empty())
    location["logicalLocations"] = Json::array({{{"name", function}, {"kind", "function"}}});
  return location;
}

std::string place_label(const Json& place) {
  const std::string file = text_field(place, "file");
  std::string label =
      file.empty() ? fmt::format("{}+{:#x}", text_field(place, "binary"), number_field(place, "offset"))
                   : fmt::format("{}:{}", path_in_project(file).value_or(file), number_field(place, "line"));
  if (const std::string role = text_field(place, "role"); !role.empty()) label = role + " at " + label;
  return label;
}

// A kernel that came as a string is in no file, so the line that launched it is given too.
Json places_to_show(const Json& finding) {
  Json places = finding.at("locations");
  const auto add = [&](Json place, const char* role) {
    if (!place.is_object() || std::ranges::count(finding.at("locations"), place) > 0) return;
    place["role"] = role;
    places.push_back(std::move(place));
  };
  if (const Json& culprit = finding.at("culprit"); culprit.is_object()) {
    for (const Json& place : culprit.at("locations")) add(place, "launched");
  }
  // The other side of a race may be a transfer, which has no line but this.
  if (const Json& other = finding.at("other_access"); other.is_object())
    add(other.at("enqueued_at"), "the other command");
  return places;
}

// Code hosts show a related location only if the message links to it.
void add_places(Json& result, const Json& places) {
  std::vector<std::string> links;
  for (size_t id = 0; id < places.size(); ++id) {
    Json location = sarif_location(places[id]);
    std::string label = place_label(places[id]);
    location["id"] = id;
    location["message"] = plain_message(label);
    result[id == 0 ? "locations" : "relatedLocations"].push_back(std::move(location));
    std::erase_if(label, [](char c) { return c == '[' || c == ']'; });
    if (id != 0) links.push_back(fmt::format("[{}]({})", literal(label), id));
  }
  if (!links.empty())
    result["message"]["text"].get_ref<std::string&>() += fmt::format(". See {}", fmt::join(links, ", "));
}

// It stays the same when lines above it are added, if the line's text is known, and when a library changes.
std::string fingerprint_of(const Json& finding) {
  std::string identity = text_field(finding, "kind") + "\n" + text_field(finding, "op");
  for (const Json& place : finding.at("locations")) {
    if (place != finding.at("locations").front() && analysis::is_in_package(text_field(place, "file")))
      continue;
    const std::string text = text_field(place, "text");
    identity += fmt::format("\n{}\n{}", std::filesystem::path(text_field(place, "file")).filename().string(),
                            text.empty() ? std::to_string(number_field(place, "line")) : text);
  }
  return store::content_hash(identity);
}

Json sarif_result(const Json& finding) {
  Json result{{"ruleId", finding.at("kind")},
              {"level", finding.at("severity")},
              {"message", plain_message(text_field(finding, "message"))},
              {"locations", Json::array()},
              {"occurrenceCount", finding.at("count")},
              {"partialFingerprints", {{"kautopsy/v1", fingerprint_of(finding)}}}};
  add_places(result, places_to_show(finding));
  const Json frames = list_of(finding.at("origin").at("stack"),
                              [](const Json& frame) { return Json{{"location", sarif_location(frame)}}; });
  if (!frames.empty())
    result["stacks"] = Json::array({{{"message", plain_message("the host's stack")}, {"frames", frames}}});
  Json& properties = result["properties"];
  for (const char* key : {"op", "launch", "rank", "step", "space", "remedy", "capture", "next"})
    properties[key] = finding.at(key);
  properties["module"] = finding.at("origin").at("module");
  properties["range"] = or_null(text_field(finding.at("culprit"), "range"));
  return result;
}

Json sarif_rule(const std::string& kind) {
  const auto* const known =
      std::ranges::find_if(kind_summaries, [&](const auto& one) { return one.first == kind; });
  return {{"id", kind},
          {"shortDescription", plain_message(known != kind_summaries.end() ? known->second : kind)}};
}

// No results must not look like a clean run where something was not checked.
Json sarif_invocation(const analysis::Autopsy& autopsy) {
  Json notices = list_of(autopsy.unchecked, [](const Unchecked& gap) {
    return Json{{"level", "warning"},
                {"message", plain_message(fmt::format("unchecked: {}{}", gap.op.empty() ? "" : gap.op + ": ",
                                                      gap.reason))}};
  });
  for (const analysis::SuppressionHits& one : autopsy.suppressions) {
    if (one.findings == 0) continue;
    const std::string text =
        fmt::format("suppressed: {} by {}", counted(one.findings, "finding"), suppression_text(one.rule));
    notices.push_back({{"level", "note"}, {"message", plain_message(text)}});
  }
  const bool was_interrupted = std::ranges::any_of(
      autopsy.supervisions, [](const Supervision& one) { return one.interrupted_by != 0; });
  return {{"executionSuccessful", !autopsy.processes.empty() && !was_interrupted},
          {"toolExecutionNotifications", notices}};
}

}  // namespace

std::string sarif_of(const analysis::Autopsy& autopsy, const std::string& category) {
  std::vector<std::string> kinds;
  const Json results = list_of(autopsy.findings, [&](const analysis::Finding& finding) {
    Json result = sarif_result(finding_json(finding, autopsy));
    const std::string kind = text_field(result, "ruleId");
    if (std::ranges::count(kinds, kind) == 0) kinds.push_back(kind);
    result["ruleIndex"] = std::ranges::find(kinds, kind) - kinds.begin();
    return result;
  });
  Json run;
  run["tool"]["driver"] = {
      {"name", "kautopsy"}, {"version", KAUTOPSY_VERSION}, {"rules", list_of(kinds, sarif_rule)}};
  if (!category.empty()) run["automationDetails"]["id"] = fmt::format("kautopsy/{}/", category);
  run["originalUriBaseIds"][root_id]["uri"] = "file://" + uri_path((project_root() / "").string());
  run["invocations"] = Json::array({sarif_invocation(autopsy)});
  run["results"] = results;
  run["properties"] = {{"launches", autopsy.launch_count},
                       {"launchesChecked", autopsy.launches_checked},
                       {"tools", tool_names(autopsy.tools)}};
  const Json log{{"$schema", sarif_schema}, {"version", "2.1.0"}, {"runs", Json::array({run})}};
  return log.dump(1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace kautopsy::report
