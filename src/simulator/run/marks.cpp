// How marks travel, and what is reported of them.
#include "simulator/run/marks.h"

#include <algorithm>

#include "simulator/lanes/blocks.h"

namespace kautopsy::simulator {
namespace {

// For each program. Beyond it, all lanes of an instruction share one origin, which names no lane.
constexpr size_t max_exact_origins = 1 << 14;

// Gives each stretch of lanes whose marks have one key, which is not 0: its first lane and its length.
template <class Key, class Visit>
void for_each_marked(const Mark* marks, const uint8_t* mask, size_t count, const Key& key_of,
                     const Visit& visit) {
  const auto key_at = [&](size_t lane) {
    return mask == nullptr || mask[lane] != 0 ? key_of(marks[lane]) : 0;
  };
  for (size_t first = 0, end = 0; marks != nullptr && first < count; first = end) {
    const uint32_t key = key_at(first);
    for (end = first + 1; end < count && key_at(end) == key;) ++end;
    if (key != 0) visit(first, end - first);
  }
}

uint32_t origin_in(uint32_t half) { return (half << 2) >> 3; }

// It gives the same number in another form.
bool keeps_value(Op op) { return (op >= Op::narrow && op <= Op::convert_unsigned) || op >= Op::encode; }

void merge_marks(Mark* __restrict result, const Mark* a, const Mark* b, const Mark* c, const Mark* d,
                 size_t count, uint32_t computed, uint32_t kept_nonfinite) {
  for (size_t lane = 0; lane < count; ++lane) {
    Mark mark = a[lane];
    mark.merge(b[lane]);
    mark.merge(c[lane]);
    mark.merge(d[lane]);
    result[lane] = {mark.undefined | (mark.undefined != 0 ? computed : 0), mark.nonfinite & kept_nonfinite};
  }
}

}  // namespace

Marks::Marks(const Frame& frame)
    : frame_(&frame),
      follows_undefined_(frame.attempt().has_tool(initcheck_tool)),
      follows_nonfinite_(frame.attempt().has_tool(fpcheck_tool)),
      is_marked_(frame.kernel().registers.size()) {}

void Marks::restart() {
  if (origins_.size() > 1) std::ranges::fill(is_marked_, 0);
  origins_.resize(1);
  late_origins_.clear();
}

Mark* Marks::to_overwrite(Register one) {
  if (clean_.empty()) {
    room_ = Room(frame_->kernel().frame_lanes * sizeof(Mark));
    clean_.resize(frame_->kernel().largest_block);
  }
  is_marked_[one] = 1;
  return place_of(one);
}

Mark* Marks::to_change(Register one) {
  if (is_marked_[one] == 0) std::fill_n(to_overwrite(one), frame_->facts(one).count, Mark{});
  return place_of(one);
}

void Marks::forget_if_clean(Register one) {
  if (is_marked_[one] != 0 &&
      std::memcmp(place_of(one), clean_.data(), frame_->facts(one).count * sizeof(Mark)) == 0)
    clear(one);
}

uint32_t Marks::remember(const Note& origin) {
  const auto number = static_cast<uint32_t>(origins_.size());
  if (number < max_exact_origins) {
    origins_.push_back(origin);
    return number;
  }
  const auto [known, is_new] = late_origins_.try_emplace({origin.spot.instruction, origin.cause}, number);
  if (is_new)
    origins_.push_back(
        {origin.cause, {}, {origin.spot.instruction, no_lane, origin.spot.program}, {}, origin.object});
  return known->second;
}

Mark Marks::undefined_by(Doubt doubt, const Note& origin) {
  return {(static_cast<uint32_t>(doubt) << 30) | (remember(origin) << 1)};
}

void Marks::follow(const Instruction& instruction) {
  const auto& [a, b, c, d] = instruction.operands;
  if ((is_marked_[a] | is_marked_[b] | is_marked_[c] | is_marked_[d]) != 0 || instruction.op == Op::insert) {
    pass_on(instruction);
  } else {
    clear(instruction.result);
  }
  const Op op = instruction.op;
  const bool computes = (op >= Op::real_add && op <= Op::function) || op == Op::dot;
  if (follows_nonfinite_ && computes && is_real(frame_->facts(instruction.result).lane))
    mark_nonfinite(instruction);
  if (follows_undefined_) mark_undefined_arithmetic(instruction);
  forget_if_clean(instruction.result);
}

void Marks::pass_on(const Instruction& instruction) {
  const Register result = instruction.result;
  const auto& [a, b, c, d] = instruction.operands;
  const size_t count = frame_->facts(result).count;
  if (instruction.op == Op::select) {
    Mark* marks = to_overwrite(result);
    const auto* truths = frame_->data<uint8_t>(a);
    for (size_t lane = 0; lane < count; ++lane) marks[lane] = of_or_clean(truths[lane] != 0 ? b : c)[lane];
    for (size_t lane = 0; lane < count && of(a) != nullptr; ++lane)
      marks[lane].merge({at(a, lane).computed().undefined});
  } else if (instruction.op == Op::dot) {
    merge_product(instruction);
  } else if (instruction.op == Op::histogram) {
    Mark worst;
    for (size_t lane = 0; lane < frame_->facts(a).count; ++lane) {
      if (frame_->bits(b, lane) != 0) worst.merge(at(a, lane));
      worst.merge(at(b, lane));
    }
    std::fill_n(to_overwrite(result), count, Mark{worst.computed().undefined});
  } else if (instruction.op >= Op::rearrange && instruction.op <= Op::insert) {
    move_lanes(instruction);
  } else {
    merge_lanes(instruction);
  }
}

void Marks::merge_lanes(const Instruction& instruction) {
  const Op op = instruction.op;
  const auto& [a, b, c, d] = instruction.operands;
  const RegisterFacts& result = frame_->facts(instruction.result);
  Mark* marks = to_overwrite(instruction.result);
  // Arithmetic on a float's bits, as in a sort, would spread its mark to other numbers.
  const bool keeps_nonfinite = is_real(result.lane) || keeps_value(op);
  fastest<merge_marks>()(marks, of_or_clean(a), of_or_clean(b), of_or_clean(c), of_or_clean(d), result.count,
                         keeps_value(op) ? 0 : 1, keeps_nonfinite ? UINT32_MAX : 0);
  if (op != Op::bit_and && op != Op::bit_or && op != Op::multiply) return;
  // One defined operand may settle the result. Only a truth value is taken to be all ones.
  if (op == Op::bit_or && result.lane != Lane::i8) return;
  const uint64_t decisive = op == Op::bit_or ? 1 : 0;
  for (size_t lane = 0; lane < result.count; ++lane) {
    const auto settles = [&](Register one) {
      return at(one, lane).undefined == 0 && frame_->bits(one, lane) == decisive;
    };
    if (marks[lane].undefined != 0 && (settles(a) || settles(b))) marks[lane] = {};
  }
}

void Marks::move_lanes(const Instruction& instruction) {
  const Register result = instruction.result;
  const Register a = instruction.operands[0];
  const Register b = instruction.operands[1];
  if (instruction.op == Op::insert) {
    if (of(a) != nullptr || of(result) != nullptr) to_change(result)[frame_->bits(b, 0)] = at(a, 0);
    return;
  }
  Mark* marks = to_overwrite(result);
  if (instruction.op == Op::rearrange) {
    rearrange_lanes(marks, of(a), sizeof(Mark), frame_->kernel().rearrangements[instruction.detail]);
  } else if (instruction.op == Op::concatenate) {
    std::copy_n(of_or_clean(b), frame_->facts(b).count,
                std::copy_n(of_or_clean(a), frame_->facts(a).count, marks));
  } else {
    for (size_t lane = 0; lane < frame_->facts(result).count; ++lane) {
      const uint64_t source = frame_->bits(b, lane);
      marks[lane] = source < frame_->facts(a).count ? at(a, source) : Mark{};
      marks[lane].merge({at(b, lane).computed().undefined});
    }
  }
}

void Marks::merge_product(const Instruction& instruction) {
  const auto [batches, rows, depth, columns] = frame_->kernel().products[instruction.detail];
  Mark* marks = to_overwrite(instruction.result);
  const Mark* left = of_or_clean(instruction.operands[0]);
  const Mark* right = of_or_clean(instruction.operands[1]);
  const Mark* start = of_or_clean(instruction.operands[2]);
  for (int64_t batch = 0; batch < batches; ++batch) {
    std::vector<Mark> of_columns(columns);
    for (int64_t step = 0; step < depth; ++step) {
      for (Mark& mark : of_columns) mark.merge(*right++);
    }
    for (int64_t row = 0; row < rows; ++row) {
      Mark of_row;
      for (int64_t step = 0; step < depth; ++step) of_row.merge(*left++);
      for (Mark mark : of_columns) {
        mark.merge(of_row);
        mark.merge(*start++);
        *marks++ = mark.computed();
      }
    }
  }
}

void Marks::report_use(Mark mark, Spot spot, Circumstance use, uint64_t hits) {
  if (mark.doubt() == Doubt::skipped_access) return;
  Note note = origins_[origin_in(mark.undefined)];
  note.circumstance = use;
  note.hits = hits;
  // The finding is about the use, unless it is about arithmetic.
  note.other = mark.doubt() == Doubt::arithmetic ? spot : std::exchange(note.spot, spot);
  frame_->worker().notes.add(note);
}

void Marks::judge_use(const Instruction& instruction, Register value, const uint8_t* mask, Circumstance use) {
  const bool allows_copies = use == Circumstance::result && instruction.op == Op::store;
  for_each_marked(
      of(value), mask, frame_->facts(value).count,
      [&](Mark mark) { return allows_copies && mark.is_copy_of_memory() ? 0 : mark.undefined; },
      [&](size_t lane, size_t count) {
        report_use(at(value, lane), frame_->spot(instruction, lane), use, count);
      });
}

void Marks::judge_stored(const Instruction& instruction, Register value, const uint8_t* mask) {
  judge_use(instruction, value, mask, Circumstance::result);
  for_each_marked(
      of(value), mask, frame_->facts(value).count,
      [](Mark mark) { return (mark.nonfinite & 1) != 0 && !mark.is_garbage() ? mark.nonfinite : 0; },
      [&](size_t lane, size_t count) {
        Note note = origins_[origin_in(at(value, lane).nonfinite)];
        note.other = frame_->spot(instruction, lane);
        note.hits = count;
        frame_->worker().notes.add(note);
      });
}

}  // namespace kautopsy::simulator
