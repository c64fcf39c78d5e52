#include "report/text/phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/printable.h"

namespace kautopsy::report {

std::string counted(uint64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  return plural.empty() ? fmt::format("{} {}s", count, singular) : fmt::format("{} {}", count, plural);
}

std::string size_text(uint64_t bytes) {
  if (bytes < mebibyte) return counted(bytes, "byte");
  constexpr std::array units{"MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / mebibyte;
  size_t unit = 0;
  for (; amount >= kibibyte && unit + 1 < units.size(); ++unit) amount /= kibibyte;
  return fmt::format("{} bytes ({:.1f} {})", bytes, amount, units.at(unit));
}

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string_view name_of(Progress progress) {
  switch (progress) {
    case Progress::queued:
    case Progress::submitted: return "queued";
    case Progress::running: return "running";
    case Progress::complete: return "complete";
    case Progress::failed: return "failed";
    default: return "pending";
  }
}

std::string_view name_of(analysis::Severity severity) {
  switch (severity) {
    case analysis::Severity::error: return "error";
    case analysis::Severity::warning: return "warning";
    default: return "note";
  }
}

std::string_view name_of(AllocationKind kind) {
  switch (kind) {
    case AllocationKind::sub_buffer: return "sub-buffer";
    case AllocationKind::image: return "image";
    case AllocationKind::shared: return "svm";
    case AllocationKind::pipe: return "pipe";
    case AllocationKind::block: return "block";
    default: return "buffer";
  }
}

std::string path_text(const std::filesystem::path& path) {
  std::error_code ignored;
  static const std::string here = std::filesystem::current_path(ignored).string() + "/";
  const std::string& text = path.native();
  const bool is_below =
      here.size() > 2 && text.size() > here.size() && text.starts_with(here) && text[here.size()] != '-';
  return is_below ? text.substr(here.size()) : text;
}

std::string location_text(const analysis::Location& location) {
  std::string place = fmt::format("{}:{}", path_text(location.file), location.line);
  if (location.file.empty()) {
    place = fmt::format("{}{:#x}", location.binary.empty() ? "" : path_text(location.binary) + "+",
                        location.offset.value_or(0));
  }
  constexpr size_t longest_name = 100;
  if (location.function.empty()) return place;
  return fmt::format("{} in {:.{}}{}", place, location.function, longest_name,
                     location.function.size() > longest_name ? "..." : "");
}

std::string own_line_text(const analysis::CallSite& origin) {
  if (!origin.own_line) return "";
  analysis::Location place = *origin.own_line;
  if (!place.file.empty()) place.function.clear();
  return location_text(place);
}

std::string allocation_title(const analysis::AllocationView& memory) {
  return fmt::format("{} {}", name_of(memory.allocation.kind), memory.allocation.number);
}

std::string short_kernel_name(const std::string& name) {
  constexpr size_t longest = 60;
  const size_t bracket = name.find('<');
  return name.size() > longest && bracket != std::string::npos ? name.substr(0, bracket) + "<...>" : name;
}

std::string_view stream_word(const analysis::TaskView& task) {
  return task.description || task.is_cuda() ? "stream" : "queue";
}

std::string sizes_text(const analysis::TaskView& launch) {
  const Task& task = launch.task;
  if (launch.is_cuda()) {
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

std::string task_title(const analysis::TaskView& task) {
  std::string op = task.symbol.empty() ? task.op : short_kernel_name(task.op);
  if (!task.task.parent.empty()) op += " in " + task.task.parent;
  if (const auto& place = task.task.graph; place && place->node)
    op += fmt::format(", node {} of graph {}", *place->node, place->graph);
  return task.task.launch ? fmt::format("launch {} ({})", *task.task.launch, op) : op;
}

std::string stream_name(const analysis::TaskView& launch) {
  if (launch.call) return launch.device.empty() ? launch.api : launch.device;
  if (!launch.description) return fmt::format("{} {}", stream_word(launch), launch.stream.value_or(0));
  const TaskKey& key = launch.description->task_key;
  return fmt::format("{}stream {}", key.device != 0 ? fmt::format("device {} ", key.device) : "", key.stream);
}

std::string shell_word(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) return std::string(word);
  // Within $'...' the shell undoes the escapes that keep control characters from the terminal.
  const bool needs_escapes = printable(word) != word;
  std::string quoted;
  for (const char c : word) {
    if (needs_escapes && (c == '\\' || c == '\'')) quoted += '\\';
    quoted += !needs_escapes && c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return needs_escapes ? "$'" + printable(quoted) + "'" : "'" + quoted + "'";
}

std::string shell_words(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

}  // namespace kautopsy::report
