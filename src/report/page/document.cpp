#include "report/page/document.h"

#include <map>

#include "embedded/page_html.h"
#include "embedded/page_library.h"
#include "embedded/page_licence.h"
#include "embedded/page_script.h"
#include "embedded/page_style.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr size_t max_sentence = 2000;
constexpr size_t max_unchecked_listed = 200;

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

// Its last lines stay, since they have the summary.
std::string shortened_text(const std::string& text, size_t longest) {
  if (text.size() <= longest) return text;
  return text.substr(0, text.rfind('\n', longest / 2) + 1) + "  [the rest is too long for this page]" +
         text.substr(std::min(text.find('\n', text.size() - (longest / 2)), text.size()));
}

Json verdict_json(const Verdict& verdict) {
  const auto step_json = [](const NextStep& step) {
    return Json{{"purpose", step.purpose}, {"command", step.command}};
  };
  return {{"severity", verdict.severity},
          {"kind", verdict.kind},
          {"message", label_of(verdict.message, max_sentence)},
          {"chips", facts_json(verdict.chips)},
          {"text", shortened_text(verdict.text, 16 * kibibyte)},
          {"next", list_of(verdict.next, step_json)},
          {"sources", verdict.sources},
          {"tensors", verdict.tensors},
          {"tensors_left_out", verdict.tensors_left_out},
          {"row", or_null(verdict.row)}};
}

std::string data_of(const Document& document, const std::string& text) {
  const auto listed =
      std::span(document.unchecked).first(std::min(document.unchecked.size(), max_unchecked_listed));
  const auto reason_of = [](const Unchecked& entry) {
    return label_of(entry.op.empty() ? entry.reason : entry.op + ": " + entry.reason, max_sentence);
  };
  return dump_for_page({{"version", KAUTOPSY_VERSION},
                        {"subject", label_of(document.subject)},
                        {"summary", label_of(document.summary, max_sentence)},
                        {"verdicts", list_of(document.verdicts, verdict_json)},
                        {"first_verdict", document.first_verdict},
                        {"verdicts_left_out", document.verdicts_left_out},
                        {"unchecked", list_of(listed, reason_of)},
                        {"unchecked_left_out", document.unchecked.size() - listed.size()},
                        {"unmatched", facts_json(document.unmatched)},
                        {"about", facts_json(document.about)},
                        {"text", text},
                        {"health", document.health},
                        {"launches", document.launches}});
}

}  // namespace

Json facts_json(const Facts& facts) {
  return list_of(
      facts, [](const auto& fact) { return Json::array({fact.first, label_of(fact.second, max_sentence)}); });
}

std::string dump_for_page(const Json& json) {
  // With no "<", nothing in it can end the script element.
  std::string escaped;
  for (const char c : json.dump(-1, ' ', true, Json::error_handler_t::replace))
    escaped += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  return escaped;
}

std::string label_of(std::string_view text, size_t longest) {
  if (text.size() <= longest) return printable(text);
  // Not within a character.
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;
  return printable(text.substr(0, longest)) + "...";
}

std::string text_of(const std::function<void(Lines&)>& write) {
  std::string text;
  const auto append = [](void* target, const char* bytes, size_t size) {
    static_cast<std::string*>(target)->append(bytes, size);
    return static_cast<ssize_t>(size);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(fopencookie(&text, "w", {.write = append}),
                                                               std::fclose);
  if (!stream) throw std::bad_alloc();
  Lines out(stream.get());
  write(out);
  out.flush();
  return text;
}

Facts chips_of(const analysis::TaskView& launch) {
  Facts chips;
  if (launch.task.launch) chips.emplace_back("launch", fmt::to_string(*launch.task.launch));
  if (launch.task.step) chips.emplace_back("step", fmt::to_string(*launch.task.step));
  if (const auto rank = launch.process->rank) chips.emplace_back("rank", fmt::to_string(*rank));
  if (const auto& module = launch.module(); module && !module->empty()) chips.emplace_back("module", *module);
  if (!launch.device.empty()) chips.emplace_back("on", launch.device);
  return chips;
}

std::string html_of(const Document& document) {
  const std::string text = shortened_text(document.text, 256 * kibibyte);
  const std::map<std::string_view, std::string> parts{
      {"title", html_text("kautopsy: " + label_of(document.verdicts.at(document.first_verdict).message))},
      {"text", html_text(text)},
      {"data", data_of(document, text)},
      {"style", embedded::page_style},
      {"script", embedded::page_script},
      {"library", embedded::page_library},
      {"licence", html_text(embedded::page_licence)}};
  // In one pass, so that what a run says is never taken for a {{placeholder}}.
  std::string html;
  std::string_view rest = embedded::page_html;
  for (size_t start = 0; (start = rest.find("{{")) != std::string_view::npos;) {
    const size_t end = rest.find("}}", start);
    html += rest.substr(0, start);
    html += parts.at(rest.substr(start + 2, end - start - 2));
    rest.remove_prefix(end + 2);
  }
  return html.append(rest);
}

}  // namespace kautopsy::report
