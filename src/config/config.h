#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "config/suppressions.h"
#include "config/watch.h"

namespace kautopsy {

// Where tensors are scanned: in place on a device that runs on the host, else on the device.
enum class Reduction : uint8_t { automatic, device, host };

// How a process records.
struct Config {
  std::string output;
  std::optional<std::chrono::milliseconds> timeout;
  bool sync = false;
  std::chrono::milliseconds wait_limit{10'000};
  bool snapshot = false;
  bool poison = false;
  bool audit = false;
  bool cuda = false;
  bool simulate = false;
  std::set<uint64_t> capture;
  uint64_t journal_limit = 32 * mebibyte;
  uint64_t capture_limit = 2 * gibibyte;
  Reduction reduction = Reduction::automatic;
  bool proofs = true;  // accesses that are provably safe in a launch are not checked on the device
  std::chrono::milliseconds instrument_limit{60'000};
  uint64_t cache_limit = 512 * mebibyte;
  Suppressions suppressions;
  Watch watch;
  bool paused = false;                  // the modes in `watch` wait for `kautopsy control on`
  std::vector<std::string> unhonoured;  // a sentence for each key of KAUTOPSY_CONFIG that has no effect
};

// One setting, defined once for its flag, its environment variable and its key in a file.
struct Option {
  // The repeats of a flag add up, unless it takes a single value.
  enum class Syntax : uint8_t { single, numbers, patterns, path };

  std::string_view name;  // the flag, without dashes
  const char* variable;
  std::string_view value_name;  // empty for a switch
  std::string_view help;
  Syntax syntax;
  void (*parse)(Config&, std::string_view value);  // replaces what was there
  bool is_live = false;                            // it is part of Watch, so `control` can change it

  // Throws an InputError that starts with `spelled_as`.
  void apply(Config& config, std::string_view value, std::string_view spelled_as) const;
};

constexpr const char* output_variable = "KAUTOPSY_OUTPUT";
constexpr const char* config_variable = "KAUTOPSY_CONFIG";
constexpr const char* supervisor_variable = "KAUTOPSY_SUPERVISOR";

// All settings but the output folder.
std::span<const Option> options();
// Null if there is none.
const Option* find_option(std::string_view name);

// The variables, over the file that KAUTOPSY_CONFIG names.
Config config_from_environment();

inline bool is_mode(std::string_view option) {
  return option == "nonfinite" || option == "stats" || option == "tensors" || option == "tool";
}
bool turns_on(std::string_view mode, std::string_view value);
inline bool has_mode(const Watch& watch) {
  return watch.nonfinite || watch.stats || watch.tensors || watch.tools != 0;
}

// What to tell a user who selects launches and asks nothing of them.
std::optional<std::string> idle_selection_notice(const Watch& watch);

}  // namespace kautopsy
