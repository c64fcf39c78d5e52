#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <span>

#include "base/sizes.h"
#include "simulator/ir/kernel.h"
#include "simulator/lanes/reals.h"

namespace kautopsy::simulator {
namespace {

constexpr uint64_t block_alignment = 64;
constexpr uint64_t max_frame_size = gibibyte;
// A guess at how often a loop goes round, and at what an instruction costs by itself.
constexpr uint64_t usual_rounds = 8;
constexpr uint64_t lanes_per_instruction = 32;

using Code = std::span<const Instruction>;

std::vector<Register> inputs_of(const Kernel& kernel, const Instruction& instruction) {
  std::vector<Register> inputs(instruction.operands.begin(), instruction.operands.end());
  if (instruction.op == Op::print) {
    for (const Printed& block : kernel.prints[instruction.detail].blocks) inputs.push_back(block.values);
  }
  std::erase(inputs, no_register);
  return inputs;
}

// For each register, whether those that `needs` names for some instruction are computed from it.
template <class Needs>
std::vector<bool> slice(const Kernel& kernel, Code code, const Needs& needs) {
  std::multimap<Register, const Instruction*> setters;
  std::vector<Register> waiting;
  for (const Instruction& instruction : code) {
    setters.emplace(instruction.result, &instruction);
    std::ranges::copy(needs(instruction), std::back_inserter(waiting));
  }
  std::vector<bool> is_needed(kernel.registers.size());
  while (!waiting.empty()) {
    const Register next = waiting.back();
    waiting.pop_back();
    if (next == no_register || is_needed[next]) continue;
    is_needed[next] = true;
    for (auto [setter, end] = setters.equal_range(next); setter != end; ++setter)
      std::ranges::copy(inputs_of(kernel, *setter->second), std::back_inserter(waiting));
  }
  return is_needed;
}

std::vector<bool> feeding_effects(const Kernel& kernel, Code code) {
  return slice(kernel, code, [&](const Instruction& instruction) {
    return has_effect(instruction.op) ? inputs_of(kernel, instruction) : std::vector<Register>();
  });
}

void drop_dead_code(Kernel& kernel) {
  const std::vector<bool> is_needed = feeding_effects(kernel, kernel.code);
  std::vector<uint32_t> moved_to;
  std::vector<Instruction> kept;
  for (const Instruction& instruction : kernel.code) {
    moved_to.push_back(static_cast<uint32_t>(kept.size()));
    if (has_effect(instruction.op) || is_needed[instruction.result]) kept.push_back(instruction);
  }
  for (Instruction& instruction : kept) {
    if (instruction.op == Op::jump || instruction.op == Op::jump_unless)
      instruction.detail = moved_to[instruction.detail];
  }
  for (OpenLoop& loop : kernel.open_loops) loop.start = moved_to[loop.start];
  std::erase_if(kernel.constants, [&](const Constant& constant) { return !is_needed[constant.target]; });
  kernel.code = std::move(kept);
}

// Where the instruction goes back to, if it closes a loop.
std::optional<uint32_t> start_of_loop(const Kernel& kernel, size_t index) {
  const Instruction& instruction = kernel.code[index];
  if (instruction.op == Op::repeat) return kernel.open_loops[instruction.detail].start;
  if (instruction.op == Op::jump && std::cmp_less_equal(instruction.detail, index))
    return static_cast<uint32_t>(instruction.detail);
  return std::nullopt;
}

void study_open_loops(Kernel& kernel) {
  for (size_t index = 0; index < kernel.code.size(); ++index) {
    if (kernel.code[index].op != Op::repeat) continue;
    OpenLoop& loop = kernel.open_loops[kernel.code[index].detail];
    const Code body = Code(kernel.code).subspan(loop.start, index - loop.start);
    const std::vector<bool> matters = feeding_effects(kernel, body);
    std::erase_if(loop.state, [&](Register variable) { return !matters[variable]; });
    for (const Instruction& instruction : body) {
      if (!is_access(instruction.op)) continue;
      MemoryAccess& access = kernel.accesses[instruction.detail];
      access.is_in_open_loop = true;
      loop.polls = loop.polls || access.is_atomic;
    }
  }
}

void find_what_decides_addresses(Kernel& kernel) {
  const std::vector<bool> decides = slice(kernel, kernel.code, [](const Instruction& instruction) {
    if (!has_effect(instruction.op)) return std::vector<Register>();
    return std::vector{instruction.operands[pointer_operand], instruction.operands[mask_operand]};
  });
  for (Instruction& instruction : kernel.code) {
    instruction.decides_addresses = decides[instruction.result];
    if (is_access(instruction.op) && decides[instruction.result]) kernel.loads_decide_addresses = true;
  }
}

constexpr uint32_t made_from_number = UINT32_MAX;

// For each register, the parameters that its pointers may come from.
std::vector<std::set<uint32_t>> origins_of_pointers(const Kernel& kernel) {
  std::vector<std::set<uint32_t>> origins(kernel.registers.size());
  for (uint32_t index = 0; index < kernel.parameters.size(); ++index) {
    if (kernel.parameters[index].is_pointer) origins[kernel.parameters[index].value] = {index};
  }
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const Instruction& instruction : kernel.code) {
      const Op op = instruction.op;
      std::set<uint32_t>& own = origins[instruction.result];
      const size_t before = own.size();
      if (op == Op::pointer_at) own.insert(made_from_number);
      if (op == Op::offset || (op >= Op::select && op <= Op::insert)) {
        for (const Register operand : instruction.operands)
          own.insert(origins[operand].begin(), origins[operand].end());
      }
      has_grown = has_grown || own.size() != before;
    }
  }
  return origins;
}

