#include "cudart/recorder.h"

#include <cstring>

#include "cudart/allocations.h"
#include "cudart/descriptions.h"
#include "probe/checks.h"
#include "simulator/threads/transfers.h"

namespace kautopsy::cudart {
namespace {

using Moment = probe::LaunchInspection::Moment;

constexpr std::string_view api_name = "cuda-simulator";

template <class Action>
void if_recording(const Action& action) {
  if (is_recording()) probe::guarded(action);
}

// The launch that is running, so that one which never ends still tells what it has found.
struct Running {
  std::mutex mutex;
  threads::Launch* launch = nullptr;
  const Record* record = nullptr;
  std::chrono::nanoseconds age{0};
};

Running& running() { return probe::PerProcess<Running>::get(); }

class SimulatedRuntime : public probe::Runtime {
 public:
  std::string_view api() const override { return api_name; }
  std::string error_name(int32_t code) const override {
    return cudaGetErrorName(static_cast<cudaError_t>(code));
  }

  probe::CodeIdentity identify(std::string_view module_path, std::string_view /*symbol*/) const override {
    return {module_path.ends_with("/libkautopsy-cudart.so") ? probe::CodeRole::entry
                                                            : probe::CodeRole::other};
  }

  std::optional<Signature> signature_of(const probe::Ref<Kernel>& kernel, const kautopsy::Device& /*device*/,
                                        std::string& /*problem*/) const override {
    return signature_of_kernel(*kernel);
  }

  void tick(std::chrono::nanoseconds elapsed) const override {
    Running& now = running();
    const std::lock_guard lock(now.mutex);
    now.age += elapsed;
    if (now.launch != nullptr && now.age > std::chrono::milliseconds(500))
      report(now.launch->findings, now.record);
  }
};

const probe::Runtime& runtime() {
  static const auto* const one = new SimulatedRuntime;
  return *one;
}

class SimulatedMemory : public probe::Memory {
 public:
  explicit SimulatedMemory(probe::Ref<Allocation> allocation) : Memory(std::move(allocation), nullptr) {}

