#include "report/text/launch_text.h"

#include <algorithm>

#include "report/text/number_text.h"
#include "report/text/phrases.h"
#include "report/text/values.h"

namespace kautopsy::report {
namespace {

using analysis::ArgumentView;
using analysis::TaskView;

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

// Without its template arguments, if it is long.
std::string short_kernel_name(const std::string& name) {
  constexpr size_t longest = 60;
  const size_t bracket = name.find('<');
  return name.size() > longest && bracket != std::string::npos ? name.substr(0, bracket) + "<...>" : name;
}

std::string type_text(const Parameter& parameter) {
  const bool has_space = parameter.type.ends_with('*') && !parameter.space.empty();
  return has_space ? parameter.space + " " + parameter.type : short_kernel_name(parameter.type);
}

std::string sizes_text(const analysis::TaskView& launch) {
  const Task& task = launch.task;
  if (launch.runtime().counts_in_blocks) {
    std::vector<uint64_t> grid = task.global_size;
    for (size_t axis = 0; axis < std::min(grid.size(), task.local_size.size()); ++axis)
      grid[axis] /= std::max<uint64_t>(task.local_size[axis], 1);
    return fmt::format("grid {}, block {}{}", fmt::join(grid, " x "), fmt::join(task.local_size, " x "),
                       task.scratch_size != 0 ? ", " + size_text(task.scratch_size) + " shared" : "");
  }
  std::string sizes = fmt::format("global {}, local ", fmt::join(task.global_size, " x "));
  sizes +=
      task.local_size.empty() ? "left to the driver" : fmt::format("{}", fmt::join(task.local_size, " x "));
  if (std::ranges::any_of(task.global_offset, [](uint64_t offset) { return offset != 0; }))
    sizes += fmt::format(", offset {}", fmt::join(task.global_offset, ", "));
  return sizes;
}

std::string step_text(const Task& task) { return labelled("step ", task.step); }

std::string tensors_in_brief(const TaskView& launch) {
  constexpr size_t most = 8;
  const std::vector<Tensor>& tensors = launch.operation->tensors;
  std::vector<std::string> parts;
  for (const Tensor& tensor : std::span(tensors).first(std::min(tensors.size(), most)))
    parts.push_back(tensor.name + "=" + typed_shape_text(tensor));
  if (tensors.size() > most) parts.push_back(fmt::format("{} more", tensors.size() - most));
  return joined(std::move(parts));
}

// The stream or device, and then the process.
std::string where_text(const TaskView& launch) {
  const Process& process = *launch.process;
  const bool is_live = process.pid != 0 && !is_imported(process);
  const std::string who =
      is_live ? joined({process_title(process),
                        launch.task.thread != 0 ? fmt::format("thread {}", launch.task.thread) : ""})
              : "";
  if (const TaskKey* key = launch.key()) {
    const std::string text = key_text(*key);
    if (is_imported(process)) return joined({text, process.rank ? process_title(process) : ""});
    const uint64_t model = launch.operation->model;
    return fmt::format("{}{}; {}", text, text.ends_with(launch.device) ? "" : " (" + launch.device + ")",
                       joined({model != 0 ? fmt::format("model {}", model) : "one-off", who}));
  }
  const auto phase = launch.phase();
  const std::string place = phase ? joined({labelled("launch ", launch.task.launch),
                                            std::string(name_of(*phase)), labelled("in ", launch.task.range)})
                                  : stream_name(launch);
  return joined({place + " on " + launch.device, who}, "; ");
}

void write_tiling(Lines& out, const Operator& op) {
  constexpr size_t shown_bytes = 128;
  constexpr size_t row = 32;
  if (op.tiling_key == 0 && op.tiling_data.empty()) return;
  out.add("  tiling    key {}, {} of data", op.tiling_key, size_text(op.tiling_data.size()));
  for (size_t start = 0; start < std::min(op.tiling_data.size(), shown_bytes); start += row)
    out.add("            {}", hex_bytes(std::string_view(op.tiling_data).substr(start, row)));
  if (op.tiling_data.size() > shown_bytes) out.add("            `kautopsy show --json` has the rest");
}

bool is_absent_side(const TaskView& task, const ArgumentView& argument) {
  return task.task.kind == TaskKind::transfer && argument.argument.kind == ArgumentKind::null;
}

void write_argument_table(Lines& out, const TaskView& launch) {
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
    if (is_absent_side(launch, argument)) continue;
    out.add("    {:<{}}  {:<{}}  {}", argument.parameter.name, name_width, type_text(argument.parameter),
            type_width, argument_text(argument, false));
    if (argument.argument.kind == ArgumentKind::value) write_inner_pointers(out, argument);
  }
  const uint64_t size = launch.arguments.front().argument.size;
  if (launch.task.kind == TaskKind::transfer && size != 0) out.add_field("size", size_text(size));
}

}  // namespace

std::string task_title(const TaskView& task) {
  std::string op = task.symbol.empty() ? task.op : short_kernel_name(task.op);
  if (!task.task.parent.empty()) op += " in " + task.task.parent;
  if (const auto& place = task.task.graph; place && place->node)
    op += fmt::format(", node {} of graph {}", *place->node, place->graph);
  return task.task.launch ? fmt::format("launch {} ({})", *task.task.launch, op) : op;
}

std::string title_with_line(const TaskView& launch) {
  const Operator& op = *launch.operation;
  if (launch.forward)
    return fmt::format("{} in {} (the backward of {}{})", launch.op, op.node, op.forward_op,
                       at_text(launch.forward));
  return (launch.is_framework() ? launch.op : task_title(launch)) + labelled(" in ", op.node) +
         at_text(launch.origin);
}