void study_accesses(Kernel& kernel) {
  std::vector<std::set<uint32_t>> origins = origins_of_pointers(kernel);
  for (const Instruction& instruction : kernel.code) {
    if (!is_access(instruction.op)) continue;
    MemoryAccess& access = kernel.accesses[instruction.detail];
    std::set<uint32_t> from = origins[instruction.operands[pointer_operand]];
    access.may_go_anywhere = from.erase(made_from_number) > 0;
    access.parameters.assign(from.begin(), from.end());
    kernel.makes_pointers = kernel.makes_pointers || access.may_go_anywhere;
    kernel.has_atomics = kernel.has_atomics || access.is_atomic || instruction.op == Op::atomic;
    for (uint32_t index = 0; index < kernel.parameters.size(); ++index) {
      KernelParameter& parameter = kernel.parameters[index];
      if (!parameter.is_pointer || !(access.may_go_anywhere || from.contains(index))) continue;
      parameter.is_read = parameter.is_read || access.reads;
      parameter.is_written = parameter.is_written || access.writes;
    }
  }
}

bool passes_values_on(Op op) {
  return op == Op::real_least || op == Op::real_greatest ||
         (op >= Op::narrow && op <= Op::insert && op != Op::function);
}

void note_what_is_carried(Kernel& kernel, const Instruction& store, KernelParameter& target) {
  std::set<Register> carried{store.operands[value_operand]};
  for (size_t before = 0; std::exchange(before, carried.size()) != carried.size();) {
    for (const Instruction& instruction : kernel.code | std::views::reverse) {
      if (!carried.contains(instruction.result)) continue;
      if (passes_values_on(instruction.op))
        std::ranges::copy(inputs_of(kernel, instruction), std::inserter(carried, carried.end()));
      if (instruction.op != Op::load) continue;
      const MemoryAccess& load = kernel.accesses[instruction.detail];
      if (load.masking != Masking::descriptor && instruction.operands[value_operand] != no_register)
        carried.insert(instruction.operands[value_operand]);
      target.copied_parameters.insert(load.parameters.begin(), load.parameters.end());
    }
  }
  for (const Constant& constant : kernel.constants) {
    const Lane lane = kernel.registers[constant.target].lane;
    const double number = decoded(lane == Lane::f64 ? DType::float64 : DType::float32, constant.bits);
    if (is_real(lane) && !std::isfinite(number) && carried.contains(constant.target))
      target.stored_constants.push_back(number);
  }
}

void study_stores(Kernel& kernel) {
  for (const Instruction& instruction : kernel.code) {
    if (instruction.op != Op::store) continue;
    for (const uint32_t parameter : kernel.accesses[instruction.detail].parameters)
      note_what_is_carried(kernel, instruction, kernel.parameters[parameter]);
  }
}

