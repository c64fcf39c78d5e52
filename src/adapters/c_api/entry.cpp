#include "c_api/entry.h"

#include <cxxabi.h>
#include <fmt/core.h>
#include <unistd.h>

#include "base/error.h"
#include "base/printable.h"
#include "c_api/allocations.h"
#include "c_api/arguments.h"
#include "c_api/binaries.h"
#include "c_api/descriptions.h"
#include "c_api/devices.h"
#include "c_api/dumps.h"
#include "c_api/faults.h"
#include "c_api/launches.h"
#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::probe::api {
namespace {

constexpr size_t max_keys_at_once = size_t{1} << 24;

kautopsy_status failed(kautopsy_status status, const char* message) {
  library().set_error(message);
  return status;
}

// Turns a function that throws into one that returns a status.
template <auto Function, class... Arguments>
kautopsy_status guarded(Arguments... arguments) {
  const InApi in_api;
  try {
    Function(arguments...);
    return KAUTOPSY_OK;
  } catch (const Refusal& refusal) {
    return failed(refusal.status, refusal.what());
  } catch (const InputError& error) {
    return failed(KAUTOPSY_ERROR_CONFIG, error.what());
  } catch (const std::bad_alloc& error) {
    lose(error);
    return failed(KAUTOPSY_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    lose(error);
    return failed(KAUTOPSY_ERROR_SYSTEM, error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // the thread is being cancelled
  } catch (...) {
    return failed(KAUTOPSY_ERROR_SYSTEM, "a callback threw");
  }
}

void log_verbosely(const std::string& message) {
  say(fmt::format("process {}: {}", getpid(), printable(message)));
}

KnownTask known_task(const kautopsy_key* given) {
  const TaskKey key = key_from(*given);
  std::optional<KnownTask> known = task_table().find(key);
  if (!known) refuse_unknown(key);
  return std::move(*known);
}

void fill_block(Operator& task) {
  if (!task.block || !task.block->bytes.empty()) return;
  if (task.block->is_on_host || dumps_at_faults()) {
    task.block = reread(task.task_key.device, *task.block);
  } else {
    task.block->problem = "fault dumps were off";
  }
}

void attach_as_asked() {
  if (!start_recording()) throw Refusal(KAUTOPSY_ERROR_NOT_RECORDING, "recording could not start");
}

void add_binary_for(const void* code, size_t size, uint64_t* binary) {
  *binary = add_binary({static_cast<const char*>(code), size});
}

void record_task(const kautopsy_task* given) {
  Operator task = description_from(given);
  if (task.binary != 0) require_binary(task.binary);
  fill_block(task);
  const std::string line =
      is_verbose() ? fmt::format("recorded {} as {}, {}", task.title(), key_text(task.task_key),
                                 task.model != 0 ? fmt::format("in model {}", task.model) : "one-off")
                   : "";
  task_table().add(std::move(task));
  if (!line.empty()) log_verbosely(line);
}

void update_task(const kautopsy_key* key, const kautopsy_update* given) {
  const auto update = own_copy(given, offsetof(kautopsy_update, arguments), "kautopsy_update");
  KnownTask known = known_task(key);
  Operator& task = known.description;
  require(update.address_count == 0 ||
              (update.address_count == task.tensors.size() && update.addresses != nullptr),
          "an update needs an address for each of the task's tensors, or none");
  for (size_t index = 0; index < update.address_count; ++index)
    task.tensors[index].address = update.addresses[index];
  if (update.arguments != nullptr) {
    task.block = block_from(update.arguments);
  } else if (task.block && task.block->address != 0) {
    task.block->bytes.clear();
  }
  check_addresses(task);
  fill_block(task);
  task_table().replace(std::move(known));
  if (is_verbose()) log_verbosely(key_text(key_from(*key)) + " has new addresses");
}

void change_keys(uint64_t model, const kautopsy_key* from, const kautopsy_key* to, size_t count) {
  require_at_most(count, max_keys_at_once, "the number of keys");
  std::vector<TaskKey> old_keys;
  std::vector<TaskKey> new_keys;
  for (size_t index = 0; index < count; ++index) {
    old_keys.push_back(key_from(from[index]));
    new_keys.push_back(key_from(to[index]));
  }
  task_table().change_keys(model, old_keys, new_keys);
  for (size_t index = 0; index < count && is_verbose(); ++index)
    log_verbosely(fmt::format("{} is now {}", key_text(old_keys[index]), key_text(new_keys[index])));
}

void unload_model(uint64_t model) {
  const size_t count = task_table().unload(model);
  if (is_verbose()) log_verbosely(fmt::format("unloaded model {}; tasks forgotten: {}", model, count));
}

void find_task(const kautopsy_key* key, char* name, size_t size) {
  name[known_task(key).description.title().copy(name, size - 1)] = '\0';
}

void get_task(const kautopsy_key* key, size_t tensor_size, const kautopsy_task** task) {
  *task = new_description(known_task(key).description, tensor_size);
}

template <bool TellsAccesses>
void begin_launch(const kautopsy_key* given, uint64_t* launch, uint32_t* wanted) {
  const TaskKey key = key_from(*given);
  std::optional<KnownTask> known = task_table().find(key);
  if (!known) {
    unchecked("", "the runtime launched tasks that it had not described while recording was on");
    refuse_unknown(key);
  }
  *wanted = launches().begin(std::move(*known), TellsAccesses, *launch);
}

void deliver(uint64_t launch, const kautopsy_chunk* given) {
  const auto chunk = own_copy(given, offsetof(kautopsy_chunk, size) + sizeof(size_t), "kautopsy_chunk");
  require(chunk.moment == KAUTOPSY_BEFORE || chunk.moment == KAUTOPSY_AFTER,
          "a chunk's moment is KAUTOPSY_BEFORE or KAUTOPSY_AFTER");
  require(chunk.data != nullptr || chunk.size == 0, "the chunk's data is NULL");
  launches().deliver(launch, chunk);
}

void submit_accesses(uint64_t launch, const kautopsy_accesses* batch) { launches().submit(launch, batch); }

void end_launch(uint64_t launch) { launches().end(launch); }

void push_named_range(const char* name) { push_range(text_from(name, "the range's name")); }

void set_switches_to(uint32_t switches, int on) { set_switches(switches, on != 0); }

void start_dump_from(const char* path) { start_dump(text_from(path, "the config file's path")); }

uint32_t get_switches() {
  try {
    return switches_now();
  } catch (const std::exception& error) {
    lose(error);
    return KAUTOPSY_SWITCH_RECORDING;
  }
}

constexpr Entry entry_table{.struct_size = sizeof(Entry),
                            .attach = guarded<attach_as_asked>,
                            .post_switches = guarded<post_switches>,
                            .describe_device = guarded<describe_device>,
                            .add_binary = guarded<add_binary_for>,
                            .remove_binary = guarded<remove_binary>,
                            .record_task = guarded<record_task>,
                            .update_task = guarded<update_task>,
                            .change_keys = guarded<change_keys>,
                            .unload_model = guarded<unload_model>,
                            .find_task = guarded<find_task>,
                            .begin_launch = guarded<begin_launch<false>>,
                            .deliver = guarded<deliver>,
                            .end_launch = guarded<end_launch>,
                            .report_fault = guarded<report_fault>,
                            .set_step = guarded<set_step>,
                            .push_range = guarded<push_named_range>,
                            .pop_range = guarded<pop_range>,
                            .get_switches = get_switches,
                            .set_switches = guarded<set_switches_to>,
                            .start_dump = guarded<start_dump_from>,
                            .end_dump = guarded<end_dump>,
                            .declare_allocation = guarded<declare_allocation>,
                            .free_allocation = guarded<free_allocation>,
                            .begin_checked_launch = guarded<begin_launch<true>>,
                            .submit_accesses = guarded<submit_accesses>,
                            .get_task = guarded<get_task>,
                            .free_task = guarded<free_description>};

}  // namespace
}  // namespace kautopsy::probe::api

const kautopsy::probe::api::Entry* kautopsy_probe_entry(const kautopsy::probe::api::Library* library) {
  using namespace kautopsy::probe::api;
  connect(*library, entry_table);
  return &entry_table;
}
