#include "simulator/run/interpreter.h"

#include <algorithm>

#include "simulator/run/printing.h"

namespace kautopsy::simulator {
namespace {

// Even a loop that changes memory may be waiting for another program.
constexpr uint64_t rounds_per_turn = 1024;

}  // namespace

Interpreter::Interpreter(Worker& worker)
    : frame_(worker), marks_(frame_), accesses_(frame_, marks_), rounds_(frame_.kernel().open_loops.size()) {
  const Kernel& kernel = frame_.kernel();
  for (const Constant& constant : kernel.constants) {
    const RegisterFacts& facts = frame_.facts(constant.target);
    with_width(width_of(facts.lane), [&]<class T>(T) {
      T* lanes = frame_.data<T>(constant.target);
      for (size_t lane = 0; lane < facts.count; ++lane)
        lanes[lane] = static_cast<T>(constant.bits + (lane * constant.step));
    });
  }
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    const KernelParameter& parameter = kernel.parameters[index];
    const uint64_t argument = frame_.launch().arguments[index];
    set_bits(frame_.data(parameter.value), width_of(frame_.facts(parameter.value).lane), 0,
             parameter.is_pointer ? pointer_to_object(argument) : argument);
  }
}

void Interpreter::start(uint64_t program) {
  frame_.program = program;
  next_ = 0;
  marks_.restart();
  accesses_.begin();
}

Pause Interpreter::resume() {
  const Executable& executable = *frame_.launch().executable;
  const bool only_addresses = frame_.attempt().only_addresses;
  for (;;) {
    const Loop loop = executable.loops[next_];
    const Instruction& instruction = executable.kernel.code[next_++];
    if (has_effect(instruction.op)) {
      if (const std::optional<Pause> pause = take_effect(instruction)) return *pause;
      continue;
    }
    if (only_addresses && !instruction.decides_addresses) continue;
    if (loop != nullptr) {
      const auto& [a, b, c, d] = instruction.operands;
      loop({frame_.data(instruction.result),
            {frame_.data(a), frame_.data(b), frame_.data(c), frame_.data(d)},
            frame_.facts(instruction.result).count,
            instruction.detail});
    } else {
      compute(instruction);
    }
    if (marks_.is_on()) marks_.follow(instruction);
  }
}

void Interpreter::compute(const Instruction& instruction) {
  const Kernel& kernel = frame_.kernel();
  const auto& [a, b, c, d] = instruction.operands;
  const RegisterFacts& facts = frame_.facts(instruction.result);
  char* result = frame_.data<char>(instruction.result);
  switch (instruction.op) {
    case Op::rearrange:
      rearrange_lanes(result, frame_.data(a), width_of(facts.lane),
                      kernel.rearrangements[instruction.detail]);
      break;
    case Op::concatenate:
      std::memcpy(result, frame_.data(a), frame_.facts(a).size());
      std::memcpy(result + frame_.facts(a).size(), frame_.data(b), frame_.facts(b).size());
      break;
    case Op::dot:
      multiply_blocks(result, frame_.data(a), frame_.data(b), frame_.data(c), facts.lane,
                      kernel.products[instruction.detail]);
      break;
    case Op::program_number:
      set_bits(result, width_of(facts.lane), 0,
               place_in_grid(frame_.launch(), frame_.program).at(instruction.detail));
      break;
    case Op::program_count:
      set_bits(result, width_of(facts.lane), 0, frame_.launch().grid.at(instruction.detail));
      break;
    case Op::address_of:
    case Op::pointer_at:
      std::transform(frame_.data<uint64_t>(a), frame_.data<uint64_t>(a) + facts.count,
                     frame_.data<uint64_t>(instruction.result), [&](uint64_t one) {
                       return instruction.op == Op::address_of ? accesses_.bounds().address_of(one)
                                                               : accesses_.bounds().pointer_at(one);
                     });
      break;
    default: pick_lanes(instruction);
  }
}

