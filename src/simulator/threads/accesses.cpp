// What a checked kernel calls around its accesses and its arithmetic.
#include "simulator/threads/accesses.h"

#include <cmath>
#include <cstring>

#include "simulator/threads/windows.h"

namespace kautopsy::threads {

struct Loaded {
  char* address;
  uint64_t mark;
};

namespace {

Checker& checker_of(const Thread& thread) { return *thread.checker; }

void use_address(const Thread& thread, const Site& site, Mark mark) {
  if ((mark & undefined_mark) != 0) checker_of(thread).use(thread, site, mark, Circumstance::address);
}

// Checks a single access for all but its value. False if it must not be made.
bool admit(Thread& thread, const Pointer& pointer, Mark pointer_mark, Target& target,
           const void* written = nullptr) {
  Site& site = *pointer.site;
  use_address(thread, site, pointer_mark);
  if (!checker_of(thread).locate(thread, site, pointer.address, pointer.origin, site.size, target))
    return false;
  checker_of(thread).visit(thread, target, written);
  return true;
}

[[gnu::noinline]] Loaded load(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark) {
  Thread& thread = *kautopsy_sim_thread;
  Checker& checker = checker_of(thread);
  Target target;
  if (!admit(thread, {site, pointer, origin}, pointer_mark, target)) return {checker.nowhere(site->size), 0};
  checker.open_window(thread, target);
  return {at_address(target.address), checker.read_mark(thread, target)};
}

[[gnu::noinline]] char* store(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark, Mark mark,
                              uint64_t bits) {
  Thread& thread = *kautopsy_sim_thread;
  Checker& checker = checker_of(thread);
  Target target;
  if (!admit(thread, {site, pointer, origin}, pointer_mark, target,
             site->size <= sizeof bits ? &bits : nullptr))
    return checker.nowhere(site->size);
  checker.write_mark(thread, target, mark);
  checker.open_window(thread, target);
  return at_address(target.address);
}

}  // namespace

void copy_checked(Thread& thread, const Pointer& target, const Pointer& source, uint64_t size) {
  if (size == 0) return;
  Checker& checker = checker_of(thread);
  Target from;
  Target to;
  const bool can_read = checker.locate(thread, *source.site, source.address, source.origin, size, from);
  if (can_read) checker.visit(thread, from);
  if (!checker.locate(thread, *target.site, target.address, target.origin, size, to)) return;
  const char* bytes = can_read ? at_address(from.address) : checker.nowhere(size);
  checker.visit(thread, to, bytes);
  can_read ? checker.copy_marks(thread, to, from) : checker.write_mark(thread, to, 0);
  std::memmove(at_address(to.address), bytes, size);
}

void fill_checked(Thread& thread, const Pointer& target, int byte, uint64_t size, Mark mark) {
  Checker& checker = checker_of(thread);
  Target to;
  if (size == 0 || !checker.locate(thread, *target.site, target.address, target.origin, size, to)) return;
  const char* old = at_address(to.address);
  const bool keeps_value =
      std::all_of(old, old + size, [&](char one) { return one == static_cast<char>(byte); });
  checker.visit(thread, to, keeps_value ? old : nullptr);
  checker.write_mark(thread, to, mark != 0 ? mark | marked_bytes : 0);
  std::memset(at_address(to.address), byte, size);
}

extern "C" {

// Each returns where the kernel is to make the access.
[[gnu::flatten]] Loaded kautopsy_sim_load(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark) {
  const Thread& thread = *kautopsy_sim_thread;
  if (pointer_mark == 0 && passes_through_window<false>(thread, *site, pointer, origin))
    return {at_address(pointer), 0};
  return load(site, pointer, origin, pointer_mark);
}

[[gnu::flatten]] char* kautopsy_sim_store(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark,
                                          Mark mark, uint64_t bits) {
  const Thread& thread = *kautopsy_sim_thread;
  if ((pointer_mark | mark) == 0 && passes_through_window<true>(thread, *site, pointer, origin))
    return at_address(pointer);
  return store(site, pointer, origin, pointer_mark, mark, bits);
}

// `combines` unless the new value replaces the old.
Loaded kautopsy_sim_update(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark, Mark mark,
                           uint32_t combines) {
  Thread& thread = *kautopsy_sim_thread;
  Checker& checker = checker_of(thread);
  Target target;
  if (!admit(thread, {site, pointer, origin}, pointer_mark, target)) return {checker.nowhere(site->size), 0};
  const Mark old = checker.read_mark(thread, target);
  if (const Mark both = std::max(old, mark); combines != 0 && both != 0)
    mark = both | computed_mark | marked_bytes;
  checker.write_mark(thread, target, mark);
  return {at_address(target.address), old};
}

// After an update whose sum is not finite.
void kautopsy_sim_mark_sum(Site* site, uint64_t pointer, uint64_t origin, Mark mark) {
  Thread& thread = *kautopsy_sim_thread;
  if (Target target; checker_of(thread).locate(thread, *site, pointer, origin, site->size, target))
    checker_of(thread).write_mark(thread, target, mark);
}

void kautopsy_sim_copy(Site* target_site, uint64_t target, uint64_t target_origin, Mark target_mark,
                       Site* source_site, uint64_t source, uint64_t source_origin, Mark source_mark,
                       uint64_t size) {
  Thread& thread = *kautopsy_sim_thread;
  use_address(thread, *target_site, target_mark);
  use_address(thread, *source_site, source_mark);
  copy_checked(thread, {target_site, target, target_origin}, {source_site, source, source_origin}, size);
}

void kautopsy_sim_fill(Site* site, uint64_t pointer, uint64_t origin, Mark pointer_mark, uint32_t byte,
                       Mark mark, uint64_t size) {
  use_address(*kautopsy_sim_thread, *site, pointer_mark);
  fill_checked(*kautopsy_sim_thread, {site, pointer, origin}, static_cast<int>(byte), size, mark);
}

void kautopsy_sim_declare(const Variable* variable, uint64_t address) {
  ThreadExtras& own = *kautopsy_sim_thread->extras;
  own.locals.push_back({address, variable, own.local_marks.size()});
  own.local_marks.resize(own.local_marks.size() + variable->size);
}

// Forgets the last variables that were declared.
void kautopsy_sim_leave(uint64_t count) {
  ThreadExtras& own = *kautopsy_sim_thread->extras;
  own.local_marks.resize(own.locals[own.locals.size() - count].first_mark);
  own.locals.resize(own.locals.size() - count);
}

Mark kautopsy_sim_undefined(Site* site) { return checker_of(*kautopsy_sim_thread).undefined_at(*site); }

void kautopsy_sim_branch(const Site* site, Mark mark) {
  checker_of(*kautopsy_sim_thread).use(*kautopsy_sim_thread, *site, mark, Circumstance::branch);
}

// For a result that is not finite. `mark` is the strongest of the operands'.
Mark kautopsy_sim_nonfinite(Site* site, Mark mark, uint32_t count, double result, double first, double second,
                            double third) {
  if (mark != 0) return mark | computed_mark | marked_bytes;
  const std::array all{first, second, third};
  const auto operands = std::span(all).first(count);
  const auto explains = [&](double one) {
    return std::isnan(result) ? std::isnan(one) : !std::isfinite(one);
  };
  if (std::ranges::any_of(operands, explains)) return 0;
  return checker_of(*kautopsy_sim_thread).made_nonfinite(*kautopsy_sim_thread, *site, operands, result);
}

void kautopsy_sim_lose_mark() {
  kautopsy_sim_thread->owner->launch().findings.add_unchecked(
      "a value that is undefined or not finite was not followed into a matrix product, or a call that is not "
      "inlined");
}

void kautopsy_sim_fence(uint32_t scope) {
  checker_of(*kautopsy_sim_thread).ordering.fence(*kautopsy_sim_thread, static_cast<Scope>(scope));
}

const void* kautopsy_sim_checked_form(const void* function) {
  const void* checked = checked_form_of(function);
  if (checked == nullptr) kautopsy_sim_thread->owner->fail(Failure::illegal_address);
  return checked;
}
}

}  // namespace kautopsy::threads
