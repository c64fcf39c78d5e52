#include "importers/ascend/statistics.h"

#include <fmt/core.h>

#include <cmath>

#include "base/csv.h"
#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/words.h"
#include "importers/reported.h"

namespace kautopsy::importers {
namespace {

bool is_statistics_header(const CsvRow& row) {
  const auto has = [&](std::string_view heading) {
    return std::ranges::any_of(row.cells, [&](const std::string& cell) {
      return cell.size() >= heading.size() && cell.size() < heading.size() + 8 && plain_word(cell) == heading;
    });
  };
  return row.cells.size() > 1 && (has("inputoutput") || (has("io") && has("slot")));
}

// The cells of a row by the plain words of their headings.
class StatisticsCells {
 public:
  StatisticsCells(const std::vector<std::string>& headings, const CsvRow& row)
      : headings_(headings), cells_(row.cells), separator_(row.separator) {
    join_shape();
    if (cells_.size() < headings_.size() && row.is_unfinished) throw InputError("it is truncated");
    while (cells_.size() > headings_.size() && cells_.back().empty()) cells_.pop_back();
    if (cells_.size() > headings_.size())
      throw InputError(
          fmt::format("it has {} cells, and the header has {}", cells_.size(), headings_.size()));
  }

  // Under the first of the headings that the table has.
  std::string_view text(std::initializer_list<std::string_view> headings) const {
    const size_t column = std::ranges::find_first_of(headings_, headings) - headings_.begin();
    return column < cells_.size() ? std::string_view(cells_[column]) : std::string_view();
  }

  std::optional<double> real(std::initializer_list<std::string_view> headings) const {
    std::string cell = without_number_styles(text(headings));
    if (is_among(lower_case(cell), {"", "-", "n/a", "na", "null", "none"})) return std::nullopt;
    // A spreadsheet takes -inf for a formula that names nothing.
    if (cell == "#NAME?") return -INFINITY;
    const size_t comma = cell.find(',');
    if (comma != std::string::npos && cell.find('.') != std::string::npos && comma < cell.find('.')) {
      std::erase(cell, ',');
    } else if (comma != std::string::npos) {
      refuse_if_ambiguous(cell, comma);
      std::erase(cell, '.');
      std::ranges::replace(cell, ',', '.');
    }
    if (const auto number = real_number(cell)) return number;
    throw InputError(fmt::format("\"{}\" is no number", shortened(text(headings))));
  }

  // A spreadsheet groups digits, adds .0, or rounds to 1.7E+15.
  std::optional<uint64_t> whole(std::initializer_list<std::string_view> headings) const {
    std::string digits = without_number_styles(text(headings));
    if (has_grouped_digits(digits)) std::erase_if(digits, [](char c) { return c < '0' || c > '9'; });
    if (const auto number = whole_number(digits)) return number;
    const auto number = real(headings);
    if (!number) return std::nullopt;
    if (*number >= 0 && *number < 0x1p63 && *number == std::floor(*number))
      return static_cast<uint64_t>(*number);
    throw InputError(fmt::format("\"{}\" is no whole number", shortened(text(headings))));
  }

 private:
  static bool has_grouped_digits(std::string_view cell) {
    if (cell.size() < 5 || cell.starts_with('0')) return false;
    const char mark = cell[cell.size() - 4];
    if (mark != ',' && mark != '.') return false;
    const std::vector<std::string_view> groups = split_at(cell, mark);
    return std::ranges::all_of(groups, [&](const std::string_view& group) {
      return whole_number(group) && (group.size() == 3 || (&group == groups.data() && group.size() < 3));
    });
  }

  // Where commas separate the cells, 1,234 may well be a thousand and more.
  void refuse_if_ambiguous(std::string_view cell, size_t comma) const {
    if (separator_ == ',' && cell.size() == comma + 4 &&
        has_grouped_digits(cell.substr(cell.starts_with('-') ? 1 : 0)))
      throw InputError(
          fmt::format("\"{}\" may have a decimal comma or grouped digits: save it without grouping", cell));
  }

