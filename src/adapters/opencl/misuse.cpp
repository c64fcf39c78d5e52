#include "opencl/misuse.h"

#include <deque>

#include "opencl/handle_table.h"
#include "opencl/memory.h"
#include "opencl/terms.h"
#include "probe/checks.h"
#include "probe/process.h"
#include "probe/switches.h"
#include "probe/threads.h"

namespace kautopsy::opencl {
namespace {

using ContextLives = HandleTable<cl_context, ContextLife>;
using QueueOwners = HandleTable<cl_command_queue, ContextLife>;

constexpr uint64_t quarantine_size = 32 * mebibyte;
constexpr size_t quarantine_count = 256;

struct Quarantined {
  cl_context context;
  uint64_t size;
  std::shared_ptr<void> reservation;  // letting go frees it
};

struct Quarantine {
  std::mutex mutex;
  std::deque<Quarantined> entries;
  uint64_t size = 0;
};

// A forked child has none of its parent's contexts, and does not know what they allocated.
struct HasMadeContext {};

std::atomic<bool> handles_come_unseen;

decltype(cl_icd_dispatch::clRetainContext) inner_retain_context;
decltype(cl_icd_dispatch::clReleaseContext) inner_release_context;

uint64_t key_of(const void* handle) { return reinterpret_cast<uint64_t>(handle); }

probe::Offence offence_in(std::string_view call, Cause cause, const probe::Grave& grave) {
  return {.cause = cause,
          .api = api_name,
          .call = std::string(call),
          .allocation = grave.allocation,
          .since = grave.released_at};
}

void empty_quarantine_of(cl_context context) {
  // Declared before the lock: freeing calls the driver.
  std::deque<Quarantined> all;
  auto& quarantine = probe::PerProcess<Quarantine>::get();
  const std::lock_guard lock(quarantine.mutex);
  all.swap(quarantine.entries);
  for (Quarantined& entry : all) {
    if (entry.context == context) {
      quarantine.size -= entry.size;
    } else {
      quarantine.entries.push_back(std::move(entry));
    }
  }
}

cl_int CL_API_CALL retain_context_life(cl_context context) {
  const cl_int status = inner_retain_context(context);
  if (status == CL_SUCCESS) guarded([&] { ContextLives::get().retain(context); });
  return status;
}

cl_int CL_API_CALL release_context_life(cl_context context) {
  guarded([&] {
    const auto life = ContextLives::get().release(context);
    if (!life) return;
    life->is_released = true;
    empty_quarantine_of(context);
  });
  return inner_release_context(context);
}

}  // namespace

bool ContextLife::is_closed() const {
  const bool has_no_queue = has_had_queue && queues == 0;
  // An interpreter's last collection lets go of some objects and not of others.
  if (probe::python_interpreter_address() != 0) return is_released && queues == 0;
  return is_released || has_no_queue;
}

void note_context_life(cl_context context) {
  probe::PerProcess<HasMadeContext>::get();
  ContextLives::get().add(context, std::make_shared<ContextLife>());
}

std::shared_ptr<ContextLife> life_of(cl_context context) { return ContextLives::get().find(context); }

void note_queue(cl_context context, cl_command_queue queue) {
  const auto life = life_of(context);
  if (!life) return;
  life->has_had_queue = true;
  ++life->queues;
  QueueOwners::get().add(queue, life);
}

void note_queue_released(cl_command_queue queue) {
  if (const auto life = QueueOwners::get().release(queue)) --life->queues;
}

std::shared_ptr<ClMemory> kept_by_view(cl_mem handle) {
  const auto grave = probe::grave_of(key_of(handle));
  const auto memory = grave ? grave->memory() : nullptr;
  return memory && !memory->life.is_released ? std::static_pointer_cast<ClMemory>(memory) : nullptr;
}

bool is_dangling(std::string_view call, cl_mem handle) {
  const auto grave = probe::grave_of(key_of(handle));
  if (!grave || grave->allocation->kind == AllocationKind::shared || !probe::checks_memory()) return false;
  const auto memory = grave->memory();
  const bool releases = call == "clReleaseMemObject";
  if (memory && !memory->life.is_released && !releases) return false;
  if (!memory && handles_come_unseen) {
    probe::unchecked("",
                     "a released buffer's handle was used, but an extension may have given it to a new one");
    return false;
  }
  probe::report_offence(offence_in(call, releases ? Cause::invalid_free : Cause::use_after_free, *grave));
  // A destructor callback may ask about its own handle, which the driver has not let go of yet.
  if (call.starts_with("clGet") && probe::this_thread().callback_depth > 0) return false;
  return !memory || releases || call == "clRetainMemObject";
}

void judge_pointer(std::string_view call, const void* pointer) {
  const auto grave = probe::grave_around(key_of(pointer));
  if (grave && probe::checks_memory()) probe::report_offence(offence_in(call, Cause::use_after_free, *grave));
}

bool is_invalid_free(std::string_view call, const void* pointer) {
  if (pointer == nullptr || probe::PerProcess<HasMadeContext>::peek() == nullptr) return false;
  const uint64_t address = key_of(pointer);
  const auto memory = find_shared_memory(pointer);
  if (memory && memory->allocation()->address == address) return false;
  std::optional<probe::Grave> grave =
      memory ? probe::Grave{memory->allocation()} : probe::grave_around(address);
  // What lies in quarantine is freed later, whether or not the checks are still on.
  if (!probe::checks_memory()) return !memory && grave;
  if (!grave) grave = probe::grave_of(address);
  if (grave && grave->allocation->kind != AllocationKind::shared) grave.reset();
  probe::Offence offence = offence_in(call, Cause::invalid_free, grave.value_or(probe::Grave{}));
  if (!grave || grave->allocation->address != address) offence.facts.freed_address = address;
  if (grave) offence.facts.object.begin = static_cast<int64_t>(grave->allocation->address - address);
  probe::report_offence(offence);
  return true;
}

void free_after_quarantine(cl_context context, const std::shared_ptr<ClMemory>& memory) {
  const Allocation& allocation = *memory->allocation();
  // Declared before the lock: freeing calls the driver.
  std::vector<Quarantined> evicted;
  const std::shared_ptr<void> reservation(probe::pointer_to<void>(allocation.address),
                                          [context](void* pointer) {
                                            probe::end_reservation(key_of(pointer));
                                            next.clSVMFree(context, pointer);
                                          });
  probe::judge_free_in_flight(*memory);
  probe::bury(allocation.address, *memory, true);
  if (allocation.size > quarantine_size || !life_of(context)) return;
  auto& quarantine = probe::PerProcess<Quarantine>::get();
  const std::lock_guard lock(quarantine.mutex);
  quarantine.entries.push_back({context, allocation.size, reservation});
  quarantine.size += allocation.size;
  while (quarantine.size > quarantine_size || quarantine.entries.size() > quarantine_count) {
    quarantine.size -= evicted.emplace_back(std::move(quarantine.entries.front())).size;
    quarantine.entries.pop_front();
  }
}

void note_extension(std::string_view function) {
  const auto has = [function](std::string_view part) {
    return function.find(part) != std::string_view::npos;
  };
  const bool makes_memory =
      has("Buffer") || has("Image") || has("Texture") || has("Surface") || has("Memory");
  if ((has("clCreate") || has("clImport")) && makes_memory && !has("CommandBuffer"))
    handles_come_unseen = true;
  if (has("clEnqueue") || has("clCommand")) probe::lose_sight_of_uses();
}

void hook_context_lives(cl_icd_dispatch& table) {
  inner_retain_context = std::exchange(table.clRetainContext, retain_context_life);
  inner_release_context = std::exchange(table.clReleaseContext, release_context_life);
}

}  // namespace kautopsy::opencl
