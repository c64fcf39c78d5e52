#include <algorithm>
#include <csignal>

#include "model/imported.h"
#include "report/text/call_text.h"
#include "report/text/described_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/values.h"
#include "report/text/verdict.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::ArgumentView;
using analysis::Finding;
using analysis::TaskView;

constexpr size_t shown_frames = 12;

std::string memory_text(const analysis::AllocationView& memory, uint64_t offset) {
  const Allocation& allocation = memory.allocation;
  std::string text = allocation_title(memory);
  if (offset != 0) text += fmt::format(" + {}", offset);
  if (memory.parent_number)
    text += fmt::format(" at byte {} of buffer {}", allocation.offset, *memory.parent_number);
  if (allocation.image) text += fmt::format(", {}", fmt::join(allocation.image->extent, " x "));
  text += ", " + size_text(allocation.size);
  return memory.origin->own_line ? text + ", allocated at " + own_line_text(*memory.origin) : text;
}

std::string pointer_text(const analysis::PointerView& view, bool in_brief) {
  const Pointer& pointer = view.pointer;
  if (pointer.tensor.empty())
    return in_brief ? allocation_title(*view.memory) : memory_text(*view.memory, pointer.offset);
  if (in_brief) return pointer.tensor;
  return fmt::format("{}{}, {}, in {}", pointer.tensor,
                     pointer.tensor_offset != 0 ? fmt::format(" + {}", pointer.tensor_offset) : "",
                     size_text(pointer.tensor_size), allocation_title(*view.memory));
}

void write_inner_pointers(Lines& out, const ArgumentView& view) {
  constexpr size_t most = 8;
  for (const analysis::PointerView& one :
       std::span(view.pointers).first(std::min(view.pointers.size(), most)))
    out.add("      at byte {}: {}", one.pointer.at, pointer_text(one, false));
  if (view.pointers.size() > most)
    out.add("      and {}", counted(view.pointers.size() - most, "more pointer"));
}

std::string argument_text(const ArgumentView& view, bool in_brief) {
  const Argument& argument = view.argument;
  if (!view.pointers.empty()) {
    if (argument.kind == ArgumentKind::memory) return pointer_text(view.pointers.front(), in_brief);
    return fmt::format("{} with {}", size_text(argument.bytes.size()),
                       counted(view.pointers.size(), "pointer"));
  }
  switch (argument.kind) {
    case ArgumentKind::value: return value_text(view.parameter, argument.bytes);
    case ArgumentKind::memory:
      if (!view.memory) return "a buffer whose record is lost";
      return in_brief ? allocation_title(*view.memory) : memory_text(*view.memory, argument.offset);
    case ArgumentKind::null: return "null";
    case ArgumentKind::scratch: return fmt::format("{} of scratch", size_text(argument.size));
    case ArgumentKind::text:
    case ArgumentKind::sampler: return argument.bytes;
    case ArgumentKind::address:
      return fmt::format("{:#x}{}", argument.offset, in_brief ? "" : ", in no known allocation");
    default: return "unknown";
  }
}

std::string type_text(const Parameter& parameter) {
  const bool has_space = parameter.type.ends_with('*') && !parameter.space.empty();
  return has_space ? parameter.space + " " + parameter.type : short_kernel_name(parameter.type);
}

void write_stack(Lines& out, std::string_view title, const analysis::CallSite& origin) {
  if (origin.stack.size() < 2) return;
  out.add("  {}", title);
  for (const analysis::Location& frame :
       std::span(origin.stack).first(std::min(origin.stack.size(), shown_frames)))
    out.add("    {}", location_text(frame));
  if (origin.stack.size() > shown_frames)
    out.add("    and {}", counted(origin.stack.size() - shown_frames, "more frame"));
}

void write_section(Lines& out, std::string_view title, std::span<const TaskView> tasks) {
  if (tasks.empty()) return;
  out.add("  {}", title);
  write_task_table(out, tasks);
}

