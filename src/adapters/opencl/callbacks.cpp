#include "opencl/callbacks.h"

#include "opencl/layer.h"

namespace kautopsy::opencl {
namespace {

template <auto Entry, class Handle>
cl_int CL_API_CALL set_destructor_callback(Handle handle, void(CL_CALLBACK* callback)(Handle, void*),
                                           void* data) {
  return (next.*Entry)(handle, wrap_with<ProgramCallback>(callback), data);
}

cl_int CL_API_CALL set_event_callback(cl_event event, cl_int status,
                                      void(CL_CALLBACK* callback)(cl_event, cl_int, void*), void* data) {
  return next.clSetEventCallback(event, status, wrap_with<ProgramCallback>(callback), data);
}

}  // namespace

void hook_callbacks(cl_icd_dispatch& table) {
  table.clSetEventCallback = set_event_callback;
  table.clSetMemObjectDestructorCallback =
      set_destructor_callback<&cl_icd_dispatch::clSetMemObjectDestructorCallback>;
  table.clSetContextDestructorCallback =
      set_destructor_callback<&cl_icd_dispatch::clSetContextDestructorCallback>;
}

}  // namespace kautopsy::opencl
