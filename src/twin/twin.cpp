#include "twin/twin.h"

#include <fmt/core.h>

#include "twin/proof_solver.h"

namespace kautopsy {
namespace {

bool claim_holds(const Claim& claim, const TwinSite& site, std::span<const Range> values,
                 const LaunchFacts* launch) {
  const Range offset = values[claim.offset];
  const Range size = values[claim.size];
  if (values[claim.reached].is_empty() || offset.is_empty() || size.is_empty() || size == Range::of(0))
    return true;
  if (claim.limit_kind == LimitKind::none || size.low < 0) return false;
  if (((offset.low | offset.stride) & (site.alignment - 1)) != 0) return false;
  const auto lies_within = [&](Wide below, Wide above) {
    return offset.low >= -below && offset.high + size.high <= above;
  };
  if (claim.limit_kind == LimitKind::size) return lies_within(0, claim.limit);
  if (launch == nullptr || claim.limit >= launch->arguments.size()) return false;
  const ArgumentFacts& argument = launch->arguments[claim.limit];
  if ((site.writes && argument.read_only) || (site.reads && argument.write_only)) return false;
  if (claim.limit_kind == LimitKind::extent) return lies_within(0, argument.extent.at(claim.axis));
  return argument.alignment >= site.alignment && lies_within(argument.below, argument.above);
}

// A site without claims was never shown to be safe.
std::vector<uint32_t> unproven_sites(const Twin& twin, const LaunchFacts* launch) {
  enum class Verdict : uint8_t { unclaimed, safe, unsafe };
  std::vector<Verdict> verdicts(twin.sites.size());
  if (is_well_formed(twin.proof)) {
    const std::vector<Range> values = solve(twin.proof, launch);
    for (const Claim& claim : twin.proof.claims) {
      if (claim.site >= verdicts.size() || verdicts[claim.site] == Verdict::unsafe) continue;
      verdicts[claim.site] =
          claim_holds(claim, twin.sites[claim.site], values, launch) ? Verdict::safe : Verdict::unsafe;
    }
  }
  std::vector<uint32_t> sites;
  for (uint32_t site = 0; site < verdicts.size(); ++site) {
    if (verdicts[site] != Verdict::safe) sites.push_back(site);
  }
  return sites;
}

}  // namespace

std::vector<uint32_t> sites_to_check(const Twin& twin, const LaunchFacts& facts) {
  return unproven_sites(twin, &facts);
}

std::vector<uint32_t> sites_to_check_in_any_launch(const Twin& twin) { return unproven_sites(twin, nullptr); }

std::string twin_source(const Twin& twin, std::span<const uint32_t> sites,
                        std::span<const CellLayout> layouts) {
  std::vector<bool> is_checked(twin.sites.size());
  for (const uint32_t site : sites) is_checked.at(site) = true;
  std::string source;
  for (size_t site = 0; site < is_checked.size(); ++site)
    source += "#define KAUTOPSY_CHECKS_" + std::to_string(site) + (is_checked[site] ? " 1\n" : " 0\n");
  for (size_t object = 0; object < layouts.size(); ++object) {
    source += fmt::format("#define KAUTOPSY_GRAIN_{0}() {1}\n#define KAUTOPSY_CELLS_{0}() {2}\n", object,
                          layouts[object].grain, layouts[object].cells);
  }
  return source + twin.body;
}

}  // namespace kautopsy
