#include "report/text/block_text.h"

#include <algorithm>

#include "report/text/launch_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

// The first argument of the access's call, if its line has exactly one such call, and all of that argument.
std::string pointer_expression(const BadAccess& access) {
  const std::string call = "tl." + access.operation + "(";
  const std::string text = access.lines.empty() ? "" : access.lines.front().text;
  const size_t start = text.find(call);
  if (start == std::string::npos || start != text.rfind(call)) return "";
  int depth = 0;
  for (size_t end = start + call.size(); end < text.size(); ++end) {
    const char next = text[end];
    if (depth == 0 && (next == ',' || next == ')'))
      return text.substr(start + call.size(), end - start - call.size());
    if (next == '(' || next == '[') ++depth;
    if (next == ')' || next == ']') --depth;
  }
  return "";
}

std::string tensor_name(const analysis::ViolationView& view) {
  if (!view.facts.object.name.empty()) return view.facts.object.name;
  return "a tensor" + labelled(" from ", view.memory ? own_line_text(*view.memory->origin) : "");
}

bool fills_its_span(const AccessedObject& object, const TensorView& view) {
  auto bytes = static_cast<int64_t>(object.element_size);
  for (const int64_t size : view.shape) bytes *= size;
  return bytes == object.end;
}

// "element 1000 of 1000".
std::string place_in_tensor(const AccessedObject& object, const BadAccess& access, bool with_count) {
  if (!access.offset) return fmt::format("address {:#x}", access.address.value_or(0));
  const auto width = static_cast<int64_t>(object.element_size);
  const bool is_element = width > 0 && *access.offset % width == 0 && !object.name.empty();
  const int64_t unit = is_element ? width : 1;
  const bool has_count = with_count && object.view && fills_its_span(object, *object.view);
  return fmt::format("{} {}{}", is_element ? "element" : "byte", *access.offset / unit,
                     has_count ? fmt::format(" of {}", object.end / unit) : "");
}

// "x_ptr is float32[4, 8] with strides (8, 1)".
std::string layout_text(const analysis::ViolationView& view) {
  const AccessedObject& object = view.facts.object;
  if (!object.view) return "it points into no tensor";
  if (object.name.empty()) return "that is counted in " + tensor_name(view);
  return fmt::format("{} is {}[{}] with strides ({})", object.name, object.element_type,
                     fmt::join(object.view->shape, ", "), fmt::join(object.view->strides, ", "));
}

std::string masking_text(const BadAccess& access) {
  switch (access.masking) {
    case Masking::none: return fmt::format("the {} has no mask", access.operation);
    case Masking::mask: return "the mask lets it through";
    case Masking::no_boundary_check:
      return fmt::format("the {} does not have each axis in its boundary_check", access.operation);
    case Masking::boundary_check: return "the block pointer's shape and strides let it through";
    default: return "the descriptor's shape and strides let it through";
  }
}

std::string_view block_verb(const BadAccess& access) {
  if (access.reads && access.writes) return "updates";
  return access.writes ? "writes" : "reads";
}

// ": `x_ptr + offsets` reads element 1000 of 1000 in lane 104 of program 7".
std::string deed_text(const analysis::ViolationView& view, const BadAccess& access, bool with_count) {
  const std::string expression = pointer_expression(access);
  return fmt::format("{} {} {}{} in {}", expression.empty() ? "" : fmt::format(": `{}`", expression),
                     block_verb(access), place_in_tensor(view.facts.object, access, with_count),
                     with_count ? "" : " of " + tensor_name(view), lane_text(access));
}

std::string block_race_text(Cause cause, const analysis::ViolationView& view, const BadAccess& access) {
  const BadAccess other = view.facts.other.value_or(BadAccess{});
  if (view.facts.circumstance == Circumstance::other_lane)
    return fmt::format("{}; {} writes another value there in the same store", deed_text(view, access, false),
                       lane_text(other));
  if (cause == Cause::handover)
    return fmt::format(
        "{}; that program has just stored it, perhaps from another thread, and no barrier lies between",
        deed_text(view, access, false));
  const std::string what =
      cause == Cause::equal_writes ? "writes the same value" : fmt::format("{} it", block_verb(other));
  return fmt::format("{}; {} {}{}, and nothing orders the two", deed_text(view, access, false),
                     lane_text(other), what,
                     other.operation.starts_with("atomic") ? " with " + other.operation : "");
}

