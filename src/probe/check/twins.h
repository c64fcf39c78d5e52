// A kernel's twins: asking for them, proving launches safe without them, and having them built.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include "config/tools.h"
#include "model/violation.h"
#include "probe/check/scratch_pool.h"
#include "probe/twins.h"
#include "store/twin_schema.h"

namespace kautopsy::probe {

using Sites = std::vector<uint32_t>;

// What the twins of one kernel differ in.
struct TwinVariant {
  Id device = 0;
  ToolSet tools = 0;
  std::vector<uint32_t> pooled;
  bool has_global_arena = false;
  uint32_t flat_axes = 0;

  bool operator==(const TwinVariant&) const = default;
};

// Thread-safe. Threads that need the same slow step wait for one another; a callback never waits, since it
// may hold a lock of the driver's that the step needs.
class KnownTwin {
 public:
  KnownTwin(Ref<Kernel> kernel, TwinVariant variant)
      : kernel_(std::move(kernel)), variant_(std::move(variant)) {}

  const TwinVariant& variant() const { return variant_; }

  // Call it before the rest. Throws Uncheckable.
  void learn(DriverCompiler& compiler);
  const Twin& twin() const { return twin_; }
  // Those that cannot be proven safe in this launch; null if there are none.
  std::shared_ptr<const Sites> sites_left(const LaunchFacts& facts);
  // One that checks at least these. Throws Uncheckable.
  std::shared_ptr<BuiltTwin> built_for(const Sites& sites, const std::vector<CellLayout>& layouts,
                                       DriverCompiler& compiler);
  // Throws Uncheckable if the driver cannot compile it for this launch, and then no other is built.
  void try_launch(BuiltTwin& built, const LiveTask& launch);

  // The places are part of twin().
  std::vector<SourceLine> lines_of(const std::vector<SourcePlace>& places);
  // Lists what stays unchecked in every launch, the first time.
  void tell_gaps();

 private:
  struct Build {
    std::shared_ptr<BuiltTwin> twin;
    Sites sites;
    uint32_t count = 0;
  };

  void ask(DriverCompiler& compiler);
  Sites all_sites() const;
  std::shared_ptr<BuiltTwin> built_already(const Sites& sites, const std::vector<CellLayout>& layouts);

  const Ref<Kernel> kernel_;
  const TwinVariant variant_;

  std::mutex slow_step_;
  std::atomic<bool> is_learnt_ = false;  // then these two are fixed
  Twin twin_;
  std::string problem_;
  std::atomic<bool> has_told_gaps_ = false;

  Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Sites>> proofs_;
  std::map<std::vector<CellLayout>, Build> builds_;
  std::string build_problem_;
  std::map<const std::vector<SourcePlace>*, std::vector<SourceLine>> lines_;
};

}  // namespace kautopsy::probe
