// The tensors of one chosen launch, while their chunks arrive. Thread-safe.
#pragma once

#include <kautopsy/kautopsy.h>

#include <mutex>

#include "model/operator.h"
#include "probe/readouts.h"
#include "probe/task.h"

namespace kautopsy::probe::api {

// For a launch that was not judged. `error` is the incident of its overflow, or 0.
void note_unjudged_outputs(const TaskRef& launch, const Operator& task, Id error);

// A launch has ended without that or a judgement, so any memory may have been written.
void note_unfollowed_launch();

class Delivery {
 public:
  Delivery(TaskRef launch, Ref<Operator> task, Wants wants);

  // KAUTOPSY_BEFORE, KAUTOPSY_AFTER, both or neither.
  uint32_t wanted() const;
  void add(const kautopsy_chunk& chunk);
  // Records and judges what has arrived, once. It returns when that is done, whichever thread does it.
  // `error` is the incident of the launch's overflow, or 0.
  void close(Id error);

 private:
  // One tensor at one moment.
  struct Slot {
    std::mutex mutex;
    std::optional<Depth> depth;  // if it is wanted
    bool is_closed = false;
    uint64_t received = 0;
    std::unique_ptr<ReadingInPieces> arriving;
    std::shared_ptr<void> file_ticket;
    std::shared_ptr<const Reading> reading;
  };

  Slot& slot(size_t tensor, uint32_t moment) {
    return slots_[(2 * tensor) + (moment == KAUTOPSY_AFTER ? 1 : 0)];
  }
  void judge(Id error);
  static void open(Slot& slot, const Tensor& tensor);
  static void finish(Slot& slot, const Tensor& tensor);
  std::shared_ptr<const Reading> take(size_t tensor, uint32_t moment);

  const TaskRef launch_;
  const Ref<Operator> task_;
  const Wants wants_;
  std::vector<Slot> slots_;
  std::mutex closing_;
  bool is_closed_ = false;
};

}  // namespace kautopsy::probe::api