  std::optional<probe::HostView> host_view() override { return probe::HostView{allocation()->address}; }
  std::shared_ptr<probe::Work> start_read(char* destination) override {
    std::memcpy(destination, threads::at_address(allocation()->address), allocation()->size);
    const auto copy = std::make_shared<Record>();
    copy->end(cudaSuccess, false);
    return copy;
  }
  bool is_leaked() const override { return !life.is_released && frees_its_memory(); }
};

struct LastTask {
  probe::TaskRef task;
};

struct RecordedFlight : probe::Flight {
  RecordRef record;
};

ToolSet tools_that_are_on() {
  ToolSet tools = 0;
  for (const ToolSet tool : {memcheck_tool, racecheck_tool, initcheck_tool})
    tools |= probe::is_tool_on(tool) ? tool : 0;
  return tools;
}

void inspect(probe::LaunchInspection& inspection, Moment moment) {
  for (probe::Readout& readout : inspection.readouts(moment))
    readout.address =
        threads::at_address(readout.region->root->allocation()->address + readout.region->start);
  inspection.take(moment);
}

void describe_region(const threads::Region* region, probe::Offence& offence) {
  if (const Allocated* allocated = region != nullptr ? allocated_as(*region) : nullptr) {
    offence.allocation = allocated->allocation;
    if (offence.cause == Cause::use_after_free || offence.cause == Cause::invalid_free)
      offence.since = allocated->released_at;
  }
}

probe::TaskRef task_of(const threads::TurnRef& turn) {
  return turn ? std::static_pointer_cast<probe::LiveTask>(turn->owner) : nullptr;
}

}  // namespace

bool is_recording() {
  static const bool is_attached = probe::attach(runtime());
  return is_attached;
}

probe::StreamRef open_recorded_stream() {
  probe::StreamRef stream;
  if_recording([&] {
    static const auto* const device =
        new probe::Ref<kautopsy::Device>(probe::define(kautopsy::Device{.api = std::string(api_name),
                                                                        .name = "kautopsy's simulator",
                                                                        .platform = "CUDA",
                                                                        .driver = KAUTOPSY_VERSION}));
    probe::watch_for_crashes();
    stream = probe::open_stream(runtime(), *device, true);
  });
  return stream;
}

void close_recorded_stream(const probe::StreamRef& stream) {
  if (stream) if_recording([&] { probe::close_stream(*stream); });
}

probe::Ref<Stack> recorded_stack() {
  probe::Ref<Stack> stack;
  if_recording([&] { stack = probe::current_stack(); });
  return stack;
}

std::shared_ptr<probe::Memory> record_memory(const threads::Region& region) {
  std::shared_ptr<probe::Memory> memory;
  if_recording([&] {
    probe::watch_for_crashes();
    memory = std::make_shared<SimulatedMemory>(
        probe::define(Allocation{.size = region.size, .address = region.begin}, nullptr));
    memory->traits = {.changes_unseen = region.space != threads::Space::global, .api = api_name};
    // Pointers to it may pass through memory, so its uses are not all seen.
    memory->life.is_used = true;
    probe::watch(memory);
  });
  return memory;
}

void note_failed_call(const char* name, const Error& error) noexcept {
  if_recording([&] {
    probe::note(runtime(), {.call = name, .code = error.code, .op = error.kernel});
    if (!error.kernel.empty() && probe::is_watching())
      probe::unchecked(
          error.kernel,
          "a launch never ran, since its grid, block or shared memory is beyond what the device allows");
  });
}

void note_unchecked(const std::string& reason) {
  if_recording([&] { probe::unchecked("", reason); });
}

void poll_recorded_commands() { if_recording(probe::poll); }

void Record::begin() {
  for (const auto& [memory, destination, copy] : std::exchange(copies, {})) {
    memory->start_read(destination);
    copy->end(cudaSuccess, false);
  }
  progress_ = Progress::running;
}

void Record::end(cudaError_t error, bool is_dropped) {
  for (const Copy& copy : std::exchange(copies, {})) copy.work->end(error, true);
  // Neither is a finding: an assertion has its own.
  if (const probe::FlightRef own = flight.lock(); own && (is_dropped || error == cudaErrorAssert))
    own->judged = true;
  inspection = nullptr;
  error_ = error;
  progress_ = error == cudaSuccess ? Progress::complete : Progress::failed;
}

probe::Status Record::status() {
  const Progress progress = progress_;
  return {progress, progress == Progress::failed ? error_.load() : cudaSuccess, progress == Progress::failed};
}

Recording::Recording(const Command& command, const probe::StreamRef& stream, const NodePlace* node) noexcept {
  if (!stream) return;
  if_recording([&] {
    probe::TaskRef& last = probe::PerProcess<LastTask>::get().task;
    record_ = std::make_shared<Record>();
    record_->tools = tools_that_are_on();
    const auto flight = std::make_shared<RecordedFlight>();
    probe::LiveTask& task = *(flight->task = probe::new_task());
    if (!describe(command, *flight)) return;
    task.on_stream = stream;
    if (node != nullptr) {
      task.graph = node->place;
      task.graph->replay_stack = task.refer_to(probe::current_stack());
      task.stack = task.refer_to(node->stack);
    }
    // That is what the device does, and so how values flow.
    if (last && last->on_stream != stream && !has_ended(last->progress)) flight->wait_for(last);
    flight->record = record_;
    flight->work = record_.get();
    record_->flight = flight;
    submission_.emplace(flight);
    last = record_->task = flight->task;
    if (!task.is_launch()) return;
    task.checked_by = record_->tools = submission_->tools();
    task.has_lines = task.checked_by != 0;
    record_->inspection = flight->inspection;
    if (record_->inspection) record_->inspection->is_taken_in_place = true;
    for (const auto& [memory, destination, work] : submission_->copies())
      *work = record_->copies.emplace_back(memory, destination, std::make_shared<Record>()).work;
    probe::record_launch(flight->task);
    if (record_->tools != 0) probe::count_open_checks(1);
  });
}

void Recording::accept() noexcept {
  if (submission_) if_recording([&] { submission_->accept(); });
}

RunningLaunch::RunningLaunch(RecordRef record, threads::Launch& launch)
    : record_(std::move(record)), launch_(&launch) {
  if (!record_) return;
  if (record_->inspection) inspect(*record_->inspection, Moment::before);
  Running& now = running();
  const std::lock_guard lock(now.mutex);
  now.launch = &launch;
  now.record = record_.get();
  now.age = {};
}

RunningLaunch::~RunningLaunch() {
  if (!record_) return;
  if_recording([&] {
    {
      const std::lock_guard lock(running().mutex);
      running().launch = nullptr;
    }
    report(launch_->findings, record_.get());
    if (launch_->tools != 0) {
      probe::count_checked_launch(launch_->tools);
      probe::count_open_checks(-1);
    } else {
      threads::regions().define_all();
    }
    if (record_->inspection && launch_->failure == threads::Failure::none)
      inspect(*record_->inspection, Moment::after);
  });
}

void report(threads::Findings& findings, const Record* record) noexcept {
  if_recording([&] {
    std::set<std::string> told;
    const probe::FlightRef flight = record != nullptr ? record->flight.lock() : nullptr;
    const probe::TaskRef task = flight ? flight->task : nullptr;
    probe::CaptureMaker capture;
    if (flight && task->is_launch() && !flight->capture_requested)
      capture = [&](Evidence& evidence) { probe::capture_for_offence(*flight, evidence); };
    for (threads::Found& found : findings.take()) {
      probe::Offence offence{.cause = found.cause,
                             .facts = std::move(found.facts),
                             .launch = task_of(found.turn),
                             .api = api_name};
      offence.other_task = task_of(found.other);
      describe_region(found.region.get(), offence);
      if (told.insert(probe::place_of(offence)).second)
        probe::report_offence(offence, offence.launch == task ? capture : nullptr);
    }
    for (const std::string& reason : findings.take_unchecked())
      probe::unchecked(task ? task->op() : "", reason);
  });
}

void report_overrun(const threads::Region& region, uint64_t address, uint64_t size, bool writes) noexcept {
  if_recording([&] {
    if (!probe::checks_memory()) return;
    probe::Offence offence{.cause = Cause::out_of_bounds, .api = api_name, .call = "a transfer"};
    offence.facts.access = {.reads = !writes,
                            .writes = writes,
                            .size = size,
                            .offset = static_cast<int64_t>(address - region.begin)};
    offence.facts.object.end = static_cast<int64_t>(region.size);
    if (region.variable != nullptr && region.variable->object != nullptr)
      offence.facts.object.name = region.variable->object->name;
    describe_region(&region, offence);
    probe::report_offence(offence);
  });
}

void report_misuse(Cause cause, const char* call, const threads::Region* region, uint64_t address) noexcept {
  if_recording([&] {
    if (!probe::checks_memory()) return;
    probe::Offence offence{.cause = cause, .api = api_name, .call = call};
    if (cause == Cause::invalid_free && (region == nullptr || region->begin != threads::untagged(address))) {
      offence.facts.freed_address = address;
      if (region != nullptr)
        offence.facts.object.begin = static_cast<int64_t>(region->begin - threads::untagged(address));
    }
    describe_region(region, offence);
    probe::report_offence(offence);
  });
}

}  // namespace kautopsy::cudart
