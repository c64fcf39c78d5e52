#include <numeric>

#include "analysis/replicas.h"
#include "base/error.h"
#include "report/page/excerpts.h"
#include "report/page/health_plots.h"
#include "report/page/launch_table.h"
#include "report/page/page.h"
#include "report/page/tensor_rows.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/watched.h"

namespace kautopsy::report {
namespace {

using analysis::Autopsy;
using analysis::Finding;
using analysis::Severity;

constexpr size_t max_excerpts = 64;
constexpr size_t verdicts_with_pictures = 16;
constexpr size_t max_processes_described = 64;

Severity gravity_of(const Finding& finding) { return analysis::severity_of(finding.incident.cause); }

// The gravest ones, in the order they happened.
std::vector<size_t> findings_to_show(const Autopsy& autopsy) {
  std::vector<size_t> shown(autopsy.findings.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, {}, [&](size_t index) { return gravity_of(autopsy.findings[index]); });
  shown.resize(std::min(shown.size(), max_verdicts));
  std::ranges::sort(shown);
  return shown;
}

// Findings are an open set, so the page takes each from the text and the JSON that `show` prints.
class VerdictWriter {
 public:
  VerdictWriter(const Autopsy& autopsy, ProgressLine& progress)
      : autopsy_(autopsy), painter_(progress, 4 * gibibyte) {}

  Verdict verdict_of(const Finding& finding, const Focus& focus) {
    const Json json = finding_json(finding, autopsy_);
    std::string text = text_of([&](Lines& out) { write_finding(out, finding, autopsy_); });
    Verdict verdict{.severity = json.at("severity"),
                    .kind = json.at("kind"),
                    .message = message_of(finding),
                    .chips = finding.culprit && !finding.mismatch ? chips_of(*finding.culprit) : Facts(),
                    .text = text.erase(0, text.find('\n') + 1),
                    .next = next_steps(finding, autopsy_),
                    .row = focus.row};
    if (finding.drift) verdict.chips.emplace_back("step", fmt::to_string(finding.drift->step()));
    add_sources(finding, json, verdict);
    const auto owner = std::ranges::find_if(autopsy_.processes, [&](const analysis::ProcessSummary& summary) {
      return is_same_process(*summary.process, *finding.process);
    });
    if (owner != autopsy_.processes.end()) add_tensors(finding, focus, owner->folder, verdict);
    return verdict;
  }

 private:
  static void add_sources(const Finding& finding, const Json& json, Verdict& verdict) {
    const analysis::TaskView* launch = finding.launch();
    std::vector<analysis::CallSiteRef> origins{finding.origin};
    if (launch != nullptr) origins.insert(origins.end(), {launch->origin, launch->forward});
    bool has_kernel_line = false;
    for (const Json& place : json.at("locations")) {
      if (verdict.sources.size() == max_excerpts) break;
      const auto text_in = [&](const char* field) {
        return place.value(field, Json()).is_string() ? place.at(field).get<std::string>() : "";
      };
      if (place.at("file").is_null()) {
        const Json& offset = place.at("offset");
        verdict.sources.push_back(binary_excerpt(
            {.function = text_in("function"),
             .binary = text_in("binary"),
             .offset = offset.is_null() ? std::nullopt : std::optional(offset.get<uint64_t>())}));
        continue;
      }
      const analysis::Location location{text_in("file"), place.at("line"), text_in("function")};
      const uint32_t radius = verdict.sources.empty() ? 4 : 2;
      const bool is_in_kernel = launch != nullptr && place.contains("text");
      has_kernel_line = has_kernel_line || is_in_kernel;
      verdict.sources.push_back(is_in_kernel ? kernel_excerpt(*launch, location, text_in("text"), radius)
                                             : host_excerpt(location, *finding.process, origins, radius));
      verdict.sources.back()["label"] = label_of(text_in("role"));
    }
    if (has_kernel_line || launch == nullptr) return;
    if (Json opening = kernel_opening(*launch); !opening.is_null())
      verdict.sources.push_back(std::move(opening));
  }

  void add_tensors(const Finding& finding, const Focus& focus, const store::ProcessFolder& folder,
                   Verdict& verdict) {
    const auto& facts = finding.incident.nonfinite;
    const bool was_inspected =
        std::ranges::any_of(focus.tensors, [](const Tensor& tensor) { return tensor.after.has_value(); });
    const bool has_pictures = gravity_of(finding) == Severity::error
                                  ? painted_errors_++ < verdicts_with_pictures
                                  : painted_others_++ < verdicts_with_pictures / 2;
    const std::optional<store::CaptureFile> capture = capture_of(finding);
    const auto picture_of = [&](const Tensor& tensor, const Contents& contents) -> Json {
      if (!has_pictures) return nullptr;
      Elements elements = saved_elements(folder, tensor, contents);
      if (!elements && capture)
        elements = captured_elements(*capture, tensor, tensor.after && &contents == &*tensor.after);
      return painter_.picture(tensor, contents, elements);
    };
    const std::vector<Tensor>* tensors = facts && !was_inspected ? &facts->tensors : &focus.tensors;
    if (finding.exception) tensors = &finding.exception->facts.tensors;
    TensorRows table = tensor_rows(*tensors, picture_of, facts ? std::optional(facts->tensor) : std::nullopt);
    verdict.tensors = std::move(table.rows);
    verdict.tensors_left_out = table.left_out;
  }

