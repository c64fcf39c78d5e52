#include "cli/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <set>
#include <system_error>
#include <thread>

#include "base/environment.h"
#include "base/error.h"

namespace kautopsy::cli {
namespace {

[[noreturn]] void become(const std::vector<std::string>& command, const Environment& additions,
                         const store::Path& output, int error_pipe) {
  for (const auto& [name, value] : additions) setenv(name.c_str(), value.c_str(), 1);
  const int file =
      output.empty() ? -1 : open(output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file >= 0) {
    dup2(file, STDOUT_FILENO);
    dup2(file, STDERR_FILENO);
  }
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  [[maybe_unused]] const ssize_t written = write(error_pipe, &error, sizeof error);
  _exit(exit_status::not_found);
}

std::set<pid_t> with_descendants(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    if (const auto status = task_status(entry.path())) children.emplace(status->parent, status->id);
  }
  std::set<pid_t> family;
  for (std::vector<pid_t> waiting{root}; !waiting.empty();) {
    const pid_t member = waiting.back();
    waiting.pop_back();
    if (!family.insert(member).second) continue;
    for (auto [child, end] = children.equal_range(member); child != end; ++child)
      waiting.push_back(child->second);
  }
  return family;
}

}  // namespace

Child::Child(const std::vector<std::string>& command, const Environment& additions,
             const store::Path& output) {
  std::array<int, 2> error_pipe{};
  if (pipe2(error_pipe.data(), O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  sigemptyset(&watched_);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
    sigaddset(&watched_, signal);
  sigprocmask(SIG_BLOCK, &watched_, &original_mask_);
  // While it is ignored, children leave no exit status.
  const auto original_disposition = std::signal(SIGCHLD, SIG_DFL);

  pid_ = fork();
  if (pid_ == 0) {
    static_cast<void>(std::signal(SIGCHLD, original_disposition));
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    become(command, additions, output, error_pipe[1]);
  }
  int error = pid_ < 0 ? errno : 0;
  // A report that nobody reads must not end the supervisor.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  close(error_pipe[1]);
  if (pid_ > 0 && read(error_pipe[0], &error, sizeof error) > 0) waitpid(pid_, nullptr, 0);
  close(error_pipe[0]);
  if (error == 0) return;
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
  throw StartError(fmt::format("cannot run {}: {}", command.front(), std::generic_category().message(error)),
                   error == ENOENT ? exit_status::not_found : exit_status::cannot_execute);
}

Child::~Child() {
  // What is still pending was meant for the child, and must not cost us the report.
  const timespec no_time{};
  while (sigtimedwait(&watched_, nullptr, &no_time) > 0) {
  }
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

std::optional<Child::Received> Child::wait(std::chrono::milliseconds limit) {
  const timespec timeout{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
  siginfo_t info{};
  const int signal = has_ended_ ? -1 : sigtimedwait(&watched_, &info, &timeout);
  has_ended_ = has_ended_ || waitpid(pid_, &wait_status_, WNOHANG) == pid_;
  if (signal <= 0 || signal == SIGCHLD) return std::nullopt;
  const bool is_from_keyboard = info.si_code == SI_KERNEL && signal != SIGHUP;
  return Received{signal, is_from_keyboard && (has_ended_ || getpgid(pid_) == getpgrp())};
}

std::set<pid_t> Child::family() const { return with_descendants(pid_); }

void Child::send(int signal) const {
  if (!has_ended_) kill(pid_, signal);
}

void Child::end_with_descendants(std::chrono::milliseconds grace) {
  if (has_ended_) return;
  std::set<pid_t> family = with_descendants(pid_);
  // The root first, so that it does not see a child end and go on.
  send(SIGTERM);
  family.erase(pid_);
  for (const pid_t member : family) kill(member, SIGTERM);
  const auto deadline = std::chrono::steady_clock::now() + grace;
  while (!has_ended_ && std::chrono::steady_clock::now() < deadline) wait(std::chrono::milliseconds(50));
  if (!has_ended_) family.merge(with_descendants(pid_));
  family.erase(pid_);
  for (const pid_t member : family) kill(member, SIGKILL);
  send(SIGKILL);
  // So that the report does not find them still running.
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace kautopsy::cli
