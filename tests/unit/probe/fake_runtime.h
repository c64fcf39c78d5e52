// A runtime whose tasks do what a test says, so that the probe runs without a driver.
#pragma once

#include <algorithm>

#include "../scratch.h"
#include "analysis/autopsy.h"
#include "probe/probe.h"

namespace kautopsy::testing {

struct FakeFlight : probe::Flight, probe::Work {
  probe::Status status() override { return {progress, code, code != 0}; }
  void flush() override {}
  probe::Status wait(bool /*whole_stream*/) override { return {}; }

  std::atomic<Progress> progress = Progress::queued;
  std::atomic<int32_t> code = 0;
};

// The probe records once in a process, so all tests share this, and tell their findings by names.
class FakeRuntime : public probe::Runtime {
 public:
  static FakeRuntime& get() {
    static const Scratch folder;
    static auto* const instance = new FakeRuntime(folder.path() / "run");
    return *instance;
  }

  std::string_view api() const override { return "fake"; }
  std::string error_name(int32_t /*code*/) const override { return "FAKE_FAULT"; }
  probe::CodeIdentity identify(std::string_view /*path*/, std::string_view /*symbol*/) const override {
    return {};
  }
  bool capture(const probe::LiveTask& /*launch*/, CaptureReason /*reason*/,
               Evidence& /*evidence*/) const override {
    return true;
  }

  // On a device of its own, since a fault ends a device.
  probe::StreamRef stream(bool in_order = true) const {
    return probe::open_stream(*this, probe::define(Device{.api = "fake"}), in_order);
  }

  static std::shared_ptr<FakeFlight> launch(const probe::StreamRef& stream, std::string name,
                                            const std::vector<probe::TaskRef>& after = {}) {
    auto flight = std::make_shared<FakeFlight>();
    flight->work = flight.get();
    flight->task = probe::new_task();
    flight->task->name = std::move(name);
    flight->task->on_stream = stream;
    for (const probe::TaskRef& other : after) flight->wait_for(other);
    probe::Submission(flight).accept();
    return flight;
  }

  // Those that blame or suspect a launch of that name.
  std::vector<analysis::Finding> findings_about(std::string_view name) const {
    analysis::Symbols symbols;
    std::vector<analysis::Finding> findings = examine(store::RunDirectory(run_), nullptr, symbols).findings;
    const auto has_name = [&](const analysis::TaskView& view) { return view.task.name == name; };
    std::erase_if(findings, [&](const analysis::Finding& finding) {
      return finding.culprit ? !has_name(*finding.culprit) : std::ranges::none_of(finding.suspects, has_name);
    });
    return findings;
  }

 private:
  explicit FakeRuntime(store::Path run) : run_(std::move(run)) {
    probe::set_process_config({.output = run_, .watch = {.tools = racecheck_tool}});
    probe::attach(*this);
  }

  store::Path run_;
};

}  // namespace kautopsy::testing
