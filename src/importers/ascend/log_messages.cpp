// The patterns here are for a DenseText, so they have no spaces.
#include "importers/ascend/log_messages.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/sizes.h"
#include "importers/ascend/dense_text.h"
#include "importers/formats/regex.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

using Topic = LogMessage::Topic;

constexpr size_t max_message_size = 2 * kibibyte;

struct FaultKind {
  int32_t code;
  std::string_view name;
};

constexpr auto fault_kinds = std::to_array<FaultKind>({{507011, "the model stream execute failed"},
                                                       {507014, "aicore timeout"},
                                                       {507015, "aicore exception"},
                                                       {507017, "aicpu timeout"},
                                                       {507018, "aicpu exception"},
                                                       {507034, "vector core timeout"},
                                                       {507035, "vector core exception"}});

bool set_known_kind(std::string_view name_or_code, LoggedFault& facts) {
  const auto* const kind = std::ranges::find_if(fault_kinds, [&](const FaultKind& one) {
    return plain_word(one.name) == plain_word(name_or_code) || std::to_string(one.code) == name_or_code;
  });
  if (kind == fault_kinds.end()) return false;
  facts.kind = kind->name;
  facts.code = kind->code;
  return true;
}

std::optional<uint64_t> logged_number(std::string_view text) {
  if (text.size() < 3 || (text[1] != 'x' && text[1] != 'X')) return whole_number(text);
  uint64_t number = 0;
  const bool fits = std::from_chars(text.begin() + 2, text.end(), number, 16).ec == std::errc();
  return fits ? std::optional(number) : std::nullopt;
}

// What one speaker has written, and is not yet read.
class Voice {
 public:
  Voice(Speaker speaker, LogMessages& found) : prefixed_(speaker), speaker_(speaker), found_(found) {}

  void add(const LogLine& line) {
    text_.append(line);
    if (text_.letters().size() > 4 * max_message_size) read_all_but(max_message_size);
  }

  // A message that starts in the last `kept` letters may not be whole yet.
  void read_all_but(size_t kept) {
    const size_t end = text_.letters().size() - kept;
    size_t place = 0;
    for (auto start = starts().find(text_.letters()); start && !found_.is_cut_short;
         start = starts().find(text_.letters().substr(place))) {
      const size_t at = start->front().data() - text_.letters().data();
      if (at >= end) break;
      place = at + start->front().size();
      const auto* const group =
          std::find_if(start->begin() + 1, start->end(), [](auto one) { return !one.empty(); });
      (this->*readers().at(group - start->begin() - 1).read)(text_.letters().substr(at, max_message_size));
    }
    text_.drop_first(std::max(end, place));
  }

 private:
  struct Reader {
    std::string_view start;
    void (Voice::*read)(std::string_view from_start);
  };

  static const std::vector<Reader>& readers() {
    static const std::vector<Reader> all{
        {R"(\[PID:\d+\]|\(PID:\d+,)", &Voice::read_pid},
        {R"(\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d)", &Voice::read_time},
        {R"(E[A-Z0-9]9999:InnerError|NPUfunctionerror|NPUwarning)", &Voice::read_opening},
        {R"(errorfromdevice\()", &Voice::read_core},
        {R"(errorStr:)", &Voice::read_cause},
        {R"(Kerneltaskhappenerror,)", &Voice::read_kind},
        {R"((?:ai_?core|aicpu|aiv|vectorcore)kernelexecut(?:e|ion)failed,)", &Voice::read_task},
        {R"(args\(\d+to\d+\)afterexecute:)", &Voice::read_arguments},
        {R"(\[ASSERT\])", &Voice::read_assertion},
        {R"((?:codeis|code[:=]?|result=|failed:|ret=|errno:)507\d{3}|reason=\[)", &Voice::read_failed_call}};
    return all;
  }

  static const Regex& starts() {
    static const Regex all([] {
      std::string pattern;
      for (const Reader& reader : readers())
        pattern += fmt::format("{}({})", pattern.empty() ? "" : "|", reader.start);
      return pattern;
    }());
    return all;
  }

  // Up to the place in the runtime's source that ends most messages, or else to the next message.
  static std::string_view own_part(std::string_view text) {
    static const Regex end(R"(\[FUNC:|\[ERROR\]|errorfromdevice\(|Theextendinfo|,retCode=|InnerError!)"
                           R"(|kernelexecut(?:e|ion)failed)");
    constexpr size_t own_start = 20;
    const auto found = end.find(text.substr(std::min(own_start, text.size())));
    return found ? std::string_view(text.begin(), found->front().begin()) : text;
  }

