#include <sys/wait.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "cli/adapters.h"
#include "cli/child.h"
#include "cli/nvcc_tools.h"
#include "cli/opencl_loader.h"
#include "cli/supervisor.h"
#include "cli/verbs.h"
#include "config/instrumenter.h"
#include "report/text/launch_text.h"
#include "report/text/phrases.h"
#include "report/text/text.h"
#include "report/text/verdict.h"

namespace kautopsy::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_list_devices = 60s;

struct DeviceLine {
  std::string number;
  std::string name;
  std::string platform;
  std::string driver;
  std::string kind;
};

class Doctor {
 public:
  Doctor() : scratch_(std::filesystem::temp_directory_path()) {
    store::create_private_folders(scratch_.path());
  }

  void examine(const Adapter& adapter) {
    out_.add("{}, through {}", adapter.title, adapter.library().string());
    if (!has_libraries(adapter.helper(), {{"LD_PRELOAD", adapter.library()}})) return;
    if (const auto loader = default_loader_without_layers())
      out_.add("  {} loads no layers, so kautopsy puts a loader in front of it", loader->string());
    const bool can_check = has_instrumenter();
    const std::vector<DeviceLine> devices = list_devices(adapter);
    if (devices.empty())
      complain(fmt::format("no {} device was found: {}", adapter.title, adapter.how_to_get_a_device));
    for (const DeviceLine& device : devices) {
      out_.add("  device {}: {} ({}, driver {})", device.number, device.name, device.platform, device.driver);
      out_.flush();
      const size_t known = problems_;
      try_planted_fault(adapter, device);
      if (can_check && problems_ == known) try_planted_overrun(adapter, device);
    }
  }

  // That builds the bridge, if it is not in the cache yet.
  void examine_torch(const std::string& python) {
    out_.add("PyTorch, in {}", python);
    out_.flush();
    Job job{.command = {python, python_folder() / "plant_nan.py"}, .quiet_output = output()};
    job.settings.output = scratch_.path() / "torch";
    job.settings.set(option_named("nonfinite"), "1");
    bool was_found = false;
    job.conclude = [&](const analysis::Autopsy& autopsy, Supervision&) {
      was_found = std::ranges::any_of(autopsy.findings, [](const analysis::Finding& finding) {
        return finding.incident.cause == Cause::nonfinite_error;
      });
    };
    supervise(job);
    if (was_found) {
      out_.add("  ok: the bridge is built, and found the planted NaN");
    } else {
      complain("PyTorch's operators are not recorded; this needs a Python that has torch");
    }
    if (std::filesystem::exists(output())) out_.add_block("    ", read_output());
  }

  // No fault is planted, since one can reset a GPU.
  void describe_cuda() {
    out_.add("CUDA: {}",
             is_built_with_cuda()
                 ? "`run --cuda` is installed. It has been tested only on a stand-in driver, and on no GPU"
                 : "`run --cuda` is not installed, since the build had no cuda.h");
    // Most users do not need it, so what it lacks is no problem.
    try {
      const store::Path clang = find_cuda_compiler().clang;
      out_.add("  `kautopsy nvcc` builds with {} and the headers in {}", clang.string(),
               find_toolkit().headers.string());
    } catch (const InputError& error) {
      out_.add("  `kautopsy nvcc` cannot build: {}", error.what());
    }
  }

  int conclude() {
    out_.add("{}",
             problems_ == 0 ? "Recording works." : "Found " + report::counted(problems_, "problem") + ".");
    return problems_ == 0 ? 0 : exit_status::finding;
  }

 private:
  store::Path output() const { return scratch_.path() / "output"; }
  std::string read_output() const { return store::read_file(output(), max_output); }

  void complain(const std::string& text) {
    out_.add("  PROBLEM: {}", text);
    ++problems_;
  }

  bool succeeds(const std::vector<std::string>& command, const Environment& variables) const {
    Child child(command, variables, output());
    const auto deadline = std::chrono::steady_clock::now() + time_to_list_devices;
    while (!child.has_ended()) {
      if (child.wait(1s) || std::chrono::steady_clock::now() > deadline) child.end_with_descendants(1s);
    }
    return child.wait_status() == 0;
  }

