// The functions of NVIDIA's libdevice are known by their documented names, and computed by ours.
#include <algorithm>
#include <map>

#include "simulator/lanes/mathematics.h"

namespace kautopsy::simulator {
namespace {

std::string_view our_name_for(std::string_view name) {
  static const auto* const others =
      new std::map<std::string_view, std::string_view>{{"double2hiint", "high half"},
                                                       {"double2loint", "same bits"},
                                                       {"hiloint2double", "joined halves"},
                                                       {"fdivide", "div"},
                                                       {"finite", "isfinite"},
                                                       {"llabs", "abs"},
                                                       {"llrint", "rint"},
                                                       {"llround", "round"},
                                                       {"nearbyint", "rint"},
                                                       {"mul64hi", "mulhi"},
                                                       {"umul64hi", "umulhi"},
                                                       {"norm3d", "hypot"},
                                                       {"norm4d", "hypot"},
                                                       {"rnorm3d", "rhypot"},
                                                       {"rnorm4d", "rhypot"},
                                                       {"powi", "pow"},
                                                       {"scalbn", "ldexp"},
                                                       {"rcp64h", "rcp"},
                                                       {"remf", "fmod"}};
  const auto found = others->find(name);
  return found != others->end() ? found->second : name;
}

}  // namespace

// A name may have a letter or two for its type, before or after it.
std::optional<int64_t> libdevice_detail(std::string_view name, FunctionCall& call) {
  for (const std::string_view prefix : {libdevice_prefix, std::string_view("fast_")}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  constexpr auto endings = std::to_array<std::string_view>({"_rn", "_rd", "_ru", "_rz"});
  const auto* const ending =
      std::ranges::find_if(endings, [&](std::string_view one) { return name.ends_with(one); });
  const bool has_ending = ending != endings.end();
  if (has_ending) {
    call.rounding = static_cast<Rounding>(ending - endings.begin());
    name.remove_suffix(ending->size());
  }
  const auto detail_of = [&](std::string_view candidate) {
    call.name = our_name_for(candidate);
    return function_detail(call);
  };
  if (name.find("_as_") != std::string_view::npos) return detail_of("same bits");
  if (has_ending && name.find('2') != std::string_view::npos) {
    call.is_unsigned = name.starts_with('u') || name.find("2u") != std::string_view::npos;
    return detail_of("conversion");
  }
  if (const auto detail = detail_of(name)) return detail;
  for (const std::string_view letters : {"f", "d", "ll"}) {
    auto detail =
        name.ends_with(letters) ? detail_of(name.substr(0, name.size() - letters.size())) : std::nullopt;
    if (!detail && has_ending && name.starts_with(letters)) detail = detail_of(name.substr(letters.size()));
    if (detail) return detail;
  }
  return std::nullopt;
}

}  // namespace kautopsy::simulator
