// What the bridge and the Python side call. Nothing may be thrown at them.
#include <fmt/core.h>

#include "model/module_calls.h"
#include "probe/course.h"
#include "probe/probe.h"
#include "probe/process.h"
#include "probe/settings.h"
#include "torch/collectives.h"
#include "torch/device_faults.h"
#include "torch/device_queue.h"
#include "torch/passes.h"
#include "torch/recorder.h"
#include "torch/runtime.h"
#include "torch/throws.h"

namespace kautopsy::pytorch {
namespace {

// What the self-test's last operator looked like.
struct Sighting {
  const Facts* facts = nullptr;
  uint32_t line = 0;
  uint64_t nans = 0;
};

Sighting sighting;
abi::Adapter table;
// A program that attaches late may be calling operators on its other threads.
thread_local bool runs_self_test;

void end_in_test(const abi::Call* call) {
  sighting = {call->facts};
  if (call->site != nullptr && call->site->stack) sighting.line = call->site->stack->frames.at(0).line;
  for (const abi::Tensor& tensor : std::span(call->tensors, call->tensor_count)) {
    if (!tensor.is_result || !is_readable(tensor)) continue;
    sighting.nans +=
        numeric::count_nonfinite({tensor.data, dtype_of(tensor.dtype), {&tensor.count, 1}, {}}).nan;
  }
}

constexpr abi::Adapter recording{
    .define_operator =
        [](const abi::Schema* schema) { return probe::guarded([&] { return define_operator(*schema); }); },
    .define_site =
        [](const abi::Frame* frames, size_t count, const char* module) {
          return probe::guarded([&] { return define_site({frames, count}, module); });
        },
    .begin =
        [](const abi::Call* call) {
          return probe::guarded([&] { return Recorder::of_this_thread().begin(*call); });
        },
    .returned = [] { probe::guarded([] { Recorder::of_this_thread().returned(); }); },
    .end = [](const abi::Call* call) { probe::guarded([&] { Recorder::of_this_thread().end(*call); }); },
    .pass_over =
        [](const char* name, const char* problem) {
          const std::string_view text = problem;
          probe::guarded([&] {
            probe::unchecked(name, fmt::format("it was not recorded: {}", text.substr(0, text.find('\n'))));
          });
        },
    .enter =
        [](const abi::Event* event) {
          probe::guarded([&] { Recorder::of_this_thread().scopes().enter(*event); });
        },
    .leave =
        [](abi::Scope scope) {
          probe::guarded([&] {
            if (auto node = Recorder::of_this_thread().scopes().leave(scope))
              device_queue().add(std::move(node));
          });
        },
    .is_inspecting = [] { return probe::is_watching(); },
    .poison = [](const abi::Tensor* tensor) { probe::guarded([&] { poison(*tensor); }); },
    .judge_slopes =
        [](void* ticket, uint16_t slot, const abi::Slope* slopes, size_t count, const char* problem) {
          probe::guarded([&] { judge_slopes(ticket, slot, slopes, count, problem); });
        }};

}  // namespace
}  // namespace kautopsy::pytorch

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

int kautopsy_torch_attach(const char* interpreter, const char* version, const char* folder) {
  return probe::guarded([&] {
    installation().interpreter = interpreter;
    installation().version = version;
    installation().folder = store::Path(folder) / "";
    return probe::attach(runtime()) ? 1 : 0;
  });
}

// Until the test has passed, nothing is recorded.
const abi::Adapter* kautopsy_torch_begin_test(const abi::Services* given) {
  probe::guarded([&] { use_services(*given); });
  table = recording;
  runs_self_test = true;
  table.begin = [](const abi::Call*) { return runs_self_test; };
  table.returned = [] {};
  table.end = [](const abi::Call* call) { probe::guarded([&] { end_in_test(call); }); };
  table.poison = nullptr;
  return &table;
}

