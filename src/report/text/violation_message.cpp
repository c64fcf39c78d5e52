// The one sentence that says what a check found.
#include <algorithm>
#include <array>
#include <cmath>

#include "report/text/block_text.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"
#include "report/text/thread_text.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::Finding;
using analysis::ViolationView;

std::string object_name(const ViolationView& view) {
  if (!view.facts.object.name.empty()) return view.facts.object.name;
  if (!view.memory) return "a temporary";
  return view.memory->allocation.name.empty() ? allocation_title(*view.memory) : view.memory->allocation.name;
}

// In brackets, as it would be in the source, where that is possible.
std::optional<int64_t> element_at(const AccessedObject& object, int64_t offset) {
  const auto size = static_cast<int64_t>(object.element_size);
  return size > 0 && !object.name.empty() && offset % size == 0 ? std::optional(offset / size) : std::nullopt;
}

// Width and height, and the depth or layers if there are several. Empty unless it is an image.
std::vector<uint64_t> image_extent(const ViolationView& view) {
  if (!view.memory) return {};
  std::vector<uint64_t> extent = view.memory->allocation.image.value_or(ImageLayout{}).extent;
  if (extent.size() > 2 && extent.back() == 1) extent.pop_back();
  return extent;
}

// "out[1000]", or "byte 4002 of out".
std::string spot_text(const ViolationView& view, const BadAccess& access) {
  if (!access.coordinates.empty()) {
    const bool is_flat = image_extent(view).size() < 3 && access.coordinates.back() == 0;
    const size_t count = access.coordinates.size() - (is_flat ? 1 : 0);
    return fmt::format("({}) of {}", fmt::join(std::span(access.coordinates).first(count), ", "),
                       object_name(view));
  }
  if (!access.offset) return fmt::format("{:#x}", access.address.value_or(0));
  if (const auto index = element_at(view.facts.object, *access.offset))
    return fmt::format("{}[{}]", view.facts.object.name, *index);
  return fmt::format("byte {} of {}", *access.offset, object_name(view));
}

// "writes 4 bytes at out[1000]".
std::string access_text(const ViolationView& view, const BadAccess& access) {
  constexpr auto plain = std::to_array<std::string_view>({"", "load", "store", "copy", "fill"});
  std::string_view verb = access.writes ? "writes" : "reads";
  if (access.reads && access.writes) verb = "reads and writes";
  return fmt::format("{} {} at {}{}", verb, access.coordinates.empty() ? size_text(access.size) : "a pixel",
                     spot_text(view, access),
                     std::ranges::count(plain, access.operation) == 0 ? " with " + access.operation : "");
}

