#include "importers/rank_search.h"

#include <fmt/core.h>

#include <algorithm>

namespace kautopsy::importers {
namespace {

using nonfinite::Sender;
using Ranks = std::span<NonfiniteTracker* const>;

struct SendingRank {
  uint32_t rank;
  DumpFinding* error;  // null if the value was no error there
};

bool takes_part(const NonfiniteTracker& rank, const DumpFinding& finding) {
  return finding.senders.empty() || std::ranges::count(finding.senders, rank.rank().value_or(0)) > 0;
}

// Transfers whose peer the dump does not name, such as batched ones, cannot be counted off.
const DumpOrigin* sent_by(const NonfiniteTracker& rank, const Exchange& exchange) {
  if (const auto found = rank.sent().find(exchange); found != rank.sent().end()) return &found->second;
  const Channel& channel = exchange.channel;
  if (channel.family != "transfer") return nullptr;
  const auto first = rank.sent().lower_bound({{channel.step, channel.family}});
  if (first == rank.sent().end()) return nullptr;
  const Channel& other = first->first.channel;
  const bool may_be_it = other.step == channel.step && other.family == channel.family &&
                         (other.group.empty() || channel.group.empty());
  return may_be_it ? &first->second : nullptr;
}

// One that made the value goes before one that passed it on.
std::optional<SendingRank> sender_of(const DumpFinding& finding, const Exchange& exchange,
                                     const NonfiniteTracker& own, Ranks ranks) {
  const auto weight = [](const DumpFinding* error) {
    if (error == nullptr) return 0;
    return error->received_through ? 1 : 2;
  };
  std::optional<SendingRank> best;
  for (const NonfiniteTracker* rank : ranks) {
    const DumpOrigin* sent = rank != &own && takes_part(*rank, finding) ? sent_by(*rank, exchange) : nullptr;
    if (sent != nullptr && (!best || weight(sent->error) > weight(best->error)))
      best = {rank->rank().value_or(0), sent->error};
  }
  return best;
}

// A dump does not say how large the default group is, so ranks without a gap from 0 on are taken for it.
bool are_all_senders_dumped(const DumpFinding& finding, const Exchange& exchange, Ranks ranks) {
  std::vector<uint32_t> senders = finding.senders;
  if (senders.empty() &&
      (ranks.size() < 2 || !exchange.channel.group.empty() || exchange.channel.family == "transfer"))
    return false;
  for (uint32_t rank = 0; finding.senders.empty() && rank < ranks.size(); ++rank) senders.push_back(rank);
  return std::ranges::all_of(senders, [&](uint32_t sender) {
    return std::ranges::any_of(ranks, [&](const NonfiniteTracker* rank) {
      return rank->rank() == sender && rank->calls_on(exchange.channel) > exchange.number;
    });
  });
}

void settle(DumpFinding& finding, Sender sender, std::string reason) {
  finding.incident.cause = nonfinite::judge_received(sender);
  finding.incident.log = std::move(reason);
}

void explain_received(DumpFinding& finding, const Exchange& exchange, const NonfiniteTracker& own,
                      Ranks ranks, std::map<Exchange, uint32_t>& blamed) {
  if (const auto sender = sender_of(finding, exchange, own, ranks)) {
    settle(finding, Sender::innocent, fmt::format("rank {} sent it", sender->rank));
    if (sender->error == nullptr) return;
    settle(finding, Sender::accused, fmt::format("{}, after {}", finding.incident.log, sender->error->op));
    auto after = sender->error->order;
    ++std::get<2>(after);
    finding.order = std::max(finding.order, after);
    return;
  }
  if (!are_all_senders_dumped(finding, exchange, ranks)) {
    settle(finding, Sender::unknown, "no rank in this dump sent it: import all ranks together");
    return;
  }
  const auto [first, is_first] = blamed.try_emplace(exchange, own.rank().value_or(0));
  if (!is_first) {
    settle(finding, Sender::accused,
           fmt::format("the exchange itself made it, as on rank {}", first->second));
    return;
  }
  settle(finding, Sender::nobody, "no rank in this dump sent such a value");
  if (finding.incident.nonfinite) finding.incident.nonfinite->source = Source::computed;
}

// Many dumps lack the exchange of gradients, by which one rank's NaN gets into the weights of all.
void explain_later_steps(NonfiniteTracker& own, Ranks ranks) {
  for (DumpFinding& finding : own.findings()) {
    for (NonfiniteTracker* other : finding.has_unexplained_input ? ranks : Ranks()) {
      const auto earlier = std::ranges::find_if(other->findings(), [&](const DumpFinding& one) {
        return one.incident.cause == Cause::nonfinite_error &&
               std::get<0>(one.order) < std::get<0>(finding.order);
      });
      if (other == &own || earlier == other->findings().end()) continue;
      settle(finding, Sender::accused,
             fmt::format("it may have come from {} of rank {}, in step {}", earlier->op,
                         other->rank().value_or(0), std::get<0>(earlier->order)));
      break;
    }
  }
}

}  // namespace

void explain_across_ranks(Ranks ranks) {
  std::map<Exchange, uint32_t> blamed;
  for (NonfiniteTracker* rank : ranks) {
    for (DumpFinding& finding : rank->findings()) {
      if (const auto exchange = finding.received_through)
        explain_received(finding, *exchange, *rank, ranks, blamed);
    }
  }
  for (NonfiniteTracker* rank : ranks) explain_later_steps(*rank, ranks);
}

}  // namespace kautopsy::importers
