// Where things are in a run. docs/internals/format.md has the layout.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/process.h"
#include "store/files.h"

namespace kautopsy::store {

struct ProcessFolder {
  Path path;

  Path counters() const { return path / "counters"; }
  Path journal() const { return path / "journal"; }
  Path findings() const { return path / "findings"; }
  Path inspections() const { return path / "inspections"; }
  Path tensors() const { return path / "tensors"; }
  Path kept_steps() const { return path / "health" / "kept"; }
  Path recent_steps() const { return path / "health" / "recent"; }
  Path captures() const { return path / "captures"; }
};

class RunDirectory {
 public:
  explicit RunDirectory(const Path& path);

  const Path& path() const { return path_; }
  Path manifest() const { return path_ / "manifest.json"; }

  // Makes this a new run, or joins the run of the same job as a rank that it does not have yet.
  // Throws InputError if the folder holds anything else, and std::system_error if it cannot be written.
  void claim(const std::string& job_key, std::optional<uint32_t> rank) const;
  // Undoes the claim of a folder that nobody shares.
  void abandon(bool keep_folder) const;
  // For a process that records: makes this a run unless it is one.
  void join() const;
  // Throws InputError if this is no run or a newer one. Returns what is wrong with a damaged manifest.
  std::optional<std::string> check() const;

  // Moves a prepared folder into the run, under a name that no other process has.
  ProcessFolder add_process(const Draft& draft, const Process& process) const;
  std::vector<ProcessFolder> processes() const;

  void save(const Supervision& supervision) const;
  std::vector<Path> supervision_files() const { return entries("command-"); }
  Path symbols_file(const std::string& supervisor) const { return path_ / ("symbols-" + supervisor); }
  std::vector<Path> symbols_files() const { return entries("symbols-"); }

 private:
  bool create_manifest(const std::string& job_key) const;
  std::vector<Path> entries(std::string_view prefix) const;

  Path path_;
};

// "host-pid", fit for a file name.
std::string process_name(const std::string& host, uint32_t pid);

}  // namespace kautopsy::store
