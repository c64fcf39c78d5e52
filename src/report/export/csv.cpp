#include "report/export/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/printable.h"
#include "config/values.h"
#include "model/imported.h"
#include "report/text/number_text.h"

namespace kautopsy::report {
namespace {

constexpr std::string_view csv_header =
    "name,process,rank,api,launch,step,op,tensor,role,moment,dtype,shape,"
    "count,min,max,mean,l2,nan,posinf,neginf,hash,saved,unfinished,problem\n";

constexpr std::string_view ascii_letters = "abcdefghijklmnopqrstuvwxyz";

bool could_be_converted(const std::string& lower) {
  const std::string_view word = std::string_view(lower).substr(0, lower.find_first_not_of(ascii_letters));
  if (word.empty()) return !lower.starts_with('_') && !lower.starts_with('[');
  constexpr auto constants = std::to_array<std::string_view>({"true", "false", "nan", "inf", "infinity"});
  if (lower.find_first_not_of(' ', word.size()) == std::string::npos)
    return std::ranges::find(constants, word) != constants.end();
  // As in "dec1" or "Sept 2".
  constexpr auto date_words = std::to_array<std::string_view>(
      {"january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
       "november", "december", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"});
  return word.size() >= 3 && lower.find_first_of("0123456789") != std::string::npos &&
         std::ranges::any_of(date_words, [&](std::string_view date) { return date.starts_with(word); });
}

// Where semicolons separate the cells, quotes in the middle of a line protect nothing.
bool could_start_formula(std::string_view rest) {
  const size_t first = rest.find_first_not_of(" \"");
  return first != std::string_view::npos &&
         std::string_view("=+-@").find(rest[first]) != std::string_view::npos;
}

template <class Number>
std::string number_cell(const std::optional<Number>& number) {
  return number ? fmt::to_string(*number) : "";
}

std::string extreme_cell(double rounded, std::optional<uint64_t> exact) {
  if (!exact) return is_known(rounded) ? fmt::to_string(rounded) : "";
  return rounded < 0 ? fmt::to_string(static_cast<int64_t>(*exact)) : fmt::to_string(*exact);
}

std::string moment_cells(const Statistics& statistics) {
  if (statistics.finite() == 0) return ",,,";
  return fmt::format("{},{},{},{}", extreme_cell(statistics.min, statistics.exact_min),
                     extreme_cell(statistics.max, statistics.exact_max), extreme_cell(statistics.mean, {}),
                     extreme_cell(statistics.l2, {}));
}

std::string statistics_cells(const std::optional<Statistics>& statistics) {
  if (!statistics) return ",,,,,,,";
  return fmt::format("{},{},{},{},{}", statistics->count, moment_cells(*statistics), statistics->nan,
                     statistics->posinf, statistics->neginf);
}

}  // namespace

std::string text_cell(std::string_view text) {
  if (text.empty()) return "";
  const std::string shown = printable(text);
  std::string cell = could_be_converted(lower_case(shown)) ? "'" : "";
  for (size_t i = 0; i < shown.size(); ++i) {
    if (shown[i] == ';' && could_start_formula(std::string_view(shown).substr(i + 1))) {
      cell += "\\x3b";
    } else {
      cell.append(shown[i] == '"' ? 2 : 1, shown[i]);
    }
  }
  return cell.find_first_of(",;\" ") == std::string::npos ? cell : '"' + cell + '"';
}

void CsvTable::add(const ExportEntry& entry, std::string_view name) {
  if (!std::exchange(has_header_, true)) pending_ += csv_header;
  const analysis::TaskView& launch = entry.launch;
  const Tensor& tensor = entry.tensor;
  const Contents& contents = entry.contents;
  const std::array<std::string, 17> cells{text_cell(name),
                                          fmt::to_string(launch.process->pid),
                                          number_cell(launch.process->rank),
                                          text_cell(launch.api),
                                          number_cell(launch.task.launch),
                                          number_cell(launch.task.step),
                                          text_cell(launch.op),
                                          text_cell(tensor.name),
                                          std::string(name_of(tensor.role)),
                                          std::string(entry.moment),
                                          std::string(name_of(tensor.dtype)),
                                          text_cell(fmt::format("[{}]", fmt::join(tensor.shape, ", "))),
                                          statistics_cells(contents.statistics),
                                          text_cell(contents.hash),
                                          contents.is_saved ? "yes" : "no",
                                          contents.is_unfinished ? "yes" : "no",
                                          text_cell(contents.problem)};
  pending_ += fmt::format("{}\n", fmt::join(cells, ","));
  if (pending_.size() > 64 * kibibyte) flush();
}

void CsvTable::flush() {
  write_(pending_);
  pending_.clear();
}

}  // namespace kautopsy::report
