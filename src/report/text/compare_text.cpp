#include "report/text/compare_text.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"

namespace kautopsy::report {
namespace {

constexpr size_t most_lines_in_a_list = 8;

std::string site_text(const analysis::Site& site) {
  const std::string module = site.module && !site.module->empty() ? *site.module + ": " : "";
  const std::string line = site.line && site.line->line != 0
                               ? fmt::format(" at {}:{}", path_text(site.line->file), site.line->line)
                               : "";
  return fmt::format("{}{}{}{}", module, site.op, line, site.phase == Phase::backward ? " (backward)" : "");
}

std::string share_text(uint64_t part, uint64_t whole) {
  return fmt::format("{:.3g}%",
                     100 * static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1)));
}

void write_distance(Lines& out, const Tensor& tensor, const numeric::Distance& distance, bool is_exact) {
  const auto cosine = distance.cosine();
  out.add("      cosine {}, largest error {:.4g}, relative {:.4g}, in last places {:.4g}",
          cosine ? fmt::format("{:.7g}", *cosine) : "undefined", distance.max_absolute, distance.max_relative,
          distance.max_ulps);
  out.add("      {} of {} elements differ: {} by over 0.1%, {} by over 0.5%", distance.differing,
          distance.count, share_text(distance.beyond_a_thousandth, distance.count),
          share_text(distance.beyond_five_thousandths, distance.count));
  const auto write_element = [&](std::string_view label, const numeric::Distance::Element& element,
                                 std::string_view more) {
    out.add("      {} at {}: {:.9g} in A, {:.9g} in B{}", label, tensor_element_text(tensor, element.index),
            element.reference, element.other, more);
  };
  if (distance.worst) write_element("worst", *distance.worst, "");
  if (distance.first && is_exact)
    write_element("first", *distance.first, fmt::format(", the bits {:#x} differ", distance.first_bits));
}

void write_tensor_row(Lines& out, const analysis::TensorComparison& row, bool is_exact, bool is_detailed) {
  const auto& [a, b] = row.tensors;
  const Tensor shown = b.value_or(a.value_or(Tensor{}));
  std::string state = "error " + measured_error_text(row.error, row.basis);
  if (row.basis == analysis::Basis::statistics && row.error == 0) state = "equal statistics";
  if (row.is_reordered) state = "the same values in another order";
  if (row.basis == analysis::Basis::hashes) state = "identical";
  if (row.basis == analysis::Basis::nothing) state = "not compared";
  if (row.is_cropped) state += " in the part that both have";
  if (!a || !b) state = a ? "only in A" : "only in B";
  out.add("  {:<9} {}  {}{}  {}", row.is_output ? "output" : "input", shown.name,
          a && typed_shape_text(*a) != typed_shape_text(shown) ? typed_shape_text(*a) + " and " : "",
          typed_shape_text(shown), state);
  if (row.basis == analysis::Basis::hashes || !is_detailed) return;
  for (const size_t side : {0, 1}) {
    const auto& tensor = row.tensors.at(side);
    if (!tensor) continue;
    if (const auto& contents = row.is_output ? tensor->after : tensor->before)
      out.add("      {}  {}", "AB"[side], contents_text(tensor->dtype, *contents));
  }
  if (row.distance) write_distance(out, shown, *row.distance, is_exact);
}

void write_details(Lines& out, const analysis::Divergence& divergence,
                   const analysis::Comparison& comparison) {
  std::string last_place;
  for (const size_t side : {1, 0}) {
    const auto& launch = divergence.launches.at(side);
    if (!launch) continue;
    const analysis::CallSite& origin = launch->site();
    if (std::exchange(last_place, own_line_text(origin)) != own_line_text(origin))
      write_place(out, side == 0 ? "in A" : "in B", origin);
  }
  if (const auto& related = divergence.related)
    write_place(out, divergence.reason == analysis::Reason::seed ? "used" : "from", *related->origin);
  const analysis::MatchedPair& pair = comparison.pairs.at(divergence.pair);
  out.add("  shows in  launch {} of A and {} of B, {}", pair.launches[0].launch, pair.launches[1].launch,
          comparison.runs[1].sites.at(pair.launches[1].site).op);
  for (const analysis::TensorComparison& row : divergence.tensors) {
    const std::optional<Tensor>& in_b = row.tensors[1];
    const bool is_named = in_b && in_b->name == divergence.tensor;
    write_tensor_row(out, row, comparison.is_exact, row.is_output || is_named);
  }
  if (!comparison.is_exact && pair.tolerance > 0 && std::isfinite(pair.tolerance))
    out.add("  rounding explains an error of up to {} in that output", error_text(pair.tolerance));
  if (divergence.is_certain) return;
  out.add("  {}",
          divergence.reason == analysis::Reason::other_operator
              ? "the runs have other operators from here to that launch, so any of those may be at fault"
              : "what was recorded of its inputs cannot clear them, so it may only have inherited the error");
}