  // The dynamic linker lists them, and does not run the program.
  bool has_libraries(const store::Path& program, Environment variables) {
    variables["LD_TRACE_LOADED_OBJECTS"] = "1";
    const size_t known = problems_;
    const bool was_listed = succeeds({program}, variables);
    std::istringstream lines(read_output());
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with("=> not found")) {
        complain(fmt::format("the library {} is missing: install the package that has it",
                             line.substr(1, line.find(' ') - 1)));
      } else if (line.ends_with(")") && line.find(" not found ") != std::string::npos) {
        complain("a library is too old: " + line);
      }
    }
    if (!was_listed && problems_ == known) complain(program.string() + " is damaged: install kautopsy again");
    return problems_ == known;
  }

  bool has_instrumenter() {
    // It is started without the program's variables.
    if (const auto program = instrumenter()) return has_libraries(*program, {{"LD_LIBRARY_PATH", ""}});
    out_.add("  `check` cannot check kernels, since {}", no_instrumenter);
    return false;
  }

  std::vector<DeviceLine> list_devices(const Adapter& adapter) {
    const bool has_listed = succeeds({adapter.helper(), "devices"}, {});
    std::vector<DeviceLine> devices;
    std::istringstream lines(read_output());
    for (std::string line; std::getline(lines, line);) {
      std::istringstream fields(line);
      DeviceLine device;
      for (std::string* field :
           {&device.number, &device.name, &device.platform, &device.driver, &device.kind})
        std::getline(fields, *field, '\t');
      if (line.starts_with('!')) {
        complain(line.substr(1));
      } else if (!device.kind.empty()) {
        devices.push_back(device);
      } else {
        out_.add("    {}", line);
      }
    }
    if (!has_listed)
      complain(
          "listing the devices crashed or hung: a driver or the loader is broken, so reinstall or remove it");
    return devices;
  }

  void try_planted_fault(const Adapter& adapter, const DeviceLine& device) {
    Job job{.command = {adapter.helper(), "plant", device.number}, .quiet_output = output()};
    job.settings.output = scratch_.path() / fmt::format("{}-{}", adapter.api, device.number);
    job.settings.set(option_named("timeout"), "30");
    job.conclude = [&](const analysis::Autopsy& autopsy, Supervision&) { judge(adapter, device, autopsy); };
    supervise(job);
  }

  void try_planted_overrun(const Adapter& adapter, const DeviceLine& device) {
    Job job{.command = {adapter.helper(), "overrun", device.number}, .quiet_output = output()};
    job.settings.output = scratch_.path() / fmt::format("{}-{}-checked", adapter.api, device.number);
    job.settings.set(option_named("timeout"), "30");
    job.settings.set(option_named("tool"), "all");
    job.conclude = [&](const analysis::Autopsy& autopsy, Supervision&) {
      const auto is_planted = [](const analysis::Finding& finding) {
        return finding.incident.cause == Cause::out_of_bounds;
      };
      if (autopsy.unchecked.empty() && std::ranges::any_of(autopsy.findings, is_planted)) {
        out_.add("    ok: `check` found the planted overrun");
        return;
      }
      complain("`check` does not work on this device");
      out_.add_block("    ", read_output());
      for (const Unchecked& gap : autopsy.unchecked) out_.add("    {}", gap.reason);
    };
    supervise(job);
  }

  void judge(const Adapter& adapter, const DeviceLine& device, const analysis::Autopsy& autopsy) {
    const auto is_planted = [](const analysis::Finding& finding) {
      return finding.incident.cause == Cause::kernel_signal && finding.launch() != nullptr &&
             finding.launch()->task.launch == 1U;
    };
    const auto planted = std::ranges::find_if(autopsy.findings, is_planted);
    const auto suspects_it = [](const analysis::Finding& finding) {
      return finding.incident.cause == Cause::unplaced_signal &&
             std::ranges::any_of(finding.suspects, [](const auto& one) { return one.task.launch == 1U; });
    };
    if (autopsy.processes.empty()) {
      complain(fmt::format("kautopsy did not attach: {}", adapter.how_to_attach));
    } else if (autopsy.launch_count != 2) {
      complain("the test kernel did not run: the driver is broken, or cannot write to its cache");
    } else if (device.kind != "host" && autopsy.count(analysis::Severity::error) == 0) {
      out_.add(
          "    ok: both launches were recorded. No fault was planted, since that can reset a device that "
          "others use");
      return;
    } else if (planted == autopsy.findings.end() && std::ranges::any_of(autopsy.findings, suspects_it)) {
      out_.add(
          "    ok: the launch with the planted fault was among the suspects. This driver does not tell which "
          "one "
          "is running; `run --sync` narrows faults down");
      return;
    } else if (planted == autopsy.findings.end()) {
      complain(
          "launches are recorded, but the planted fault was not blamed on its launch; `run --sync` narrows "
          "faults down");
    } else if (planted->capture.empty()) {
      complain("the planted fault was named, but left no capture: " + planted->evidence.capture_problem);
    } else {
      out_.add("    ok: the planted fault was blamed on {}, and captured",
               report::task_title(*planted->launch()));
      return;
    }
    out_.add_block("    ", read_output());
    for (const analysis::Finding& finding : autopsy.findings) out_.add("    {}", report::message_of(finding));
  }

  static constexpr uint64_t max_output = 16 * mebibyte;
  report::Lines out_{stdout};
  store::Draft scratch_;
  size_t problems_ = 0;
};

}  // namespace

int doctor(const std::string& python) {
  forget_inherited_settings();
  Doctor examiner;
  // An image for PyTorch need have no OpenCL.
  if (!python.empty()) {
    examiner.examine_torch(python);
    return examiner.conclude();
  }
  for (const Adapter& adapter : adapters()) examiner.examine(adapter);
  examiner.describe_cuda();
  return examiner.conclude();
}

}  // namespace kautopsy::cli
