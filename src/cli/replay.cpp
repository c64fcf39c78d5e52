#include <algorithm>
#include <climits>
#include <fstream>
#include <sstream>

#include "analysis/capture_view.h"
#include "base/error.h"
#include "cli/adapters.h"
#include "cli/captures.h"
#include "cli/supervisor.h"
#include "cli/verbs.h"
#include "config/instrumenter.h"
#include "report/text/launch_text.h"
#include "report/text/lines.h"
#include "report/text/phrases.h"

namespace kautopsy::cli {
namespace {

using analysis::Autopsy;
using analysis::CaptureView;
using analysis::Finding;

const Adapter& adapter_for(const std::string& api) {
  const auto adapter = std::ranges::find(adapters(), api, &Adapter::api);
  if (adapter == adapters().end())
    throw InputError(fmt::format("this kautopsy cannot replay a launch of the API \"{}\"", api));
  return *adapter;
}

// The program itself holds the kernel, so a replay after a new build runs the new code.
std::vector<std::string> simulator_command(const store::CaptureFile& file) {
  const std::string path = file.blobs().read(file.program().units.at(0).blob, PATH_MAX);
  std::ostringstream contents;
  if (std::filesystem::is_regular_file(path)) contents << std::ifstream(path, std::ios::binary).rdbuf();
  // Any other program would just run.
  for (const std::string& mark : {std::string("kautopsy_sim_start"), file.kernel().symbol + '\0'}) {
    if (contents.view().find(mark) == std::string_view::npos)
      throw InputError(fmt::format("the replay needs {} as `kautopsy nvcc` builds it, with the kernel {}",
                                   path, file.kernel().name));
  }
  const std::string setting = fmt::format("{}={}", simulator_replay_variable, file.folder().string());
  if (store::Path(path).filename().string().find(".so") == std::string::npos) return {"env", setting, path};
  return {"env", setting, "LD_PRELOAD=" + path, "false"};
}

std::vector<std::string> replay_command(const store::CaptureFile& file, const ReplayArguments& arguments) {
  const Device& device = file.device();
  if ((device.api == "triton" || device.api == "cuda-simulator") &&
      (arguments.with_reference || !arguments.device.empty())) {
    throw InputError(fmt::format("this kernel is replayed in the simulator, so {} does not apply",
                                 arguments.with_reference ? "--reference" : "--device"));
  }
  if (!runtime_named(device.api).is_framework) {
    if (arguments.with_reference || !arguments.python.empty() || !arguments.imports.empty())
      throw InputError("--reference, --python and --import are for captures of PyTorch's operators");
    if (device.api == "cuda-simulator") return simulator_command(file);
    if (device.api == "cuda") return {cuda_replayer(), file.folder(), arguments.device};
    return {adapter_for(device.api).helper(), "replay", file.folder(), arguments.device};
  }
  std::error_code ignored;
  const std::string recorded =
      std::filesystem::exists(device.platform, ignored) ? device.platform : "python3";
  std::vector<std::string> command{
      arguments.python.empty() ? recorded : arguments.python, python_folder() / "replay_operator.py",
      std::filesystem::canonical("/proc/self/exe"), file.folder(), "--device=" + arguments.device};
  for (const std::string& name : arguments.imports) command.push_back("--import=" + name);
  if (arguments.with_reference) command.emplace_back("--reference");
  return command;
}

void describe_plan(const CaptureView& capture) {
  report::Lines out(stderr);
  out.add("kautopsy: replaying {} as launch 0", report::task_title(capture.launch));
  for (const analysis::StorageView& stored : capture.storages) {
    if (stored.storage.fidelity != Fidelity::maybe_overwritten) continue;
    out.add("kautopsy: {} was saved after the launch had started, so it may have been overwritten",
            stored.arguments);
  }
  if (capture.launch.api != "cuda") return;
  out.add("kautopsy: to check each of its accesses:");
  out.add("  compute-sanitizer --padding 256 {} {}", report::shell_word(cuda_replayer().string()),
          report::shell_word(capture.folder.string()));
}

void conclude(const CaptureView& original, const Autopsy& autopsy, Supervision& supervision) {
  ReplayResult& result =
      supervision.replay.emplace(ReplayResult{.capture = original.folder, .reason = original.reason});
  if (original.program.program.has_variables) {
    supervision.unchecked.push_back(
        {original.launch.op,
         "the program's global variables were not captured, and began with their initial values"});
  }
  for (const analysis::ArgumentView& argument : original.launch.arguments) {
    if (argument.argument.kind != ArgumentKind::address) continue;
    supervision.unchecked.push_back(
        {original.launch.op,
         fmt::format("{} makes the replay unsafe: it points into no captured memory, so it was not adjusted",
                     argument.parameter.name)});
  }
  for (const analysis::StorageView& stored : original.storages) {
    if (stored.storage.fidelity != Fidelity::missing) {
      if (stored.storage.problem.empty()) continue;
      supervision.unchecked.push_back(
          {original.launch.op,
           fmt::format("{} makes the replay unsafe: {}", stored.arguments, stored.storage.problem)});
      continue;
    }
    supervision.unchecked.push_back(
        {original.launch.op,
         fmt::format("{} was replayed with zeros, since it is missing from the capture: {}", stored.arguments,
                     stored.storage.problem)});
  }
  const auto again =
      std::ranges::find_if(autopsy.findings, [](const Finding& finding) { return !finding.capture.empty(); });
  if (again == autopsy.findings.end()) return;
  // The same arguments in the same order give the same storages.
  const std::vector<Storage> replayed = store::CaptureFile(again->capture).capture().storages;
  for (size_t index = 0; index < std::min(replayed.size(), original.storages.size()); ++index) {
    const analysis::StorageView& stored = original.storages[index];
    // What the launch leaves alone there began as zeros.
    if (stored.storage.fidelity == Fidelity::not_read) continue;
    if (stored.storage.output_blob.empty() || replayed[index].output_blob.empty()) continue;
    ++result.compared;
    if (stored.storage.output_blob != replayed[index].output_blob)
      result.differing.push_back(stored.arguments);
  }
}

}  // namespace

int replay(const ReplayArguments& arguments) {
  const store::CaptureFile file(find_capture(arguments.capture));
  analysis::Symbols symbols;
  const CaptureView capture = analysis::view_of(file, symbols);
  if (!capture.unchecked.empty()) throw InputError(capture.unchecked.front().reason);

  forget_inherited_settings();
  Job job{.settings = arguments.settings,
          .command = replay_command(file, arguments),
          .title = "replay",
          .fail_on_unchecked = arguments.fail_on_unchecked,
          .ci_files = arguments.ci_files,
          .is_own_helper = true,
          .conclude = [&capture](const Autopsy& autopsy, Supervision& supervision) {
            conclude(capture, autopsy, supervision);
          }};
  const auto set = [&job](std::string_view name, const std::string& value) {
    job.settings.set(option_named(name), value);
  };
  // Alone, the launch can be waited for however long it takes, and all its memory came from a capture.
  set("capture", "0");
  if (capture.launch.api == "cuda") set("cuda", "1");
  if (capture.launch.api == "triton") set("simulate", "1");
  set("wait-limit", "10000h");
  set("capture-limit", "1000000G");
  if (capture.reason == CaptureReason::hang && file.capture().timeout_ms != 0 &&
      !job.settings.has(option_named("timeout"))) {
    set("timeout", fmt::format("{}ms", file.capture().timeout_ms));
  }
  if (capture.reason == CaptureReason::nonfinite && !job.settings.has(option_named("nonfinite")))
    set("nonfinite", "1");
  if (arguments.checks ||
      (capture.reason == CaptureReason::violation && !job.settings.has(option_named("tool"))))
    job.settings.turn_checks_on();
  describe_plan(capture);
  return supervise(job);
}

}  // namespace kautopsy::cli
