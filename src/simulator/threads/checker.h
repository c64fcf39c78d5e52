// The checks of one launch. Its threads run one at a time, so none of this needs a lock.
#pragma once

#include <set>

#include "simulator/threads/block.h"
#include "simulator/threads/history.h"

namespace kautopsy::threads {

// An access that lies inside something.
struct Target {
  Site* site = nullptr;
  Extent extent;
  uint64_t origin = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  Mark* marks = nullptr;  // at the address, in shared and local memory
};

// Of memory that nothing has written. A mark has a number once it has been read.
constexpr Mark unwritten_mark = undefined_mark | marked_bytes;

class Checker {
 public:
  Checker(Launch& launch, const SharedLayout& layout);
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker();

  void begin_block(Block& block);
  void resume_block(Block& block);

  // In windows.cpp.
  void close_windows(const Block& block);
  void open_window(const Thread& thread, const Target& target);

  // In bounds.cpp. False if the access must not be made.
  bool locate(Thread& thread, Site& site, uint64_t pointer, uint64_t origin, uint64_t size, Target& target);
  // Zeros for an access that is not made.
  char* nowhere(uint64_t size);

  // In marks.cpp.
  Mark read_mark(const Thread& thread, const Target& target);
  void write_mark(const Thread& thread, const Target& target, Mark mark);
  void copy_marks(const Thread& thread, const Target& to, const Target& from);
  // `site` names a variable, or an operation whose result is undefined.
  Mark undefined_at(Site& site);
  Mark made_nonfinite(const Thread& thread, Site& site, std::span<const double> operands, double result);
  void use(const Thread& thread, const Site& site, Mark mark, Circumstance how);

  // In races.cpp. `written` is null unless it is known what a plain store writes.
  void visit(Thread& thread, const Target& target, const void* written = nullptr);

  // In divergence.cpp.
  void pass_barrier(Block& block, const Thread& first, BarrierKind kind, uint32_t arrived);
  void report_divergence(const Thread& present, const Thread& absent, uint32_t arrived, uint32_t expected,
                         std::optional<Lanes> mask = {});
  void report_unnamed_lane(const Thread& thread, Lanes mask);

  bool has(ToolSet tool) const { return (launch_->tools & tool) != 0; }

  template <class Describe>
  void report(ToolSet tool, Cause cause, const void* place, const void* other_place, const Describe& describe,
              int gravity = 0) {
    if (!has(tool)) return;
    launch_->findings.add(
        cause, place, other_place,
        [&](Found& found) {
          found.turn = launch_->turn;
          describe(found);
        },
        gravity);
  }

  Ordering ordering;

 private:
  // Where a mark comes from.
  struct Source {
    const Site* site = nullptr;
    Target read;  // of what is undefined in memory
    ThreadView thread;
    std::array<double, 3> operands{};
    size_t operand_count = 0;
    double result = 0;
  };

  Horizon global_horizon(const BlockOrder& order) const { return {settled_, order.resumed}; }
  Cell* cell_at(const Thread& thread, const Extent& extent, uint64_t address);

  bool find_extent(Thread& thread, Site& site, uint64_t pointer, Target& target);
  bool locate_stray(Thread& thread, Target& target, bool has_origin);
  Region* region_around(Site& site, uint64_t pointer);
  Region* learn_region(Site& site, uint64_t pointer);
  void note_use(Region& region, const Site& site);
  void report_access(const Thread& thread, Cause cause, const Target& target);

  Mark add_source(const Source& source);
  Mark undefined_read(const Thread& thread, const Target& target);
  void judge_stored(const Thread& thread, const Target& target, Mark mark);

  void visit_word(Thread& thread, const Target& target, Cell& cell, Visit own, Horizon horizon,
                  const void* written);
  bool judge_meeting(const Thread& thread, const Target& target, Visit own, Visit old, const void* written);
  void report_race(const Thread& thread, const Target& target, Cause cause, Circumstance between, Visit old);
  void judge_transfers(const Thread& thread, const Target& target);

  Launch* launch_;
  const SharedLayout* layout_;
  History* history_;
  uint64_t serial_;
  Tick settled_ = 0;
  Tick first_tick_ = 0;
  bool doubts_atomics_ = false;  // until then, an atomic cannot race with anything strong
  std::vector<char> nowhere_;
  std::vector<Source> sources_{1};
  std::map<std::pair<const Site*, const void*>, Mark> source_marks_;
  std::map<std::pair<uint64_t, uint64_t>, int> racing_sites_;  // with the distance of the furthest two
};

}  // namespace kautopsy::threads