void write_bearings(Lines& out, const Finding& finding) {
  const Incident& incident = finding.incident;
  if (incident.cause == Cause::kernel_signal && !incident.address &&
      (incident.signal == SIGSEGV || incident.signal == SIGBUS)) {
    out.add(
        "  address   not told by the processor: it is beyond all memory (a huge index or a wild pointer), or "
        "a misaligned vector");
  }
  if (finding.bearings.empty()) return;
  const analysis::Bearing& nearest = finding.bearings.front();
  out.add("  address   {}", bearing_text(nearest));
  if (nearest.argument.empty() && nearest.memory->origin->own_line) {
    out.add("            which was allocated at {}", own_line_text(*nearest.memory->origin));
  }
  if (!nearest.argument.empty() && nearest.distance < 4 * kibibyte) return;
  // Which buffer is nearest to a wild address is chance, so the arguments are measured too.
  constexpr size_t most = 4;
  for (const analysis::Bearing& other :
       std::span(finding.bearings).first(std::min(finding.bearings.size(), most)).subspan(1)) {
    if (!other.argument.empty()) out.add("            {}", bearing_text(other));
  }
}

void write_capture_line(Lines& out, const Finding& finding) {
  const Evidence& evidence = finding.evidence;
  if (finding.capture.empty()) {
    if (!evidence.capture_problem.empty()) out.add("  capture   none: {}", evidence.capture_problem);
  } else if (!evidence.capture_problem.empty()) {
    out.add("  capture   incomplete: {}", evidence.capture_problem);
  } else {
    out.add("  capture   {}", evidence.capture_has_original_inputs
                                  ? "has the original inputs"
                                  : "has the buffers as they were found, which the launch may have changed");
  }
}

void write_numbers(Lines& out, const Finding& finding) {
  const auto& facts = finding.incident.nonfinite;
  if (!facts || facts->tensors.empty()) return;
  out.add("  numbers");
  write_tensor_table(out, "    ", facts->tensors);
}

void write_note(Lines& out, const Finding& finding, const analysis::Autopsy& autopsy) {
  std::string place = finding.origin->own_line ? " at " + own_line_text(*finding.origin) : "";
  if (finding.incident.nonfinite && finding.culprit && !finding.culprit->call &&
      finding.culprit->origin->own_line)
    place = "; enqueued at " + own_line_text(*finding.culprit->origin);
  out.add("kautopsy: note: {}{}{}", message_of(finding), place,
          finding.count > 1 ? fmt::format(", {} times", finding.count) : "");
  out.add_block("    ", finding.incident.log);
  write_ancestors(out, finding);
  if (!finding.evidence.capture_problem.empty()) write_capture_line(out, finding);
  for (const NextStep& step : next_steps(finding, autopsy))
    out.add("  to {}:  {}", step.purpose, step.command);
}

}  // namespace

void write_place(Lines& out, std::string_view label, const analysis::CallSite& origin) {
  if (!origin.own_line) return;
  out.add("  {:<9} {}", label, location_text(*origin.own_line));
  if (!origin.source_text.empty()) out.add("  {:>9} | {}", origin.own_line->line, origin.source_text);
}

std::string process_title(const Process& process) {
  if (is_imported(process) && process.pid == 0)
    return process.rank ? fmt::format("rank {}", *process.rank) : "the dump";
  return fmt::format("process {}{}", process.pid,
                     process.rank ? fmt::format(", rank {} on {}", *process.rank, process.host) : "");
}

