#include "report/text/number_text.h"

#include <algorithm>
#include <array>

#include "model/imported.h"
#include "report/text/cause_text.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

template <class Names, class Enum>
std::string_view name_among(const Names& names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.at(index) : "unknown";
}

std::string first_element_text(const Nonfinite& facts, const Tensor* tensor) {
  uint64_t index = facts.first_index.value_or(0);
  const bool has_axes =
      tensor != nullptr && tensor->shape.size() > 1 && std::ranges::count(tensor->shape, 0) == 0;
  if (tensor != nullptr && part_of(tensor->dtype) != tensor->dtype) index /= 2;
  std::vector<uint64_t> position(has_axes ? tensor->shape.size() : 1);
  for (size_t axis = position.size() - 1; axis > 0; --axis) {
    position[axis] = index % tensor->shape[axis];
    index /= tensor->shape[axis];
  }
  position.front() = index;
  return fmt::format("{}[{}]", facts.tensor, fmt::join(position, ", "));
}

std::string extent_text(const Nonfinite& facts) {
  const auto tensor = std::ranges::find(facts.tensors, facts.tensor, &Tensor::name);
  if (tensor != facts.tensors.end() && tensor->shape.empty()) return "in " + facts.tensor;
  if (!facts.first_index && facts.count <= 1) return "in " + facts.tensor;
  if (!facts.first_index) return fmt::format("in {} places of {}", facts.count, facts.tensor);
  const std::string element = first_element_text(facts, tensor != facts.tensors.end() ? &*tensor : nullptr);
  return facts.count == 1 ? "at " + element : fmt::format("in {} places, first at {}", facts.count, element);
}

std::string parameter_text(const Nonfinite& facts) {
  const auto tensor = std::ranges::find(facts.tensors, facts.tensor, &Tensor::name);
  return tensor != facts.tensors.end() ? labelled(", for the parameter ", tensor->label) : "";
}

const std::string& type_of(const analysis::TaskView& launch) {
  return launch.operation->type.empty() ? launch.op : launch.operation->type;
}

// Where an input has exploded, a mask only happens to be there too.
bool is_bystander(const analysis::Finding& finding, const Ancestor& ancestor) {
  const auto& facts = finding.incident.nonfinite;
  return ancestor.value == Special::neginf && facts && facts->value != Special::neginf && finding.culprit &&
         !explosion_text(type_of(*finding.culprit), *facts).empty();
}

std::string entry_text(const analysis::AncestorView& view) {
  const std::string who = view.task ? task_title(*view.task) : "a task whose record is lost";
  const std::string memory = view.memory ? allocation_title(*view.memory) : "its memory";
  switch (view.ancestor.source) {
    case Source::computed:
    case Source::spread: return "made by " + who;
    case Source::constant: return "a constant of " + who;
    case Source::scalar: return "passed as an argument to " + who;
    case Source::reinterpreted: return "the bits of another type, written by " + who;
    case Source::upload:
      if (view.task) return "uploaded by " + who;
      return view.memory ? fmt::format("which the host put into {}, made", memory)
                         : "which came from outside";
    case Source::fill: return "filled in by " + who;
    case Source::unwritten: return fmt::format("in a part that nothing had written of {}, made", memory);
    case Source::uninspected:
      return view.task ? fmt::format("which came unseen: the last to write there was {}, not judged,", who)
                       : fmt::format("which came into {} while inspection was off; that was made", memory);
    case Source::rewritten: return fmt::format("unless {} computed the same there again,", who);
    default: return "of unknown origin";
  }
}

std::string call_entry_text(Source source, const analysis::TaskView& launch) {
  const std::string who = title_with_line(launch);
  switch (source) {
    case Source::upload: return "which came from outside, and entered through " + who;
    case Source::uninspected:
      return "which came while operators were not inspected, and was first seen by " + who;
    case Source::unwritten: return "in memory that no operator had written since " + who;
    case Source::poison: return "the poison of memory that was left unwritten by " + who;
    case Source::handed_over: return "which another process had handed over, as a DataLoader's worker does";
    case Source::received: return "received through " + who;
    case Source::unknown:
      return fmt::format("which {}{} had saved for its backward pass", launch.operation->forward_op,
                         at_text(launch.forward));
    case Source::constant: return "filled in by " + who;
    case Source::scalar: return "passed as an argument to " + who;
    default:
      return "made by " + who + (launch.task.step ? fmt::format(" in step {}", *launch.task.step) : "");
  }
}

