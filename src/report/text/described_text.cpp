#include "report/text/described_text.h"

#include <algorithm>

#include "model/imported.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/values.h"

namespace kautopsy::report {
namespace {

constexpr size_t shown_words = 32;
constexpr size_t shown_tiling_bytes = 128;

std::string code_text(int64_t code) {
  return code > 9 ? fmt::format("{0} ({0:#x})", code) : fmt::to_string(code);
}

std::string joined(std::vector<std::string> parts) {
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string phase_text(const Task& task) {
  return joined(
      {task.step ? fmt::format("step {}", *task.step) : "", task.range.empty() ? "" : "in " + task.range});
}

std::string typed_text(const Tensor& tensor) {
  return fmt::format("{}[{}]", kautopsy::name_of(tensor.dtype), fmt::join(tensor.shape, ", "));
}

void write_field(Lines& out, std::string_view label, const std::string& text) {
  if (!text.empty()) out.add("  {:<9} {}", label, text);
}

void write_operator(Lines& out, const Description& task) {
  const Operator& op = task.op;
  write_field(out, "operator", joined({op.name, op.type.empty() ? "" : "of type " + op.type}));
  write_field(out, "fuses", joined(op.originals));
  write_field(out, "about", task.text);
  write_field(
      out, "kernel",
      joined({task.kernel, task.start_address != 0 ? fmt::format("starts at {:#x}", task.start_address) : "",
              task.core_type.empty() ? "" : "core type " + task.core_type,
              task.block_count != 0 ? counted(task.block_count, "block") : ""}));
  if (task.tiling_key == 0 && task.tiling_data.empty()) return;
  out.add("  tiling    key {}, {} of data", task.tiling_key, size_text(task.tiling_data.size()));
  constexpr size_t row = 32;
  for (size_t start = 0; start < std::min(task.tiling_data.size(), shown_tiling_bytes); start += row)
    out.add("            {}", hex_bytes(std::string_view(task.tiling_data).substr(start, row)));
  if (task.tiling_data.size() > shown_tiling_bytes)
    out.add("            `kautopsy show --json` has the rest");
}

void write_launch_place(Lines& out, const analysis::TaskView& launch) {
  const Description& task = *launch.description;
  write_place(out, "launched", *launch.origin);
  write_field(out, "when", phase_text(launch.task));
  const std::string key = key_text(task.task_key);
  if (is_imported(*launch.process)) {
    out.add("  where     {}", joined({key, launch.process->rank ? process_title(*launch.process) : ""}));
    return;
  }
  out.add("  where     {}{}; {}", key, key.ends_with(launch.device) ? "" : " (" + launch.device + ")",
          joined({task.model != 0 ? fmt::format("model {}", task.model) : "one-off",
                  process_title(*launch.process),
                  launch.task.thread != 0 ? fmt::format("thread {}", launch.task.thread) : ""}));
}

std::string tensor_heading(const PlacedTensor& placed) {
  const Tensor& tensor = placed.tensor;
  return fmt::format(
      "{}: {} at {:#x}", tensor.name,
      joined({fmt::format("{} {}", name_of(tensor.role), typed_text(tensor)), tensor.layout,
              tensor.strides.empty() ? "" : fmt::format("strides [{}]", fmt::join(tensor.strides, ", "))}),
      placed.address);
}

void write_found_tensors(Lines& out, const Description& task, const ReportedFault& fault) {
  if (task.tensors.empty()) return;
  const bool were_read = fault.tensors.size() == task.tensors.size();
  out.add("  tensors   {}",
          were_read ? "as they were found at the report" : "not saved: reading them had not ended");
  for (size_t index = 0; index < task.tensors.size(); ++index) {
    const PlacedTensor& found = were_read ? fault.tensors[index] : task.tensors[index];
    const uint64_t recorded = task.tensors[index].address;
    out.add("    {}{}", tensor_heading(found),
            found.address != recorded
                ? fmt::format(", as the block now says; it was recorded at {:#x}", recorded)
                : "");
    if (const auto& contents = found.tensor.after)
      out.add("      {}{}",
              contents->statistics ? "" : "missing: ", contents_text(found.tensor.dtype, *contents));
  }
}

void write_word(Lines& out, const Description& task, const Block& before, const Block& after, size_t index) {
  const auto text = [index](const Block& block) {
    const auto word = block.word(index);
    return word ? fmt::format("{:#018x}", *word) : "?";
  };
  const bool has_changed = before.word(index) && after.word(index) && before.word(index) != after.word(index);
  const auto holder =
      std::ranges::find_if(task.tensors, [index](const PlacedTensor& one) { return one.word == index; });
  out.add("    {:>4}  {:<18}  {:<18}  {}", index, text(before), text(after),
          joined({has_changed ? "CHANGED" : "",
                  holder != task.tensors.end() ? "address of " + holder->tensor.name : ""}));
}

void write_block(Lines& out, const Description& task, const Block& before, const Block& after) {
  const std::vector<size_t> changed = changed_words(before, after);
  const bool are_both_known = !before.bytes.empty() && !after.bytes.empty();
  out.add("  arguments {}{}{}", size_text(before.size),
          before.address != 0
              ? fmt::format(" in {} memory at {:#x}", before.is_on_host ? "host" : "device", before.address)
              : "",
          are_both_known ? fmt::format("; {} changed", counted(changed.size(), "word")) : "");
  if (!before.problem.empty()) out.add("    not known before: {}", before.problem);
  if (!after.problem.empty()) out.add("    not known after: {}", after.problem);
  const size_t count = std::max(before.word_count(), after.word_count());
  if (count == 0) return;
  out.add("    word  {:<18}  after", "before");
  size_t shown = 0;
  for (size_t index = 0; index < count && shown < 2 * shown_words; ++index) {
    if (index >= shown_words && !std::ranges::binary_search(changed, index)) continue;
    write_word(out, task, before, after, index);
    ++shown;
  }
  if (shown < count) out.add("    `kautopsy show --json` has the other {}", counted(count - shown, "word"));
}

}  // namespace

std::vector<size_t> changed_words(const Block& before, const Block& after) {
  std::vector<size_t> changed;
  for (size_t index = 0; index < std::min(before.word_count(), after.word_count()); ++index) {
    if (before.word(index) != after.word(index)) changed.push_back(index);
  }
  return changed;
}

std::string reported_message(const analysis::Finding& finding) {
  const ReportedFault& fault = *finding.report;
  const std::string what = fmt::format(
      "{} with code {}{}", finding.incident.cause == Cause::reported_fault ? "failed" : "overflowed",
      code_text(fault.code), fault.message.empty() ? "" : " (" + fault.message + ")");
  if (finding.culprit)
    return fmt::format("{} {}, as {}", task_title(*finding.culprit), what, key_text(fault.key));
  return fmt::format(
      "{} {}; {}", key_text(fault.key), what,
      finding.incident.culprit != 0
          ? "its record is lost"
          : "that task is unknown (never recorded, unloaded or aged out), so nobody is blamed");
}

void write_described_launch(Lines& out, const analysis::TaskView& launch) {
  write_operator(out, *launch.description);
  write_launch_place(out, launch);
  // A dump has no addresses.
  if (is_imported(*launch.process)) return;
  if (!launch.description->tensors.empty()) out.add("  tensors");
  for (const PlacedTensor& placed : launch.description->tensors) out.add("    {}", tensor_heading(placed));
}

void write_report(Lines& out, const analysis::Finding& finding) {
  const ReportedFault& fault = *finding.report;
  const analysis::TaskView* culprit = finding.culprit ? &*finding.culprit : nullptr;
  const Description* task = culprit != nullptr ? culprit->description.get() : nullptr;
  if (task != nullptr) {
    write_operator(out, *task);
    write_field(
        out, "binary",
        fault.binary_problem.empty() ? path_text(finding.binary) : "not saved: " + fault.binary_problem);
    write_launch_place(out, *culprit);
    if (!culprit->task.launch)
      out.add("  launch    not known: {}",
              finding.suspects.empty() ? "none is on record" : "several had not ended");
  }
  const auto& reported_at = finding.origin->own_line;
  out.add("  reported  by thread {} of {}{}", finding.incident.thread, process_title(*finding.process),
          reported_at ? ", at " + location_text(*reported_at) : "");
  if (task == nullptr) return;
  if (task->block) write_block(out, *task, *task->block, fault.block.value_or(Block{}));
  write_found_tensors(out, *task, fault);
}

void write_described_line(Lines& out, const analysis::TaskView& launch) {
  const auto& place = launch.origin->own_line;
  std::vector<std::string> tensors;
  for (const PlacedTensor& placed : launch.description->tensors)
    tensors.push_back(fmt::format("{}={}", placed.tensor.name, typed_text(placed.tensor)));
  out.add("  {:>6}  {}({})  {}  {}  {}", launch.task.launch.value_or(0), launch.op,
          joined(std::move(tensors)),
          joined({key_text(launch.description->task_key), phase_text(launch.task)}), name_of(launch.progress),
          place ? location_text(*place) : "");
}

}  // namespace kautopsy::report