  static std::optional<store::CaptureFile> capture_of(const Finding& finding) {
    try {
      return finding.capture.empty() ? std::nullopt : std::optional(store::CaptureFile(finding.capture));
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  const Autopsy& autopsy_;
  TensorPainter painter_;
  size_t painted_errors_ = 0;
  size_t painted_others_ = 0;
};

// It looks like good news only if nothing at all is in doubt.
Verdict verdict_without_findings(const Autopsy& autopsy) {
  const auto has_succeeded = [](const Supervision& one) {
    return one.exit_code == 0U && one.interrupted_by == 0;
  };
  const auto has_exited = [](const analysis::ProcessSummary& one) {
    return one.state == analysis::ProcessState::exited;
  };
  const bool is_clean = autopsy.unchecked.empty() &&
                        std::ranges::all_of(autopsy.supervisions, has_succeeded) &&
                        std::ranges::all_of(autopsy.processes, has_exited);
  Verdict verdict{.severity = is_clean ? "good" : "neutral",
                  .kind = is_clean ? "no error" : "no verdict",
                  .message = summary_of(autopsy)};
  for (const Supervision& supervision : autopsy.supervisions) {
    if (verdict.chips.empty() || !has_succeeded(supervision))
      verdict.chips = {{"program", outcome_text(supervision)}};
  }
  verdict.text = text_of([&](Lines& out) {
    for (const Unchecked& entry : autopsy.unchecked)
      out.add("  unchecked {}{}", entry.op.empty() ? "" : entry.op + ": ", entry.reason);
    for (const analysis::ProcessSummary& summary : autopsy.processes) {
      if (summary.activity && summary.activity->in_flight_count > 0) write_in_flight(out, summary);
    }
  });
  return verdict;
}

Facts about_run(const Autopsy& autopsy) {
  Facts about{{"run", path_text(autopsy.folder)}};
  for (const Supervision& supervision :
       std::span(autopsy.supervisions)
           .first(std::min(autopsy.supervisions.size(), max_processes_described))) {
    about.emplace_back("command",
                       fmt::format("{}  ({})", shell_words(supervision.command), outcome_text(supervision)));
    if (!supervision.options.empty()) about.emplace_back("options", shell_words(supervision.options));
  }
  for (const analysis::ProcessSummary& summary :
       std::span(autopsy.processes).first(std::min(autopsy.processes.size(), max_processes_described))) {
    about.emplace_back("process", fmt::format("{}, {}", process_title(*summary.process),
                                              counted(summary.launch_count, "launch", "launches")));
  }
  return about;
}

constexpr std::array<LaunchState, 5> progress_states{
    {{"", ""}, {"at fault", "error"}, {"failed", "error"}, {"running", "warning"}, {"pending", "muted"}}};

class ProgressJudge {
 public:
  explicit ProgressJudge(const Autopsy& autopsy) {
    for (const Finding& finding : autopsy.findings) {
      // Those who wait in a collective are not to blame.
      if (finding.launch() != nullptr && gravity_of(finding) == Severity::error && !finding.mismatch)
        culprits_.emplace(finding.launch()->task.id, finding.process.get());
    }
  }

  Judgement operator()(const analysis::TaskView& launch) const {
    for (auto [entry, end] = culprits_.equal_range(launch.task.id); entry != end; ++entry) {
      if (is_same_process(*entry->second, *launch.process)) return {1};
    }
    switch (launch.progress) {
      case Progress::complete: return {0};
      case Progress::failed: return {2};
      case Progress::running: return {3};
      default: return {4};
    }
  }

 private:
  std::multimap<Id, const Process*> culprits_;
};

}  // namespace

std::string run_page(const Autopsy& autopsy, analysis::Symbols& symbols, const Checkpoint& checkpoint) {
  ProgressLine progress("writing the report", autopsy.launches_kept(), checkpoint);
  Document document{.subject = autopsy.supervisions.empty()
                                   ? path_text(autopsy.folder)
                                   : shell_words(autopsy.supervisions.front().command),
                    .summary = summary_of(autopsy),
                    .unchecked = autopsy.unchecked,
                    .about = about_run(autopsy),
                    .text = text_of([&](Lines& out) {
                      write_watched(out, autopsy);
                      write_autopsy(out, autopsy, Detail::full);
                    })};
  document.health = health_plots(autopsy, document.unchecked);
  const std::vector<size_t> shown = findings_to_show(autopsy);
  document.verdicts_left_out = autopsy.findings.size() - shown.size();
  std::vector<Focus> focuses;
  focuses.reserve(shown.size());
  for (const size_t index : shown) focuses.push_back({autopsy.findings[index].launch()});
  document.launches = launch_table(
      {autopsy, symbols, progress_states, ProgressJudge(autopsy), focuses, document.unchecked}, progress);

  if (autopsy.count(Severity::error) + autopsy.count(Severity::warning) == 0) {
    document.verdicts.push_back(verdict_without_findings(autopsy));
  } else {
    const auto gravest = std::ranges::min_element(
        shown, {}, [&](size_t index) { return gravity_of(autopsy.findings[index]); });
    document.first_verdict = gravest - shown.begin();
  }
  VerdictWriter writer(autopsy, progress);
  for (size_t at = 0; at < shown.size(); ++at)
    document.verdicts.push_back(writer.verdict_of(autopsy.findings[shown[at]], focuses[at]));
  return html_of(document);
}

}  // namespace kautopsy::report
