// Runs one program at a time. An instruction works on hundreds of lanes, so choosing it costs little.
#pragma once

#include "simulator/run/accesses.h"

namespace kautopsy::simulator {

enum class Pause : uint8_t {
  ended,
  failed,
  yielded,  // it may be waiting for another program
  stuck,    // it goes round in the same way until memory changes
};

class Interpreter {
 public:
  explicit Interpreter(Worker& worker);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter() = default;

  void start(uint64_t program);
  Pause resume();

  // Of a program that has yielded or is stuck.
  Spot loop_spot() const { return frame_.spot(*paused_at_, no_lane); }
  uint64_t loop_rounds() const { return rounds_[paused_at_->detail].count; }

 private:
  // How things stood when an open loop last went round.
  struct Round {
    uint64_t count = 0;
    uint64_t changes = 0;
    std::string state;
  };

  void compute(const Instruction& instruction);
  void pick_lanes(const Instruction& instruction);
  std::optional<Pause> take_effect(const Instruction& instruction);
  std::optional<Pause> repeat(const Instruction& instruction);
  bool holds(const Instruction& claim);

  Frame frame_;
  Marks marks_;
  Accesses accesses_;
  std::vector<Round> rounds_;
  size_t next_ = 0;
  const Instruction* paused_at_ = nullptr;
};

}  // namespace kautopsy::simulator