std::string block_use_text(const Violation& facts, const BadAccess& access) {
  if (facts.circumstance == Circumstance::branch) return " branches on an undefined value";
  if (facts.circumstance == Circumstance::address)
    return " makes an address or a mask from an undefined value";
  return access.reads ? fmt::format(" applies {} to an undefined value", access.operation)
                      : " stores a result that comes from an undefined value";
}

}  // namespace

std::string lane_text(const BadAccess& access) {
  const std::vector<uint64_t>& lane = access.lane;
  return fmt::format("{}program {}", lane.empty() ? "" : fmt::format("lane {} of ", id_text(lane)),
                     id_text(access.group));
}

std::string block_message(Cause cause, const analysis::ViolationView& view) {
  const Violation& facts = view.facts;
  const BadAccess access = facts.access.value_or(BadAccess{});
  const BadAccess other = facts.other.value_or(BadAccess{});
  switch (cause) {
    case Cause::out_of_bounds:
      return fmt::format("{}, and {}; {}", deed_text(view, access, true), masking_text(access),
                         layout_text(view));
    case Cause::outside_view:
      return fmt::format("{}, and {}; {}, so that is outside of the view, but inside its storage",
                         deed_text(view, access, true), masking_text(access), layout_text(view));
    case Cause::misaligned:
      return fmt::format("{}, which is not aligned to {}", deed_text(view, access, false),
                         size_text(access.alignment));
    case Cause::race:
    case Cause::handover:
    case Cause::equal_writes: return block_race_text(cause, view, access);
    case Cause::uninitialized:
      return fmt::format("{}; it comes from {}{}, which nothing had written", block_use_text(facts, access),
                         other.offset ? place_in_tensor(facts.object, other, false) + " of " : "",
                         tensor_name(view));
    case Cause::masked_lane:
      return fmt::format("{}; it comes from a lane that a load left out, and that load has no `{}`",
                         block_use_text(facts, access),
                         other.masking == Masking::mask ? "other" : "padding_option");
    case Cause::undefined_readback:
      return fmt::format(
          " left {} of the storage of {} undefined, and {} reads it. That does no harm if its value is "
          "ignored",
          place_in_tensor(facts.object, access, false), tensor_name(view), access.operation);
    case Cause::undefined_arithmetic:
      if (access.operation == "multiple_of")
        return " promises with tl.multiple_of what is false of this value in " + lane_text(access);
      if (access.operation == "assume")
        return " calls tl.assume with a condition that is false in " + lane_text(access);
      return access.operation == "gather" ? " gathers with an index outside of the block, and uses the value"
                                          : "";
    case Cause::failed_assertion:
      return fmt::format(" fails an assertion in {}{}", lane_text(access), labelled(": ", facts.message));
    case Cause::endless_loop:
      return fmt::format(" can never end: {} goes round a loop in which nothing changes, and {}",
                         lane_text(access),
                         access.hits > 1 ? fmt::format("so do all {} that are running", access.hits)
                                         : "no other program is left to change it");
    default: return "";
  }
}

std::string block_remedy(Cause cause, const Violation& facts) {
  const BadAccess access = facts.access.value_or(BadAccess{});
  switch (cause) {
    case Cause::out_of_bounds:
    case Cause::outside_view:
      if (access.masking == Masking::none) return "give it a mask, or correct the offsets";
      return access.masking == Masking::no_boundary_check ? "name the axes in boundary_check" : "";
    case Cause::race:
      if (facts.circumstance == Circumstance::other_lane)
        return "mask all but one of the lanes, or use an atomic";
      return "let one program own the element, use atomics for both, or order them by atomics that release "
             "and acquire "
             "with a scope wider than \"cta\"";
    case Cause::handover: return "put tl.debug_barrier() between them";
    case Cause::equal_writes: return "let one program write it";
    case Cause::uninitialized: return "allocate it with torch.zeros, or write it first";
    case Cause::masked_lane:
      return "say what the load gives there; NVIDIA's GPUs happen to give zeros, but Triton promises nothing";
    case Cause::undefined_readback: return "see that the grid and the masks cover all of it";
    case Cause::undefined_arithmetic: return access.operation == "conversion" ? "clamp the number first" : "";
    default: return "";
  }
}

}  // namespace kautopsy::report
