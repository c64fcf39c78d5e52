#include "importers/ascend/names.h"

#include <cctype>
#include <cmath>

#include "base/csv.h"
#include "config/values.h"
#include "importers/formats/bounds.h"
#include "importers/formats/words.h"

namespace kautopsy::importers {
namespace {

constexpr size_t timestamp_digits = 16;

// Takes the array's part from the end.
bool take_slot(std::vector<std::string_view>& parts, FileName& file) {
  const auto side = std::ranges::find_if(parts.rbegin(), parts.rend(), [](std::string_view part) {
    return part == "input" || part == "output";
  });
  if (side == parts.rend()) return false;
  const std::span<const std::string_view> rest(side.base(), parts.end());
  const auto index = rest.empty() ? std::nullopt : whole_number(rest.front());
  if (!index) return false;
  file.slot = {*side == "input" ? Role::input : Role::output, *index};
  if (rest.size() > 1) file.format = rest[1];
  if (rest.size() > 2) file.dtype = rest[2];
  parts.resize(parts.size() - rest.size() - 1);
  return true;
}

std::optional<FileName> parse_reference_name(const std::vector<std::string_view>& parts) {
  if (parts.size() < 3 || parts.back().size() != timestamp_digits) return std::nullopt;
  const auto timestamp = whole_number(parts.back());
  const auto index = whole_number(parts[parts.size() - 2]);
  if (!timestamp || !index) return std::nullopt;
  return FileName{.execution = {.name = clipped({parts.front().begin(), parts[parts.size() - 3].end()}),
                                .timestamp = *timestamp},
                  .content = FileName::Content::reference,
                  .slot = {Role::output, *index}};
}

// A spreadsheet takes a short name for a number, and groups its digits or rounds it to 1.23457E+31.
std::optional<double> shown_number(std::string_view cell) {
  std::string number = without_number_styles(cell);
  if (std::ranges::count(number, ',') > 1) std::erase(number, ',');
  if (std::ranges::count(number, '.') > 1) std::erase(number, '.');
  std::ranges::replace(number, ',', '.');
  return real_number(number);
}

}  // namespace

std::optional<FileName> parse_file_name(std::string_view name) {
  std::vector<std::string_view> parts = split_at(name, '.');
  FileName file;
  const std::string extension = lower_case(parts.back());
  if (extension == "csv" || extension == "npy") {
    parts.pop_back();
    file.content = extension == "csv" ? FileName::Content::table : FileName::Content::array;
    if (extension == "npy" && !take_slot(parts, file)) return parse_reference_name(parts);
  } else if (!whole_number(extension) && take_slot(parts, file)) {
    file.content = FileName::Content::elements;
  }
  // The operator's name may be all digits, and later tools leave its dots in.
  size_t first_number = parts.size();
  while (first_number > 2 && whole_number(parts[first_number - 1])) --first_number;
  size_t time = first_number + 1;
  while (time < parts.size() && parts[time].size() < timestamp_digits) ++time;
  // Three numbers are a task, a stream and a time, however short that is.
  if (time >= parts.size() && parts.size() - first_number == 3) time = parts.size() - 1;
  if (time >= parts.size()) return std::nullopt;

  const auto number = [&](size_t index) { return whole_number(parts[index]).value_or(0); };
  const size_t task = time - std::min<size_t>(time - first_number, 2);
  Execution& execution = file.execution;
  execution = {clipped(parts[0]), clipped({parts[1].begin(), parts[task - 1].end()}), number(task)};
  if (time - task == 2) execution.stream = number(task + 1);
  execution.timestamp = number(time);
  if (parts.size() > time + 3) {
    execution.context = static_cast<uint32_t>(number(time + 2));
    execution.thread = static_cast<uint32_t>(number(time + 3));
  }
  return file;
}

bool may_be_shortened(std::string_view name) {
  constexpr size_t least_digits = 14;
  const std::string_view stem = name.substr(0, name.find('.'));
  const std::string_view suffix = name.substr(stem.size());
  if (suffix.empty())
    return stem.size() >= least_digits && stem.find_first_not_of("0123456789") == std::string_view::npos;
  return stem.size() == 32 &&
         std::ranges::all_of(stem, [](unsigned char c) { return std::isxdigit(c) != 0; }) &&
         (suffix == ".npy" || suffix == ".csv" || whole_number(suffix.substr(1)));
}

NameMapping::NameMapping(const Path& file, ProgressLine& progress) {
  constexpr size_t max_rounded = 1000;
  // Empty columns may come first.
  const auto original_in = [](const CsvRow& row) {
    for (size_t cell = 1; cell < row.cells.size(); ++cell) {
      if (!row.cells[cell - 1].empty() && parse_file_name(row.cells[cell])) return cell;
    }
    return size_t{0};
  };
  TextInput input(file, &progress);
  read_csv_rows(
      input,
      // A decimal comma can stand before the separator.
      [&](const CsvRow& row) {
        const size_t cell = original_in(row);
        return cell != 0 && row.cells[cell].find_first_of(";\t|") == std::string::npos;
      },
      [&](const CsvRow& row) {
        const size_t cell = original_in(row);
        if (cell == 0) return;
        const std::string& name = row.cells[cell - 1];
        originals_[name] = row.cells[cell];
        // A short name that is whole stands for no other.
        if (name.find_first_not_of("0123456789") == std::string::npos && !name.ends_with("0000000000"))
          return;
        if (const auto number = shown_number(name); number && rounded_.size() < max_rounded)
          rounded_.emplace_back(*number, row.cells[cell]);
      });
}

std::string NameMapping::original_of(const std::string& name) const {
  if (const auto found = originals_.find(name); found != originals_.end()) return found->second;
  constexpr double precision = 1e-5;
  const double exact = real_number(name).value_or(NAN);
  const auto is_meant = [&](const auto& row) { return std::abs(row.first - exact) <= precision * exact; };
  return std::ranges::count_if(rounded_, is_meant) == 1 ? std::ranges::find_if(rounded_, is_meant)->second
                                                        : "";
}

}  // namespace kautopsy::importers