void write_unmatched(Lines& out, const analysis::Comparison& comparison, uint8_t side) {
  // By operator and line, since each layer repeats them.
  std::map<std::pair<std::string_view, uint32_t>, size_t> known;
  std::vector<std::pair<const analysis::Site*, uint64_t>> groups;
  uint64_t total = 0;
  for (const analysis::UnmatchedLaunch& launch : comparison.unmatched) {
    if (launch.side != side) continue;
    const analysis::Site& site = comparison.runs.at(side).sites.at(launch.launch.site);
    const auto [found, is_new] = known.try_emplace({site.op, site.line ? site.line->line : 0}, groups.size());
    if (is_new) groups.emplace_back(&site, 0);
    ++groups[found->second].second;
    ++total;
  }
  if (total == 0) return;
  out.add("kautopsy: {} only in {}", counted(total, "launch is", "launches are"), "AB"[side]);
  for (const auto& [site, count] : std::span(groups).first(std::min(groups.size(), most_lines_in_a_list)))
    out.add("  {}{}", site_text(*site), count > 1 ? fmt::format(", and {} more from there", count - 1) : "");
  if (groups.size() > most_lines_in_a_list) out.add("  and others; --launches lists them all");
}

void write_pairs(Lines& out, const analysis::Comparison& comparison) {
  constexpr std::string_view columns = "{:>5} {:>5} {:>8} {:>8}  {:<10} {:>8} {:>8} {:>8}  {}";
  const auto number = [](const auto& value) { return value ? fmt::to_string(*value) : ""; };
  out.add(columns, "rank", "step", "A", "B", "", "inputs", "output", "rounding", "");
  for_each_row(
      comparison,
      [&](const analysis::MatchedPair& pair) {
        const auto figure = [&](double error) {
          return pair.basis == analysis::Basis::hashes ? "" : error_text(error);
        };
        out.add(columns, number(comparison.processes.at(pair.process)[1]->rank), number(pair.step),
                pair.launches[0].launch, pair.launches[1].launch, name_of(pair.agreement),
                figure(pair.input_error), figure(pair.error), figure(pair.tolerance),
                site_text(comparison.runs[1].sites.at(pair.launches[1].site)));
      },
      [&](const analysis::UnmatchedLaunch& lone) {
        const std::string launch = fmt::to_string(lone.launch.launch);
        out.add(columns, number(lone.rank), number(lone.step), lone.side == 0 ? launch : "",
                lone.side == 1 ? launch : "", "unmatched", "", "", "",
                site_text(comparison.runs.at(lone.side).sites.at(lone.launch.site)));
      });
}

template <class Item, class Text>
void write_few(Lines& out, std::string_view label, std::span<const Item> items, const Text& text) {
  for (const Item& item : items.first(std::min(items.size(), most_lines_in_a_list)))
    out.add("kautopsy: {}: {}", label, text(item));
  if (items.size() > most_lines_in_a_list)
    out.add("kautopsy: {}: {} more, which --json lists", label, items.size() - most_lines_in_a_list);
}

void write_next(Lines& out, const analysis::Comparison& comparison) {
  const auto& wanted = comparison.rerecording;
  if (!wanted) return;
  const bool is_settled = !comparison.divergences.empty() && comparison.divergences.front().is_certain;
  std::string_view aim =
      is_settled ? "to see the elements" : "statistics alone cannot decide; to compare the elements";
  if (wanted->launches[0].empty())
    aim = "if a batch, padding or a cache explains the shapes, to compare what both runs have";
  const std::vector<std::string> commands = next_commands(comparison);
  if (commands.empty()) {
    out.add("kautopsy: {}, record or dump both again with tensors", aim);
    return;
  }
  out.add("kautopsy: {}, record them again, each in its own environment:", aim);
  for (const std::string& command : commands) out.add("    {}", command);
}

