// One launch with all that it needs to run again. Enumerators are stored in captures: append only.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/definitions.h"

namespace kautopsy {

enum class Fidelity : uint8_t {
  missing,
  original,           // as it was before the launch
  maybe_overwritten,  // saved after the launch had started
  not_read,           // by the launch, so only its output is saved
};

// The contents of an allocation that is no view of another. Arguments that alias share one.
struct Storage {
  Id allocation = 0;
  Fidelity fidelity = Fidelity::missing;
  std::string input_blob;
  std::string output_blob;  // after a launch that completed
  std::string problem;      // why it is missing
};

enum class CaptureReason : uint8_t { requested, fault, hang, nonfinite, violation };

struct Capture {
  Id task = 0;
  CaptureReason reason = CaptureReason::requested;
  uint64_t timeout_ms = 0;
  std::vector<Storage> storages;
};

}  // namespace kautopsy