  // With checksums, the commas of (2,3) have no quotes around them.
  void join_shape() {
    const size_t column = std::ranges::find(headings_, "shape") - headings_.begin();
    if (column >= cells_.size() || cells_[column].find_first_of("([") != 0) return;
    size_t end = column + 1;
    while (cells_[end - 1].find_first_of(")]") == std::string::npos) {
      if (end == cells_.size()) throw InputError("its shape is not closed");
      cells_[column] += "," + cells_[end++];
    }
    cells_.erase(cells_.begin() + static_cast<ptrdiff_t>(column) + 1,
                 cells_.begin() + static_cast<ptrdiff_t>(end));
  }

  const std::vector<std::string>& headings_;
  std::vector<std::string> cells_;
  char separator_;
};

// (2, 3), [2,3] or 2x3. A spreadsheet makes -4 of (4).
std::vector<uint64_t> csv_shape(std::string_view text) {
  if (text.find_first_not_of("0123456789()[],;xX* -") != std::string_view::npos ||
      text.find('-', 1) != std::string_view::npos)
    throw InputError(fmt::format("\"{}\" is no shape", shortened(text)));
  std::string spaced(text);
  std::ranges::replace_if(spaced, [](char c) { return c < '0' || c > '9'; }, ' ');
  std::vector<uint64_t> shape;
  for (const std::string_view part : split_at(spaced, ' ')) {
    if (!part.empty()) shape.push_back(whole_number(part).value_or(UINT64_MAX));
  }
  return shape;
}

StatisticsRow statistics_row(const StatisticsCells& cells, bool names_operators) {
  StatisticsRow row;
  if (names_operators) {
    row.execution = {clipped(cells.text({"optype"})), clipped(cells.text({"opname"})),
                     cells.whole({"taskid"}).value_or(0), cells.whole({"streamid"}),
                     cells.whole({"timestamp"}).value_or(0)};
    if (row.execution.name.empty()) throw InputError("it has no Op Name");
  }
  const std::string side = lower_case(cells.text({"inputoutput", "io"}));
  row.has_own_time = names_operators && !cells.text({"io"}).empty();
  if (side != "input" && side != "output")
    throw InputError(fmt::format("\"{}\" is neither input nor output", shortened(side)));
  row.slot = {side == "input" ? Role::input : Role::output, cells.whole({"slot", "index"}).value_or(0)};
  row.tensor = {.name = row.slot.name(),
                .role = row.slot.role,
                .dtype = element_type_named(cells.text({"datatype"})).dtype,
                .shape = csv_shape(cells.text({"shape"})),
                .layout = clipped(cells.text({"format"}))};
  const Reported reported{.min = cells.real({"minvalue"}),
                          .max = cells.real({"maxvalue"}),
                          .mean = cells.real({"avgvalue"}),
                          .l2 = cells.real({"l2normvalue", "l2norm"}),
                          .exact_min = signed_number(cells.text({"minvalue"})),
                          .exact_max = signed_number(cells.text({"maxvalue"})),
                          .nan = cells.whole({"nancount"}),
                          .posinf = cells.whole({"positiveinfcount"}),
                          .neginf = cells.whole({"negativeinfcount"})};
  row.contents = contents_from(reported, row.tensor.dtype, element_count(row.tensor.shape));
  if (const std::string_view checksum = cells.text({"md5value", "md5"}); checksum.size() == 32)
    row.contents.hash = "md5:" + lower_case(checksum);
  return row;
}

}  // namespace

void read_statistics(const Path& file, bool names_operators, ProcessWriter& writer,
                     const std::function<void(StatisticsRow)>& visit) {
  std::vector<std::string> headings;
  bool has_rows = false;
  TextInput input(file, &writer.progress());
  read_csv_rows(input, is_statistics_header, [&](const CsvRow& row) {
    // It comes again where tables were joined.
    if (is_statistics_header(row)) {
      headings.clear();
      for (const std::string& cell : row.cells) headings.push_back(plain_word(cell));
      return;
    }
    has_rows = true;
    try {
      visit(statistics_row(StatisticsCells(headings, row), names_operators));
    } catch (const InputError& error) {
      writer.complain(file, fmt::format("line {} is left out: {}", row.line, error.what()));
    }
  });
  if (headings.empty()) throw InputError("it has no header with the column Input/Output or IO");
  if (!has_rows && names_operators) throw InputError("it has a header, but no rows");
}

}  // namespace kautopsy::importers