int kautopsy_torch_end_test(const char* op, uint32_t line, int nans) {
  table.begin = [](const abi::Call*) { return false; };
  if (sighting.facts == nullptr || sighting.facts->name != op || sighting.line != line ||
      std::cmp_not_equal(sighting.nans, nans))
    return 0;
  table.returned = recording.returned;
  table.end = recording.end;
  if (probe::process_config().poison) table.poison = recording.poison;
  probe::suggest_step(0);
  // Last, since another thread's operator may begin at once.
  std::atomic_ref(table.begin).store(recording.begin);
  if (probe::process_config().watch.verbose) probe::say("attached to PyTorch " + installation().version);
  return 1;
}

void kautopsy_torch_unchecked(const char* reason) {
  probe::guarded([&] { probe::unchecked("", reason); });
}

int kautopsy_torch_seeks_nonfinite() {
  return probe::guarded([] { return probe::process_config().watch.nonfinite ? 1 : 0; });
}

int kautopsy_torch_has_timeout() { return probe::process_config().timeout ? 1 : 0; }

void kautopsy_torch_join(uint32_t rank, void* python_thread) {
  probe::guarded([&] { join_job(rank, python_thread); });
}

WorkWait* kautopsy_torch_begin_wait(const void* work, int holds_program) {
  return probe::guarded([&] { return begin_wait(work, holds_program != 0); });
}

void kautopsy_torch_end_wait(WorkWait* wait) {
  probe::guarded([&] { end_wait(wait); });
}

uint64_t kautopsy_torch_find_throw(const abi::Frame* frames, uint32_t count, int has_callee) {
  return probe::guarded([&] { return find_throw({frames, count}, has_callee != 0); });
}

void kautopsy_torch_report_throw(uint64_t launch, const char* text, const char* const* quotes,
                                 uint32_t count) {
  probe::guarded([&] { report_throw(launch, text, {quotes, quotes + count}); });
}

void kautopsy_torch_end_with(const char* exception) {
  probe::guarded([&] { probe::record_fatal_exception(exception); });
}

void kautopsy_torch_stop_early() {
  probe::guarded([] { Recorder::of_this_thread().stop_early(); });
}

void kautopsy_torch_expect_training() { probe::guarded(stop_counting_passes); }

void kautopsy_torch_dismiss(uint32_t pid) {
  probe::guarded([&] { probe::record_dismissal(pid); });
}

void kautopsy_torch_end_worker() {
  probe::guarded(finish_devices);
  if (probe::process_config().audit) probe::guarded(probe::audit::finish);
  probe::guarded(probe::record_orderly_end);
}

// The process need not have torch.
void kautopsy_torch_unseen(const char* reason) {
  probe::guarded([&] {
    if (probe::attach(runtime())) probe::unchecked("", reason);
  });
}

// The names are those of its inputs, its outputs and its constants, in that order.
const Facts* kautopsy_torch_define_module(const char* kind, const char* const* names, uint32_t count,
                                          uint32_t inputs, uint32_t outputs) {
  return probe::guarded([&] {
    std::vector<abi::Parameter> parameters;
    for (uint32_t index = 0; index < count; ++index) {
      const bool is_tensor = index < inputs + outputs;
      // A result that shares an input's memory would count as a view, and not be read.
      const bool is_output = is_tensor && index >= inputs;
      parameters.push_back({names[index], is_tensor ? "Tensor" : "float", is_output, is_output});
    }
    const std::string name = std::string(module_call_prefix) + kind;
    return define_operator({name.c_str(), "", parameters.data(), parameters.size()});
  });
}

int kautopsy_torch_inspects_modules() {
  const auto& watch = probe::process_config().watch;
  return watch.level == Level::modules && !watch.nonfinite ? 1 : 0;
}

int kautopsy_torch_wants_settings() {
  const auto& watch = probe::process_config().watch;
  return watch.stats || watch.tensors ? 1 : 0;
}

// Each name is followed by its value.
void kautopsy_torch_record_settings(const char* const* texts, uint32_t count) {
  probe::guarded([&] {
    store::Settings settings;
    for (size_t index = 0; index < count; ++index)
      settings.all.push_back({texts[2 * index], texts[(2 * index) + 1]});
    probe::record_settings(std::move(settings));
  });
}

void kautopsy_torch_finish() {
  probe::guarded(finish_devices);
  if (probe::process_config().audit) probe::guarded(probe::audit::finish);
  probe::guarded([] { lineage().forget_all(); });
}
}
