// initcheck's and fpcheck's shadow of a program's registers. A register with no marked lane costs nothing.
#pragma once

#include <span>

#include "simulator/run/frame.h"

namespace kautopsy::simulator {

// Why a value is undefined. Of two, the later one here wins.
enum class Doubt : uint8_t {
  arithmetic,
  masked_lane,
  memory,
  skipped_access,  // which has its own finding, so nothing that follows from it gets one
};

// Each half is 0, or has the number of an origin.
struct Mark {
  uint32_t undefined = 0;  // the Doubt in the top two bits; the lowest is set once it is computed with
  uint32_t nonfinite = 0;  // the lowest bit is clear while the value has only ever been -Inf

  Doubt doubt() const { return static_cast<Doubt>(undefined >> 30); }
  bool is_garbage() const { return doubt() >= Doubt::memory; }
  // Storing it only makes more memory undefined.
  bool is_copy_of_memory() const { return doubt() == Doubt::memory && (undefined & 1) == 0; }
  Mark computed() const { return {undefined | (undefined != 0 ? 1U : 0U), nonfinite}; }
  void merge(Mark other) {
    *this = {std::max(undefined, other.undefined), std::max(nonfinite, other.nonfinite)};
  }
};

class Marks {
 public:
  explicit Marks(const Frame& frame);

  // For the next program.
  void restart();
  bool is_on() const { return follows_undefined_ || follows_nonfinite_; }

  // Null if no lane has a mark.
  const Mark* of(Register one) const { return is_marked_[one] != 0 ? place_of(one) : nullptr; }
  Mark at(Register one, size_t lane) const { return is_marked_[one] != 0 ? place_of(one)[lane] : Mark{}; }
  Mark* to_change(Register one);
  void clear(Register one) { is_marked_[one] = 0; }

  // After an instruction that has no effect.
  void follow(const Instruction& instruction);

  // `origin` is what a finding will say of it.
  Mark undefined_by(Doubt doubt, const Note& origin);

  // These report the lanes where the mask holds, which may be null.
  void judge_use(const Instruction& instruction, Register value, const uint8_t* mask, Circumstance use);
  void judge_stored(const Instruction& instruction, Register value, const uint8_t* mask);
  void report_use(Mark mark, Spot spot, Circumstance use, uint64_t hits = 1);

 private:
  struct Ingredient {
    double value = 0;
    Mark mark;
  };

  Mark* place_of(Register one) const {
    return reinterpret_cast<Mark*>(room_.get()) + frame_->facts(one).first_lane;
  }
  const Mark* of_or_clean(Register one) const { return is_marked_[one] != 0 ? place_of(one) : clean_.data(); }
  Mark* to_overwrite(Register one);
  void forget_if_clean(Register one);
  uint32_t remember(const Note& origin);

  void pass_on(const Instruction& instruction);
  void merge_lanes(const Instruction& instruction);
  void move_lanes(const Instruction& instruction);
  void merge_product(const Instruction& instruction);
  void mark_undefined_arithmetic(const Instruction& instruction);
  void mark_nonfinite(const Instruction& instruction);
  std::vector<Ingredient> worst_in_lines(Register matrix, int64_t lines, int64_t length, int64_t step) const;
  uint32_t blame(const Instruction& instruction, size_t lane, std::span<const Ingredient> ingredients);

  const Frame* frame_;
  bool follows_undefined_;
  bool follows_nonfinite_;
  std::vector<uint8_t> is_marked_;
  Room room_;
  std::vector<Mark> clean_;
  std::vector<Note> origins_;
  std::map<std::pair<uint32_t, Cause>, uint32_t> late_origins_;  // one for each instruction
};

}  // namespace kautopsy::simulator
