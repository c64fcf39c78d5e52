// Host memory that changes under a pending upload. The memory is hashed when the upload is enqueued, and
// again at the last moment at which the program cannot yet know that it has ended. So the verdict does not
// depend on when the driver reads it.
#include <deque>

#include "base/sizes.h"
#include "probe/check/lifetimes.h"
#include "probe/checks.h"
#include "probe/probe.h"
#include "probe/record/order.h"
#include "store/blobs.h"

namespace kautopsy::probe {
namespace {

constexpr size_t most_pending_uploads = 256;

struct PendingUpload {
  TaskRef task;
  Area source;
  std::string hash;

  Range range() const { return {source.offset, source.end()}; }
};

struct HostWriter {
  TaskRef task;
  Range range;
};

struct Uploads {
  // It is held while hashing, so that no thread returns from its wait and changes the memory meanwhile.
  std::mutex mutex;
  std::deque<PendingUpload> pending;
  std::deque<HostWriter> writers;
};

// Empty if it cannot be read. A program that frees it too early must not crash in here.
std::string hash_of_host_memory(const Area& area) {
  store::Hasher hasher;
  std::string piece(std::min<uint64_t>(area.width, 64 * kibibyte), '\0');
  const bool is_gone = area.any_row([&](uint64_t begin, uint64_t end) {
    for (; begin < end; begin += piece.size()) {
      const size_t size = std::min<uint64_t>(piece.size(), end - begin);
      if (copy_memory(begin, piece.data(), size) != size) return true;
      hasher.append({piece.data(), size});
    }
    return false;
  });
  return is_gone ? "" : hasher.hash();
}

void report_changed_upload(const PendingUpload& upload) {
  const LiveTask& task = *upload.task;
  if (task.was_cancelled() || task.progress == Progress::failed) return;
  if (!are_uses_in_sight()) {
    unchecked(task.op(),
              "its host memory changed, and only a command of an extension can have waited for it");
    return;
  }
  Offence offence{.cause = Cause::race, .launch = upload.task, .since = current_stack()};
  offence.facts.circumstance = Circumstance::pending_upload;
  offence.facts.access = BadAccess{
      .operation = "upload", .reads = true, .size = upload.source.size(), .address = upload.source.offset};
  if (const Id destination = task.arguments.front().allocation; destination != 0)
    offence.allocation = task.needed<Defined<Allocation>>(destination);
  report_offence(offence);
}

// Those that are chosen are compared for the last time.
template <class Choice>
void judge_chosen_uploads(const Choice& is_chosen) {
  Uploads* uploads = PerProcess<Uploads>::peek();
  if (uploads == nullptr) return;
  std::vector<PendingUpload> changed;
  {
    const std::lock_guard lock(uploads->mutex);
    std::erase_if(uploads->pending, [&](const PendingUpload& upload) {
      if (!is_chosen(upload)) return false;
      if (hash_of_host_memory(upload.source) != upload.hash) changed.push_back(upload);
      return true;
    });
  }
  for (const PendingUpload& upload : changed) report_changed_upload(upload);
}

}  // namespace

void watch_upload(const TaskRef& upload, const Area& source) {
  PendingUpload added{upload, source};
  Uploads& uploads = PerProcess<Uploads>::get();
  // Their memory may be filled as before by the time of the wait.
  judge_chosen_uploads([&](const PendingUpload& older) {
    const bool makes_room =
        uploads.pending.size() == most_pending_uploads && &older == &uploads.pending.front();
    return makes_room || older.source.offset == source.offset;
  });
  {
    const std::lock_guard lock(uploads.mutex);
    std::erase_if(uploads.writers, [](const HostWriter& writer) { return has_ended(writer.task->progress); });
    const auto may_change_it = [&](const HostWriter& writer) { return writer.range.overlaps(added.range()); };
    if (std::ranges::any_of(uploads.writers, may_change_it) || is_known_to_host(*upload)) return;
    added.hash = hash_of_host_memory(source);
    if (!added.hash.empty()) {
      uploads.pending.push_back(std::move(added));
      return;
    }
  }
  unchecked(upload->op(), "its host memory could not be read, so a change under the transfer goes unseen");
}

void expect_host_write(const TaskRef& writer, Range range) {
  Uploads& uploads = PerProcess<Uploads>::get();
  judge_chosen_uploads([&](const PendingUpload& upload) { return range.overlaps(upload.range()); });
  const std::lock_guard lock(uploads.mutex);
  while (!uploads.writers.empty() && has_ended(uploads.writers.front().task->progress))
    uploads.writers.pop_front();
  uploads.writers.push_back({writer, range});
}

void expect_host_write(const TaskRef& writer, const Memory& memory) {
  const Allocation& allocation = *memory.allocation();
  if (allocation.kind == AllocationKind::shared) {
    expect_host_write(writer, {allocation.address, allocation.address + allocation.size});
  } else if (memory.traits.changes_unseen) {
    expect_host_write(writer, all_host_memory);
  }
}

void expect_host_writes(const Flight& flight) {
  const LiveTask& task = *flight.task;
  if (task.kind == TaskKind::transfer) return;
  if (task.kind == TaskKind::host_function || flight.may_talk_to_host ||
      std::ranges::count(task.arguments, ArgumentKind::address, &Argument::kind) > 0)
    expect_host_write(flight.task, all_host_memory);
  for (const auto& memory : flight.memories) {
    if (!memory->traits.is_read_only) expect_host_write(flight.task, *memory);
  }
}

void judge_awaited_uploads() {
  judge_chosen_uploads([](const PendingUpload& upload) { return is_known_to_host(*upload.task); });
}

void judge_all_uploads() {
  judge_chosen_uploads([](const PendingUpload&) { return true; });
}

}  // namespace kautopsy::probe
