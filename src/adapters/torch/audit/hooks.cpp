// What the Python side calls for --audit.
#include "probe/audit.h"
#include "probe/probe.h"
#include "torch/audit/audited_call.h"
#include "torch/runtime.h"

extern "C" {
using namespace kautopsy;
using namespace kautopsy::pytorch;

// health.py has the same two.
struct TorchNorms {
  uint32_t parameter;
  double weight;
  double gradient;
  double update;
  const void* weight_address;
  const void* gradient_address;  // null if it has none
};

struct TorchReplicaSample {
  uint32_t replica;
  bool has_gradient;
  uint64_t updates;
  uint64_t weight_hash;
  uint64_t gradient_hash;
  double weight_norm;
};

int kautopsy_torch_audits() { return probe::process_config().audit ? 1 : 0; }

int kautopsy_torch_is_watching() {
  return probe::guarded([] { return probe::is_watching() && probe::watch_period() != 0 ? 1 : 0; });
}

void kautopsy_torch_watch_generators(uint64_t (*state)()) { watch_generators(state); }

void kautopsy_torch_do_own_work(int is_on) {
  static thread_local probe::OwnWork* work;
  delete std::exchange(work, nullptr);
  if (is_on != 0) work = new (std::nothrow) probe::OwnWork;
}

uint32_t kautopsy_torch_add_parameter(const char* name, const char* dtype, uint64_t count) {
  return probe::guarded([&] {
    const std::vector<DType>& known = installation().dtypes;
    const auto found = std::ranges::find(known, dtype, [](DType one) { return name_of(one); });
    return probe::audit::add_parameter({0, name, found != known.end() ? *found : DType::unknown, count});
  });
}

uint32_t kautopsy_torch_add_replica(const char* group, const char* name, const char* keeper, uint32_t rank,
                                    uint32_t group_size, void* python_thread) {
  return probe::guarded([&] {
    // The parameters of one optimizer come in a row.
    static auto* const last = new probe::Ref<Stack>;
    if (python_thread != nullptr) *last = python_stack(python_thread, false);
    return probe::audit::add_replica({0, group, name, keeper, rank, group_size}, *last);
  });
}

void kautopsy_torch_record_health(const TorchNorms* norms, size_t count, const TorchReplicaSample* samples,
                                  size_t sample_count) {
  probe::guarded([&] {
    for (const TorchNorms& one : std::span(norms, count)) {
      const auto gradient = one.gradient_address != nullptr ? std::optional(one.gradient) : std::nullopt;
      probe::audit::record_norms({one.parameter, one.weight, gradient, one.update}, one.weight_address,
                                 one.gradient_address);
    }
    for (const TorchReplicaSample& one : std::span(samples, sample_count)) {
      probe::audit::record_replica({one.replica, one.updates, one.weight_hash,
                                    one.has_gradient ? std::optional(one.gradient_hash) : std::nullopt,
                                    one.weight_norm});
    }
  });
}

using CheckpointRef = std::shared_ptr<probe::audit::Checkpoint>;

CheckpointRef* kautopsy_torch_new_checkpoint() {
  return probe::guarded([] { return new CheckpointRef(probe::audit::new_checkpoint()); });
}

void kautopsy_torch_release_checkpoint(CheckpointRef* checkpoint) { delete checkpoint; }

void kautopsy_torch_enter_checkpoint(const CheckpointRef* checkpoint, int is_recomputation) {
  probe::guarded([&] {
    probe::audit::enter_checkpoint(checkpoint != nullptr ? *checkpoint : nullptr, is_recomputation != 0);
  });
}

void kautopsy_torch_leave_checkpoint() { probe::guarded(probe::audit::leave_checkpoint); }
}
