#include "cli/places.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <system_error>

#include "base/error.h"
#include "config/job.h"
#include "store/capture_file.h"

namespace kautopsy::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* default_parent = "kautopsy-runs";

std::string new_name(const std::string& program) {
  std::string name = fs::path(program).filename().string().substr(0, 40);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '_'; }, '-');
  return fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), name);
}

// Making the folder is what reserves the name against a run that starts in the same second.
fs::path make_new_folder(const fs::path& parent, const std::string& name) {
  store::create_private_folders(parent);
  for (int attempt = 1;; ++attempt) {
    fs::path folder = parent / (attempt == 1 ? name : fmt::format("{}-{}", name, attempt));
    if (fs::create_directory(folder)) return folder;
  }
}

store::RunDirectory claimed(const fs::path& folder) {
  store::RunDirectory run(folder);
  run.claim(current_job_key(), current_rank());
  return run;
}

store::RunDirectory claim_default(const std::string& program) {
  store::RunDirectory run = claimed(make_new_folder(default_parent, new_name(program)));
  // Runs hold users' data, which must not be committed by accident.
  store::write_file(fs::path(default_parent) / ".gitignore", "*\n");
  return run;
}

}  // namespace

Destination claim_destination(const std::string& output, const std::string& program) {
  Destination destination;
  std::string problem;
  try {
    destination.run = output.empty() ? claim_default(program) : claimed(output);
    return destination;
  } catch (const std::system_error& error) {
    problem = fmt::format("cannot write to {}: {}", output.empty() ? default_parent : output,
                          error.code().message());
  }
  try {
    destination.run = claimed(make_new_folder(fs::temp_directory_path(), "kautopsy-" + new_name(program)));
    problem += fmt::format("; the run is in {} instead", destination.run->path().string());
  } catch (const std::system_error&) {
    problem += "; NOTHING IS RECORDED";
  }
  destination.problems.push_back({"", problem});
  return destination;
}

std::vector<store::Path> latest_runs() {
  std::vector<std::pair<fs::file_time_type, fs::path>> runs;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(default_parent, error)) {
    const auto started = fs::last_write_time(store::RunDirectory(entry).manifest(), error);
    if (!error) runs.emplace_back(started, entry);
  }
  if (runs.empty())
    throw InputError(fmt::format(
        "there is no run in ./{}: name one, or record one with `kautopsy run -- PROGRAM`", default_parent));
  std::ranges::sort(runs, std::greater());
  std::vector<store::Path> paths;
  paths.reserve(runs.size());
  for (auto& [started, path] : runs) paths.push_back(std::move(path));
  return paths;
}

store::Path folder_meant_by(const std::string& path) {
  const fs::path full = store::RunDirectory(path).path();
  std::error_code ignored;
  return fs::is_regular_file(full, ignored) && store::CaptureFile::is_capture(full.parent_path())
             ? full.parent_path()
             : full;
}

}  // namespace kautopsy::cli
