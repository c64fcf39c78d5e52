// How a front end writes a kernel.
#pragma once

#include <map>
#include <tuple>

#include "simulator/ir/kernel.h"

namespace kautopsy::simulator {

class Builder {
 public:
  using Label = uint32_t;

  Kernel& kernel() { return kernel_; }
  Lane lane_of(Register value) const { return kernel_.registers[value].lane; }
  uint32_t count_in(Register value) const { return kernel_.registers[value].count; }

  // The instructions from now on belong to it.
  void enter_site(Site site);

  Register parameter(std::string name, Lane lane, bool is_pointer);
  Register constant(Lane lane, uint64_t bits, int64_t count = 1);
  Register real(Lane lane, double number, int64_t count = 1);
  Register range(Lane lane, int64_t first, int64_t count);

  Register emit(Op op, Lane lane, int64_t count, std::array<Register, 4> operands, int64_t detail = 0);
  void effect(Op op, std::array<Register, 4> operands, int64_t detail = 0);
  // The result is like the first operand.
  Register lanewise(Op op, Register a, Register b = no_register, Register c = no_register);
  Register compare(Op op, Register a, Register b);
  Register negation(Register truth);
  Register select(Register truth, Register yes, Register no);
  // For `convert`, `convert_unsigned` and `copy`.
  Register cast(Op op, Register value, Lane lane);
  Register rearrange(Register value, const Rearrangement& how);
  Register splat(Register value, int64_t count);
  Register concatenate(Register first, Register second);
  // The result is `no_register` unless it reads.
  Register access(Op op, MemoryAccess facts, Lane lane, std::array<Register, 4> operands);

  // A register that may be set many times.
  Register variable(Lane lane, int64_t count);
  // All at once, so that the values may be among the variables.
  void assign(const std::vector<Register>& variables, std::vector<Register> values);
  void insert(Register variable, Register value, Register index);

  Label new_label();
  void place(Label label);
  void jump(Label label);
  void jump_unless(Register truth, Label label);
  int64_t begin_open_loop(std::vector<Register> state);

  Kernel finished();

 private:
  Register fixed(Lane lane, uint64_t bits, uint64_t step, int64_t count);

  Kernel kernel_;
  std::map<std::tuple<Lane, uint64_t, uint64_t, int64_t>, Register> known_constants_;
  std::map<Register, uint64_t> uniform_bits_;
  std::vector<uint32_t> labels_;
};

}  // namespace kautopsy::simulator