// An infinity that an operator has made is the likeliest reason.
std::string forebear_text(const analysis::Finding& finding) {
  for (const analysis::AncestorView& view : finding.ancestors) {
    const Source source = view.ancestor.source;
    if (!view.task || !view.task->is_framework() || view.ancestor.value == Special::nan ||
        source == Source::scalar || source == Source::unknown)
      continue;
    // That task has only been the first to see it.
    if (source == Source::uninspected)
      return fmt::format(", from the {} that {} held", name_of(view.ancestor.value), view.ancestor.tensor);
    return fmt::format(", from the {} of {}", name_of(view.ancestor.value), title_with_line(*view.task));
  }
  return "";
}

// A dump may not count them.
std::string amount_text(uint64_t count, Special value) {
  return fmt::format("{} {}", count != 0 ? std::to_string(count) : "some", name_of(value));
}

std::string extreme_text(DType dtype, double rounded, const std::optional<uint64_t>& exact) {
  if (exact)
    return dtype == DType::int64 ? fmt::to_string(static_cast<int64_t>(*exact)) : fmt::to_string(*exact);
  return is_floating(dtype) ? fmt::format("{:.6g}", rounded) : fmt::format("{:.0f}", rounded);
}

}  // namespace

std::string contents_text(DType dtype, const Contents& contents) {
  std::vector<std::string> parts;
  if (contents.is_unfinished) parts.emplace_back("UNFINISHED");
  const Statistics statistics = contents.statistics.value_or(Statistics{});
  for (const auto& [count, value] :
       {std::pair(statistics.nan, Special::nan), std::pair(statistics.posinf, Special::posinf),
        std::pair(statistics.neginf, Special::neginf)}) {
    if (count > 0) parts.push_back(amount_text(has_exact_counts(contents) || count > 1 ? count : 0, value));
  }
  const auto add_moment = [&](std::string_view name, double value, const std::string& text) {
    if (statistics.finite() > 0 && is_known(value)) parts.push_back(fmt::format("{} {}", name, text));
  };
  add_moment("min", statistics.min, extreme_text(dtype, statistics.min, statistics.exact_min));
  add_moment("max", statistics.max, extreme_text(dtype, statistics.max, statistics.exact_max));
  add_moment("mean", statistics.mean, fmt::format("{:.6g}", statistics.mean));
  add_moment("L2", statistics.l2, fmt::format("{:.6g}", statistics.l2));
  if (!hash_kind(contents.hash).empty()) parts.push_back(contents.hash);
  if (contents.is_recalled) parts.emplace_back("when an operator last wrote it");
  if (contents.is_saved) parts.emplace_back("saved");
  if (!contents.problem.empty() && contents.problem != uncounted_problem) parts.push_back(contents.problem);
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string_view name_of(Special value) { return name_among(std::array{"NaN", "+Inf", "-Inf"}, value); }

std::string_view name_of(Source source) {
  return name_among(std::array{"unknown", "computed", "spread", "constant", "scalar", "reinterpreted",
                               "upload", "fill", "unwritten", "uninspected", "overflow", "rewritten",
                               "poison", "received", "loss-scaling", "handed-over"},
                    source);
}

std::string_view name_of(Role role) {
  return name_among(std::array{"inout", "input", "output", "workspace", "parameter"}, role);
}

namespace {

std::string making_text(const analysis::Finding& finding, const Nonfinite& facts, const std::string& deed) {
  const bool is_operator = finding.culprit && !finding.culprit->is_kernel();
  const std::string reason = is_operator ? labelled(": ", reason_text(type_of(*finding.culprit), facts)) : "";
  const std::string explosion = is_operator ? explosion_text(type_of(*finding.culprit), facts) : "";
  if (!explosion.empty()) return fmt::format("{}: {}{}", explosion, deed, reason);
  return deed + reason + forebear_text(finding);
}

std::string deed_text(const analysis::Finding& finding, const Nonfinite& facts, const std::string& subject) {
  if (facts.source == Source::overflow) return subject + " overflowed, as its device signalled";
  const std::string what =
      fmt::format("{} {}", name_of(facts.value), extent_text(facts)) + parameter_text(facts);
  if (facts.was_in_input && finding.fate && finding.culprit && !finding.ancestors.empty() &&
      finding.ancestors.front().task) {
    const analysis::AncestorView& origin = finding.ancestors.front();
    return joined(
        {labelled("step ", finding.culprit->task.step),
         fmt::format("{} has {}{}, {}", finding.fate == Destination::loss ? "the loss" : "a gradient",
                     name_of(facts.value), at_text(finding.culprit->origin),
                     call_entry_text(origin.ancestor.source, *origin.task))},
        ": ");
  }
  if (facts.was_in_input) return fmt::format("{} was given {}", subject, what);
  switch (facts.source) {
    case Source::constant: {
      const bool has_source = !finding.culprit || finding.culprit->is_kernel();
      return fmt::format("{} stored {}; {}", subject, what,
                         has_source ? "its source has that constant" : "it fills in that constant");
    }
    case Source::scalar: return fmt::format("{} stored {}; an argument has that value", subject, what);
    case Source::reinterpreted:
      return fmt::format("{} stored {}; it writes the bits of another type there", subject, what);
    case Source::spread: {
      const auto same =
          std::ranges::find(finding.ancestors, facts.value,
                            [](const analysis::AncestorView& one) { return one.ancestor.value; });
      return fmt::format("{} computed {}; {}", subject, what,
                         same != finding.ancestors.end() ? ancestor_text(*same) : "its input was not finite");
    }
    case Source::poison: return fmt::format("{} left its output unwritten {}", subject, extent_text(facts));
    case Source::received:
      return fmt::format("{} met {}, from values that another process has sent", subject, what);
    case Source::uninspected:
      return fmt::format("{} is the first to have {}; the dump lacks its inputs", subject, what);
    case Source::upload: return fmt::format("{} brought in {}", subject, what);
    case Source::loss_scaling:
      return fmt::format("{} made {}; the loss is scaled, so that step is skipped", subject, what);
    default: return making_text(finding, facts, fmt::format("{} made {}", subject, what));
  }
}

}  // namespace

std::string nonfinite_message(const analysis::Finding& finding, const std::string& subject) {
  const auto& facts = finding.incident.nonfinite;
  if (!facts) return subject + " has values that are not finite";
  return joined({deed_text(finding, *facts, subject), rerun_text(finding),
                 finding.fate == Destination::discarded ? fate_text(finding) : ""},
                "; ");
}

std::string ancestor_text(const analysis::AncestorView& view) {
  const Ancestor& ancestor = view.ancestor;
  const bool is_call = view.task && view.task->is_framework();
  std::string entry = is_call ? call_entry_text(ancestor.source, *view.task) : entry_text(view);
  if (view.task && is_imported(*view.task->process) && ancestor.source == Source::uninspected)
    entry = "which nothing in the dump had made before " + view.task->op;
  if (auto place = view.place(); place && !is_call) {
    if (!place->file.empty()) place->function.clear();
    entry += " at " + location_text(*place);
  }
  for (const std::string_view loose_end : {"; that was made", ", made", ","}) {
    if (entry.ends_with(loose_end)) entry.resize(entry.size() - loose_end.size());
  }
  const std::string where = ancestor.first_index ? fmt::format(" at index {}", *ancestor.first_index) : "";
  return fmt::format("{} held {}{}, {}", ancestor.tensor, name_of(ancestor.value), where, entry);
}

void write_tensor_table(Lines& out, std::string_view indent, std::span<const Tensor> tensors) {
  constexpr size_t widest = 32;
  size_t name_width = 0;
  size_t type_width = 0;
  for (const Tensor& tensor : tensors) {
    if (!tensor.before && !tensor.after) continue;
    name_width = std::max(name_width, std::min(tensor.name.size(), widest));
    type_width = std::max(type_width, std::min(typed_shape_text(tensor).size(), widest));
  }
  for (const Tensor& tensor : tensors) {
    const auto add = [&](std::string_view moment, const Contents& contents) {
      std::string text = contents_text(tensor.dtype, contents);
      if (text.empty() && contents.statistics && contents.statistics->count > 0) text = "finite";
      out.add("{}{:<{}}  {:<3}  {:<{}}  {}", indent, tensor.name, name_width, moment,
              typed_shape_text(tensor), type_width, joined({text, labelled("for ", tensor.label)}, "; "));
    };
    if (tensor.before && tensor.role != Role::output) add("in", *tensor.before);
    if (tensor.after) add("out", *tensor.after);
  }
}

void write_ancestors(Lines& out, const analysis::Finding& finding) {
  const std::string message = nonfinite_message(finding, "");
  for (const analysis::AncestorView& ancestor : finding.ancestors) {
    const std::string text = ancestor_text(ancestor);
    if (message.find(text) == std::string::npos && !is_bystander(finding, ancestor.ancestor))
      out.add("  input     {}", text);
  }
}

void write_consequences(Lines& out, const analysis::Finding& finding) {
  if (finding.consequence_count == 0) return;
  out.add("  it spread through");
  for (const auto& [consequence, launch] : finding.consequences) {
    out.add("    {}: {} in {}", subject_of(launch), amount_text(consequence.count, consequence.value),
            consequence.tensor);
  }
  if (finding.consequence_count > finding.consequences.size())
    out.add("    {} launches in all", finding.consequence_count);
}

}  // namespace kautopsy::report
