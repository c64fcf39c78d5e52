// The functions of kautopsy.h. Each checks its pointers, and calls the probe if that records.
#include <kautopsy/kautopsy.h>

#include <atomic>
#include <cstddef>
#include <new>

#include "c_api/library/call_scope.h"
#include "c_api/library/errors.h"
#include "c_api/library/loader.h"
#include "c_api/library/subscribers.h"

using namespace kautopsy::library;

namespace {

// For a recording that begins later.
std::atomic<uint64_t> last_step;
std::atomic<bool> has_step;
// They are the outermost, since recording never stops.
thread_local uint64_t unrecorded_ranges;
thread_local uint64_t recorded_ranges;

template <auto Function, class... Arguments>
kautopsy_status forward(Arguments... arguments) {
  const Entry* entry = recording();
  if (entry == nullptr) return KAUTOPSY_OK;
  const CallScope scope;
  return (entry->*Function)(arguments...);
}

// `kautopsy run` may be of an older release, whose probe has no checks.
const Entry* recording_with_checks() {
  const Entry* entry = recording();
  return entry != nullptr && entry->struct_size > offsetof(Entry, submit_accesses) ? entry : nullptr;
}

template <auto Function, class... Arguments>
kautopsy_status forward_to_checks(Arguments... arguments) {
  return recording_with_checks() != nullptr ? forward<Function>(arguments...) : KAUTOPSY_OK;
}

kautopsy_status invalid(const char* message) { return fail(KAUTOPSY_ERROR_INVALID_ARGUMENT, message); }

kautopsy_status not_recording() {
  return fail(KAUTOPSY_ERROR_NOT_RECORDING, "nothing is recorded: use `kautopsy run`, or start a dump");
}

kautopsy_status no_memory() { return fail(KAUTOPSY_ERROR_OUT_OF_MEMORY, "out of memory"); }

template <class T>
bool is_missing(const T* versioned) {
  return versioned == nullptr || versioned->struct_size == 0;
}

kautopsy_status with_subscribers_told(kautopsy_status status) {
  const CallScope scope;
  if (status == KAUTOPSY_OK) call_subscribers();
  return status;
}

}  // namespace

uint32_t kautopsy_api_version() { return KAUTOPSY_API_VERSION; }

kautopsy_status kautopsy_describe_device(const kautopsy_device* device) {
  if (is_missing(device)) return invalid("the device is NULL or has no struct_size");
  return forward<&Entry::describe_device>(device);
}

kautopsy_status kautopsy_add_binary(const void* code, size_t size, uint64_t* binary) {
  if (binary != nullptr) *binary = 0;
  if (code == nullptr || size == 0 || binary == nullptr)
    return invalid("the code is NULL or empty, or the place for its handle is NULL");
  return forward<&Entry::add_binary>(code, size, binary);
}

kautopsy_status kautopsy_remove_binary(uint64_t binary) {
  return binary != 0 ? forward<&Entry::remove_binary>(binary) : KAUTOPSY_OK;
}

kautopsy_status kautopsy_record_task(const kautopsy_task* task) {
  if (is_missing(task)) return invalid("the task is NULL or has no struct_size");
  return forward<&Entry::record_task>(task);
}

kautopsy_status kautopsy_update_task(const kautopsy_key* key, const kautopsy_update* update) {
  if (key == nullptr) return invalid("the key is NULL");
  if (is_missing(update)) return invalid("the update is NULL or has no struct_size");
  return forward<&Entry::update_task>(key, update);
}

kautopsy_status kautopsy_change_keys(uint64_t model, const kautopsy_key* from, const kautopsy_key* to,
                                     size_t count) {
  if (count > 0 && (from == nullptr || to == nullptr)) return invalid("a list of keys is NULL");
  return forward<&Entry::change_keys>(model, from, to, count);
}

kautopsy_status kautopsy_unload_model(uint64_t model) { return forward<&Entry::unload_model>(model); }

kautopsy_status kautopsy_find_task(const kautopsy_key* key, char* name, size_t size) {
  if (name == nullptr || size == 0) return invalid("there is no room for the name");
  *name = '\0';
  if (key == nullptr) return invalid("the key is NULL");
  return recording() != nullptr ? forward<&Entry::find_task>(key, name, size) : not_recording();
}

kautopsy_status kautopsy_get_task(const kautopsy_key* key, size_t tensor_size, const kautopsy_task** task) {
  if (task != nullptr) *task = nullptr;
  if (key == nullptr || task == nullptr) return invalid("the key or the place for the task is NULL");
  const Entry* entry = recording();
  if (entry == nullptr) return not_recording();
  if (entry->struct_size <= offsetof(Entry, free_task))
    return fail(KAUTOPSY_ERROR_SYSTEM, "the kautopsy that records is too old to give tasks back");
  return forward<&Entry::get_task>(key, tensor_size, task);
}

kautopsy_status kautopsy_free_task(const kautopsy_task* task) {
  return task != nullptr ? forward<&Entry::free_task>(task) : KAUTOPSY_OK;
}

kautopsy_status kautopsy_begin_launch(const kautopsy_key* key, uint64_t* launch, uint32_t* wanted) {
  uint32_t unasked = 0;
  if (wanted != nullptr) *wanted = 0;
  if (launch != nullptr) *launch = 0;
  if (key == nullptr || launch == nullptr) return invalid("the key or the place for the handle is NULL");
  return forward<&Entry::begin_launch>(key, launch, wanted != nullptr ? wanted : &unasked);
}

