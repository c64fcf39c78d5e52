#include "report/text/violation_text.h"

#include "analysis/embedded_source.h"
#include "model/kinds.h"
#include "report/text/block_text.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"
#include "report/text/thread_text.h"

namespace kautopsy::report {
namespace {

void write_lines(Lines& out, std::string_view label, const std::vector<SourceLine>& lines,
                 const std::optional<analysis::TaskView>& launch) {
  for (const SourceLine& line : lines) {
    const auto host = launch ? analysis::place_in_host(line, *launch) : std::nullopt;
    out.add("  {:<9} {}{}", &line == lines.data() ? label : "called at",
            location_text({.file = line.file, .line = line.line, .function = line.function}),
            host ? fmt::format(" ({}{})", host->is_on_stack ? "" : "the same text is at ",
                               location_text(host->location))
                 : "");
    if (!line.text.empty()) out.add("  {:>9} | {}", line.line, line.text);
  }
}

std::string who_text(const BadAccess& access) {
  if (access.is_blockwise) return lane_text(access);
  if (access.is_of_thread) return thread_text(access);
  if (access.group.empty() && !access.work_item.empty()) return "work-item " + id_text(access.work_item);
  if (!access.work_item.empty())
    return fmt::format("work-item {} in group {}", id_text(access.work_item), id_text(access.group));
  return (access.operation.starts_with("async_") ? "group " : "block ") + id_text(access.group);
}

void write_access(Lines& out, const BadAccess& access, const analysis::Finding& finding) {
  write_lines(out, "at", access.lines, finding.culprit);
  if (access.code_offset) out.add("  at        {}+{:#x}", kernel_of(finding), *access.code_offset);
  if (access.group.empty() && access.hits == 0) return;
  const bool is_access = access.reads || access.writes;
  out.add(
      "  by        {}{}", who_text(access),
      access.hits > 1 && !is_hang(finding.incident.cause)
          ? fmt::format(", one of {} such {} in this launch", access.hits, is_access ? "accesses" : "cases")
          : "");
}

void write_other_side(Lines& out, const analysis::Finding& finding) {
  const analysis::ViolationView& view = *finding.violation;
  const Cause cause = finding.incident.cause;
  const BadAccess other = view.facts.other.value_or(BadAccess{});
  if (violation_kind(cause) == "uninitialized") {
    write_lines(out, "read at", other.lines, finding.culprit);
    if (view.other_task) write_place(out, "last set", *view.other_task->origin);
  } else if (violation_kind(cause) == "barrier-divergence") {
    out.add("  absent    {}, which {}", who_text(other),
            other.operation.empty() ? "had returned" : "was elsewhere");
    write_lines(out, "it was at", other.lines, finding.culprit);
  } else if (violation_kind(cause) == "nonfinite") {
    write_lines(out, "stored at", other.lines, finding.culprit);
  } else if (cause == Cause::undefined_arithmetic) {
    write_lines(out, "used at", other.lines, finding.culprit);
  } else {
    write_lines(out, "other at", other.lines, view.other_task ? view.other_task : finding.culprit);
    if (!other.group.empty()) out.add("  by        {}", who_text(other));
    if (view.other_task) write_place(out, "other", *view.other_task->origin);
  }
}

}  // namespace

std::string kernel_of(const analysis::Finding& finding) {
  if (!finding.culprit) return "";
  const std::string& kernel = finding.culprit->operation->kernel;
  return kernel.empty() ? finding.culprit->op : kernel;
}

void write_violation(Lines& out, const analysis::Finding& finding) {
  if (!finding.violation) return;
  const analysis::ViolationView& view = *finding.violation;
  const Cause cause = finding.incident.cause;
  if (view.facts.access) write_access(out, *view.facts.access, finding);
  if (view.facts.other || view.other_task) write_other_side(out, finding);
  if (const std::string remedy = remedy_text(cause, view.facts); !remedy.empty())
    out.add("  to fix    {}", remedy);
  if (view.memory) write_place(out, "allocated", *view.memory->origin);
  std::string_view since = cause == Cause::mapped_access ? "mapped" : "released";
  if (cause == Cause::undefined_readback) since = "read at";
  write_place(out, view.facts.circumstance == Circumstance::pending_upload ? "seen at" : since, *view.since);
  write_place(out, "called", *finding.origin);
  if (finding.count == 1) return;
  if (is_waste(cause)) {
    out.add("  repeats   {} allocations from there in all", finding.count);
  } else {
    const bool is_launch = finding.culprit && finding.culprit->task.kind != TaskKind::transfer;
    out.add("  repeats   {} {} did this in all", finding.count, is_launch ? "launches" : "calls");
  }
}

std::string checked_text(const analysis::Autopsy& autopsy) {
  if (autopsy.tools == 0) return "";
  if (autopsy.tools_run == 0) return ", 0 checked";
  return fmt::format(", {} checked by {}", autopsy.launches_checked,
                     fmt::join(tool_names(autopsy.tools_run), "+"));
}

std::string suppressed_text(const analysis::Autopsy& autopsy) {
  uint64_t findings = 0;
  for (const analysis::SuppressionHits& one : autopsy.suppressions) findings += one.findings;
  return autopsy.suppressions.empty() ? "" : fmt::format(", {} suppressed", findings);
}

void write_suppressions(Lines& out, const analysis::Autopsy& autopsy, bool with_unused) {
  for (const auto& [rule, findings, hits] : autopsy.suppressions) {
    if (findings == 0 && !with_unused) continue;
    out.add("kautopsy: suppressed: {}, {}, by line {}: {}", counted(findings, "finding"),
            counted(hits, "hit"), rule.own_line, suppression_text(rule));
  }
}

}  // namespace kautopsy::report
