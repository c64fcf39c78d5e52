// A program's loads, stores and atomics, with the checks around them.
#pragma once

#include "simulator/run/own_stores.h"

namespace kautopsy::simulator {

class Accesses {
 public:
  Accesses(const Frame& frame, Marks& marks) : frame_(&frame), marks_(&marks), bounds_(frame, marks) {}

  // These two surround a program.
  void begin();
  void end();

  void make(const Instruction& access);
  void pass_barrier() { own_stores_.clear(); }
  const Bounds& bounds() const { return bounds_; }
  // It keeps running off its memory in a loop that only what it finds there can end.
  bool is_lost() const;

 private:
  // Where a part's lanes are.
  struct Target {
    uint32_t number = 0;
    Storage* storage = nullptr;
    uint64_t base = 0;  // added to a pointer, it gives the offset in the storage
  };

  Target target_of(const Part& part) const;
  // Whether memory has what the lane stores.
  bool holds_its_value(const Instruction& store, const Part& part, size_t lane) const;
  void fill_idle_lanes(const Instruction& access, const uint8_t* mask);
  void excuse_skipped_lanes(const Instruction& access);
  // Says whether its lanes are known to have rising addresses.
  bool watch_for_races(const Instruction& access, const Part& part);
  void report_races(const Instruction& access, const Part& part, size_t lane, size_t length);
  void watch_own_threads(const Instruction& access, const Part& part);
  void report_rival_lanes(const Instruction& access, const Part& part);
  void read(const Instruction& access, const Part& part);
  void write(const Instruction& access, const Part& part);
  void update(const Instruction& access, const Part& part);
  void synchronise(const Instruction& access, const Part& part);
  Mark mark_of_memory(const Instruction& access, const Part& part, size_t lane);
  Note note_about(Cause cause, const Instruction& access, const Part& part, size_t lane) const;

  const Frame* frame_;
  Marks* marks_;
  Bounds bounds_;
  Races* races_ = nullptr;  // for the access that is under way
  OwnStores own_stores_;
  Knowledge knowledge_;
  std::vector<Touch> touches_;
  uint64_t bad_rounds_ = 0;
};

}  // namespace kautopsy::simulator
