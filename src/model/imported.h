// What an imported run may lack, and how it says so. docs/reference/import.md describes such runs.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <string_view>

#include "model/operator.h"
#include "model/process.h"

namespace kautopsy {

// The `api` of imported launches.
constexpr std::string_view msprobe_api = "msprobe";
constexpr std::string_view ascend_api = "ascend";

// Such a process has the dump's folder as its command.
inline bool is_imported(const Process& process) { return process.start_ns == 0 && !process.command.empty(); }

// In place of a min, max, mean or l2 that the dump does not give for the finite elements.
constexpr double unknown_moment = std::numeric_limits<double>::quiet_NaN();

inline bool is_known(double moment) { return !std::isnan(moment); }

// Begins the problem of contents whose counts of NaN and infinities only say "some" with 1.
// A NaN may then hide infinities.
constexpr std::string_view uncounted_problem = "the dump does not count them";

inline bool has_exact_counts(const Contents& contents) {
  if (contents.is_rough) return contents.statistics && contents.statistics->nonfinite() == 0;
  return !contents.problem.starts_with(uncounted_problem);
}

// "crc32", "xor" or "md5" for another tool's checksum, such as "crc32:0a1b2c3d", and empty for our own hash.
// Only hashes of one kind can be compared.
inline std::string_view hash_kind(std::string_view hash) {
  const size_t colon = hash.find(':');
  return colon == std::string_view::npos ? std::string_view() : hash.substr(0, colon);
}

// The parts of the name of an entry of msprobe's, which is the launch's `op`.
struct EntryName {
  std::string_view kind;    // Functional, Tensor, Distributed, Module, Cell...
  std::string_view type;    // conv2d, or a module's class
  std::string_view module;  // its path, for a module
  Phase phase = Phase::forward;
  bool is_module = false;                // it comes after the entries of the operators that it called
  bool has_parameter_gradients = false;  // a module's, as its outputs
};

// Nothing if the name has another form.
std::optional<EntryName> parse_entry_name(std::string_view name);

}  // namespace kautopsy
