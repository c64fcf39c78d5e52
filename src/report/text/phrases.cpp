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

std::string joined(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string labelled(std::string_view label, const std::string& text) {
  return text.empty() ? "" : std::string(label) + text;
}

std::string labelled(std::string_view label, std::optional<uint64_t> number) {
  return number ? fmt::format("{}{}", label, *number) : "";
}

std::string ranges_text(const std::set<uint32_t>& numbers) {
  std::vector<std::string> parts;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (std::next(last) != numbers.end() && *std::next(last) == *last + 1) ++last;
    parts.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
    first = std::next(last);
  }
  return joined(std::move(parts));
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
  // Linux numbers them so on x86-64 and Arm. glibc can tell only from release 2.32 on.
  constexpr auto names = std::to_array<std::string_view>(
      {"HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
       "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
       "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"});
  if (signal < 1 || signal > std::ssize(names)) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", names.at(signal - 1));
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

std::string_view name_of(Phase phase) {
  constexpr std::array names{"forward", "backward", "optimizer"};
  return names.at(static_cast<size_t>(phase) % names.size());
}

std::string path_text(const std::filesystem::path& path) {
  std::error_code ignored;
  static const std::string here = std::filesystem::current_path(ignored).string() + "/";
  const std::string& text = path.native();
  const bool is_below =
      here.size() > 2 && text.size() > here.size() && text.starts_with(here) && text[here.size()] != '-';
  return is_below ? text.substr(here.size()) : text;
}

std::string code_path_text(const std::string& path) {
  for (const std::string_view folder : {"/site-packages/", "/dist-packages/"}) {
    if (const size_t start = path.rfind(folder); start != std::string::npos) return path.substr(start + 1);
  }
  return path_text(path);
}

std::string through_text(const analysis::CallSite& origin) {
  const auto& own = origin.own_line;
  if (!own || !own->file.empty() || origin.stack.empty()) return "";
  const std::string& binary = origin.stack.front().binary;
  return binary == own->binary ? "" : labelled(", through ", binary.substr(binary.rfind('/') + 1));
}

std::string location_text(const analysis::Location& location) {
  std::string place = fmt::format("{}:{}", code_path_text(location.file), location.line);
  if (location.file.empty()) {
    place = fmt::format("{}{:#x}", location.binary.empty() ? "" : code_path_text(location.binary) + "+",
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
  return location_text(place) + through_text(origin);
}

std::string at_text(const analysis::CallSiteRef& origin) {
  if (!origin) return "";
  const auto& inner = origin->library_line;
  return labelled(" at ", own_line_text(*origin)) +
         (inner ? fmt::format(" through {}:{}", std::filesystem::path(inner->file).filename().string(),
                              inner->line)
                : "");
}

std::string allocation_title(const analysis::AllocationView& memory) {
  return fmt::format("{} {}", name_of(memory.allocation.kind), memory.allocation.number);
}

std::string process_title(const Process& process) {
  if (is_imported(process) && process.pid == 0)
    return process.rank ? fmt::format("rank {}", *process.rank) : "the dump";
  return fmt::format("process {}{}", process.pid,
                     process.rank ? fmt::format(", rank {}{}", *process.rank,
                                                is_imported(process) ? "" : " on " + process.host)
                                  : "");
}

std::string typed_shape_text(const Tensor& tensor) {
  return fmt::format("{}[{}]", kautopsy::name_of(tensor.dtype), fmt::join(tensor.shape, ", "));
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

std::string id_text(const std::vector<uint64_t>& id) {
  return id.size() == 1 ? std::to_string(id.front()) : fmt::format("({})", fmt::join(id, ", "));
}

}  // namespace kautopsy::report
