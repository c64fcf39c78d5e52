// The provenance of memory that is not the probe's own.
#include <algorithm>
#include <unordered_map>

#include "probe/blocks.h"
#include "probe/inspect/fates.h"

namespace kautopsy::probe {

// Guarded by provenance_mutex().
struct Lineage::State {
  struct Record {
    std::shared_ptr<void> holder;
    Provenance provenance{nullptr};
    std::optional<uint64_t> needed_until;  // once its holder has gone
    bool has_been_awaited = false;
  };

  std::unordered_map<uint64_t, Record> records;
  Fates fates;
  size_t next_sweep = 0;
  ValueOriginRef last_error;
  std::optional<uint64_t> step_of_last_error;
  BlockChange block_change;
};

Lineage::Lineage() : state_(std::make_unique<State>()) {}

Lineage::~Lineage() = default;

Provenance& Lineage::provenance_of(const MemoryRef& memory) {
  State::Record& record = state_->records[memory.key];
  record.holder = memory.holder;
  is_empty_ = false;
  return record.provenance;
}

void Lineage::clear(const MemoryRef& memory, Range range) {
  const auto record = state_->records.find(memory.key);
  if (record == state_->records.end()) return;
  if (range.size() < memory.size) {
    record->second.provenance.assign(range, nullptr);
    return;
  }
  state_->fates.forget(memory.key);
  state_->records.erase(record);
  is_empty_ = state_->records.empty();
}

// The host may write there next, which must not pass for the spread of an old error.
void Lineage::update_output(const Operand& output, const TaskRef& launch) {
  if (!output.memory || !is_written(output.tensor.role) || !is_floating(output.tensor.dtype)) return;
  const auto& after = output.after;
  const bool is_whole = after && after->contents.statistics && !after->contents.is_unfinished;
  if (has_nonfinite(after)) {
    for (const Special value : specials) {
      if (is_whole && output.is_dense && after->count(value) == 0)
        provenance_of(*output.memory).assign(range_of(output), value, nullptr);
    }
  } else if (!is_whole) {
    provenance_of(*output.memory)
        .assign(range_of(output), std::make_shared<ValueOrigin>(ValueOrigin{Source::uninspected, launch}));
  } else if (output.is_dense) {
    clear(*output.memory, range_of(output));
  }
}

std::shared_ptr<Accusation> Lineage::judge(Inspected& inspected) {
  const bool is_late = inspected.circumstances.has_late_results;
  const std::optional<uint64_t> step = inspected.launch->step;
  NonfiniteFindings findings(inspected);
  std::unique_lock lock(provenance_mutex());
  if (state_->block_change.has_happened()) state_->last_error = nullptr;
  for (Operand& operand : inspected.operands) {
    const bool is_awaited = is_late && is_written(operand.tensor.role) && is_floating(operand.tensor.dtype);
    if (!operand.memory || !(is_awaited || has_nonfinite(operand.before) || has_nonfinite(operand.after)))
      continue;
    operand.provenance = &provenance_of(*operand.memory);
    operand.is_on_a_trail = state_->fates.has_copy_in(operand.memory->key);
    operand.has_been_awaited = state_->records[operand.memory->key].has_been_awaited |= is_awaited;
  }
  Judged judged =
      judge_results(inspected, findings, step == state_->step_of_last_error ? state_->last_error : nullptr);
  if (judged.error) std::tie(state_->last_error, state_->step_of_last_error) = std::tie(judged.error, step);
  if (inspected.circumstances.is_followed) state_->fates.follow(inspected, judged, findings);
  for (const Operand& operand : inspected.operands) {
    if (!is_late) update_output(operand, inspected.launch);
  }
  has_open_fates_ = !state_->fates.is_empty();
  lock.unlock();
  findings.add_evidence();
  return std::move(judged.accusation);
}

void Lineage::settle(Accusation& accusation, std::span<const MemoryRef> survivors, Capturer capture) {
  std::unique_lock lock(provenance_mutex());
  std::vector<Hideout> hideouts;
  for (const MemoryRef& memory : survivors) {
    const auto record = state_->records.find(memory.key);
    if (record == state_->records.end()) continue;
    for (const Special value : specials) {
      record->second.provenance.for_each({0, UINT64_MAX}, value,
                                         [&](Range range, const ValueOriginRef& origin) {
                                           if (origin == accusation.origin)
                                             hideouts.push_back({memory.key, range, value});
                                         });
    }
  }
  if (hideouts.empty()) return;
  const Accusation without_capture = accusation;
  accusation.inspected.capture = std::move(capture);
  NonfiniteFindings findings(accusation.inspected);
  accusation.origin->error =
      findings.keep(Cause::nonfinite_error, accusation.operand, accusation.facts, accusation.taints);
  accusation.origin->standing = nonfinite::Standing::accused;
  if (is_undecided(accusation.origin->error))
    state_->fates.begin(without_capture, accusation.origin->error, hideouts);
  has_open_fates_ = !state_->fates.is_empty();
  state_->last_error = accusation.origin;
  state_->step_of_last_error = accusation.inspected.launch->step;
  lock.unlock();
  findings.add_evidence();
}

void Lineage::note_written(const MemoryRef& memory, Range range, const TaskRef& launch, Source source,
                           Id error) {
  const auto standing = error != 0 ? nonfinite::Standing::accused : nonfinite::Standing::innocent;
  const auto origin = std::make_shared<ValueOrigin>(ValueOrigin{source, launch, nullptr, standing, error});
  const std::lock_guard lock(provenance_mutex());
  // The mark of poison is a NaN.
  if (source == Source::poison) {
    provenance_of(memory).assign(range, Special::nan, origin);
  } else {
    provenance_of(memory).assign(range, origin);
  }
}

bool Lineage::may_hold_any(uint64_t key) const {
  if (is_empty()) return false;
  const std::lock_guard lock(provenance_mutex());
  return state_->records.contains(key);
}

bool Lineage::has_copy_in(uint64_t key) const {
  const std::lock_guard lock(provenance_mutex());
  return state_->fates.has_copy_in(key);
}

void Lineage::note_finite(const MemoryRef& memory, Range range) {
  const std::lock_guard lock(provenance_mutex());
  clear(memory, range);
}

void Lineage::sweep(uint64_t queued, uint64_t judged, bool (*is_alive)(void*)) {
  constexpr size_t least = 64;
  const std::lock_guard lock(provenance_mutex());
  auto& records = state_->records;
  if (records.size() < state_->next_sweep) return;
  size_t alive = 0;
  for (auto& [key, record] : records) {
    if (!record.needed_until && !is_alive(record.holder.get())) record.needed_until = queued;
    alive += record.needed_until ? 0 : 1;
  }
  std::erase_if(records, [&](const auto& entry) {
    const bool is_over = entry.second.needed_until.value_or(UINT64_MAX) <= judged;
    if (is_over) state_->fates.forget(entry.first);
    return is_over;
  });
  has_open_fates_ = !state_->fates.is_empty();
  state_->next_sweep = least + records.size() + alive;
  is_empty_ = records.empty();
}

void Lineage::forget_all() {
  const std::lock_guard lock(provenance_mutex());
  state_->fates.forget_all();
  has_open_fates_ = false;
  state_->records.clear();
  is_empty_ = true;
}

}  // namespace kautopsy::probe
