#include "compare/enclosures.h"

#include <algorithm>

namespace kautopsy::analysis::comparing {
namespace {

bool lies_in(std::optional<std::string_view> module, std::string_view outer) {
  return module && module->starts_with(outer) &&
         (outer.empty() || module->size() == outer.size() || (*module)[outer.size()] == '.');
}

std::string_view enclosing(std::string_view module, const LaunchPattern& launch) {
  if (!launch.is_container) return module;
  const size_t dot = module.rfind('.');
  return module.substr(0, dot == std::string_view::npos ? 0 : dot);
}

bool may_come_from_layout(Reason reason) {
  return reason == Reason::input || reason == Reason::unmatched || reason == Reason::other_operator ||
         reason == Reason::shape || reason == Reason::view;
}

}  // namespace

std::optional<std::string_view> Enclosures::forward_module(Index entry) const {
  if (entry == none) return std::nullopt;
  const Site& site = comparison_.runs[1].sites[tables_[1]->entries[entry].site];
  if (!site.module || site.phase != Phase::forward) return std::nullopt;
  return *site.module;
}

void Enclosures::enclose(Index candidate, const Evidence& evidence) {
  const Case& one = evidence.one;
  const auto module = forward_module(one.entries[1]);
  const Reason reason = candidates_[candidate].reason;
  const bool has_other_size =
      !evidence.outputs.empty() && tables_[0]->values[evidence.worst.values[0]].count !=
                                       tables_[1]->values[evidence.worst.values[1]].count;
  const bool may_be_unmapped = (may_come_from_layout(reason) && (is_across_shapes_ || has_other_size)) ||
                               (is_across_shapes_ && has_other_size && reason == Reason::argument);
  if (!module || !may_be_unmapped || comparison_.is_exact || one.patterns[1]->is_outermost) return;
  modules_.emplace(candidate, enclosing(*module, *one.patterns[1]));
}

void Enclosures::follow(Index entry, Index candidate) {
  if (modules_.empty()) return;
  const auto module = forward_module(entry);
  const LaunchPattern& pattern = tables_[1]->pattern(entry);
  if (const auto found = modules_.find(candidate); found != modules_.end()) {
    // Equal contents, as small indices have, can bring a cleared difference up again in another module.
    if (module && !lies_in(module, found->second) && !calls_.contains(candidate))
      found->second = enclosing(*module, pattern);
    if (lies_in(module, found->second)) {
      calls_.try_emplace(candidate, Call{found->second});
    } else {
      calls_.erase(candidate);
      modules_.erase(found);
    }
  }
  const Index result = tables_[1]->result(entry);
  // A copy only keeps a state for a later call.
  const bool computes = pattern.is_container || (pattern.own_name != "copy" && result != none &&
                                                 is_floating(tables_[1]->values[result].dtype));
  for (auto& [index, call] : calls_) {
    if (computes && lies_in(module, call.module)) call.result = comparison_.pairs.size() - 1;
    call.has_returned = call.has_returned || (pattern.is_container && module == call.module);
  }
}

void Enclosures::settle(Index candidate, const Call& call) {
  const MatchedPair* result = call.result ? &comparison_.pairs[*call.result] : nullptr;
  if (result == nullptr || result->agreement > Agreement::close ||
      (result->basis != Basis::hashes && result->basis != Basis::elements)) {
    modules_.erase(candidate);
    return;
  }
  Candidate& cleared = candidates_[candidate];
  cleared.healed_at = comparison_.pairs.size();
  // A mistake may sink below the tolerance, but not from this height.
  if (comparison_.pairs[cleared.pair].error > std::min(drift_limit, 1000.0 * result->error))
    cleared.has_faded = false;
  // No later launch checks a model's other results, and noise hides a mistake.
  const bool may_have_other_results = call.module.empty() && !call.has_returned;
  cleared.may_be_unmapped =
      cleared.may_be_unmapped || may_have_other_results || result->error >= sharp_tolerance;
}

void Enclosures::settle_before(Index entry) {
  std::erase_if(calls_, [&](const auto& item) {
    const auto& [candidate, call] = item;
    const bool is_over = call.has_returned || !lies_in(forward_module(entry), call.module);
    if (is_over) settle(candidate, call);
    return is_over;
  });
}

}  // namespace kautopsy::analysis::comparing
