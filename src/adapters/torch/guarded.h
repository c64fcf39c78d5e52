#pragma once

#include "probe/probe.h"
#include "probe/process.h"

namespace kautopsy::pytorch {

// Nothing may be thrown at the bridge or at Python.
template <class Action>
auto guarded(const Action& action) noexcept -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    probe::lose(error);
    return decltype(action())();
  }
}

}  // namespace kautopsy::pytorch