  // `field` has the number as its group.
  std::optional<uint64_t> number_in(std::string_view text, const Regex& field) const {
    const std::string_view digits = field.group_in(text);
    if (digits.empty()) return std::nullopt;
    const std::string_view rest = text_after(digits, text);
    return logged_number(rest.starts_with(',') || rest.starts_with('.') ? digits : text_.first_word(digits));
  }

  LogMessage& add_message(Topic topic, std::string_view text, LoggedFault facts = {}) {
    facts.line = text_.line_of(text);
    facts.time = time_;
    if (!facts.device && topic == Topic::failed_call) facts.device = device_;
    found_.is_cut_short = found_.all.size() + 1 >= max_log_messages;
    return found_.all.emplace_back(LogMessage{topic, speaker_, std::move(facts)});
  }

  void read_pid(std::string_view text) {
    static const Regex fields(R"(^.PID:(\d{1,9})(?:\]|,(?:Device:(\d{1,4}),)?))");
    const auto found = fields.find(text);
    if (!found) return;
    const auto pid = static_cast<uint32_t>(whole_number((*found)[1]).value_or(0));
    if (std::exchange(speaker_.pid, pid) != pid) device_.reset();
    if (const auto device = whole_number((*found)[2])) device_ = *device;
  }

  void read_time(std::string_view text) {
    static const Regex fields(R"(^(.{10})-(.{8}(?:\.\d{3})?))");
    if (const auto found = fields.find(text)) time_ = fmt::format("{} {}", (*found)[1], (*found)[2]);
  }

  void read_opening(std::string_view text) {
    // PyTorch begins its text before it says who it is.
    if (lower_case(text.substr(0, 3)) == "npu") {
      speaker_ = prefixed_;
      device_.reset();
      time_.clear();
    }
    add_message(Topic::opening, text);
  }

  void read_core(std::string_view from_start) {
    static const Regex origin(R"(^errorfromdevice\(([^)]{1,40})\),serialnumberis(\d+),)");
    static const Regex unit(R"((?:there|exception).{0,40}?(?:(aiv)|(aicore)|(aicpu)|(sdma)))");
    static constexpr std::array unit_names{"", "vector core", "AI Core", "AI CPU", "SDMA engine"};
    static const Regex number(R"(coreidis(\d+))");
    static const Regex start(R"(pcstart:(0x[0-9a-f]+),)");
    static const Regex current(R"(,current:(0x[0-9a-f]+))");
    static const Regex cause(R"(,msg:([^\[]{1,200}))");
    const std::string_view text = own_part(from_start);
    const auto from = origin.find(text);
    const auto which = unit.find(text);
    if (!from || !which) return;
    FailedCore core{.number = number_in(text, number),
                    .cause = sentence(first_sentence(cause.group_in(text)))};
    for (size_t index = 1; index < unit_names.size(); ++index) {
      if (!which->at(index).empty()) core.unit = unit_names.at(index);
    }
    if (const auto first = number_in(text, start), now = number_in(text, current);
        first && now && now >= first)
      core.offset = *now - *first;
    LoggedFault facts = key_in(text);
    facts.cores = {std::move(core)};
    LogMessage& message = add_message(Topic::core, text, std::move(facts));
    message.chip = lower_case((*from)[1]);
    message.mark = whole_number((*from)[2]);
  }

  void read_cause(std::string_view from_start) {
    static const Regex closed(R"(^errorStr:(.*?)(?:fixp_error|subErrType))");
    static const Regex block(R"(,blk:(\d+))");
    const std::string_view text = own_part(from_start);
    std::string_view cause = closed.group_in(text);
    if (cause.empty()) cause = first_sentence(text.substr(std::string_view("errorStr:").size()));
    add_message(Topic::cause, text, {.cores = {{.block = number_in(text, block), .cause = sentence(cause)}}});
  }

  void read_kind(std::string_view text) {
    static const Regex name(R"(^\w+,retCode=\w+,\[([\w-]{1,60})\])");
    const std::string_view kind = name.group_in(text);
    LoggedFault facts{.kind = lower_case(text_.spaced(kind))};
    set_known_kind(kind, facts);
    if (!kind.empty()) add_message(Topic::kind, text, std::move(facts));
  }

  LoggedFault key_in(std::string_view text) const {
    static const Regex device(R"(,device_id=(\d{1,9}))");
    static const Regex stream(R"(,stream_id[=:](\d+))");
    static const Regex task(R"(,task_id[=:](\d+))");
    return {
        .device = number_in(text, device), .stream = number_in(text, stream), .task = number_in(text, task)};
  }

