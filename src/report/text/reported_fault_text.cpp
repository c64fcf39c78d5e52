#include "report/text/reported_fault_text.h"

#include <algorithm>

#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

constexpr size_t shown_words = 32;

std::string code_text(int64_t code) {
  return code > 9 ? fmt::format("{0} ({0:#x})", code) : fmt::to_string(code);
}

void write_found_tensors(Lines& out, const Operator& op, const ReportedFault& fault) {
  if (op.tensors.empty()) return;
  const bool were_read = fault.tensors.size() == op.tensors.size();
  out.add("  tensors   {}",
          were_read ? "as they were found at the report" : "not saved: reading them had not ended");
  for (size_t index = 0; index < op.tensors.size(); ++index) {
    const Tensor& found = were_read ? fault.tensors[index] : op.tensors[index];
    const uint64_t recorded = op.tensors[index].address;
    out.add("    {}{}", placed_tensor_text(found),
            found.address != recorded
                ? fmt::format(", as the block now says; it was recorded at {:#x}", recorded)
                : "");
    if (const auto& contents = found.after)
      out.add("      {}{}", contents->statistics ? "" : "missing: ", contents_text(found.dtype, *contents));
  }
}

void write_word(Lines& out, const Operator& op, const Block& before, const Block& after, size_t index) {
  const auto text = [index](const Block& block) {
    const auto word = block.word(index);
    return word ? fmt::format("{:#018x}", *word) : "?";
  };
  const bool has_changed = before.word(index) && after.word(index) && before.word(index) != after.word(index);
  const auto holder =
      std::ranges::find_if(op.tensors, [index](const Tensor& one) { return one.address_word == index; });
  out.add(
      "    {:>4}  {:<18}  {:<18}  {}", index, text(before), text(after),
      joined({has_changed ? "CHANGED" : "", holder != op.tensors.end() ? "address of " + holder->name : ""}));
}

void write_block(Lines& out, const Operator& op, const Block& before, const Block& after) {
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
    write_word(out, op, before, after, index);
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

void write_report(Lines& out, const analysis::Finding& finding) {
  const ReportedFault& fault = *finding.report;
  const Operator& op = *(finding.culprit ? finding.culprit->operation : analysis::no_operator());
  if (const auto& culprit = finding.culprit) {
    write_launch_heading(out, *culprit);
    out.add_field("binary", fault.binary_problem.empty() ? path_text(finding.binary)
                                                         : "not saved: " + fault.binary_problem);
    write_launch_place(out, *culprit);
    if (!culprit->task.launch)
      out.add("  launch    not known: {}",
              finding.suspects.empty() ? "none is on record" : "several had not ended");
  }
  const auto& reported_at = finding.origin->own_line;
  out.add("  reported  by thread {} of {}{}", finding.incident.thread, process_title(*finding.process),
          reported_at ? ", at " + location_text(*reported_at) : "");
  if (op.block) write_block(out, op, *op.block, fault.block.value_or(Block{}));
  write_found_tensors(out, op, fault);
}

}  // namespace kautopsy::report
