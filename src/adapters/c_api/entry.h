// How libkautopsy.so calls the probe. The two may come from different installations, since a program that is
// linked to one can run under another's `kautopsy run`. So these are C types, and only ever appended to.
#pragma once

#include <kautopsy/kautopsy.h>

namespace kautopsy::probe::api {

struct Entry;

struct Library {
  size_t struct_size;
  void (*set_error)(const char* message);
  void (*note_recording)(const Entry* entry);
  // Queues the switches for the subscribers. It calls none of them.
  void (*post_switches)(uint32_t switches);
  void (*call_subscribers)();
};

// The library has checked that the pointers are not null, and has dealt with handles that are 0.
struct Entry {
  size_t struct_size;
  // Begins to record, as the environment asks.
  kautopsy_status (*attach)();
  // Posts the switches as they are now. Every change posts them too.
  kautopsy_status (*post_switches)();
  decltype(&kautopsy_describe_device) describe_device;
  decltype(&kautopsy_add_binary) add_binary;
  decltype(&kautopsy_remove_binary) remove_binary;
  decltype(&kautopsy_record_task) record_task;
  decltype(&kautopsy_update_task) update_task;
  decltype(&kautopsy_change_keys) change_keys;
  decltype(&kautopsy_unload_model) unload_model;
  decltype(&kautopsy_find_task) find_task;
  decltype(&kautopsy_begin_launch) begin_launch;
  decltype(&kautopsy_deliver) deliver;
  decltype(&kautopsy_end_launch) end_launch;
  decltype(&kautopsy_report_fault) report_fault;
  decltype(&kautopsy_set_step) set_step;
  decltype(&kautopsy_push_range) push_range;
  decltype(&kautopsy_pop_range) pop_range;
  decltype(&kautopsy_get_switches) get_switches;
  decltype(&kautopsy_set_switches) set_switches;
  decltype(&kautopsy_start_dump) start_dump;
  decltype(&kautopsy_end_dump) end_dump;
  // From version 2 on.
  decltype(&kautopsy_declare_allocation) declare_allocation;
  decltype(&kautopsy_free_allocation) free_allocation;
  decltype(&kautopsy_begin_checked_launch) begin_checked_launch;
  decltype(&kautopsy_submit_accesses) submit_accesses;
  // From version 3 on.
  decltype(&kautopsy_get_task) get_task;
  decltype(&kautopsy_free_task) free_task;
};

}  // namespace kautopsy::probe::api

// It starts nothing. Both tables stay valid for ever.
extern "C" const kautopsy::probe::api::Entry* kautopsy_probe_entry(
    const kautopsy::probe::api::Library* library);