kautopsy_status kautopsy_deliver(uint64_t launch, const kautopsy_chunk* chunk) {
  if (is_missing(chunk)) return invalid("the chunk is NULL or has no struct_size");
  return launch != 0 ? forward<&Entry::deliver>(launch, chunk) : KAUTOPSY_OK;
}

kautopsy_status kautopsy_end_launch(uint64_t launch) {
  return launch != 0 ? forward<&Entry::end_launch>(launch) : KAUTOPSY_OK;
}

kautopsy_status kautopsy_declare_allocation(const kautopsy_allocation* allocation) {
  if (is_missing(allocation)) return invalid("the allocation is NULL or has no struct_size");
  return forward_to_checks<&Entry::declare_allocation>(allocation);
}

kautopsy_status kautopsy_free_allocation(const kautopsy_allocation* allocation) {
  if (is_missing(allocation)) return invalid("the allocation is NULL or has no struct_size");
  return forward_to_checks<&Entry::free_allocation>(allocation);
}

kautopsy_status kautopsy_begin_checked_launch(const kautopsy_key* key, uint64_t* launch, uint32_t* wanted) {
  if (wanted != nullptr) *wanted = 0;
  if (launch != nullptr) *launch = 0;
  if (key == nullptr || launch == nullptr || wanted == nullptr)
    return invalid("the key, the place for the handle or that for what is wanted is NULL");
  return recording_with_checks() != nullptr ? forward<&Entry::begin_checked_launch>(key, launch, wanted)
                                            : forward<&Entry::begin_launch>(key, launch, wanted);
}

kautopsy_status kautopsy_submit_accesses(uint64_t launch, const kautopsy_accesses* batch) {
  if (is_missing(batch)) return invalid("the batch is NULL or has no struct_size");
  return launch != 0 ? forward_to_checks<&Entry::submit_accesses>(launch, batch) : KAUTOPSY_OK;
}

kautopsy_status kautopsy_report_fault(const kautopsy_fault* fault) {
  if (is_missing(fault)) return invalid("the fault is NULL or has no struct_size");
  return forward<&Entry::report_fault>(fault);
}

kautopsy_status kautopsy_set_step(uint64_t step) {
  last_step = step;
  has_step = true;
  return forward<&Entry::set_step>(step);
}

kautopsy_status kautopsy_push_range(const char* name) {
  if (name == nullptr) return invalid("the range's name is NULL");
  const Entry* entry = recording();
  const kautopsy_status status = entry != nullptr ? forward<&Entry::push_range>(name) : KAUTOPSY_OK;
  if (status == KAUTOPSY_OK) ++(entry != nullptr ? recorded_ranges : unrecorded_ranges);
  return status;
}

kautopsy_status kautopsy_pop_range() {
  if (recorded_ranges > 0) {
    --recorded_ranges;
    return forward<&Entry::pop_range>();
  }
  if (unrecorded_ranges == 0) return fail(KAUTOPSY_ERROR_OUT_OF_ORDER, "this thread has no open range");
  --unrecorded_ranges;
  return KAUTOPSY_OK;
}

uint32_t kautopsy_get_switches() {
  const Entry* entry = recording();
  if (entry == nullptr) return 0;
  const CallScope scope;
  return entry->get_switches();
}

kautopsy_status kautopsy_set_switches(uint32_t switches, int on) {
  if (recording() == nullptr) return not_recording();
  return with_subscribers_told(forward<&Entry::set_switches>(switches, on));
}

kautopsy_status kautopsy_start_dump(const char* config_path) {
  if (config_path == nullptr) return invalid("the config file's path is NULL");
  const CallScope scope;
  const Entry* entry = recording() != nullptr ? recording() : loaded_probe();
  if (entry == nullptr) return KAUTOPSY_ERROR_SYSTEM;
  if (const kautopsy_status status = entry->start_dump(config_path); status != KAUTOPSY_OK) return status;
  // Again if another thread set a step meanwhile, whose own call may have come before ours.
  for (bool is_stale = has_step; is_stale;) {
    const uint64_t step = last_step;
    entry->set_step(step);
    is_stale = step != last_step;
  }
  return with_subscribers_told(KAUTOPSY_OK);
}

kautopsy_status kautopsy_end_dump() { return with_subscribers_told(forward<&Entry::end_dump>()); }

kautopsy_status kautopsy_subscribe(kautopsy_switch_function callback, void* user, uint64_t* subscription) {
  if (callback == nullptr || subscription == nullptr)
    return invalid("the callback or the place for the handle is NULL");
  if (const kautopsy_status status = forward<&Entry::post_switches>(); status != KAUTOPSY_OK) return status;
  const CallScope scope;
  try {
    subscribe(callback, user, *subscription);
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
  return KAUTOPSY_OK;
}

kautopsy_status kautopsy_unsubscribe(uint64_t subscription) {
  try {
    return unsubscribe(subscription) ? KAUTOPSY_OK
                                     : fail(KAUTOPSY_ERROR_UNKNOWN_HANDLE, "there is no such subscription");
  } catch (const std::bad_alloc&) {
    return no_memory();
  }
}
