#include "c_api/dumps.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/printable.h"
#include "c_api/arguments.h"
#include "c_api/devices.h"
#include "c_api/launches.h"
#include "config/config_file.h"
#include "config/control.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/threads.h"

namespace kautopsy::probe::api {
namespace {

constexpr std::array<std::pair<uint32_t, bool Watch::*>, 5> switch_members{{
    {KAUTOPSY_SWITCH_NONFINITE, &Watch::nonfinite},
    {KAUTOPSY_SWITCH_STATS, &Watch::stats},
    {KAUTOPSY_SWITCH_TENSORS, &Watch::tensors},
    {KAUTOPSY_SWITCH_FAULT_DUMPS, &Watch::fault_dumps},
    {KAUTOPSY_SWITCH_VERBOSE, &Watch::verbose},
}};

// These outlive a fork.
std::atomic<const Library*> connected_library;
std::atomic<const Entry*> connected_entry;
std::atomic<bool> has_started;
std::atomic<uint32_t> posted_switches;

thread_local uint32_t api_depth;

struct DumpState {
  std::mutex posting;
  std::mutex mutex;
  std::optional<Watch> before;  // while a dump is on
};

void tell_subscribers() {
  post_switches();
  // On the program's threads the library does that, once we hold no lock.
  if (this_thread().belongs_to_probe) library().call_subscribers();
}

void close_at_exit() {
  // A callback or a signal handler may call exit() while this thread holds one of our locks.
  Launches* all = PerProcess<Launches>::peek();
  try {
    if (all != nullptr && api_depth == 0) all->close_deliveries();
  } catch (const std::exception& error) {
    lose(error);
  }
}

void start_recording_with(Config config, const std::string& path) {
  if (config.output.empty())
    throw Refusal(KAUTOPSY_ERROR_CONFIG,
                  fmt::format(R"({} names no folder: add "output" or "dump_path")", path));
  try {
    config.output = std::filesystem::absolute(config.output);
    store::RunDirectory(config.output).join();
  } catch (const std::system_error& error) {
    throw Refusal(KAUTOPSY_ERROR_CONFIG,
                  fmt::format("{}: {} cannot be written: {}", path, config.output, error.code().message()));
  }
  set_process_config(std::move(config));
  if (!start_recording()) throw Refusal(KAUTOPSY_ERROR_SYSTEM, "recording could not start");
}

}  // namespace

void connect(const Library& library, const Entry& entry) {
  connected_library = &library;
  connected_entry = &entry;
}

const Library& library() { return *connected_library; }

bool start_recording() {
  if (!attach(c_runtime())) return false;
  watch_for_crashes();
  static_cast<void>(std::atexit(close_at_exit));
  has_started = true;
  library().note_recording(connected_entry);
  on_watch_change(tell_subscribers);
  post_switches();
  return true;
}

uint32_t switches_now() {
  const Watch watch = current_watch();
  uint32_t switches = KAUTOPSY_SWITCH_RECORDING;
  for (const auto& [bit, member] : switch_members) switches |= watch.*member ? bit : 0;
  return switches | ((watch.tools & memcheck_tool) != 0 ? KAUTOPSY_SWITCH_MEMCHECK : 0);
}

void post_switches() {
  // So that the last to be posted is the newest.
  const std::lock_guard lock(PerProcess<DumpState>::get().posting);
  posted_switches = switches_now();
  library().post_switches(posted_switches);
}

void set_switches(uint32_t switches, bool on) {
  uint32_t settable = KAUTOPSY_SWITCH_MEMCHECK;
  for (const auto& [bit, member] : switch_members) settable |= bit;
  require((switches & ~settable) == 0, "that is no KAUTOPSY_SWITCH_* which can be set");
  change_watch([&](Watch& watch) {
    for (const auto& [bit, member] : switch_members) {
      if ((switches & bit) != 0) watch.*member = on;
    }
    if ((switches & KAUTOPSY_SWITCH_MEMCHECK) != 0)
      watch.tools = on ? watch.tools | memcheck_tool : watch.tools & ~memcheck_tool;
  });
}

bool looks_for_nonfinite() { return (posted_switches & KAUTOPSY_SWITCH_NONFINITE) != 0; }

bool dumps_at_faults() { return (posted_switches & KAUTOPSY_SWITCH_FAULT_DUMPS) != 0; }

void start_dump(const std::string& config_path) {
  auto& dump = PerProcess<DumpState>::get();
  const std::lock_guard lock(dump.mutex);
  Config config = process_config();
  if (has_started) config.watch = dump.before.value_or(current_watch());
  const Watch before = config.watch;
  config.paused = false;
  const std::vector<std::string> unhonoured = apply_config_file(config, config_path);
  if (!has_started) {
    config.unhonoured.insert(config.unhonoured.end(), unhonoured.begin(), unhonoured.end());
    start_recording_with(std::move(config), config_path);
  } else {
    SwitchState asked{.watch = config.watch};
    if (config.paused) asked.apply({.turn = Turn::off});
    if (before.nonfinite && (!asked.watch.nonfinite || asked.watch.selection != before.selection))
      unchecked("",
                fmt::format("during the program's dump, {} replaced what --nonfinite inspects", config_path));
    change_watch([&](Watch& watch) { watch = asked.watch; });
    for (const std::string& sentence : unhonoured) say(printable(sentence));
    const std::string& folder = process_config().output;
    if (std::filesystem::absolute(config.output) != folder)
      say(printable(fmt::format("the dump goes to {}, where this process already records", folder)));
  }
  dump.before = before;
}

void end_dump() {
  auto& dump = PerProcess<DumpState>::get();
  const std::lock_guard lock(dump.mutex);
  if (const auto before = std::exchange(dump.before, std::nullopt))
    change_watch([&](Watch& watch) { watch = *before; });
  launches().close_deliveries();
}

InApi::InApi() noexcept { ++api_depth; }

InApi::~InApi() { --api_depth; }

}  // namespace kautopsy::probe::api