// "1000 floats", "250 elements of float4" or "4002 bytes".
std::string amount_text(const AccessedObject& object) {
  constexpr auto countable = std::to_array<std::string_view>(
      {"char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "float", "double"});
  const uint64_t bytes = static_cast<uint64_t>(object.end) - object.begin;
  if (object.element_size == 0 || object.element_type.empty()) return size_text(bytes);
  // The host may have laid a struct out more tightly.
  if (bytes % object.element_size != 0 && std::ranges::count(countable, object.element_type) == 0)
    return fmt::format("{}, while one {} takes {} on the device", size_text(bytes), object.element_type,
                       object.element_size);
  if (bytes % object.element_size != 0) return size_text(bytes);
  const uint64_t count = bytes / object.element_size;
  return std::ranges::count(countable, object.element_type) > 0
             ? counted(count, object.element_type)
             : fmt::format("{} of {}", counted(count, "element"), object.element_type);
}

std::string birth_text(const ViolationView& view) {
  if (const auto& declared = view.facts.object.declaration)
    return fmt::format(", declared at {}:{}", path_text(declared->file), declared->line);
  const std::string place = view.memory ? own_line_text(*view.memory->origin) : "";
  return place.empty() ? "" : ", allocated at " + place;
}

// "buffer 3 (4000 bytes, allocated at main.c:41)".
std::string memory_facts(const ViolationView& view) {
  if (!view.memory) return "memory whose record is lost";
  const std::string& name = view.memory->allocation.name;
  return fmt::format("{} ({}{}{})", allocation_title(*view.memory), name.empty() ? "" : name + ", ",
                     size_text(view.memory->allocation.size), birth_text(view));
}

std::string since_text(const ViolationView& view) {
  const std::string place = own_line_text(*view.since);
  return place.empty() ? "" : " at " + place;
}

// "out is buffer 3 (...)", or "it is ..." where the pointer has no name.
std::string identity_text(const ViolationView& view) {
  const std::string& name = view.facts.object.name;
  return fmt::format("{} {}", name.empty() ? "that is" : name + " is", memory_facts(view));
}

// "out holds 1000 floats, allocated at main.c:41".
std::string extent_text(const ViolationView& view) {
  const AccessedObject& object = view.facts.object;
  if (object.is_null) return object.name.empty() ? "the pointer is null" : object.name + " is null";
  if (!object.is_known) return "the pointer comes from no known object";
  if (const std::vector<uint64_t> extent = image_extent(view); !extent.empty()) {
    return fmt::format("{} has {} pixels{}", object_name(view), fmt::join(extent, " x "), birth_text(view));
  }
  if (object.begin == 0) {
    const bool is_scratch = !view.memory && !object.declaration && object.space == "local";
    return fmt::format("{} holds {}{}", object_name(view), amount_text(object),
                       is_scratch ? ", as the host sized it" : birth_text(view));
  }
  const auto first = element_at(object, object.begin);
  return fmt::format(
      "{} starts at {} and holds {}{}", view.memory ? allocation_title(*view.memory) : "it",
      first ? fmt::format("{}[{}]", object.name, *first) : fmt::format("byte {}", object.begin),
      amount_text(object), birth_text(view));
}

// "writes 4 bytes at Bucket.slots[4]; that member holds 4 ints, and starts at byte 20 of all".
std::string member_message(const ViolationView& view, const AccessedObject& member, BadAccess access) {
  const std::string start =
      access.offset ? fmt::format(", and starts at byte {} of {}", member.begin, object_name(view)) : "";
  ViolationView inner = view;
  inner.facts.object = member;
  access.offset = static_cast<int64_t>(static_cast<uint64_t>(access.offset.value_or(0)) - member.begin);
  return fmt::format("{}; that member holds {}{}", access_text(inner, access), amount_text(member), start);
}

std::string_view verb_of(const BadAccess& access) {
  if (access.operation.starts_with("atom") || (access.is_of_thread && access.reads && access.writes))
    return access.writes ? "updates it atomically" : "reads it atomically";
  return access.writes ? "writes it" : "reads it";
}

std::string race_message(Cause cause, const ViolationView& view, const BadAccess& access) {
  if (view.facts.circumstance == Circumstance::unawaited_copy)
    return fmt::format("ends without waiting for {}, which may still be running", access.operation);
  const BadAccess other = view.facts.other.value_or(BadAccess{});
  const std::string_view verb = cause == Cause::equal_writes ? "writes the same value" : verb_of(other);
  const std::string what =
      access.size != 0 ? access_text(view, access)
                       : fmt::format("{} {}", access.writes ? "writes" : "reads", spot_text(view, access));
  if (view.facts.circumstance == Circumstance::pending_copy)
    return fmt::format("{} before the wait for an asynchronous copy that {}", what, verb);
  std::string rival =
      view.facts.circumstance == Circumstance::other_group ? "another group" : "another work-item";
  if (access.operation.starts_with("async_") && view.facts.circumstance == Circumstance::same_group)
    rival = "a work-item";
  if (access.is_of_thread) rival = rival_thread_text(view.facts.circumstance);
  if (view.facts.circumstance == Circumstance::other_task)
    rival = view.other_task ? task_title(*view.other_task) : "a command whose record is lost";
  if (access.is_of_thread) {
    return fmt::format("{}{}; {} {}, and {}", what,
                       view.facts.object.space.ends_with("shared") ? " in shared memory" : "", rival, verb,
                       missing_order_text(cause, view.facts.circumstance));
  }
  return fmt::format("{}; {} {}, and {}", what, rival, verb,
                     cause == Cause::handover ? "only a handover through an atomic lies between them"
                                              : "nothing orders the two");
}

std::string undefined_message(const ViolationView& view) {
  std::string_view use = "stores a result that is computed from an undefined value";
  if (view.facts.circumstance == Circumstance::branch) use = "branches on an undefined value";
  if (view.facts.circumstance == Circumstance::address) use = "makes an address from an undefined value";
  const AccessedObject& object = view.facts.object;
  if (const auto& other = view.facts.other; object.space.empty() && other && other->is_of_thread)
    return fmt::format("{}; it comes from {}, which read a lane that took no part in it", use,
                       other->operation);
  if (object.space.empty()) return std::string(use);
  if (!view.memory) {
    return fmt::format("{}; it comes from {} ({}{}), where nothing had set it", use, object_name(view),
                       object.space, birth_text(view));
  }
  return fmt::format("{}; it comes from {}, {}, {}", use, object_name(view), memory_facts(view),
                     view.other_task ? fmt::format("where {} was the last to write and left it undefined",
                                                   task_title(*view.other_task))
                                     : "where nothing had defined it");
}

std::string undefined_operation_text(const BadAccess& operation) {
  const std::string& name = operation.operation;
  const uint64_t bits = 8 * operation.size;
  if (name.empty()) return "makes an integer in a way that is undefined";
  if (name == "constant")
    return "computes with constants in a way that is undefined, such as an infinity as an integer or a "
           "division by zero";
  if (name == "/" || name == "%")
    return fmt::format("divides an integer by zero, or the least one by -1, with {}", name);
  if (name.size() == 1) return fmt::format("overflows a signed {}-bit integer with {}", bits, name);
  return fmt::format("converts a number to an integer of {} bits that cannot hold it{}", bits,
                     name == "conversion" ? "" : ", with " + name);
}

std::string arithmetic_message(const ViolationView& view, const BadAccess& operation) {
  std::string_view use = "a stored result";
  if (view.facts.circumstance == Circumstance::branch) use = "a branch";
  if (view.facts.circumstance == Circumstance::address) use = "an address";
  return fmt::format("{}; the value decides {}", undefined_operation_text(operation), use);
}

std::string readback_message(const ViolationView& view, const BadAccess& access) {
  return fmt::format(
      "gives the host {} of {}, the first at offset {}; {}. That does no harm if the host ignores them",
      counted(access.size, "undefined byte"), memory_facts(view), access.offset.value_or(0),
      view.other_task ? task_title(*view.other_task) + " was the last to write to the buffer"
                      : "nothing had written to the buffer");
}

std::string upload_message(const ViolationView& view, const BadAccess& access) {
  return fmt::format("copies {} of host memory{}, and they changed before the program had waited for it",
                     size_text(access.size), view.memory ? " to " + memory_facts(view) : "");
}

std::string divergence_message(const ViolationView& view, const BadAccess& access) {
  if (view.facts.circumstance == Circumstance::unequal_arguments)
    return fmt::format("calls {} with a {} that differs between the work-items of a group", access.operation,
                       view.facts.other_argument);
  const Attendance attendance = view.facts.attendance.value_or(Attendance{});
  return fmt::format("reaches {} with only {} of {}",
                     access.operation.ends_with("barrier") ? "a barrier" : access.operation,
                     attendance.arrived, counted(attendance.expected, "work-item"));
}

// "exp(104)" or "1 / 0".
std::string expression_text(const std::string& operation, const Arithmetic& arithmetic) {
  std::vector<std::string> operands(arithmetic.operands.size());
  std::ranges::transform(arithmetic.operands, operands.begin(),
                         [&](double one) { return operand_text(one, arithmetic); });
  if (operands.size() == 2 && operation.size() == 1)
    return fmt::format("{} {} {}", operands[0], operation, operands[1]);
  if (operands.size() == 3 && operation == "multiply-add")
    return fmt::format("{} * {} + {}", operands[0], operands[1], operands[2]);
  return operands.empty() ? operation : fmt::format("{}({})", operation, fmt::join(operands, ", "));
}

std::string made_message(Cause cause, const ViolationView& view, const BadAccess& access) {
  const auto& arithmetic = view.facts.arithmetic;
  if (!arithmetic)
    return fmt::format("makes a value that is not finite with {}, and it is stored", access.operation);
  return fmt::format("makes {} from {}, and {}", operand_text(arithmetic->result, *arithmetic),
                     expression_text(access.operation, *arithmetic),
                     cause == Cause::inherited_nonfinite ? "that +Inf may come from an earlier error"
                                                         : "it reaches a stored result");
}

std::string access_message(Cause cause, const ViolationView& view, const BadAccess& access) {
  if (const auto& member = view.facts.member) return member_message(view, *member, access);
  if (view.facts.circumstance == Circumstance::pending_upload) return upload_message(view, access);
  const std::string what = access_text(view, access);
  switch (cause) {
    case Cause::undefined_arithmetic: return arithmetic_message(view, access);
    case Cause::write_only_read:
      return fmt::format("{}; {}, which kernels may only write", what, identity_text(view));
    case Cause::undefined_readback: return readback_message(view, access);
    case Cause::race:
    case Cause::equal_writes:
    case Cause::volatile_race:
    case Cause::handover: return race_message(cause, view, access);
    case Cause::uninitialized: return undefined_message(view);
    case Cause::barrier_divergence: return divergence_message(view, access);
    case Cause::made_nonfinite:
    case Cause::inherited_nonfinite: return made_message(cause, view, access);
    case Cause::misaligned:
      return fmt::format("{}, which is not aligned to {}", what, size_text(access.alignment));
    case Cause::read_only_write:
      return fmt::format(
          "{}; {}, which kernels may only read", what,
          view.memory ? identity_text(view) : object_name(view) + " is " + view.facts.object.space);
    case Cause::use_after_free:
      if (access.is_of_thread && !view.memory) return what + ", which a kernel has freed";
      if (view.facts.circumstance == Circumstance::other_task) {
        return fmt::format("uses memory that another stream frees without waiting for it; {}, released{}",
                           identity_text(view), since_text(view));
      }
      return fmt::format("{}; {}, which was released{}", what, identity_text(view), since_text(view));
    case Cause::mapped_access:
      return fmt::format("{}; {}, and that part was mapped for writing{}", what, identity_text(view),
                         since_text(view));
    default: return fmt::format("{}; {}", what, extent_text(view));
  }
}

std::string free_message(const std::string& call, const ViolationView& view) {
  const auto& address = view.facts.freed_address;
  if (!address)
    return fmt::format("{} on {}, which was already released{}", call, memory_facts(view), since_text(view));
  if (!view.memory) return fmt::format("{} on {:#x}, where no allocation starts", call, *address);
  return fmt::format("{} on a pointer {} into {}", call,
                     size_text(0 - static_cast<uint64_t>(view.facts.object.begin)), memory_facts(view));
}

}  // namespace

std::string operand_text(double number, const Arithmetic& arithmetic) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "+Inf" : "-Inf";
  const bool is_single = arithmetic.result_size < sizeof(double) && static_cast<float>(number) == number;
  return is_single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
}

