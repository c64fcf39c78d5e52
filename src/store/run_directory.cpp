#include "store/run_directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/json.h"
#include "store/blobs.h"
#include "store/segment.h"

namespace kautopsy::store {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t max_manifest_size = 16 * kibibyte;
constexpr const char* format_name = "kautopsy-run";

struct Manifest {
  uint64_t version;
  std::string job;
};

// Throws an InputError that says what is wrong with the file.
Manifest read_manifest(const Path& path) {
  JsonTree tree;
  try {
    tree = parse_json(read_file(path, max_manifest_size), "");
  } catch (const InputError&) {
    throw InputError(fmt::format("{} is truncated or damaged: it is not the JSON of a run", path.string()));
  } catch (const std::system_error& error) {
    throw InputError(fmt::format("{} cannot be read: {}", path.string(), error.code().message()));
  }
  const JsonValue json = tree.root();
  const std::string_view version = json["version"].text();
  Manifest manifest{0, std::string(json["job"].text())};
  const auto [end, error] = std::from_chars(version.begin(), version.end(), manifest.version);
  if (json["format"].text() != format_name || !json["version"].is(JsonValue::Kind::number) ||
      error != std::errc() || end != version.end())
    throw InputError(fmt::format("{} is damaged, or is not from kautopsy", path.string()));
  return manifest;
}

}  // namespace

RunDirectory::RunDirectory(const Path& path) : path_(fs::absolute(path)) {
  std::error_code error;
  if (Path resolved = fs::weakly_canonical(path_, error); !error) path_ = std::move(resolved);
  if (!path_.has_filename()) path_ = path_.parent_path();
}

// Returns false if there is one already.
bool RunDirectory::create_manifest(const std::string& job_key) const {
  const std::string json = fmt::format(R"({{
  "format": "{}",
  "version": {},
  "writer": "{}",
  "job": "{}"
}}
)",
                                       format_name, format_version, KAUTOPSY_VERSION,
                                       job_key.empty() ? "" : content_hash(job_key));
  const Draft draft(path_);
  File(draft.path(), O_WRONLY | O_CREAT | O_EXCL).append(json);
  // Ranks that race here write the same text, so it does not matter whose stays.
  if (fs::exists(manifest())) return false;
  draft.publish(manifest());
  return true;
}

void RunDirectory::claim(const std::string& job_key, std::optional<uint32_t> rank) const {
  std::error_code ignored;
  if (fs::exists(path_, ignored) && !fs::is_directory(path_, ignored)) {
    throw InputError(fmt::format("{} is not a folder", path_.string()));
  }
  const auto not_empty = [&] {
    return InputError(
        fmt::format("{} is not empty: choose another folder, or remove it first", path_.string()));
  };
  create_private_folders(path_);
  if (!entries("").empty() || !create_manifest(job_key)) {
    if (!rank || !fs::exists(manifest()) || read_manifest(manifest()).job != content_hash(job_key))
      throw not_empty();
  }
  fs::permissions(path_, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, ignored);
  if (!rank) return;
  // Launchers reuse their job ids, so a rank that comes twice belongs to a later job.
  try {
    const File claim(path_ / fmt::format("rank-{}", *rank), O_WRONLY | O_CREAT | O_EXCL);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::file_exists) throw not_empty();
    throw;
  }
}

void RunDirectory::abandon(bool keep_folder) const {
  std::error_code ignored;
  for (const Path& path : supervision_files()) fs::remove(path, ignored);
  for (const Path& path : symbols_files()) fs::remove(path, ignored);
  for (const ProcessFolder& process : processes()) fs::remove_all(process.path, ignored);
  fs::remove(manifest(), ignored);
  if (!keep_folder) fs::remove(path_, ignored);
}

void RunDirectory::join() const {
  create_private_folders(path_);
  if (!fs::exists(manifest())) create_manifest("");
  if (const auto problem = check()) throw InputError(*problem);
}

std::optional<std::string> RunDirectory::check() const {
  std::error_code error;
  if (!fs::is_directory(path_, error)) {
    throw InputError(
        fmt::format("{} is not a run: {}", path_.string(), error ? error.message() : "it is not a folder"));
  }
  if (access(path_.c_str(), R_OK | X_OK) != 0)
    throw InputError(fmt::format("{} cannot be read: runs are private to their owner", path_.string()));
  uint64_t version = 0;
  try {
    version = read_manifest(manifest()).version;
  } catch (const InputError& problem) {
    if (!processes().empty() || !supervision_files().empty()) return problem.what();
    throw InputError(fmt::format("{} is not a run: {}", path_.string(), problem.what()));
  }
  if (version > format_version) throw InputError(newer_format_message(path_, version));
  return std::nullopt;
}

ProcessFolder RunDirectory::add_process(const Draft& draft, const Process& process) const {
  std::string name = "process-" + process_name(process.host, process.pid);
  if (process.rank) name += fmt::format("-rank{}", *process.rank);
  // A pid comes again after exec, in another container, or in time. Renaming fails onto a folder with files.
  for (int attempt = 0;; ++attempt) {
    const Path target = path_ / (attempt == 0 ? name : fmt::format("{}.{}", name, attempt));
    if (std::rename(draft.path().c_str(), target.c_str()) == 0) return {target};
    if (errno != ENOTEMPTY && errno != EEXIST)
      throw std::system_error(errno, std::generic_category(), target);
  }
}

std::vector<ProcessFolder> RunDirectory::processes() const {
  std::vector<ProcessFolder> folders;
  for (Path& path : entries("process-")) folders.push_back({std::move(path)});
  return folders;
}

void RunDirectory::save(const Supervision& supervision) const {
  Batch batch;
  batch.add(supervision);
  batch.save(path_ / ("command-" + supervision.name));
}

std::vector<Path> RunDirectory::entries(std::string_view prefix) const {
  std::vector<Path> paths;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_, ignored)) {
    if (entry.path().filename().native().starts_with(prefix) && !Draft::is_draft(entry))
      paths.push_back(entry);
  }
  std::ranges::sort(paths);
  return paths;
}

std::string process_name(const std::string& host, uint32_t pid) {
  std::string name = fmt::format("{}-{}", host, pid);
  std::ranges::replace(name, '/', '_');
  return name;
}

}  // namespace kautopsy::store
