#include "probe/process.h"

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>

#include "base/printable.h"
#include "probe/process/code_owner.h"
#include "probe/threads.h"

namespace kautopsy::probe {

namespace {

// These outlive a fork, like the adapters that use them.
std::array<std::atomic<const Runtime*>, 8> runtimes;
std::atomic<Id> last_id;
std::atomic<const Config*> chosen_config;

// A forked child counts from its own start, since readers add that to its times.
struct Start {
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

}  // namespace

void set_process_config(Config config) { chosen_config = new Config(std::move(config)); }

const Config& process_config() {
  if (const Config* chosen = chosen_config.load(std::memory_order_acquire)) return *chosen;
  static const Config* const config = [] {
    auto read = std::make_unique<Config>(config_from_environment());
    if (!read->output.empty()) read->output = std::filesystem::absolute(read->output);
    return read.release();
  }();
  return *config;
}

void add_runtime(const Runtime& runtime) {
  for (auto& slot : runtimes) {
    const Runtime* found = nullptr;
    const bool is_new = slot.compare_exchange_strong(found, &runtime);
    if (is_new && process_config().watch.verbose) {
      say(fmt::format("process {}: {} attached, and records in {}", getpid(), printable(runtime.api()),
                      printable(process_config().output)));
    }
    if (is_new || found == &runtime) return;
  }
}

std::vector<const Runtime*> attached_runtimes() {
  std::vector<const Runtime*> attached;
  for (const auto& slot : runtimes) {
    if (const Runtime* runtime = slot.load()) attached.push_back(runtime);
  }
  return attached;
}

Id next_id() { return ++last_id; }

uint64_t elapsed_ns() {
  const auto start = PerProcess<Start>::get().time;
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

void say(std::string_view message) noexcept {
  const auto piece = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const std::array pieces{piece("kautopsy: "), piece(message), piece("\n")};
  [[maybe_unused]] const ssize_t written = writev(STDERR_FILENO, pieces.data(), pieces.size());
}

}  // namespace kautopsy::probe
