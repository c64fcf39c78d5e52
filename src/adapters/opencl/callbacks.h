#pragma once

#include "opencl/layer.h"
#include "opencl/trampolines.h"
#include "probe/checks.h"
#include "probe/probe.h"

namespace kautopsy::opencl {

// Marks the program's code while a driver runs it: a crash there is the host's, and waiting could deadlock.
struct ProgramCallback {
  static constexpr size_t capacity = 32;

  template <class Function, class... Arguments>
  static void call(Function function, Arguments... arguments) {
    const probe::InCallback in_callback;
    guarded(probe::judge_all_uploads);
    function(arguments...);
  }
};

}  // namespace kautopsy::opencl
