#include "simulator/run/races.h"

#include <bit>

namespace kautopsy::simulator {
namespace {

// Of histories, visits and moments together. They then take up to a gigabyte.
constexpr size_t max_records = 40'000'000;

}  // namespace

uint32_t& Races::Cells::operator[](uint64_t grain) {
  if (grain / page_size >= pages_.size()) pages_.resize((grain / page_size) + 1);
  std::vector<uint32_t>& page = pages_[grain / page_size];
  if (page.empty()) page.resize(page_size);
  return page[grain % page_size];
}

Races::Races(const std::vector<Traffic>& traffic)
    : traffic_(&traffic), histories_of_(traffic.size()), releases_in_(traffic.size()) {}

bool Races::has_given_up() const {
  return histories_.size() + visits_.size() + ordering_.now() > max_records;
}

void Races::begin(Knowledge& knowledge, uint32_t instruction, const MemoryAccess& access) {
  knowledge_ = &knowledge;
  known_before_ = knowledge.newest;
  access_ = &access;
  kind_ = access.writes ? plain_write : plain_read;
  if (access.is_atomic) kind_ = access.writes ? atomic_write : atomic_read;
  visits_.push_back({knowledge.program, instruction, ordering_.now()});
  last_step_ = {};
  last_release_.reset();
  if (!steps_.empty()) steps_ = decltype(steps_)();
}

std::optional<Races::Rival> Races::rival_in(const History& history) {
  for (const Kind kind : {plain_read, atomic_read, atomic_write, plain_write}) {
    const auto are = [&](Kind one, Kind other) {
      return (kind == one && kind_ == other) || (kind == other && kind_ == one);
    };
    if (kind != plain_write && kind_ != plain_write && !are(plain_read, atomic_write)) continue;
    for (uint32_t link = history.at(kind); link != 0; link = links_[link].rest) {
      const Visit& earlier = visits_[links_[link].visit];
      if (!ordering_.follows(*knowledge_, earlier.program, earlier.time))
        return Rival{{earlier.instruction, no_lane, earlier.program}, kind == plain_write};
    }
  }
  return std::nullopt;
}

Races::Step Races::step_from(uint32_t history) {
  if (const auto known = steps_.find(history); known != steps_.end()) return known->second;
  const std::optional<Rival> rival = rival_in(histories_[history]);
  History next = kind_ == plain_write ? History{} : histories_[history];
  uint32_t& list = next.at(kind_);
  // A program's newer visit is ordered before no more than its older one is.
  if (list != 0 && visits_[links_[list].visit].program == knowledge_->program) list = links_[list].rest;
  links_.push_back({static_cast<uint32_t>(visits_.size() - 1), list});
  list = static_cast<uint32_t>(links_.size() - 1);
  histories_.push_back(next);
  return {history, static_cast<uint32_t>(histories_.size() - 1), rival};
}

std::optional<Races::Rival> Races::visit(uint32_t storage, uint64_t offset) {
  const int shift = std::countr_zero((*traffic_)[storage].grain);
  std::optional<Rival> rival;
  for (uint64_t grain = offset >> shift; grain < (offset + access_->width) >> shift; ++grain) {
    uint32_t& history = histories_of_[storage][grain];
    if (history != last_step_.from) {
      if (last_step_.to != 0) steps_.emplace(last_step_.from, last_step_);
      last_step_ = step_from(history);
    }
    history = last_step_.to;
    if (last_step_.rival && (!rival || rival->is_plain_write)) rival = last_step_.rival;
    if (kind_ == plain_write && releases_in_[storage].is_used()) releases_in_[storage][grain] = no_moment;
  }
  return rival;
}

void Races::synchronise(uint32_t storage, uint64_t offset, bool has_written) {
  Moment& released = releases_in_[storage][offset / (*traffic_)[storage].grain];
  if (access_->acquires) ordering_.acquire(*knowledge_, released);
  if (!has_written) return;
  // An update carries on what was released there, and a store does not.
  if (!access_->reads) released = no_moment;
  if (!access_->releases) return;
  if (!last_release_ || last_release_->first != released)
    last_release_ = {released, ordering_.release(knowledge_->program, known_before_, released)};
  released = last_release_->second;
}

}  // namespace kautopsy::simulator