// The instructions in which one operand numbers lanes.
void Interpreter::pick_lanes(const Instruction& instruction) {
  const Register a = instruction.operands[0];
  const Register b = instruction.operands[1];
  const RegisterFacts& facts = frame_.facts(instruction.result);
  const uint32_t width = width_of(facts.lane);
  void* result = frame_.data(instruction.result);
  if (instruction.op == Op::insert) {
    set_bits(result, width, frame_.bits(b, 0), frame_.bits(a, 0));
  } else if (instruction.op == Op::gather) {
    for (size_t lane = 0; lane < facts.count; ++lane) {
      const uint64_t source = frame_.bits(b, lane);
      set_bits(result, width, lane, source < frame_.facts(a).count ? frame_.bits(a, source) : 0);
    }
  } else {
    std::memset(result, 0, facts.size());
    for (size_t lane = 0; lane < frame_.facts(a).count; ++lane) {
      const uint64_t bin = frame_.bits(a, lane);
      if (bin < facts.count && frame_.bits(b, lane) != 0)
        set_bits(result, width, bin, bits_at(result, width, bin) + 1);
    }
  }
}

bool Interpreter::holds(const Instruction& claim) {
  const Register truths = claim.operands[0];
  marks_.judge_use(claim, truths, nullptr, Circumstance::branch);
  for (size_t lane = 0; lane < frame_.facts(truths).count; ++lane) {
    if (frame_.bits(truths, lane) != 0 || marks_.at(truths, lane).is_garbage()) continue;
    frame_.worker().notes.add(
        {.cause = claim.op == Op::insist ? Cause::failed_assertion : Cause::undefined_arithmetic,
         .spot = frame_.spot(claim, lane)});
    return false;
  }
  return true;
}

std::optional<Pause> Interpreter::take_effect(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::load:
    case Op::store:
    case Op::atomic: accesses_.make(instruction); break;
    case Op::print:
      if (!frame_.attempt().only_addresses) print_blocks(frame_, frame_.kernel().prints[instruction.detail]);
      break;
    case Op::insist:
    case Op::assume:
      if (!holds(instruction) && instruction.op == Op::insist && frame_.kernel().stops_at_assertions)
        return Pause::failed;
      break;
    case Op::jump_unless:
      marks_.judge_use(instruction, instruction.operands[0], nullptr, Circumstance::branch);
      if (frame_.bits(instruction.operands[0], 0) == 0) next_ = instruction.detail;
      break;
    case Op::barrier: accesses_.pass_barrier(); break;
    case Op::jump: next_ = instruction.detail; break;
    case Op::enter_loop: rounds_[instruction.detail].count = 0; break;
    case Op::repeat:
      if (!accesses_.is_lost()) return repeat(instruction);
      [[fallthrough]];
    default: accesses_.end(); return Pause::ended;
  }
  return std::nullopt;
}

std::optional<Pause> Interpreter::repeat(const Instruction& instruction) {
  const OpenLoop& loop = frame_.kernel().open_loops[instruction.detail];
  Round& round = rounds_[instruction.detail];
  next_ = loop.start;
  paused_at_ = &instruction;
  const uint64_t changes = frame_.worker().changes;
  const bool is_idle = std::exchange(round.changes, changes) == changes && round.count > 0;
  bool is_same = is_idle;
  size_t place = 0;
  for (const Register variable : loop.state) {
    const std::string_view now(frame_.data<char>(variable), frame_.facts(variable).size());
    is_same = is_same && round.state.compare(place, now.size(), now) == 0;
    round.state.replace(place, now.size(), now);
    place += now.size();
  }
  ++round.count;
  if (round.count > frame_.launch().max_rounds) {
    frame_.worker().notes.add({.cause = Cause::endless_loop, .spot = loop_spot()});
    return Pause::failed;
  }
  if (is_same) return Pause::stuck;
  if ((is_idle && loop.polls) || round.count % rounds_per_turn == 0) return Pause::yielded;
  return std::nullopt;
}

}  // namespace kautopsy::simulator
