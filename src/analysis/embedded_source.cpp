#include "analysis/embedded_source.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "analysis/resolver.h"
#include "base/sizes.h"

namespace kautopsy::analysis {
namespace {

constexpr size_t anchor_size = 12;
// The host may well have a few statements like the kernel's, in a loop that checks its results.
constexpr size_t convincing_size = 160;
constexpr size_t max_compared = 16 * kibibyte;
constexpr size_t max_anchors = 1000;
constexpr size_t max_files_beside = 200;
constexpr uint64_t max_searched_size = 2 * mebibyte;

// A text without what a string literal or a format adds or changes: quotes, escapes and white space.
struct BareText {
  explicit BareText(std::string_view text) {
    for (size_t at = 0; at < text.size(); ++at) {
      const char c = text[at];
      const bool is_escaped_space = at > 0 && text[at - 1] == '\\' && (c == 'n' || c == 'r' || c == 't');
      if (is_escaped_space || std::string_view("\\\"'{}%").find(c) != std::string_view::npos ||
          std::isspace(static_cast<unsigned char>(c)) != 0)
        continue;
      characters += c;
      offsets.push_back(static_cast<uint32_t>(at));
    }
  }

  size_t index_at(size_t offset) const { return std::ranges::lower_bound(offsets, offset) - offsets.begin(); }

  std::string characters;
  std::vector<uint32_t> offsets;  // of each, in the text
};

// A line that a format has filled in differs from the host's, but what leads up to it may not.
enum class Anchor : uint8_t { at_column, before_line };

// Keeps the place where the host's text and the kernel's agree furthest around one position in the kernel.
class Search {
 public:
  Search(const ProgramSource::Line& found, const SourceLine& line, Anchor anchor)
      : kernel_(found.source), heading_(line.function + "(") {
    const std::string_view text = found.lines[found.index];
    const size_t start = text.data() - found.source.data();
    const size_t end = kernel_.index_at(start + text.size());
    position_ = kernel_.index_at(start + std::max<uint32_t>(line.column, 1) - 1);
    if (position_ >= end || anchor == Anchor::before_line) position_ = kernel_.index_at(start);
    if (position_ >= end) return;
    if (anchor == Anchor::before_line) position_in_anchor_ = std::min(anchor_size, position_);
    anchor_ = kernel_.characters.substr(
        position_ - position_in_anchor_,
        anchor == Anchor::before_line ? position_in_anchor_ + 1 : std::min(anchor_size, end - position_));
  }

  void add_file(const std::string& path, uint64_t run_start_ns) {
    if (anchor_.empty() || !seen_.insert(path).second || !is_source_unchanged(path, run_start_ns)) return;
    try {
      add_text(path, store::read_file(path, max_searched_size));
    } catch (const std::runtime_error&) {
      return;  // It is too large or unreadable, and only a hint is lost.
    }
  }

  bool has_match() const { return best_size_ > 0; }
  std::optional<Location> result() const {
    return has_match() && !is_tie_ ? std::optional(best_) : std::nullopt;
  }

 private:
  void add_text(const std::string& path, std::string_view text) {
    const BareText host(text);
    size_t found = host.characters.find(anchor_);
    for (size_t count = 0; found != std::string::npos && count < max_anchors; ++count) {
      const size_t at = found + position_in_anchor_;
      const size_t size = agreement_at(host.characters, at);
      is_tie_ = size == best_size_ || (is_tie_ && size < best_size_);
      if (size > best_size_) {
        best_size_ = size;
        best_ = {path, static_cast<uint32_t>(split_lines(text.substr(0, host.offsets[at] + 1)).size())};
      }
      found = host.characters.find(anchor_, found + 1);
    }
  }

  // The number of characters that agree, or 0 if that could be chance.
  size_t agreement_at(std::string_view host, size_t at) const {
    const std::string_view kernel = kernel_.characters;
    size_t before = 0;
    while (before < std::min({at, position_, max_compared}) &&
           host[at - before - 1] == kernel[position_ - before - 1])
      ++before;
    const std::string_view rest = kernel.substr(position_, max_compared);
    const size_t size = before + (std::ranges::mismatch(rest, host.substr(at)).in1 - rest.begin());
    const bool has_heading =
        heading_.size() > 1 &&
        kernel.substr(position_ - before, before).find(heading_) != std::string_view::npos;
    return has_heading || size >= convincing_size || size == kernel.size() ? size : 0;
  }

  BareText kernel_;
  std::string heading_;
  size_t position_ = 0;
  std::string anchor_;
  size_t position_in_anchor_ = 0;
  std::set<std::string> seen_;
  Location best_;
  size_t best_size_ = 0;
  bool is_tie_ = false;
};

std::vector<std::string> sources_beside(const store::Path& file) {
  constexpr auto extensions = std::to_array<std::string_view>(
      {".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inc", ".py", ".rs", ".cl"});
  std::vector<std::string> files;
  std::error_code error;
  std::filesystem::directory_iterator entry(file.has_parent_path() ? file.parent_path() : ".", error);
  for (; !error && entry != end(entry) && files.size() < max_files_beside; entry.increment(error)) {
    if (std::ranges::count(extensions, entry->path().extension().string()) > 0)
      files.push_back(entry->path());
  }
  return files;
}

}  // namespace

std::optional<PlaceInHost> place_in_host(const SourceLine& line, const TaskView& launch) {
  if (!line.file.starts_with("<source") || !launch.source) return std::nullopt;
  const auto found = launch.source->find_line(line.line, line.text);
  if (!found) return std::nullopt;
  const uint64_t start_ns = launch.process->start_ns;
  for (const Anchor anchor : {Anchor::at_column, Anchor::before_line}) {
    Search search(*found, line, anchor);
    for (const Location& frame : launch.origin->stack) search.add_file(frame.file, start_ns);
    if (!search.has_match()) continue;
    const std::optional<Location> place = search.result();
    return place ? std::optional(PlaceInHost{*place, true}) : std::nullopt;
  }
  const auto& own = launch.origin->own_line;
  if (!own || own->line == 0) return std::nullopt;
  Search search(*found, line, Anchor::at_column);
  for (const std::string& file : sources_beside(own->file)) search.add_file(file, start_ns);
  const std::optional<Location> place = search.result();
  return place ? std::optional(PlaceInHost{*place, false}) : std::nullopt;
}

}  // namespace kautopsy::analysis
