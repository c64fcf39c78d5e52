// The steps of a proof while they are collected.
#pragma once

#include <map>
#include <span>

#include "twin/proof.h"

namespace kautopsy::instrument {

using StepId = uint32_t;

class StepGraph {
 public:
  StepGraph() { constant(0, 64); }

  // Equal steps are one.
  StepId add(const Step& step);
  StepId add(StepKind kind, unsigned bits, StepId a, StepId b = 0, StepId c = 0) {
    return add({.kind = kind, .bits = static_cast<uint8_t>(bits), .a = a, .b = b, .c = c});
  }
  StepId constant(int64_t value, unsigned bits) {
    return add({.kind = StepKind::constant, .bits = static_cast<uint8_t>(bits), .constant = value});
  }
  StepId unknown(unsigned bits) { return add(StepKind::unknown, bits, 0); }
  StepId resized(StepId value, unsigned bits, bool is_unsigned);
  StepId gated(StepId value, StepId reached) {
    return reached == 0 ? value : add(StepKind::gate, steps_[value].bits, value, reached);
  }

  StepId open_loop(StepId entry);
  void close_loop(StepId loop, StepId back, StepId likely_end);

  const Step& operator[](StepId step) const { return steps_[step]; }
  // Whether it is the same throughout a launch.
  bool is_fixed(StepId step) const { return is_fixed_[step]; }
  std::span<const Step> steps() const { return steps_; }

 private:
  std::vector<Step> steps_;
  std::vector<bool> is_fixed_;
  std::map<Step, StepId> known_;
};

// With only the steps that the claims need.
Proof in_solving_order(std::span<const Step> steps, std::vector<Claim> claims);

}  // namespace kautopsy::instrument
