// Follows the values that are not finite through the launches of one process, and has them judged. A dump has
// no addresses, so a value is followed by order and by the size of its tensor.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "importers/launch.h"
#include "nonfinite/judge.h"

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
struct DumpFinding {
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
struct DumpOrigin {
  Source source = Source::unknown;
  store::DefinitionRef task;
  DumpFinding* error = nullptr;
};

class NonfiniteTracker {
 public:
  explicit NonfiniteTracker(std::optional<uint32_t> rank) : rank_(rank) {}

  void add(const Launch& launch);
  // For one whose operator is not in the dump.
  void add_stray_overflow(std::string text, std::optional<uint64_t> step);
  std::vector<Unchecked> unchecked() const;

  std::optional<uint32_t> rank() const { return rank_; }
  std::deque<DumpFinding>& findings() { return findings_; }
  uint64_t calls_on(const Channel& channel) const;
  // The exchanges that were given values which are not finite.
  const std::map<Exchange, DumpOrigin>& sent() const { return sent_; }

 private:
  struct Sighting {
    uint64_t elements;
    DumpOrigin origin;
    uint64_t launch;
    std::optional<std::string> module;
    bool is_module;
  };
  struct Entry;

  std::optional<Exchange> enter(const Launch& launch);
  void find_values(Entry& present);
  bool was_made_inside(Entry& present);
  void explain_inputs(Entry& present);
  void list_inputs(Entry& present);
  void judge(Entry& present);
  void carry_out(Entry& present, Special value, const nonfinite::Verdict& verdict);
  static void add_consequence(Entry& present, Special value, DumpFinding& error);
  DumpFinding* add_finding(Entry& present, Cause cause, Special value, Source source, size_t tensor);
  const Sighting* last_sighting(Special value, const Tensor& tensor) const;
  void remember(const Entry& present, Special value, const Tensor& tensor, const DumpOrigin& origin);

  std::optional<uint32_t> rank_;
  uint64_t step_ = 0;
  uint64_t exchanges_in_step_ = 0;
  std::map<Channel, uint64_t> calls_;
  std::map<Exchange, DumpOrigin> sent_;
  BySpecial<std::deque<Sighting>> sightings_;  // the newest first
  std::deque<DumpFinding> findings_;
  std::map<std::string, DumpFinding*> repeatable_;
  DumpFinding* last_error_ = nullptr;
  bool is_spreading_ = false;  // that error's values were seen in this step
  size_t grave_findings_ = 0;
  size_t lesser_findings_ = 0;
  uint64_t unlisted_ = 0;
  uint64_t unseen_tensors_ = 0;
  std::string first_unseen_;
  std::vector<Unchecked> doubts_;
};

}  // namespace kautopsy::importers
