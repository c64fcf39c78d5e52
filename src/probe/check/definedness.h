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
bool may_be_undefined(Memory& memory, const Area& region);
// Null if there is none, or if the memory is not followed.
TaskRef last_writer_of(Memory& memory);

// A kernel's parameter, whose type tells which bytes of the buffer are padding.
struct TypedUse {
  TaskRef launch;
  uint32_t parameter = 0;
  int64_t origin = 0;  // where in the root it points
};

// The newest few are kept, and copies pass them on.
void note_typed_use(Memory& memory, TypedUse use);
std::vector<TypedUse> typed_uses_of(Memory& memory);

struct UndefinedBytes {
  BufferRef marks;  // for all of the memory's root; null if it is not followed
  bool lacks_room = false;
  TaskRef last_writer;
};

// `writer` is the launch, if it may write to the memory. Unless that may `spread` undefined bytes, memory
// without any gets no marks.
UndefinedBytes undefined_bytes_of(Memory& memory, const TaskRef& writer, bool spreads, ShadowDevice& device);

}  // namespace kautopsy::probe