std::string hang_clues_text(const Finding& finding) {
  if (!finding.violation) return "";
  const Violation& facts = finding.violation->facts;
  std::string text =
      facts.access ? fmt::format(", in a loop that has gone round {} times", facts.access->hits) : "";
  for (const NonfiniteInput& input : facts.nonfinite_inputs) {
    text += fmt::format("; {} holds {}{}", input.name, operand_text(input.value, {}),
                        input.count > 1 ? fmt::format(", the first of {} such values", input.count) : "");
  }
  return text;
}

std::string remedy_text(Cause cause, const Violation& facts) {
  if (is_about_blocks(facts)) return block_remedy(cause, facts);
  if (is_about_threads(facts)) return thread_remedy(cause, facts);
  if (cause == Cause::write_only_read) return "create it with CL_MEM_READ_WRITE";
  if (cause == Cause::undefined_arithmetic && facts.access) {
    const std::string& operation = facts.access->operation;
    if (operation.starts_with("conver"))
      return "use a conversion that ends in _sat, or test the number first";
    if (operation == "+" || operation == "-" || operation == "*")
      return "use a wider type, or an unsigned one if it is meant to wrap";
  }
  if (cause == Cause::handover) return "use atomics with acquire and release order, or two launches";
  if (cause == Cause::equal_writes) return "let one work-item write it, or use an atomic";
  switch (facts.circumstance) {
    case Circumstance::same_group:
      return fmt::format("put barrier({}) between them, or use atomics for both",
                         facts.object.space == "local" ? "CLK_LOCAL_MEM_FENCE" : "CLK_GLOBAL_MEM_FENCE");
    case Circumstance::other_group:
      return "no barrier orders two groups: use atomics for both, or two launches";
    case Circumstance::other_task:
      return "let one wait for the other's event, or put both in one in-order queue";
    case Circumstance::pending_upload:
      return "wait for the transfer before changing or freeing its source, or make it blocking";
    case Circumstance::pending_copy: return "call wait_group_events first";
    case Circumstance::unawaited_copy: return "give its event to wait_group_events before the kernel ends";
    case Circumstance::unequal_arguments:
      return "the group makes one copy together, so give all of it the same arguments";
    default: return "";
  }
}

