#include "torch/device/glances.h"

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "model/imported.h"
#include "probe/process.h"
#include "probe/threads.h"
#include "torch/facts.h"
#include "torch/runtime.h"

namespace kautopsy::pytorch {
namespace {

// It lets go of its pinned block once it has been read, since a tensor may keep it for long.
class Result {
 public:
  explicit Result(ResultPool::Room room) : room_(std::move(room)) {}

  const abi::Glance& glance() const {
    std::call_once(is_read_,
                   [this] { std::memcpy(&glance_, std::exchange(room_, {}).data(), sizeof glance_); });
    return glance_;
  }

 private:
  mutable ResultPool::Room room_;
  mutable abi::Glance glance_{};
  mutable std::once_flag is_read_;
};

template <class Real>
void set_sums(const abi::Glance& glance, Statistics& statistics) {
  Real sum = 0;
  Real norm = 0;
  std::memcpy(&sum, &glance.sum, sizeof sum);
  std::memcpy(&norm, &glance.norm, sizeof norm);
  const double peak = std::max(std::abs(statistics.min), std::abs(statistics.max));
  const bool squares_underflow = peak > 0 && peak < 1e4 * std::sqrt(std::numeric_limits<Real>::min());
  if (std::isfinite(sum)) statistics.mean = sum / static_cast<double>(statistics.count);
  if (std::isfinite(norm) && !squares_underflow) statistics.l2 = norm;
}

void collect_glance(const Ticket& ticket, Readout& readout) {
  const abi::Glance& glance = static_cast<const Result*>(ticket.result.get())->glance();
  const DType part = part_of(ticket.dtype);
  const uint64_t two = 2;
  Statistics statistics = numeric::scan({&glance.extremes, part, {&two, 1}, {}});
  if (statistics.nan > 0 || statistics.neginf > 0 || statistics.posinf > 1) statistics.min = unknown_moment;
  if (statistics.nan > 0 || statistics.posinf > 0 || statistics.neginf > 1) statistics.max = unknown_moment;
  for (uint64_t* count : {&statistics.nan, &statistics.posinf, &statistics.neginf})
    *count = *count > 0 ? 1 : 0;
  statistics.count = ticket.count;
  statistics.mean = statistics.l2 = unknown_moment;
  if (ticket.depth.hash && statistics.nonfinite() == 0)
    part == DType::float64 ? set_sums<double>(glance, statistics) : set_sums<float>(glance, statistics);
  readout.contents = {.statistics = statistics, .is_rough = true, .is_recalled = ticket.is_recalled};
}

struct Remembered {
  probe::MemoryRef storage;  // whose holder keeps the key from being used again
  probe::Range span;
  Ticket ticket;
};

struct Outputs {
  probe::Mutex mutex;
  std::unordered_map<void*, Remembered> by_storage;
  size_t next_sweep = 0;
};

}  // namespace

bool glances_suffice() {
  const Config& config = probe::process_config();
  return !config.sync && config.capture.empty() && config.reduction == Reduction::automatic;
}

Ticket ticket_for_glance(const abi::Tensor& tensor, probe::Depth depth, ResultPool::Room room) {
  return ticket_for(tensor, depth, std::make_shared<Result>(std::move(room)), collect_glance);
}

void remember_glance(const abi::Tensor& tensor, const Ticket& ticket) {
  if (ticket.collect != collect_glance || !tensor.is_dense || tensor.is_shared || !is_remote(tensor.device))
    return;
  constexpr size_t least = 64;
  Outputs& outputs = probe::PerProcess<Outputs>::get();
  const std::lock_guard lock(outputs.mutex);
  if (outputs.by_storage.size() >= outputs.next_sweep) {
    std::erase_if(outputs.by_storage,
                  [](const auto& entry) { return !services().storage_is_alive(entry.first); });
    outputs.next_sweep = least + (2 * outputs.by_storage.size());
  }
  outputs.by_storage[tensor.storage] = {refer_to_storage(tensor), span_of(tensor), ticket};
}

std::optional<Ticket> recall_glance(const abi::Tensor& tensor, probe::Depth depth) {
  Outputs* outputs = probe::PerProcess<Outputs>::peek();
  if (outputs == nullptr || !tensor.is_dense) return std::nullopt;
  const std::lock_guard lock(outputs->mutex);
  const auto found = outputs->by_storage.find(tensor.storage);
  if (found == outputs->by_storage.end()) return std::nullopt;
  const auto& [storage, span, ticket] = found->second;
  const probe::Range wanted = span_of(tensor);
  if (span.begin != wanted.begin || span.end != wanted.end || ticket.dtype != dtype_of(tensor.dtype) ||
      (depth.hash && !ticket.depth.hash))
    return std::nullopt;
  Ticket recalled = ticket;
  recalled.is_recalled = true;
  return recalled;
}

void forget_glances(const abi::Call& call) {
  Outputs* outputs = probe::PerProcess<Outputs>::peek();
  const Facts& facts = *call.facts;
  if (outputs == nullptr || (facts.is_torchs_own && !facts.writes_arguments)) return;
  const std::lock_guard lock(outputs->mutex);
  if (facts.flow == Flow::opaque) outputs->by_storage.clear();
  // Only torch's own schemas are sure to tell what is written.
  for (const abi::Tensor& tensor : std::span(call.tensors, call.tensor_count)) {
    if (!facts.is_torchs_own || is_written(facts.role_of(tensor))) outputs->by_storage.erase(tensor.storage);
  }
}

}  // namespace kautopsy::pytorch
