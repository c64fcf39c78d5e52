// The loader layer. A hook passes the program's call on unchanged, and records beside it.
#pragma once

#include <exception>
#include <string_view>

#include "opencl/cl.h"
#include "probe/probe.h"

namespace kautopsy::opencl {

// The next layer down, or the driver. Calls made through it are not recorded.
extern cl_icd_dispatch next;

const probe::Runtime& runtime();

// Lets the runtime tell this platform's code from the program's.
void note_driver_of(cl_platform_id platform);
// Its path; empty if that is not known.
std::string driver_library_of(cl_platform_id platform);

using probe::guarded;

// The errors with which drivers are known to report a device fault from a later call.
bool may_follow_fault(cl_int code);

// Answers a clGet...Info call with a string.
cl_int answer(const std::string& text, size_t capacity, void* value, size_t* size);

// Each replaces the entries that its file deals with.
void hook_callbacks(cl_icd_dispatch& table);
void hook_contexts(cl_icd_dispatch& table);
void hook_context_lives(cl_icd_dispatch& table);  // after hook_contexts
void hook_events(cl_icd_dispatch& table);
void hook_extensions(cl_icd_dispatch& table);
void hook_kernels(cl_icd_dispatch& table);
void hook_launches(cl_icd_dispatch& table);
void hook_memory(cl_icd_dispatch& table);
void hook_programs(cl_icd_dispatch& table);
void hook_queues(cl_icd_dispatch& table);
void hook_transfers(cl_icd_dispatch& table);

}  // namespace kautopsy::opencl
