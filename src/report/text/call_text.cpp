#include "report/text/call_text.h"

#include <array>

#include "model/imported.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/violation_text.h"

namespace kautopsy::report {
namespace {

using analysis::TaskView;

constexpr size_t most_tensors_listed = 8;

std::string at_text(const analysis::CallSiteRef& origin) {
  return origin && origin->own_line ? " at " + own_line_text(*origin) : "";
}

std::string shapes_text(const TaskView& launch) {
  std::vector<std::string> parts;
  for (const Tensor& tensor :
       std::span(launch.tensors).first(std::min(launch.tensors.size(), most_tensors_listed)))
    parts.push_back(fmt::format("{}={}[{}]", tensor.name, kautopsy::name_of(tensor.dtype),
                                fmt::join(tensor.shape, ", ")));
  if (launch.tensors.size() > parts.size())
    parts.push_back(fmt::format("{} more", launch.tensors.size() - parts.size()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string rank_text(const Process& process) { return fmt::format("rank {}", process.rank.value_or(0)); }

std::string collective_text(const TaskView& call) {
  const std::string payload = call.task.collective.value_or(Collective{}).payload;
  return payload.empty() ? call.op : fmt::format("{} of {}", call.op, payload);
}

std::string stray_text(const analysis::Stray& stray) {
  const std::string who = rank_text(*stray.process);
  if (stray.instead)
    return fmt::format("{} called {} instead{}", who, collective_text(*stray.instead), at_text(stray.place));
  if (stray.has_ended) return who + " had ended without calling it";
  const std::string place = at_text(stray.place);
  return who + " never called it" + (place.empty() ? "" : ", and is" + place);
}

}  // namespace

std::string_view name_of(Phase phase) {
  constexpr std::array names{"forward", "backward", "optimizer"};
  return names.at(static_cast<size_t>(phase) % names.size());
}

std::optional<std::string> module_of(const TaskView& launch) {
  return launch.forward && launch.forward->module ? launch.forward->module : launch.origin->module;
}

std::string call_title(const TaskView& launch) {
  const Call& call = *launch.call;
  if (call.node.empty()) return launch.op + at_text(launch.origin);
  if (!launch.forward) return fmt::format("{} in {}{}", launch.op, call.node, at_text(launch.origin));
  return fmt::format("{} in {} (the backward of {}{})", launch.op, call.node, call.forward_op,
                     at_text(launch.forward));
}

std::string call_subject(const TaskView& launch) {
  std::vector<std::string> parts;
  if (launch.task.step) parts.push_back(fmt::format("step {}", *launch.task.step));
  if (launch.process->rank) parts.push_back(rank_text(*launch.process));
  if (const auto module = module_of(launch); module && !module->empty()) parts.push_back(*module);
  return fmt::format("{}{}{}", fmt::join(parts, ", "), parts.empty() ? "" : ": ", call_title(launch));
}

std::string call_entry_text(Source source, const TaskView& launch) {
  const std::string who = call_title(launch);
  switch (source) {
    case Source::upload: return "which came from outside, and entered through " + who;
    case Source::uninspected:
      return "which came while operators were not inspected, and was first seen by " + who;
    case Source::unwritten: return "in memory that no operator had written since " + who;
    case Source::poison: return "the poison of memory that was left unwritten by " + who;
    case Source::received: return "received through " + who;
    case Source::unknown:
      return fmt::format("which {}{} had saved for its backward pass", launch.call->forward_op,
                         at_text(launch.forward));
    case Source::constant: return "filled in by " + who;
    case Source::scalar: return "passed as an argument to " + who;
    default:
      return "made by " + who + (launch.task.step ? fmt::format(" in step {}", *launch.task.step) : "");
  }
}

void write_call(Lines& out, const TaskView& launch) {
  if (launch.forward) write_place(out, "forward", *launch.forward);
  write_place(out, "called", *launch.origin);
  const Task& task = launch.task;
  out.add("  where     launch {}, {}{} on {}{}", task.launch.value_or(0), name_of(launch.call->phase),
          task.range.empty() ? "" : ", in " + task.range, launch.device,
          launch.process->pid != 0 && !is_imported(*launch.process)
              ? fmt::format("; {}, thread {}", process_title(*launch.process), task.thread)
              : "");
  if (!launch.tensors.empty()) out.add("  tensors   {}", shapes_text(launch));
  if (!launch.arguments.empty()) out.add("  arguments {}", arguments_in_brief(launch));
}

void write_call_line(Lines& out, const TaskView& launch) {
  const std::string tensors = shapes_text(launch);
  out.add("  {:>6}  {}  ({}{}{})  {}", launch.task.launch.value_or(0), call_subject(launch), tensors,
          tensors.empty() || launch.arguments.empty() ? "" : ", ", arguments_in_brief(launch),
          name_of(launch.progress));
}

void write_history(Lines& out, const analysis::Finding& finding) {
  constexpr double notable_growth = 4;
  const auto& facts = finding.incident.nonfinite;
  if (!facts || facts->history.size() < 2 ||
      facts->history.back().largest <= notable_growth * facts->history.front().largest)
    return;
  const bool has_steps = facts->history.back().step != 0;
  out.add("  its largest result had grown");
  for (const Magnitude& sample : facts->history)
    out.add("    {} {:<7} {:.4g}", has_steps ? "step" : "launch", has_steps ? sample.step : sample.launch,
            sample.largest);
}

std::string mismatch_message(const analysis::Finding& finding) {
  constexpr size_t most = 4;
  const analysis::CollectiveMismatch& mismatch = *finding.mismatch;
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
  std::vector<uint32_t> ranks;
  ranks.reserve(mismatch.waiting.size());
  for (const auto& process : mismatch.waiting) ranks.push_back(process->rank.value_or(0));
  out.add("  {} {} called it", ranks.size() == 1 ? "rank" : "ranks", fmt::join(ranks, ", "));
  write_place(out, "at", *mismatch.expected.origin);
  for (const analysis::Stray& stray : mismatch.strays) {
    if (!stray.place || stray.has_ended) continue;
    out.add("  {} {}", process_title(*stray.process),
            stray.instead ? "called " + stray.instead->op : "is elsewhere");
    write_place(out, "at", *stray.place);
  }
}

}  // namespace kautopsy::report
