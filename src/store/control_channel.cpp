#include "store/control_channel.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <system_error>

#include "base/error.h"
#include "store/segment.h"
#include "store/watch_schema.h"

namespace kautopsy::store {
namespace {

constexpr const char* change_name = "change";
constexpr const char* status_name = "status";
constexpr const char* claim_name = "disk-claim";

Path change_folder(const RunDirectory& run, uint64_t number) {
  return run.path() / fmt::format("control-{:06}", number);
}

template <class T>
void save_alone(const Path& path, const T& record) {
  Batch batch;
  batch.add(record);
  batch.save(path);
}

template <class T>
std::optional<T> read_alone(const Path& path) {
  std::vector<T> records = Segment(path).all<T>();
  return records.empty() ? std::nullopt : std::optional(std::move(records.front()));
}

// Opening a folder makes an NFS client ask again for names that it remembers as missing.
void refresh_names(const Path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor >= 0) close(descriptor);
}

}  // namespace

uint64_t post_change(const RunDirectory& run, const ControlChange& change) {
  const Draft draft(run.path());
  create_private_folders(draft.path());
  save_alone(draft.path() / change_name, change);
  // Renaming fails onto a folder with files, so each number goes to one command.
  for (uint64_t number = 1;; ++number) {
    try {
      draft.publish(change_folder(run, number));
      return number;
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::directory_not_empty && error.code() != std::errc::file_exists) throw;
    }
  }
}

bool has_change(const RunDirectory& run, uint64_t number) {
  refresh_names(run.path());
  return access(change_folder(run, number).c_str(), F_OK) == 0;
}

ControlChange read_change(const RunDirectory& run, uint64_t number) {
  const Path path = change_folder(run, number) / change_name;
  auto change = read_alone<ControlChange>(path);
  if (!change) throw InputError(fmt::format("{} is damaged, or cannot be read", path.string()));
  return std::move(*change);
}

void save_status(const ProcessFolder& process, const ProcessStatus& status) {
  save_alone(process.path / status_name, status);
}

std::optional<ProcessStatus> read_status(const ProcessFolder& process) {
  refresh_names(process.path);
  return read_alone<ProcessStatus>(process.path / status_name);
}

void save_disk_claim(const ProcessFolder& process, uint64_t bytes) {
  save_alone(process.path / claim_name, DiskClaim{bytes});
}

uint64_t read_disk_claim(const ProcessFolder& process) {
  return read_alone<DiskClaim>(process.path / claim_name).value_or(DiskClaim{}).bytes;
}

}  // namespace kautopsy::store
