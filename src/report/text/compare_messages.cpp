// The sentences about a comparison.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "config/values.h"
#include "model/module_calls.h"
#include "report/text/compare_text.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"
#include "report/text/values.h"

namespace kautopsy::report {
namespace {

using analysis::Agreement;
using analysis::Basis;
using analysis::Comparison;
using analysis::Divergence;

constexpr analysis::Both<char> run_letters{'A', 'B'};

const analysis::TensorComparison* row_named(const Divergence& divergence, bool is_output) {
  const analysis::TensorComparison* found = nullptr;
  for (const analysis::TensorComparison& row : divergence.tensors) {
    const auto& tensor = row.tensors[1] ? row.tensors[1] : row.tensors[0];
    if (row.is_output != is_output || !tensor) continue;
    if (tensor->name == divergence.tensor) return &row;
    if (is_output && (found == nullptr || row.error > found->error)) found = &row;
  }
  return found;
}

std::string special_clause(const analysis::TensorComparison& row) {
  for (const size_t side : {1, 0}) {
    const Statistics own = statistics_in(row, side).value_or(Statistics{});
    const Statistics other = statistics_in(row, 1 - side).value_or(Statistics{});
    for (const auto& [name, count] :
         {std::pair("NaN", &Statistics::nan), {"+Inf", &Statistics::posinf}, {"-Inf", &Statistics::neginf}}) {
      if (own.*count > 0 && other.*count == 0)
        return fmt::format("has {} only in {}", name, run_letters.at(side));
    }
  }
  return "differs in shape";
}

// "differs by 12%"
std::string differs_clause(const analysis::TensorComparison* row, bool is_exact) {
  if (row == nullptr) return "differs";
  const std::optional<Tensor>& a = row->tensors[0];
  const std::optional<Tensor>& b = row->tensors[1];
  if (!a || !b) return "differs";
  if (a->shape != b->shape && !row->is_cropped && (std::isinf(row->error) || row->is_reordered)) {
    return fmt::format("has the shape [{}] in A and [{}] in B", fmt::join(a->shape, ", "),
                       fmt::join(b->shape, ", "));
  }
  if (std::isinf(row->error)) return special_clause(*row);
  if (row->is_reordered) return "has the same values in another order";
  if (is_exact && row->distance && row->distance->first) {
    return fmt::format("differs first at {}, in bit {}", tensor_element_text(*b, row->distance->first->index),
                       std::bit_width(row->distance->first_bits) - 1);
  }
  if (row->basis == Basis::nothing || row->error < 1e-20) return "differs";
  return fmt::format("differs by {}{}", measured_error_text(row->error, row->basis),
                     row->is_cropped ? " in the part that both runs have" : "");
}

std::string output_clause(const Divergence& divergence, bool is_exact) {
  const analysis::TensorComparison* row = row_named(divergence, true);
  if (row == nullptr) return "its output differs";
  const auto& tensor = row->tensors[1] ? row->tensors[1] : row->tensors[0];
  return fmt::format("its {} {}", tensor ? tensor->name : "output", differs_clause(row, is_exact));
}

std::string arguments_clause(const Divergence& divergence) {
  std::vector<std::string> parts;
  for (const analysis::ArgumentPair& positions :
       std::span(divergence.arguments).first(std::min<size_t>(3, divergence.arguments.size()))) {
    const auto [name, values] = argument_texts(divergence, positions);
    parts.push_back(fmt::format("{} is {} in A and {} in B", name, values[0].value_or("not given"),
                                values[1].value_or("not given")));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string dtype_clause(const Divergence& divergence) {
  const auto& [a, b] = divergence.launches;
  for (size_t back = 1; a && b && back <= std::min(a->tensors.size(), b->tensors.size()); ++back) {
    const DType first = a->tensors[a->tensors.size() - back].dtype;
    const DType second = b->tensors[b->tensors.size() - back].dtype;
    if (first != second)
      return fmt::format("{} in A and {} in B", kautopsy::name_of(first), kautopsy::name_of(second));
  }
  return "other dtypes in A and B";
}

std::string operand_clause(const Divergence& divergence) {
  const auto& b = divergence.launches[1];
  const bool is_in_b = b && std::ranges::count(b->tensors, divergence.tensor, &Tensor::name) > 0;
  return fmt::format("{} is given only in {}", divergence.tensor, is_in_b ? 'B' : 'A');
}

std::string source_clause(const Divergence& divergence) {
  if (divergence.related)
    return fmt::format("; {} got it from {}", run_letters.at(divergence.related_side),
                       title_with_line(*divergence.related));
  return divergence.reason == analysis::Reason::input && divergence.is_certain
             ? "; no recorded launch made it, unless as a part of its result"
             : "";
}

std::string sizes_clause(const Divergence& divergence) {
  const auto& [a, b] = divergence.launches;
  if (!a || !b || a->task.global_size == b->task.global_size) return "";
  return fmt::format("; its global size is {} in A and {} in B", fmt::join(a->task.global_size, " x "),
                     fmt::join(b->task.global_size, " x "));
}

std::string shown_at(const Divergence& divergence, const Comparison& comparison) {
  const analysis::Site& site =
      comparison.runs[1].sites.at(comparison.pairs.at(divergence.pair).launches[1].site);
  return fmt::format("the {} of the next {} {}", divergence.tensor, site.op,
                     differs_clause(row_named(divergence, false), comparison.is_exact));
}

std::string reason_clause(const Divergence& divergence, const Comparison& comparison) {
  const std::string output = output_clause(divergence, comparison.is_exact);
  const std::string input = differs_clause(row_named(divergence, false), comparison.is_exact);
  const auto& a = divergence.launches[0];
  switch (divergence.reason) {
    case analysis::Reason::computation:
      return fmt::format("{}, but {}{}",
                         comparison.pairs.at(divergence.pair).input_error == 0 && divergence.is_certain
                             ? "has the same inputs"
                             : "has inputs that agree",
                         output, sizes_clause(divergence));
    case analysis::Reason::argument:
      return fmt::format("has another argument: {}", arguments_clause(divergence));
    case analysis::Reason::operand: return fmt::format("has other operands: {}", operand_clause(divergence));
    case analysis::Reason::other_operator:
      return fmt::format(
          "stands where A has {}{}, and {}", divergence.ends_span ? "the launches up to " : "",
          a ? title_with_line(*a) : "another operator",
          row_named(divergence, false) != nullptr
              ? shown_at(divergence, comparison)
              : "the result " + differs_clause(row_named(divergence, true), comparison.is_exact));
    case analysis::Reason::unmatched:
      return fmt::format("runs only in {}, so {}", a ? 'A' : 'B', shown_at(divergence, comparison));
    case analysis::Reason::weight:
      return fmt::format("has another weight: its {} {}{}", divergence.tensor, input,
                         source_clause(divergence));
    case analysis::Reason::input:
      return fmt::format("has another input: its {} {}{}", divergence.tensor, input,
                         source_clause(divergence));
    case analysis::Reason::view:
      return fmt::format("gets its {} in another order{}", divergence.tensor, source_clause(divergence));
    case analysis::Reason::seed:
      return fmt::format(
          "draws other random numbers, so the seeds or the generators differ{}",
          divergence.related ? "; they are first used by " + title_with_line(*divergence.related) : "");
    case analysis::Reason::dtype: return fmt::format("works in {}, and {}", dtype_clause(divergence), output);
    case analysis::Reason::shape: return fmt::format("has tensors of other shapes, and {}", output);
    case analysis::Reason::received:
      return fmt::format("has other data in {}, which came from another rank or from outside",
                         divergence.tensor);
  }
  return "differs";
}

std::string open_clause(const Comparison& comparison) {
  std::vector<std::string> parts;
  if (const uint64_t count = comparison.count(Agreement::undecided); count > 0)
    parts.push_back(fmt::format("{} could not be decided", count));
  if (const uint64_t count = comparison.count(Agreement::drifted); count > 0)
    parts.push_back(fmt::format("in {}, rounding errors have grown too large to tell", count));
  if (!comparison.unchecked.empty()) parts.emplace_back("not everything could be compared");
  return fmt::format("{}", fmt::join(parts, ", and "));
}

}  // namespace

std::string_view name_of(Agreement agreement) {
  constexpr std::array names{"identical", "close",     "harmless", "drifted",
                             "undecided", "inherited", "diverged"};
  return names.at(static_cast<size_t>(agreement));
}

std::string_view name_of(Basis basis) {
  constexpr std::array names{"nothing", "hashes", "statistics", "elements"};
  return names.at(static_cast<size_t>(basis));
}

std::string_view name_of(analysis::Reason reason) {
  constexpr std::array names{"computation", "argument", "operand", "other-operator", "unmatched", "weight",
                             "input",       "view",     "seed",    "dtype",          "shape",     "received"};
  return names.at(static_cast<size_t>(reason));
}

std::string_view name_of(analysis::Outcome outcome) {
  constexpr std::array names{"identical", "agree", "undecided", "diverged"};
  return names.at(static_cast<size_t>(outcome));
}

std::string error_text(double error) {
  if (std::isinf(error)) return "no bound";
  if (error >= 0.995) return fmt::format("{:.0f}%", 100 * error);
  return error >= 1e-4 ? fmt::format("{:.2g}%", 100 * error) : fmt::format("{:.2g}", error);
}

std::string measured_error_text(double error, Basis basis) {
  if (std::isinf(error)) return "beyond measure";
  return (basis == Basis::statistics ? "at least " : "") + error_text(error);
}

std::vector<uint64_t> coordinates_of(const Tensor& tensor, uint64_t index) {
  std::vector<uint64_t> coordinates(tensor.shape.size());
  if (part_of(tensor.dtype) != tensor.dtype) index /= 2;
  for (size_t end = coordinates.size(); end > 0 && tensor.shape[end - 1] != 0; --end) {
    coordinates[end - 1] = index % tensor.shape[end - 1];
    index /= tensor.shape[end - 1];
  }
  return coordinates;
}

std::string tensor_element_text(const Tensor& tensor, uint64_t index) {
  return fmt::format("[{}]", fmt::join(coordinates_of(tensor, index), ", "));
}

std::optional<Statistics> statistics_in(const analysis::TensorComparison& row, size_t side) {
  const auto& tensor = row.tensors.at(side);
  if (!tensor) return std::nullopt;
  const auto& contents = row.is_output ? tensor->after : tensor->before;
  return contents ? contents->statistics : std::nullopt;
}

ArgumentTexts argument_texts(const Divergence& divergence, const analysis::ArgumentPair& positions) {
  ArgumentTexts texts;
  for (const size_t side : {0, 1}) {
    const auto& launch = divergence.launches.at(side);
    const auto& position = positions.at(side);
    if (!launch || !position) continue;
    const analysis::ArgumentView& view = launch->arguments.at(*position);
    texts.name = view.parameter.name;
    const bool is_text = view.argument.kind == ArgumentKind::text;
    texts.values.at(side) =
        shortened(is_text ? view.argument.bytes : value_text(view.parameter, view.argument.bytes));
  }
  return texts;
}

std::string divergence_message(const Divergence& divergence, const Comparison& comparison) {
  return fmt::format("{}{} {}", divergence.is_certain ? "" : "at or before ",
                     title_with_context(divergence.launch()), reason_clause(divergence, comparison));
}

std::string doubt_message(const Divergence& doubt, const Comparison& comparison) {
  const analysis::MatchedPair& pair = comparison.pairs.at(doubt.pair);
  const analysis::TensorComparison* output = row_named(doubt, true);
  std::string why = "that is more than rounding usually explains, though not more than it can";
  if (doubt.reason == analysis::Reason::argument || doubt.reason == analysis::Reason::operand)
    why = fmt::format("{}, and {}", output_clause(doubt, comparison.is_exact), why);
  if (pair.error <= pair.tolerance) why = "what was recorded cannot show whether that matters";
  if (doubt.reason == analysis::Reason::input)
    why = "rounding in launches that were not recorded could explain that";
  if (doubt.reason == analysis::Reason::computation && output != nullptr) {
    if (output->error > 1000 * pair.tolerance && !doubt.launch().is_framework())
      why = "that may be garbage in a part that the kernel leaves alone";
    if (output->is_reordered && output->basis != Basis::elements) why = "or only the signs of zeros differ";
  }
  if (doubt.may_be_unmapped)
    why = "the last result of its module agrees, so the runs may only lay that tensor out otherwise";
  if (pair.basis == Basis::nothing ||
      (comparison.is_exact && pair.basis == Basis::statistics && pair.error == 0))
    return title_with_context(doubt.launch()) + " cannot be compared with what the runs have of its output";
  return fmt::format("{} {}; {}", title_with_context(doubt.launch()), reason_clause(doubt, comparison), why);
}

std::string shape_message(const analysis::ShapeNote& note, const Comparison& comparison) {
  const char longer = run_letters.at(note.longer_side);
  const char shorter = run_letters.at(1 - note.longer_side);
  const std::string_view noun = note.cause == analysis::ShapeCause::rows ? "row" : "position";
  std::string part = note.count == 1 ? fmt::format("{} {}", noun, note.first)
                                     : fmt::format("{}s {} to {}", noun, note.first, note.last);
  if (note.last - note.first >= note.count) {
    part = fmt::format("{}s {}, {} and so on", noun, note.first,
                       note.first + ((note.last - note.first) / (note.count - 1)));
  }
  const std::string what =
      note.cause == analysis::ShapeCause::cache
          ? fmt::format("{} keeps a cache, so it has only the newest positions of {}", shorter, longer)
          : fmt::format("{} has only {} of {}", shorter, part, longer);
  const analysis::Site& site = comparison.runs[1].sites.at(note.layer.site);
  return fmt::format("{}the input of {} is [{}] in A and [{}] in B: {}, and the rest is not compared",
                     note.rank ? fmt::format("on rank {}, ", *note.rank) : "",
                     site.module.value_or("").empty() ? site.op : "module " + site.module.value_or(""),
                     fmt::join(note.shapes[0], ", "), fmt::join(note.shapes[1], ", "), what);
}

std::string setting_message(const analysis::SettingDifference& setting) {
  return fmt::format("{} is {} in A and {} in B", setting.name,
                     shortened(setting.values[0].value_or("not set")),
                     shortened(setting.values[1].value_or("not set")));
}

std::string remark_message(const analysis::Remark& remark) {
  const Divergence& first = remark.first;
  const std::string place = title_with_context(first.launch());
  if (remark.reason == analysis::Reason::dtype && !remark.is_made_up_for)
    return fmt::format("{} with {}, first {}", counted(remark.count, "launch", "launches"),
                       dtype_clause(first), place);
  std::string what = fmt::format("its {} differs", first.tensor);
  if (remark.reason == analysis::Reason::argument) what = arguments_clause(first);
  if (remark.reason == analysis::Reason::operand) what = operand_clause(first);
  if (remark.reason == analysis::Reason::seed) what = "it draws other random numbers";
  if (remark.reason == analysis::Reason::unmatched)
    what = fmt::format("it runs only in {}", first.launches[0] ? 'A' : 'B');
  if (remark.is_made_up_for) what += ", and later launches make up for that";
  if (remark.is_unused && !remark.is_made_up_for)
    what += remark.combines_rows ? ", since it combines rows that only one run has"
                                 : ", but no module was seen to use its result";
  return fmt::format("{}: {}{}", place, what,
                     remark.count > 1 ? fmt::format(" ({} times)", remark.count) : "");
}

std::string outcome_message(const Comparison& comparison) {
  const std::string launches = counted(comparison.pairs.size(), "matched launch", "matched launches");
  switch (comparison.outcome()) {
    case analysis::Outcome::diverged:
      return "first divergence: " + divergence_message(comparison.divergences.front(), comparison);
    case analysis::Outcome::undecided:
      return fmt::format("undecided: of {}, none is known to diverge, but {}", launches,
                         open_clause(comparison));
    case analysis::Outcome::identical:
      return fmt::format("no divergence: the results of {} are identical", launches);
    case analysis::Outcome::agree: break;
  }
  const auto by_statistics = std::ranges::count_if(comparison.pairs, [](const analysis::MatchedPair& pair) {
    return pair.basis == Basis::statistics && pair.lacks_tensors();
  });
  const uint64_t drifted = comparison.count(Agreement::drifted);
  const std::string but =
      drifted > 0 ? fmt::format(", though {} of them amplify rounding too much to be judged", drifted) : "";
  if (by_statistics == 0)
    return fmt::format("no divergence: the results of {} agree within rounding{}", launches, but);
  return fmt::format(
      "no divergence in the statistics of {}{}; in {}, statistics cannot show whether each element "
      "agrees",
      launches, but, by_statistics);
}

std::vector<std::string> next_commands(const Comparison& comparison) {
  const auto& wanted = comparison.rerecording;
  if (!wanted || comparison.runs[0].command.empty() || comparison.runs[1].command.empty()) return {};
  std::vector<std::string> commands;
  analysis::Both<std::string> folders;
  for (const size_t side : {0, 1}) {
    const analysis::ComparedRun& run = comparison.runs.at(side);
    std::vector<std::string> ranges;
    std::ranges::transform(wanted->launches.at(side), std::back_inserter(ranges), range_text);
    const auto& rank = wanted->rank.at(side);
    const bool has_modules = std::ranges::any_of(
        run.sites, [](const analysis::Site& site) { return site.op.starts_with(module_call_prefix); });
    const std::string base = path_text(std::filesystem::weakly_canonical(run.folder)) + "-tensors";
    std::string folder = base;
    for (int number = 2; std::filesystem::exists(folder); ++number)
      folder = fmt::format("{}-{}", base, number);
    folders.at(side) = shell_word(folder);
    commands.push_back(
        fmt::format("kautopsy run -o {} --tensors{}{}{}{}{} -- {}", folders.at(side),
                    run.is_simulated ? " --simulate" : "", has_modules ? " --level module" : "",
                    rank ? fmt::format(" --ranks {}", *rank) : "", ranges.empty() ? "" : " --launches ",
                    fmt::join(ranges, ","), shell_words(run.command)));
  }
  commands.push_back(
      fmt::format("kautopsy compare {}{} {}", comparison.is_exact ? "--exact " : "", folders[0], folders[1]));
  return commands;
}

}  // namespace kautopsy::report
