#include "probe/record/recorder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>

#include "base/printable.h"
#include "probe/process/threads.h"
#include "store/violation_schema.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;

// The thread that crashed may hold a lock that the investigation needs.
constexpr auto stuck_after = 5s;

// These outlive a fork, like the adapters that use them.
std::array<std::atomic<const Runtime*>, 8> runtimes;
std::atomic<Id> last_id;
std::atomic<const Config*> chosen_config;
const auto loaded_at = std::chrono::steady_clock::now();

}  // namespace

Recorder::Recorder() : config(process_config()), log(config) {
  if (!config.suppressions.rules.empty()) log.keep(config.suppressions);
}

void Recorder::wait_while_investigating() const noexcept {
  while (investigating && !investigation_is_stuck) {
    const uint64_t before = heartbeat;
    if (!wait_until(stuck_after, [&] { return !investigating || heartbeat != before; }))
      investigation_is_stuck = true;
    if (investigating) std::this_thread::sleep_for(200us);
  }
}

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
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - loaded_at).count();
}

}  // namespace kautopsy::probe
