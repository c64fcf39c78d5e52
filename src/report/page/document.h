// What the page of a run and that of a comparison both consist of.
#pragma once

#include <functional>

#include "report/json/json_parts.h"
#include "report/text/lines.h"
#include "report/text/verdict.h"

namespace kautopsy::report {

using Facts = std::vector<std::pair<std::string, std::string>>;  // labels and values

struct Verdict {
  std::string severity;  // a finding's, or "good", or "neutral"
  std::string kind;
  std::string message;
  Facts chips;
  std::string text;  // the terminal's, after the message
  std::vector<NextStep> next;
  Json sources = Json::array();
  Json tensors = Json::array();
  uint64_t tensors_left_out = 0;
  std::optional<uint64_t> row;  // in the table of launches
};

constexpr size_t max_verdicts = 100;

struct Document {
  std::string subject;
  std::string summary;
  std::vector<Verdict> verdicts;  // at least one
  size_t first_verdict = 0;
  uint64_t verdicts_left_out = 0;
  std::vector<Unchecked> unchecked;
  Facts unmatched;
  Facts about;
  std::string text;
  Json launches;
  Json health;
};

// It makes all the text printable.
std::string html_of(const Document& document);

// What `write` would put on a terminal.
std::string text_of(const std::function<void(Lines&)>& write);

// Printable, and cut short if it is long.
std::string label_of(std::string_view text, size_t longest = 300);
std::string dump_for_page(const Json& json);
Json facts_json(const Facts& facts);

// Its step, rank, module and number.
Facts chips_of(const analysis::TaskView& launch);

}  // namespace kautopsy::report