std::string violation_message(const Finding& finding, const std::string& subject) {
  if (!finding.violation) return "a check's finding whose details are lost";
  const ViolationView& view = *finding.violation;
  const Incident& incident = finding.incident;
  const std::string& name = view.facts.object.name;
  if (is_about_blocks(view.facts) || is_about_threads(view.facts)) {
    const std::string own = is_about_blocks(view.facts) ? block_message(incident.cause, view)
                                                        : thread_message(incident.cause, view.facts);
    if (!own.empty()) return subject + own;
  }
  if (view.facts.access)
    return (finding.launch() == nullptr && !incident.call.empty() ? incident.call : subject) + " " +
           access_message(incident.cause, view, *view.facts.access);
  switch (incident.cause) {
    case Cause::invalid_free: return free_message(incident.call, view);
    case Cause::mapped_access:
      return fmt::format("{} uses {} while it is mapped; {}, and was mapped for writing{}", subject, name,
                         identity_text(view), since_text(view));
    case Cause::image_aliasing:
      return fmt::format("{} has {} both as read_only {} and as write_only {}", subject, memory_facts(view),
                         name, view.facts.other_argument);
    case Cause::leak: return memory_facts(view) + " was never released";
    case Cause::unused_memory: return memory_facts(view) + " was never used";
    default:
      if (!incident.call.empty())
        return fmt::format("{} on {}, which was released{}", incident.call, memory_facts(view),
                           since_text(view));
      return fmt::format("{} still needs {}; {}, which was released{}", subject, name, identity_text(view),
                         since_text(view));
  }
}

}  // namespace kautopsy::report