void write_counts(Lines& out, const analysis::Comparison& comparison) {
  std::vector<std::string> counts;
  for (uint8_t index = 0; index <= static_cast<uint8_t>(analysis::Agreement::diverged); ++index) {
    const auto agreement = static_cast<analysis::Agreement>(index);
    if (const uint64_t count = comparison.count(agreement); count > 0)
      counts.push_back(fmt::format("{} {}", count, name_of(agreement)));
  }
  out.add("kautopsy: A is {}, B is {}; {} matched: {}", path_text(comparison.runs[0].folder),
          path_text(comparison.runs[1].folder), counted(comparison.pairs.size(), "launch", "launches"),
          fmt::join(counts, ", "));
}

}  // namespace

void for_each_row(const analysis::Comparison& comparison,
                  const std::function<void(const analysis::MatchedPair&)>& on_pair,
                  const std::function<void(const analysis::UnmatchedLaunch&)>& on_unmatched) {
  size_t next = 0;
  for (const analysis::UnmatchedLaunch& launch : comparison.unmatched) {
    for (; next < launch.next_pair; ++next) on_pair(comparison.pairs.at(next));
    on_unmatched(launch);
  }
  for (; next < comparison.pairs.size(); ++next) on_pair(comparison.pairs[next]);
}

void write_comparison(Lines& out, const analysis::Comparison& comparison, bool with_launches) {
  using analysis::Divergence;
  if (with_launches) write_pairs(out, comparison);
  write_few(out, "setting", std::span(comparison.settings), setting_message);
  write_few(out, "shapes", std::span(comparison.shape_notes),
            [&](const analysis::ShapeNote& note) { return shape_message(note, comparison); });
  constexpr std::array styles{Style::good, Style::good, Style::warning, Style::error};
  out.add_styled({{Style::plain, "kautopsy: "},
                  {styles.at(static_cast<size_t>(comparison.outcome())), outcome_message(comparison)}});
  std::span<const Divergence> doubts = comparison.doubts;
  if (!comparison.divergences.empty()) {
    const Divergence& first = comparison.divergences.front();
    write_details(out, first, comparison);
    write_few(out, "also diverges", std::span(comparison.divergences).subspan(1),
              [&](const Divergence& one) { return divergence_message(one, comparison); });
    // Doubts after the first divergence mostly follow from it.
    doubts = {doubts.begin(),
              std::ranges::find_if(doubts, [&](const Divergence& doubt) { return doubt.pair > first.pair; })};
  }
  write_few(out, "undecided", doubts, [&](const Divergence& one) { return doubt_message(one, comparison); });
  const auto drifted =
      std::ranges::find(comparison.pairs, analysis::Agreement::drifted, &analysis::MatchedPair::agreement);
  if (drifted != comparison.pairs.end() && comparison.divergences.empty()) {
    const std::optional<uint64_t> step = drifted->step;
    const std::string growth =
        std::isinf(drifted->input_error) || std::isinf(drifted->error)
            ? "the tensors differ in size, or in which numbers are finite"
            : fmt::format("an error of {} in the inputs became {}", error_text(drifted->input_error),
                          error_text(drifted->error));
    out.add("kautopsy: drifted: first {}{}, where {}", step ? fmt::format("in step {}, ", *step) : "",
            site_text(comparison.runs[1].sites.at(drifted->launches[1].site)), growth);
  }
  write_few(out, "note", std::span(comparison.remarks), remark_message);
  write_few(out, "note", std::span(comparison.unused_names), [&](const std::string& name) {
    return fmt::format("--map names {}, which {} does not have", name, "AB"[comparison.mapped_side]);
  });
  for (const uint8_t side : {uint8_t{0}, uint8_t{1}}) write_unmatched(out, comparison, side);
  write_few(out, "unchecked", std::span(comparison.unchecked), [](const Unchecked& entry) {
    return entry.op.empty() ? entry.reason : entry.op + ": " + entry.reason;
  });
  write_next(out, comparison);
  write_counts(out, comparison);
}

}  // namespace kautopsy::report
