#include "probe/memory/captures.h"

#include <fmt/core.h>

#include <system_error>

#include "probe/incidents.h"
#include "probe/memory/memories.h"
#include "probe/memory/snapshot.h"
#include "probe/process/address_space.h"
#include "probe/record/recorder.h"
#include "probe/switches.h"
#include "probe/threads.h"
#include "store/capture_file.h"

namespace kautopsy::probe {
namespace {

using namespace std::chrono_literals;
using store::BlobFolder;

// A device that has faulted may never answer.
constexpr auto read_patience = 3s;
constexpr uint64_t piece_size = mebibyte;
constexpr uint64_t slowest_bytes_per_second = 200 * mebibyte;

struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string save(std::string_view bytes, const BlobFolder& blobs) {
  BlobFolder::Writer writer(blobs);
  for (size_t start = 0; start < bytes.size(); start += piece_size) {
    writer.append(bytes.substr(start, piece_size));
    recorder().show_progress();
  }
  return writer.finish();
}

std::string save_in_place(const Allocation& allocation, const HostView& view, const BlobFolder& blobs) {
  BlobFolder::Writer writer(blobs);
  // Through a copy: the memory may be what caused the fault, and a hung kernel is still writing to it.
  std::string piece;
  const auto append_range = [&](uint64_t address, uint64_t size) {
    for (uint64_t done = 0; done < size; done += piece.size()) {
      piece.resize(std::min(size - done, piece_size));
      if (copy_memory(address + done, piece.data(), piece.size()) < piece.size())
        throw Unreadable("its host memory is no longer readable");
      writer.append(piece);
      recorder().show_progress();
    }
  };
  if (!allocation.image) {
    append_range(view.address, allocation.size);
    return writer.finish();
  }
  const std::vector<uint64_t>& extent = allocation.image->extent;
  for (uint64_t slice = 0; slice < extent.at(2); ++slice) {
    for (uint64_t row = 0; row < extent.at(1); ++row) {
      append_range(view.address + (slice * view.slice_pitch) + (row * view.row_pitch),
                   extent.at(0) * allocation.image->element_size);
    }
  }
  return writer.finish();
}

std::string save_through_driver(Memory& memory, const BlobFolder& blobs) {
  const uint64_t size = memory.allocation()->size;
  Staging staging(size);
  if (staging.destination() == nullptr) throw Unreadable("the host has no memory to copy it to");
  staging.work() = memory.start_read(staging.destination());
  wait_until(read_patience + std::chrono::seconds(size / slowest_bytes_per_second), [&] {
    recorder().show_progress();
    return staging.settle();
  });
  const auto contents = staging.contents();
  if (!contents) throw Unreadable("the device did not give it back");
  return save(*contents, blobs);
}

// While a kernel is stuck, the driver may have no thread left to copy with.
std::string save_as_it_is(const Allocation& allocation, bool driver_is_healthy, const BlobFolder& blobs) {
  const auto memory = memories().find(allocation.id);
  if (!memory) throw Unreadable("it had been released");
  const auto view = driver_is_healthy ? std::nullopt : memory->host_view();
  return view ? save_in_place(allocation, *view, blobs) : save_through_driver(*memory, blobs);
}

Storage save_storage(const Allocation& root, Snapshot* snapshot, CaptureReason reason, bool with_outputs,
                     const BlobFolder& blobs) {
  Storage storage{.allocation = root.id};
  try {
    if (const auto original = snapshot != nullptr ? snapshot->contents(root.id) : std::nullopt) {
      storage.input_blob = save(*original, blobs);
      storage.fidelity = Fidelity::original;
    } else {
      storage.input_blob = save_as_it_is(root, reason == CaptureReason::requested && with_outputs, blobs);
      storage.fidelity = Fidelity::maybe_overwritten;
    }
    if (with_outputs) storage.output_blob = save_as_it_is(root, true, blobs);
  } catch (const Unreadable& error) {
    storage.problem = error.what();
  } catch (const std::system_error& error) {
    storage.problem = error.code().message();
    recorder().log.lose(error);
  }
  return storage;
}

void refine_fidelity(const Usage& usage, Storage& storage) {
  if (storage.fidelity != Fidelity::maybe_overwritten) return;
  const bool is_written = usage.written.contains(storage.allocation);
  if (!is_written && usage.is_fresh) storage.fidelity = Fidelity::original;
  if (!is_written || usage.read.contains(storage.allocation)) return;
  // A replay that began with the result could not show that the launch makes it.
  storage.fidelity = Fidelity::not_read;
  storage.output_blob = std::exchange(storage.input_blob, "");
}

// Saves the launch unless that has been done, and leaves a note that leads to it.
void capture_if_requested(const Flight& flight, bool with_outputs) {
  if (!flight.capture_requested || !flight.task->recorded || flight.task->captured.exchange(true)) return;
  IncidentDraft draft(Cause::requested_capture);
  draft.blame(flight.task);
  Evidence evidence{.incident = draft.keep(), .is_final = true};
  capture(flight.task, flight.snapshot.get(), CaptureReason::requested, with_outputs, evidence);
  recorder().log.keep(evidence);
}

}  // namespace

store::Path capture_path(const LiveTask& launch) {
  const auto& folder = recorder().log.folder();
  if (!folder) throw std::system_error(ENOENT, std::generic_category(), "the process's folder");
  return folder->captures() /
         fmt::format("{}-launch-{}", launch.on_stream->runtime->api(), launch.launch.value_or(0));
}

void capture(const TaskRef& launch, Snapshot* snapshot, CaptureReason reason, bool with_outputs,
             Evidence& evidence, const Usage& usage) {
  const auto& folder = recorder().log.folder();
  if (!folder || !launch->launch) return;
  if (reason != CaptureReason::requested && !current_watch().fault_dumps) {
    evidence.capture_problem = "fault dumps are off";
    return;
  }
  launch->captured = true;
  if (launch->on_stream->runtime->capture(*launch, reason, evidence)) return;
  const Config& config = recorder().config;
  try {
    store::CaptureWriter writer(capture_path(*launch));
    Capture contents{.task = launch->id,
                     .reason = reason,
                     .timeout_ms = static_cast<uint64_t>(config.timeout.value_or(0ms).count())};
    uint64_t room = config.capture_limit;
    for (const Ref<Allocation>& root : roots_of(*launch)) {
      if (root->size > room) {
        contents.storages.push_back(
            {.allocation = root->id, .problem = "it does not fit in --capture-limit"});
        continue;
      }
      room -= root->size;
      Storage& storage =
          contents.storages.emplace_back(save_storage(*root, snapshot, reason, with_outputs, writer.blobs()));
      refine_fidelity(usage, storage);
    }
    evidence.capture = writer.finish(contents, launch);
    evidence.capture_has_original_inputs = std::ranges::all_of(contents.storages, [](const Storage& storage) {
      return storage.fidelity == Fidelity::original || storage.fidelity == Fidelity::not_read;
    });
    const auto kernel = launch->needed<Defined<Kernel>>(launch->kernel);
    if (kernel->needed<Defined<Program>>(kernel->program)->has_variables)
      evidence.capture_problem = "it lacks the program's global variables";
    for (const Storage& storage : contents.storages) {
      if (!storage.problem.empty())
        evidence.capture_problem = "a buffer is missing from it: " + storage.problem;
    }
  } catch (const std::system_error& error) {
    evidence.capture_problem = "it could not be written: " + error.code().message();
    recorder().log.lose(error);
  }
}

void add_capture_listeners() {
  events.preparing.add([](Flight& flight) {
    if (flight.task->is_launch() && !flight.is_opaque &&
        (flight.capture_requested || recorder().config.snapshot))
      flight.task->snapshot = flight.snapshot = std::make_shared<Snapshot>(flight);
  });
  events.awaited.add([](Flight& flight) { capture_if_requested(flight, true); });
  events.observed.add([](const FlightRef& flight, Progress progress, bool) {
    if (!has_ended(progress)) return;
    if (!flight->is_awaited || progress != Progress::complete) capture_if_requested(*flight, false);
    if (flight->snapshot) flight->snapshot->settle();
  });
  events.may_never_end.add([](const Observation& one) {
    if (one.status.progress != Progress::queued) capture_if_requested(*one.flight, false);
  });
  events.tick.add([](Observations, std::chrono::nanoseconds) { Staging::free_abandoned(); });
}

}  // namespace kautopsy::probe
