#include "cli/opened_run.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "base/system.h"
#include "cli/places.h"
#include "importers/import.h"
#include "store/capture_file.h"

namespace kautopsy::cli {

// A temporary run can be as large as its dump, and `show | head` ends us without warning. So a process of its
// own removes it, once a pipe from us has closed.
class OpenedRun::Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path()) {
    store::create_private_folders(folder_.path());
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
    remover_ = fork();
    if (remover_ == 0) remove_when_closed(ends[0]);
    close(ends[0]);
    lifeline_ = ends[1];
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    close(lifeline_);
    if (remover_ > 0) waitpid(remover_, nullptr, 0);
  }

  store::Path run() const { return folder_.path() / "run"; }

 private:
  [[noreturn]] void remove_when_closed(int lifeline) const {
    // The signals that end us often go to our whole group.
    setsid();
    dup2(lifeline, STDIN_FILENO);
    close_descriptors_above(STDIN_FILENO);
    char nothing = 0;
    static_cast<void>(TEMP_FAILURE_RETRY(read(STDIN_FILENO, &nothing, 1)));
    std::error_code ignored;
    std::filesystem::remove_all(folder_.path(), ignored);
    _exit(0);
  }

  store::Draft folder_;
  pid_t remover_ = 0;
  int lifeline_ = -1;
};

OpenedRun::OpenedRun(const std::string& path)
    : shown_path_(path == importers::standard_input_name
                      ? store::Path(path)
                      : folder_meant_by(path.empty() ? latest_runs().front().string() : path)),
      run_(shown_path_) {
  std::error_code ignored;
  const bool is_piped = path == importers::standard_input_name;
  if (!is_piped && (std::filesystem::exists(run_.manifest(), ignored) || !run_.processes().empty() ||
                    store::CaptureFile::is_capture(shown_path_) || access(shown_path_.c_str(), R_OK) != 0))
    return;
  const importers::Survey survey = importers::survey_of(shown_path_);
  if (!is_piped && survey.processes.empty() && survey.problems.empty()) {
    // Reading it then says that it is no run.
    if (!std::filesystem::is_regular_file(shown_path_, ignored)) return;
    throw InputError(
        fmt::format("{} is not a run: it is not a folder, nor a dump, nor a log of a fault on Ascend",
                    shown_path_.string()));
  }
  try {
    scratch_ = std::make_unique<Scratch>();
    run_ = store::RunDirectory(scratch_->run());
    importers::import_dump(survey, run_);
  } catch (const std::system_error& error) {
    throw InputError(
        fmt::format("{} cannot be imported into the temporary folder: {}. Set TMPDIR, or use "
                    "`kautopsy import`",
                    shown_path_.string(), error.code().message()));
  }
}

OpenedRun::~OpenedRun() = default;

}  // namespace kautopsy::cli
