#include "simulator/run/accesses.h"

#include <algorithm>

#include "simulator/lanes/reals.h"

namespace kautopsy::simulator {
namespace {

constexpr size_t max_touches = 1 << 22;
constexpr uint64_t max_bad_rounds = 1 << 16;

uint64_t updated(const MemoryAccess& access, uint64_t old, uint64_t given) {
  const auto is_less = [&](uint64_t a, uint64_t b) {
    return integer_at(&a, access.width, 0) < integer_at(&b, access.width, 0);
  };
  const auto real = [&](uint64_t bits) { return decoded(access.dtype, bits); };
  switch (access.update) {
    case Update::add: return old + given;
    case Update::real_add: return encoded(access.dtype, real(old) + real(given));
    case Update::bit_and: return old & given;
    case Update::bit_or: return old | given;
    case Update::bit_xor: return old ^ given;
    case Update::least: return std::min(old, given, is_less);
    case Update::greatest: return std::max(old, given, is_less);
    case Update::least_unsigned: return std::min(old, given);
    case Update::greatest_unsigned: return std::max(old, given);
    case Update::real_least: return encoded(access.dtype, std::fmin(real(old), real(given)));
    case Update::real_greatest: return encoded(access.dtype, std::fmax(real(old), real(given)));
    default: return given;
  }
}

}  // namespace

void Accesses::begin() {
  if (knowledge_.newest != no_moment) knowledge_ = {};
  knowledge_.program = frame_->program;
  touches_.clear();
  own_stores_.clear();
  bad_rounds_ = 0;
}

void Accesses::end() {
  Attempt& attempt = frame_->attempt();
  if (attempt.meetings && attempt.meetings->add_program(touches_))
    attempt.is_abandoned = attempt.launch->executable->has_met = true;
}

bool Accesses::is_lost() const { return bad_rounds_ > max_bad_rounds; }

Accesses::Target Accesses::target_of(const Part& part) const {
  const uint32_t number = frame_->launch().objects[part.object].storage;
  Storage& storage = frame_->launch().storages[number];
  return {number, &storage, part.base - reinterpret_cast<uint64_t>(storage.data)};
}

Note Accesses::note_about(Cause cause, const Instruction& access, const Part& part, size_t lane) const {
  return {.cause = cause,
          .spot = frame_->spot(access, lane),
          .object = part.object,
          .offset = part.base + part.pointers[lane] - frame_->attempt().views[part.object].address()};
}

bool Accesses::holds_its_value(const Instruction& store, const Part& part, size_t lane) const {
  const Target target = target_of(part);
  return bits_at(target.storage->data + (target.base + part.pointers[lane]), part.width, 0) ==
         frame_->bits(store.operands[value_operand], lane);
}

void Accesses::make(const Instruction& access) {
  const MemoryAccess& facts = frame_->kernel().accesses[access.detail];
  Attempt& attempt = frame_->attempt();
  const Register pointers = access.operands[pointer_operand];
  const auto* mask = frame_->data<const uint8_t>(access.operands[mask_operand]);
  if (mask != nullptr && std::memchr(mask, 0, frame_->facts(pointers).count) == nullptr) mask = nullptr;
  marks_->judge_use(access, access.operands[mask_operand], nullptr, Circumstance::address);
  marks_->judge_use(access, pointers, mask, Circumstance::address);
  const std::span<const Part> parts = bounds_.resolve(access, mask);
  if (facts.is_in_open_loop && !bounds_.skipped_lanes().empty()) ++bad_rounds_;
  if (attempt.only_addresses) return;
  if (facts.reads) {
    fill_idle_lanes(access, mask);
    excuse_skipped_lanes(access);
  }
  const auto may_race = [&](const Part& part) { return attempt.traffic[target_of(part).number].may_race(); };
  const bool concerns_races = attempt.races && (facts.is_atomic || std::ranges::any_of(parts, may_race));
  races_ = concerns_races && !attempt.races->has_given_up() ? &*attempt.races : nullptr;
  if (races_ != nullptr) races_->begin(knowledge_, frame_->number_of(access), facts);
  bool is_rising = true;
  for (const Part& part : parts) {
    if (may_race(part)) is_rising = watch_for_races(access, part) && is_rising;
  }
  for (const Part& part : parts) {
    watch_own_threads(access, part);
    if (facts.writes) marks_->judge_stored(access, access.operands[value_operand], part.mask);
    if (access.op == Op::load) read(access, part);
    if (access.op == Op::store) write(access, part);
    if (access.op == Op::atomic) update(access, part);
    if (access.op == Op::store && !is_rising && !facts.is_atomic && attempt.has_tool(racecheck_tool))
      report_rival_lanes(access, part);
    if (races_ != nullptr && facts.is_atomic) synchronise(access, part);
  }
}

void Accesses::fill_idle_lanes(const Instruction& access, const uint8_t* mask) {
  const RegisterFacts& result = frame_->facts(access.result);
  const Register other = access.op == Op::load ? access.operands[value_operand] : no_register;
  marks_->clear(access.result);
  if (mask == nullptr) return;
  if (other != no_register) {
    std::memcpy(frame_->data(access.result), frame_->data(other), result.size());
    if (marks_->of(other) == nullptr) return;
  } else {
    std::memset(frame_->data(access.result), 0, result.size());
    if (access.op != Op::load || !frame_->attempt().has_tool(initcheck_tool)) return;
  }
  const Mark unset = other != no_register
                         ? Mark{}
                         : marks_->undefined_by(Doubt::masked_lane, {.cause = Cause::masked_lane,
                                                                     .spot = frame_->spot(access, no_lane)});
  Mark* marks = marks_->to_change(access.result);
  for (size_t lane = 0; lane < result.count; ++lane) {
    if (mask[lane] == 0) marks[lane] = other != no_register ? marks_->at(other, lane) : unset;
  }
}

// A skipped read gives zero, and a skipped compare-and-swap claims success, so that no loop waits for it.
void Accesses::excuse_skipped_lanes(const Instruction& access) {
  if (bounds_.skipped_lanes().empty()) return;
  const Register expected = access.operands[expected_operand];
  const Mark excuse =
      marks_->is_on() ? marks_->undefined_by(Doubt::skipped_access, {.spot = frame_->spot(access, no_lane)})
                      : Mark{};
  for (const uint32_t lane : bounds_.skipped_lanes()) {
    set_bits(frame_->data(access.result), width_of(frame_->facts(access.result).lane), lane,
             expected != no_register ? frame_->bits(expected, lane) : 0);
    if (marks_->is_on()) marks_->to_change(access.result)[lane] = excuse;
  }
}

bool Accesses::watch_for_races(const Instruction& access, const Part& part) {
  Attempt& attempt = frame_->attempt();
  if (races_ == nullptr && !attempt.meetings) return false;
  const Target target = target_of(part);
  const bool is_write = access.op != Op::load;
  bool is_rising = true;
  uint64_t last_end = 0;
  part.for_each_run([&](size_t lane, size_t length) {
    const uint64_t begin = target.base + part.pointers[lane];
    is_rising = is_rising && begin >= last_end;
    last_end = begin + (length * part.width);
    if (races_ != nullptr) {
      report_races(access, part, lane, length);
    } else if (Touch* last = touches_.empty() ? nullptr : &touches_.back();
               last != nullptr && last->storage == target.number && last->is_write == is_write &&
               last->end == begin) {
      last->end = last_end;
    } else if (touches_.size() < max_touches) {
      touches_.push_back({target.number, is_write, begin, last_end});
    } else {
      attempt.is_abandoned = true;
    }
  });
  return is_rising;
}

void Accesses::report_races(const Instruction& access, const Part& part, size_t lane, size_t length) {
  const Target target = target_of(part);
  const bool is_plain_store = access.op == Op::store && !frame_->kernel().accesses[access.detail].is_atomic;
  for (const size_t end = lane + length; lane < end; ++lane) {
    const uint64_t offset = target.base + part.pointers[lane];
    const std::optional<Races::Rival> rival = races_->visit(target.number, offset);
    if (!rival) continue;
    const bool is_equal = is_plain_store && rival->is_plain_write && holds_its_value(access, part, lane);
    // Its address or its value may be due to a skipped access.
    if (marks_->at(access.operands[pointer_operand], lane).is_garbage()) continue;
    Note note = note_about(is_equal ? Cause::equal_writes : Cause::race, access, part, lane);
    note.circumstance = Circumstance::other_group;
    note.other = rival->spot;
    frame_->worker().notes.add(note);
  }
}

void Accesses::watch_own_threads(const Instruction& access, const Part& part) {
  const Traffic& traffic = frame_->attempt().traffic[target_of(part).number];
  if (!traffic.is_read || !traffic.is_written || !frame_->attempt().has_tool(racecheck_tool) ||
      frame_->kernel().accesses[access.detail].is_atomic ||
      marks_->of(access.operands[pointer_operand]) != nullptr)
    return;
  if (access.op == Op::store) {
    own_stores_.add(frame_->number_of(access), part);
  } else if (const auto meeting = own_stores_.met_by(part)) {
    Note note = note_about(Cause::handover, access, part, meeting->lane);
    note.circumstance = Circumstance::same_group;
    note.other = Spot{meeting->store, meeting->stored_lane, frame_->program};
    frame_->worker().notes.add(note);
  }
}

// After a store, in which the last of several lanes with one address has won.
void Accesses::report_rival_lanes(const Instruction& access, const Part& part) {
  const Register value = access.operands[value_operand];
  const auto is_garbage = [&](size_t lane) {
    return marks_->at(value, lane).is_garbage() ||
           marks_->at(access.operands[pointer_operand], lane).is_garbage();
  };
  for (size_t lane = 0; lane < part.count; ++lane) {
    if (!part.has(lane) || holds_its_value(access, part, lane) || is_garbage(lane)) continue;
    size_t winner = part.count - 1;
    while (!part.has(winner) || part.pointers[winner] != part.pointers[lane]) --winner;
    if (winner == lane || is_garbage(winner)) continue;
    Note note = note_about(Cause::race, access, part, lane);
    note.circumstance = Circumstance::other_lane;
    note.other = frame_->spot(access, winner);
    frame_->worker().notes.add(note);
    return;
  }
}

Mark Accesses::mark_of_memory(const Instruction& access, const Part& part, size_t lane) {
  const Target target = target_of(part);
  const auto& definedness = target.storage->definedness;
  if (!definedness || !frame_->attempt().has_tool(initcheck_tool) ||
      !definedness->first_undefined(target.base + part.pointers[lane], part.width))
    return {};
  return marks_->undefined_by(Doubt::memory, note_about(Cause::uninitialized, access, part, lane));
}

void Accesses::read(const Instruction& access, const Part& part) {
  read_lanes(frame_->data(access.result), part.base, part.pointers, part.mask, part.count, part.width);
  // What comes from a wrong address is no more to be trusted than the address.
  const Mark* of_pointers = marks_->of(access.operands[pointer_operand]);
  for (size_t lane = 0; of_pointers != nullptr && lane < part.count; ++lane) {
    if (part.has(lane) && of_pointers[lane].doubt() == Doubt::skipped_access)
      marks_->to_change(access.result)[lane] = of_pointers[lane];
  }
  const Target target = target_of(part);
  if (!target.storage->definedness || !frame_->attempt().has_tool(initcheck_tool)) return;
  part.for_each_run([&](size_t first, size_t length) {
    if (!target.storage->definedness->first_undefined(target.base + part.pointers[first],
                                                      length * part.width))
      return;
    for (size_t lane = first; lane < first + length; ++lane)
      marks_->to_change(access.result)[lane].merge(mark_of_memory(access, part, lane));
  });
}

void Accesses::write(const Instruction& access, const Part& part) {
  const Register value = access.operands[value_operand];
  const Target target = target_of(part);
  std::shared_ptr<Definedness>& definedness = target.storage->definedness;
  // A loop that keeps storing what is there already may still be stuck.
  bool changes = !frame_->kernel().accesses[access.detail].is_in_open_loop;
  for (size_t lane = 0; lane < part.count && !changes; ++lane)
    changes = part.has(lane) && !holds_its_value(access, part, lane);
  if (changes) ++frame_->worker().changes;
  write_lanes(frame_->data(value), part.base, part.pointers, part.mask, part.count, part.width);
  if (definedness) {
    part.for_each_run([&](size_t lane, size_t length) {
      definedness->define(target.base + part.pointers[lane], length * part.width);
    });
  }
  for (size_t lane = 0; marks_->of(value) != nullptr && lane < part.count; ++lane) {
    if (!part.has(lane) || !marks_->at(value, lane).is_copy_of_memory()) continue;
    if (!definedness && !frame_->attempt().is_in_order) {
      frame_->attempt().is_abandoned = true;
      return;
    }
    if (!definedness) definedness = std::make_shared<Definedness>(target.storage->size, true);
    definedness->undefine(target.base + part.pointers[lane], part.width);
  }
}

void Accesses::update(const Instruction& access, const Part& part) {
  const MemoryAccess& facts = frame_->kernel().accesses[access.detail];
  const Target target = target_of(part);
  const Register expected = access.operands[expected_operand];
  marks_->judge_use(access, expected, part.mask, Circumstance::branch);
  for (size_t lane = 0; lane < part.count; ++lane) {
    if (!part.has(lane)) continue;
    const uint64_t offset = target.base + part.pointers[lane];
    char* memory = target.storage->data + offset;
    const uint64_t old = bits_at(memory, part.width, 0);
    const uint64_t given = frame_->bits(access.operands[value_operand], lane);
    set_bits(frame_->data(access.result), part.width, lane, old);
    if (expected == no_register || frame_->bits(expected, lane) == old)
      set_bits(memory, part.width, 0, updated(facts, old, given));
    const uint64_t now = bits_at(memory, part.width, 0);
    if (now != old) ++frame_->worker().changes;
    if (const Mark mark = mark_of_memory(access, part, lane); mark.undefined != 0) {
      if (facts.update == Update::exchange) {
        marks_->to_change(access.result)[lane] = mark;
      } else {
        marks_->report_use(mark, frame_->spot(access, lane),
                           expected != no_register ? Circumstance::branch : Circumstance::result);
      }
    }
    if (target.storage->definedness) target.storage->definedness->define(offset, part.width);
    if (facts.update != Update::real_add || !frame_->attempt().has_tool(fpcheck_tool)) continue;
    const std::array numbers{decoded(facts.dtype, old), decoded(facts.dtype, given),
                             decoded(facts.dtype, now)};
    const bool overflows =
        std::isfinite(numbers[0]) && std::isfinite(numbers[1]) && std::isinf(numbers[2]) && numbers[2] > 0;
    if (overflows || (std::isnan(numbers[2]) && !std::isnan(numbers[0]) && !std::isnan(numbers[1]))) {
      frame_->worker().notes.add({.cause = Cause::made_nonfinite,
                                  .spot = frame_->spot(access, lane),
                                  .operands = numbers,
                                  .operand_count = 2,
                                  .result = numbers[2]});
    }
  }
}

void Accesses::synchronise(const Instruction& access, const Part& part) {
  const Target target = target_of(part);
  const Register expected = access.operands[expected_operand];
  for (size_t lane = 0; lane < part.count; ++lane) {
    if (!part.has(lane)) continue;
    const bool has_failed =
        expected != no_register && frame_->bits(expected, lane) != frame_->bits(access.result, lane);
    races_->synchronise(target.number, target.base + part.pointers[lane],
                        access.op != Op::load && !has_failed);
  }
}

}  // namespace kautopsy::simulator
