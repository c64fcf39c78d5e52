#include "torch/scopes.h"

#include <map>
#include <mutex>
#include <set>

#include "probe/process.h"
#include "probe/threads.h"
#include "torch/operation.h"
#include "torch/passes.h"

namespace kautopsy::pytorch {
namespace {

// A larger graph loses the forward lines of its oldest nodes.
constexpr uint64_t remembered_nodes = 1 << 17;

struct Makers {
  struct Entry {
    uint64_t thread = 0;
    uint64_t node = 0;
    Maker maker;
  };

  // Each thread numbers its nodes from 0.
  Entry& entry(uint64_t thread, uint64_t node) {
    return entries[(node + (thread * 40'507)) % remembered_nodes];
  }

  const std::string* interned(std::string_view name) {
    const auto found = names.find(name);
    return found != names.end() ? &*found : &*names.emplace(name).first;
  }

  probe::Mutex mutex;
  std::vector<Entry> entries{remembered_nodes};
  std::set<std::string, std::less<>> names;
};

Makers& makers() { return probe::PerProcess<Makers>::get(); }

std::atomic<bool> step_has_ended;
std::atomic<uint64_t> steps_ended;

}  // namespace

void note_nodes(uint64_t autograd_thread, uint64_t first, uint64_t end, Maker maker) {
  if (first == end) return;
  Makers& all = makers();
  const std::lock_guard lock(all.mutex);
  for (uint64_t node = first; node < end; ++node)
    all.entry(autograd_thread, node) = {autograd_thread, node, maker};
}

void Scopes::enter(const abi::Event& event) {
  if (event.scope == abi::Scope::optimizer_step) {
    ++optimizer_depth_;
  } else if (event.scope == abi::Scope::evaluation) {
    evaluations_.emplace_back();
  } else {
    Makers& all = makers();
    const std::lock_guard lock(all.mutex);
    const auto node = static_cast<uint64_t>(event.node);
    const std::string* name = all.interned(event.name);
    Makers::Entry& entry = all.entry(event.autograd_thread, node);
    if (event.scope == abi::Scope::function) {
      entry = {event.autograd_thread, node, {event.site, name}};
    } else if (!evaluations_.empty()) {
      const bool is_known = entry.thread == event.autograd_thread && entry.node == node;
      evaluations_.back() = {name, is_known ? entry.maker : Maker{}, event.site, true};
    }
  }
}

std::shared_ptr<Node> Scopes::leave(abi::Scope scope) {
  if (scope == abi::Scope::optimizer_step) {
    optimizer_depth_ -= optimizer_depth_ > 0 ? 1 : 0;
    step_has_ended = true;
  }
  if (scope == abi::Scope::optimizer_step || evaluations_.empty()) return nullptr;
  std::shared_ptr<Node> node = std::move(evaluations_.back().node);
  evaluations_.back().is_in_node = false;
  if (scope == abi::Scope::evaluation) evaluations_.pop_back();
  return node;
}

Context Scopes::context_of(const abi::Call& call) const {
  // A closure runs the model inside the optimizer's step.
  if (evaluations_.empty())
    return {optimizer_depth_ > 0 && !call.has_grad ? Phase::optimizer : Phase::forward};
  const Evaluation& innermost = evaluations_.back();
  if (call.site != nullptr && call.site->is_recomputing) return {.is_in_backward = true};
  return {Phase::backward, innermost.name, innermost.maker,
          innermost.is_in_node && call.site == innermost.site && call.facts->flow != Flow::opaque, true};
}

const std::shared_ptr<Node>& Scopes::node() {
  std::shared_ptr<Node>& node = evaluations_.back().node;
  if (!node) node = std::make_shared<Node>();
  return node;
}

bool count_steps(const abi::Call& call, const Context& context) {
  if (call.facts->updates_loss_scale) step_has_ended = true;
  if (!step_has_ended.load(std::memory_order_relaxed))
    return concerns_passes(call.site) && count_passes(call.site);
  // Logging the loss belongs to the step that made it.
  const bool is_tail = context.phase == Phase::optimizer || call.facts->waits_for_device ||
                       (call.site != nullptr && call.site->ends_scaled_step);
  if (is_tail || !step_has_ended.exchange(false)) return false;
  stop_counting_passes();
  probe::suggest_step(++steps_ended);
  return true;
}

}  // namespace kautopsy::pytorch
