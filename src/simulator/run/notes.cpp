#include "simulator/run/notes.h"

#include "simulator/run/views.h"

namespace kautopsy::simulator {
namespace {

AccessedObject description_of(const Launch& launch, uint32_t number) {
  if (number == no_object) return {.is_known = false};
  const Object& object = launch.objects[number];
  const Storage& storage = launch.storages[object.storage];
  return {.name = object.name,
          .space = "global",
          .element_type = std::string(name_of(object.dtype)),
          .element_size = size_of(object.dtype),
          .end = View(object, storage).end(),
          .view = TensorView{object.shape, object.strides, -object.offset,
                             static_cast<int64_t>(storage.size) - object.offset}};
}

Finding finding_of(const Launch& launch, const Note& note) {
  const Kernel& kernel = launch.executable->kernel;
  const Instruction& instruction = kernel.code[note.spot.instruction];
  BadAccess access = access_at(launch, note.spot);
  access.hits = note.hits;
  Finding finding{note.cause,
                  {.object = description_of(launch, note.object), .circumstance = note.circumstance}};
  if (note.other) finding.facts.other = access_at(launch, *note.other);
  // An undefined value's place in memory belongs to the access that read it.
  const bool is_use = note.cause == Cause::uninitialized && finding.facts.other;
  BadAccess& placed = is_use ? *finding.facts.other : access;
  if (note.object != no_object) {
    placed.offset = note.offset;
    finding.storage = launch.objects[note.object].storage;
  } else if (note.offset) {
    placed.address = *note.offset;
  }
  if (note.result) {
    finding.facts.arithmetic = Arithmetic{{note.operands.begin(), note.operands.begin() + note.operand_count},
                                          *note.result,
                                          static_cast<uint32_t>(access.size)};
  }
  if (instruction.op == Op::insist && note.cause == Cause::failed_assertion)
    finding.facts.message = kernel.prints[instruction.detail].text;
  finding.facts.access = std::move(access);
  return finding;
}

}  // namespace

std::array<uint64_t, 3> place_in_grid(const Launch& launch, uint64_t program) {
  const auto [width, height, depth] = launch.grid;
  return {program % width, program / width % height, program / width / height};
}

std::vector<uint64_t> place_in_block(const Shape& shape, uint64_t lane) {
  std::vector<uint64_t> place(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; lane /= shape[axis]) place[axis] = lane % shape[axis];
  return place;
}

BadAccess access_at(const Launch& launch, const Spot& spot) {
  const Kernel& kernel = launch.executable->kernel;
  const Instruction& instruction = kernel.code[spot.instruction];
  const Site& site = kernel.sites[instruction.site];
  const RegisterFacts& block =
      kernel.registers[has_effect(instruction.op) ? instruction.operands[0] : instruction.result];
  const std::array program = place_in_grid(launch, spot.program);
  BadAccess access{.operation = site.operation,
                   .size = width_of(block.lane),
                   .group = {program.begin(), program.end()},
                   .lines = kernel.lines_at(site.place),
                   .is_blockwise = true};
  while (access.group.size() > 1 && launch.grid.at(access.group.size() - 1) == 1) access.group.pop_back();
  if (spot.lane != no_lane && count_of(site.shape) == block.count)
    access.lane = place_in_block(site.shape, spot.lane);
  if (!is_access(instruction.op)) return access;
  const MemoryAccess& facts = kernel.accesses[instruction.detail];
  access.reads = facts.reads;
  access.writes = facts.writes;
  access.size = access.alignment = facts.width;
  access.masking = facts.masking;
  return access;
}

void Notes::add(const Note& note) {
  // What ends a launch comes last.
  const int finality =
      (note.cause == Cause::failed_assertion ? 1 : 0) + (note.cause == Cause::endless_loop ? 2 : 0);
  const Key key{finality, note.spot.instruction, note.cause, note.other ? note.other->instruction : 0,
                note.object};
  const auto [known, is_new] = notes_.try_emplace(key, note);
  if (is_new) return;
  const uint64_t hits = known->second.hits + note.hits;
  if (note.spot.program < known->second.spot.program) known->second = note;
  known->second.hits = hits;
}

void Notes::add_all(const Notes& others) {
  for (const auto& [key, note] : others.notes_) add(note);
}

std::vector<Finding> Notes::findings(const Launch& launch) const {
  std::vector<Finding> all;
  all.reserve(notes_.size());
  for (const auto& [key, note] : notes_) all.push_back(finding_of(launch, note));
  return all;
}

}  // namespace kautopsy::simulator
