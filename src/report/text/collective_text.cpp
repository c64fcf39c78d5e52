#include "report/text/collective_text.h"

#include "report/text/launch_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

std::string collective_text(const analysis::TaskView& call) {
  const std::string payload = call.task.collective.value_or(Collective{}).payload;
  return payload.empty() ? call.op : fmt::format("{} of {}", call.op, payload);
}

std::string stray_text(const analysis::Stray& stray) {
  const std::string who = fmt::format("rank {}", stray.process->rank.value_or(0));
  if (stray.instead)
    return fmt::format("{} called {} instead{}", who, collective_text(*stray.instead), at_text(stray.place));
  if (stray.has_ended) return who + " had ended without calling it";
  const std::string place = at_text(stray.place);
  return who + " never called it" + (place.empty() ? "" : ", and is" + place);
}

std::string chain_message(const analysis::CollectiveMismatch& mismatch) {
  const std::vector<analysis::TaskView>& chain = mismatch.chain;
  std::string text;
  for (const analysis::TaskView& call : chain) {
    text += fmt::format("rank {}{} waits in {} for ", call.process->rank.value_or(0),
                        text.empty() ? "" : ", which", call.op);
  }
  if (const auto start = mismatch.cycle_start) {
    const bool is_matched =
        chain.size() - *start == 2 && (chain.back().op == "c10d::send") != (chain[*start].op == "c10d::send");
    text += fmt::format("rank {}", chain[*start].process->rank.value_or(0));
    return is_matched ? text + "; their tags or groups differ, or the transport is stuck"
                      : "a deadlock: " + text;
  }
  if (mismatch.strays.empty()) return text + "a rank that the run does not tell";
  const analysis::Stray& stray = mismatch.strays.front();
  const std::string place = at_text(stray.place);
  text += fmt::format("rank {}", stray.process->rank.value_or(0));
  if (stray.has_ended) return text + ", which had ended";
  return place.empty() ? text : text + ", which is" + place;
}

}  // namespace

std::string mismatch_message(const analysis::Finding& finding) {
  constexpr size_t most = 4;
  const analysis::CollectiveMismatch& mismatch = *finding.mismatch;
  if (!mismatch.chain.empty()) return chain_message(mismatch);
  const Collective place = mismatch.expected.task.collective.value_or(Collective{});
  std::vector<std::string> parts;
  for (const analysis::Stray& stray :
       std::span(mismatch.strays).first(std::min(mismatch.strays.size(), most)))
    parts.push_back(stray_text(stray));
  if (mismatch.strays.size() > most)
    parts.push_back(counted(mismatch.strays.size() - most, "more rank") + " strayed too");
  if (mismatch.unknown > 0)
    parts.push_back("this run has no collective of " + counted(mismatch.unknown, "member"));
  if (parts.empty()) parts.emplace_back("every member called it, so the transport or a device is stuck");
  return fmt::format("collective {} of group {} is {} for {} of {} ranks; {}", place.sequence, place.group,
                     collective_text(mismatch.expected), mismatch.waiting.size(), place.size,
                     fmt::join(parts, "; "));
}

void write_mismatch(Lines& out, const analysis::CollectiveMismatch& mismatch) {
  for (const analysis::TaskView& call : mismatch.chain) {
    out.add("  rank {} called {}", call.process->rank.value_or(0), call.op);
    write_place(out, "at", *call.origin);
  }
  if (mismatch.chain.empty()) {
    std::vector<uint32_t> ranks;
    ranks.reserve(mismatch.waiting.size());
    for (const auto& process : mismatch.waiting) ranks.push_back(process->rank.value_or(0));
    out.add("  {} {} called it", ranks.size() == 1 ? "rank" : "ranks", fmt::join(ranks, ", "));
    write_place(out, "at", *mismatch.expected.origin);
  }
  for (const analysis::Stray& stray : mismatch.strays) {
    if (!stray.place || stray.has_ended) continue;
    out.add("  {} {}", process_title(*stray.process),
            stray.instead ? "called " + stray.instead->op : "is elsewhere");
    write_place(out, "at", *stray.place);
  }
}

}  // namespace kautopsy::report
