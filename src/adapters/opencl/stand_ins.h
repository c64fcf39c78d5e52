// An inspected launch gives the program the event of our last readout, so that whatever the program orders
// after the launch comes after that readout too. Asked about itself, the event answers for the launch.
#pragma once

#include <span>
#include <vector>

#include "opencl/layer.h"

namespace kautopsy::opencl {

// Gives the program a reference to `stand_in`.
void add_stand_in(cl_event stand_in, cl_event launch);

// These keep the table in step with the program's references.
void retain_stand_in(cl_event event);
void release_stand_in(cl_event event);

// The launches that some of these stand in for. Whoever waits for a stand-in must wait for its launch too:
// on some drivers a readout completes behind a launch that has failed, and would hide that.
std::vector<cl_event> launches_behind(std::span<const cl_event> events);

// Each is the driver's call for any other event.
cl_int wait_with_launches(cl_uint count, const cl_event* events);
cl_int event_info(cl_event event, cl_event_info name, size_t capacity, void* value, size_t* size);
cl_int CL_API_CALL event_profiling_info(cl_event event, cl_profiling_info name, size_t capacity, void* value,
                                        size_t* size);
using EventCallback = void(CL_CALLBACK*)(cl_event, cl_int, void*);
cl_int set_event_callback(cl_event event, cl_int status, EventCallback callback, void* data);

}  // namespace kautopsy::opencl
