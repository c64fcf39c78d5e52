// initcheck and fpcheck: marks in memory, and the uses of marked values.
#include "simulator/threads/checker.h"

namespace kautopsy::threads {
namespace {

constexpr size_t most_distinct_sources = size_t{1} << 16;
constexpr size_t most_sources = size_t{1} << 22;
constexpr uint64_t widest_marked_value = 8;

uint32_t number_in(Mark mark) { return (mark & ~undefined_mark) >> mark_number_shift; }

bool is_about_byte(Mark mark, uint64_t byte, uint64_t size) {
  return mark != 0 && (size > widest_marked_value || ((mark >> byte) & 1) != 0);
}

// Null if all of it is defined.
ByteState* states_of(const Target& target) {
  Region* region = target.extent.region;
  if (region == nullptr || region->is_all_defined) return nullptr;
  return region->states.of_size(region->size) + (target.address - region->begin);
}

}  // namespace

Mark Checker::add_source(const Source& source) {
  if (sources_.size() == most_sources) return 0;
  sources_.push_back(source);
  return static_cast<Mark>((sources_.size() - 1) << mark_number_shift) | marked_bytes;
}

Mark Checker::undefined_at(Site& site) {
  if (site.launch != serial_) {
    site.launch = serial_;
    site.hint =
        has(initcheck_tool) && !site.has(Site::in_library) ? add_source({.site = &site}) | undefined_mark : 0;
  }
  return static_cast<Mark>(site.hint);
}

Mark Checker::undefined_read(const Thread& thread, const Target& target) {
  const Extent& extent = target.extent;
  if (!has(initcheck_tool) || (extent.region == nullptr && target.site->has(Site::in_library))) return 0;
  const void* object = extent.region != nullptr ? static_cast<const void*>(extent.region) : extent.variable;
  Mark& mark = source_marks_[{target.site, object}];
  if (mark == 0) mark = add_source({target.site, target, thread}) | undefined_mark;
  return mark;
}

Mark Checker::made_nonfinite(const Thread& thread, Site& site, std::span<const double> operands,
                             double result) {
  if (!has(fpcheck_tool)) return 0;
  Mark& last = source_marks_[{&site, nullptr}];
  if (last != 0 && sources_.size() >= most_distinct_sources) return last;
  Source source{.site = &site, .thread = thread, .operand_count = operands.size(), .result = result};
  std::ranges::copy(operands, source.operands.begin());
  return last = add_source(source);
}

Mark Checker::read_mark(const Thread& thread, const Target& target) {
  const uint64_t size = std::min(target.size, widest_marked_value);
  Mark strongest = 0;
  Mark bytes = 0;
  if (const Mark* marks = target.marks) {
    for (uint64_t byte = 0; byte < size; ++byte) {
      strongest = std::max(strongest, marks[byte]);
      bytes |= (marks[byte] != 0 ? 1U : 0U) << byte;
    }
  } else if (const ByteState* states = states_of(target)) {
    for (uint64_t byte = 0; byte < size; ++byte)
      bytes |= (states[byte] != ByteState::defined ? 1U : 0U) << byte;
    strongest = unwritten_mark;
  }
  if (bytes == 0) return 0;
  if (strongest == unwritten_mark) strongest = undefined_read(thread, target);
  return strongest != 0 ? (strongest & ~marked_bytes) | bytes : 0;
}

void Checker::judge_stored(const Thread& thread, const Target& target, Mark mark) {
  if ((mark & undefined_mark) != 0) {
    if ((mark & computed_mark) != 0) use(thread, *target.site, mark, Circumstance::result);
    return;
  }
  const Source& source = sources_.at(number_in(mark));
  if (source.site == nullptr) return;
  report(fpcheck_tool, Cause::made_nonfinite, source.site, nullptr, [&](Found& found) {
    found.facts.access = access_by(*source.site, source.thread);
    found.facts.other = access_by(*target.site, thread);
    found.facts.arithmetic = {{source.operands.begin(), source.operands.begin() + source.operand_count},
                              source.result,
                              static_cast<uint32_t>(source.site->size)};
  });
}

void Checker::write_mark(const Thread& thread, const Target& target, Mark mark) {
  if (Mark* marks = target.marks) {
    for (uint64_t byte = 0; byte < target.size; ++byte)
      marks[byte] = is_about_byte(mark, byte, target.size) ? mark | marked_bytes : 0;
    return;
  }
  if (target.extent.region == nullptr) return;
  if (mark != 0) judge_stored(thread, target, mark);
  ByteState* states = states_of(target);
  if (states == nullptr) return;
  const Mark moved = (mark & (undefined_mark | computed_mark)) == undefined_mark ? mark : 0;
  for (uint64_t byte = 0; byte < target.size; ++byte)
    states[byte] = is_about_byte(moved, byte, target.size) ? ByteState::undefined : ByteState::defined;
}

void Checker::copy_marks(const Thread& thread, const Target& to, const Target& from) {
  const auto piece = [](Target whole, uint64_t offset) {
    whole.size = std::min(word_size, whole.size - offset);
    whole.address += offset;
    if (whole.marks != nullptr) whole.marks += offset;
    return whole;
  };
  for (uint64_t offset = 0; offset < to.size; offset += word_size)
    write_mark(thread, piece(to, offset), read_mark(thread, piece(from, offset)));
}

void Checker::use(const Thread& thread, const Site& site, Mark mark, Circumstance how) {
  const Source& source = sources_.at(number_in(mark));
  if (source.site == nullptr) return;
  const Target& read = source.read;
  // A library may look at the unused end of a tile.
  if (how != Circumstance::result && site.has(Site::in_library) && read.extent.region == nullptr) return;
  report(initcheck_tool, Cause::uninitialized, &site, nullptr, [&](Found& found) {
    found.facts.circumstance = how;
    found.facts.access = access_by(site, thread);
    BadAccess other = access_at(*source.site);
    if (read.site != nullptr) {
      describe_object(found, other, read.site->object, read.extent, read.origin, read.address);
    } else if (const Object* object = source.site->object) {
      const Variable variable{.object = object};
      describe_object(found, other, object, {.space = Space::local, .variable = &variable}, 0, 0);
      return;
    }
    found.facts.other = std::move(other);
  });
}

}  // namespace kautopsy::threads
