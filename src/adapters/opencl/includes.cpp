#include "opencl/includes.h"

#include <algorithm>
#include <system_error>

#include "opencl/build_options.h"

namespace kautopsy::opencl {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_headers = 512;
constexpr uint64_t max_header_size = 16 * mebibyte;

std::vector<std::string> included_names(std::string_view text) {
  constexpr std::string_view keyword = "include";
  std::vector<std::string> names;
  for (size_t at = text.find(keyword); at != std::string_view::npos; at = text.find(keyword, at + 1)) {
    const size_t hash = at == 0 ? std::string_view::npos : text.find_last_not_of(" \t", at - 1);
    const size_t open = text.find_first_not_of(" \t", at + keyword.size());
    if (hash == std::string_view::npos || text[hash] != '#' || open == std::string_view::npos) continue;
    const size_t close = text.find_first_of("\">\n", open + 1);
    if ((text[open] == '"' || text[open] == '<') && close != std::string_view::npos) {
      names.emplace_back(text.substr(open + 1, close - open - 1));
    }
  }
  return names;
}

void add_file(const fs::path& path, Unit& unit, probe::ProgramSources& sources) {
  const std::string name = path.lexically_normal();
  if (unit.headers.size() >= max_headers ||
      std::ranges::find(unit.headers, name, &Header::path) != unit.headers.end())
    return;
  try {
    if (fs::is_regular_file(path))
      unit.headers.push_back({name, sources.keep(store::read_file(path, max_header_size))});
  } catch (const std::system_error&) {
    return;  // The compiler cannot read it either.
  }
}

}  // namespace

void add_included_files(Unit& unit, probe::ProgramSources& sources) {
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  std::vector<fs::path> folders{here};
  for (const fs::path& folder : BuildOptions(unit.options).include_folders) folders.push_back(here / folder);

  const auto follow = [&](const std::string& blob, const fs::path& own_folder) {
    for (const std::string& name : included_names(sources.contents(blob))) {
      add_file(here / own_folder / name, unit, sources);
      for (const fs::path& folder : folders) add_file(folder / name, unit, sources);
    }
  };
  follow(unit.blob, here);
  // NOLINTNEXTLINE(modernize-loop-convert): it grows
  for (size_t followed = 0; followed < unit.headers.size(); ++followed) {
    const Header header = unit.headers[followed];
    follow(header.blob, fs::path(header.path).parent_path());
  }
  if (!unit.headers.empty()) unit.directory = here;
}

}  // namespace kautopsy::opencl
