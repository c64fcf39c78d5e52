// The checks of commands that are no launches. They are for the thread that runs commands.
#pragma once

#include "simulator/threads/findings.h"

namespace kautopsy::threads {

class TransferCheck {
 public:
  TransferCheck(TurnRef turn, ToolSet tools, Findings& findings)
      : turn_(std::move(turn)), tools_(tools), findings_(&findings) {}

  // For one row. A region is null for the host's own memory.
  void copy(Region* to, uint64_t target, Region* from, uint64_t source, uint64_t size);
  void fill(Region& region, uint64_t target, uint64_t size);
  // Blames the launches that use it, and are not ordered before this command.
  void release(Region& region);

 private:
  void touch(Region& region, uint64_t begin, uint64_t size, bool writes);
  void judge_readback(Region& region, const ByteState* states, uint64_t source, uint64_t size);

  TurnRef turn_;
  ToolSet tools_;
  Findings* findings_;
};

}  // namespace kautopsy::threads