std::string arguments_in_brief(const TaskView& task) {
  std::vector<std::string> parts;
  for (const ArgumentView& argument : task.arguments) {
    const bool is_absent_side =
        task.task.kind == TaskKind::transfer && argument.argument.kind == ArgumentKind::null;
    if (!is_absent_side)
      parts.push_back(fmt::format("{}={}", argument.parameter.name, argument_text(argument, true)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void write_task_table(Lines& out, std::span<const TaskView> tasks) {
  constexpr size_t widest = 48;
  size_t width = 0;
  for (const TaskView& task : tasks) width = std::max(width, std::min(task_title(task).size(), widest));
  for (const TaskView& task : tasks) {
    out.add("    {:<{}}  {:<8}  {}{}", task_title(task), width, name_of(task.progress),
            task.stream ? fmt::format("{} {}  ", stream_word(task), *task.stream) : "",
            own_line_text(*task.origin));
  }
}

void write_launch_details(Lines& out, const TaskView& launch) {
  if (launch.call) {
    write_call(out, launch);
    return;
  }
  if (launch.description) {
    write_described_launch(out, launch);
    return;
  }
  const Task& task = launch.task;
  if (!launch.symbol.empty() && short_kernel_name(launch.op) != launch.op)
    out.add("  kernel    {}", launch.op);
  write_place(out, launch.replayed ? "captured" : "enqueued", *launch.origin);
  if (launch.replayed) write_place(out, "replayed", *launch.replayed);
  if (task.graph) out.add("  graph     {}, in its replay {}", task.graph->graph, task.graph->replay);
  if (task.launch && !(task.graph && task.global_size.empty())) out.add("  sizes     {}", sizes_text(launch));
  const std::string process =
      launch.process->pid != 0 ? fmt::format("; {}, thread {}", process_title(*launch.process), task.thread)
                               : "";
  out.add("  where     {} on {}{}", stream_name(launch), launch.device, process);
  if (launch.arguments.empty()) return;
  out.add("  arguments");
  constexpr size_t widest = 32;
  size_t name_width = 0;
  size_t type_width = 0;
  for (const ArgumentView& argument : launch.arguments) {
    name_width = std::max(name_width, std::min(argument.parameter.name.size(), widest));
    type_width = std::max(type_width, std::min(type_text(argument.parameter).size(), widest));
  }
  for (const ArgumentView& argument : launch.arguments) {
    out.add("    {:<{}}  {:<{}}  {}", argument.parameter.name, name_width, type_text(argument.parameter),
            type_width, argument_text(argument, false));
    if (argument.argument.kind == ArgumentKind::value) write_inner_pointers(out, argument);
  }
}

void write_finding(Lines& out, const Finding& finding, const analysis::Autopsy& autopsy) {
  const Incident& incident = finding.incident;
  if (analysis::severity_of(incident.cause) == analysis::Severity::note) {
    write_note(out, finding, autopsy);
    return;
  }
  out.add("kautopsy: {}: {}: {}", name_of(analysis::severity_of(incident.cause)),
          analysis::kind_of(incident.cause), message_of(finding));
  if (finding.count > 1 && finding.report) out.add("  repeats   it was reported {} times", finding.count);
  if (finding.count > 1 && !finding.report && !finding.violation)
    out.add("  repeats   {} did this in all", counted(finding.count, "launch", "launches"));
  if (incident.nonfinite || incident.cause == Cause::later_call) out.add_block("  ", incident.log);
  write_violation(out, finding);
  write_ancestors(out, finding);
  write_bearings(out, finding);
  if (finding.gate) write_place(out, "made", *finding.gate->origin);
  if (finding.report) {
    write_report(out, finding);
  } else if (finding.mismatch) {
    write_mismatch(out, *finding.mismatch);
  } else if (finding.culprit && finding.culprit->call) {
    write_call(out, *finding.culprit);
    write_numbers(out, finding);
    write_history(out, finding);
    if (incident.signal != 0) write_stack(out, "crashed in", *finding.origin);
    write_stack(out, "called from",
                *(finding.culprit->forward ? finding.culprit->forward : finding.culprit->origin));
  } else if (finding.culprit) {
    write_launch_details(out, *finding.culprit);
    write_numbers(out, finding);
    write_stack(out, "enqueued from", *finding.culprit->origin);
  } else if (finding.violation) {
    write_stack(out, "called from", *finding.origin);
  } else {
    if (incident.cause != Cause::kernel_signal)
      write_place(out, incident.signal != 0 ? "crashed" : "reported", *finding.origin);
    out.add("  where     {}{}", process_title(*finding.process),
            incident.thread != 0 ? fmt::format(", thread {}", incident.thread) : "");
    if (incident.signal != 0 && incident.cause != Cause::kernel_signal)
      write_stack(out, "stack", *finding.origin);
    write_numbers(out, finding);
  }
  if (!finding.suspects.empty()) out.add("  suspects");
  for (const TaskView& suspect : finding.suspects) {
    write_task_table(out, {&suspect, 1});
    if (!suspect.arguments.empty()) out.add("      {}", arguments_in_brief(suspect));
  }
  if (incident.suspect_count > finding.suspects.size())
    out.add("    and {} more", incident.suspect_count - finding.suspects.size());
  write_section(out, finding.culprit || !finding.suspects.empty() ? "launches just before" : "last launches",
                finding.before);
  write_section(out, "also running, and not blamed", finding.bystanders);
  write_consequences(out, finding);
  write_capture_line(out, finding);
  for (const NextStep& step : next_steps(finding, autopsy)) {
    out.add("  to {}:", step.purpose);
    out.add("    {}", step.command);
  }
}

}  // namespace kautopsy::report
