// After each task the device writes the next number to its stream's mark, which so tells how far it has come.
#pragma once

#include <optional>

#include "cuda/contexts.h"
#include "probe/task.h"

namespace kautopsy::cuda {

class MarkedStream {
 public:
  MarkedStream(CUstream handle, ContextRef context);

  Context& context() const { return *context_; }
  const probe::StreamRef& live() const { return live_; }

  // Call these two around a task's call. They return what the mark shows once the task may run, and once it
  // has.
  uint32_t begin_task(CUstream handle);
  uint32_t end_task(CUstream handle);
  // It was given something that has no marks, so the end of one task is not the start of the next.
  void interrupt();

  bool has_reached(uint32_t number) const { return static_cast<int32_t>(mark_.value() - number) >= 0; }
  // False once the driver has refused a mark.
  bool has_marks() const { return has_marks_; }
  bool has_work() const { return has_marks_ && !has_reached(written_) && context_->health == Health::well; }
  // Whether it has work, and has ended none since the last call.
  bool is_stalled();

 private:
  uint32_t write_mark(CUstream handle);
  void count_own_work();

  ContextRef context_;
  probe::StreamRef live_;
  Mark mark_;
  // Of the context's counts; null for a stream that does not block.
  std::atomic<uint64_t>* own_side_ = nullptr;
  const std::atomic<uint64_t>* other_side_ = nullptr;
  std::atomic<uint64_t> other_side_seen_ = 0;
  probe::Mutex writing_;
  std::atomic<uint32_t> written_ = 0;
  std::atomic<bool> is_interrupted_ = true;
  std::atomic<bool> has_marks_ = true;
  std::atomic<uint32_t> last_seen_ = 0;
};
using MarkedStreamRef = std::shared_ptr<MarkedStream>;

// Where a call's work goes. It has neither a stream nor a capture if the driver is about to refuse the call.
struct Destination {
  MarkedStreamRef stream;
  bool is_captured = false;
};
Destination destination_of(CUstream handle);

void interrupt_stream(CUstream handle) noexcept;
void interrupt_all_streams();

std::optional<uint64_t> stream_id(CUstream handle);
void forget_stream(uint64_t id);
void forget_streams_of(const Context& context);
bool is_any_stream_stalled();
bool has_work(const Context& context);

}  // namespace kautopsy::cuda
