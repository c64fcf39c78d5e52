#include "cli/export_target.h"

#include <fmt/core.h>

#include <array>

#include "base/error.h"

namespace kautopsy::cli {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP};

store::Path without_last_slash(const store::Path& path) {
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

DeferredSignals::DeferredSignals() {
  sigprocmask(SIG_BLOCK, nullptr, &original_mask_);
  for (const int signal : ending_signals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN && sigismember(&original_mask_, signal) == 0)
      sigaddset(&deferred_, signal);
  }
  sigprocmask(SIG_BLOCK, &deferred_, nullptr);
}

DeferredSignals::~DeferredSignals() { sigprocmask(SIG_SETMASK, &original_mask_, nullptr); }

void DeferredSignals::throw_if_pending() const {
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : ending_signals) {
    if (sigismember(&pending, signal) == 1 && sigismember(&deferred_, signal) == 1)
      throw std::runtime_error("interrupted");
  }
}

ExportTarget::ExportTarget(const std::string& path, bool is_folder, bool may_replace)
    : path_(without_last_slash(path)),
      is_folder_(is_folder),
      may_replace_(may_replace),
      draft_(path_.parent_path()) {
  check_vacant();
  store::create_private_folders(draft_.path());
}

void ExportTarget::check_vacant() const {
  namespace fs = std::filesystem;
  const fs::file_status status = fs::symlink_status(path_);
  if (!fs::exists(status)) return;
  if (is_folder_) {
    // The new folder takes the empty one's place, which would strand a shell that is in it.
    if (fs::is_directory(status) && fs::is_empty(path_) && !fs::equivalent(path_, ".")) return;
    throw InputError(fmt::format("{} already exists; name a new folder", path_.string()));
  }
  if (!fs::is_regular_file(status))
    throw InputError(fmt::format("{} exists, and is no plain file", path_.string()));
  if (!may_replace_) throw InputError(fmt::format("{} already exists; --force replaces it", path_.string()));
}

void ExportTarget::publish(const store::Path& finished) const {
  checkpoint();
  // The export may have taken long.
  check_vacant();
  std::filesystem::rename(finished, path_);
}

}  // namespace kautopsy::cli
