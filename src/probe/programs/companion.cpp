#include "probe/companion.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "base/sizes.h"

namespace kautopsy::probe {
namespace {

ino_t socket_inode_of(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

std::string Companion::path_of(std::string_view name) {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&socket_inode_of), &library);
  return std::filesystem::path(library.dli_fname).parent_path() / name;
}

Companion::Companion(std::string path, std::string job, std::vector<std::string> variables) {
  // Unlike a pipe, a socket can be written without SIGPIPE, and ended although a fork has copied it.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), path);
  socket_ = ends[0];
  socket_inode_ = socket_inode_of(socket_);
  const int error = spawn(path, job, variables, ends[1]);
  close(ends[1]);
  if (error == 0) return;
  close(socket_);
  throw std::system_error(error, std::generic_category(), path);
}

Companion::~Companion() {
  if (has_socket()) {
    shutdown(socket_, SHUT_RDWR);
    close(socket_);
  }
  if (has_ended()) return;
  kill(child_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
}

std::optional<std::string> Companion::exchange(std::string_view request, std::chrono::milliseconds limit,
                                               IsWhole is_whole) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::string reply;
  if (!has_socket()) return reply;
  while (std::chrono::steady_clock::now() < deadline) {
    const bool had_ended = has_ended();
    if (is_whole != nullptr && is_whole(reply)) return reply;
    pollfd watched{socket_, static_cast<short>(request.empty() ? POLLIN : POLLIN | POLLOUT), 0};
    // One that stays leaves the work to a child, so that the program's wait() does not find it.
    if (::poll(&watched, 1, 100) == 0 && had_ended && is_whole == nullptr) return reply;
    if ((watched.revents & POLLOUT) != 0) {
      const ssize_t sent = send(socket_, request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent > 0) request.remove_prefix(sent);
      if (request.empty() && is_whole == nullptr) shutdown(socket_, SHUT_WR);
    }
    if ((watched.revents & ~POLLOUT) != 0 && !receive_some(reply)) return reply;
  }
  return std::nullopt;
}

// It gets none of the program's signal settings, nor the terminal's signals. It closes the program's other
// descriptors itself, since posix_spawn cannot before glibc 2.34.
int Companion::spawn(std::string& path, std::string& job, std::vector<std::string>& variables, int channel) {
  std::vector<char*> environment(variables.size() + 1);
  for (size_t index = 0; index < variables.size(); ++index) environment[index] = variables[index].data();

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, channel, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::array<char*, 3> arguments{path.data(), job.empty() ? nullptr : job.data(), nullptr};
  const int error =
      posix_spawn(&child_, path.c_str(), &files, &attributes, arguments.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// Once it has, its id may be someone else's.
bool Companion::has_ended() {
  has_ended_ = has_ended_ || waitpid(child_, nullptr, WNOHANG) != 0;
  return has_ended_;
}

// Between two requests, the program may have closed all descriptors and opened others.
bool Companion::has_socket() const { return socket_inode_of(socket_) == socket_inode_; }

// False at the end.
bool Companion::receive_some(std::string& reply) const {
  std::array<char, 16 * kibibyte> buffer{};
  // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the lock is there to make others wait
  const ssize_t count = recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) reply.append(buffer.data(), count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace kautopsy::probe