// A plain read that only makes the first guess for a compare-and-swap of the same memory races with nothing.
void excuse_guesses(Kernel& kernel) {
  for (const Instruction& swap : kernel.code) {
    if (swap.op != Op::atomic || swap.operands[expected_operand] == no_register) continue;
    const std::vector<bool> is_guess = slice(kernel, kernel.code, [&](const Instruction& instruction) {
      return &instruction == &swap ? std::vector{swap.operands[expected_operand]} : std::vector<Register>();
    });
    for (const Instruction& load : kernel.code) {
      if (load.op == Op::load && is_guess[load.result] &&
          kernel.accesses[load.detail].parameters == kernel.accesses[swap.detail].parameters)
        kernel.accesses[load.detail].is_atomic = true;
    }
  }
}

// For each register, the last instruction that needs it. A loop needs what came before it until it ends.
std::vector<size_t> last_uses(const Kernel& kernel) {
  std::vector<size_t> first(kernel.registers.size(), SIZE_MAX);
  std::vector<size_t> last(kernel.registers.size());
  for (size_t index = 0; index < kernel.code.size(); ++index) {
    const Instruction& instruction = kernel.code[index];
    first[instruction.result] = std::min(first[instruction.result], index);
    last[instruction.result] = index;
    for (const Register input : inputs_of(kernel, instruction)) last[input] = index;
    const auto start = start_of_loop(kernel, index);
    for (size_t inside = start.value_or(index); inside < index; ++inside) {
      std::vector<Register> used = inputs_of(kernel, kernel.code[inside]);
      used.push_back(kernel.code[inside].result);
      for (const Register one : used) {
        if (first[one] < start) last[one] = index;
      }
    }
  }
  return last;
}

// Registers of one size take turns in the same room, so that a program's frame stays in the caches.
void lay_out_frame(Kernel& kernel) {
  std::vector<bool> has_room(kernel.registers.size());
  std::map<std::pair<uint32_t, size_t>, std::vector<Register>> vacated;
  const auto give_room = [&](Register one) {
    RegisterFacts& facts = kernel.registers[one];
    std::vector<Register>& spare = vacated[{facts.count, facts.size()}];
    has_room[one] = true;
    kernel.largest_block = std::max(kernel.largest_block, facts.count);
    if (!spare.empty()) {
      facts.offset = kernel.registers[spare.back()].offset;
      facts.first_lane = kernel.registers[spare.back()].first_lane;
      spare.pop_back();
      return;
    }
    const uint64_t alignment = facts.size() >= block_alignment ? block_alignment : sizeof(uint64_t);
    facts.offset = (kernel.frame_size + alignment - 1) / alignment * alignment;
    facts.first_lane = std::exchange(kernel.frame_lanes, kernel.frame_lanes + facts.count);
    kernel.frame_size = facts.offset + facts.size();
  };
  for (const KernelParameter& parameter : kernel.parameters) give_room(parameter.value);
  for (const Constant& constant : kernel.constants) give_room(constant.target);
  const std::vector<size_t> last = last_uses(kernel);
  std::multimap<size_t, Register> leaving;
  for (size_t index = 0; index < kernel.code.size(); ++index) {
    const Register result = kernel.code[index].result;
    if (result != no_register && !has_room[result]) {
      give_room(result);
      leaving.emplace(last[result], result);
    }
    for (auto [one, end] = leaving.equal_range(index); one != end; ++one) {
      const RegisterFacts& facts = kernel.registers[one->second];
      vacated[{facts.count, facts.size()}].push_back(one->second);
    }
  }
  if (kernel.frame_size > max_frame_size)
    throw Unsupported(fmt::format("blocks that take {} MiB at once", kernel.frame_size / mebibyte));
}

void guess_effort(Kernel& kernel) {
  std::vector<uint64_t> before;
  uint64_t once = 0;
  for (size_t index = 0; index < kernel.code.size(); ++index) {
    const Instruction& instruction = kernel.code[index];
    before.push_back(once);
    once += lanes_per_instruction + kernel.registers[instruction.operands[0]].count;
    if (const auto start = start_of_loop(kernel, index))
      kernel.effort += usual_rounds * (once - before[*start]);
  }
  kernel.effort += once;
}

}  // namespace

void finish(Kernel& kernel) {
  drop_dead_code(kernel);
  study_open_loops(kernel);
  find_what_decides_addresses(kernel);
  study_accesses(kernel);
  study_stores(kernel);
  excuse_guesses(kernel);
  lay_out_frame(kernel);
  guess_effort(kernel);
}

}  // namespace kautopsy::simulator