std::string title_with_context(const TaskView& launch) {
  const std::string context =
      joined({step_text(launch.task), labelled("rank ", launch.process->rank), launch.module().value_or("")});
  return joined({context, title_with_line(launch)}, ": ");
}

std::string subject_of(const TaskView& launch) {
  return launch.is_framework() ? title_with_context(launch) : task_title(launch);
}

std::string stream_name(const TaskView& launch) {
  if (launch.is_framework()) return launch.device.empty() ? launch.api : launch.device;
  const TaskKey* key = launch.key();
  return fmt::format("{}{} {}",
                     key != nullptr && key->device != 0 ? fmt::format("device {} ", key->device) : "",
                     launch.runtime().stream_word, key != nullptr ? key->stream : launch.stream.value_or(0));
}

std::string_view launch_verb(const TaskView& launch) {
  if (launch.is_framework()) return "called";
  return launch.is_kernel() ? "enqueued" : "launched";
}

std::string arguments_in_brief(const TaskView& task) {
  std::vector<std::string> parts;
  for (const ArgumentView& argument : task.arguments) {
    if (!is_absent_side(task, argument))
      parts.push_back(fmt::format("{}={}", argument.parameter.name, argument_text(argument, true)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string placed_tensor_text(const Tensor& tensor) {
  return fmt::format(
      "{}: {} at {:#x}", tensor.name,
      joined({fmt::format("{} {}", name_of(tensor.role), typed_shape_text(tensor)), tensor.layout,
              tensor.strides.empty() ? "" : fmt::format("strides [{}]", fmt::join(tensor.strides, ", "))}),
      tensor.address);
}

void write_place(Lines& out, std::string_view label, const analysis::CallSite& origin) {
  if (!origin.own_line) return;
  out.add_field(label, location_text(*origin.own_line) + through_text(origin));
  if (!origin.source_text.empty()) out.add("  {:>9} | {}", origin.own_line->line, origin.source_text);
  if (!origin.library_line) return;
  out.add_field("library", location_text(*origin.library_line));
  if (!origin.library_text.empty()) out.add("  {:>9} | {}", origin.library_line->line, origin.library_text);
}

void write_launch_heading(Lines& out, const TaskView& launch) {
  const Operator& op = *launch.operation;
  const bool is_shortened = !launch.symbol.empty() && short_kernel_name(launch.op) != launch.op;
  out.add_field("operator", joined({op.name, labelled("of type ", op.type)}));
  out.add_field("fuses", joined(op.originals));
  out.add_field("about", op.text);
  out.add_field("kernel",
                joined({is_shortened ? launch.op : op.kernel,
                        op.start_address != 0 ? fmt::format("starts at {:#x}", op.start_address) : "",
                        labelled("core type ", op.core_type),
                        op.block_count != 0 ? counted(op.block_count, "block") : ""}));
  write_tiling(out, op);
}

void write_launch_place(Lines& out, const TaskView& launch) {
  const Task& task = launch.task;
  if (launch.forward) write_place(out, "forward", *launch.forward);
  write_place(out, launch.replayed ? "captured" : launch_verb(launch), *launch.origin);
  if (launch.replayed) write_place(out, "replayed", *launch.replayed);
  if (task.graph) out.add("  graph     {}, in its replay {}", task.graph->graph, task.graph->replay);
  if (task.launch && !task.global_size.empty()) out.add_field("sizes", sizes_text(launch));
  // An operator with a phase has its step in its title, and its range in the next line.
  if (!launch.phase()) out.add_field("when", joined({step_text(task), labelled("in ", task.range)}));
  out.add_field("where", where_text(launch));
}

void write_launch_details(Lines& out, const TaskView& launch) {
  write_launch_heading(out, launch);
  write_launch_place(out, launch);
  if (launch.is_framework()) {
    out.add_field("tensors", tensors_in_brief(launch));
    out.add_field("arguments", arguments_in_brief(launch));
    return;
  }
  if (!launch.placed_tensors().empty()) out.add("  tensors");
  for (const Tensor& tensor : launch.placed_tensors()) out.add("    {}", placed_tensor_text(tensor));
  write_argument_table(out, launch);
}

void write_launch_line(Lines& out, const TaskView& launch) {
  const Task& task = launch.task;
  const auto phase = launch.phase();
  const auto& line = launch.site().own_line;
  const std::string context =
      joined({launch.key() != nullptr ? key_text(*launch.key()) : stream_name(launch), step_text(task),
              phase ? std::string(name_of(*phase)) : "", labelled("in ", launch.operation->node),
              labelled("in ", task.range), launch.module().value_or("")});
  out.add("  {:>6}  {}({})  {}", task.launch.value_or(0), launch.op,
          joined({tensors_in_brief(launch), arguments_in_brief(launch)}),
          joined({labelled("global ", fmt::format("{}", fmt::join(task.global_size, "x"))), context,
                  joined({std::string(name_of(launch.progress)),
                          task.checked_by != 0 ? tools_text(task.checked_by) : ""}),
                  line ? location_text(*line) : ""},
                 "  "));
}

void write_task_table(Lines& out, std::span<const TaskView> tasks) {
  constexpr size_t widest = 48;
  size_t width = 0;
  for (const TaskView& task : tasks) width = std::max(width, std::min(task_title(task).size(), widest));
  for (const TaskView& task : tasks) {
    out.add("    {:<{}}  {:<8}  {}{}", task_title(task), width, name_of(task.progress),
            task.stream ? stream_name(task) + "  " : "", own_line_text(*task.origin));
  }
}

}  // namespace kautopsy::report
