// How an adapter launches a checked twin in a kernel's place.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <stdexcept>
#include <unordered_map>

#include "probe/checks.h"
#include "probe/programs.h"

namespace kautopsy::probe {

// Device memory that twins need only while they run. One serves all launches that can share memory.
struct ScratchPools;
std::shared_ptr<ScratchPools> new_scratch_pools();

class KnownTwin;
struct TwinVariant;

// The launch runs unchanged. The message tells the user why.
struct Uncheckable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The adapter's subclass holds what the driver made.
class BuiltTwin {
 public:
  BuiltTwin() = default;
  BuiltTwin(const BuiltTwin&) = delete;
  BuiltTwin& operator=(const BuiltTwin&) = delete;
  virtual ~BuiltTwin() = default;

  virtual ScratchPools& scratch() const = 0;

  // A driver may compile it anew for a launch's sizes. The trial of that is slow, and may throw Uncheckable.
  virtual bool needs_trial(const LiveTask& launch) = 0;
  virtual void try_launch(const LiveTask& launch) = 0;
};

// The driver's compiler, for one kernel and device. Its functions may throw Uncheckable.
class DriverCompiler {
 public:
  DriverCompiler() = default;
  DriverCompiler(const DriverCompiler&) = delete;
  DriverCompiler& operator=(const DriverCompiler&) = delete;
  virtual ~DriverCompiler() = default;

  virtual store::CompilerTraits traits() = 0;
  // One for each name, as in a build with these options of the user's.
  virtual std::vector<store::DriverMacro> macros(const std::vector<std::string>& names,
                                                 const std::string& options) = 0;
  virtual std::shared_ptr<BuiltTwin> build(const Twin& twin, const std::string& source) = 0;
};

// An adapter keeps one for each kernel, as long as the program can launch that.
class KernelTwins {
 public:
  std::shared_ptr<KnownTwin> find(const LiveTask& launch, const TwinVariant& variant);

 private:
  Mutex mutex_;
  std::vector<std::shared_ptr<KnownTwin>> known_;
};

// Where a twin writes, as the host sees it.
class Report {
 public:
  Report() = default;
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  virtual ~Report() = default;

  // The copy that brings it to the host after the launch; null if the device writes there itself.
  virtual Work* copy() = 0;
  virtual std::span<const char> bytes() const = 0;
  // The device is done with it, so another launch may have it.
  virtual void recycle() = 0;
};

bool is_clean(std::span<const char> report);

// For one of Twin::bounded.
struct BufferShadows {
  BufferRef undefined;
  uint64_t undefined_at = 0;
  uint64_t cells_at = 0;
  int64_t cells_reach = INT64_MIN;
  uint64_t footprint_at = 0;
};

struct ShadowArguments {
  std::span<const BufferShadows> buffers;
  BufferRef cells;
  uint64_t generation = 0;
  BufferRef global_arena;  // null if the arena is in local memory
  uint64_t arena_size = 0;
};

// The checks of one launch, around the call that hands it to the driver. An adapter calls, in this order:
// plan(); begin(); then accept() if the driver took the twin or the original. retreat() and give_up() may
// come between.
class LaunchCheck {
 public:
  static std::unique_ptr<LaunchCheck> of(Flight& flight, ShadowDevice& device);

  LaunchCheck() = default;
  LaunchCheck(const LaunchCheck&) = delete;
  LaunchCheck& operator=(const LaunchCheck&) = delete;
  virtual ~LaunchCheck() = default;

  // The twin to launch, or null if the original is provably safe. It may be slow. Throws Uncheckable.
  virtual std::shared_ptr<BuiltTwin> plan(KernelTwins& twins, DriverCompiler& compiler) = 0;
  // The same with memcheck alone, whose twin is far smaller. Throws Uncheckable if nothing smaller is left.
  virtual std::shared_ptr<BuiltTwin> retreat(const std::string& reason, KernelTwins& twins,
                                             DriverCompiler& compiler) = 0;

  // What the twin takes, as twin/twin.h describes it.
  virtual const Twin& twin() const = 0;
  virtual const std::vector<ArgumentFacts>& arguments() const = 0;
  virtual std::vector<uint64_t> ranges() = 0;
  virtual std::optional<ShadowArguments> shadows() const = 0;
  virtual uint64_t report_bytes() const = 0;
  // The twin must get null for it.
  virtual bool is_gone(uint32_t argument) const = 0;

  // The original runs instead.
  virtual void give_up(std::string reason) = 0;
  // Reports what may crash the driver.
  virtual void begin() = 0;
  // With the twin's report, if the twin runs.
  virtual void accept(std::unique_ptr<Report> report) = 0;
};

}  // namespace kautopsy::probe
