#include "compare/candidates.h"

namespace kautopsy::analysis::comparing {

Index Candidates::add(Candidate candidate) {
  candidate.confirmed_at = candidate.last_seen_at = candidate.pair;
  const auto index = static_cast<Index>(all_.size());
  if (candidate.state == Candidate::State::confirmed) confirmed_.push_back(index);
  all_.push_back(std::move(candidate));
  return index;
}

void Candidates::confirm(Index index, size_t pair) {
  all_[index].state = Candidate::State::confirmed;
  all_[index].confirmed_at = pair;
  confirmed_.push_back(index);
}

Index Candidates::live() {
  while (!confirmed_.empty() && all_[confirmed_.back()].is_healed()) confirmed_.pop_back();
  return confirmed_.empty() ? none : confirmed_.back();
}

Index Candidates::stronger(Index a, Index b) const {
  if (a == none || b == none) return std::min(a, b);
  return std::pair(all_[a].state, a) <= std::pair(all_[b].state, b) ? a : b;
}

}  // namespace kautopsy::analysis::comparing
