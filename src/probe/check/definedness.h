// Which bytes of a buffer nothing has defined. The host keeps ranges until a twin needs them; from then on
// the device has a byte for each, and transfers are repeated on those. Whatever cannot be followed counts as
// defined. All of it is thread-safe.
#pragma once

#include "probe/checks.h"
#include "probe/task.h"

namespace kautopsy::probe {

// Call it before the program has the memory.
void follow_definedness(Memory& memory);
// From now on, all counts as defined.
void stop_following_definedness();

bool may_be_undefined(Memory& memory);

struct UndefinedBytes {
  BufferRef marks;  // for all of the memory's root; null if it is not followed
  bool lacks_room = false;
  TaskRef last_writer;
};

// `writer` is the launch, if it may write to the memory. Unless that may `spread` undefined bytes, memory
// without any gets no marks.
UndefinedBytes undefined_bytes_of(Memory& memory, const TaskRef& writer, bool spreads, ShadowDevice& device);

}  // namespace kautopsy::probe
