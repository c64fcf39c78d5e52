#include "opencl/readouts.h"

#include <algorithm>

#include "opencl/event_work.h"
#include "opencl/memory.h"
#include "opencl/queues.h"
#include "opencl/reducer.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::opencl {
namespace {

using probe::LaunchInspection;
using probe::Readout;
using Moment = LaunchInspection::Moment;

// The driver copies it. Buffers are not passed along, since PoCL 3.1 mixes up the addresses of several.
struct InPlace {
  LaunchInspection* inspection;
  Moment moment;
};

void CL_CALLBACK take_in_place(void* arguments) {
  const probe::InCallback in_callback;
  const auto& call = *static_cast<const InPlace*>(arguments);
  for (Readout& readout : call.inspection->readouts(call.moment)) {
    const uint64_t root = as_cl(*readout.region->root).known_address();
    if (root != 0 && !readout.copy && !readout.region->memory->allocation()->image)
      readout.address = probe::pointer_to<const char>(root + readout.region->start);
  }
  call.inspection->take(call.moment);
}

// Each command waits for the one before. A marker cannot join them: on PoCL it waits for all of its queue.
class Enqueuer {
 public:
  Enqueuer(LaunchInspection& inspection, Moment moment, cl_command_queue queue,
           std::span<const cl_event> waits)
      : inspection_(inspection), moment_(moment), queue_(queue), waits_(waits) {}

  cl_event in_place() {
    for (Readout& readout : inspection_.readouts(moment_)) {
      if (!find_address(*readout.region)) copy(readout);
    }
    InPlace call{&inspection_, moment_};
    cl_event event = nullptr;
    if (next.clEnqueueNativeKernel(queue_, take_in_place, &call, sizeof call, 0, nullptr, nullptr,
                                   wait_count(waits_), wait_list(waits_), &event) == CL_SUCCESS)
      add(event);
    return last_;
  }

  cl_event elsewhere(bool reduces) {
    for (Readout& readout : inspection_.readouts(moment_)) {
      const bool needs_bytes = readout.reading->depth.save;
      if ((needs_bytes || !reduces) && copy(readout)) continue;
      if (reduces && !reduce(readout) && !needs_bytes) copy(readout);
    }
    return last_;
  }

 private:
  // Whether the address will be known when the readout is taken.
  bool find_address(const probe::Region& region) {
    ClMemory& root = as_cl(*region.root);
    if (region.memory->allocation()->image) return false;
    if (root.known_address() != 0) return true;
    cl_event query = root.enqueue_address_query(queue_, waits_);
    if (query != nullptr) add(query);
    return query != nullptr;
  }

  bool copy(Readout& readout) {
    for (const Readout& other : inspection_.readouts(moment_)) {
      if (!other.copy || other.region->memory != readout.region->memory) continue;
      readout.copy = other.copy;
      return true;
    }
    const uint64_t size = readout.region->memory->allocation()->size;
    const uint64_t limit = probe::process_config().capture_limit;
    if (size > limit - std::min(limit, probe::Staging::unsettled_bytes())) {
      readout.problem = "its copy on the host does not fit in --capture-limit";
      return false;
    }
    auto staging = std::make_shared<probe::Staging>(size);
    if (staging->destination() == nullptr) {
      readout.problem = "the host has no memory to copy it to";
      return false;
    }
    cl_event event = as_cl(*readout.region->memory).enqueue_read(queue_, waits_, staging->destination());
    if (event == nullptr) {
      readout.problem = "the driver did not let it be copied";
      return false;
    }
    staging->work() = add(event);
    inspection_.bytes_held += size;
    readout.copy = std::move(staging);
    return true;
  }

  bool reduce(Readout& readout) {
    EnqueuedReduction reduction = enqueue_reduction(readout, queue_, waits_);
    if (!reduction.reading) return false;
    add(reduction.event, std::move(reduction.work));
    inspection_.bytes_held += reduction.bytes_held;
    readout.on_device = std::move(reduction.reading);
    return true;
  }

  std::shared_ptr<probe::Work> add(cl_event event, std::shared_ptr<probe::Work> work = nullptr) {
    last_ = event;
    waits_ = {&last_, 1};
    return inspection_.commands.emplace_back(work ? std::move(work)
                                                  : std::make_shared<EventWork>(queue_, event));
  }

  LaunchInspection& inspection_;
  Moment moment_;
  cl_command_queue queue_;
  std::span<const cl_event> waits_;
  cl_event last_ = nullptr;
};

}  // namespace

cl_event enqueue_readouts(LaunchInspection& inspection, Moment moment, cl_command_queue queue,
                          std::span<const cl_event> waits) {
  const Reduction asked = probe::process_config().reduction;
  if (moment == Moment::before) {
    inspection.is_taken_in_place = asked == Reduction::automatic && sees_memory_in_place(queue);
    if (inspection.readouts(moment).empty()) return nullptr;
  }
  Enqueuer enqueuer(inspection, moment, queue, waits);
  cl_event last =
      inspection.is_taken_in_place ? enqueuer.in_place() : enqueuer.elsewhere(asked != Reduction::host);
  if (last == nullptr && moment == Moment::after) {
    next.clRetainEvent(waits.front());
    inspection.commands.push_back(std::make_shared<EventWork>(queue, waits.front()));
  }
  return last;
}

}  // namespace kautopsy::opencl
