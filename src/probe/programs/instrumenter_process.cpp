#include "probe/programs/instrumenter_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "base/sizes.h"
#include "probe/threads.h"
#include "store/blobs.h"

namespace kautopsy::probe {
namespace {

// One run of the instrumenter. The program may ignore SIGCHLD or reap our child, so no exit status is used.
class InstrumenterRun {
 public:
  InstrumenterRun(std::string path, std::string job) {
    // Unlike a pipe, a socket can be written without SIGPIPE, and ended although a fork has copied it.
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      throw std::system_error(errno, std::generic_category(), path);
    socket_ = ends[0];
    const int error = spawn(path, job, ends[1]);
    close(ends[1]);
    if (error == 0) return;
    close(socket_);
    throw std::system_error(error, std::generic_category(), path);
  }
  InstrumenterRun(const InstrumenterRun&) = delete;
  InstrumenterRun& operator=(const InstrumenterRun&) = delete;

  ~InstrumenterRun() {
    close(socket_);
    if (has_ended()) return;
    kill(child_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child_, nullptr, 0));
  }

  // All that it wrote before it ended; nothing if the time ran out.
  std::optional<std::string> exchange(std::string_view request, std::chrono::milliseconds limit) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    std::string reply;
    while (std::chrono::steady_clock::now() < deadline) {
      const bool had_ended = has_ended();
      pollfd watched{socket_, static_cast<short>(request.empty() ? POLLIN : POLLIN | POLLOUT), 0};
      if (::poll(&watched, 1, 100) == 0 && had_ended) return reply;
      if ((watched.revents & POLLOUT) != 0) send_some(request);
      if ((watched.revents & ~POLLOUT) != 0 && !receive_some(reply)) return reply;
    }
    return std::nullopt;
  }

 private:
  // It gets none of the program's descriptors, variables or signal settings, nor the terminal's signals.
  int spawn(std::string& path, std::string& job, int channel) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, channel, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const std::array<char*, 3> arguments{path.data(), job.empty() ? nullptr : job.data(), nullptr};
    const std::array<char*, 1> variables{nullptr};
    const int error =
        posix_spawn(&child_, path.c_str(), &files, &attributes, arguments.data(), variables.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
  }

  // Once it has, its id may be someone else's.
  bool has_ended() {
    has_ended_ = has_ended_ || waitpid(child_, nullptr, WNOHANG) != 0;
    return has_ended_;
  }

  void send_some(std::string_view& rest) const {
    const ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0) rest.remove_prefix(sent);
    if (rest.empty()) shutdown(socket_, SHUT_WR);
  }

  // False at the end.
  bool receive_some(std::string& reply) const {
    std::array<char, 16 * kibibyte> buffer{};
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the lock is there to make others wait
    const ssize_t count = recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count > 0) reply.append(buffer.data(), count);
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
  }

  int socket_ = -1;
  pid_t child_ = 0;
  bool has_ended_ = false;
};

}  // namespace

InstrumenterFile::InstrumenterFile() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&run_instrumenter), &library);
  path = store::Path(library.dli_fname).parent_path() / "kautopsy-instrument";
  hash = store::content_hash(store::read_file(path, gibibyte));
}

const InstrumenterFile& instrumenter_file() { return PerProcess<InstrumenterFile>::get(); }

std::optional<std::string> run_instrumenter(std::string_view job, std::string_view request,
                                            std::chrono::milliseconds limit) {
  return InstrumenterRun(instrumenter_file().path, std::string(job)).exchange(request, limit);
}

}  // namespace kautopsy::probe