  void read_task(std::string_view from_start) {
    static const Regex closed_name(
        R"(faultkernel_name=([^,]{1,1024}),(?:faultkernelinfo|func_name|programid))");
    static const Regex open_name(R"(fault(?:kernel|op)_name=([\w$/.:-]{0,1023}[\w$]))");
    static const Regex wraps(R"(,flip_num=(\d+))");
    const std::string_view text = own_part(from_start);
    LoggedFault facts = key_in(text);
    facts.kernel = closed_name.group_in(text);
    if (facts.kernel.empty()) {
      const std::string_view name = open_name.group_in(text);
      const bool is_closed = !name.empty() && lower_case(text_after(name, from_start)).starts_with("[func:");
      facts.kernel = is_closed ? name : text_.first_word(name);
    }
    if (facts.task || facts.device || !facts.kernel.empty())
      add_message(Topic::task, text, std::move(facts)).mark = number_in(text, wraps);
  }

  void read_arguments(std::string_view text) {
    static const Regex list(
        R"(^args\((\d+)to\d+\)afterexecute:((?:(?:0x[0-9a-f]{1,16}|0),)*)(0x[0-9a-f]+|0)?)");
    const auto found = list.find(text);
    if (!found) return;
    std::vector<std::string_view> words = split_at((*found)[2], ',');
    words.back() = text_.first_word((*found)[3]);
    LoggedFault facts;
    for (const std::string_view word : words) {
      if (const auto number = logged_number(word)) facts.arguments.push_back(*number);
    }
    add_message(Topic::arguments, text, std::move(facts)).mark = whole_number((*found)[1]);
  }

  void read_assertion(std::string_view text) {
    static const Regex parts(
        R"(^\[ASSERT\](?:\[[^\]]{0,60}\])*+(?:[^']{0,600}/)?([\w.-]+:\d+:)Assertion(`.{0,400}?'))"
        R"(((?:(?!Error|ASSERT)[^!]){0,120}!)?)");
    const auto found = parts.find(text);
    if (!found) return;
    const std::string_view condition = (*found)[2];
    const std::string_view words =
        (*found)[3].empty() ? text_.first_line(text.substr(condition.end() - 1 - text.begin())).substr(1)
                            : (*found)[3];
    add_message(
        Topic::assertion, text,
        {.assertion = fmt::format("{} {}", (*found)[1], text_.spaced({condition.begin(), words.end()}))});
  }

  void read_failed_call(std::string_view text) {
    static const Regex value(R"(^(?:reason=\[([^\]]{1,60})\]|\D+(\d+)))");
    const Regex::Match found = value.find(text).value_or(Regex::Match{});
    LoggedFault facts;
    // The code's last digits may have been wrapped, or other digits may follow it.
    const std::string_view code = found[2].size() == 6 ? found[2] : text_.first_word(found[2]);
    if (set_known_kind(found[1].empty() ? code : found[1], facts))
      add_message(Topic::failed_call, text, std::move(facts));
  }

  // For words that nothing closes. They may have been wrapped, or cut off where other text follows.
  std::string_view first_sentence(std::string_view part) const {
    constexpr int most_lines = 4;
    std::string_view rest = part;
    for (int count = 0; count < most_lines && !rest.empty(); ++count) {
      const std::string_view line = text_.first_line(rest);
      if (line.ends_with('.')) return {part.begin(), line.end()};
      rest.remove_prefix(line.size());
    }
    return text_.first_line(part);
  }

  std::string sentence(std::string_view part) const {
    return std::string(trimmed(text_.spaced(part), " .,"));
  }

  Speaker prefixed_;
  Speaker speaker_;  // with what the text itself has said of it
  std::optional<uint32_t> device_;
  std::string time_;
  DenseText text_;
  LogMessages& found_;
};

void note_error(const LogLine& line, std::string& first_error) {
  static const Regex error(R"(\[ERROR\] +\w+\(\d+,[^)]*\):\d{4}-|\b(?-i)E[A-Z0-9]\d{4}(?:: |\[PID))");
  if (first_error.empty() && error.find(line.text))
    first_error = fmt::format("line {}: {}", line.number, shortened(trimmed(line.text)));
}

}  // namespace

LogMessages read_log_messages(const TextPieces& next) {
  LogMessages found;
  std::map<Speaker, Voice> voices;
  bool has_too_many_speakers = false;
  read_log_lines(next, [&](const LogLine& line) {
    note_error(line, found.first_error);
    voices.try_emplace(line.speaker, line.speaker, found).first->second.add(line);
    has_too_many_speakers = voices.size() > max_log_speakers;
    return !found.is_cut_short && !has_too_many_speakers;
  });
  for (auto& [speaker, voice] : voices) voice.read_all_but(0);
  found.is_cut_short = found.is_cut_short || has_too_many_speakers;
  std::ranges::stable_sort(found.all, {}, [](const LogMessage& message) { return message.facts.line; });
  return found;
}

}  // namespace kautopsy::importers
