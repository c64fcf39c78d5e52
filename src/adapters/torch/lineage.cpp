#include "torch/lineage.h"

#include "probe/threads.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {

std::vector<TraceRef> Lineage::origins(void* storage, probe::Range span, Special value) const {
  constexpr size_t most = 16;
  std::vector<TraceRef> found;
  const auto record = records_.find(storage);
  if (record == records_.end()) return found;
  record->second.provenance.for_each(span, value, [&](probe::Range, const probe::ValueOriginRef& origin) {
    const auto trace = std::static_pointer_cast<const Trace>(origin);
    if (trace && (found.size() < most || trace->is_followed()) && std::ranges::count(found, trace) == 0)
      found.push_back(trace);
  });
  return found;
}

bool Lineage::holds(void* storage, const TraceRef& origin) const {
  return std::ranges::any_of(probe::specials, [&](Special value) {
    return std::ranges::count(origins(storage, {0, UINT64_MAX}, value), origin) > 0;
  });
}

void Lineage::assign(const StorageRef& storage, probe::Range span, Special value, const TraceRef& origin) {
  Record& record = records_[storage.get()];
  record.storage = storage;
  record.provenance.assign(span, value, origin);
  is_empty_ = false;
}

void Lineage::clear(void* storage, probe::Range span, uint64_t storage_size) {
  const auto record = records_.find(storage);
  if (record == records_.end()) return;
  if (span.size() < storage_size) {
    record->second.provenance.assign(span, nullptr);
    return;
  }
  records_.erase(record);
  is_empty_ = records_.empty();
}

void Lineage::note_error(TraceRef origin, std::optional<uint64_t> step) {
  if (origin->error == 0) return;
  error_ = std::move(origin);
  error_step_ = step;
}

void Lineage::sweep(uint64_t queued, uint64_t judged) {
  constexpr size_t least = 64;
  if (records_.size() < next_sweep_) return;
  size_t alive = 0;
  for (auto& [storage, record] : records_) {
    if (!record.needed_until && !services().storage_is_alive(storage)) record.needed_until = queued;
    alive += record.needed_until ? 0 : 1;
  }
  std::erase_if(records_,
                [&](const auto& entry) { return entry.second.needed_until.value_or(UINT64_MAX) <= judged; });
  next_sweep_ = least + records_.size() + alive;
  is_empty_ = records_.empty();
}

void Lineage::forget_all() {
  records_.clear();
  is_empty_ = true;
}

Lineage& lineage() { return probe::PerProcess<Lineage>::get(); }

}  // namespace kautopsy::pytorch
