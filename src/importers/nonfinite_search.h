// Finds where the values that are not finite came from, in the launches of one process. A dump has no
// addresses, so a value is followed by order and by the size of its tensor. docs/import.md has the rules.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "importers/launch.h"
#include "model/incident.h"

namespace kautopsy::importers {

// The calls that members of a group make in the same order.
struct Channel {
  uint64_t step = 0;
  std::string_view family;
  std::string group;

  auto operator<=>(const Channel&) const = default;
};

struct Exchange {
  Channel channel;
  uint64_t number = 0;

  auto operator<=>(const Exchange&) const = default;
};

// A finding that other ranks may still explain.
struct Lead {
  Incident incident;
  std::string op;
  std::vector<store::DefinitionRef> needs;
  uint64_t count = 1;
  std::vector<Consequence> consequences;  // the first few
  uint64_t consequence_count = 0;
  std::optional<std::string> module;
  // Comparable between ranks: its step, how many exchanges came before it in that, and its launch.
  std::tuple<uint64_t, uint64_t, uint64_t> order;
  bool has_unexplained_input = false;
  std::optional<Exchange> received_through;
  std::vector<uint32_t> senders;  // who takes part in that; empty for all
};

// Where a value entered.
struct Provenance {
  Source source = Source::unknown;
  store::DefinitionRef task;
  Lead* error = nullptr;
};

class NonfiniteSearch {
 public:
  explicit NonfiniteSearch(std::optional<uint32_t> rank) : rank_(rank) {}

  void add(const Launch& launch);
  // For one whose operator is not in the dump.
  void add_stray_overflow(std::string text, std::optional<uint64_t> step);
  std::vector<Unchecked> unchecked() const;

  std::optional<uint32_t> rank() const { return rank_; }
  std::deque<Lead>& leads() { return leads_; }
  uint64_t calls_on(const Channel& channel) const;
  // The exchanges that were given values which are not finite.
  const std::map<Exchange, Provenance>& sent() const { return sent_; }

 private:
  struct Sighting {
    uint64_t elements;
    Provenance provenance;
    uint64_t launch;
    std::optional<std::string> module;
    bool is_module;
  };
  struct Case;

  std::optional<Exchange> enter(const Launch& launch);
  void look(Case& present);
  void judge(Case& present);
  bool was_made_inside(Case& present);
  void explain_inputs(Case& present);
  void explain_outputs(Case& present);
  void add_made(Case& present, Special value);
  void follow(Case& present, Lead& error);
  Lead* add_lead(Case& present, Cause cause, Special value, Source source, size_t tensor);
  const Sighting* last_sighting(Special value, const Tensor& tensor) const;
  void remember(const Case& present, Special value, const Tensor& tensor, const Provenance& provenance);

  std::optional<uint32_t> rank_;
  uint64_t step_ = 0;
  uint64_t exchanges_in_step_ = 0;
  std::map<Channel, uint64_t> calls_;
  std::map<Exchange, Provenance> sent_;
  std::array<std::deque<Sighting>, 3> sightings_;  // of each Special, the newest first
  std::deque<Lead> leads_;
  std::map<std::string, Lead*> repeatable_;
  Lead* last_error_ = nullptr;
  bool is_spreading_ = false;  // that error's values were seen in this step
  uint64_t unlisted_ = 0;
  uint64_t unseen_tensors_ = 0;
  std::string first_unseen_;
  std::vector<Unchecked> doubts_;
};

}  // namespace kautopsy::importers
