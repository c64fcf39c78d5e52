// The commands on shadows that go before one command of the program's.
#pragma once

#include "opencl/command.h"
#include "probe/checks.h"

namespace kautopsy::opencl {

// Null for null.
cl_mem handle_of(const probe::BufferRef& buffer);

class ShadowCommands : public probe::ShadowDevice {
 public:
  // It must be recorded.
  explicit ShadowCommands(Command& command) : command_(command) {}

  probe::DeviceLimits limits() override;
  probe::BufferRef create(uint64_t size, char* contents) override;
  bool zero(probe::DeviceBuffer& buffer, const probe::Area& region) override;
  bool copy(probe::DeviceBuffer& from, const probe::Area& source, probe::DeviceBuffer& to,
            const probe::Area& target) override;
  std::shared_ptr<probe::Work> read(probe::DeviceBuffer& buffer, const probe::Area& region,
                                    char* destination) override;

 private:
  template <class Entry, class... Arguments>
  bool enqueue(Entry entry, Arguments... arguments);

  Command& command_;
};

// For a command that may write to all of its memory, unseen by initcheck.
void define_memory_of(Command& command);

}  // namespace kautopsy::opencl
