// Where the values that are not finite in each storage came from. All of it needs provenance_mutex().
#pragma once

#include <unordered_map>

#include "torch/readouts.h"

namespace kautopsy::pytorch {

// Every origin here is one of these.
struct Trace : probe::ValueOrigin {
  bool is_expected = false;  // by the program's loss scaling
  bool is_pending = false;   // it is an error unless the rest of its derivative masks it

  bool is_junk() const { return source == Source::unwritten || source == Source::poison; }
  bool is_followed() const { return error != 0 || is_pending; }
};
using TraceRef = std::shared_ptr<const Trace>;

class Lineage {
 public:
  // This one needs no lock.
  bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }

  std::vector<TraceRef> origins(void* storage, probe::Range span, Special value) const;
  bool holds(void* storage, const TraceRef& origin) const;
  void assign(const StorageRef& storage, probe::Range span, Special value, const TraceRef& origin);
  // All of the span has been seen to be finite.
  void clear(void* storage, probe::Range span, uint64_t storage_size);

  // The last error that the step has made or spread; null if there is none.
  TraceRef error_in(std::optional<uint64_t> step) const { return step == error_step_ ? error_ : nullptr; }
  void note_error(TraceRef origin, std::optional<uint64_t> step);

  // Now and then, forgets the storages that have gone, once all operations that were queued by then are
  // judged.
  void sweep(uint64_t queued, uint64_t judged);
  void forget_all();

 private:
  struct Record {
    StorageRef storage;
    probe::Provenance provenance{nullptr};
    std::optional<uint64_t> needed_until;  // once its storage has gone
  };

  std::unordered_map<void*, Record> records_;
  std::atomic<bool> is_empty_ = true;
  size_t next_sweep_ = 0;
  TraceRef error_;
  std::optional<uint64_t> error_step_;
};

Lineage& lineage();

}  // namespace kautopsy::pytorch
