#include "report/text/logged_fault_text.h"

#include <algorithm>
#include <map>

#include "report/text/launch_text.h"
#include "report/text/number_text.h"
#include "report/text/phrases.h"

namespace kautopsy::report {
namespace {

std::string logged_key_text(const LoggedFault& fault) {
  if (!fault.task) return labelled(" on device ", fault.device);
  return fmt::format(" as task {}{}{}", *fault.task, labelled(" on stream ", fault.stream),
                     labelled(" of device ", fault.device));
}

std::string likeliest_text(const analysis::Finding& finding) {
  if (finding.likely_suspects == 0) return "";
  if (finding.likely_suspects == 1) return "; the kernel's name fits " + subject_of(finding.suspects.front());
  return fmt::format("; the kernel's name fits the first {} suspects", finding.likely_suspects);
}

// Many cores run the same kernel, and most of them stop at the same place.
void write_failed_cores(Lines& out, std::span<const FailedCore> cores) {
  constexpr size_t most = 8;
  const auto place_of = [](const FailedCore& core) { return std::tie(core.unit, core.offset, core.cause); };
  size_t shown = 0;
  for (auto core = cores.begin(); core != cores.end(); ++core) {
    if (std::ranges::find(cores, place_of(*core), place_of) != core) continue;
    if (++shown > most) continue;
    const auto others = std::ranges::count(cores, place_of(*core), place_of) - 1;
    const std::string who = joined({core->unit + labelled(" ", core->number), labelled("block ", core->block),
                                    others > 0 ? "and " + counted(others, "more core") : ""});
    out.add_field(
        shown == 1 ? "stopped" : "",
        fmt::format("{}on {}{}",
                    core->offset ? fmt::format("at offset {:#x} in the kernel, ", *core->offset) : "", who,
                    core->cause != cores.front().cause ? labelled(": ", core->cause) : ""));
  }
  if (shown > most) out.add_field("", "`kautopsy show --json` has " + counted(shown - most, "more place"));
}

void write_logged_arguments(Lines& out, std::span<const uint64_t> words) {
  constexpr size_t row = 4;
  constexpr size_t most = 8 * row;
  for (size_t start = 0; start < std::min(words.size(), most); start += row) {
    out.add_field(
        start == 0 ? "arguments" : "",
        fmt::format("{:<#18x}", fmt::join(words.subspan(start, std::min(row, words.size() - start)), "  ")));
  }
  if (words.size() > most)
    out.add_field("", "`kautopsy show --json` has " + counted(words.size() - most, "more word"));
}

}  // namespace

std::string logged_message(const analysis::Finding& finding, const std::string& subject) {
  const LoggedFault& fault = *finding.logged;
  const std::string what = logged_key_text(fault) + labelled(": ", fault.kind) +
                           (fault.code != 0 ? fmt::format(" ({})", fault.code) : "") +
                           labelled(": ", fault.cores.empty() ? "" : fault.cores.front().cause);
  if (!is_only_logged(finding)) {
    return fmt::format("{} failed{}{}{}", subject,
                       fault.kernel.empty() ? "" : " in kernel " + fault.kernel + ",", what,
                       likeliest_text(finding));
  }
  if (!fault.kernel.empty()) return fmt::format("kernel {} failed{}", fault.kernel, what);
  const bool is_named = finding.culprit && finding.culprit->op != store::Path(fault.dump).filename();
  return fmt::format("{} failed{}", is_named ? finding.culprit->op : "a kernel", what);
}

void write_logged_fault(Lines& out, const LoggedFault& fault) {
  out.add_field("assertion", fault.assertion);
  write_failed_cores(out, fault.cores);
  write_logged_arguments(out, fault.arguments);
  if (fault.kernel.empty() && fault.line != 0 && fault.log.find("/plog-") == std::string::npos)
    out.add_field("kernel", "not named here; the runtime's own log, in ~/ascend/log/debug/plog, may name it");
  if (!fault.log.empty())
    out.add_field(
        "log", joined({fmt::format("{}:{}", path_text(fault.log), fault.line), labelled("at ", fault.time)}));
  if (fault.line == 0)
    out.add_field("log", "none tells of this dump, so the stream and the task are read from its name");
  if (!fault.dump.empty()) out.add_field("dump", path_text(fault.dump));
  if (!fault.tensors.empty()) out.add_field("tensors", "as they were found after the fault");
  write_tensor_table(out, "    ", fault.tensors);
}

}  // namespace kautopsy::report
