#include "importers/ascend/log_lines.h"

#include <algorithm>

#include "base/sizes.h"
#include "importers/formats/regex.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

constexpr size_t max_prefix_size = 256;

// Pasting loses the escape character, or spells it out.
std::string without_colours(std::string_view line) {
  static const Regex code(R"((?:\x1b|\^\[|\\x1b|\\033|\\u001b|\xef\xbf\xbd|\xe2\x90\x9b)\[[0-9;?]{0,32}[a-z])"
                          R"(|\[[0-9][0-9;]{0,12}(?-i)m|(\xc2\xa0))");
  std::string plain;
  for (auto found = code.find(line); found; found = code.find(line)) {
    plain.append(line.begin(), found->front().begin()).append((*found)[1].empty() ? "" : " ");
    line = text_after(found->front(), line);
  }
  return plain.append(line);
}

const Regex& number_label() {
  static const Regex label(R"(^ *(?:(\d{1,6}):|\[(\d{1,6})\]) )");
  return label;
}

// What only many lines together can show.
struct Layout {
  bool has_number_labels = false;  // as from srun --label
  size_t width = 0;                // at which a terminal has broken the lines, if one has

  explicit Layout(std::string_view start) {
    constexpr size_t least_width = 40;
    constexpr size_t greatest_width = 400;
    constexpr size_t word_size = 12;
    std::vector<size_t> sizes;
    size_t labels = 0;
    for (const std::string_view coloured : split_at(start, '\n')) {
      const std::string line = without_colours(coloured);
      if (!trimmed(line).empty()) sizes.push_back(line.size());
      labels += number_label().find(line) ? 1 : 0;
    }
    if (sizes.empty()) return;
    has_number_labels = 8 * labels >= sizes.size() && labels > 1;
    // Lines that were broken between words have all sorts of lengths.
    const size_t longest = std::ranges::max(sizes);
    const auto full = std::ranges::count(sizes, longest);
    const auto nearly_full =
        std::ranges::count_if(sizes, [&](size_t size) { return size + word_size > longest; });
    if (longest >= least_width && longest <= greatest_width && full > 1 && 10 * full >= 7 * nearly_full)
      width = longest;
  }
};

uint32_t small_number(std::string_view digits) {
  return static_cast<uint32_t>(whole_number(digits).value_or(0));
}

class LineReader {
 public:
  explicit LineReader(std::string_view start) : layout_(start) {}

  // The line lasts until the next call.
  std::optional<LogLine> read(std::string_view raw, uint64_t number) {
    plain_ = without_colours(raw);
    std::string_view text = plain_;
    Speaker named;
    while (plain_.size() - text.size() < max_prefix_size && take_prefix(text, named)) {
    }
    if (trimmed(text).empty()) return std::nullopt;
    if (!note_speaker(text, named)) return std::nullopt;
    return LogLine{number, speaker_, text, plain_.size() == layout_.width};
  }

 private:
  bool take_prefix(std::string_view& text, Speaker& named) const {
    static const Regex prefix(
        R"(^ *(?:\[(?:rank|default)(\d{1,6})\]:)"                             // PyTorch and torchrun
        R"(|\[(?:\d+,)?(\d{1,6})\]<std(?:err|out)>:)"                         // mpirun and Horovod
        R"(|\([\w.:<> -]{0,80}pid=(\d{1,9})[^)]{0,60}\))"                     // vLLM and Ray
        R"(|(?:ERROR|WARNING|INFO) [\d-]{5,10} [\d:]{8} \[[^\]]{1,80}\])"     // vLLM's logger
        R"(|\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*Z?\]?(?: std... F)?)"  // CI and containers
        R"(|[\w.-]{1,60} +\|(?= )|>|(?-i)E(?=   )) ?)");  // Compose, quotations and pytest
    auto found = prefix.find(text);
    if (!found && layout_.has_number_labels && text.data() == plain_.data())
      found = number_label().find(text);
    if (!found) return false;
    for (const std::string_view rank : {(*found)[1], (*found)[2]}) {
      if (!rank.empty()) named.rank = small_number(rank);
    }
    if (const std::string_view pid = (*found)[3]; !pid.empty()) named.pid = small_number(pid);
    text.remove_prefix(found->front().size());
    return true;
  }

  // Returns whether the line may be about an error.
  bool note_speaker(std::string_view text, Speaker named) {
    const std::string_view start = text.substr(0, max_prefix_size);
    static const Regex late_rank(R"(\[rank(\d{1,6})\]:)");
    static const Regex plog(
        R"(\[(ERROR|WARNING|INFO|DEBUG|EVENT)\] +\w+\((\d{1,9}),[^)]*\):(?:[\d:.-]+ +\[[^\]]*\] ?(\d{1,9}) )?)");
    static const Regex new_message(R"(^\s*(?:\[[WEI]\d{0,4} |\w*Error: |(?-i)Traceback ))");
    if (const std::string_view rank = late_rank.group_in(start); !rank.empty())
      named.rank = small_number(rank);
    // Behind a prefix that is not known here.
    static const Regex late_pid(R"(\([\w.:<> -]{1,80} pid=(\d{1,9})[^)]{0,60}\))");
    if (const std::string_view pid = late_pid.group_in(start); !pid.empty()) named.pid = small_number(pid);
    const auto header = plog.find(start);
    if (header)
      std::tie(named.pid, named.thread) = std::pair(small_number((*header)[2]), small_number((*header)[3]));
    // Pasting can make one line of many.
    if (header && lower_case((*header)[1]) != "error" && text.find("[ERROR] ") == std::string_view::npos)
      return false;
    if (named != Speaker{} || new_message.find(start)) speaker_ = named;
    return true;
  }

  Layout layout_;
  std::string plain_;
  Speaker speaker_;
};

}  // namespace

void read_log_lines(const TextPieces& next, const std::function<bool(const LogLine&)>& visit) {
  std::string_view piece = next();
  LineReader reader(piece);
  std::string pending;
  uint64_t number = 1;
  const auto hand_over = [&] {
    const auto line = reader.read(pending, number);
    pending.clear();
    return !line || visit(*line);
  };
  for (; !piece.empty(); piece = next()) {
    for (size_t end = 0; (end = piece.find('\n')) != std::string_view::npos; ++number) {
      pending += piece.substr(0, end);
      piece.remove_prefix(end + 1);
      if (!hand_over()) return;
    }
    pending += piece;
    // A line without an end is read as if it were wrapped.
    if (pending.size() > mebibyte && !hand_over()) return;
  }
  hand_over();
}

}  // namespace kautopsy::importers
