// The shadows of one launch, as twin/shadows.h describes them.
#pragma once

#include "probe/check/scratch_pool.h"
#include "probe/check/task_races.h"
#include "probe/twins.h"

namespace kautopsy::probe {

// A visit, and where the report has its footprint.
struct Trail {
  VisitRef visit;
  uint64_t offset = 0;
  uint64_t size = 0;  // 0 if there is none
  int64_t origin = 0;
  uint64_t grain = 1;
};

// For each group.
uint64_t arena_size_of(const Twin& twin, const LaunchFacts& facts, const DeviceLimits& limits);
bool fits_local_memory(uint64_t arena_size, const Twin& twin, const LaunchFacts& facts,
                       const DeviceLimits& limits);

class ShadowPlan {
 public:
  // It asks nothing of the device yet.
  ShadowPlan(const Flight& flight, std::shared_ptr<KnownTwin> known, const LaunchFacts& facts,
             DeviceLimits limits);
  ShadowPlan(const ShadowPlan&) = delete;
  ShadowPlan& operator=(const ShadowPlan&) = delete;
  ~ShadowPlan();

  const std::vector<CellLayout>& layouts() const { return layouts_; }

  // Adds what stays unchecked to `gaps`. Throws Uncheckable. `pools` must outlive the plan.
  void acquire(ShadowDevice& device, ScratchPools& pools, std::vector<std::string>& gaps);

  ShadowArguments arguments() const {
    return {buffers_, cells_.buffer, cells_.generation, arena_.buffer, arena_size_};
  }
  uint64_t report_size() const { return report_size_; }
  // Those that it alone keeps in the device until it ends.
  uint64_t bytes_held() const;

  // The twin will not run, so the commands on its scratch memory may not be waited for.
  void abandon() { pools_ = nullptr; }

  // By parameter.
  std::map<uint32_t, TaskRef> last_writers() const { return last_writers_; }
  // For a launch that the driver has taken.
  std::vector<Trail> leave_trails();

 private:
  // Offsets are in the root.
  struct Pointer {
    uint32_t object = 0;
    Memory* memory = nullptr;
    int64_t at = 0;
    int64_t begin = 0;
    int64_t end = 0;
  };
  // The pointers into one root share their cells.
  struct Family {
    std::vector<Pointer> pointers;
    CellLayout layout;
    int64_t begin = 0;
    uint64_t grains = 0;

    uint64_t bytes_per_grain() const;
  };

  void gather_families();
  void lay_out(Family& family);
  void acquire_arena(ShadowDevice& device);
  void acquire_cells(ShadowDevice& device, std::vector<std::string>& gaps);
  void acquire_marks(ShadowDevice& device, std::vector<std::string>& gaps);
  void plan_trails();
  const ObjectUse& use(const Pointer& pointer) const { return twin_.shadows.uses.at(pointer.object); }
  const std::string& name_of(const Pointer& pointer) const { return twin_.objects.at(pointer.object).name; }

  const Flight& flight_;
  std::shared_ptr<KnownTwin> known_;
  const Twin& twin_;
  const LaunchFacts& facts_;
  DeviceLimits limits_;
  ScratchPools* pools_ = nullptr;
  std::vector<Family> families_;
  std::vector<CellLayout> layouts_;
  std::vector<BufferShadows> buffers_;
  std::vector<std::pair<Memory*, Trail>> trails_;
  std::map<uint32_t, TaskRef> last_writers_;
  Scratch cells_;
  Scratch arena_;
  uint64_t arena_size_;
  uint64_t report_size_;
};

}  // namespace kautopsy::probe
