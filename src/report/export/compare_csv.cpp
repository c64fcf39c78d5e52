#include <fmt/format.h>

#include <cmath>

#include "report/export/csv.h"
#include "report/text/compare_data.h"
#include "report/text/compare_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr std::string_view comparison_header =
    "rank,step,launch_a,launch_b,op_a,op_b,module,phase,file,line,verdict,basis,tensor,input_error,error,"
    "tolerance,"
    "cosine,max_absolute_error,max_relative_error,max_ulps,share_beyond_0.001,share_beyond_0.005,worst_"
    "index\n";
constexpr std::string_view no_distance = ",,,,,,";

template <class Number>
std::string optional_cell(const std::optional<Number>& number) {
  return number ? fmt::to_string(*number) : "";
}

std::string place_cells(const analysis::Site& site) {
  const bool has_line = site.line && site.line->line != 0;
  return fmt::format("{},{},{},{}", text_cell(site.module.value_or("")), name_of(site.phase),
                     has_line ? text_cell(site.line->file) : "",
                     has_line ? fmt::to_string(site.line->line) : "");
}

std::string distance_cells(const numeric::Distance& distance) {
  const auto share = [&](uint64_t count) {
    return static_cast<double>(count) / static_cast<double>(distance.count);
  };
  return fmt::format("{},{},{},{},{},{},{}", optional_cell(distance.cosine()), distance.max_absolute,
                     distance.max_relative, distance.max_ulps, share(distance.beyond_a_thousandth),
                     share(distance.beyond_five_thousandths),
                     distance.worst ? fmt::to_string(distance.worst->index) : "");
}

}  // namespace

void write_csv(const std::function<void(std::string_view)>& write, const analysis::Comparison& comparison) {
  // Once for each site, since making text safe is the costly part.
  analysis::Both<std::vector<std::pair<std::string, std::string>>> cells;
  for (const size_t side : {0, 1}) {
    for (const analysis::Site& site : comparison.runs.at(side).sites)
      cells.at(side).emplace_back(text_cell(site.op), place_cells(site));
  }
  std::string pending(comparison_header);
  const auto end_row = [&] {
    if (pending.size() > 64 * kibibyte) write(std::exchange(pending, {}));
  };
  const auto add_pair = [&](const analysis::MatchedPair& pair) {
    const auto& [a, b] = pair.launches;
    const bool has_tensor =
        pair.basis == analysis::Basis::statistics || pair.basis == analysis::Basis::elements;
    pending += fmt::format(
        "{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n",
        optional_cell(comparison.processes.at(pair.process)[1]->rank), optional_cell(pair.step), a.launch,
        b.launch, cells[0].at(a.site).first, cells[1].at(b.site).first, cells[1].at(b.site).second,
        name_of(pair.agreement), name_of(pair.basis),
        has_tensor ? text_cell(comparison.tensor_names.at(pair.tensor)) : "", pair.input_error, pair.error,
        pair.tolerance,
        pair.distance ? distance_cells(comparison.distances.at(*pair.distance)) : std::string(no_distance));
    end_row();
  };
  const auto add_unmatched = [&](const analysis::UnmatchedLaunch& lone) {
    const auto& [op, place] = cells.at(lone.side).at(lone.launch.site);
    const auto in_its_column = [&](const std::string& cell) {
      return lone.side == 0 ? cell + "," : "," + cell;
    };
    pending +=
        fmt::format("{},{},{},{},{},unmatched,,,,,,{}\n", optional_cell(lone.rank), optional_cell(lone.step),
                    in_its_column(fmt::to_string(lone.launch.launch)), in_its_column(op), place, no_distance);
    end_row();
  };
  for_each_row(comparison, add_pair, add_unmatched);
  write(pending);
}

}  // namespace kautopsy::report
