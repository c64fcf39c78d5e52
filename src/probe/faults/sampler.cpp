#include "probe/faults/sampler.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "base/environment.h"
#include "base/system.h"
#include "probe/process/code_owner.h"
#include "probe/threads.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;

constexpr int rounds = 8;

std::atomic<uint64_t> sampled_address;

uint64_t sample(pid_t thread) {
  sampled_address = 0;
  if (signal_own_thread(thread, SIGRTMAX)) wait_until(100ms, [] { return sampled_address != 0; });
  return sampled_address;
}

}  // namespace

std::set<std::string> sample_running_kernels() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int, siginfo_t*, void* context) {
    sampled_address = program_counter(*static_cast<ucontext_t*>(context));
  };
  sigaction(SIGRTMAX, &action, nullptr);

  std::set<std::string> kernels;
  std::error_code ignored;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
      const auto thread = task_status(entry.path());
      if (!thread || thread->state != 'R' || thread->id == own_thread_id()) continue;
      const uint64_t address = sample(thread->id);
      const auto module = module_at(address);
      const CodeIdentity identity = module ? identify(*module, symbol_at(address)) : CodeIdentity{};
      if (!identity.kernel.empty()) kernels.insert(identity.kernel);
    }
  }
  return kernels;
}

}  // namespace kautopsy::probe
