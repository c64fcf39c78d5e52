// Runs one of our own programs beside the watched one, for work that may crash or never end.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kautopsy::probe {

// The program may ignore SIGCHLD or reap our child, so no exit status is used. Not thread-safe.
class Companion {
 public:
  using IsWhole = bool (*)(std::string_view reply);

  // They lie beside the probe's library.
  static std::string path_of(std::string_view name);

  // `job` is its argument, if it takes one. Its standard input and output are a socket. Throws
  // std::system_error.
  Companion(std::string path, std::string job, std::vector<std::string> variables = {});
  Companion(const Companion&) = delete;
  Companion& operator=(const Companion&) = delete;
  ~Companion();

  // What it wrote before it ended or, with `is_whole`, until that was a reply; nothing if the time ran out.
  // Only in that way can it be asked again.
  std::optional<std::string> exchange(std::string_view request, std::chrono::milliseconds limit,
                                      IsWhole is_whole = nullptr);

 private:
  int spawn(std::string& path, std::string& job, std::vector<std::string>& variables, int channel);
  bool has_ended();
  bool has_socket() const;
  bool receive_some(std::string& reply) const;

  int socket_ = -1;
  ino_t socket_inode_ = 0;
  pid_t child_ = 0;
  bool has_ended_ = false;
};

}  // namespace kautopsy::probe
